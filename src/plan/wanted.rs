//! What the nodes here still lack after a plan, and which digests' nodes should export it.
//!
//! A node is never asked for what one of its given exports already covers, so the rounds of exports end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::assessment::Assessment;
use super::cluster::ClusterAssessment;
use super::peers::{Peers, is_reliable};
use crate::compare::export::read::{Export, Exported};
use crate::compare::export::selection::Selection;
use crate::facts::assignment::Absent;
use crate::facts::cluster::history::ReplicaHistory;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::summary::ReplicaSummary;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Finding, Fix};
use crate::format::Offset;
use crate::format::names::{CheckpointKind, TopicPartition};

/// What to export on one node.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub digest: PathBuf,
    pub selections: Vec<Selection>,
    /// The partition directories that it is for. None wait for a node whose broker is running.
    pub waiting: Vec<PathBuf>,
}

/// The number of a digest among the cluster's nodes, and the offsets to export there. `None` is the complete log.
type Request = (usize, Option<OffsetSet>);

struct Search<'a> {
    cluster: &'a ClusterAssessment,
    exports: &'a [Export],
}

/// `cluster` is as the plan leaves it. `lost_tails` are the partition directories that had lost a tail before.
pub fn wanted(
    cluster: &ClusterAssessment,
    exports: &[Export],
    options: &Options,
    lost_tails: &HashSet<PathBuf>,
    is_skipped: impl Fn(&Path) -> bool,
) -> Vec<Wanted> {
    let (search, mut by_digest) = (Search { cluster, exports }, BTreeMap::<_, (Vec<_>, Vec<_>)>::new());
    let mut ask = |(digest, offsets): Request, name: &TopicPartition, path: &Path| {
        let (selections, waiting) = by_digest.entry(digest).or_default();
        selections.push(Selection { name: name.clone(), offsets });
        if !cluster.summaries[digest].start.as_ref().is_some_and(|start| start.is_live) {
            waiting.push(path.to_owned());
        }
    };
    let has_digests = cluster.summaries.len() > cluster.nodes.len();
    for (number, node) in cluster.nodes.iter().enumerate().filter(|_| has_digests) {
        let lacking_epochs =
            owners(node, |it| matches!(it.fix, Some(Fix::EpochsFromReplica | Fix::LogStartFromReplica)));
        let lacking_snapshot =
            owners(node, |it| matches!(it.code, Code::MetadataSnapshotMissing | Code::MetadataSnapshotDamaged));
        for facts in node.facts.partitions.iter().filter(|it| options.covers_name(&it.name().partition)) {
            let (name, losses) = (&facts.name().partition, &facts.losses);
            let requests = match cluster.peers(number, facts) {
                Some(peers) => {
                    let has_lost_tail =
                        losses.unflushed_tail.is_some() || losses.has_no_segments || lost_tails.contains(facts.path());
                    let requests = search.batches(facts, peers, peers.needed(has_lost_tail));
                    let needs_epochs = requests.is_empty() && lacking_epochs.contains(facts.path());
                    if needs_epochs { Vec::from_iter(search.epochs(name, peers)) } else { requests }
                }
                None if facts.name().is_metadata_log() => {
                    let needs_snapshot = lacking_snapshot.contains(facts.path());
                    let has_loss = !losses.inside.is_empty() || losses.metadata_end.is_some() || losses.has_no_segments;
                    let is_behind = |(digest, _): &Request| {
                        let theirs = cluster.summaries[*digest].start.as_ref().and_then(|start| start.member.reached);
                        let has_run = !facts.scan.epoch_entries().is_empty();
                        has_run && node.facts.member.reached < theirs && cluster.has_short_metadata_log(&node.facts)
                    };
                    let request = search.metadata_log(name, needs_snapshot);
                    Vec::from_iter(request.filter(|request| needs_snapshot || has_loss || is_behind(request)))
                }
                None => continue,
            };
            requests.into_iter().for_each(|request| ask(request, name, facts.path()));
        }
        // The plan creates a lost partition directory only where it can fill it too.
        for Absent { name, log_dir, .. } in &node.facts.absent {
            let path = node.facts.log_dirs[*log_dir].path().join(name.to_string());
            let replicas = cluster.elections_of(name).flat_map(|election| &election.history.replicas);
            let remote = Vec::from_iter(replicas.filter(|it| it.node >= cluster.nodes.len() && !it.intact.is_empty()));
            if let Some(request) = search.complete_log(name, &remote).filter(|_| is_skipped(&path)) {
                ask(request, name, &path);
            }
        }
    }
    let of_digest = |(number, (selections, waiting)): (usize, _)| Wanted {
        digest: cluster.summaries[number].name.clone(),
        selections: Selection::merged(selections),
        waiting,
    };
    by_digest.into_iter().map(of_digest).collect()
}

/// The partition directories with such a finding.
fn owners(node: &Assessment, is_such: impl Fn(&Finding) -> bool) -> HashSet<&Path> {
    node.report.findings().iter().filter(|it| is_such(it)).filter_map(|it| it.partition_dir.as_deref()).collect()
}

