//! Plans `repair`: takes the action for each finding, on all the nodes of a cluster together. A replica is fixed
//! completely or not at all.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::action::{Action, Grade};
use super::actions::{self, Context, Means, Order, Shared};
use super::assessment::Assessment;
use super::cluster::ClusterAssessment;
use super::consent::Consent;
use super::draft::Draft;
use super::planner::{Plan, Planner, Round, Skipped, Skips};
use super::wanted::{Wanted, wanted};
use crate::facts::cluster::history::ReplicaHistory;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Finding, Fix};
use crate::format::names::{Part, TRANSACTIONS_TOPIC};
use crate::scan::given::Node;
use crate::store::Store;
use crate::sys::path::Shown;

/// The findings that ask for batches of another replica, though they have no fix of their own.
const ASKING_FOR_BATCHES: [Code; 5] = [
    Code::ElectionLosesRecords,
    Code::ReplicaIncomplete,
    Code::UncommittedTail,
    Code::PartitionMissing,
    Code::TailLost,
];

struct Selection<'a> {
    options: &'a Options,
    consent: &'a Consent,
    shared: Shared,
    /// The findings that `--only` leaves out. What a fix uncovers is fixed too.
    unselected: HashSet<(Code, &'a Path)>,
}

/// The nodes as the draft has left them, for one round.
struct State<'a> {
    selection: &'a Selection<'a>,
    draft: &'a Draft,
    now: &'a ClusterAssessment,
    skips: &'a Skips,
    /// The partition directories in which the draft changes a `.log`.
    changed_logs: HashSet<&'a Path>,
}

/// The fixes that one partition directory, or one file outside them, still needs.
struct Pending<'a> {
    node: usize,
    partition: Option<&'a PartitionFacts>,
    fixes: Vec<(&'a Finding, &'a Fix)>,
}

type ByOwner<'a> = BTreeMap<&'a Path, Pending<'a>>;

/// `nodes` and `digests` are the members of one group.
pub fn plan(store: &Store, nodes: &[Node], digests: &[NodeSummary], options: &Options, consent: &Consent) -> Plan {
    let (mut read, mut before) = (options.clone(), ClusterAssessment::read(store, nodes, digests, options));
    // A fix that lets a broker start, or makes it recover, affects every partition, whatever `--topic` selects.
    let affects_all = |node: &Assessment| {
        node.is_blocked()
            || node.report.findings().iter().any(|finding| finding.fix == Some(Fix::RemoveCleanShutdownFile))
    };
    if before.nodes.iter().any(|node| node.facts.is_narrowed) && before.nodes.iter().any(affects_all) {
        read.topics = None;
        before = ClusterAssessment::read(store, nodes, digests, &read);
    }
    let findings = before.nodes.iter().flat_map(|node| node.report.findings());
    let unselected = findings
        .filter(|finding| !consent.selects(finding.code))
        .map(|finding| (finding.code, finding.path()))
        .collect();
    let selection = Selection { options, consent, shared: Shared::new(store, &before, consent), unselected };
    let run = |waiting: &Skips| {
        Planner { store, options: &read, consent, before: &before }.run(
            |draft, now, skips| {
                let round = State::new(&selection, draft, now, skips).next_round().into_iter();
                round
                    .map(|(owner, outcome)| (owner.clone(), waiting.get(&owner).cloned().map_or(outcome, Err)))
                    .collect()
            },
            |draft, now, skips| {
                let wanted =
                    wanted(now, &consent.exports, options, &selection.shared.proven_tails, |it| skips.contains_key(it));
                (State::new(&selection, draft, now, skips).still_lacking(), wanted)
            },
        )
    };
    wait_for_exports(run(&Skips::new()), run)
}

