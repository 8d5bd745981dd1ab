//! Gives the files that the broker could not use back to the log directory's owner.

use std::path::{Path, PathBuf};

use super::Context;
use crate::facts::log_dir::rights;
use crate::format::names::{self, CheckpointKind, FileName};
use crate::plan::action::{Action, Reason, Step, cannot_read};
use crate::scan::discover::LogDir;
use crate::store::edit::{Edit, Stage};
use crate::store::source::Access;
use crate::store::{Kind, Store};
use crate::sys::user;
use crate::words::counted;

const READ: u32 = 0o4;
const READ_WRITE: u32 = 0o6;
const READ_WRITE_ENTER: u32 = 0o7;

pub fn correct(context: &Context, log_dir: &Path) -> Result<Action, Reason> {
    let (store, facts) = (context.store, context.node.log_dirs.iter().find(|facts| facts.path() == log_dir));
    let (dir, owner) =
        facts.and_then(|facts| Some((&facts.scan.dir, facts.scan.access?))).ok_or("Give its log directory.")?;
    let mut action = Action::default();
    for (path, needed) in needed_rights(store, dir)? {
        let Some(now) = store.access(&path).filter(|now| rights(owner, *now) & needed != needed) else { continue };
        // Whoever can make a link in the log directory must not be given the file that it leads to.
        if let Some(link) = path.ancestors().take_while(|path| *path != log_dir).find(|path| store.is_link(path)) {
            return Err(format!(
                "{} is a symbolic or hard link. Check where it leads, and change its owner by hand.",
                link.display()
            ));
        }
        if !user::is_root() && [now.uid, owner.uid] != [user::id(); 2] {
            return Err("Only root can change owners. Run as root.".to_owned());
        }
        let gid = if now.uid == owner.uid { now.gid } else { owner.gid };
        let access = Access { uid: owner.uid, gid, mode: now.mode & 0o3777 | needed << 6 };
        action.add(Stage::Prepare, Edit::SetAccess { path, access });
    }
    let count = counted(action.edits.len(), "file");
    action.say(Step::safe(
        log_dir,
        format!("Give {count} to the log directory's owner, {}, with the rights that the broker needs.", owner.uid),
    ));
    Ok(action)
}

/// Kafka's files and directories, with what the broker does to each.
fn needed_rights(store: &Store, dir: &LogDir) -> Result<Vec<(PathBuf, u32)>, Reason> {
    // These are replaced by renaming, or never.
    let read = CheckpointKind::ALL
        .map(CheckpointKind::file_name)
        .into_iter()
        .chain([names::META_PROPERTIES, names::BOOTSTRAP]);
    let top = read.map(|name| (name, READ)).chain([(names::LOCK, READ_WRITE)]);
    let mut all: Vec<_> = top.map(|(name, needed)| (dir.path.join(name), needed)).collect();
    for partition_dir in dir.partition_dirs.iter().map(|at| &at.path) {
        all.push((partition_dir.clone(), READ_WRITE_ENTER));
        let entries = store.list(partition_dir).map_err(|cause| cannot_read(partition_dir, &cause))?;
        for entry in entries.iter().filter(|entry| entry.kind == Kind::File) {
            match FileName::parse(&entry.name.to_string_lossy()) {
                FileName::Foreign => {}
                FileName::MetadataSnapshot(_) => all.push((partition_dir.join(&entry.name), READ)),
                _ => all.push((partition_dir.join(&entry.name), READ_WRITE)),
            }
        }
    }
    Ok(all)
}
