//! Writes a slice: some offsets of some topics, as the only node of a KRaft cluster, after a clean shutdown.

mod metadata;
mod node;
mod partition;

pub(super) use node::write;
pub use node::{SETTINGS_FILE, Selection, Slice};
pub use partition::Sliced;
