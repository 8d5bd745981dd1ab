//! Verifies an export against its node's digest, and shows it as a log directory.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow::Continue;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::hashes::{Hasher, sum_between};
use super::manifest::{ExportedPartition, Manifest, damaged};
use crate::error::{At, Error, Result};
use crate::facts::cluster::node::NodeSummary;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::summary::ReplicaSummary;
use crate::format::checkpoint::{Offsets, encode_offsets};
use crate::format::crc::Checksum;
use crate::format::names::{self, CheckpointKind, FileName, PartitionDirName, Stage as FileStage, TopicPartition};
use crate::format::{Offset, Position, identity};
use crate::scan::given::{LogDir, Node, PartitionPath};
use crate::scan::log::Log;
use crate::scan::metadata_snapshot;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::store::edit::{Edit, Stage};
use crate::sys::path::Shown;

/// A verified export.
#[derive(Clone, Debug)]
pub struct Export {
    /// In place of the export, it shows a log directory whose files are ranges of the export.
    pub store: Store,
    pub node: Node,
    /// The one that it was verified against.
    pub digest: PathBuf,
    pub partitions: HashMap<TopicPartition, Exported>,
}

/// What an export has of one partition.
#[derive(Clone, Debug)]
pub struct Exported {
    /// `None` for the complete log.
    pub selected: Option<OffsetSet>,
    /// Those of the selected offsets that have no intact batch on its node.
    pub absent: OffsetSet,
}

impl Export {
    /// One of `digests` must be of the node that wrote it, as that node was then.
    pub fn open<'a>(store: &Store, path: &Path, digests: impl Iterator<Item = &'a NodeSummary>) -> Result<Self> {
        let (manifest, files) = Manifest::read(&store.open(path).at(path)?).at(path)?;
        let digest = digest_of(&manifest, digests).at(path)?;
        let store = show(store, path, &manifest, files.start)?;
        let summaries: HashMap<_, _> = digest.replicas.iter().map(|it| (&it.summary.name, &it.summary)).collect();
        manifest.partitions.par_iter().try_for_each(|partition| {
            let name = partition.name();
            let at = PartitionDirName::live(name.clone());
            let at = PartitionPath::new(path.join(name.to_string()), at, None);
            verify_crcs(&store, path, &at.path, partition)?;
            let difference = match summaries.get(&name) {
                Some(summary) => difference(&store, &at, partition, summary)?,
                None => Some("the digest does not list it"),
            };
            let Some(difference) = difference else { return Ok(()) };
            let advice = "If that node has changed, save its digest again, and export what the new plan asks for";
            Err(Error::at(path, format!("{name} does not agree with {}: {difference}. {advice}", digest.name.shown())))
        })?;
        let exported = |partition: &ExportedPartition| Exported {
            selected: partition.part.as_ref().map(|part| part.selected.iter().cloned().collect()),
            absent: partition.part.iter().flat_map(|part| part.absent.clone()).collect(),
        };
        let partitions = manifest.partitions.iter().map(|partition| (partition.name(), exported(partition))).collect();
        let node = Node { dirs: vec![LogDir::read(&store, path).at(path)?], config: None };
        Ok(Self { store, node, digest: digest.name.clone(), partitions })
    }
}

fn digest_of<'a>(
    manifest: &Manifest,
    digests: impl Iterator<Item = &'a NodeSummary>,
) -> std::result::Result<&'a NodeSummary, String> {
    let node = manifest.node_id.map_or("a node without an id".to_owned(), |id| format!("node {id}"));
    let cluster = |id: &Option<String>| id.as_ref().map_or("no cluster".to_owned(), |id| format!("cluster {id}"));
    let of_node: Vec<_> = digests.filter(|digest| digest.node_id == manifest.node_id).collect();
    of_node.iter().copied().find(|digest| digest.cluster_id == manifest.cluster_id).ok_or_else(|| {
        match of_node.first() {
            Some(other) => format!(
                "it is from {}, but {} is from {}",
                cluster(&manifest.cluster_id),
                other.name.shown(),
                cluster(&other.cluster_id)
            ),
            None => format!("it is from {node}, whose digest is needed to verify it. Give that too"),
        }
    })
}

