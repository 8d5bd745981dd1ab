//! Picks the batches and records that `dump` was asked for, gives each record its status, and marks what is missing.

mod collector;
mod decoded;
mod latest;
mod log;
mod losses;
mod outcomes;
mod search;
mod selection;
mod shares;
mod since;
mod status;
mod turns;
mod walk;

pub use collector::{Collector, Found, Mark, Origin};
pub use decoded::{Decoded, INTERNAL_TOPICS, Internal};
pub use latest::latest_records;
pub use log::SelectedLog;
pub use search::Search;
pub use selection::{EVERY_OFFSET, EVERY_TIME, Selection};
pub use shares::collect;
pub use status::{Status, log_start};
