//! The clauses as they apply to all the replicas of a partition together. Each node's own gate sees only its replica.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::batches::{self, Replicas};
use super::view::{Blame, Blamed, Harm};
use crate::facts::cluster::history::ReplicaHistory;
use crate::facts::cluster::node::UnconfirmedStart;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::partition::PartitionFacts;
use crate::facts::tiered::recorded::Recorded;
use crate::forecast::cluster::loss::ElectionLoss;
use crate::forecast::cluster::{Candidate, PartitionElection};
use crate::format::Offset;
use crate::format::names::CheckpointKind;
use crate::plan::action::{Grade, Step};
use crate::plan::cluster::ClusterAssessment;
use crate::plan::peers::is_reliable;
use crate::state::remote_segments::{RemoteLogs, SegmentState};
use crate::words;

/// One partition before and after a plan.
struct Change<'a> {
    clusters: [&'a ClusterAssessment; 2],
    before: &'a PartitionElection,
    after: Option<&'a PartitionElection>,
    /// Those of all its replicas.
    steps: Vec<&'a Step>,
    /// What `__remote_log_metadata` records on the given nodes.
    remote_logs: &'a OnceCell<RemoteLogs>,
}

pub fn compare(before: &ClusterAssessment, after: &ClusterAssessment, steps: &[Step]) -> Vec<Blamed> {
    let Some(forecast) = &before.forecast else { return Vec::new() };
    let (mut harms, remote_logs) = (Vec::new(), &OnceCell::new());
    if after.lacks_quorum() && !before.lacks_quorum() {
        let path = before.nodes[0].facts.given.metadata_path().to_owned();
        let logs = before.nodes.iter().map(|node| Blame::Owner(node.facts.given.metadata_path().to_owned()));
        harms.push((path, Harm::Forbidden("keep the controllers from forming a quorum".to_owned()), logs.collect()));
    }
    let mut steps_of: HashMap<&Path, Vec<&Step>> = HashMap::new();
    steps.iter().for_each(|step| steps_of.entry(&step.owner).or_default().push(step));
    for old in &forecast.partitions {
        let name = &old.history.name;
        // A replica that gets its `partition.metadata` back brings the topic id with it.
        let is_same = |new: &&PartitionElection| old.history.topic_id.is_none_or(|id| new.history.topic_id == Some(id));
        let paths: Vec<_> = after.replicas_of(name).map(|(_, facts)| facts.path()).collect();
        let steps = paths.iter().filter_map(|path| steps_of.get(path)).flatten().copied().collect();
        let change = Change {
            clusters: [before, after],
            before: old,
            after: after.elections_of(name).find(is_same),
            steps,
            remote_logs,
        };
        let changed: BTreeSet<_> = change.steps.iter().map(|step| step.owner.as_path()).collect();
        let own_actions = || changed.iter().map(|path| Blame::Owner(path.to_path_buf())).collect::<Vec<_>>();
        let harm = changed.first().and_then(|path| {
            let harm = change.removed().or_else(|| change.chosen_history()).or_else(|| change.new_divergence());
            let harm = harm.or_else(|| change.different_outcomes()).or_else(|| change.in_batches());
            Some((path.to_path_buf(), Harm::Forbidden(harm?), own_actions()))
        });
        harms.extend(before.replicas_of(name).filter_map(|(node, facts)| change.raised_log_start(node, facts)));
        harms.extend(harm.or_else(|| {
            let (candidate, harm) = change.worse_election()?;
            let path = after.replicas_of(name).find(|(node, _)| Some(*node) == candidate.node).map(|(_, it)| it.path());
            let path = path.or(paths.first().copied()).map_or_else(|| name.to_string().into(), Path::to_owned);
            let is_own_doing = change.could_lead_before(candidate).is_some() && !changed.is_empty();
            Some((
                path,
                Harm::AtNextStart(harm),
                if is_own_doing { own_actions() } else { change.new_candidacy(candidate) },
            ))
        }));
    }
    harms
}

