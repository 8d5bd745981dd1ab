//! A partition's facts, each read when a command first needs them. A seek must not cost a scan of the whole log.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::facts::metadata::Metadata;
use crate::facts::options::{Extent, Options};
use crate::facts::partition::PartitionFacts;
use crate::scan::directory::LogDirScan;
use crate::scan::given::{LogDir, Node, PartitionPath};
use crate::state::nodes;
use crate::store::Store;

/// All the PATHs. One of them may have the metadata log for another.
#[derive(Default)]
pub struct Given {
    paths: Vec<PathBuf>,
    /// By log directory.
    nodes: OnceLock<HashMap<PathBuf, Arc<GivenNode>>>,
}

struct GivenNode {
    node: Node,
    metadata: OnceLock<Metadata>,
}

/// The directory around some logs.
pub(super) struct GivenDir {
    pub dir: LogDir,
    given: Arc<Given>,
    scan: OnceLock<Arc<LogDirScan>>,
    node: OnceLock<Arc<GivenNode>>,
}

pub(super) struct LogFacts {
    pub dir: Arc<GivenDir>,
    pub at: PartitionPath,
    at_ends: OnceLock<Box<PartitionFacts>>,
    at_tail: OnceLock<Box<PartitionFacts>>,
    in_full: OnceLock<Box<PartitionFacts>>,
}

impl Given {
    pub fn new(paths: &[PathBuf]) -> Arc<Self> {
        Arc::new(Self { paths: paths.to_vec(), nodes: OnceLock::new() })
    }

    fn node_of(&self, store: &Store, dir: &LogDir) -> Option<Arc<GivenNode>> {
        let nodes = self.nodes.get_or_init(|| {
            // Directories that cannot be grouped into nodes are read without metadata.
            let nodes = nodes::find(store, &self.paths, None).unwrap_or_default().into_iter().map(GivenNode::new);
            let with_metadata = nodes.filter(|given| given.node.metadata_log().is_some());
            let by_dir = |given: Arc<GivenNode>| {
                Vec::from_iter(given.node.dirs.iter().map(|dir| (dir.path.clone(), given.clone())))
            };
            with_metadata.flat_map(by_dir).collect()
        });
        nodes.get(&dir.path).filter(|_| !dir.is_around_copy).cloned()
    }
}

impl GivenNode {
    fn new(node: Node) -> Arc<Self> {
        Arc::new(Self { node, metadata: OnceLock::new() })
    }
}

impl GivenDir {
    pub fn new(given: &Arc<Given>, dir: LogDir) -> Arc<Self> {
        Arc::new(Self { dir, given: given.clone(), scan: OnceLock::new(), node: OnceLock::new() })
    }

    fn metadata(&self, store: &Store) -> &Metadata {
        let alone = || GivenNode::new(Node { dirs: vec![self.dir.clone()], config: None });
        let given = self.node.get_or_init(|| self.given.node_of(store, &self.dir).unwrap_or_else(alone));
        // The log directories would only add the release that last ran, which no record's status depends on.
        given.metadata.get_or_init(|| Metadata::read(store, &given.node, &[]))
    }
}

impl LogFacts {
    pub fn new(dir: Arc<GivenDir>, at: PartitionPath) -> Self {
        Self { dir, at, at_ends: OnceLock::new(), at_tail: OnceLock::new(), in_full: OnceLock::new() }
    }

    pub fn log_dir(&self, store: &Store) -> &Arc<LogDirScan> {
        self.dir.scan.get_or_init(|| Arc::new(LogDirScan::read(store, &self.dir.dir)))
    }

    /// From the small files and the last few batches.
    pub fn at_ends(&self, store: &Store) -> &PartitionFacts {
        self.read(store, &self.at_ends, Extent::End)
    }

    /// From as much as shows every open transaction.
    pub fn with_producers(&self, store: &Store) -> &PartitionFacts {
        let at_tail = self.read(store, &self.at_tail, Extent::Tail);
        if at_tail.scan.knows_producers { at_tail } else { self.in_full(store) }
    }

    pub fn in_full(&self, store: &Store) -> &PartitionFacts {
        self.read(store, &self.in_full, Extent::Everything)
    }

    fn read<'a>(&self, store: &Store, cell: &'a OnceLock<Box<PartitionFacts>>, extent: Extent) -> &'a PartitionFacts {
        cell.get_or_init(|| {
            let options = Options { extent, ..Options::default() };
            PartitionFacts::read(store, self.log_dir(store), &self.at, self.dir.metadata(store), &options).into()
        })
    }
}
