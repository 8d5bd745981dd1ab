//! One replica of a node: its summary, and where to read it again.

use super::summary::ReplicaSummary;
use crate::format::Offset;
use crate::scan::given::PartitionPath;

#[derive(Clone, Debug)]
pub struct Replica {
    pub summary: ReplicaSummary,
    /// `None` in a digest.
    pub partition_dir: Option<PartitionPath>,
    /// The log end offset after the broker has loaded the log, if that is known. It is 0 for a stray.
    pub end_at_start: Option<Offset>,
}
