//! Collects the selected batches and files of a stopped node, and writes them as an export.

use std::collections::HashMap;
use std::io::Write;
use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use super::hashes::{Hasher, summed_above, summed_below};
use super::manifest::{self, ExportedFile, ExportedPartition, Manifest, PartOfLog};
use super::selection::Selection;
use crate::error::{At, Error, Result};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::format::crc::Checksum;
use crate::format::names::{self, CheckpointKind, FileName, Part, PartitionDirKind};
use crate::format::{Offset, OffsetRange, Position};
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Layout, Node, PartitionPath};
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::store::content::Content;

/// What an export contains.
#[derive(Debug, Default)]
pub struct Written {
    pub partitions: usize,
    pub size_bytes: u64,
    /// By partition directory, the selected offsets that have no intact batch there.
    pub absent: Vec<(PathBuf, Vec<OffsetRange>)>,
}

/// The files of one partition in an export, by name.
#[derive(Default)]
struct Collected {
    files: Vec<(String, Content)>,
    part: Option<PartOfLog>,
}

/// `out_path` names `out` in errors. Nothing is written unless the node has every selected partition.
pub fn write(
    store: &Store,
    node: &Node,
    wanted: &[Selection],
    out: &mut dyn Write,
    out_path: &Path,
) -> Result<Written> {
    let log_dirs: Vec<_> = node.dirs.iter().map(|dir| LogDirScan::read(store, dir)).collect();
    let replicas = find(&log_dirs, wanted)?;
    let mut written = Written { partitions: wanted.len(), ..Written::default() };
    let mut put = |bytes: &[u8]| {
        written.size_bytes += bytes.len() as u64;
        out.write_all(bytes).at(out_path)
    };
    put(&manifest::head())?;
    let mut partitions = Vec::new();
    for (selection, (log_dir, at)) in wanted.iter().zip(replicas) {
        let collected = collect(store, at, selection.offsets.as_ref())?;
        let mut files = Vec::new();
        for (name, content) in collected.files {
            let mut crc = Checksum::Castagnoli.digest();
            store.each_block(&content, |_, block| {
                crc.update(block);
                put(block)
            })?;
            files.push(ExportedFile { name, size_bytes: content.size_bytes(), crc32c: crc.finalize() as u32 });
        }
        let absent = collected.part.as_ref().map(|part| part.absent.clone()).filter(|absent| !absent.is_empty());
        written.absent.extend(absent.map(|absent| (at.path.clone(), absent)));
        let entry = |kind: CheckpointKind| Some((kind.file_name().to_owned(), log_dir.loaded(kind, &at.name)?));
        partitions.push(ExportedPartition {
            topic: selection.name.topic.clone(),
            partition: selection.name.partition,
            part: collected.part,
            checkpoints: CheckpointKind::ALL.into_iter().filter_map(entry).collect(),
            files,
        });
    }
    let manifest = Manifest { node_id: node.id(), cluster_id: node.cluster_id().map(str::to_owned), partitions };
    put(&manifest.encode().at(out_path)?)?;
    Ok(written)
}

fn find<'a>(log_dirs: &'a [LogDirScan], wanted: &[Selection]) -> Result<Vec<(&'a LogDirScan, &'a PartitionPath)>> {
    if let Some(live) = log_dirs.iter().find(|log_dir| log_dir.is_live) {
        return Err(Error::at(&live.dir.path, "a broker is running here. Stop it, and save its digest again"));
    }
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    for log_dir in log_dirs {
        let is_replica = |at: &&PartitionPath| {
            at.name.kind == PartitionDirKind::Live && at.layout == Layout::Broker && at.only_file.is_none()
        };
        for at in log_dir.dir.partition_dirs.iter().filter(is_replica) {
            by_name.entry(&at.name.partition).or_default().push((log_dir, at));
        }
    }
    let only = |Selection { name, .. }: &Selection| match by_name.get(name).map(Vec::as_slice) {
        Some([only]) => Ok(*only),
        Some([_, (_, second), ..]) => Err(Error::at(&second.path, "this node has the partition twice")),
        _ => Err(Error::new(format!("these directories have no {name}. Is this the node that the plan names?"))),
    };
    wanted.iter().map(only).collect()
}

