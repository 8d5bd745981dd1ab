//! Merges what the copies of the metadata have.
//!
//! Copies of one log differ only in how far they go and where they are damaged. But a cluster that was formatted anew
//! and started has a second log, whose offsets and epochs say nothing about the first. Their records are merged.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::backup::{self, Restored};
use super::given::{DirRef, GivenNode};
use super::joined::{JoinedLog, Tail};
use super::source::{Source, logs};
use crate::error::{Error, Result};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::stored_replay::MIN_ISR;
use crate::format::message::typed::{Named, RemoveTopicRecord};
use crate::format::uuid::Uuid;
use crate::format::{Offset, Timestamp};
use crate::state::image::{BROKER_RESOURCE, METADATA_VERSION};
use crate::state::metadata_copy::Contents;
use crate::state::metadata_records::{MetadataRecords, RemovedTopic};
use crate::store::Store;
use crate::sys::path::Shown;

pub const ELR_FEATURE: &str = "eligible.leader.replicas.version";

#[derive(Default)]
pub struct Surviving<'a> {
    pub records: MetadataRecords,
    /// The copies that the records come from. Those of the latest log come last.
    pub sources: Vec<Source<'a>>,
    /// Those of them of which a digest has too little.
    pub beyond_digests: Vec<Source<'a>>,
    /// The offsets that no copy has intact, each with the copy that goes on after them. They are empty at a damaged end.
    pub gaps: Vec<(PathBuf, OffsetSet)>,
    /// Copies that end with changes which a later leader has replaced, and the offset from which they are not kept.
    pub replaced_ends: Vec<(PathBuf, Offset)>,
    pub deleted_topics: BTreeSet<Uuid>,
    /// Those of them whose deletion only the copies together can be replayed up to.
    pub deleted_in_joined_log: BTreeMap<Uuid, RemovedTopic>,
    /// Of a dynamic quorum, as each log of the nodes has them at its end.
    pub voters: BTreeSet<i32>,
    /// The brokers that have started under a log that is known from its first record.
    pub brokers_since_format: BTreeSet<i32>,
    /// Records were replayed over a copy, so they may have removed some of what it has.
    pub is_spliced: bool,
    /// Those records may include changes that no copy replays by itself.
    pub has_joined_changes: bool,
    pub restored: Option<Restored>,
    /// The time of the last record in the first log that has topics.
    pub first_log_end: Option<Timestamp>,
    /// A log with topics was followed by another.
    pub has_forgotten_log: bool,
    /// No quorum has run, and the records are those that `kafka-storage format` wrote.
    pub is_bootstrap: bool,
}

