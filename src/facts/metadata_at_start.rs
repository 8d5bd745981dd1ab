//! The metadata that the next start compares the partitions with, and what the logs have that it lacks.

use std::sync::{Arc, LazyLock};

use super::assignment::Assignment;
use super::metadata::Metadata;
use super::partition::PartitionFacts;
use super::quorum::Quorum;
use super::release::Run;
use super::voters::{Election, Role};
use super::{Fact, Unknown};
use crate::format::release::Mode;
use crate::format::{LeaderEpoch, Offset};
use crate::scan::directory::LogDirScan;
use crate::state::image::Image;
use crate::state::replay::Replay;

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
    /// With its voter, where all the voters were given.
    elected: Option<(i32, &'a Replay)>,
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
    pub(super) fn of(metadata: &'a Metadata, quorum: Option<&'a Quorum>, next: &Run, has_all_log_dirs: bool) -> Self {
        let standing = match metadata.role {
            _ if !next.is_kraft() => Standing::FetchedAgain,
            Some(Role::SoleVoter) => Standing::Final,
            // No quorum has the topics of a broker that never took part in a migration.
            _ if metadata.last_run.mode == Some(Mode::ZooKeeper) => Standing::Final,
            Some(Role::Observer) => Standing::FetchedAgain,
            Some(Role::Voter) | None => Standing::DependsOnVoters,
        };
        let own = |image| Self { image, standing, elected: None, is_remnant: false };
        let is_known_absent = has_all_log_dirs || metadata.last_run.mode == Some(Mode::ZooKeeper);
        let remnant = quorum.and_then(Quorum::damaged_image);
        match (metadata.election.as_deref().filter(|_| metadata.role != Some(Role::SoleVoter)), remnant) {
            _ if next.mode == Some(Mode::ZooKeeper) => own(Fact::Unknown(Unknown::NoKraftMetadata)),
            (Some(Election::Won { voter, replay }), _) if next.is_kraft() => Self {
                image: Fact::Known(&replay.image),
                standing: Standing::Final,
                elected: Some((*voter, replay)),
                is_remnant: false,
            },
            (_, Some(image)) => {
                let image =
                    Fact::or_unknown((standing == Standing::Final).then_some(image), Unknown::MetadataIncomplete);
                Self { is_remnant: true, ..own(image) }
            }
            _ if next.is_kraft() && metadata.replay.is_none() && is_known_absent => own(Fact::Known(&EMPTY)),
            _ => own(metadata.complete_image()),
        }
    }

    /// A partition that the other voters may know of is no longer taken for a stray.
    pub(super) fn compare(
        &self,
        partitions: &mut [PartitionFacts],
        metadata: &Metadata,
        log_dirs: &[Arc<LogDirScan>],
    ) -> MetadataAtStart {
        self.explain_strays(partitions, metadata, log_dirs);
        let image = self.image.known().copied().filter(|_| !self.is_remnant);
        let registered = image.and_then(|image| registered_epoch(image, metadata));
        let is_current = registered.is_some() && registered == last_epoch(log_dirs);
        let standing_of_partitions = if is_current { Standing::Final } else { self.standing };
        let assigned = || {
            let in_use = partitions.iter().enumerate().filter(|(_, facts)| facts.name().is_checkpointed());
            in_use.filter_map(|(number, facts)| Some((number, facts, image.and(facts.assignment_at_start.known())?)))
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
        // A directory without a topic id is a stray under any metadata.
        let is_doubtful = |facts: &PartitionFacts, assignment: &Assignment| {
            standing_of_partitions != Standing::Final && assignment.is_unexplained() && !facts.scan.topic_id.is_absent()
        };
        let doubtful: Vec<_> =
            assigned().filter(|(_, facts, it)| is_doubtful(facts, it)).map(|(number, ..)| number).collect();
        let forgets_own_topics = self
            .elected
            .is_some_and(|(_, elected)| elected.starts_at_zero() && elected.image.removed_topics.is_empty())
            && metadata.image().known().is_some_and(|own| !own.topics.is_empty());
        let has_records = |number: &usize| partitions[*number].scan.size_bytes() > 0;
        let at_start = MetadataAtStart {
            has_doubtful_topic_id: doubtful.iter().any(|number| unknown_partitions.binary_search(number).is_err()),
            standing: self.standing,
            standing_of_partitions,
            voter: self.elected.map(|(voter, _)| voter).filter(|voter| Some(*voter) != metadata.node_id),
            is_known: self.image.known().is_some(),
            is_empty: image.is_some_and(|image| image.topics.is_empty())
                && (forgets_own_topics || unknown_partitions.iter().any(has_records)),
            epochs_ahead: epochs_ahead.collect(),
            producer_id_ahead: producer_ids.max_by_key(|it| it.id).filter(|it| it.id >= next_in_metadata),
            unknown_partitions,
        };
        for number in doubtful {
            partitions[number].assignment_at_start = Fact::Unknown(Unknown::MetadataBehind);
        }
        at_start
    }

    /// Where the start's metadata is not the node's own complete copy, the two together tell why a directory is a stray.
    fn explain_strays(&self, partitions: &mut [PartitionFacts], metadata: &Metadata, log_dirs: &[Arc<LogDirScan>]) {
        let own_end = metadata.replay.as_ref().map_or(Offset::ZERO, |own| own.end_offset);
        let is_older = self.is_remnant || self.elected.is_some_and(|(_, elected)| elected.end_offset < own_end);
        // A snapshot keeps no trace of a topic that was deleted while this node was down.
        let hides_deletions = self.elected.is_some_and(|(_, elected)| {
            let registered = registered_epoch(&elected.image, metadata);
            elected.snapshot.is_some_and(|id| id.end_offset > own_end)
                && registered.is_some()
                && registered >= last_epoch(log_dirs)
        });
        for facts in partitions {
            let Fact::Known(at_start) = &mut facts.assignment_at_start else { continue };
            at_start.was_reassigned &= !is_older || facts.assignment.known().is_some_and(|own| own.is_stray);
            at_start.topic_was_deleted |=
                hides_deletions && !at_start.has_known_id && facts.scan.known_topic_id().is_some();
            if self.elected.is_some() {
                facts.assignment = facts.assignment_at_start;
            }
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

/// The broker epoch under which the node shut down cleanly.
fn last_epoch(log_dirs: &[Arc<LogDirScan>]) -> Option<i64> {
    log_dirs.iter().filter_map(|log_dir| log_dir.clean_shutdown_file.get()?.broker_epoch()).max()
}
