//! Who owns a new file or directory, and who may use it: the same users as for Kafka's own beside it.

use std::fs::File;
use std::path::Path;

use super::step::Metadata;
use crate::format::names::{self, CheckpointKind, FileName, PartitionDirName};
use crate::store::{Entry, Kind, Store};
use crate::sys::attributes::{self, Attribute};
use crate::sys::stat::Access;
use crate::sys::{user, write};

/// `planned` shows the end of the plan, so that a new file follows a change of owner.
pub fn metadata(planned: &Store, directory: &Path, kind: Kind) -> Metadata {
    // The plan may rename or remove the directory later.
    let store = if planned.is_directory(directory) { planned } else { &Store::default() };
    let entries = store.list(directory).unwrap_or_default();
    let typical = entries.iter().filter(|entry| entry.kind == kind && !entry.is_link && is_typical(entry));
    let neighbour =
        typical.map(|entry| directory.join(&entry.name)).find_map(|path| Some((store.access(&path)?, path)));
    if let Some((access, path)) = neighbour {
        let attributes =
            attributes::read(&path).ok().map(|all| all.into_iter().filter(Attribute::controls_access).collect());
        return Metadata { access: as_allowed(access), modified: None, attributes };
    }
    let parent = match (store.access(directory), directory.parent()) {
        (None, Some(above)) => metadata(planned, above, Kind::Directory).access,
        (access, _) => access.unwrap_or(Access { uid: user::id(), gid: 0, mode: 0o755 }),
    };
    let mode = if kind == Kind::Directory { parent.mode } else { 0o644 };
    Metadata { access: as_allowed(Access { mode, ..parent }), modified: None, attributes: None }
}

/// Gives one of kafsck's own files to the user that the broker runs as, as far as this user may. That is not always the
/// log directory's owner. `mode` gets the mode of the broker's files.
pub fn give_to_broker(file: &File, log_dir: &Path, mode: impl Fn(u32) -> u32) {
    let theirs = metadata(&Store::default(), log_dir, Kind::File).access;
    let uid = if user::is_root() { theirs.uid } else { user::id() };
    let _ = write::set_metadata(file, Access { uid, gid: theirs.gid, mode: mode(theirs.mode) }, None, None);
}

/// In a directory that a group may write, the broker need not be its owner, nor that of every file.
fn as_allowed(access: Access) -> Access {
    let is_shared = !user::is_root() && access.uid == 0;
    Access { uid: if is_shared { user::id() } else { access.uid }, ..access }
}

fn is_typical(entry: &Entry) -> bool {
    let name = entry.name.to_string_lossy();
    match entry.kind {
        Kind::Directory => PartitionDirName::parse(&name).is_some(),
        _ => {
            CheckpointKind::of(&name).is_some()
                || [names::EPOCHS, names::PARTITION_METADATA].contains(&&*name)
                || matches!(FileName::parse(&name), FileName::Numbered { .. })
        }
    }
}
