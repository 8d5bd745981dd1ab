//! The gate for an undo.
//!
//! An undo that follows its run directly brings back the very files that there were, damage included, which is what
//! was asked for. Once a broker has run, the result is a mix that never existed, and is judged as a plan is.

use std::path::PathBuf;

use super::approve::{Approved, in_partitions, once_unblocked};
use super::start;
use super::view::Harm;
use crate::facts::options::Options;
use crate::forecast::Reason;
use crate::format::names::UNFINISHED_REPAIR;
use crate::plan::assessment::Assessment;
use crate::scan::given::Node;
use crate::store::Store;
use crate::store::overlay::Overlay;

/// `changed_nodes` are those on which something else has written since the run. An error says what the undo would
/// do, to follow "it would".
pub fn approve(
    store: &Store,
    changed_nodes: &[Node],
    overlay: &Overlay,
    allow_data_loss: bool,
) -> Result<Approved, String> {
    let judged = changed_nodes.iter().filter(|_| !allow_data_loss && !overlay.is_empty());
    match judged.filter_map(|node| first_harm(store, node, overlay)).next() {
        Some((path, Harm::AtNextStart(harm))) => Err(format!("make the next start {harm} in {}", path.display())),
        Some((path, Harm::Forbidden(harm))) => Err(format!("{harm} in {}", path.display())),
        None => Ok(Approved { overlay: overlay.clone(), steps: Vec::new() }),
    }
}

fn first_harm(store: &Store, node: &Node, overlay: &Overlay) -> Option<(PathBuf, Harm)> {
    let options = Options { for_plan: true, ..Options::default() };
    let before = Assessment::read(store, node, &options);
    let changed = overlay.changes().flat_map(|change| change.path.ancestors().take(2)).map(PathBuf::from).collect();
    let after = before.read_again(&store.with_overlay(overlay.clone()), &options, &changed);
    let unknown = match &after.forecast.reason {
        None | Some(Reason::FailsAt(_)) => None,
        // The undo ends the interrupted run.
        Some(Reason::UnknownEffect(path)) if path.ends_with(UNFINISHED_REPAIR) => None,
        Some(_) => Some(Harm::AtNextStart("have an effect that cannot be forecast".to_owned())),
    };
    let harms = in_partitions(&before, &after, overlay, &[]).into_iter().chain(start::compare(&before, &after, &[]));
    harms.chain(once_unblocked(&before, &after)).next().or(Some(node.dirs.first()?.path.clone()).zip(unknown))
}
