//! Chooses a slice's partitions, and writes the node around them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::Glob;
use rayon::prelude::*;

use super::metadata::{self, DIRECTORY_IDS_LEVEL, SNAPSHOT, Snapshot, Topic};
use super::partition::{self, Sliced};
use crate::error::{At, Error, Result};
use crate::extract::places::Places;
use crate::extract::scrub::alias::{self, derived_id};
use crate::extract::scrub::names::{NameKind, Names};
use crate::facts::metadata::Metadata;
use crate::facts::options::{Extent, Options};
use crate::facts::partition::PartitionFacts;
use crate::format::checkpoint::encode_offsets;
use crate::format::identity::{MetaProperties, encode_topic_id};
use crate::format::index::DEFAULT_INTERVAL_BYTES;
use crate::format::names::{self, CheckpointKind, PartitionDirKind, is_legal_topic};
use crate::format::quorum_state::QuorumState;
use crate::format::release::{Release, Releases};
use crate::format::uuid::Uuid;
use crate::format::{Offset, OffsetRange, properties};
use crate::output::OutDir;
use crate::output::log_writer::LogWriter;
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Node, PartitionPath};
use crate::store::Store;
use crate::sys::path::Shown;
use crate::words;

/// In the output.
pub const SETTINGS_FILE: &str = "server.properties";
/// Of one topic. Each gets a directory, so a wrong name must not ask for millions.
const MOST_PARTITIONS: i32 = 100_000;

pub struct Selection<'a> {
    /// Empty for all.
    pub topics: &'a [Glob],
    pub offsets: Option<OffsetRange>,
}

pub struct Slice {
    pub node_id: i32,
    /// The first release that supports its `metadata.version`.
    pub earliest_release: Release,
    pub partitions: Vec<Sliced>,
}

/// What the slice's node is called. An id that the source lacks is derived, so the same source gives the same slice.
struct Identity {
    cluster_id: String,
    node_id: i32,
    level: i16,
    is_scrubbed: bool,
}

pub fn write(
    store: &Store,
    node: &Node,
    selection: &Selection,
    places: &Places,
    output: &OutDir,
    names: Option<&Names>,
) -> Result<Slice> {
    let scans = Vec::from_iter(node.dirs.iter().map(|dir| LogDirScan::read(store, dir)));
    let source = Metadata::read(store, node, &scans);
    let scans = Vec::from_iter(scans.into_iter().map(Arc::new));
    let slice_of = |(log_dir, at): (&Arc<LogDirScan>, &PartitionPath)| {
        // Where the checkpoint is lost, only all of the log shows which records DeleteRecords removed.
        let is_start_known =
            log_dir.checkpoint(CheckpointKind::LogStart).get().is_some_and(|it| it.rejection.is_none() && !it.is_blank);
        let read = |extent| {
            let options = Options { extent, ..Options::default() };
            PartitionFacts::read(store, log_dir, &at.with_all_files(), &source, &options)
        };
        // Likewise, only all of it tells a loss from the work of the cleaner or of retention.
        let facts = is_start_known
            .then(|| read(Extent::End))
            .filter(|facts| !facts.may_be_compacted && facts.losses.head.is_none())
            .unwrap_or_else(|| read(Extent::Everything));
        // A coordinator cannot load a part of its log.
        let wanted = selection.offsets.clone().filter(|_| !is_internal(at)).unwrap_or(Offset::ZERO..Offset::MAX);
        let path = places.target_of(&log_dir.dir.path).join(at.name.partition.to_string());
        partition::write(store, &facts, &wanted, output, &path, names)
    };
    let partitions: Vec<_> = selection.partitions(&scans)?.into_par_iter().map(slice_of).collect::<Result<_>>()?;
    if let Some(offsets) = selection.offsets.as_ref().filter(|_| partitions.iter().all(Sliced::is_empty)) {
        let range = words::offsets(&(offsets.start.max(Offset::ZERO)..offsets.end));
        return Err(Error::new(format!("no partition has a batch at {range}. `kafsck offsets` shows what each has")));
    }

    let metadata_dir = node.dirs.iter().find(|dir| dir.metadata_log().is_some()).unwrap_or(&node.dirs[0]);
    let metadata_dir = places.target_of(&metadata_dir.path);
    let is_for_data = |scan: &&Arc<LogDirScan>| {
        scan.has_checkpoints() || !matches!(&scan.dir.partition_dirs[..], [only] if only.name.is_metadata_log())
    };
    let mut data_dirs = Vec::from_iter(scans.iter().filter(is_for_data).map(|scan| places.target_of(&scan.dir.path)));
    data_dirs.dedup();
    let identity = Identity {
        cluster_id: match node.cluster_id().filter(|id| !id.is_empty()) {
            Some(id) if names.is_none() => id.to_owned(),
            id => alias::cluster_id(id.unwrap_or("cluster")),
        },
        is_scrubbed: names.is_some(),
        node_id: node.id().filter(|id| *id >= 0).unwrap_or(1),
        level: metadata::level(&source, data_dirs.len()),
    };
    identity.write_log_dirs(node, places, output)?;
    data_dirs.iter().try_for_each(|dir| write_checkpoints(output, dir, &partitions))?;
    identity.write_metadata(&source, &partitions, output, &metadata_dir)?;
    output.write(Path::new(SETTINGS_FILE), identity.settings(&data_dirs, &metadata_dir).as_bytes())?;
    if let Some(names) = names {
        partitions.iter().for_each(|sliced| names.note(NameKind::Topic, &sliced.name.topic));
        places.log_dirs().iter().for_each(|dir| names.note(NameKind::Directory, &dir.shown()));
    }
    Ok(Slice { node_id: identity.node_id, earliest_release: Releases::supporting(identity.level).earliest, partitions })
}

