//! The clean shutdown file. Any such file spares the broker a recovery. One with a broker epoch also tells the
//! controller that the broker lost nothing, and keeps it an eligible leader.

use std::path::{Path, PathBuf};

use crate::facts::log_dir::LogDirFacts;
use crate::facts::node::NodeFacts;
use crate::format::names::{CLEAN_SHUTDOWN_FILE, Part};
use crate::plan::action::{Action, Step};
use crate::store::Store;
use crate::store::edit::{Edit, Stage};

pub fn empty(path: &Path) -> Action {
    let description =
        "Empty it. The broker still skips recovery, but no longer tells the controller that it lost nothing.";
    let mut action = Action::of(Step::safe(path, description));
    action.write_in(Stage::Prepare, path, Vec::new());
    action
}

pub fn remove(path: &Path) -> Action {
    let mut action = Action::of(Step::safe(path, "Remove it, so that the broker recovers this log directory."));
    action.add(Stage::Prepare, Edit::Remove(path.to_owned()));
    action
}

pub fn write_empty(log_dir: &LogDirFacts) -> Action {
    let path = log_dir.path().join(CLEAN_SHUTDOWN_FILE);
    let mut action =
        Action::of(Step::safe(&path, "Write an empty clean shutdown file, so that the broker recovers nothing here."));
    action.write_in(Stage::Finish, path, Vec::new());
    action
}

/// A broker can start in the middle of a repair, so the file is empty while any `.log` changes. If nothing was
/// lost, it gets its broker epoch back at the end.
pub fn around_changed_logs(store: &Store, node: &NodeFacts, steps: &[Step]) -> Vec<(PathBuf, Action)> {
    let guard = |log_dir: &LogDirFacts| {
        let mut changes = node.partitions_in(log_dir).iter().flat_map(|facts| store.planned().changes_in(facts.path()));
        let own_steps = || steps.iter().filter(|step| step.owner.parent() == Some(log_dir.path()));
        let is_affected = changes.any(|change| change.changes_content && Part::Log.names(change.path))
            || own_steps().any(Step::leaves_replica_short);
        let path = is_affected.then(|| log_dir.path().join(CLEAN_SHUTDOWN_FILE))?;
        let stored = store.read(&path).ok().filter(|file| !file.is_empty())?;
        let mut action = empty(&path);
        if own_steps().all(Step::loses_nothing) {
            action.steps.clear();
            action.write_in(Stage::Finish, &path, stored);
        }
        Some((path, action))
    };
    // The broker does not load a backup that lies in its log directory.
    node.log_dirs.iter().filter(|log_dir| !log_dir.scan.dir.is_around_copy).filter_map(guard).collect()
}
