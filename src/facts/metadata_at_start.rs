//! The metadata that the next start compares the partitions with, and what the logs have that it lacks.

use std::sync::LazyLock;

use super::assignment::{Assignment, Assignments};
use super::metadata::Metadata;
use super::partition::PartitionFacts;
use super::quorum::{self, Quorum};
use super::release::Run;
use super::voters::{Ballot, Role, position};
use super::{Fact, Unknown};
use crate::format::release::Mode;
use crate::format::{LeaderEpoch, Offset};
use crate::scan::directory::LogDirScan;
use crate::scan::partition::PartitionScan;
use crate::state::image::Image;

static EMPTY: LazyLock<Image> = LazyLock::new(Image::default);

/// Whether the other voters can still correct the metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Final,
    /// This node is one voter of several, or its role is not known.
    DependsOnVoters,
    /// This node is no voter.
    FetchedAgain,
}

pub(super) struct Choice<'a> {
    pub image: Fact<&'a Image>,
    standing: Standing,
    metadata: &'a Metadata,
    /// The broker epoch under which the node shut down cleanly.
    last_epoch: Option<i64>,
    /// Where the given voters decide the election.
    elected: Option<&'a Ballot>,
    /// It is what is left of a damaged log. The damage then explains all that it lacks.
    is_remnant: bool,
}

#[derive(Clone, Debug)]
pub struct MetadataAtStart {
    pub standing: Standing,
    /// The same for what the broker had learned when it stopped. After a clean shutdown, its own copy has all of that.
    pub standing_of_partitions: Standing,
    /// The voter whose log it is, if that is another node.
    pub voter: Option<i32>,
    pub is_known: bool,
    /// Every log that can win has all that this node's metadata log ever had, so a truncation loses nothing.
    pub covers_own_log: bool,
    /// Some directory has another topic id than this metadata, which the voters may correct.
    pub has_doubtful_topic_id: bool,
    /// It has no topic at all, though some partitions have records, or the node's own copy has topics.
    pub is_empty: bool,
    /// The partitions, by their numbers among the node's, that it neither assigns here nor shows to have left.
    pub unknown_partitions: Vec<usize>,
    pub epochs_ahead: Vec<EpochAhead>,
    pub producer_id_ahead: Option<ProducerIdAhead>,
}

#[derive(Clone, Copy, Debug)]
pub struct EpochAhead {
    pub partition: usize,
    pub in_batch: LeaderEpoch,
    pub in_metadata: LeaderEpoch,
}

/// The highest producer id in the logs, which the controller has yet to allocate.
#[derive(Clone, Copy, Debug)]
pub struct ProducerIdAhead {
    pub partition: usize,
    pub id: i64,
    pub next_in_metadata: i64,
}

impl<'a> Choice<'a> {
    /// With `has_all_log_dirs`, a metadata log that was not given does not exist.
    pub(super) fn of(
        metadata: &'a Metadata,
        quorum: Option<&'a Quorum>,
        next: &Run,
        has_all_log_dirs: bool,
        last_epoch: Option<i64>,
    ) -> Self {
        let standing = match metadata.role {
            _ if !next.is_kraft() => Standing::FetchedAgain,
            Some(Role::SoleVoter) => Standing::Final,
            // No quorum has the topics of a broker that never took part in a migration.
            _ if metadata.last_run.mode == Some(Mode::ZooKeeper) => Standing::Final,
            Some(Role::Observer) => Standing::FetchedAgain,
            Some(Role::Voter) | None => Standing::DependsOnVoters,
        };
        let own = |image| Self { image, standing, metadata, last_epoch, elected: None, is_remnant: false };
        let is_known_absent = has_all_log_dirs || metadata.last_run.mode == Some(Mode::ZooKeeper);
        let remnant = quorum.and_then(Quorum::damaged_image);
        let election = metadata.election.as_deref().filter(|_| metadata.role != Some(Role::SoleVoter));
        match (election.and_then(|election| election.worst_winner()), remnant) {
            _ if next.mode == Some(Mode::ZooKeeper) => own(Fact::Unknown(Unknown::NoKraftMetadata)),
            (Some(winner), _) if next.is_kraft() => {
                Self { standing: Standing::Final, elected: Some(winner), ..own(Fact::Known(&winner.replay.image)) }
            }
            (_, Some(image)) => {
                let image =
                    Fact::or_unknown((standing == Standing::Final).then_some(image), Unknown::MetadataIncomplete);
                Self { is_remnant: true, ..own(image) }
            }
            _ if next.is_kraft() && metadata.replay.is_none() && is_known_absent => own(Fact::Known(&EMPTY)),
            _ => own(metadata.complete_image()),
        }
    }

    /// A partition that the other voters may know of is not taken for a stray.
    pub(super) fn assign(&self, scan: &PartitionScan, log_dir: &LogDirScan) -> Assignments {
        let by = |image| Assignment::of(scan, log_dir, image, self.metadata.node_id);
        let own = self.metadata.complete_image().map(by);
        let at_start = self.image.map(|image| self.explain_stray(by(image), own.known(), scan));
        // A directory without a topic id is a stray under any metadata.
        let doubtful = at_start.known().copied().filter(|assignment| {
            assignment.is_unexplained()
                && !self.is_remnant
                && !scan.topic_id.is_absent()
                && self.standing_of_partitions() != Standing::Final
        });
        Assignments {
            complete: if self.elected.is_some() { at_start } else { own },
            at_start: if doubtful.is_some() { Fact::Unknown(Unknown::MetadataBehind) } else { at_start },
            doubtful,
        }
    }

