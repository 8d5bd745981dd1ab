//! What the commands that only read show: batches and records, consumer lag and open transactions.

mod batches;
pub mod broker_log;
pub mod cleanup;
pub mod coordinator_logs;
pub mod damage;
mod excerpt;
pub mod findings;
pub mod group_history;
mod input;
pub mod lag;
mod log_facts;
pub mod nodes;
pub mod producers;
mod public;
pub mod records;
pub mod schemas;
pub mod stats;
pub mod transactions;

pub use batches::Batches;
pub use excerpt::Excerpt;
pub use input::Input;
pub use log_facts::Given;
