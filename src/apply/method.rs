//! How a file is changed: in place, or by writing a copy and renaming that over it.

use std::path::Path;

use super::step::FileChange;
use crate::format::names::{FileName, Part};
use crate::sys::stat::Stat;
use crate::sys::user;

/// How sparing a run is with disk space, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Economy {
    /// Only a segment is changed in place, since a copy of one takes long.
    Usual,
    /// Every file is changed in place that can be. The journal makes that safe.
    InPlace,
    /// The file that marks the run as unfinished is left empty too.
    NoBlockToSpare,
}

pub fn is_segment(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    matches!(FileName::parse(&name), FileName::Numbered { part: Part::Log, .. })
}

/// `file` is what has that path now.
pub fn is_in_place(change: &FileChange, path: &Path, file: &Stat, economy: Economy) -> bool {
    let is_wanted = is_segment(path) || economy >= Economy::InPlace || !user::may_set_group(file.access.gid);
    // A second hard link may be someone's backup.
    is_wanted && change.fits_in_place() && file.links == 1 && (user::is_root() || file.access.mode & 0o200 != 0)
}
