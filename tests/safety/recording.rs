//! The undamaged nodes in `fixtures/`: the truth that every result is compared with.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use crate::batch::{self, Batch};
use crate::disk::Disk;
use crate::node::Node;

/// One node in one state.
pub struct Recording {
    /// Such as `kafka-4.4.0/killed`.
    pub name: String,
    pub node: Node,
    /// By partition directory.
    pub originals: BTreeMap<String, Originals>,
}

/// A partition's batches, by last offset.
pub type Originals = BTreeMap<i64, Original>;

pub struct Original {
    bytes: Arc<[u8]>,
    pub outcome: Outcome,
}

/// How a batch's transaction ended, and at which offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    NoTransaction,
    Open,
    Committed(i64),
    Aborted(i64),
}

pub struct Archive {
    pub name: String,
    recordings: OnceLock<Vec<Recording>>,
}

pub static ARCHIVES: LazyLock<Vec<Archive>> = LazyLock::new(|| {
    let names = fixture("").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter_map(|name| Some(name.strip_suffix(".tar.zst")?.to_owned())).collect();
    names.sort();
    names.into_iter().map(|name| Archive { name, recordings: OnceLock::new() }).collect()
});

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

impl Archive {
    pub fn recordings(&self) -> &[Recording] {
        self.recordings.get_or_init(|| {
            let all = Disk::of_archive(&fixture(&format!("{}.tar.zst", self.name)));
            let log_dirs = all.0.keys().filter_map(|path| path.strip_suffix("/meta.properties"));
            let mut nodes: Vec<_> = log_dirs.map(|log_dir| log_dir.rsplit_once('/').unwrap().0).collect();
            nodes.dedup();
            nodes.into_iter().map(|node| Recording::new(format!("{}/{node}", self.name), &all.below(node))).collect()
        })
    }
}

impl Original {
    pub fn batch(&self) -> Batch<'_> {
        Batch { position: 0, bytes: &self.bytes }
    }
}

impl Recording {
    fn new(name: String, disk: &Disk) -> Self {
        let node = Node::start(disk.clone(), disk, None);
        assert_eq!((&node.failure, node.offline.len()), (&None, 0), "{name}");
        let originals =
            node.partitions.iter().map(|(directory, partition)| (directory.clone(), originals(&partition.files)));
        Self { name, originals: originals.collect(), node }
    }

    pub fn is_replicated(&self) -> bool {
        self.name.contains("cluster")
    }
}

fn originals(files: &Disk) -> Originals {
    let batches = files.numbered(".log").into_values().flat_map(|log| batch::read(&log.bytes, 0).0);
    let mut next_markers = HashMap::new();
    let original = |batch: Batch| {
        let offset = batch.last_offset();
        if let Some(commits) = batch.commits() {
            next_markers.insert(
                batch.producer_id(),
                if commits { Outcome::Committed(offset) } else { Outcome::Aborted(offset) },
            );
        }
        let ending = next_markers.get(&batch.producer_id()).copied().unwrap_or(Outcome::Open);
        let outcome = if batch.is_transactional() { ending } else { Outcome::NoTransaction };
        (offset, Original { bytes: batch.bytes.into(), outcome })
    };
    batches.rev().map(original).collect()
}
