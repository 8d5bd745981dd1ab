//! What the broker will do at its next start: a model of Kafka's loader, from facts and a release's rules.
//! It reads no file.

pub mod cluster;
pub mod directory;
pub mod election;
mod failures;
pub mod host;
pub mod load;
mod model;
mod offline;
pub mod partition;
mod profile;
pub mod replica;
mod stray;

pub use model::{Forecast, Outcome, Reason, other_harms};
