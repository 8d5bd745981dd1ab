//! Reads a coordinator's topic: of each partition, the replica with the highest leader epoch and log end offset.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::caveat::Caveats;
use crate::finding::{Code, Severity};
use crate::format::batch::Header;
use crate::format::checkpoint::{self, Offsets};
use crate::format::message::Undecoded;
use crate::format::names::{CheckpointKind, Part, PartitionDirKind};
use crate::format::record::Record;
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::scan::given::PartitionPath;
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::torn_tail::is_torn_tail;
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::Store;
use crate::words;

/// Builds a coordinator's state from the records of one partition.
pub trait Loader: Send {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded>;
}

/// The replica that was loaded, and the problems in it.
#[derive(Clone, Debug, Default)]
pub struct LoadedPartition {
    /// -1 for a copy whose name does not give it.
    pub partition: i32,
    pub path: PathBuf,
    pub end_offset: Offset,
    pub last_epoch: Option<LeaderEpoch>,
    pub last_timestamp: Option<Timestamp>,
    /// No offset is absent from here on.
    pub gapless_from: Offset,
    pub caveats: Caveats,
}

/// By partition. Directories of other topics are ignored.
///
/// A `-stray` directory has another history than the live one, and a copy without a partition number may be of any
/// partition. So these are loaded too, and are not compared with the others.
pub fn read<L: Loader>(
    store: &Store,
    partition_dirs: &[&PartitionPath],
    topic: &str,
    new_loader: impl Fn() -> L + Sync,
) -> Vec<(LoadedPartition, L)> {
    let mut replicas: BTreeMap<(i32, PartitionDirKind, Option<&Path>), Vec<&PartitionPath>> = BTreeMap::new();
    let mut checkpoints = BTreeMap::from([(None, Checkpoints::default())]);
    for at in partition_dirs.iter().filter(|at| at.name.partition.topic == topic) {
        let partition = at.name.partition.partition;
        replicas.entry((partition, at.name.kind, (partition < 0).then_some(&at.path))).or_default().push(at);
        if let Some(log_dir) = log_dir(at) {
            checkpoints.entry(Some(log_dir)).or_insert_with(|| Checkpoints::read(store, log_dir, topic));
        }
    }
    let best_of = |(_, replicas): (_, Vec<&PartitionPath>)| {
        let read = replicas.into_iter().rev().map(|at| {
            let mut loader = new_loader();
            (load_replica(store, at, &checkpoints[&log_dir(at)], &mut loader), loader)
        });
        read.max_by_key(|(replica, _)| (replica.last_epoch, replica.end_offset, replica.caveats.is_complete()))
    };
    replicas.into_par_iter().filter_map(best_of).collect()
}

/// The partition of a group or transactional id: Java's `hashCode`, made positive as Kafka does.
pub fn partition_for(id: &str, partition_count: i32) -> Option<i32> {
    let hash = id.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0).checked_rem(partition_count)
}

/// The one whose checkpoints list it.
fn log_dir(at: &PartitionPath) -> Option<&Path> {
    at.log_dir.as_deref().filter(|_| at.name.is_checkpointed())
}

#[derive(Default)]
struct Checkpoints {
    recovery_points: Offsets,
    high_watermarks: Offsets,
    cleaner_offsets: Offsets,
}

impl Checkpoints {
    fn read(store: &Store, log_dir: &Path, topic: &str) -> Self {
        let read = |kind: CheckpointKind| {
            let file = store.read(&log_dir.join(kind.file_name())).unwrap_or_default();
            checkpoint::parse_offsets(&file).entries.into_iter().filter(|(key, _)| key.topic == topic).collect()
        };
        Self {
            recovery_points: read(CheckpointKind::RecoveryPoint),
            high_watermarks: read(CheckpointKind::HighWatermark),
            cleaner_offsets: read(CheckpointKind::Cleaner),
        }
    }
}