/// A replica is left as it is until its batches arrive. Its other fixes would erase the signs of what it has lost.
/// `without` makes the plan again, and skips the given replicas.
fn wait_for_exports(mut plan: Plan, without: impl Fn(&Skips) -> Plan) -> Plan {
    let steps = || plan.approved.steps().iter();
    let with_consent: HashSet<_> = steps().filter(|step| step.grade != Grade::Safe).map(|step| &step.owner).collect();
    let mut waiting = Skips::new();
    for Wanted { digest, waiting: replicas, .. } in &plan.wanted {
        let reason = format!(
            "It waits for an export from the node of {}. If that node is lost, leave its digest out.",
            digest.shown()
        );
        waiting.extend(replicas.iter().filter(|it| !with_consent.contains(it)).map(|it| (it.clone(), reason.clone())));
    }
    if steps().any(|step| waiting.contains_key(&step.owner)) {
        plan = Plan { wanted: plan.wanted, ..without(&waiting) };
    }
    let others = plan.skipped.into_iter().map(|Skipped { path, reason }| (path, reason));
    let skips: Skips = others.chain(waiting).collect();
    Plan { skipped: skips.into_iter().map(|(path, reason)| Skipped { path, reason }).collect(), ..plan }
}

impl<'a> State<'a> {
    fn new(selection: &'a Selection, draft: &'a Draft, now: &'a ClusterAssessment, skips: &'a Skips) -> Self {
        let changes = draft.store.planned().changes().filter(|it| it.changes_content && Part::Log.names(it.path));
        Self { selection, draft, now, skips, changed_logs: changes.filter_map(|change| change.path.parent()).collect() }
    }

    fn has_sources(&self) -> bool {
        self.now.is_cluster() || !self.selection.consent.replicas.is_empty()
    }

    /// A replica that cannot catch up still gets its other fixes.
    fn still_lacking(&self) -> Skips {
        let round = if self.has_sources() { self.catch_up(&HashSet::new(), Means::Any) } else { Round::new() };
        round.into_iter().filter_map(|(owner, outcome)| Some((owner, outcome.err()?))).collect()
    }

