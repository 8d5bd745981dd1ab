//! What a broker does with all of a node's files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::batch;
use crate::consumer::Consumed;
use crate::disk::Disk;
use crate::log::{Log, Settings};
use crate::text::{self, Thrown};

pub const CLEAN_SHUTDOWN_FILE: &str = ".kafka_cleanshutdown";
pub const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
pub const HIGH_WATERMARKS: &str = "replication-offset-checkpoint";
pub const LOG_STARTS: &str = "log-start-offset-checkpoint";
pub const CLEANER_OFFSETS: &str = "cleaner-offset-checkpoint";
pub const EPOCHS: &str = "leader-epoch-checkpoint";
pub const PARTITION_METADATA: &str = "partition.metadata";
pub const METADATA_LOG: &str = "__cluster_metadata-0";

/// One partition directory, and what loading it gives.
pub struct Partition {
    pub files: Disk,
    settings: Settings,
    pub loaded: Result<Log, Thrown>,
}

/// A node's files, and its next start.
pub struct Node {
    pub disk: Disk,
    /// By directory, such as `d1/orders-0`.
    pub partitions: BTreeMap<String, Arc<Partition>>,
    pub failure: Option<String>,
    pub offline: BTreeSet<String>,
}

/// The log directory and the partition's name.
pub fn split(directory: &str) -> (&str, &str) {
    directory.split_once('/').unwrap()
}

pub fn is_compacted(name: &str) -> bool {
    ["__consumer", "__transaction", "accounts", "compacted", "changelog"].iter().any(|word| name.contains(word))
}

pub fn is_tiered(name: &str) -> bool {
    name.starts_with("archive")
}

/// Whether the recording's metadata has a `ConfigRecord` that sets the topic's `retention.ms` to -1.
fn is_kept_for_ever(recorded: &Disk, name: &str) -> bool {
    let fields = format!("{}\x0dretention.ms\x03-1", name.rsplit_once('-').unwrap().0);
    let mut files = recorded.0.keys().filter(|path| path.contains(METADATA_LOG) && path.ends_with(".log"));
    files.any(|path| memchr::memmem::find(recorded.bytes(path).unwrap(), fields.as_bytes()).is_some())
}

impl Node {
    /// Partitions that are as they were in `earlier` are not loaded again. `recorded` has the true topic ids.
    pub fn start(disk: Disk, recorded: &Disk, earlier: Option<&Self>) -> Self {
        let mut node = Self { disk, partitions: BTreeMap::new(), failure: None, offline: BTreeSet::new() };
        // The future, stray and deleted directories end in no number. No trial damages them.
        let is_live = |path: &&str| path.contains('/') && path.ends_with(|last: char| last.is_ascii_digit());
        let directories: Vec<_> = recorded.directories().into_iter().filter(is_live).collect();
        let metadata_dir = directories.iter().find(|path| path.ends_with(METADATA_LOG)).map(|path| split(path).0);
        let log_dirs: BTreeSet<_> = directories.iter().map(|path| split(path).0).collect();
        for log_dir in &log_dirs {
            let (mut thrown, is_clean) =
                (Vec::new(), node.disk.0.contains_key(&format!("{log_dir}/{CLEAN_SHUTDOWN_FILE}")));
            let [recovery_points, log_starts, ..] = [RECOVERY_POINTS, LOG_STARTS, HIGH_WATERMARKS, CLEANER_OFFSETS]
                .map(|name| {
                    let offsets = text::offsets(name, node.disk.bytes(&format!("{log_dir}/{name}")));
                    // A number that does not parse is only logged. In the high watermarks, it keeps the broker from serving.
                    thrown.extend(
                        offsets
                            .clone()
                            .err()
                            .filter(|error| !matches!(error, Thrown::Fatal(_)) || name == HIGH_WATERMARKS),
                    );
                    offsets.unwrap_or_default()
                });
            for directory in directories.iter().filter(|path| split(path).0 == *log_dir) {
                let (files, name) = (node.disk.below(directory), split(directory).1);
                let settings = Settings {
                    is_clean: is_clean && name != METADATA_LOG,
                    recovery_point: recovery_points.get(name).copied().unwrap_or(0),
                    log_start: log_starts.get(name).copied().unwrap_or(0),
                    has_retention: !name.starts_with("__")
                        && !is_compacted(name)
                        && !is_tiered(name)
                        && !is_kept_for_ever(recorded, name),
                };
                let known = earlier.map(|earlier| &earlier.partitions[*directory]);
                let partition = known.filter(|known| known.settings == settings && known.files == files).cloned();
                let partition = partition.unwrap_or_else(|| {
                    let true_id = metadata_dir.and(recorded.bytes(&format!("{directory}/{PARTITION_METADATA}")));
                    let loaded = load(&files, settings, true_id.filter(|_| name != METADATA_LOG));
                    Arc::new(Partition { files, settings, loaded })
                });
                thrown.extend(partition.loaded.as_ref().err().cloned());
                node.partitions.insert((*directory).to_owned(), partition);
            }
            for error in thrown {
                match error {
                    Thrown::Io(_)
                        if log_dirs.len() > 1 && metadata_dir.is_some_and(|dir| dir != *log_dir && dir != "meta") =>
                    {
                        node.offline.insert((*log_dir).to_owned());
                    }
                    _ => node.failure = Some(format!("{log_dir}: {error:?}")),
                }
            }
        }
        node
    }