fn load_replica(
    store: &Store,
    at: &PartitionPath,
    checkpoints: &Checkpoints,
    loader: &mut impl Loader,
) -> LoadedPartition {
    let name = &at.name.partition;
    let mut loaded = LoadedPartition { partition: name.partition, path: at.path.clone(), ..LoadedPartition::default() };
    let partition_dir = match PartitionDir::read(store, at) {
        Ok(partition_dir) => partition_dir,
        Err(cause) => {
            loaded.caveats.add(Severity::Error, Code::FileUnreadable, &at.path, format!("It cannot be read: {cause}"));
            return loaded;
        }
    };
    let cleaned_below = checkpoints.cleaner_offsets.get(name).copied().unwrap_or_default();
    let mut follows_damage = false;
    let walked = Log::open(store, &partition_dir).walk(Offset::ZERO, |path, walker, item| {
        match item {
            Item::Batch(batch) => {
                let is_explained = std::mem::take(&mut follows_damage) || batch.header.base_offset <= cleaned_below;
                loaded.skip_to(batch.header.base_offset, is_explained, path);
                loaded.take(path, walker, &batch, loader);
            }
            Item::Damage(damage) => {
                if is_torn_tail(store, &partition_dir, walker.hints.next_base_offset, &damage) {
                    loaded.caveats.add(Severity::Note, Code::TornTail, path, damage);
                } else {
                    loaded.caveats.add(Severity::Error, Code::BatchUnreadable, path, damage);
                }
                follows_damage = true;
            }
        }
        ControlFlow::Continue(())
    });
    if let Some(file) = partition_dir.only_path() {
        loaded.caveats.add(Severity::Warning, Code::NotChecked, &file, "Only this file was read");
    }
    match walked {
        Err(error) => loaded.caveats.add(Severity::Error, Code::FileUnreadable, &at.path, error),
        Ok(()) if at.only_file.is_some() => {}
        Ok(()) => {
            let base_offset = partition_dir.segments.last().map_or(Offset::ZERO, |active| active.base_offset);
            loaded.skip_to(base_offset, follows_damage || base_offset <= cleaned_below, &at.path);
            loaded.compare_with_past_ends(&partition_dir, checkpoints);
        }
    }
    loaded
}

impl LoadedPartition {
    fn skip_to(&mut self, offset: Offset, is_explained: bool, path: &Path) {
        if offset <= self.end_offset {
            return;
        }
        if !is_explained {
            let absent = words::offsets(&(self.end_offset..offset));
            let message = format!("The log has a gap at {absent}, from compaction on another broker or from a loss");
            self.caveats.add(Severity::Warning, Code::OffsetsMissing, path, message);
        }
        (self.end_offset, self.gapless_from) = (offset, offset);
    }

    fn take(&mut self, path: &Path, walker: &mut Walker, batch: &Batch, loader: &mut impl Loader) {
        let header = &batch.header;
        if header.ends_salvaged_gap() {
            let message = format!("A repair removed records up to offset {}", header.last_offset);
            self.caveats.add(Severity::Warning, Code::GapSalvaged, path, message);
        }
        if i64::from(header.count) != header.next_offset() - header.base_offset {
            self.gapless_from = header.next_offset();
        }
        let parsed = walker.records(batch, |record| {
            if let Err(why) = loader.replay(header, &record) {
                let (severity, code) = match why {
                    Undecoded::Malformed(_) => (Severity::Error, Code::BatchPayloadInvalid),
                    _ => (Severity::Warning, Code::NotChecked),
                };
                self.caveats.add(
                    severity,
                    code,
                    path,
                    format!("The record at offset {} was skipped: {why}", record.offset),
                );
            }
        });
        if let Err(why) = parsed {
            let message = format!("The batch at position {} does not parse: {why}", batch.position);
            self.caveats.add(Severity::Error, Code::BatchPayloadInvalid, path, message);
        }
        (self.end_offset, self.last_epoch) = (header.next_offset(), Some(header.leader_epoch));
        self.last_timestamp = self.last_timestamp.max(Some(header.max_timestamp));
    }

    /// Other files can show that a segment, or the end of the log, is gone.
    fn compare_with_past_ends(&mut self, partition_dir: &PartitionDir, checkpoints: &Checkpoints) {
        for (offset, _) in partition_dir.orphans.iter().filter(|(_, part)| *part == Part::OffsetIndex) {
            self.caveats.add(
                Severity::Warning,
                Code::IndexOrphaned,
                &partition_dir.numbered(*offset, Part::Log),
                "This segment is missing, though its index remains",
            );
        }
        let stored = [&checkpoints.recovery_points, &checkpoints.high_watermarks];
        let past_ends = stored.into_iter().filter_map(|offsets| offsets.get(&partition_dir.name.partition));
        if let Some(known_end) =
            past_ends.chain(&partition_dir.producer_snapshots).max().filter(|end| **end > self.end_offset)
        {
            let message = format!("The log ends at offset {}, but had reached {known_end}", self.end_offset);
            self.caveats.add(Severity::Error, Code::TailLost, &partition_dir.path, message);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::partition_for;

    #[test]
    fn ids_hash_as_in_java() {
        assert_eq!(partition_for("hello", i32::MAX), Some(99_162_322));
        assert_eq!(partition_for("\u{1f600}", i32::MAX), Some(0xd83d * 31 + 0xde00));
        // Its hash is the one number that has no positive counterpart.
        assert_eq!(partition_for("polygenelubricants", 50), Some(0));
        assert_eq!(partition_for("hello", 0), None);
    }
}
