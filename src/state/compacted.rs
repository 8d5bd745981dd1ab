//! Replays the partitions of a coordinator's topic. Which replica to read, and what it has lost, comes from its facts.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::caveat::Caveats;
use crate::finding::{Code, Severity};
use crate::format::batch::Header;
use crate::format::message::Undecoded;
use crate::format::record::Record;
use crate::format::{Offset, Timestamp};
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::Store;

/// Builds a coordinator's state from the records of one partition.
pub trait Loader {
    fn replay(&mut self, header: &Header, record: &Record) -> Result<(), Undecoded>;

    /// Ends the replay early.
    fn is_done(&self) -> bool {
        false
    }
}

/// The replica of one partition that is to be replayed.
#[derive(Clone, Debug)]
pub struct CoordinatorLog {
    pub partition_dir: PartitionDir,
    /// This broker's cleaner has looked at no record from here on.
    pub cleaner_offset: Offset,
    /// Its damage and its losses.
    pub caveats: Caveats,
}

/// The replica that was replayed, and the problems in it.
#[derive(Clone, Debug, Default)]
pub struct LoadedPartition {
    /// -1 for a copy whose name does not give it.
    pub partition: i32,
    pub path: PathBuf,
    pub end_offset: Offset,
    pub last_timestamp: Option<Timestamp>,
    /// The offsets below the end that have no record, because of compaction or of a loss.
    pub absent_offsets: u64,
    /// No offset is absent from here on.
    pub gapless_from: Offset,
    /// The time of the batch at that offset.
    pub gapless_since: Option<Timestamp>,
    pub caveats: Caveats,
}

/// In the order of `logs`, each on a thread of its own.
pub fn read<L: Loader + Send>(
    store: &Store,
    logs: &[CoordinatorLog],
    new_loader: impl Fn() -> L + Sync,
) -> Vec<(LoadedPartition, L)> {
    let read_one = |log| {
        let mut loader = new_loader();
        (load(store, log, &mut loader), loader)
    };
    logs.par_iter().with_max_len(1).map(read_one).collect()
}

pub fn load(store: &Store, log: &CoordinatorLog, loader: &mut impl Loader) -> LoadedPartition {
    let partition_dir = &log.partition_dir;
    let mut loaded = LoadedPartition {
        partition: partition_dir.name.partition.partition,
        path: partition_dir.path.clone(),
        caveats: log.caveats.clone(),
        ..LoadedPartition::default()
    };
    // A failing disk may refuse bytes that it gave a moment ago.
    let was_readable = !log.caveats.has(Severity::Error);
    let walked = Log::open(store, partition_dir).walk(Offset::ZERO, |path, walker, item| {
        match item {
            Item::Batch(batch) => loaded.take(path, walker, &batch, loader),
            Item::Damage(damage) if was_readable && !damage.is_certain() => {
                loaded.caveats.add(Severity::Error, Code::BatchUnreadable, path, damage)
            }
            Item::Damage(_) => {}
        }
        if loader.is_done() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    if let Err(error) = walked
        && was_readable
    {
        loaded.caveats.add(Severity::Error, Code::FileUnreadable, &partition_dir.path, error);
    }
    loaded.skip_to(partition_dir.segments.last().map_or(Offset::ZERO, |active| active.base_offset));
    loaded
}

/// The partition of a group or transactional id: Java's `hashCode`, made positive as Kafka does.
pub fn partition_for(id: &str, partition_count: i32) -> Option<i32> {
    let hash = id.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0).checked_rem(partition_count)
}

impl LoadedPartition {
    fn skip_to(&mut self, offset: Offset) {
        if offset > self.end_offset {
            self.note_absent(offset - self.end_offset, offset);
            self.end_offset = offset;
        }
    }

    fn note_absent(&mut self, count: i64, gapless_from: Offset) {
        self.absent_offsets = self.absent_offsets.saturating_add(count as u64);
        (self.gapless_from, self.gapless_since) = (gapless_from, None);
    }

    fn take(&mut self, path: &Path, walker: &mut Walker, batch: &Batch, loader: &mut impl Loader) {
        let header = &batch.header;
        if header.ends_salvaged_gap() {
            let message = format!("A repair removed records up to offset {}", header.last_offset);
            self.caveats.add(Severity::Warning, Code::GapSalvaged, path, message);
        }
        self.skip_to(header.base_offset);
        match header.next_offset() - header.base_offset - i64::from(header.count) {
            ..=0 => self.gapless_since = self.gapless_since.or(Some(header.max_timestamp).filter(|time| time.is_set())),
            absent => self.note_absent(absent, header.next_offset()),
        }
        let parsed = walker.records(batch, |record| {
            if let Err(why) = loader.replay(header, &record) {
                self.skip_record(path, record.offset, &why);
            }
        });
        if let Err(why) = parsed {
            let message = format!("The batch at position {} does not parse: {why}", batch.position);
            self.caveats.add(Severity::Error, Code::BatchPayloadInvalid, path, message);
        }
        self.end_offset = header.next_offset();
        self.last_timestamp = self.last_timestamp.max(Some(header.max_timestamp));
    }

    #[cold]
    fn skip_record(&mut self, path: &Path, offset: Offset, why: &Undecoded) {
        let (severity, code) = match why {
            Undecoded::Malformed(_) => (Severity::Error, Code::BatchPayloadInvalid),
            _ => (Severity::Warning, Code::NotChecked),
        };
        self.caveats.add(severity, code, path, format!("The record at offset {offset} was skipped: {why}"));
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
