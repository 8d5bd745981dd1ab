//! What a directory is, from the files in it. Its own name does not count.

use crate::format::names::{self, FileName, Part};
use crate::store::{Entry, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directory {
    LogDir,
    Partition,
    /// Segments that were downloaded from tiered storage.
    RemoteSegments,
    Other,
}

pub fn directory(entries: &[Entry]) -> Directory {
    let file_names = || entries.iter().map(|entry| FileName::parse(&entry.name.to_string_lossy()));
    let has_segments = file_names().any(|name| matches!(name, FileName::Numbered { part: Part::Log, .. }));
    let has_subdirectories = entries.iter().any(|entry| entry.kind == Kind::Directory);
    // A fixture may keep a node's small files right beside its segments.
    if entries.iter().any(|entry| names::is_log_dir_file(&entry.name)) && (has_subdirectories || !has_segments) {
        Directory::LogDir
    } else if !has_segments && entries.iter().any(|entry| names::upload_base_offset(&entry.name).is_some()) {
        Directory::RemoteSegments
    } else if file_names().any(FileName::is_in_partition) {
        Directory::Partition
    } else {
        Directory::Other
    }
}
