//! Takes actions in rounds, each on the result of the last, until none is left. What the gate then refuses is
//! skipped, and the rounds start over. In a cluster, what was refused is tried again once the other replicas have
//! changed, as a second run would.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::action::{Action, Reason};
use super::actions::clean_shutdown;
use super::cluster::ClusterAssessment;
use super::consent::Consent;
use super::draft::Draft;
use super::gate::{self, Approved, Blame, Violation};
use super::rescue::account::Account;
use super::wanted::Wanted;
use crate::check::report::Report;
use crate::check::with_grouping;
use crate::facts::cluster::grouping::group;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::options::{Extent, Options};
use crate::format::names::CLEAN_SHUTDOWN_FILE;
use crate::scan::given::Node;
use crate::store::Store;
use crate::words::lossy_path;

/// A fix can uncover another fault, but a chain this long means that the fixes go in circles.
const MOST_ROUNDS: usize = 64;

pub struct Plan {
    pub approved: Approved,
    pub skipped: Vec<Skipped>,
    /// What it needs from nodes on other machines.
    pub wanted: Vec<Wanted>,
    /// The check that the plan starts from.
    pub before: Report,
    /// The check of the overlay.
    pub foreseen: Report,
    /// Only a rescue that changes something has one.
    pub rescue: Option<Account>,
}

/// Something that could be fixed, and is left untouched.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub reason: String,
}

/// By partition directory, or by file outside one.
pub(super) type Skips = BTreeMap<PathBuf, Reason>;

/// Each owner's action, or why it can have none.
pub(super) type Round = Vec<(PathBuf, Result<Action, Reason>)>;

/// What earlier attempts have learned.
#[derive(Default)]
struct Refused {
    /// An attempt begins without these.
    at_first: Skips,
    /// Those of them that it does not try again.
    for_good: HashSet<PathBuf>,
}

pub(super) struct Planner<'a> {
    pub store: &'a Store,
    pub options: &'a Options,
    pub consent: &'a Consent,
    pub before: &'a ClusterAssessment,
}

impl Plan {
    pub(super) fn of(approved: Approved, before: Report, foreseen: Report) -> Self {
        Self { approved, skipped: Vec::new(), wanted: Vec::new(), before, foreseen, rescue: None }
    }

    /// One plan for each cluster among the nodes and digests, and for each node that is in none.
    pub fn for_each_group(
        nodes: &[Node],
        digests: &[NodeSummary],
        plan: impl Fn(&[Node], &[NodeSummary]) -> Self,
    ) -> Self {
        let groups = group(nodes, digests);
        let members = groups.iter().filter(|group| !group.nodes.is_empty()).map(|group| group.select(nodes, digests));
        let all = Self::join(members.map(|(nodes, digests)| plan(&nodes, &digests)));
        let with_notes = |report| with_grouping(report, &groups, nodes, digests, Extent::Everything);
        Self { before: with_notes(all.before), foreseen: with_notes(all.foreseen), ..all }
    }

    fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        let (mut approved, mut skipped, mut before, mut foreseen) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut wanted = Vec::new();
        for part in parts {
            wanted.extend(part.wanted);
            approved.push(part.approved);
            skipped.extend(part.skipped);
            before.push(part.before);
            foreseen.push(part.foreseen);
        }
        Self { skipped, wanted, ..Self::of(Approved::join(approved), Report::join(before), Report::join(foreseen)) }
    }
}

