//! Applies the clauses to everything that a plan can affect.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::view::{Blame, Blamed, Harm, View, Violation};
use super::{cluster, records, start, transactions};
use crate::facts::{Fact, Unknown};
use crate::finding::{self, Consequence, Effect};
use crate::format::names::{CheckpointKind, Part};
use crate::plan::action::{Grade, Step};
use crate::plan::assessment::Assessment;
use crate::plan::cluster::ClusterAssessment;
use crate::plan::consent::Consent;
use crate::store::overlay::Overlay;
use crate::sys::path::Shown;

/// Edits that the gate has let through, and their description. Only this module can make one.
pub struct Approved {
    pub(super) overlay: Overlay,
    pub(super) steps: Vec<Step>,
    pub(super) blocked_dirs: Vec<PathBuf>,
}

impl Approved {
    pub fn overlay(&self) -> &Overlay {
        &self.overlay
    }

    /// The lossy ones first.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The log directories of each cluster in which a `.log` changes. None of their brokers may start halfway.
    pub fn blocked_dirs(&self) -> &[PathBuf] {
        &self.blocked_dirs
    }

    /// The plans of nodes that share no file.
    pub fn join(parts: Vec<Self>) -> Self {
        let blocked_dirs = parts.iter().flat_map(|part| part.blocked_dirs.clone()).collect();
        let (overlays, steps): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.overlay, part.steps)).unzip();
        let mut steps = steps.concat();
        steps.sort_by_key(|step| step.grade);
        Self { overlay: Overlay::join(overlays), steps, blocked_dirs }
    }
}

/// `after` are the nodes with `overlay`, and `steps` describe it.
pub fn approve(
    before: &ClusterAssessment,
    after: &ClusterAssessment,
    overlay: &Overlay,
    steps: &[Step],
    consent: &Consent,
) -> Result<Approved, Vec<Violation>> {
    if overlay.is_empty() {
        return Ok(Approved { overlay: Overlay::default(), steps: Vec::new(), blocked_dirs: Vec::new() });
    }
    let unconsented = steps.iter().filter(|step| !consent.allows(step.grade));
    let violations: Vec<_> = unconsented
        .map(|step| Violation { blame: Blame::Owner(step.owner.clone()), reason: step.needs_consent() })
        .collect();
    if !violations.is_empty() {
        return Err(violations);
    }
    let (nodes, mut all_steps) = (|| before.nodes.iter().zip(&after.nodes), steps.to_vec());
    let own = nodes().flat_map(|(old, new)| {
        let steps: Vec<_> = steps.iter().filter(|step| !before.is_cluster() || new.has(&step.owner)).cloned().collect();
        in_partitions(old, new, overlay, &steps).into_iter().chain(start::compare(old, new, &steps))
    });
    all_steps.extend(weigh(own.map(|(path, harm)| (path.clone(), harm, vec![Blame::Owner(path)])), consent)?);
    let stated: HashSet<_> = all_steps[steps.len()..].iter().map(|step| step.path.clone()).collect();
    // Without a quorum no broker gets as far as to serve.
    let forms_quorum = before.lacks_quorum() && !after.lacks_quorum();
    let elsewhere = nodes().enumerate().flat_map(|(number, (old, new))| {
        let causes = if forms_quorum { 0..before.nodes.len() } else { number..number + 1 };
        let harms = once_unblocked(old, new, forms_quorum).into_iter().filter(|(path, _)| !stated.contains(path));
        harms.map(move |(path, harm)| (path, harm, causes.clone().map(Blame::Unblocking).collect()))
    });
    all_steps.extend(weigh(elsewhere, consent)?);
    all_steps.extend(weigh(cluster::compare(before, after, steps).into_iter(), consent)?);
    let changes_logs = overlay.changes().any(|change| change.changes_content && Part::Log.names(change.path));
    let dirs = before.nodes.iter().flat_map(|node| &node.facts.given.dirs).map(|dir| dir.path.clone());
    let blocked_dirs = dirs.filter(|_| before.is_cluster() && changes_logs).collect();
    Ok(Approved { overlay: overlay.clone(), steps: all_steps, blocked_dirs })
}

/// A harm that the operator has allowed becomes a lossy step, so that the plan states it.
fn weigh(harms: impl Iterator<Item = Blamed>, consent: &Consent) -> Result<Vec<Step>, Vec<Violation>> {
    let (mut stated, mut violations) = (Vec::new(), Vec::new());
    for (path, harm, blames) in harms {
        let reason = match harm {
            Harm::AtNextStart(harm) if consent.allow_data_loss => {
                stated.push(Step::new(Grade::Lossy, path, format!("After this plan, the next start would {harm}.")));
                continue;
            }
            Harm::AtNextStart(harm) => format!(
                "With this fixed, the next start would {harm} in {}. Repair that first, or use `repair --allow-data-loss`.",
                path.shown()
            ),
            Harm::Forbidden(harm) => format!("Not repaired: in {}, the fixes would {harm}.", path.shown()),
        };
        violations.extend(blames.into_iter().map(|blame| Violation { blame, reason: reason.clone() }));
    }
    if violations.is_empty() { Ok(stated) } else { Err(violations) }
}

