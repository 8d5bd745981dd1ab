//! What the operator has told `rescue`.

use std::path::PathBuf;

use crate::format::uuid::Uuid;

#[derive(Clone, Default)]
pub struct Request {
    pub cluster_id: Option<String>,
    /// The nodes that will never start again with what they had.
    pub gone: Vec<i32>,
    /// The topics to serve, whatever else has their names.
    pub preferred: Vec<Uuid>,
    /// Copies of metadata logs or bootstrap files, which are only read.
    pub metadata: Vec<PathBuf>,
    pub allow_data_loss: bool,
    pub undelete: Vec<Undelete>,
    /// An interrupted run was finished just before, and may have done what is asked for.
    pub is_resumed: bool,
}

#[derive(Clone)]
pub struct Undelete {
    /// A name or an id.
    pub topic: String,
    pub new_name: Option<String>,
}
