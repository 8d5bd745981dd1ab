//! Chooses among the copies of the metadata, and merges what they have.
//!
//! Copies of one log differ only in how far they go, so the newest stands for all. But a cluster that was formatted anew
//! and started has a second log, whose offsets and epochs say nothing about the first. Their records are merged.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;

use super::given::{DirRef, GivenNode};
use crate::error::{Error, Result};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::inventory::copy_paths;
use crate::facts::stored_replay::MIN_ISR;
use crate::format::Offset;
use crate::format::message::Frame;
use crate::format::message::typed::{Named, RemoveTopicRecord};
use crate::format::uuid::Uuid;
use crate::state::image::{BROKER_RESOURCE, METADATA_VERSION};
use crate::state::metadata_copy::{Contents, MetadataCopy};
use crate::state::metadata_records::MetadataRecords;
use crate::store::Store;

pub const ELR_FEATURE: &str = "eligible.leader.replicas.version";

/// A copy of the metadata.
#[derive(Clone)]
pub struct Source<'a> {
    /// `None` for one that belongs to no given node.
    pub node_id: Option<i32>,
    /// On its node's machine.
    pub path: PathBuf,
    pub copy: &'a MetadataCopy,
    /// Where this machine has it.
    pub local_path: Option<PathBuf>,
    pub in_digest: Option<&'a Contents>,
}

#[derive(Default)]
pub struct Surviving<'a> {
    pub records: MetadataRecords,
    /// The copies that the records come from. Those of the latest log come last.
    pub sources: Vec<Source<'a>>,
    /// Those of them of which a digest has too little.
    pub beyond_digests: Vec<Source<'a>>,
    /// The offsets that no copy has intact, each with the copy that goes on after them. They are empty at a damaged end.
    pub gaps: Vec<(PathBuf, OffsetSet)>,
    pub deleted_topics: BTreeSet<Uuid>,
    /// The brokers that have started under a log that is known from its first record.
    pub brokers_since_format: BTreeSet<i32>,
    /// Records were replayed over a copy, so they may have removed some of what it has.
    pub is_spliced: bool,
    /// A log with topics was followed by another.
    pub has_forgotten_log: bool,
    /// No quorum has run, and the records are those that `kafka-storage format` wrote.
    pub is_bootstrap: bool,
}

/// `supplied` are the copies of `--metadata`. One that equals a node's copy stands for it.
pub fn sources<'a>(nodes: &'a [GivenNode], supplied: &'a [(PathBuf, MetadataCopy)]) -> Vec<Source<'a>> {
    let mut all = Vec::new();
    for node in nodes {
        let local_paths = node.local.map(copy_paths).unwrap_or_default();
        for (number, listed) in node.inventory.copies.iter().enumerate() {
            let equal = || supplied.iter().find(|(_, copy)| *copy == listed.copy).map(|(path, _)| path);
            let local_path = local_paths.get(number).or_else(equal).cloned();
            let path = local_paths.get(number).cloned().unwrap_or_else(|| PathBuf::from(&listed.path));
            let in_digest = listed.contents.as_ref();
            all.push(Source { node_id: Some(node.id), path, copy: &listed.copy, local_path, in_digest });
        }
    }
    for (path, copy) in supplied {
        if all.iter().all(|source| source.copy != copy) {
            all.push(Source {
                node_id: None,
                path: path.clone(),
                copy,
                local_path: Some(path.clone()),
                in_digest: None,
            });
        }
    }
    all
}

impl Source<'_> {
    pub fn contents(&self, store: &Store) -> Result<Contents> {
        match &self.local_path {
            Some(path) => Contents::read(store, path),
            None => Ok(self.in_digest.cloned().unwrap_or_default()),
        }
    }
}

