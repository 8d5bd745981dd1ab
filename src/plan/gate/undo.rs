//! The gate for an undo.
//!
//! An undo that follows its run directly brings back the very files that there were, damage included, which is what
//! was asked for. Once a broker has run, the result is a mix that never existed, and is judged as a plan is.

use std::path::PathBuf;

use super::approve::{Approved, in_partitions, once_unblocked};
use super::view::Harm;
use super::{cluster, start};
use crate::facts::cluster::grouping::group;
use crate::facts::options::Options;
use crate::forecast::Reason;
use crate::format::names::UNFINISHED_REPAIR;
use crate::plan::assessment::Assessment;
use crate::plan::cluster::ClusterAssessment;
use crate::scan::given::Node;
use crate::store::Store;
use crate::store::overlay::Overlay;
use crate::sys::path::Shown;

/// `changed_nodes` are those on which something else has written since the run. An error says what the undo would
/// do, to follow "it would".
pub fn approve(
    store: &Store,
    changed_nodes: &[Node],
    overlay: &Overlay,
    allow_data_loss: bool,
) -> Result<Approved, String> {
    let groups = group(changed_nodes, &[]).into_iter().filter(|_| !allow_data_loss && !overlay.is_empty());
    match groups.filter_map(|group| first_harm(store, &group.select(changed_nodes, &[]).0, overlay)).next() {
        Some((path, Harm::AtNextStart(harm))) => Err(format!("make the next start {harm} in {}", path.shown())),
        Some((path, Harm::Forbidden(harm))) => Err(format!("{harm} in {}", path.shown())),
        None => Ok(Approved { overlay: overlay.clone(), steps: Vec::new(), blocked_dirs: Vec::new() }),
    }
}

fn first_harm(store: &Store, nodes: &[Node], overlay: &Overlay) -> Option<(PathBuf, Harm)> {
    let options = Options { for_plan: true, ..Options::default() };
    let before = ClusterAssessment::read(store, nodes, &[], &options);
    let changed = overlay.changes().flat_map(|change| change.path.ancestors().take(2)).map(PathBuf::from).collect();
    let after = before.read_again(&store.with_overlay(overlay.clone()), &options, &changed);
    let on_nodes = before.nodes.iter().zip(&after.nodes).find_map(|(old, new)| on_node(old, new, overlay));
    on_nodes.or_else(|| cluster::compare(&before, &after, &[]).into_iter().next().map(|(path, harm, _)| (path, harm)))
}

fn on_node(before: &Assessment, after: &Assessment, overlay: &Overlay) -> Option<(PathBuf, Harm)> {
    let unknown = match &after.forecast.reason {
        None | Some(Reason::FailsAt(_)) => None,
        // The undo ends the interrupted run.
        Some(Reason::UnknownEffect(path)) if path.ends_with(UNFINISHED_REPAIR) => None,
        Some(_) => Some(Harm::AtNextStart("have an effect that cannot be forecast".to_owned())),
    };
    let harms = in_partitions(before, after, overlay, &[]).into_iter().chain(start::compare(before, after, &[]));
    harms
        .chain(once_unblocked(before, after, false))
        .next()
        .or(Some(after.facts.given.dirs.first()?.path.clone()).zip(unknown))
}