impl Change<'_> {
    /// Every offset that some replica has is still on some disk, unless a step gives it up with consent.
    fn removed(&self) -> Option<String> {
        let offsets = |cluster: &ClusterAssessment, election: &PartitionElection| -> OffsetSet {
            let is_trusted =
                |it: &&ReplicaHistory| it.node < cluster.nodes.len() || is_reliable(&cluster.summaries[it.node]);
            election
                .history
                .replicas
                .iter()
                .filter(is_trusted)
                .flat_map(|it| it.intact.iter().chain(it.diverged.iter()))
                .collect()
        };
        let [before, after] = self.clusters;
        let kept = self.after.map(|election| offsets(after, election)).unwrap_or_default();
        let is_compacted = before.replicas_of(&self.before.history.name).any(|(_, facts)| facts.may_be_compacted);
        let is_excused = |step: &&&Step| match step.grade {
            Grade::Lossy => true,
            Grade::Refetch => self.has_replica_elsewhere(),
            // A log start offset that rises, another partition's batches, or a compacted log whose keys were compared.
            Grade::Safe => is_compacted || !step.restores,
        };
        let given_up: OffsetSet =
            self.steps.iter().filter(is_excused).filter_map(|step| step.gives_up.clone()).collect();
        // What a follower has after it has left the winning history, Kafka would truncate too.
        let is_refetched = self.steps.iter().any(|step| step.grade == Grade::Refetch);
        let had = offsets(before, self.before);
        let had =
            if is_refetched { had.shared_with(&self.before.history.winning).without(&self.only_remote()) } else { had };
        let starts = after.replicas_of(&self.before.history.name).filter_map(|(_, facts)| facts.log_start.offset);
        let removed = had.without(&kept).without(&given_up).within(starts.min().unwrap_or_default()..Offset::MAX);
        (!removed.is_empty()).then(|| format!("remove {} from the last replica that has them", describe(&removed)))
    }

    /// The offsets that some replica has deleted from its disk, as a broker does once remote storage has them. A
    /// lost segment looks the same, so `__remote_log_metadata` must agree where it has the partition.
    fn only_remote(&self) -> OffsetSet {
        let (cluster, history) = (self.clusters[0], &self.before.history);
        if !cluster.replicas_of(&history.name).any(|(_, facts)| facts.is_tiered()) {
            return OffsetSet::default();
        }
        let reliable = history.replicas.iter().filter(|it| is_reliable(&cluster.summaries[it.node]));
        let summaries = reliable.map(|it| &cluster.summaries[it.node].replicas[it.replica].summary);
        let local_start = summaries.map(|it| it.offsets.start).max();
        let deleted = OffsetSet::of(Offset::ZERO..local_start.unwrap_or_default());
        let logs = self.remote_logs.get_or_init(|| {
            let nodes = Vec::from_iter(cluster.nodes.iter().map(|node| node.facts.given.clone()));
            Recorded::read(&cluster.store, &nodes).logs
        });
        let Some(log) = history.topic_id.and_then(|id| logs.0.get(&(id, history.name.partition))) else {
            return deleted;
        };
        let copied = log.segments.values().filter(|segment| segment.state >= SegmentState::CopyFinished);
        deleted.shared_with(&copied.map(|segment| segment.offsets.clone()).collect())
    }

    fn in_batches(&self) -> Option<String> {
        self.steps.iter().find(|step| step.restores || step.grade == Grade::Refetch)?;
        let (before, after) =
            (Replicas::of(self.clusters[0], self.before), Replicas::of(self.clusters[1], self.after?));
        batches::compare(&before, &after, &self.steps, self.has_replica_elsewhere())
    }

    /// A leader's followers take its log start offset, and delete what is below it. So offsets that another replica
    /// serves do not come to pass for deleted, unless some replica shows the deletion.
    fn raised_log_start(&self, node: usize, facts: &PartitionFacts) -> Option<Blamed> {
        let ([before, after], path) = (self.clusters, facts.path());
        let (old, election) = (self.before.history.replicas.iter().find(|it| it.node == node)?, self.after?);
        let new = election.history.replicas.iter().find(|it| it.node == node)?;
        let summary = &after.summaries[node].replicas[new.replica].summary;
        let shown_by =
            |other: &ReplicaHistory| match before.summaries[other.node].unconfirmed_start(&election.history.name) {
                Some(UnconfirmedStart::Higher(start)) => start,
                _ => other.deleted_below,
            };
        let shown = self.before.history.replicas.iter().filter(|it| it.node != node).map(shown_by).max();
        let deleted_below = shown.max(facts.log_start.credible_entry).unwrap_or_default();
        let stated = self.steps.iter().filter(|it| it.owner == path && (it.grade == Grade::Lossy || !it.restores));
        let stated = stated.filter(|it| it.grade != Grade::Refetch).filter_map(|it| it.gives_up.clone()).collect();
        let unexplained = election
            .history
            .winning
            .within(deleted_below..summary.log_start_offset)
            .without(&new.lacks)
            .without(&stated);
        let erased = unexplained.within(Offset::ZERO..summary.offsets.start).shared_with(&old.lacks);
        // A replica that is behind may have missed the deletion.
        let current = election.history.replicas.iter().filter(|it| it.rank.log_end >= new.rank.log_end);
        let served: OffsetSet = current.flat_map(|it| it.intact.iter()).collect();
        let hidden = unexplained.shared_with(&served).shared_with(&old.intact.with(&old.lacks));
        let blame = vec![Blame::Owner(path.to_owned())];
        if !erased.is_empty() {
            let harm = format!("erase the sign that it has lost {}, which another replica has", describe(&erased));
            return Some((path.to_owned(), Harm::Forbidden(harm), blame));
        }
        (!hidden.is_empty()).then(|| {
            let (offsets, name) = (describe(&hidden), &election.history.name);
            let harm = format!("hide {offsets} of {name}, whose deletion no other replica shows");
            (facts.checkpoint_path(CheckpointKind::LogStart), Harm::AtNextStart(harm), blame)
        })
    }

    /// Where two histories have committed records, a plan keeps both.
    fn chosen_history(&self) -> Option<String> {
        let is_settled = self.before.history.is_contested() && !self.after?.history.is_contested();
        // A correction may have shown that one of the two was another partition's.
        let first = self.before.history.first_difference?.latest;
        let is_erased =
            |step: &&Step| step.erases_foreign_batches && step.gives_up.iter().any(|it| it.contains(&first));
        (is_settled
            && !self.steps.iter().any(is_erased)
            && self.steps.iter().any(|step| step.gives_up.is_some() && step.grade != Grade::Lossy))
        .then(|| "give up one of two histories that both have committed records".to_owned())
    }

    /// Batches from one replica must not contradict a third.
    fn new_divergence(&self) -> Option<String> {
        let has_diverged = |election: &PartitionElection| election.history.replicas.iter().find_map(|it| it.divergence);
        let divergence = has_diverged(self.after?).filter(|_| has_diverged(self.before).is_none())?;
        let offset = divergence.latest;
        self.steps.iter().any(|step| step.restores).then(|| format!("make the replicas diverge, by offset {offset}"))
    }

    /// Complete replicas of one history have the same aborted transactions.
    fn different_outcomes(&self) -> Option<String> {
        let (cluster, history) = (self.clusters[1], &self.after?.history);
        let is_comparable = |(node, facts): &(usize, &PartitionFacts)| {
            history.replicas.iter().any(|it| it.node == *node && it.divergence.is_none())
                && facts.scan.is_complete()
                && facts.scan.end_offset().is_some()
                && !facts.may_be_compacted
                && facts.losses.offsets().next().is_none()
                && facts.scan.segments.iter().all(|it| it.summary.faults.is_empty() && it.summary.salvaged.is_empty())
        };
        let replicas: Vec<_> =
            cluster.replicas_of(&history.name).filter(is_comparable).map(|(_, facts)| facts).collect();
        let start = replicas.iter().filter_map(|facts| facts.log_start.offset.max(facts.scan.first_offset())).max()?;
        let end = replicas.iter().filter_map(|facts| facts.scan.end_offset()).min()?;
        let aborted = |facts: &PartitionFacts| -> BTreeSet<_> {
            let all = facts.scan.producer_state.aborted.iter();
            // One that starts with the log may have started before it.
            let within = all.filter(|txn| start < txn.first_offset && txn.last_offset < end);
            within.map(|txn| (txn.last_offset, txn.producer_id)).collect()
        };
        let is_restored =
            |facts: &&&PartitionFacts| self.steps.iter().any(|it| it.restores && it.owner == facts.path());
        let ours = aborted(replicas.iter().find(is_restored)?);
        let (offset, producer_id) =
            replicas.iter().find_map(|it| ours.symmetric_difference(&aborted(it)).next().copied())?;
        Some(format!(
            "leave the replicas to disagree on the transaction that producer {producer_id} ended at offset {offset}"
        ))
    }

    /// No election loses a record that it would have kept. One that the plan makes possible loses no committed record.
    fn worse_election(&self) -> Option<(&Candidate, String)> {
        let after = self.after.filter(|_| !self.clusters[1].lacks_quorum())?;
        let all = |loss: &ElectionLoss| loss.acknowledged().with(&loss.skipped).with(&loss.uncommitted);
        let is_excused = |step: &&&Step| {
            step.grade == Grade::Lossy || (step.grade == Grade::Refetch && self.has_replica_elsewhere())
        };
        let given_up: OffsetSet =
            self.steps.iter().filter(is_excused).filter_map(|step| step.gives_up.clone()).collect();
        after.candidates.iter().flatten().filter(|it| may_start(self.clusters[1], it)).find_map(|candidate| {
            let (id, earlier) = (candidate.node_id, self.could_lead_before(candidate));
            let lost = match (&candidate.loss, earlier.map(|earlier| &earlier.loss)) {
                (None, Some(Some(_))) => {
                    return Some((candidate, format!("be able to elect broker {id} with an unknown log end")));
                }
                (None, _) | (_, Some(None)) => return None,
                (Some(loss), Some(Some(earlier))) => all(loss).without(&all(earlier)),
                (Some(loss), None) => loss.acknowledged().with(&loss.skipped),
            };
            let lost = lost.shared_with(&self.before.history.winning).without(&given_up);
            (!lost.is_empty()).then(|| (candidate, format!("lose {} if it elects broker {id}", describe(&lost))))
        })
    }

    /// A broker that fails to start is never elected, and without a quorum none is.
    fn could_lead_before(&self, candidate: &Candidate) -> Option<&Candidate> {
        let cluster = Some(self.clusters[0]).filter(|cluster| !cluster.lacks_quorum())?;
        self.before.candidates.iter().flatten().find(|it| it.node_id == candidate.node_id && may_start(cluster, it))
    }

    /// What lets a broker be elected that could not be before.
    fn new_candidacy(&self, candidate: &Candidate) -> Vec<Blame> {
        let before = self.clusters[0];
        match candidate.node {
            _ if before.lacks_quorum() => (0..before.nodes.len()).map(Blame::Unblocking).collect(),
            Some(node) if !may_start(before, candidate) => vec![Blame::Unblocking(node)],
            _ => vec![Blame::Eligibility],
        }
    }

    /// Only then can `--refetch` mean that another broker leads.
    fn has_replica_elsewhere(&self) -> bool {
        let cluster = self.clusters[0];
        cluster.replicas_of(&self.before.history.name).any(|(node, facts)| {
            cluster.peers(node, facts).is_some_and(|peers| !peers.not_given(&facts.replicas).is_empty())
        })
    }
}

fn may_start(cluster: &ClusterAssessment, candidate: &Candidate) -> bool {
    candidate.node.and_then(|node| cluster.summaries[node].start.as_ref()?.starts) != Some(false)
}

fn describe(offsets: &OffsetSet) -> String {
    words::offset_ranges(offsets.iter())
}
