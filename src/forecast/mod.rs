//! What the broker will do at its next start: a model of Kafka's loader, from facts and a release's rules.
//! It reads no file.

pub mod election;
mod failures;
pub mod load;
mod model;
pub mod partition;
mod release;

pub use model::{Forecast, Harm, Outcome, Reason, other_harms};
pub use release::Release;
