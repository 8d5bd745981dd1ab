//! What is true of several nodes together: which of them form a cluster, and how the replicas of each partition relate.
//!
//! Each node is reduced to a [`node::NodeSummary`], which a digest can store. All else is derived from those.

pub mod compacted;
pub mod grouping;
pub mod history;
mod losses;
pub mod node;
pub mod offset_set;
pub mod origin;
pub mod outdated;
pub mod pair;
pub mod rank;
mod read;
mod replica;
pub mod reread;
pub mod summarizer;
pub mod summary;
pub mod suspects;