fn show(disk: &Store, path: &Path, manifest: &Manifest, mut position: Position) -> Result<Store> {
    let mut edits = vec![Edit::Remove(path.to_owned()), Edit::CreateDirectory(path.to_owned())];
    let export = disk.content(path).at(path)?;
    let mut checkpoints = BTreeMap::from(CheckpointKind::ALL.map(|kind| (kind, Offsets::new())));
    for partition in &manifest.partitions {
        let name = partition.name().to_string();
        if partition.topic.is_empty() || partition.topic.contains(std::path::is_separator) || partition.partition < 0 {
            return Err(Error::at(path, damaged(format!("{name} is not a partition's name"))));
        }
        edits.push(Edit::CreateDirectory(path.join(&name)));
        for file in &partition.files {
            if !is_exported(&file.name) {
                return Err(Error::at(path, damaged(format!("{} is not the name of a log's file", file.name))));
            }
            let content = export.within(position..position + file.size_bytes).collect();
            position += file.size_bytes;
            edits.push(Edit::Write { path: path.join(&name).join(&file.name), content });
        }
        for (kind, entries) in &mut checkpoints {
            entries.extend(partition.checkpoints.get(kind.file_name()).map(|at| (partition.name(), *at)));
        }
    }
    for (kind, entries) in checkpoints {
        edits.push(Edit::Write { path: path.join(kind.file_name()), content: encode_offsets(&entries).into() });
    }
    let mut store = Store::default();
    (store.pacing, store.archives) = (disk.pacing.clone(), disk.archives.clone());
    edits.into_iter().try_for_each(|edit| store.plan(Stage::Logs, edit)).map_err(damaged).at(path)?;
    Ok(store)
}

/// None of these names can lead out of its directory.
fn is_exported(name: &str) -> bool {
    matches!(
        FileName::parse(name),
        FileName::Numbered { stage: FileStage::Current, .. }
            | FileName::MetadataSnapshot(_)
            | FileName::Epochs
            | FileName::PartitionMetadata
    )
}

fn verify_crcs(store: &Store, export: &Path, directory: &Path, partition: &ExportedPartition) -> Result<()> {
    for file in &partition.files {
        let mut crc = Checksum::Castagnoli.digest();
        store.each_block(&store.content(&directory.join(&file.name)).at(export)?, |_, block| {
            crc.update(block);
            Ok(())
        })?;
        if crc.finalize() as u32 != file.crc32c {
            return Err(Error::at(export, damaged(format!("{}/{} fails its CRC", partition.name(), file.name))));
        }
    }
    Ok(())
}

/// How the exported partition contradicts its digest, if it does.
fn difference(
    store: &Store,
    at: &PartitionPath,
    exported: &ExportedPartition,
    summary: &ReplicaSummary,
) -> Result<Option<&'static str>> {
    let topic_id_file = store.read(&at.path.join(names::PARTITION_METADATA)).unwrap_or_default();
    if identity::parse_topic_id(&topic_id_file).ok() != summary.topic_id {
        return Ok(Some("its topic id differs"));
    }
    let dir = PartitionDir::read(store, at).at(&at.path)?;
    let (summed, mut sum) = match &exported.part {
        Some(part) => (part.summed.clone(), part.left_out_sum),
        None => (Offset::MIN..Offset::MAX, 0),
    };
    let (mut hasher, mut is_inside, mut is_damaged) = (Hasher::default(), true, false);
    Log::open(store, &dir).walk(Offset::ZERO, |_, walker, item| {
        match item {
            Item::Batch(batch) => {
                sum = sum.wrapping_add(hasher.hash(walker, &batch).unwrap_or_default());
                is_inside &=
                    summed.contains(&batch.header.last_offset) && batch.header.last_offset < summary.offsets.end;
                is_damaged |= batch.stored.is_some();
            }
            Item::Damage(_) => is_damaged = true,
        }
        Continue(())
    })?;
    let is_valid = |id: names::SnapshotId| {
        let file = store.open(&dir.metadata_snapshot_path(id));
        file.is_ok_and(|file| metadata_snapshot::read(&file, |_, _| Ok(())).is_ok())
    };
    let is_complete = exported.part.is_none();
    Ok(match () {
        // A complete log is exported as it is, with any damage that the digest shows.
        () if is_damaged && !is_complete => Some("a batch is damaged"),
        () if !is_inside => Some("it has offsets that the digest does not cover"),
        () if sum_between(&summary.sums, summed.start, summed.end) != Some(sum) => Some("its batches differ"),
        () if is_complete && !summary.snapshot.is_none_or(is_valid) => Some("its snapshot is absent or damaged"),
        () => None,
    })
}
