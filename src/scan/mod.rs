//! The one segment walker, and the parallel pass that turns files into small summaries.

pub mod broker_view;
pub mod damage;
pub mod directory;
pub mod folder;
pub mod index_audit;
pub mod ledger;
pub mod log;
pub mod metadata_snapshot;
pub mod node;
pub mod partition;
pub mod pass;
mod placement;
mod resync;
pub mod seek;
pub mod segment;
pub mod select;
pub mod stored;
pub mod tail;
pub mod tally;
#[cfg(test)]
mod tests;
pub mod trail;
pub mod walker;