impl<'a> Surviving<'a> {
    pub fn of(store: &Store, all: &[Source<'a>], nodes: &[GivenNode]) -> Result<Self> {
        let mut surviving = match Self::with_backup(store, all, nodes)? {
            Some(surviving) => surviving,
            None => Self::of_logs(store, all, nodes)?,
        };
        if surviving.records.topics.is_empty() && !surviving.records.features.contains_key(METADATA_VERSION) {
            surviving.read_bootstrap(store, all, nodes)?;
        }
        surviving.deleted_topics.retain(|id| !surviving.records.topics.contains_key(id));
        Ok(surviving)
    }

    /// Says which files to copy to this machine.
    pub fn ensure_secrets(&self) -> Result<()> {
        let describe = |source: &Source| format!("{} of node {}", source.path.shown(), source.node_id.unwrap_or(-1));
        let lacking = self.beyond_digests.iter().filter(|source| source.local_path.is_none());
        match Vec::from_iter(lacking.map(describe)).join(" and ") {
            files if files.is_empty() => Ok(()),
            files => Err(Error::new(format!(
                "the metadata to keep has records that no digest may hold, such as ACLs or SCRAM credentials. Copy {files} to this \
                 machine, and give it with --metadata"
            ))),
        }
    }

    fn of_logs(store: &Store, all: &[Source<'a>], nodes: &[GivenNode]) -> Result<Self> {
        let mut surviving = Self::default();
        for copies in logs(all) {
            let first = surviving.sources.len();
            let records = surviving.read_log(store, &copies, nodes)?;
            let mut earlier = std::mem::take(&mut surviving.records);
            surviving.replay_removals(store, &copies, &mut earlier)?;
            surviving.records = earlier;
            surviving.sources[first..].sort_by_key(|source| source.copy.reached);
            let end = Some(copies[0].copy.times.1).filter(|_| !records.topics.is_empty());
            surviving.first_log_end = surviving.first_log_end.or(end);
            let of_nodes = copies.iter().find(|source| source.node_id.is_some());
            surviving.voters.extend(of_nodes.into_iter().flat_map(|source| source.copy.voters.iter().flatten()));
            surviving.has_forgotten_log |= !surviving.records.topics.is_empty();
            add_later_log(&mut surviving.records, records);
        }
        Ok(surviving)
    }

    /// `None` unless the nodes were rescued without some of the copies.
    fn with_backup(store: &Store, all: &[Source<'a>], nodes: &[GivenNode]) -> Result<Option<Self>> {
        let Some((older, rest)) = backup::split(all) else { return Ok(None) };
        let (mut old, mut new) = (Self::of_logs(store, &older, nodes)?, Self::of_logs(store, &rest, nodes)?);
        if !backup::is_missing_from(&older, &old.records, &new.records) {
            return Ok(None);
        }
        for copies in logs(&rest) {
            new.replay_removals(store, &copies, &mut old.records)?;
        }
        new.sources.sort_by_key(|source| (source.copy.times.1, source.copy.reached));
        let before = backup::extent(&new.records);
        let is_deleted = |id: &Uuid| new.deleted_topics.contains(id);
        let configs_before = backup::restore_topics(&mut old.records, &mut new.records, nodes, is_deleted);
        add_later_log(&mut old.records, new.records);
        let adds_records = backup::extent(&old.records) != before || old.ensure_secrets().is_err();
        let with_topics = old.sources.iter().rfind(|source| !source.copy.topic_ids.is_empty());
        let path = with_topics.map(|source| source.path.clone()).unwrap_or_default();
        Ok(Some(Self {
            records: old.records,
            sources: [old.sources, new.sources].concat(),
            beyond_digests: [old.beyond_digests, new.beyond_digests].concat(),
            gaps: [old.gaps, new.gaps].concat(),
            first_log_end: old.first_log_end,
            voters: &old.voters | &new.voters,
            is_spliced: true,
            restored: Some(Restored { path, configs_before, adds_records }),
            ..new
        }))
    }

    /// `copies` are of one log, the furthest first.
    fn read_log(&mut self, store: &Store, copies: &[&Source<'a>], nodes: &[GivenNode]) -> Result<MetadataRecords> {
        let (furthest, log) = (copies[0], JoinedLog::of(copies));
        let (base, end) = log.base();
        let until = Some(end).filter(|end| *end < base.copy.intact.1);
        let Contents { mut records, open_transaction, .. } = self.read(store, base, until)?;
        let tail = match end < furthest.copy.reached.1 {
            true => log.tail(store, open_transaction.unwrap_or(end))?,
            false => Tail::default(),
        };
        let deleted = self.replay(&mut records, &tail, true);
        self.add_diverged(store, copies, nodes, &mut records)?;
        self.has_joined_changes |= tail.has_changes;
        if tail.missing.is_empty() {
            self.deleted_in_joined_log.extend(deleted);
        }
        let damaged_end = (!log.has_intact_end()).then(OffsetSet::default);
        let gaps = Vec::from_iter(Some(tail.missing).filter(|it| !it.is_empty()).into_iter().chain(damaged_end));
        for Source { copy, .. } in copies {
            self.deleted_topics.extend(&copy.removed_topics);
            // A snapshot keeps no trace of a deletion, but an older copy still has the topic.
            if gaps.is_empty() && copy.intact.1 < furthest.copy.first_offset() {
                self.deleted_topics.extend(&copy.topic_ids);
            }
        }
        if gaps.is_empty() && copies.iter().any(|it| it.copy.first_offset() == Offset::ZERO) {
            self.brokers_since_format.extend(tail.sources.iter().chain([&base]).flat_map(|it| &it.copy.brokers));
        }
        self.gaps.extend(gaps.into_iter().map(|offsets| (furthest.path.clone(), offsets)));
        Ok(records)
    }

    /// Only a controller's count for Kafka, so they come first.
    fn read_bootstrap(&mut self, store: &Store, all: &[Source<'a>], nodes: &[GivenNode]) -> Result<()> {
        let is_mere_broker = |source: &&Source| {
            let node = nodes.iter().find(|node| Some(node.id) == source.node_id);
            node.and_then(GivenNode::roles).is_some_and(|roles| !roles.has_controller())
        };
        let mut formatted = Vec::from_iter(all.iter().filter(|source| !source.copy.has_run()));
        formatted.sort_by_key(is_mere_broker);
        for source in formatted {
            let mut attempt = Self::default();
            let mut records = attempt.read(store, source, None)?.records;
            if records.features.contains_key(METADATA_VERSION) {
                // The first leader would add the cluster's `min.insync.replicas`, which this feature needs.
                records.features.remove(ELR_FEATURE);
                self.records.add_later(records);
                self.sources.append(&mut attempt.sources);
                self.beyond_digests.append(&mut attempt.beyond_digests);
                self.is_bootstrap = true;
                break;
            }
        }
        Ok(())
    }

    fn read(&mut self, store: &Store, source: &Source<'a>, until: Option<Offset>) -> Result<Contents> {
        let contents = source.contents(store, until)?;
        self.note(source, until.is_some() || source.in_digest.is_some_and(|contents| contents.is_redacted));
        Ok(contents)
    }

    fn note(&mut self, source: &Source<'a>, is_beyond_digest: bool) {
        for (list, belongs) in [(&mut self.sources, true), (&mut self.beyond_digests, is_beyond_digest)] {
            if belongs && !list.iter().any(|noted| std::ptr::eq(noted.copy, source.copy)) {
                list.push(source.clone());
            }
        }
    }

    /// What a later log has removed must not return from an earlier one.
    fn replay_removals(&mut self, store: &Store, later: &[&Source<'a>], earlier: &mut MetadataRecords) -> Result<()> {
        if earlier.has_access_records() {
            let log = JoinedLog::of(later).tail(store, Offset::ZERO)?;
            log.sources.iter().for_each(|source| self.note(source, true));
            self.is_spliced |= earlier.apply_removals(log.records.iter().filter_map(|record| record.frame()));
        }
        Ok(())
    }

    /// Gives the topics that it deletes.
    fn replay(
        &mut self,
        records: &mut MetadataRecords,
        tail: &Tail<'_, 'a>,
        may_delete: bool,
    ) -> Vec<(Uuid, RemovedTopic)> {
        tail.sources.iter().for_each(|source| self.note(source, true));
        let mut deleted = Vec::new();
        for (frame, time) in tail.records.iter().filter_map(|record| Some((record.frame()?, record.time))) {
            if may_delete || frame.name() != Some(RemoveTopicRecord::NAME) {
                let decoded = frame.decode();
                deleted.extend(records.before_removal(&decoded, time));
                records.apply(&frame, &decoded);
                self.is_spliced = true;
            }
        }
        deleted
    }

    /// Voters that lost the end of their logs have written other records at those offsets. Another copy may have the
    /// lost ones. They count only if a broker has acted on them, since a deposed leader's tail looks the same. Even then
    /// they delete no topic, and the voters' later records win.
    fn add_diverged(
        &mut self,
        store: &Store,
        copies: &[&Source<'a>],
        nodes: &[GivenNode],
        records: &mut MetadataRecords,
    ) -> Result<()> {
        let furthest = copies[0];
        let with_changes = |(number, source): (usize, &&Source)| {
            let from = source.copy.diverges_from(furthest.copy)?;
            (source.copy.last_change >= Some(from)).then_some((number, from))
        };
        let diverged = Vec::from_iter(copies.iter().enumerate().filter_map(with_changes));
        let Some(&(first, first_from)) = diverged.first() else { return Ok(()) };
        let on_disk: BTreeSet<_> = DirRef::all(nodes).filter_map(|(_, dir)| dir.summary.topic_id).collect();
        let is_forgotten = |id: &Uuid| {
            on_disk.contains(id) && !records.topics.contains_key(id) && !furthest.copy.removed_topics.contains(id)
        };
        let committed = diverged.iter().filter(|(number, _)| copies[*number].copy.topic_ids.iter().any(is_forgotten));
        let Some(&(number, from)) =
            committed.min_by_key(|(number, from)| Reverse(copies[*number].copy.reached.1 - *from))
        else {
            self.replaced_ends.push((copies[first].path.clone(), first_from));
            return Ok(());
        };
        // Configs go by name, so the replay could give these the configs of an earlier topic.
        let mut created_since = records.topics.clone();
        created_since.retain(|id, _| !copies[number].copy.topic_ids.contains(id));
        for (copies, may_delete) in [(&copies[number..], false), (copies, true)] {
            self.replay(records, &JoinedLog::of(copies).tail(store, from)?, may_delete);
        }
        records.topics.extend(created_since);
        Ok(())
    }
}

/// A new log begins with defaults that nobody chose, which must not displace what an earlier one has.
fn add_later_log(records: &mut MetadataRecords, mut later: MetadataRecords) {
    if later.topics.is_empty() && !records.topics.is_empty() {
        later.features.clear();
    }
    let is_set = records.configs.get(&BROKER_RESOURCE).and_then(|it| it.get("")?.get(MIN_ISR)).is_some();
    let defaults = later.configs.get_mut(&BROKER_RESOURCE).and_then(|brokers| brokers.get_mut(""));
    defaults.filter(|_| is_set).map(|defaults| defaults.remove(MIN_ISR));
    records.add_later(later);
    records.remove_equal_acls();
}
