//! The rules about a cluster: what its elections lose, and what could not be taken into account.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::report::Undecided;
use crate::facts::cluster::history::{History, ReplicaHistory};
use crate::facts::cluster::node::{NodeStart, NodeSummary, Replica, UnconfirmedStart};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::voters::position;
use crate::finding::{Code, Consequence, Effect, Finding, Fix, Remedy, Severity, Symptom};
use crate::forecast::cluster::electable::Reason;
use crate::forecast::cluster::loss::ElectionLoss;
use crate::forecast::cluster::quorum::registration;
use crate::forecast::cluster::{Candidate, ClusterForecast, PartitionElection};
use crate::format::{Offset, names};
use crate::words::{self, counted};

pub(super) struct ClusterContext<'a> {
    pub nodes: &'a [NodeSummary],
    pub forecast: &'a ClusterForecast,
    /// Of all the nodes and digests.
    pub paths: &'a Arc<[PathBuf]>,
}

impl ClusterContext<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for partition in &self.forecast.partitions {
            // The metadata has deleted the topic, or the nodes' own findings tell that it is unknown.
            if partition.candidates.is_none() && self.forecast.has_metadata {
                continue;
            }
            findings.extend(partition.history.replicas.iter().flat_map(|own| self.foreign_batches(own)));
            if partition.history.is_contested() {
                findings.extend(self.diverged(&partition.history));
                continue;
            }
            findings.extend(
                partition.with_losses().filter_map(|(candidate, _)| self.revived(&partition.history, candidate)),
            );
            for (candidate, loss) in partition.with_losses().filter(|(_, loss)| loss.is_harmful()) {
                findings.extend(self.short(&partition.history, candidate, loss));
                findings.extend(self.incomplete(&partition.history, candidate, loss));
            }
        }
        findings.extend(self.forgotten_metadata().or_else(|| self.lost_metadata_segments()));
        findings.extend(self.exiting_voters());
        findings.extend(self.digests().flat_map(|digest| self.in_digest(digest)));
        let notes = [self.uncommitted_tails(), self.absent_nodes(), self.unknown_elections(), self.undecided_gaps()];
        findings.extend(notes.into_iter().flatten().chain(self.lost_log_dirs()));
        findings.into_iter().map(|finding| Finding { log_dirs: Some(self.paths.clone()), ..finding }).collect()
    }

    pub fn undecided(&self) -> Option<Undecided> {
        (self.with_unknown_elections().next().map(|_| Undecided::Elections))
            .or_else(|| self.lost_log_dirs().next().map(|_| Undecided::LogDirs))
            .or_else(|| self.with_undecided_gaps().next().map(|_| Undecided::CompactedGaps))
    }

    /// Every partition, unless metadata tells who can be elected.
    fn without_metadata(&self) -> impl Iterator<Item = &History> {
        self.forecast.partitions.iter().filter(|_| !self.forecast.has_metadata).map(|partition| &partition.history)
    }

    /// The partitions in which some replica lacks committed records, and no metadata tells whether it can be elected.
    fn with_unknown_elections(&self) -> impl Iterator<Item = &History> {
        self.without_metadata().filter(|history| {
            history.replicas.iter().any(|own| own.lacks.overlaps(&(Offset::MIN..history.committed_end)))
        })
    }

    fn with_undecided_gaps(&self) -> impl Iterator<Item = &History> {
        let served =
            self.forecast.partitions.iter().filter(|it| it.candidates.is_some() || !self.forecast.has_metadata);
        served.map(|it| &it.history).filter(|history| history.replicas.iter().any(|own| !own.undecided_gaps.is_empty()))
    }

    fn digests(&self) -> impl Iterator<Item = &NodeSummary> {
        self.nodes.iter().filter(|node| node.is_digest())
    }

    fn replica(&self, own: &ReplicaHistory) -> &Replica {
        &self.nodes[own.node].replicas[own.replica]
    }

    fn path_of(&self, own: &ReplicaHistory) -> PathBuf {
        self.nodes[own.node].path_of(self.replica(own))
    }

    /// Where a note about the whole cluster stands.
    fn first_path(&self) -> &Path {
        &self.paths[0]
    }

    /// The replica's directory, or the one that the start creates for it.
    fn about_candidate(
        &self,
        code: Code,
        history: &History,
        candidate: &Candidate,
        message: String,
    ) -> Option<Finding> {
        let node = &self.nodes[candidate.node?];
        let absent = || node.start.as_ref()?.absent_dirs.get(&history.name).cloned();
        let path = candidate.replica.map(|number| self.path_of(&history.replicas[number])).or_else(absent);
        let path = path.unwrap_or_else(|| node.first_path().join(history.name.to_string()));
        let message = format!("{message} {}", why_electable(candidate));
        Some(Finding::new(code, &path, message).in_partition(&path).fix(Fix::RepairLog))
    }

    fn short(&self, history: &History, candidate: &Candidate, loss: &ElectionLoss) -> Option<Finding> {
        let lost = loss.acknowledged();
        let span = lost.span()?;
        let sources = self.sources(history, candidate, &lost);
        let kind = if loss.maybe_committed.is_empty() { "committed" } else { "committed or possibly committed" };
        let message = format!(
            "After its start, this replica lacks {} at {}, which {}",
            self.records(history, &lost, &format!("{kind} record")),
            spans(&lost),
            self.have(history, &sources, &lost)
        );
        let finding = self.about_candidate(Code::ElectionLosesRecords, history, candidate, message)?;
        let related = sources.iter().map(|source| self.path_of(source));
        Some(finding.offsets(span).related(related).next_start(Consequence::ElectionTruncatesPeers))
    }

    fn incomplete(&self, history: &History, candidate: &Candidate, loss: &ElectionLoss) -> Option<Finding> {
        let span = loss.skipped.span()?;
        let sources = self.sources(history, candidate, &loss.skipped);
        let message = format!(
            "This replica lacks {} at {}, which {} A follower never fetches what it lacks below its log end.",
            self.records(history, &loss.skipped, "committed record"),
            spans(&loss.skipped),
            self.have(history, &sources, &loss.skipped)
        );
        let finding = self.about_candidate(Code::ReplicaIncomplete, history, candidate, message)?;
        let related = sources.iter().map(|source| self.path_of(source));
        let first_offset =
            candidate.replica.map(|number| self.replica(&history.replicas[number]).summary.offsets.start);
        let is_head = Some(span.start) < first_offset;
        let consequence = if is_head { Consequence::ElectionRaisesLogStart } else { Consequence::ElectionHidesRecords };
        Some(finding.offsets(span).related(related).next_start(consequence))
    }

    /// A follower learns the log start offset from its leader, but a leader keeps its own. Where the replica's leader
    /// epochs show the deletion, its node's own findings cover it.
    fn revived(&self, history: &History, candidate: &Candidate) -> Option<Finding> {
        let own = &history.replicas[candidate.replica.filter(|_| candidate.reason != Reason::Rejoins)?];
        let deleted_below = history.deleted_below?;
        let in_epochs = self.nodes[own.node].unconfirmed_start(&history.name);
        if matches!(in_epochs, Some(UnconfirmedStart::Higher(start)) if start >= deleted_below) {
            return None;
        }
        let offsets = own.intact.within(Offset::ZERO..deleted_below).span()?;
        let message = format!(
            "The log start offset of this replica is {}, but two others agree that DeleteRecords raised it to {deleted_below}.",
            self.replica(own).summary.log_start_offset
        );
        let finding = self.about_candidate(Code::LogStartLost, history, candidate, message)?.offsets(offsets.clone());
        Some(finding.next_start(Consequence::DeletedRecordsReturn(Some(offsets))).remedy(Remedy::KeepDeleted))
    }

    fn diverged(&self, history: &History) -> Option<Finding> {
        let loser = history.replicas.iter().find(|own| !own.diverged_committed.is_empty())?;
        let (winner, from) = (&history.replicas[0], loser.divergence?.earliest);
        let message = format!(
            "The replicas of {} have diverged at offset {from}. Node {} has {} at {} that node {} lacks. That one has {} in their place.",
            history.name,
            self.id_of(loser),
            self.records(history, &loser.diverged_committed, "committed record"),
            spans(&loser.diverged_committed),
            self.id_of(winner),
            self.records(history, &history.winning.within(from..Offset::MAX), "other record"),
        );
        let side = |own: &ReplicaHistory| {
            let node = &self.nodes[own.node];
            (self.path_of(own), node.is_digest().then_some(node.node_id).flatten())
        };
        let (path, sides) = (self.path_of(loser), Box::new([side(loser), side(winner)]));
        let finding = Finding::new(Code::ReplicasDiverged, &path, message).in_partition(&path);
        let finding = finding.offsets(loser.diverged_committed.span()).related([self.path_of(winner)]);
        Some(finding.next_start(Consequence::OneHistoryTruncated).remedy(Remedy::ExportBothHistories { from, sides }))
    }

    /// Metadata without any topic has a finding on every node.
    fn forgotten_metadata(&self) -> Option<Finding> {
        let election = &self.forecast.quorum.as_ref()?.election;
        let [short, long] = election.forgets_committed().filter(|[short, _]| !short.replay.image.topics.is_empty())?;
        let path = self.metadata_log_of(short.voter)?;
        let shortened: Vec<_> = election.shortened().collect();
        let message = format!(
            "After its start, this metadata log ends at offset {}, and that of voter {} at {}. A majority may have had the \
             records between. Voter {} may have lost them, so voter {} can be elected without them.",
            short.replay.end_offset,
            long.voter,
            long.replay.end_offset,
            words::some_of(&shortened),
            short.voter
        );
        let finding = Finding::new(Code::ElectionLosesRecords, &path, message).in_partition(&path);
        Some(finding.next_start(Consequence::ElectionForgetsMetadata).remedy(Remedy::StartThoseVotersLast(shortened)))
    }

    /// No voter needs to have the lost records for this to show.
    fn lost_metadata_segments(&self) -> Option<Finding> {
        let has_lost_them = |voter: i32| {
            let mut members = self.nodes.iter().filter_map(|node| Some(&node.start.as_ref()?.member));
            members.any(|member| member.node_id == Some(voter) && member.has_lost_segments)
        };
        let winners = self.forecast.quorum.as_ref()?.election.winners();
        let winner = winners.iter().find(|winner| has_lost_them(winner.voter))?;
        let path = self.metadata_log_of(winner.voter)?;
        let message = format!(
            "This metadata log has lost its segments, and with them every record from offset {} on. Voter {} can be \
             elected without them.",
            winner.replay.end_offset, winner.voter
        );
        let finding = Finding::new(Code::ElectionLosesRecords, &path, message).in_partition(&path);
        Some(finding.next_start(Consequence::ElectionForgetsMetadata).remedy(Remedy::RestoreMetadata))
    }

    fn exiting_voters(&self) -> impl Iterator<Item = Finding> {
        let voters = self.forecast.quorum.iter().flat_map(|quorum| quorum.election.may_exit());
        voters.filter_map(|(voter, epoch, others)| {
            let log = self.metadata_log_of(voter)?;
            let message = format!(
                "Voter {voter} voted for itself in epoch {epoch} and lost. Voter {} does not know the leader of that epoch.",
                words::some_of(others)
            );
            let finding = Finding::new(Code::VoterMayExit, log.join(names::QUORUM_STATE), message).in_partition(&log);
            Some(finding.next_start(Consequence::VoteRequestRejected))
        })
    }

    fn metadata_log_of(&self, node_id: i32) -> Option<PathBuf> {
        let node = self.nodes.iter().find(|node| node.node_id == Some(node_id))?;
        Some(node.path_of(node.replicas.iter().find(|replica| replica.summary.is_metadata_log())?))
    }

    /// One note for all partitions, since a crash leaves such tails in most that were being written.
    fn uncommitted_tails(&self) -> Option<Finding> {
        let at_risk = |partition: &PartitionElection| {
            let of_winner = partition.with_losses().map(|(_, loss)| loss.uncommitted.offset_count()).max()?;
            let of_losers = partition.history.replicas.iter().map(|own| own.diverged.offset_count()).max()?;
            Some(of_winner.max(of_losers)).filter(|count| *count > 0 && !partition.is_harmful())
        };
        let tails: Vec<_> =
            self.forecast.partitions.iter().filter_map(|it| Some((&it.history.name, at_risk(it)?))).collect();
        let message = format!(
            "Up to {} above the high watermarks will not be on every replica that can be elected, in {}.",
            counted(tails.iter().map(|(_, count)| *count).fold(0, u64::saturating_add), "record"),
            words::some_of(tails.iter().map(|(name, _)| name))
        );
        let finding = Finding::new(Code::UncommittedTail, self.first_path(), message);
        (!tails.is_empty()).then(|| finding.next_start(Consequence::UncommittedTailsTruncated).remedy(Remedy::Nothing))
    }

    fn absent_nodes(&self) -> Option<Finding> {
        let absent = &self.forecast.absent_nodes;
        let message = format!(
            "The cluster has {} that {} not given: {}. The forecast leaves out what is on {} disks.",
            counted(absent.len(), "node"),
            if absent.len() == 1 { "was" } else { "were" },
            words::some_of(absent),
            if absent.len() == 1 { "its" } else { "their" },
        );
        (!absent.is_empty())
            .then(|| Finding::new(Code::NotChecked, self.first_path(), message).remedy(Remedy::GiveNodes))
    }

    fn unknown_elections(&self) -> Option<Finding> {
        self.with_unknown_elections().next()?;
        let message = format!(
            "Some replicas of {} lack committed records that others have. Without a complete KRaft metadata log, it is \
             not known whether they can be elected.",
            words::some_of(self.with_unknown_elections().map(|history| &history.name))
        );
        Some(Finding::new(Code::NotChecked, self.first_path(), message).remedy(Remedy::CompareReplicas))
    }

    /// A broker that has lost a log directory may have been a replica of any partition that it lacks. It creates them
    /// again, empty, and can be elected.
    fn lost_log_dirs(&self) -> impl Iterator<Item = Finding> {
        let log_dirs = |node: &NodeSummary| node.start.as_ref()?.log_dirs;
        let most = self.nodes.iter().filter_map(log_dirs).map(|dirs| dirs.count).max().unwrap_or_default();
        self.nodes.iter().enumerate().filter_map(move |(number, node)| {
            node.start.as_ref().filter(|start| start.has_all_partitions)?;
            let sign = match log_dirs(node) {
                _ if node.replicas.is_empty() => "no partition",
                Some(dirs) if dirs.has_empty_one => "an empty log directory",
                Some(dirs) if dirs.count < most && !dirs.are_listed => "fewer log directories than another",
                _ => return None,
            };
            let is_lacking =
                |it: &&History| it.committed_end > Offset::ZERO && it.replicas.iter().all(|own| own.node != number);
            let names = Vec::from_iter(self.without_metadata().filter(is_lacking).map(|history| &history.name));
            let message = format!(
                "This broker has {sign}, and lacks {}. Without a complete KRaft metadata log, it is not known whether it \
                 is a replica of those, and can be elected without their records.",
                words::some_of(&names)
            );
            let finding = Finding::new(Code::NotChecked, node.first_path(), message);
            (!names.is_empty()).then(|| finding.remedy(Remedy::ConfirmLogDirs))
        })
    }

    fn undecided_gaps(&self) -> Option<Finding> {
        self.with_undecided_gaps().next()?;
        let message = format!(
            "A replica of {} has a gap between two segments, where another may have records. Only their keys tell the \
             cleaner's gap from a lost segment, and a digest has none.",
            words::some_of(self.with_undecided_gaps().map(|history| &history.name))
        );
        Some(Finding::new(Code::NotChecked, self.first_path(), message).remedy(Remedy::SaveDigestsWithPeers))
    }

    fn foreign_batches(&self, own: &ReplicaHistory) -> impl Iterator<Item = Finding> {
        self.replica(own).summary.origins.foreign_runs().map(move |(run, evidence)| {
            let directory = self.path_of(own);
            let path = directory.join(names::Part::Log.file_name(run.base_offset));
            let message =
                format!("Its batches at {} are another partition's: {evidence}.", words::offsets(&run.offsets()));
            let finding = Finding::new(Code::BatchUnreadable, path, message).in_partition(&directory).at(0);
            let consequence = Consequence::unnoticed(Symptom::ConsumersMisread(run.first.offset));
            finding.offsets(run.offsets()).next_start(consequence).fix(Fix::RepairLog).remedy(Remedy::RepairCluster)
        })
    }

    /// What the rules about a node would report if the node were here.
    fn in_digest(&self, digest: &NodeSummary) -> Vec<Finding> {
        let note = |message| Finding::new(Code::NotChecked, &digest.name, message).remedy(Remedy::SaveDigestAgain);
        let Some(start) = &digest.start else {
            return vec![note(
                "This digest is of version 1, or of single partitions. It does not tell what its node will do at the next start.",
            )];
        };
        let mut findings = Vec::from_iter(
            start
                .may_be_live
                .then(|| note("A broker was running when this digest was saved, so its logs have moved on.")),
        );
        if start.is_outdated {
            findings.push(note(
                "Its broker has started again since this digest was saved, as another node's metadata shows.",
            ));
        }
        for (rank, error) in start.errors.iter().enumerate() {
            let more = start.error_count.saturating_sub(start.errors.len());
            let rest = (more > 0 && rank + 1 == start.errors.len())
                .then(|| format!(" It has {}.", counted(more, "more error")));
            let message = format!("On that node, {}: {}{}", error.path, error.message, rest.unwrap_or_default());
            let finding = Finding::new(Code::parse(&error.code).unwrap_or(Code::NotChecked), &digest.name, message);
            findings.push(finding.severity_of(Severity::Error).remedy(Remedy::CheckOnItsNode));
        }
        let election = self.forecast.quorum.as_ref().map(|quorum| &quorum.election);
        if let Some(election) = election.filter(|election| election.has_lost_majority()) {
            let finding = super::rules::quorum_lost(&digest.name, &election.without_vote);
            findings.push(finding.next_start(Consequence::Start(Effect::Exits)));
        }
        let of_metadata = self.strays_in_digest(digest, start).or_else(|| self.epochs_in_digest(digest));
        findings.extend(of_metadata.or_else(|| self.unresolved_in_digest(digest, start)));
        findings
    }

    /// Its own check knew only its own copy of the metadata. Another can win that has never had these topics.
    fn strays_in_digest(&self, digest: &NodeSummary, start: &NodeStart) -> Option<Finding> {
        let winner = self.forecast.quorum.as_ref()?.election.worst_winner()?;
        let (replay, image) = (&winner.replay, &winner.replay.image);
        let is_older = start.member.replay().is_some_and(|own| position(own) > position(replay));
        let summaries = digest.replicas.iter().map(|replica| &replica.summary);
        let unknown = summaries.filter(|summary| {
            let is_unknown = summary
                .topic_id
                .is_some_and(|id| !image.topics.contains_key(&id) && !image.removed_topics.contains(&id));
            is_unknown
                && (is_older || replay.starts_at_zero())
                && !summary.is_metadata_log()
                && !summary.intact().is_empty()
        });
        let names: Vec<_> = unknown.map(|summary| &summary.name).collect();
        let message = format!(
            "The metadata of voter {}, which can be elected, does not have these partitions, and records no deletion: {}.",
            winner.voter,
            words::some_of(&names)
        );
        let finding = Finding::new(Code::PartitionUnknown, &digest.name, message).severity_of(Severity::Error);
        (!names.is_empty()).then(|| finding.next_start(Consequence::NotServed).remedy(Remedy::RestoreMetadata))
    }

    fn epochs_in_digest(&self, digest: &NodeSummary) -> Option<Finding> {
        let winner = self.forecast.quorum.as_ref()?.election.worst_winner()?;
        let is_ahead = |history: &&History| {
            let own = history.replicas.iter().find(|own| self.nodes[own.node].node_id == digest.node_id);
            let in_metadata = registration(&winner.replay.image, history).map(|partition| partition.leader_epoch);
            in_metadata.is_some()
                && own.and_then(|own| self.replica(own).summary.epoch_below(Offset::MAX)) > in_metadata
        };
        let histories = self.forecast.partitions.iter().map(|partition| &partition.history);
        let names: Vec<_> = histories.filter(is_ahead).map(|history| &history.name).collect();
        let message = format!(
            "The batches of {} have higher leader epochs than the metadata of voter {}, which can be elected.",
            words::some_of(&names),
            winner.voter
        );
        let finding = Finding::new(Code::LeaderEpochAhead, &digest.name, message)
            .next_start(Consequence::LeaderEpochFalls)
            .remedy(Remedy::RestoreMetadata);
        (!names.is_empty() && !digest.start.as_ref()?.is_live).then_some(finding)
    }

    /// Its own check left open whether the other voters have what its metadata lacks. One that can win has no more.
    fn unresolved_in_digest(&self, digest: &NodeSummary, start: &NodeStart) -> Option<Finding> {
        let winner = self.forecast.quorum.as_ref()?.election.worst_winner()?;
        let is_final =
            start.depends_on_voters && !start.is_live && position(&winner.replay) <= position(start.member.replay()?);
        let message = format!(
            "Its logs have a topic or a producer id that its metadata lacks. The metadata of voter {}, which can be elected, is no newer.",
            winner.voter
        );
        let finding = Finding::new(Code::ElectionLosesRecords, &digest.name, message);
        is_final.then(|| finding.next_start(Consequence::ElectionForgetsMetadata).remedy(Remedy::RestoreMetadata))
    }

    /// The other replicas that have some of these offsets.
    fn sources<'h>(&self, history: &'h History, candidate: &Candidate, offsets: &OffsetSet) -> Vec<&'h ReplicaHistory> {
        let others = history.replicas.iter().filter(|own| Some(own.node) != candidate.node);
        others.filter(|own| !own.intact.shared_with(offsets).is_empty()).collect()
    }

    /// To follow "which", with its full stop. A node is said to have the offsets only if it has them all.
    fn have(&self, history: &History, sources: &[&ReplicaHistory], offsets: &OffsetSet) -> String {
        let named = |sources: &[&ReplicaHistory]| {
            let mut ids: Vec<_> = sources.iter().map(|source| self.id_of(source)).collect();
            ids.sort_unstable();
            match ids[..] {
                [id] => format!("node {id} has"),
                _ => format!("nodes {} have", words::some_of(ids)),
            }
        };
        let complete = Vec::from_iter(sources.iter().copied().filter(|it| offsets.without(&it.intact).is_empty()));
        let only_here = sources.iter().fold(offsets.clone(), |rest, source| rest.without(&source.intact));
        match () {
            _ if sources.is_empty() => "only it has now.".to_owned(),
            _ if !complete.is_empty() => format!("{}.", named(&complete)),
            _ if only_here.is_empty() => format!("{} between them.", named(sources)),
            _ => format!(
                "{} in part. No other node has the {} at {}.",
                named(sources),
                self.records(history, &only_here, "record"),
                spans(&only_here)
            ),
        }
    }

    fn id_of(&self, own: &ReplicaHistory) -> i32 {
        self.nodes[own.node].node_id.unwrap_or(-1)
    }

    /// In a compacted or damaged range, not every offset has a record.
    fn records(&self, history: &History, offsets: &OffsetSet, noun: &str) -> String {
        let cleaned_below = history.replicas.iter().map(|own| self.replica(own).summary.cleaned_below).max();
        let is_exact = offsets.span().is_none_or(|span| Some(span.start) >= cleaned_below);
        format!("{}{}", if is_exact { "" } else { "up to " }, counted(offsets.offset_count(), noun))
    }
}

fn why_electable(candidate: &Candidate) -> String {
    let reason = match candidate.reason {
        Reason::InSync => "it is in the ISR",
        Reason::Eligible => "it is an eligible leader replica",
        Reason::LastKnownLeader => "it is the last known leader, and no other replica may stay eligible",
        Reason::Rejoins => "it rejoins the ISR once it has fetched what follows its log end",
        Reason::Unclean => "unclean.leader.election.enable is true",
    };
    format!("Node {} can be elected, since {reason}.", candidate.node_id)
}

fn spans(offsets: &OffsetSet) -> String {
    words::some_of(offsets.iter().map(|range| words::offsets(&range)))
}