impl Planner<'_> {
    /// `next_round` gets the draft and the nodes as the draft would leave them, and leaves out the skipped owners.
    /// `left_undone` gets the same at the end. It tells what could not be done for the owners that were not skipped,
    /// and what other machines would have to export.
    pub fn run(
        &self,
        next_round: impl Fn(&Draft, &ClusterAssessment, &Skips) -> Round,
        left_undone: impl Fn(&Draft, &ClusterAssessment, &Skips) -> (Skips, Vec<Wanted>),
    ) -> Plan {
        let mut refused = Refused::default();
        // Each failed attempt skips something more, or for good, and the gate approves an empty plan, so this ends.
        loop {
            let Some((draft, latest, mut skips)) = self.attempt(&next_round, &mut refused) else { continue };
            let after = latest.as_ref().unwrap_or(self.before);
            match gate::approve(self.before, after, draft.store.planned(), &draft.steps, self.consent) {
                Ok(approved) => {
                    let (undone, wanted) = left_undone(&draft, after, &skips);
                    skips.extend(undone);
                    let skipped = skips.into_iter().map(|(path, reason)| Skipped { path, reason }).collect();
                    return Plan { skipped, wanted, ..Plan::of(approved, self.before.report(), after.report()) };
                }
                Err(violations) => {
                    let earlier = skips.clone();
                    self.skip_causes(&draft, violations, &mut skips);
                    refused.settle(skips.into_iter().filter(|(owner, _)| !earlier.contains_key(owner)));
                }
            }
        }
    }

    /// Gives what it has skipped too. `None` if something that was already changed has to be skipped after all.
    fn attempt(
        &self,
        next_round: impl Fn(&Draft, &ClusterAssessment, &Skips) -> Round,
        refused: &mut Refused,
    ) -> Option<(Draft, Option<ClusterAssessment>, Skips)> {
        let (mut draft, mut latest, mut rounds) = (Draft::new(self.store), None::<ClusterAssessment>, 0);
        let (mut skips, mut retried_after) = (refused.at_first.clone(), 0);
        loop {
            let now = latest.as_ref().unwrap_or(self.before);
            let round = next_round(&draft, now, &skips);
            // A clean shutdown file is emptied only for a loss that stays.
            let is_ending = round.iter().all(|(owner, _)| owner.ends_with(CLEAN_SHUTDOWN_FILE));
            let may_retry = now.is_cluster() && (retried_after + 1..MOST_ROUNDS).contains(&rounds);
            if is_ending && may_retry && skips.keys().any(|owner| !refused.for_good.contains(owner)) {
                skips.retain(|owner, _| refused.for_good.contains(owner));
                retried_after = rounds;
                continue;
            }
            let is_last = round.is_empty();
            let (mut actions, mut must_restart) = (Vec::new(), false);
            for (owner, outcome) in round {
                match outcome.and_then(|action| action.unless_linked(&draft.store)) {
                    Ok(action) if rounds < MOST_ROUNDS && !action.is_empty() => actions.push((owner, action)),
                    outcome => {
                        let reason = outcome.err().unwrap_or_else(|| no_progress(now, &owner));
                        let is_changed = draft.owners.contains(&owner);
                        if is_changed && (retried_after > 0 || rounds >= MOST_ROUNDS) {
                            refused.for_good.insert(owner.clone());
                        }
                        must_restart |= is_changed;
                        refused.at_first.insert(owner.clone(), reason.clone());
                        skips.insert(owner, reason);
                    }
                }
            }
            if must_restart {
                return None;
            }
            if is_last {
                let nodes = now.nodes.iter().map(|node| &node.facts);
                actions = nodes
                    .flat_map(|node| clean_shutdown::around_changed_logs(&draft.store, node, &draft.steps))
                    .collect();
            }
            if !actions.is_empty() {
                if let Err(cause) = draft.add(actions) {
                    let reason = format!("Its files changed while the plan was made: {cause}.");
                    let settled_before = refused.for_good.len();
                    refused.settle(draft.owners.into_iter().map(|owner| (owner, reason.clone())));
                    let is_stuck = refused.for_good.len() == settled_before;
                    return is_stuck.then(|| (Draft::new(self.store), None, refused.at_first.clone()));
                }
                (latest, rounds) = (Some(draft.assess(now, self.options)), rounds + 1);
            }
            if is_last {
                return Some((draft, latest, skips));
            }
        }
    }

    /// Skips the owners nearest to each violation, or all where none is near.
    fn skip_causes(&self, draft: &Draft, violations: Vec<Violation>, skips: &mut Skips) {
        let open: Vec<_> = draft.owners.iter().filter(|owner| !skips.contains_key(*owner)).collect();
        let mut outside_partitions: BTreeMap<&Path, Vec<&PathBuf>> = BTreeMap::new();
        for owner in open.iter().filter(|owner| !draft.store.is_directory(owner)) {
            outside_partitions.entry(owner.parent().unwrap_or(owner)).or_default().push(owner);
        }
        let unblocking = |node: usize| -> Vec<_> {
            let node = &self.before.nodes[node];
            let stoppers = node.forecast.effects().filter(|(_, effect)| effect.is_known());
            let unwritable = node.facts.log_dirs.iter().filter_map(|log_dir| log_dir.unwritable());
            let paths = stoppers.flat_map(|(path, _)| path.ancestors().take(2)).chain(unwritable);
            paths.filter_map(|path| draft.owners.get(path)).collect()
        };
        let clean_shutdown_files: Vec<_> =
            open.iter().copied().filter(|it| it.ends_with(CLEAN_SHUTDOWN_FILE)).collect();
        let (mut unblocked_nodes, skipped_before) = (HashSet::new(), skips.len());
        for Violation { blame, reason } in &violations {
            let owners = match blame {
                Blame::Unblocking(node) if !unblocked_nodes.insert(*node) => continue,
                Blame::Unblocking(node) => &unblocking(*node)[..],
                Blame::Eligibility => &clean_shutdown_files,
                Blame::Owner(path) if let Some(owner) = draft.owners.get(path) => &[owner],
                Blame::Owner(path) => {
                    path.parent().and_then(|log_dir| outside_partitions.get(log_dir)).map_or(&[][..], Vec::as_slice)
                }
            };
            for owner in owners {
                skips.entry((*owner).clone()).or_insert_with(|| reason.clone());
            }
        }
        if skips.len() == skipped_before {
            skips.extend(open.into_iter().map(|owner| (owner.clone(), violations[0].reason.clone())));
        }
    }
}

impl Refused {
    fn settle(&mut self, skips: impl Iterator<Item = (PathBuf, Reason)>) {
        for (owner, reason) in skips {
            self.for_good.insert(owner.clone());
            self.at_first.insert(owner, reason);
        }
    }
}

fn no_progress(cluster: &ClusterAssessment, owner: &Path) -> Reason {
    match cluster.nodes.iter().flat_map(|node| node.report.findings()).find(|finding| finding.owner() == owner) {
        Some(left) => format!("Not repaired: after every fix, {} would remain. {}", left.code(), left.message),
        None => "Not repaired: each fix would need another.".to_owned(),
    }
}
