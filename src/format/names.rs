//! The names of Kafka's directories and files.

use std::ffi::OsStr;
use std::fmt;

use super::uuid::Uuid;
use super::{LeaderEpoch, Offset, java};

pub const META_PROPERTIES: &str = "meta.properties";
pub const LOCK: &str = ".lock";
pub const CLEAN_SHUTDOWN_FILE: &str = ".kafka_cleanshutdown";
pub const BOOTSTRAP: &str = "bootstrap.checkpoint";
pub const REMOTE_INDEX_CACHE: &str = "remote-log-index-cache";
pub const REMOTE_OFFSETS: &str = "_rlmm_committed_offsets";
pub const EPOCHS: &str = "leader-epoch-checkpoint";
pub const PARTITION_METADATA: &str = "partition.metadata";
pub const QUORUM_STATE: &str = "quorum-state";
/// Written by kafsck: present in a log directory from a repair's first change to its last.
pub const UNFINISHED_REPAIR: &str = "kafsck-unfinished";
/// Also kafsck's: an empty directory, present while segments change. A broker exits at a directory that is no partition's.
pub const DO_NOT_START: &str = "kafsck-unfinished-do-not-start";

pub const LONGEST_DIR_NAME: usize = 255;

pub const METADATA_TOPIC: &str = "__cluster_metadata";
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
pub const REMOTE_METADATA_TOPIC: &str = "__remote_log_metadata";
pub const SHARE_STATE_TOPIC: &str = "__share_group_state";
/// The topics whose records Kafka itself defines.
pub const INTERNAL_TOPICS: [&str; 5] =
    [METADATA_TOPIC, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC, REMOTE_METADATA_TOPIC];

/// Each format that Kafka writes. A metadata snapshot is a `Log` too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Log,
    Index,
    Timeindex,
    Txnindex,
    ProducerSnapshot,
    OffsetCheckpoint,
    LeaderEpochs,
    PartitionMetadata,
    MetaProperties,
    QuorumState,
    CleanShutdownFile,
    RemoteOffsets,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct TopicPartition {
    pub topic: String,
    pub partition: i32,
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.partition)
    }
}

/// A log directory's four offset checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckpointKind {
    RecoveryPoint,
    HighWatermark,
    LogStart,
    Cleaner,
}

impl CheckpointKind {
    pub const ALL: [Self; 4] = [Self::RecoveryPoint, Self::HighWatermark, Self::LogStart, Self::Cleaner];

    pub fn file_name(self) -> &'static str {
        match self {
            Self::RecoveryPoint => "recovery-point-offset-checkpoint",
            Self::HighWatermark => "replication-offset-checkpoint",
            Self::LogStart => "log-start-offset-checkpoint",
            Self::Cleaner => "cleaner-offset-checkpoint",
        }
    }

    /// What one entry is called.
    pub fn noun(self) -> &'static str {
        ["recovery point", "high watermark", "log start offset", "cleaner offset"][self as usize]
    }

    pub fn of(file_name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.file_name() == file_name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum PartitionDirKind {
    Live,
    /// Being moved to this log directory.
    Future,
    /// Awaiting removal.
    Delete,
    /// Renamed by the broker, because the metadata does not assign it here.
    Stray,
}

impl PartitionDirKind {
    /// Whether clients will ever read such a directory again.
    pub fn is_in_use(self) -> bool {
        matches!(self, Self::Live | Self::Future)
    }
}

/// A partition directory's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionDirName {
    pub partition: TopicPartition,
    pub kind: PartitionDirKind,
}

impl PartitionDirName {
    pub fn live(partition: TopicPartition) -> Self {
        Self { partition, kind: PartitionDirKind::Live }
    }

    /// Accepts what the broker accepts, which is more than it would create.
    pub fn parse(name: &str) -> Option<Self> {
        let suffixes = [
            ("-future", PartitionDirKind::Future),
            ("-delete", PartitionDirKind::Delete),
            ("-stray", PartitionDirKind::Stray),
        ];
        let (name, kind) =
            match suffixes.into_iter().find_map(|(suffix, kind)| Some((name.strip_suffix(suffix)?, kind))) {
                Some((stem, kind)) => {
                    let (plain, unique) = stem.rsplit_once('.')?;
                    (!unique.is_empty() && !stem.contains(java::is_space)).then_some((plain, kind))?
                }
                None => (name, PartitionDirKind::Live),
            };
        let (topic, partition) = name.rsplit_once('-').filter(|(topic, _)| !topic.is_empty())?;
        Some(Self {
            partition: TopicPartition { topic: topic.to_owned(), partition: java::parse_integer(partition)? },
            kind,
        })
    }

    pub fn is_metadata_log(&self) -> bool {
        self.partition.topic == METADATA_TOPIC
    }

    /// Whether the log directory's checkpoints have entries for this directory.
    pub fn is_checkpointed(&self) -> bool {
        self.kind.is_in_use() && !self.is_metadata_log()
    }
}

/// Whether Kafka would create a topic of this name.
pub fn is_legal_topic(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && ![".", ".."].contains(&name)
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// As the broker names it, with the topic's name cut to fit.
pub fn stray_dir_name(name: &TopicPartition, unique: Uuid) -> String {
    let suffix = format!("-{}.{:032x}-stray", name.partition, u128::from_be_bytes(unique.0));
    format!("{}{suffix}", &name.topic[..name.topic.floor_char_boundary(LONGEST_DIR_NAME - suffix.len())])
}

/// The files that are named for an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Log,
    OffsetIndex,
    TimeIndex,
    TxnIndex,
    ProducerSnapshot,
}