    pub(super) fn compare(&self, partitions: &[PartitionFacts]) -> MetadataAtStart {
        let (metadata, image) = (self.metadata, self.trusted_image());
        let assigned = || {
            let in_use = partitions.iter().enumerate().filter(|(_, facts)| facts.name().is_checkpointed());
            in_use.filter_map(|(number, facts)| {
                let assignment = facts.assignment_at_start.known().or(facts.doubtful_assignment.as_ref());
                Some((number, facts, image.and(assignment)?))
            })
        };
        let unknown = assigned().filter(|(.., it)| it.is_unexplained() && it.topic_id.is_none());
        let unknown_partitions: Vec<_> = unknown.map(|(number, ..)| number).collect();
        let epochs_ahead = assigned().filter(|(.., it)| !it.is_stray).filter_map(|(partition, facts, assignment)| {
            let (in_batch, in_metadata) = facts.epoch_above(assignment)?;
            Some(EpochAhead { partition, in_batch, in_metadata })
        });
        let next_in_metadata = image.and_then(|image| image.next_producer_id).unwrap_or(0);
        let producer_ids = assigned().filter(|(.., it)| !it.is_stray).filter_map(|(partition, facts, _)| {
            Some(ProducerIdAhead { partition, id: facts.scan.producer_state.highest_id?, next_in_metadata })
        });
        let mut doubtful = (0..partitions.len()).filter(|number| partitions[*number].doubtful_assignment.is_some());
        let forgets_own_topics = self
            .elected
            .is_some_and(|elected| elected.replay.starts_at_zero() && elected.replay.image.removed_topics.is_empty())
            && metadata.image().known().is_some_and(|own| !own.topics.is_empty());
        let has_records = |number: &usize| partitions[*number].scan.size_bytes() > 0;
        MetadataAtStart {
            has_doubtful_topic_id: doubtful.any(|number| unknown_partitions.binary_search(&number).is_err()),
            standing: self.standing,
            standing_of_partitions: self.standing_of_partitions(),
            covers_own_log: self.covers_own_log(partitions),
            voter: self.elected.map(|elected| elected.voter).filter(|voter| Some(*voter) != metadata.node_id),
            is_known: self.image.known().is_some(),
            is_empty: image.is_some_and(|image| image.topics.is_empty())
                && (forgets_own_topics || unknown_partitions.iter().any(has_records)),
            epochs_ahead: epochs_ahead.collect(),
            producer_id_ahead: producer_ids.max_by_key(|it| it.id).filter(|it| it.id >= next_in_metadata),
            unknown_partitions,
        }
    }

    /// Unless it is what is left of a damaged log.
    fn trusted_image(&self) -> Option<&'a Image> {
        self.image.known().copied().filter(|_| !self.is_remnant)
    }

    fn standing_of_partitions(&self) -> Standing {
        let registered = self.trusted_image().and_then(|image| registered_epoch(image, self.metadata));
        if registered.is_some() && registered == self.last_epoch { Standing::Final } else { self.standing }
    }

    /// A follower fetches only from its log end, so a log with a gap is never covered.
    fn covers_own_log(&self, partitions: &[PartitionFacts]) -> bool {
        let log = partitions.iter().find(|facts| facts.name().is_metadata_log() && facts.is_in_use());
        self.elected.zip(log).is_some_and(|(elected, log)| {
            elected.replay.is_complete
                && !log.losses.has_missing_offsets()
                && Some(position(&elected.replay)) >= quorum::reached(&log.scan)
        })
    }

    /// Where the start's metadata is not the node's own complete copy, the two together tell why a directory is a stray.
    fn explain_stray(&self, at_start: Assignment, own: Option<&Assignment>, scan: &PartitionScan) -> Assignment {
        let own_end = self.metadata.replay.as_ref().map_or(Offset::ZERO, |own| own.end_offset);
        let elected = self.elected.map(|elected| &elected.replay);
        let is_older = self.is_remnant || elected.is_some_and(|elected| elected.end_offset < own_end);
        // A snapshot keeps no trace of a topic that was deleted while this node was down.
        let hides_deletions = elected.is_some_and(|elected| {
            let registered = registered_epoch(&elected.image, self.metadata);
            elected.snapshot.is_some_and(|id| id.end_offset > own_end)
                && registered.is_some()
                && registered >= self.last_epoch
        });
        Assignment {
            was_reassigned: at_start.was_reassigned && (!is_older || own.is_some_and(|own| own.is_stray)),
            topic_was_deleted: at_start.topic_was_deleted
                || (!at_start.has_known_id && !is_older && own.is_some_and(|own| own.topic_was_deleted))
                || (hides_deletions && !at_start.has_known_id && scan.known_topic_id().is_some()),
            ..at_start
        }
    }
}

impl MetadataAtStart {
    /// Whether the outcome of the start rests on voters that were not given.
    pub fn depends_on_voters(&self) -> bool {
        let lacks_partitions = !self.unknown_partitions.is_empty() || !self.epochs_ahead.is_empty();
        self.has_doubtful_topic_id
            || (lacks_partitions && self.standing_of_partitions == Standing::DependsOnVoters)
            || ((self.producer_id_ahead.is_some() || !self.is_known) && self.standing == Standing::DependsOnVoters)
    }
}

fn registered_epoch(image: &Image, metadata: &Metadata) -> Option<i64> {
    Some(image.brokers.get(&metadata.node_id?)?.epoch)
}
