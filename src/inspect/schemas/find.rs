//! Decides which registries apply to a partition.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::decoder::{Decoder, LazyRegistry};
use super::files;
use crate::error::{Error, Result};
use crate::format::identity::{self, MetaProperties};
use crate::format::names;
use crate::format::schema::registered::SCHEMAS_TOPIC;
use crate::format::uuid::Uuid;
use crate::inspect::input::Input;
use crate::inspect::log_facts::Given;
use crate::scan::given::LogDir;
use crate::scan::partition_dir::PartitionDir;
use crate::store::{Kind, Store};

/// A node's log directories usually differ in one name near the end, as in `/mnt/disk2/kafka/data`.
const SEARCHED_LEVELS: usize = 3;
/// A directory with more entries is no list of disks.
const MOST_DISKS: usize = 1000;

type Group = Vec<Arc<LazyRegistry>>;

pub struct Finder<'a> {
    store: &'a Store,
    /// From `--schemas`. They replace all others.
    named: Group,
    among_paths: Vec<Topic>,
    /// By the directory around a partition.
    found: HashMap<Option<PathBuf>, Vec<Group>>,
}

/// The replicas of one `_schemas` topic.
struct Topic {
    cluster_id: Option<String>,
    real_paths: Vec<PathBuf>,
    registry: Arc<LazyRegistry>,
}

impl<'a> Finder<'a> {
    /// Reads the `named` paths at once, so that a wrong one is an error before anything is printed.
    pub fn new(store: &'a Store, inputs: &[Input], named: &[PathBuf]) -> Result<Self> {
        let mut registries = Vec::new();
        for path in named {
            registries.extend(read_named(store, path)?);
        }
        let among_paths = topics(store, logs(inputs).filter(|log| is_schemas(log)).cloned());
        Ok(Self { store, named: registries, among_paths, found: HashMap::new() })
    }

    /// Gives each log its decoder. No topic is read until a record needs it.
    pub fn attach(mut self, inputs: &mut [Input]) {
        for input in inputs {
            if let Input::Batches(batches) = input {
                batches.schemas = self.decoder(&batches.partition_dir);
            }
        }
    }

    fn decoder(&mut self, log: &PartitionDir) -> Option<Decoder> {
        if is_schemas(log) {
            return None;
        }
        let groups = if self.named.is_empty() { self.nearest(log) } else { vec![self.named.clone()] };
        let topic = (log.name.partition.partition >= 0).then_some(&*log.name.partition.topic);
        (!groups.is_empty()).then(|| Decoder::new(groups, topic))
    }

    fn nearest(&mut self, log: &PartitionDir) -> Vec<Group> {
        let around = log.log_dir.as_deref().map(Path::to_owned).or_else(|| {
            let real = self.store.canonical(&log.path).ok()?;
            real.ancestors().nth(1 + usize::from(log.layout.is_one_file())).map(Path::to_owned)
        });
        if !self.found.contains_key(&around) {
            self.found.insert(around.clone(), self.search(around.as_deref()));
        }
        self.found[&around].clone()
    }

    /// The node's own, those of its cluster, and copies. Another cluster's ids count only if there is nothing else.
    fn search(&self, around: Option<&Path>) -> Vec<Group> {
        let meta = around.and_then(|around| meta_properties(self.store, around));
        let own =
            topics(self.store, around.map(|around| beside(self.store, around, meta.as_ref())).unwrap_or_default());
        let mut others: Vec<_> = self.among_paths.iter().collect();
        // Among the PATHs, the same topic may have more replicas.
        let with_replicas = |own: &Topic| {
            let same = others.extract_if(.., |other| other.real_paths.contains(&own.real_paths[0])).next();
            same.unwrap_or(own).registry.clone()
        };
        let mut groups: Vec<Group> = vec![own.iter().map(with_replicas).collect()];
        for cluster_id in [meta.and_then(|meta| meta.cluster_id), None] {
            let matching = others.extract_if(.., |other| other.cluster_id == cluster_id);
            groups.push(matching.map(|other| other.registry.clone()).collect());
        }
        if groups.iter().all(Vec::is_empty) {
            groups.push(others.iter().map(|other| other.registry.clone()).collect());
        }
        groups.retain(|group| !group.is_empty());
        groups
    }
}

