//! A broker or controller, as the log directories that were given of it.

use std::path::PathBuf;

use super::discover::{FolderPath, LogDir};
use crate::format::identity::ServerConfig;

/// The given log directories of one broker or controller.
#[derive(Clone, Debug)]
pub struct Node {
    pub dirs: Vec<LogDir>,
    /// Its `server.properties`.
    pub config: Option<(PathBuf, ServerConfig)>,
}

impl Node {
    pub fn folders(&self) -> impl Iterator<Item = &FolderPath> {
        self.dirs.iter().flat_map(|dir| &dir.folders)
    }

    pub fn metadata_log(&self) -> Option<&FolderPath> {
        self.dirs.iter().find_map(LogDir::metadata_log)
    }

    /// The id in the first readable `meta.properties`.
    pub fn id(&self) -> Option<i32> {
        self.dirs.iter().find_map(|dir| dir.meta()?.node_id)
    }
}