    /// The logs come first, and then the files that derive from them.
    fn next_round(&self) -> Round {
        let (of_logs, mut derived): (ByOwner, ByOwner) =
            self.pending().into_iter().partition(|(_, pending)| pending.order() <= Order::LogHead);
        let round = self.repair_logs(of_logs);
        if !round.is_empty() {
            return round;
        }
        let due = derived.values().map(Pending::order).min();
        derived.retain(|_, pending| Some(pending.order()) == due);
        if due == Some(Order::Derived) {
            // A replica whose fix is refused waits for the others' fixes, which may give it a source.
            let mut round = self.take_fixes(&derived, Means::Any);
            let is_allowed = |(_, outcome): &(_, Result<Action, _>)| {
                outcome
                    .as_ref()
                    .is_ok_and(|it| !it.is_empty() && it.steps.iter().all(|it| self.selection.consent.allows(it.grade)))
            };
            if self.now.is_cluster() && round.iter().any(is_allowed) {
                round.retain(is_allowed);
            }
            return round;
        }
        Some(self.missing_producer_snapshots())
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| self.take_fixes(&derived, Means::Any))
    }

    /// Every replica is corrected before it is a source, and gets what the others have before any is truncated or
    /// salvaged. A replica that cannot be repaired waits while others make progress, since they may come to help it.
    fn repair_logs(&self, mut pending: ByOwner<'a>) -> Round {
        let busy: HashSet<_> = pending.keys().copied().collect();
        // A false clean shutdown file makes a torn tail look like damage, so no partition is judged before it is gone.
        if pending.values().any(|it| it.fixes.iter().any(|(_, fix)| **fix == Fix::RemoveCleanShutdownFile)) {
            pending.retain(|_, it| it.order() == Order::Swaps);
        }
        // Salvage asks `__transaction_state` how transactions ended, so that topic is repaired before it is asked.
        let is_asked =
            |it: &Pending| it.partition.is_some_and(|facts| facts.name().partition.topic == TRANSACTIONS_TOPIC);
        if pending.values().any(is_asked) {
            pending.retain(|_, it| is_asked(it));
        }
        if !self.has_sources() {
            return self.take_fixes(&pending, Means::Any);
        }
        let mut round = self.foreign_batches();
        if !round.is_empty() {
            return round;
        }
        for means in [Means::Corrections, Means::Copies, Means::Any] {
            round = self.take_fixes(&pending, means);
            if means >= Means::Copies {
                // A directory is not created just to stay empty.
                let is_unfilled = |owner: &Path| {
                    busy.is_empty()
                        && self.draft.store.planned().change(owner).is_some()
                        && !self.changed_logs.contains(owner)
                };
                round.extend(
                    self.catch_up(&busy, means).into_iter().filter(|(owner, it)| it.is_ok() || is_unfilled(owner)),
                );
            }
            let is_progress = |(_, outcome): &(_, Result<Action, _>)| outcome.as_ref().is_ok_and(|it| !it.is_empty());
            if round.iter().any(is_progress) {
                round.retain(is_progress);
                // The metadata decides which partitions exist and who can be elected, so it is restored first.
                let is_metadata_log =
                    |owner: &Path| self.now.nodes.iter().any(|it| it.facts.given.metadata_path() == owner);
                if round.iter().any(|(owner, _)| is_metadata_log(owner)) {
                    round.retain(|(owner, _)| is_metadata_log(owner));
                }
                break;
            }
        }
        round
    }

    /// Only the replicas together show these, so no node's own findings have the fix.
    fn foreign_batches(&self) -> Round {
        let Selection { options, consent, .. } = self.selection;
        let elections =
            self.now.forecast.iter().filter(|_| consent.selects(Code::BatchUnreadable)).flat_map(|it| &it.partitions);
        let has_some = |own: &ReplicaHistory| {
            self.now.summaries[own.node].replicas[own.replica].summary.origins.foreign_runs().next().is_some()
        };
        let histories = elections
            .map(|it| &it.history)
            .filter(|it| it.replicas.iter().any(has_some) && options.covers_name(&it.name));
        let replicas = histories
            .flat_map(|it| self.now.replicas_of(&it.name))
            .filter(|(_, it)| !self.skips.contains_key(it.path()));
        let erase = |(node, facts): (usize, &'a PartitionFacts)| {
            (facts.path().to_owned(), actions::erase_foreign_batches(&self.context(node, Some(facts), Means::Copies)))
        };
        replicas.map(erase).filter(|(_, outcome)| !outcome.as_ref().is_ok_and(Action::is_empty)).collect()
    }

    fn pending(&self) -> ByOwner<'a> {
        let (Selection { options, consent, unselected, .. }, mut by_owner) = (self.selection, ByOwner::new());
        // The files that derive from a changed log change with it, whatever `--only` selects.
        let follows_log = |finding: &Finding| {
            finding.fix.as_ref().is_some_and(actions::is_part_of_recovery)
                && finding.partition_dir.as_deref().is_some_and(|path| self.changed_logs.contains(path))
        };
        for (node, assessment) in self.now.nodes.iter().enumerate() {
            let partitions: HashMap<_, _> = assessment.facts.partitions.iter().map(|it| (it.path(), it)).collect();
            for finding in assessment.report.findings() {
                let Some(fix) = &finding.fix else { continue };
                let owner = finding.owner();
                let partition = partitions.get(owner).copied();
                // What a fix uncovers must not get the selected fixes refused.
                let awaits_log = actions::writes_evidence(finding, fix)
                    && !consent.only.contains(&finding.code)
                    && partition.is_some_and(|facts| !facts.losses.inside.is_empty());
                // The fix of a note hides records.
                let is_wanted = (finding.is_alarm() || consent.allow_data_loss)
                    && !self.skips.contains_key(owner)
                    && !awaits_log
                    && (!unselected.contains(&(finding.code, finding.path())) || follows_log(finding))
                    && partition.is_none_or(|facts| options.covers_name(&facts.name().partition));
                if is_wanted {
                    by_owner
                        .entry(owner)
                        .or_insert(Pending { node, partition, fixes: Vec::new() })
                        .fixes
                        .push((finding, fix));
                }
            }
        }
        by_owner
    }

    /// Each owner's fixes of the earliest order that it has.
    fn take_fixes(&self, pending: &ByOwner<'a>, means: Means) -> Round {
        let act = |(owner, pending): (&&Path, &Pending)| {
            let (context, first) = (self.context(pending.node, pending.partition, means), pending.order());
            let mut fixes: Vec<_> = pending.fixes.iter().filter(|(_, fix)| actions::order(fix) == first).collect();
            fixes.dedup_by(|(_, a), (_, b)| a == b && actions::ignores_finding(a));
            let mut all = Action::default();
            let take = |(finding, fix): &(&Finding, &Fix)| {
                actions::take(&context, finding, fix).map(|action| all.absorb(action))
            };
            let keeps_signs = || if first == Order::Derived { context.ensure_no_needed_suspect() } else { Ok(()) };
            let outcome = context
                .ensure_repairable()
                .and_then(|()| keeps_signs())
                .and_then(|()| fixes.into_iter().try_for_each(take));
            (owner.to_path_buf(), outcome.map(|()| all))
        };
        pending.par_iter().map(act).collect()
    }

    /// What the replicas need of others, though no finding of their own has a fix for it. Those in `busy` wait.
    fn catch_up(&self, busy: &HashSet<&Path>, means: Means) -> Round {
        let (Selection { options, consent, .. }, mut round) = (self.selection, Round::new());
        let asks_for_batches = ASKING_FOR_BATCHES.iter().any(|code| consent.selects(*code));
        let is_open = |owner: &Path| !self.skips.contains_key(owner) && !busy.contains(owner);
        for (node, assessment) in self.now.nodes.iter().enumerate() {
            let is_covered =
                |facts: &PartitionFacts| is_open(facts.path()) && options.covers_name(&facts.name().partition);
            let of_partition = |facts: &'a PartitionFacts| {
                let context = self.context(node, Some(facts), means);
                let outcome = match assessment.report.findings() {
                    findings
                        if facts.name().is_metadata_log()
                            && let Some(finding) = findings.iter().find(|it| self.asks_for_snapshot(it, facts)) =>
                    {
                        actions::restore_snapshot(&context, &finding.path)
                    }
                    _ if asks_for_batches || self.draft.owners.contains(facts.path()) => actions::catch_up(&context),
                    _ => return None,
                };
                Some((facts.path().to_owned(), outcome))
            };
            round.par_extend(
                assessment.facts.partitions.par_iter().filter(|it| is_covered(it)).filter_map(of_partition),
            );
            // Its own metadata may be older than the partition.
            let absent = assessment.facts.absent_at_start.iter().chain(&assessment.facts.absent);
            let absent: BTreeMap<_, _> = absent.map(|it| (&it.name, it)).collect();
            for absent in absent.into_values().filter(|it| asks_for_batches && options.covers_name(&it.name)) {
                let path = assessment.facts.log_dirs[absent.log_dir].path().join(absent.name.to_string());
                let action =
                    is_open(&path).then(|| actions::create_directory(&self.context(node, None, means), absent));
                round.extend(action.map(|action| (path, Ok(action))));
            }
        }
        round.retain(|(_, outcome)| !outcome.as_ref().is_ok_and(Action::is_empty));
        round
    }

    fn asks_for_snapshot(&self, finding: &Finding, log: &PartitionFacts) -> bool {
        [Code::MetadataSnapshotMissing, Code::MetadataSnapshotDamaged].contains(&finding.code)
            && self.selection.consent.selects(finding.code)
            && finding.partition_dir.as_deref() == Some(log.path())
    }

    /// After a clean shutdown, a broker that finds no snapshot does not look for producers in the log.
    fn missing_producer_snapshots(&self) -> Round {
        let restored: HashSet<_> =
            self.draft.steps.iter().filter(|it| it.restores).map(|it| it.owner.as_path()).collect();
        let partitions = self.now.nodes.iter().flat_map(|node| &node.facts.partitions);
        let write = |facts: &PartitionFacts| {
            let action = actions::snapshot_after_restore(facts).filter(|_| !self.skips.contains_key(facts.path()))?;
            Some((facts.path().to_owned(), Ok(action)))
        };
        partitions.filter(|facts| restored.contains(facts.path())).filter_map(write).collect()
    }

    fn context(&self, node_number: usize, partition: Option<&'a PartitionFacts>, means: Means) -> Context<'a> {
        let (Selection { options, consent, shared, .. }, node) = (self.selection, &self.now.nodes[node_number]);
        Context {
            store: &self.draft.store,
            cluster: self.now,
            node_number,
            node: &node.facts,
            findings: node.report.findings(),
            partition,
            consent,
            means,
            is_narrowed: options.topics.is_some(),
            shared,
        }
    }
}

impl Pending<'_> {
    fn order(&self) -> Order {
        self.fixes.iter().map(|(_, fix)| actions::order(fix)).min().unwrap_or(Order::Derived)
    }
}