impl Selection<'_> {
    /// Kafka's own topics have records about every topic, so only a pattern that starts as they do selects them.
    fn partitions<'a>(&self, log_dirs: &'a [Arc<LogDirScan>]) -> Result<Vec<(&'a Arc<LogDirScan>, &'a PartitionPath)>> {
        let matchers = Vec::from_iter(self.topics.iter().map(Glob::compile_matcher));
        let is_selected = |at: &PartitionPath| {
            let name = &at.name.partition;
            let mut usable = matchers.iter().filter(|it| !is_internal(at) || it.glob().glob().starts_with("__"));
            (matchers.is_empty() && !is_internal(at))
                || usable.any(|matcher| matcher.is_match(&name.topic) || matcher.is_match(name.to_string()))
        };
        let (mut selected, mut paths) = (Vec::new(), HashMap::new());
        for log_dir in log_dirs {
            let is_current = |at: &&PartitionPath| at.name.kind == PartitionDirKind::Live && !at.name.is_metadata_log();
            for at in log_dir.dir.partition_dirs.iter().filter(is_current).filter(|at| is_selected(at)) {
                let name = &at.name.partition;
                if !is_legal_topic(&name.topic) || !(0..MOST_PARTITIONS).contains(&name.partition) {
                    return Err(Error::at(&at.path, "a slice is of directories that are named TOPIC-PARTITION"));
                }
                if let Some(other) = paths.insert(name, &at.path) {
                    return Err(Error::at(&at.path, format!("{} is the same partition. Name only one", other.shown())));
                }
                selected.push((log_dir, at));
            }
        }
        if selected.is_empty() {
            let rule = "Kafka's own topics need a --topic that starts with __, and the metadata log needs --scrub";
            return Err(Error::new(format!("no current partition is selected. {rule}")));
        }
        Ok(selected)
    }
}

impl Identity {
    fn kept(&self, id: Uuid) -> Uuid {
        if self.is_scrubbed { alias::id(id) } else { id }
    }

    fn write_log_dirs(&self, node: &Node, places: &Places, output: &OutDir) -> Result<()> {
        let (mut paths, mut ids) = (HashSet::new(), HashSet::new());
        for dir in &node.dirs {
            let path = places.target_of(&dir.path);
            if !paths.insert(path.clone()) {
                continue;
            }
            let own_id = dir.meta().and_then(|meta| meta.directory_id).filter(|id| ids.insert(*id));
            let new_id = || derived_id(&format!("{} directory {}", self.cluster_id, path.shown()));
            let meta = MetaProperties {
                version: 1,
                cluster_id: Some(self.cluster_id.clone()),
                node_id: Some(self.node_id),
                directory_id: own_id
                    .map(|id| self.kept(id))
                    .or_else(|| (self.level >= DIRECTORY_IDS_LEVEL).then(new_id)),
            };
            output.create_directory(&path)?;
            output.write(&path.join(names::META_PROPERTIES), &meta.encode())?;
        }
        Ok(())
    }

