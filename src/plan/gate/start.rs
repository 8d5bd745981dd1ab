//! A plan leaves the start no worse: it stops no broker, and takes no complete replica out of an election.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::view::Harm;
use crate::facts::epochs::Entry;
use crate::facts::partition::{PartitionFacts, Shutdown};
use crate::finding::Effect;
use crate::forecast::election::lacks_records;
use crate::forecast::partition::learns_log_start;
use crate::forecast::replica::claims_every_record;
use crate::format::names::CLEAN_SHUTDOWN_FILE;
use crate::plan::action::Step;
use crate::plan::assessment::Assessment;
use crate::sys::path::Shown;

/// Each with the file or partition directory at fault.
pub fn compare(before: &Assessment, after: &Assessment, steps: &[Step]) -> Vec<(PathBuf, Harm)> {
    let mut harms = new_failures(before, after);
    harms.extend(erased_signs(before, after, steps));
    let node_is_complete = steps.iter().all(Step::loses_nothing)
        && after.facts.absent.iter().all(|absent| !absent.had_records())
        && !after.facts.partitions.iter().zip(&after.forecast.loads).any(|(facts, load)| lacks_records(facts, load));
    for (old, new) in before.facts.log_dirs.iter().zip(&after.facts.log_dirs) {
        let was_false = before.facts.partitions_in(old).iter().any(|facts| facts.shutdown == Shutdown::Contradicted);
        let gives_up_records = |step: &Step| step.leaves_replica_short() && step.owner.parent() == Some(new.path());
        let is_newly_closed = new.scan.has_clean_shutdown_file() && !old.scan.has_clean_shutdown_file();
        let is_recovered =
            after.facts.partitions_in(new).iter().all(|facts| {
                !facts.name().is_checkpointed() || (facts.shutdown.was_closed() && !facts.scan.has_holes())
            });
        let was_given = new.is_given_in_full();
        let was_read = was_given && after.facts.unread_partition(new).is_none();
        if old.scan.has_clean_shutdown_file() && !new.scan.has_clean_shutdown_file() && !was_given {
            let harm = "recover partitions that were not given, with unknown effect".to_owned();
            harms.push((new.path().join(CLEAN_SHUTDOWN_FILE), Harm::AtNextStart(harm)));
        }
        let harm = match (claims_every_record(&old.scan), claims_every_record(&new.scan)) {
            _ if is_newly_closed && !(was_read && is_recovered) => {
                "make the broker skip the recovery of a partition that needs it"
            }
            (true, false) if node_is_complete && !was_false => "take a complete replica out of the leader election",
            (false, true) => "tell the controller that the broker shut down cleanly",
            (_, true) if steps.iter().any(gives_up_records) => "leave a replica that has lost records eligible to lead",
            _ => continue,
        };
        harms.push((new.path().join(CLEAN_SHUTDOWN_FILE), Harm::Forbidden(harm.to_owned())));
    }
    harms
}

/// Some faults are certain only after a clean shutdown, and an empty file may be that of `recover` after a crash.
fn erased_signs(before: &Assessment, after: &Assessment, steps: &[Step]) -> Vec<(PathBuf, Harm)> {
    let closed = after.facts.partitions.iter().filter(|facts| facts.shutdown == Shutdown::Closed);
    let closed: HashMap<_, _> = closed.map(|facts| (facts.path(), facts)).collect();
    let repaired: HashSet<_> = steps.iter().map(|step| step.owner.as_path()).collect();
    let erased = |old: &PartitionFacts| {
        let new = closed.get(old.path()).filter(|_| old.shutdown == Shutdown::Clean)?;
        let has_lost_gap = old.losses.missing().count() > new.losses.missing().count();
        let has_lost_start = old.log_start.late_epochs.is_some()
            && old.log_start.entry == Entry::Final
            && new.log_start.late_epochs.is_some()
            && !learns_log_start(new);
        let harm = format!("erase the sign of a fault in {}. Repair that first", old.path().shown());
        (has_lost_start || (has_lost_gap && !repaired.contains(old.path())))
            .then(|| (old.log_dir.dir.path.join(CLEAN_SHUTDOWN_FILE), Harm::Forbidden(harm)))
    };
    before.facts.partitions.iter().filter_map(erased).collect()
}

/// A partition that already failed may fail at another of its files: one throw hides the next.
fn new_failures(before: &Assessment, after: &Assessment) -> Vec<(PathBuf, Harm)> {
    let owner_of = |path: &Path| {
        let is_in_log_dir = after.facts.log_dirs.iter().any(|log_dir| path.parent() == Some(log_dir.path()));
        path.parent().filter(|_| !is_in_log_dir).unwrap_or(path).to_owned()
    };
    let failed: HashSet<_> =
        before.forecast.effects().filter(|(_, effect)| effect.is_known()).map(|(path, _)| owner_of(path)).collect();
    // A throw that only takes the log directory offline may have hidden one that stops the broker.
    let owners = |node: &Assessment, wanted: fn(Effect) -> bool| -> HashSet<_> {
        node.forecast.effects().filter(|(_, effect)| wanted(*effect)).map(|(path, _)| owner_of(path)).collect()
    };
    let [was_offline, is_offline] = [before, after].map(|node| owners(node, |effect| effect == Effect::Offline));
    let uncovered = &was_offline - &(&is_offline & &owners(before, Effect::is_fatal));
    let is_new = |(path, effect): &(&Path, Effect)| {
        let owner = owner_of(path);
        (effect.is_known() && !failed.contains(&owner)) || (effect.is_fatal() && uncovered.contains(&owner))
    };
    let mut new: Vec<_> = after.forecast.effects().filter(is_new).collect();
    new.sort();
    let describe = |(path, _): (&Path, _)| {
        (owner_of(path), Harm::Forbidden(format!("make the next start fail at {}", path.shown())))
    };
    new.into_iter().map(describe).collect()
}
