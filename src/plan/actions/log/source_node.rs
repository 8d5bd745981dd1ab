//! A node outside the plan that batches are copied from.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use super::source_replica::SourceReplica;
use crate::compare::export::read::Export;
use crate::facts::metadata::Metadata;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::format::names::{PartitionDirKind, TopicPartition};
use crate::plan::action::{Reason, cannot_read};
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Node, PartitionPath};
use crate::scan::partition_dir::PartitionDir;
use crate::store::Store;

/// What all of its partitions share is read once.
pub struct SourceNode {
    pub store: Store,
    node: Node,
    log_dirs: Vec<Arc<LogDirScan>>,
    /// The numbers of each partition's log directory, and of its directory in that.
    places: HashMap<TopicPartition, Vec<(usize, usize)>>,
    metadata: OnceLock<Metadata>,
    /// For an export, the number of its digest among the cluster's nodes.
    pub digest: Option<usize>,
    /// The partitions of which an export has only some batches.
    partial: HashSet<TopicPartition>,
}

impl SourceNode {
    pub fn new(store: &Store, node: &Node) -> Self {
        let log_dirs = node.dirs.iter().map(|dir| Arc::new(LogDirScan::read(store, dir))).collect();
        let mut places = HashMap::<_, Vec<_>>::new();
        for (dir, log_dir) in node.dirs.iter().enumerate() {
            let live =
                log_dir.partition_dirs.iter().enumerate().filter(|(_, at)| at.name.kind == PartitionDirKind::Live);
            live.for_each(|(number, at)| places.entry(at.name.partition.clone()).or_default().push((dir, number)));
        }
        Self {
            places,
            store: store.clone(),
            node: node.clone(),
            log_dirs,
            metadata: OnceLock::new(),
            digest: None,
            partial: HashSet::new(),
        }
    }

    pub fn of_export(export: &Export, digest: usize) -> Self {
        let partial = export.partitions.iter().filter(|(_, it)| it.selected.is_some()).map(|(name, _)| name.clone());
        Self { digest: Some(digest), partial: partial.collect(), ..Self::new(&export.store, &export.node) }
    }

    pub fn replicas_of(&self, name: &TopicPartition) -> impl Iterator<Item = (&Arc<LogDirScan>, &PartitionPath)> {
        let places = self.places.get(name).into_iter().flatten();
        places.map(|(dir, number)| (&self.log_dirs[*dir], &self.log_dirs[*dir].dir.partition_dirs[*number]))
    }

    pub fn open<'a>(
        &'a self,
        log_dir: &'a Arc<LogDirScan>,
        at: &'a PartitionPath,
    ) -> Result<SourceReplica<'a>, Reason> {
        let partition_dir = PartitionDir::read(&self.store, at).map_err(|cause| cannot_read(&at.path, &cause))?;
        let read_facts = move || {
            let metadata = self.metadata.get_or_init(|| {
                let log_dirs: Vec<_> = self.log_dirs.iter().map(|log_dir| LogDirScan::clone(log_dir)).collect();
                Metadata::read(&self.store, &self.node, &log_dirs)
            });
            PartitionFacts::read(&self.store, log_dir, at, metadata, &Options::default())
        };
        let mut source = SourceReplica::new(&self.store, partition_dir, log_dir.clone(), read_facts);
        source.is_partial = self.partial.contains(&at.name.partition);
        Ok(source)
    }
}