fn read_named(store: &Store, path: &Path) -> Result<Group> {
    store.kind(path).map_err(|cause| Error::at(path, cause))?;
    let inputs = Input::find(store, &Given::new(&[path.to_owned()]), path, None).unwrap_or_default();
    // A registry can be told to use a topic of another name.
    let is_only = logs(&inputs).count() == 1;
    let topics = topics(store, logs(&inputs).filter(|log| is_only || is_schemas(log)).cloned());
    let mut registries: Group = topics.into_iter().map(|topic| topic.registry).collect();
    registries.retain(|registry| !registry.get().is_empty());
    if registries.is_empty() {
        registries.push(LazyRegistry::ready(files::read(store, path)?).into());
    }
    Ok(registries)
}

fn logs(inputs: &[Input]) -> impl Iterator<Item = &PartitionDir> {
    inputs.iter().filter_map(Input::batches).map(|batches| &batches.partition_dir)
}

fn is_schemas(log: &PartitionDir) -> bool {
    log.name.partition.topic == SCHEMAS_TOPIC
}

/// Replicas have the same topic id or, before Kafka 2.8, the same cluster id.
fn topics(store: &Store, logs: impl IntoIterator<Item = PartitionDir>) -> Vec<Topic> {
    let mut by_topic = BTreeMap::<_, (Option<String>, Vec<PartitionDir>)>::new();
    for log in logs {
        let file = store.read(&log.path.join(names::PARTITION_METADATA));
        let topic_id: Option<Uuid> = file.ok().and_then(|file| identity::parse_topic_id(&file).ok());
        let cluster_id = log.log_dir.as_ref().and_then(|dir| meta_properties(store, dir)?.cluster_id);
        let key = topic_id.map(|id| id.to_string()).or(cluster_id.clone()).ok_or(log.path.clone());
        let (known_cluster_id, replicas) = by_topic.entry(key).or_default();
        *known_cluster_id = known_cluster_id.take().or(cluster_id);
        replicas.push(log);
    }
    let topic = |(cluster_id, replicas): (_, Vec<PartitionDir>)| Topic {
        cluster_id,
        real_paths: replicas.iter().map(|log| store.canonical(&log.path).unwrap_or(log.path.clone())).collect(),
        registry: LazyRegistry::of_topic(store, replicas).into(),
    };
    by_topic.into_values().map(topic).collect()
}

/// The `_schemas` partitions in `around`, or else in the nearest log directories with the same cluster and node ids.
fn beside(store: &Store, around: &Path, meta: Option<&MetaProperties>) -> Vec<PartitionDir> {
    let within = |dir: &Path| {
        let all = LogDir::read(store, dir).unwrap_or_default().partition_dirs;
        let wanted = all.iter().filter(|at| at.name.partition.topic == SCHEMAS_TOPIC);
        wanted.filter_map(|at| PartitionDir::read(store, at).ok()).collect::<Vec<_>>()
    };
    let own = within(around);
    let (Some(meta), Ok(real), []) = (meta, store.canonical(around), &own[..]) else { return own };
    let is_same_node = |dir: &PathBuf| {
        meta_properties(store, dir).is_some_and(|it| (&it.cluster_id, it.node_id) == (&meta.cluster_id, meta.node_id))
    };
    let at_level = |varied: &Path| {
        let (parent, below) = (varied.parent()?, real.strip_prefix(varied).ok()?);
        let mut entries = store.list(parent).ok().filter(|entries| entries.len() <= MOST_DISKS)?;
        entries.retain(|entry| entry.kind == Kind::Directory && Some(&*entry.name) != varied.file_name());
        let dirs = entries.iter().map(|entry| parent.join(&entry.name).join(below));
        Some(dirs.filter(is_same_node).flat_map(|dir| within(&dir)).collect::<Vec<_>>())
    };
    real.ancestors().take(SEARCHED_LEVELS).filter_map(at_level).find(|found| !found.is_empty()).unwrap_or_default()
}

fn meta_properties(store: &Store, dir: &Path) -> Option<MetaProperties> {
    MetaProperties::parse(&store.read(&dir.join(names::META_PROPERTIES)).ok()?).ok()
}