impl Search<'_> {
    fn batches(&self, facts: &PartitionFacts, peers: Peers, needed: OffsetSet) -> Vec<Request> {
        let name = &facts.name().partition;
        let needed = needed.within(Offset::ZERO..peers.diverges_at().unwrap_or(Offset::MAX));
        let Some(span) = needed.span() else { return Vec::new() };
        let usable = |other: &ReplicaHistory| other.intact.within(Offset::ZERO..peers.winning_below(other.node));
        let mut remote = self.remote(peers);
        remote.retain(|other| !usable(other).shared_with(&needed).is_empty());
        remote.sort_by_key(|other| Reverse((self.rank(other), usable(other).shared_with(&needed).offset_count())));

        let mut rest = needed.clone();
        for other in peers.others() {
            let exported = self.exported(other.node, name);
            let given: Vec<_> = exported.map(|it| it.selected.as_ref().map(|all| all.without(&it.absent))).collect();
            let is_here = other.node < self.cluster.nodes.len() || given.contains(&None);
            let at_hand =
                if is_here { usable(other) } else { given.iter().flatten().flat_map(OffsetSet::iter).collect() };
            rest = rest.without(&at_hand);
        }
        let replicas = remote.iter().copied().chain([peers.own]);
        let cleaned_below = replicas.map(|it| self.summary(it).cleaned_below).max();
        let is_cleaned = cleaned_below.max(facts.entry(CheckpointKind::Cleaner)) > Some(span.start);
        // With every batch at hand and the log still not repaired, it could not be spliced after all.
        let needs_copy = facts.may_be_compacted && (is_cleaned || rest.is_empty());
        if (needs_copy || facts.scan.size_bytes() == 0)
            && let Some(request) = self.complete_log(name, &remote)
        {
            return vec![request];
        }
        let mut requests = Vec::new();
        for other in remote.iter().filter(|other| !self.is_exported_completely(other.node, name)) {
            let asked: OffsetSet =
                self.exported(other.node, name).flat_map(|it| &it.selected).flat_map(OffsetSet::iter).collect();
            let offsets = rest.shared_with(&usable(other)).without(&asked);
            rest = rest.without(&offsets);
            requests.extend((!offsets.is_empty()).then_some((other.node, Some(offsets))));
        }
        requests
    }

    /// A damaged replica is asked last. It cannot be copied, but its batches may be proven to be the lost ones.
    fn complete_log(&self, name: &TopicPartition, remote: &[&ReplicaHistory]) -> Option<Request> {
        let is_complete = |other: &ReplicaHistory| self.summary(other).is_intact() && other.lacks.is_empty();
        let (given, mut others): (Vec<_>, Vec<_>) =
            remote.iter().copied().partition(|other| self.is_exported_completely(other.node, name));
        others.sort_by_key(|other| Reverse((is_complete(other), self.rank(other))));
        others.first().filter(|_| !given.into_iter().any(is_complete)).map(|other| (other.node, None))
    }

    /// Every export has the epoch file and the log start offset, so one batch will do.
    fn epochs(&self, name: &TopicPartition, peers: Peers) -> Option<Request> {
        let remote = self.remote(peers).into_iter().filter(|other| self.exported(other.node, name).next().is_none());
        let best = remote.min_by_key(|other| Reverse(self.rank(other)))?;
        let last = (self.summary(best).offsets.end - 1).max(Offset::ZERO);
        Some((best.node, Some(OffsetSet::of(last..last + 1))))
    }

    fn metadata_log(&self, name: &TopicPartition, needs_snapshot: bool) -> Option<Request> {
        let digests = self.cluster.summaries.iter().enumerate().skip(self.cluster.nodes.len());
        let logs = digests.filter_map(|(number, node)| {
            let log = &node.replicas.iter().find(|replica| replica.summary.name == *name)?.summary;
            let is_useful = !self.is_exported_completely(number, name)
                && if needs_snapshot { log.snapshot.is_some() } else { !log.offsets.is_empty() };
            is_useful.then_some((Reverse((is_reliable(node), log.is_intact(), log.offsets.end)), number))
        });
        logs.min().map(|(_, number)| (number, None))
    }

    fn remote<'p>(&self, peers: Peers<'p>) -> Vec<&'p ReplicaHistory> {
        peers.others().filter(|other| other.node >= self.cluster.nodes.len()).collect()
    }

    /// The greater is asked first. Nothing can be exported under a running broker.
    fn rank(&self, replica: &ReplicaHistory) -> (bool, bool) {
        (is_reliable(&self.cluster.summaries[replica.node]), self.summary(replica).is_intact())
    }

    fn summary(&self, replica: &ReplicaHistory) -> &ReplicaSummary {
        &self.cluster.summaries[replica.node].replicas[replica.replica].summary
    }

    fn exported(&self, node: usize, name: &TopicPartition) -> impl Iterator<Item = &Exported> {
        let own = self.exports.iter().filter(move |export| export.digest == self.cluster.summaries[node].name);
        own.filter_map(move |export| export.partitions.get(name))
    }

    fn is_exported_completely(&self, node: usize, name: &TopicPartition) -> bool {
        self.exported(node, name).any(|exported| exported.selected.is_none())
    }
}
