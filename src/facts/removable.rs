//! What can be removed from a full disk without losing anything that the broker would keep.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::partition::PartitionFacts;
use super::quorum::Quorum;
use crate::format::Offset;
use crate::format::index::TimeEntry;
use crate::format::names::{FileName, Part, PartitionDirKind, Stage, TopicPartition};
use crate::store::Store;

#[derive(Default)]
pub struct Removable {
    /// Files and directories, with the bytes and the inodes that each frees. The largest is first.
    pub paths: Vec<(PathBuf, u64, u64)>,
    /// The zeros in indexes that were copied without their sparse holes.
    pub padding_bytes: u64,
    /// In `-stray` directories, which may have the only copy of their records.
    pub stray_bytes: u64,
}

impl Removable {
    /// `absent` are assigned to the node and have no live directory, so an old one may be all that is left of them.
    pub(super) fn of<'a>(
        store: &Store,
        partitions: impl Iterator<Item = &'a PartitionFacts>,
        absent: &HashSet<&TopicPartition>,
        quorum: Option<&Quorum>,
        block_bytes: u64,
    ) -> Self {
        let mut found = Self::default();
        for facts in partitions {
            match facts.name().kind {
                PartitionDirKind::Delete if !absent.contains(&facts.name().partition) => {
                    let (bytes, inodes) = in_directory(store, facts.path());
                    found.paths.push((facts.path().to_owned(), bytes, inodes));
                }
                PartitionDirKind::Stray => found.stray_bytes += in_directory(store, facts.path()).0,
                PartitionDirKind::Live => {
                    let files = leftovers(facts).chain(older_snapshots(facts, quorum));
                    found.paths.extend(files.map(|path| (path.clone(), store.freed_bytes(&path), 1)));
                    found.padding_bytes += padding_bytes(store, facts, block_bytes);
                }
                _ => {}
            }
        }
        found.paths.sort_by_key(|(_, bytes, _)| std::cmp::Reverse(*bytes));
        found
    }
}

fn in_directory(store: &Store, directory: &Path) -> (u64, u64) {
    let entries = store.list(directory).unwrap_or_default();
    (entries.iter().map(|entry| store.freed_bytes(&directory.join(&entry.name))).sum(), entries.len() as u64 + 1)
}

/// The loader deletes these first. Beside a `.swap`, a `.cleaned` file is what tells it that the swap is incomplete.
/// And where the log has lost records, such a file may still have them.
fn leftovers(facts: &PartitionFacts) -> impl Iterator<Item = PathBuf> {
    let others = &facts.scan.partition_dir.others;
    let has_swap = others.iter().any(|(_, name)| matches!(name, FileName::Numbered { stage: Stage::Swap, .. }));
    let is_damaged = facts.losses.has_missing_offsets() || facts.scan.has_unknown_bytes() || facts.scan.has_holes();
    let is_left = |kind: &FileName| {
        matches!(kind, FileName::Discarded | FileName::Numbered { stage: Stage::Cleaned | Stage::Deleted, .. })
    };
    let names = others.iter().filter(move |(_, kind)| !has_swap && !is_damaged && is_left(kind));
    names.map(|(name, _)| facts.path().join(name))
}

/// Only the newest is loaded. The one at offset 0 is what `kafka-storage format` wrote.
fn older_snapshots(facts: &PartitionFacts, quorum: Option<&Quorum>) -> Vec<PathBuf> {
    let directory = &facts.scan.partition_dir;
    let Some(((newest, file), quorum)) = facts.scan.metadata_snapshots.last().zip(quorum) else { return Vec::new() };
    let spare = quorum.spare_snapshots.iter().filter(|id| *id < newest && id.end_offset > Offset::ZERO);
    spare.filter(|_| file.get() == Some(&None)).map(|id| directory.metadata_snapshot_path(*id)).collect()
}

fn padding_bytes(store: &Store, facts: &PartitionFacts, block_bytes: u64) -> u64 {
    let mut bytes = 0;
    for segment in &facts.scan.segments {
        let entries = facts.config.most_index_entries(segment.size_bytes);
        let used_bytes = (entries * TimeEntry::BYTES as u64).next_multiple_of(block_bytes);
        for (part, index) in [(Part::OffsetIndex, &segment.offset_index), (Part::TimeIndex, &segment.time_index)] {
            if index.get().is_some_and(|index| index.is_padded) {
                bytes += store.freed_bytes(&facts.path_of(segment, part)).saturating_sub(used_bytes);
            }
        }
    }
    bytes
}