fn collect(store: &Store, at: &PartitionPath, offsets: Option<&OffsetSet>) -> Result<Collected> {
    let dir = PartitionDir::read(store, at).at(&at.path)?;
    let mut collected =
        offsets.map_or(Ok(Collected::default()), |offsets| batches(&Log::open(store, &dir), offsets))?;
    let small = [(names::PARTITION_METADATA, FileName::PartitionMetadata), (names::EPOCHS, FileName::Epochs)];
    let small = small.into_iter().filter(|(_, kind)| dir.has(*kind));
    let mut copied: Vec<_> = small.map(|(name, _)| (name.to_owned(), dir.path.join(name))).collect();
    if offsets.is_none() {
        copied.extend(log_files(&dir));
    }
    for (name, path) in copied {
        collected.files.push((name, store.content(&path).at(&path)?));
    }
    Ok(collected)
}

/// The offset and time indexes are left out, since a repair builds them from the batches.
fn log_files(dir: &PartitionDir) -> Vec<(String, PathBuf)> {
    let mut files = Vec::new();
    for segment in &dir.segments {
        let parts = segment.parts().filter(|part| matches!(part, Part::Log | Part::TxnIndex));
        files.extend(parts.map(|part| (part.file_name(segment.base_offset), dir.path_of(segment, part))));
    }
    let producer_snapshots = dir.producer_snapshots.iter().map(|offset| dir.numbered(*offset, Part::ProducerSnapshot));
    let snapshots = producer_snapshots.chain(dir.metadata_snapshots.iter().map(|id| dir.metadata_snapshot_path(*id)));
    files.extend(snapshots.filter_map(|path| Some((path.file_name()?.to_str()?.to_owned(), path))));
    files
}

/// The intact batches of `offsets`, and the batch on each side, by which a repair proves that both logs have one
/// history. Batches that adjoin on disk form one segment.
fn batches(log: &Log, offsets: &OffsetSet) -> Result<Collected> {
    let widened: OffsetSet = offsets.iter().map(|range| range.start - 1..range.end + 1).collect();
    let Some(span) = widened.iter().reduce(|first, last| first.start..last.end) else {
        return Ok(Collected::default());
    };
    let log_end = end_offset(log)?;
    let mut summed = summed_below(span.start, log_end)..summed_above(span.end, log_end);
    let (mut hasher, mut left_out_sum, mut runs) = (Hasher::default(), 0u64, Vec::<Run>::new());
    log.walk(summed.start, |path, walker, item| {
        let Item::Batch(batch) = item else { return Continue(()) };
        let (header, hash) = (&batch.header, hasher.hash(walker, &batch));
        let Some(hash) = hash.filter(|_| header.last_offset >= summed.start) else { return Continue(()) };
        if batch.stored.is_none() && widened.overlaps(&header.offsets()) {
            summed.end = summed.end.max(summed_above(header.next_offset(), log_end));
            match runs.last_mut().filter(|run| run.bytes.end == batch.position && run.path == path) {
                Some(run) => (run.bytes.end, run.offsets.end) = (batch.end(), header.next_offset()),
                None => runs.push(Run {
                    path: path.to_owned(),
                    bytes: batch.position..batch.end(),
                    offsets: header.offsets(),
                }),
            }
        } else if header.last_offset < summed.end {
            left_out_sum = left_out_sum.wrapping_add(hash);
        } else {
            return Break(());
        }
        Continue(())
    })?;
    let segment = |run: &Run| (Part::Log.file_name(run.offsets.start), Content::stored(&run.path, run.bytes.clone()));
    let absent = offsets.without(&runs.iter().map(|run| run.offsets.clone()).collect());
    let part = PartOfLog { selected: offsets.iter().collect(), absent: absent.iter().collect(), summed, left_out_sum };
    Ok(Collected { files: runs.iter().map(segment).collect(), part: Some(part) })
}

/// Batches that adjoin in one segment.
struct Run {
    path: PathBuf,
    bytes: std::ops::Range<Position>,
    offsets: OffsetRange,
}

fn end_offset(log: &Log) -> Result<Offset> {
    let mut end = log.partition_dir.segments.last().map_or(Offset::ZERO, |last| last.base_offset);
    log.walk(Offset::MAX, |_, _, item| {
        if let Item::Batch(batch) = item {
            end = end.max(batch.header.next_offset());
        }
        Continue(())
    })?;
    Ok(end)
}