    /// Gives each partition its topic's id. Keys are hashed by the number of partitions, so those that are not selected
    /// are written empty.
    fn write_topics(
        &self,
        source: &Metadata,
        partitions: &[Sliced],
        output: &OutDir,
    ) -> Result<BTreeMap<String, Topic>> {
        let mut by_topic: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for sliced in partitions {
            by_topic.entry(&sliced.name.topic).or_default().insert(sliced.name.partition, sliced);
        }
        let write_topic = |(name, selected): (&String, BTreeMap<i32, &Sliced>)| {
            let image = source.image().known().copied();
            let id =
                image.and_then(|image| image.topic_id(name)).or_else(|| selected.values().find_map(|it| it.topic_id));
            let id = id.map_or_else(|| derived_id(&format!("{} topic {name}", self.cluster_id)), |id| self.kept(id));
            let in_metadata = image.and_then(|image| image.topic(name)).into_iter().flat_map(|it| it.partitions.keys());
            let last = in_metadata.chain(selected.keys()).filter(|number| **number < MOST_PARTITIONS).max();
            let partition_count = last.map_or(0, |last| last + 1);
            let beside = selected.values().next().map_or(Path::new(""), |sliced| &sliced.path);
            for number in 0..partition_count {
                let path = match selected.get(&number) {
                    Some(sliced) => sliced.path.clone(),
                    None => {
                        let path = beside.with_file_name(format!("{name}-{number}"));
                        LogWriter::create(output, &path, DEFAULT_INTERVAL_BYTES)?.finish(Offset::ZERO)?;
                        path
                    }
                };
                output.write(&path.join(names::PARTITION_METADATA), &encode_topic_id(id))?;
            }
            let epochs = selected.iter().map(|(number, sliced)| (*number, sliced.last_epoch)).collect();
            Ok((name.clone(), Topic { id, partition_count, epochs }))
        };
        by_topic.into_iter().map(write_topic).collect()
    }

    fn write_metadata(&self, source: &Metadata, partitions: &[Sliced], output: &OutDir, log_dir: &Path) -> Result<()> {
        let topics = self.write_topics(source, partitions, output)?;
        let highest_producer_id = partitions.iter().filter_map(|sliced| sliced.highest_producer_id).max();
        let snapshot =
            Snapshot { source, node_id: self.node_id, level: self.level, topics: &topics, highest_producer_id };
        let quorum_state = QuorumState::unattached(SNAPSHOT.epoch, Some(&[self.node_id]));
        let directory = log_dir.join(format!("{}-0", names::METADATA_TOPIC));
        output.create_directory(&directory)?;
        output.write(&directory.join(SNAPSHOT.file_name()), &snapshot.encode().at(&directory)?)?;
        output.write(&directory.join(names::PARTITION_METADATA), &encode_topic_id(Uuid::METADATA_TOPIC))?;
        output.write(&directory.join(names::QUORUM_STATE), &quorum_state.encode())
    }

    /// The paths are relative, so that the output can be moved.
    fn settings(&self, data_dirs: &[PathBuf], metadata_dir: &Path) -> String {
        let escaped = |path: &Path| properties::escape(&path.shown());
        let data_dirs = Vec::from_iter(data_dirs.iter().map(|dir| escaped(dir))).join(",");
        let (id, metadata_dir) = (self.node_id, escaped(metadata_dir));
        format!(
            "# Start the broker in this directory. It changes the files, so use a copy.\n\
             process.roles=broker,controller\n\
             node.id={id}\n\
             log.dirs={data_dirs}\n\
             metadata.log.dir={metadata_dir}\n\
             listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093\n\
             controller.listener.names=CONTROLLER\n\
             controller.quorum.voters={id}@localhost:9093\n\
             offsets.topic.replication.factor=1\n\
             transaction.state.log.replication.factor=1\n\
             transaction.state.log.min.isr=1\n\
             share.coordinator.state.topic.replication.factor=1\n\
             share.coordinator.state.topic.min.isr=1\n"
        )
    }
}

fn write_checkpoints(output: &OutDir, log_dir: &Path, partitions: &[Sliced]) -> Result<()> {
    for kind in CheckpointKind::ALL {
        // A log starts at its first segment. The cleaner's entry tells `check` that the gaps are compaction's.
        let is_listed = |sliced: &&Sliced| match kind {
            _ if sliced.path.parent() != Some(log_dir) => false,
            CheckpointKind::LogStart => false,
            CheckpointKind::Cleaner => sliced.is_compacted,
            CheckpointKind::RecoveryPoint | CheckpointKind::HighWatermark => true,
        };
        let entries = partitions.iter().filter(is_listed).map(|sliced| (sliced.name.clone(), sliced.log_end_offset));
        output.write(&log_dir.join(kind.file_name()), &encode_offsets(&entries.collect()))?;
    }
    output.write(&log_dir.join(names::CLEAN_SHUTDOWN_FILE), &[])
}

fn is_internal(at: &PartitionPath) -> bool {
    names::INTERNAL_TOPICS.contains(&at.name.partition.topic.as_str())
}
