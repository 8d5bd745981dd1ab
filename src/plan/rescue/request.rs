//! What the operator has told `rescue`.

use std::path::PathBuf;

use crate::format::uuid::Uuid;

#[derive(Default)]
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
}

pub struct Undelete {
    /// A name or an id.
    pub topic: String,
    pub new_name: Option<String>,
}