/// Compares each partition with itself, as if the start reached it both times.
pub(super) fn in_partitions(
    before: &Assessment,
    after: &Assessment,
    overlay: &Overlay,
    steps: &[Step],
) -> Vec<(PathBuf, Harm)> {
    let mut steps_of: HashMap<&Path, Vec<&Step>> = HashMap::new();
    steps.iter().for_each(|step| steps_of.entry(&step.owner).or_default().push(step));
    let now: HashMap<_, _> = View::all(after).map(|view| (view.facts.path(), view)).collect();
    let compare = |old: View| {
        let path = old.facts.path();
        let Some(new) = now.get(path).copied() else {
            return Some((path.to_owned(), Harm::Forbidden("remove the partition".to_owned())));
        };
        let steps = steps_of.get(path).map_or(&[][..], Vec::as_slice);
        let is_touched = overlay.changes_in(path).any(|change| change.changes_content)
            || CheckpointKind::ALL.iter().any(|kind| old.facts.entry(*kind) != new.facts.entry(*kind))
            || old.facts.log_dir.has_clean_shutdown_file() != new.facts.log_dir.has_clean_shutdown_file();
        // Repaired metadata may show a deletion that this node's own copy does not have yet.
        if !is_touched && new.load.stray.is_some_and(|stray| !stray.is_mistake) {
            return None;
        }
        let harm = records::compare(old, new, steps)
            .or_else(|| transactions::compare(old, new, steps).filter(|_| is_touched))
            .or_else(|| unknown(new).filter(|_| is_touched))?;
        Some((path.to_owned(), harm))
    };
    View::all(before).collect::<Vec<_>>().into_par_iter().filter_map(compare).collect()
}

/// A plan that lets a failing node start affects all of its partitions, and one that lets a log directory come
/// online all of that directory's.
pub(super) fn once_unblocked(before: &Assessment, after: &Assessment, forms_quorum: bool) -> Vec<(PathBuf, Harm)> {
    // A full disk does not count. Whoever enlarges it will start the broker on what this plan leaves.
    let fails = |node: &Assessment| {
        let short = || node.facts.shortages.iter().flat_map(|shortage| &shortage.log_dirs);
        let is_full = |path: &Path| short().any(|number| node.facts.log_dirs[*number].path() == path);
        node.forecast.effects().any(|(path, effect)| effect.is_fatal() && !is_full(path))
    };
    if fails(after) {
        return Vec::new();
    }
    let (node, lets_node_start) = (&after.facts, fails(before) || forms_quorum);
    let is_unblocked = |log_dir: &Path| {
        let is_offline = |node: &Assessment| {
            node.forecast.offline_dirs.iter().any(|offline| offline == log_dir)
                || node.facts.log_dirs.iter().any(|facts| facts.path() == log_dir && facts.unwritable().is_some())
        };
        (lets_node_start || is_offline(before)) && !is_offline(after)
    };
    let in_partition = |view: View| {
        Some((
            view.facts.path().to_owned(),
            records::once_loaded(view).or_else(|| transactions::once_loaded(view)).or_else(|| unknown(view))?,
        ))
    };
    let mut harms: Vec<_> =
        View::all(after).filter(|view| is_unblocked(&view.facts.log_dir.dir.path)).filter_map(in_partition).collect();
    let mut named: HashSet<_> = harms.iter().map(|(path, _)| path.clone()).collect();
    let is_reached =
        |path: &Path| node.log_dirs.iter().any(|it| path.starts_with(it.path()) && is_unblocked(it.path()));
    let reported = reported_harms(after).filter(|(path, _)| is_reached(path) && named.insert(path.to_path_buf()));
    harms.extend(reported.map(|(path, harm)| (path.to_owned(), Harm::AtNextStart(harm.to_string()))));
    // Files that belong to no node have no start to forecast.
    let unblocked = node.log_dirs.iter().filter(|log_dir| is_unblocked(log_dir.path()) && node.given.id().is_some());
    for log_dir in unblocked {
        if !log_dir.is_given_in_full() || (lets_node_start && (node.lacks_log_dirs || node.lacks_metadata_log())) {
            let harm = "load partitions that were not given or not read, with unknown effect".to_owned();
            harms.push((log_dir.path().to_owned(), Harm::AtNextStart(harm)));
            break;
        }
    }
    harms
}

/// The harm for which `check` would say not to start, by partition directory or file. A loss that a leader makes good
/// is none, unless the clean shutdown file lets this replica lead.
fn reported_harms(node: &Assessment) -> impl Iterator<Item = (&Path, finding::Harm)> {
    let of_findings = node.report.findings().iter().filter_map(|finding| {
        let stays_eligible = finding.consequence == Some(Consequence::ElectedWithoutRecords);
        let harm = finding.harm().or(stays_eligible.then_some(finding::Harm::TruncatesPeers))?;
        Some((finding.owner(), harm))
    });
    of_findings.chain(node.forecast.harms_of_absent.iter().map(|(path, harm)| (path.as_path(), *harm)))
}

/// What cannot be forecast counts as harm.
pub(super) fn unknown(view: View) -> Option<Harm> {
    let may_be_stray = matches!(view.facts.assignment_at_start, Fact::Unknown(Unknown::MetadataBehind));
    ((view.effect == Some(Effect::Unknown) || may_be_stray) && view.facts.is_in_use())
        .then(|| Harm::AtNextStart("have an effect that cannot be forecast".to_owned()))
}
