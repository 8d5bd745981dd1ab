//! The metadata that the next start compares the partitions with, and what the logs have that it lacks.

use std::sync::{Arc, LazyLock};

use super::metadata::Metadata;
use super::partition::PartitionFacts;
use super::quorum::Quorum;
use super::release::Run;
use super::voters::Role;
use super::{Fact, Unknown};
use crate::format::LeaderEpoch;
use crate::format::identity::CleanShutdownFile;
use crate::format::release::Mode;
use crate::scan::directory::LogDirScan;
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
    voter: Option<i32>,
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
    /// It has no topic at all, though some partitions have records.
    pub is_empty: bool,
    /// The partitions, by their numbers among the node's, of which it has no trace.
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
        let own = |image| Self { image, standing, voter: None, is_remnant: false };
        let is_known_absent = has_all_log_dirs || metadata.last_run.mode == Some(Mode::ZooKeeper);
        let remnant = quorum.and_then(Quorum::damaged_image);
        let elected = metadata.elected.as_ref().filter(|_| metadata.role != Some(Role::SoleVoter));
        match (elected, remnant) {
            _ if next.mode == Some(Mode::ZooKeeper) => own(Fact::Unknown(Unknown::NoKraftMetadata)),
            (Some(elected), _) if next.is_kraft() && (remnant.is_some() || !merely_trails(metadata)) => Self {
                image: Fact::Known(&elected.replay.image),
                standing: Standing::Final,
                voter: Some(elected.voter).filter(|voter| Some(*voter) != metadata.node_id),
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
        let image = self.image.known().copied().filter(|_| !self.is_remnant);
        let is_current = image.is_some_and(|image| has_last_registration(image, metadata, log_dirs));
        let standing_of_partitions = if is_current { Standing::Final } else { self.standing };
        let assigned = || {
            let in_use = partitions.iter().enumerate().filter(|(_, facts)| facts.name().is_checkpointed());
            in_use.filter_map(|(number, facts)| Some((number, facts, image.and(facts.assignment_at_start.known())?)))
        };
        let unknown = assigned().filter(|(.., it)| it.is_stray && !it.exists && !it.topic_was_deleted);
        let unknown_partitions: Vec<_> = unknown.map(|(number, ..)| number).collect();
        let epochs_ahead = assigned().filter(|(.., it)| !it.is_stray).filter_map(|(partition, facts, assignment)| {
            let (in_batch, in_metadata) = facts.epoch_above(assignment)?;
            Some(EpochAhead { partition, in_batch, in_metadata })
        });
        let next_in_metadata = image.and_then(|image| image.next_producer_id).unwrap_or(0);
        let producer_ids = assigned().filter(|(.., it)| !it.is_stray).filter_map(|(partition, facts, _)| {
            Some(ProducerIdAhead { partition, id: facts.scan.producer_state.highest_id?, next_in_metadata })
        });
        let at_start = MetadataAtStart {
            standing: self.standing,
            standing_of_partitions,
            voter: self.voter,
            is_known: self.image.known().is_some(),
            is_empty: image.is_some_and(|image| image.topics.is_empty())
                && unknown_partitions.iter().any(|number| partitions[*number].scan.size_bytes() > 0),
            epochs_ahead: epochs_ahead.collect(),
            producer_id_ahead: producer_ids.max_by_key(|it| it.id).filter(|it| it.id >= next_in_metadata),
            unknown_partitions,
        };
        for number in at_start.unknown_partitions.iter().filter(|_| standing_of_partitions != Standing::Final) {
            partitions[*number].assignment_at_start = Fact::Unknown(Unknown::MetadataBehind);
        }
        at_start
    }
}

impl MetadataAtStart {
    /// Whether the outcome of the start rests on voters that were not given.
    pub fn depends_on_voters(&self) -> bool {
        let lacks_partitions = !self.unknown_partitions.is_empty() || !self.epochs_ahead.is_empty();
        (lacks_partitions && self.standing_of_partitions == Standing::DependsOnVoters)
            || ((self.producer_id_ahead.is_some() || !self.is_known) && self.standing == Standing::DependsOnVoters)
    }
}

/// The node's own copy is usable, and the elected log goes on from it. A snapshot of that log may have no trace of a
/// topic that was deleted while this node was down, so the own copy tells more about this node's directories.
fn merely_trails(metadata: &Metadata) -> bool {
    metadata.replay.as_ref().zip(metadata.elected.as_ref()).is_some_and(|(own, elected)| {
        own.is_complete && !own.image.topics.is_empty() && own.end_offset < elected.replay.end_offset
    })
}

/// Whether the broker shut down cleanly, under the registration that the image has.
fn has_last_registration(image: &Image, metadata: &Metadata, log_dirs: &[Arc<LogDirScan>]) -> bool {
    let registered = metadata.node_id.and_then(|id| image.brokers.get(&id));
    let file = registered.map(|broker| CleanShutdownFile::BrokerEpoch(broker.epoch));
    file.is_some() && log_dirs.iter().any(|log_dir| log_dir.clean_shutdown_file.get() == file.as_ref())
}
