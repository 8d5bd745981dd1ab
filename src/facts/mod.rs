//! What is true of a partition, a node and the cluster, each derived once from the scans. The
//! forecast, the rules and the planner read these values and derive none of them again.

pub mod assignment;
pub mod broker_epoch;
pub mod cluster;
pub mod epochs;
mod fact;
pub mod identity;
pub mod internal_topics;
pub mod inventory;
pub mod log_dir;
pub mod loss;
pub mod metadata;
pub mod metadata_at_start;
pub mod node;
mod opened;
pub mod options;
pub mod partition;
pub mod permissions;
pub mod quorum;
pub mod release;
pub mod removable;
pub mod segments;
pub mod settings;
pub mod space;
pub mod stored_replay;
pub mod tiered;
pub mod voters;

pub use fact::{Fact, Unknown};
