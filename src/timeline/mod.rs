//! What happened to the given nodes, in order. A [`Collector`] watches a check, so the partitions are read only once.

pub mod change;
mod collector;
mod coordinators;
pub mod event;
mod filter;
mod fold;
mod losses;
mod merge;
pub mod metadata_log;
mod node;
mod records;
mod replicas;
mod times;

pub use collector::{Collector, Timeline};
pub use filter::Filter;
pub use fold::fold;
