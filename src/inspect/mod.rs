//! What the commands that only read show: batches and records, consumer lag and open transactions.

mod batches;
pub mod broker_log;
mod committed;
pub mod coordinator_logs;
mod damage;
mod excerpt;
pub mod findings;
pub mod group_history;
mod input;
pub mod lag;
pub mod nodes;
mod public;
mod selection;
mod since;
pub mod transactions;

pub use excerpt::Excerpt;
pub use input::Input;
pub use selection::{EVERY_OFFSET, EVERY_TIME, Event, Selection};