    /// `None` if the start fails, or the partition's log directory is offline.
    pub fn log(&self, directory: &str) -> Option<&Log> {
        let is_online = self.failure.is_none() && !self.offline.contains(split(directory).0);
        self.partitions[directory].loaded.as_ref().ok().filter(|_| is_online)
    }

    /// A partition's entry in one of the offset checkpoints.
    pub fn checkpoint(&self, file: &str, directory: &str) -> Option<i64> {
        let (log_dir, name) = split(directory);
        text::offsets(file, self.disk.bytes(&format!("{log_dir}/{file}"))).ok()?.get(name).copied()
    }

    /// Whether the start does something that this model does not follow.
    pub fn is_uncertain(&self) -> bool {
        self.partitions.values().any(|partition| partition.loaded.as_ref().is_ok_and(|log| log.is_split))
    }
}

/// Under KRaft, a directory without its topic's id is renamed to `-stray`, and the partition starts empty.
fn load(files: &Disk, settings: Settings, true_id: Option<&[u8]>) -> Result<Log, Thrown> {
    text::epochs(files.bytes(EPOCHS))?;
    let log = Log::load(files, settings)?;
    let id = files.bytes(PARTITION_METADATA).map(text::topic_id).transpose()?;
    if let Some((_, snapshot)) = files.0.iter().rfind(|(name, _)| name.ends_with(".checkpoint")) {
        let (batches, _) = batch::read(&snapshot.bytes, 0);
        if batches.last().map(|last| last.end()) != Some(snapshot.size)
            || batches.iter().any(|batch| !batch.is_consumable())
        {
            return Err(Thrown::Fatal("the latest metadata snapshot is damaged".to_owned()));
        }
    }
    Ok(if true_id.is_none_or(|true_id| text::topic_id(true_id).ok() == id) { log } else { Log::default() })
}

impl Node {
    /// In the fields of `conformance/java/Probe.java`. The counts are right for uncompacted first batches of magic 2.
    pub fn as_clients_see_it(&self) -> Value {
        let seen = |log: &Log| {
            let [all, committed] = [false, true].map(|read_committed| log.consume(read_committed));
            let records = |consumed: &Consumed| -> i64 {
                let data = consumed.batches.iter().filter(|batch| batch.has_data());
                data.map(|batch| batch.record_count().min(batch.last_offset() + 1 - log.start)).sum()
            };
            let is_readable = all.stopped_at.is_none();
            json!({"start": log.start, "end": log.end, "readable": is_readable, "records": records(&all), "committed_records": records(&committed)})
        };
        let online =
            self.partitions.keys().filter_map(|directory| Some((split(directory).1, seen(self.log(directory)?))));
        let partitions: BTreeMap<_, _> = online.filter(|(name, _)| *name != METADATA_LOG).collect();
        json!({"starts": self.failure.is_none(), "offline_dirs": self.offline, "partitions": partitions})
    }
}
