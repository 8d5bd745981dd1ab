//! A broker or controller, as the log directories that were given of it.

use std::path::PathBuf;

use super::discover::{LogDir, PartitionPath};
use crate::format::identity::ServerConfig;

/// The given log directories of one broker or controller.
#[derive(Clone, Debug)]
pub struct Node {
    pub dirs: Vec<LogDir>,
    /// Its `server.properties`.
    pub config: Option<(PathBuf, ServerConfig)>,
}

impl Node {
    pub fn partition_dirs(&self) -> impl Iterator<Item = &PartitionPath> {
        self.dirs.iter().flat_map(|dir| &dir.partition_dirs)
    }

    pub fn metadata_log(&self) -> Option<&PartitionPath> {
        self.dirs.iter().find_map(LogDir::metadata_log)
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.dirs.iter().find_map(|dir| dir.meta()?.cluster_id.as_deref())
    }

    /// The id in the first readable `meta.properties`.
    pub fn id(&self) -> Option<i32> {
        self.dirs.iter().find_map(|dir| dir.meta()?.node_id)
    }
}
