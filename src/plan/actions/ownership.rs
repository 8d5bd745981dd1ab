//! Gives the files that the broker could not use to its user.

use std::path::Path;

use super::Context;
use crate::facts::permissions::{Need, UserSource, needs_at_top, needs_in_partition};
use crate::format::names;
use crate::plan::action::{Action, Reason, Step, cannot_read};
use crate::store::edit::{Edit, Stage};
use crate::store::source::Access;
use crate::sys::path::Shown;
use crate::sys::permission::{Permission, READ, READ_WRITE};
use crate::sys::user;
use crate::words::counted;

pub fn correct(context: &Context, log_dir: &Path) -> Result<Action, Reason> {
    let (store, facts) = (context.store, context.node.log_dirs.iter().find(|facts| facts.path() == log_dir));
    let (dir, permissions) = facts
        .and_then(|facts| Some((&facts.scan.dir, facts.permissions.as_ref()?)))
        .ok_or("Give its log directory.")?;
    let broker = &permissions.user;
    let mut needs = needs_at_top(log_dir);
    needs.push(Need { path: log_dir.join(names::BOOTSTRAP), rights: READ, is_at_start: false });
    // The files that the broker only reads go with the rest. Metadata snapshots are read-only by design.
    let widened = |need: Need| match need.path.extension().is_some_and(|extension| extension == "checkpoint") {
        true => need,
        false => Need { rights: need.rights | READ_WRITE, ..need },
    };
    for path in dir.partition_dirs.iter().map(|at| &at.path) {
        let in_partition = needs_in_partition(store, path).map_err(|cause| cannot_read(path, &cause))?;
        needs.extend(in_partition.into_iter().map(widened));
    }
    let mut action = Action::default();
    for Need { path, rights, .. } in needs {
        let is_denied = store.permission(broker, &path, rights) == Some(Permission::Denied);
        let Some(now) = store.access(&path).filter(|_| is_denied) else { continue };
        // Whoever can make a link in the log directory must not be given the file that it leads to.
        if let Some(link) = path.ancestors().take_while(|path| *path != log_dir).find(|path| store.is_link(path)) {
            return Err(format!(
                "{} is a symbolic or hard link. Check where it leads, and change its owner by hand.",
                link.shown()
            ));
        }
        if !user::is_root() && [now.uid, broker.uid] != [user::id(); 2] {
            return Err("Only root can change owners. Run as root.".to_owned());
        }
        let gid = broker.groups.first().copied().filter(|_| now.uid != broker.uid).unwrap_or(now.gid);
        let access = Access { uid: broker.uid, gid, mode: now.mode & 0o3777 | rights << 6 };
        action.add(Stage::Prepare, Edit::SetAccess { path, access });
    }
    let count = counted(action.edits.len(), "file");
    let who = if permissions.source == UserSource::Owner { "the log directory's owner" } else { "the broker's user" };
    action.say(Step::safe(
        log_dir,
        format!("Give {count} to {who}, {}, with the rights that the broker needs.", broker.uid),
    ));
    Ok(action)
}
