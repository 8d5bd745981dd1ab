//! The one segment walker, and the parallel pass that turns files into small summaries.

pub mod append_check;
pub mod broker_view;
pub mod configured;
pub mod copy;
pub mod damage;
pub mod directory;
pub mod discover;
pub mod empty;
pub mod given;
pub mod index_check;
pub mod log;
pub mod metadata_snapshot;
pub mod node;
mod offset_delta;
pub mod partition;
pub mod partition_dir;
pub mod pass;
mod placement;
pub mod producer_delta;
pub mod producer_state;
pub mod recognise;
mod resync;
pub mod runs;
pub mod seek;
pub mod segment;
pub mod start;
pub mod stored;
pub mod summary;
pub mod tally;
#[cfg(test)]
mod tests;
pub mod torn_tail;
pub mod unchecked;
pub mod unfinished;
pub mod uploads;
pub mod walker;
mod wrong_path;