impl<'a> Surviving<'a> {
    pub fn of(store: &Store, all: &[Source<'a>], nodes: &[GivenNode]) -> Result<Self> {
        let mut surviving = Self::default();
        for copies in logs(all) {
            let records = surviving.read_log(store, &copies, nodes)?;
            surviving.add(records);
        }
        if surviving.records.topics.is_empty() && !surviving.records.features.contains_key(METADATA_VERSION) {
            surviving.read_bootstrap(store, all, nodes)?;
        }
        surviving.deleted_topics.retain(|id| !surviving.records.topics.contains_key(id));
        Ok(surviving)
    }

    /// Says which files to copy to this machine.
    pub fn ensure_secrets(&self) -> Result<()> {
        let describe = |source: &Source| format!("{} of node {}", source.path.display(), source.node_id.unwrap_or(-1));
        let lacking = self.beyond_digests.iter().filter(|source| source.local_path.is_none());
        match Vec::from_iter(lacking.map(describe)).join(" and ") {
            files if files.is_empty() => Ok(()),
            files => Err(Error::new(format!(
                "the metadata to keep has records that no digest may hold, such as ACLs or SCRAM credentials. Copy {files} to this \
                 machine, and give it with --metadata"
            ))),
        }
    }

    /// `copies` are of one log, the furthest first.
    fn read_log(&mut self, store: &Store, copies: &[&Source<'a>], nodes: &[GivenNode]) -> Result<MetadataRecords> {
        let furthest = copies[0];
        let intact = copies.iter().copied().min_by_key(|it| Reverse((it.copy.intact, it.copy.is_complete)));
        let intact = intact.unwrap_or(furthest);
        let mut contents = self.read(store, intact)?;
        let mut records = std::mem::take(&mut contents.records);
        let goes_on = furthest.copy.reached > intact.copy.intact;
        // A deposed leader's copy ends with records that the later leader has replaced.
        let end = intact.copy.intact.1.min(intact.copy.diverges_from(furthest.copy).unwrap_or(Offset::MAX));
        if goes_on && !std::ptr::eq(furthest, intact) {
            contents = self.read(store, furthest)?;
        }
        let later = contents.later.iter().filter(|(offset, _)| *offset >= end);
        self.replay(&mut records, later.flat_map(|(_, value)| Frame::metadata(value)));
        self.add_diverged(store, copies, nodes, &mut records)?;
        let missing =
            OffsetSet::of(end..furthest.copy.reached.1).without(&contents.later_offsets.into_iter().collect());
        let has_gap = (goes_on && !missing.is_empty()) || (!goes_on && !intact.copy.is_complete);
        if has_gap {
            self.gaps.push((furthest.path.clone(), missing));
        }
        for Source { copy, .. } in copies {
            self.deleted_topics.extend(&copy.removed_topics);
            // A snapshot keeps no trace of a deletion, but an older copy still has the topic.
            if !has_gap && copy.intact.1 < furthest.copy.first_offset() {
                self.deleted_topics.extend(&copy.topic_ids);
            }
        }
        if !has_gap && copies.iter().any(|it| it.copy.first_offset() == Offset::ZERO) {
            self.brokers_since_format.extend(&intact.copy.brokers);
        }
        Ok(records)
    }

    /// A new log begins with defaults that nobody chose, which must not displace what an earlier one has.
    fn add(&mut self, mut later: MetadataRecords) {
        if !self.records.topics.is_empty() {
            self.has_forgotten_log = true;
            later.features.retain(|_, _| !later.topics.is_empty());
            let is_set = self.records.configs.get(&BROKER_RESOURCE).and_then(|it| it.get("")?.get(MIN_ISR)).is_some();
            let defaults = later.configs.get_mut(&BROKER_RESOURCE).and_then(|brokers| brokers.get_mut(""));
            defaults.filter(|_| is_set).map(|defaults| defaults.remove(MIN_ISR));
        }
        self.records.add_later(later);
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
            let mut records = attempt.read(store, source)?.records;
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

    fn read(&mut self, store: &Store, source: &Source<'a>) -> Result<Contents> {
        let contents = source.contents(store)?;
        self.note(source, source.in_digest.is_some_and(|contents| contents.is_redacted));
        Ok(contents)
    }

    fn note(&mut self, source: &Source<'a>, is_beyond_digest: bool) {
        for (list, belongs) in [(&mut self.sources, true), (&mut self.beyond_digests, is_beyond_digest)] {
            if belongs && !list.iter().any(|noted| std::ptr::eq(noted.copy, source.copy)) {
                list.push(source.clone());
            }
        }
    }

    fn replay<'v>(&mut self, records: &mut MetadataRecords, frames: impl Iterator<Item = Frame<'v>>) {
        for frame in frames {
            records.apply(&frame, &frame.decode());
            self.is_spliced = true;
        }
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
        let on_disk: BTreeSet<_> = DirRef::all(nodes).filter_map(|(_, dir)| dir.summary.topic_id).collect();
        let is_forgotten = |id: &Uuid| {
            on_disk.contains(id) && !records.topics.contains_key(id) && !furthest.copy.removed_topics.contains(id)
        };
        let with_changes = |source: &&Source<'a>| {
            let from =
                source.copy.diverges_from(furthest.copy).filter(|from| source.copy.last_change >= Some(*from))?;
            let was_committed = source.copy.topic_ids.iter().any(is_forgotten);
            was_committed.then(|| (source.copy.reached.1 - from, from, (*source).clone()))
        };
        let Some((_, from, diverged)) =
            copies.iter().filter_map(with_changes).min_by_key(|(count, ..)| Reverse(*count))
        else {
            return Ok(());
        };
        // Configs go by name, so the replay could give these the configs of an earlier topic.
        let mut created_since = records.topics.clone();
        created_since.retain(|id, _| !diverged.copy.topic_ids.contains(id));
        for (source, may_delete) in [(&diverged, false), (furthest, true)] {
            self.note(source, true);
            let tail = source.local_path.as_ref().map(|path| Contents::read_tail(store, path, from)).transpose()?;
            let tail = tail.unwrap_or_default();
            let frames = tail.later.iter().flat_map(|(_, value)| Frame::metadata(value));
            self.replay(records, frames.filter(|frame| may_delete || frame.name() != Some(RemoveTopicRecord::NAME)));
        }
        records.topics.extend(created_since);
        Ok(())
    }
}

/// The copies of each log, the furthest first. The log that was written last comes last.
fn logs<'s, 'a>(all: &'s [Source<'a>]) -> Vec<Vec<&'s Source<'a>>> {
    let mut copies = Vec::from_iter(all.iter().filter(|source| source.copy.has_run()));
    copies.sort_by_key(|source| Reverse((source.copy.reached, source.copy.intact)));
    let mut logs: Vec<Vec<&Source>> = Vec::new();
    for source in copies {
        match logs.iter_mut().find(|log| log.iter().all(|further| may_be_one_log(further.copy, source.copy))) {
            Some(log) => log.push(source),
            None => logs.push(vec![source]),
        }
    }
    logs.sort_by_key(|log| log[0].copy.times.1);
    logs
}

/// The leader gives each record its time, so all copies of one log have the same times.
fn may_be_one_log(further: &MetadataCopy, other: &MetadataCopy) -> bool {
    let began_after =
        |one: &MetadataCopy, two: &MetadataCopy| one.first_offset() == Offset::ZERO && one.times.0 > two.times.0;
    // A snapshot has only committed records, so a log that replaced them has forgotten them.
    let was_replaced = other.diverges_from(further).is_some_and(|offset| offset < other.snapshot_end);
    !began_after(further, other) && !began_after(other, further) && other.times.0 <= further.times.1 && !was_replaced
}
