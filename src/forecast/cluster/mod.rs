//! What follows when the nodes of one cluster start together: whether the controllers form a quorum, which replicas can
//! become leaders, and what each of those elections loses.

pub mod electable;
pub mod loss;
mod model;
pub mod quorum;
mod summary;

pub use model::{Candidate, ClusterForecast, PartitionElection};
pub use summary::summarize;