impl Part {
    pub const INDEXES: [Self; 3] = [Self::OffsetIndex, Self::TimeIndex, Self::TxnIndex];
    const ALL: [Self; 5] = [Self::Log, Self::OffsetIndex, Self::TimeIndex, Self::TxnIndex, Self::ProducerSnapshot];

    pub fn suffix(self) -> &'static str {
        [".log", ".index", ".timeindex", ".txnindex", ".snapshot"][self as usize]
    }

    /// Whether a path has this part's suffix.
    pub fn names(self, path: &std::path::Path) -> bool {
        path.as_os_str().as_encoded_bytes().ends_with(self.suffix().as_bytes())
    }

    pub fn file_name(self, offset: Offset) -> String {
        format!("{offset:020}{}", self.suffix())
    }
}

/// The suffix that the cleaner or retention has added to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Current,
    Cleaned,
    Swap,
    Deleted,
}

/// A metadata snapshot has the state below `end_offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct SnapshotId {
    pub end_offset: Offset,
    pub epoch: LeaderEpoch,
}

impl SnapshotId {
    pub fn file_name(self) -> String {
        format!("{:020}-{:010}.checkpoint", self.end_offset, self.epoch)
    }
}

/// The name of a file in a partition directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileName {
    Numbered {
        offset: Offset,
        part: Part,
        stage: Stage,
    },
    /// Ends like a segment's file, without an offset of 20 digits. The broker fails to parse its name.
    Misnumbered,
    MetadataSnapshot(SnapshotId),
    Epochs,
    PartitionMetadata,
    QuorumState,
    /// The broker deletes it without reading it: a `.deleted` file with no offset of its own, or a `.checkpoint.part`.
    Discarded,
    /// A temporary file or a cache, which the broker overwrites.
    Leftover,
    Foreign,
}

impl FileName {
    pub fn parse(name: &str) -> Self {
        match name {
            EPOCHS => return Self::Epochs,
            PARTITION_METADATA => return Self::PartitionMetadata,
            QUORUM_STATE => return Self::QuorumState,
            "remote_log_snapshot" => return Self::Leftover,
            _ => {}
        }
        let stages = [(".cleaned", Stage::Cleaned), (".swap", Stage::Swap), (".deleted", Stage::Deleted)];
        let staged = stages.into_iter().find_map(|(suffix, stage)| Some((name.strip_suffix(suffix)?, stage)));
        let (plain, stage) = staged.unwrap_or((name, Stage::Current));
        let part = Part::ALL.into_iter().find_map(|part| Some((plain.strip_suffix(part.suffix())?, part)));
        match (part, stage) {
            (Some((stem, part)), _) if let Some(offset) = digits(stem, 20) => Self::Numbered { offset, part, stage },
            (_, Stage::Deleted) => Self::Discarded,
            (Some(_), _) | (_, Stage::Cleaned | Stage::Swap) => Self::Misnumbered,
            _ if let Some(id) = snapshot_id(name) => Self::MetadataSnapshot(id),
            _ if name.ends_with(".checkpoint.part") => Self::Discarded,
            _ if name.ends_with(".tmp") => Self::Leftover,
            _ => Self::Foreign,
        }
    }

    /// Whether only a partition directory has a file of this name.
    pub fn is_in_partition(self) -> bool {
        !matches!(self, Self::Foreign | Self::Discarded | Self::Leftover | Self::Misnumbered)
    }
}

/// The files that a broker keeps at the top of a log directory, and nowhere else.
pub fn log_dir_files() -> impl Iterator<Item = &'static str> {
    [META_PROPERTIES, CLEAN_SHUTDOWN_FILE, BOOTSTRAP]
        .into_iter()
        .chain(CheckpointKind::ALL.map(CheckpointKind::file_name))
}

pub fn is_log_dir_file(name: &OsStr) -> bool {
    log_dir_files().any(|known| name == known)
}

pub fn starts_with_offset(name: &str) -> bool {
    name.get(..20).and_then(|start| digits(start, 20)).is_some()
}

/// Tiered storage plugins name an uploaded segment `OFFSET-ID.log`.
pub fn upload(name: &OsStr) -> Option<(Offset, Uuid)> {
    let (offset, id) = name.to_str()?.strip_suffix(".log")?.split_once('-')?;
    digits(offset, 20).zip(Uuid::parse(id))
}

pub fn upload_base_offset(name: &OsStr) -> Option<Offset> {
    Some(upload(name)?.0)
}

/// The id in a name that starts like a metadata snapshot's.
pub fn snapshot_id_in(name: &str) -> Option<SnapshotId> {
    snapshot_id(name.get(..name.find(".checkpoint")? + ".checkpoint".len())?)
}

fn snapshot_id(name: &str) -> Option<SnapshotId> {
    let (offset, epoch) = name.strip_suffix(".checkpoint")?.split_once('-')?;
    Some(SnapshotId { end_offset: digits(offset, 20)?, epoch: LeaderEpoch(digits(epoch, 10)?.0.try_into().ok()?) })
}

fn digits(text: &str, width: usize) -> Option<Offset> {
    let offset = text.parse().ok().filter(|offset| *offset < super::batch::OFFSET_LIMIT)?;
    (text.len() == width && text.bytes().all(|byte| byte.is_ascii_digit())).then_some(offset)
}
