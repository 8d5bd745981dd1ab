//! The given nodes as one cluster: its metadata, and which copy of a partition to believe.

use std::collections::{BTreeMap, BTreeSet};

use super::caveat::Weight;
use super::compacted::{LoadedPartition, partition_for};
use super::image::{Image, TOPIC_RESOURCE};
use super::replay::{Replay, replay};
use crate::error::{At, Error, Result};
use crate::format::names::{self, FileName, PartitionDirKind, TopicPartition};
use crate::format::uuid::Uuid;
use crate::format::{Offset, identity};
use crate::scan::directory::LogDirScan;
use crate::scan::discover::PartitionPath;
use crate::scan::given::Node;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::tail::{Tail, WithoutSnapshot};
use crate::store::Store;
use crate::words;

pub struct Cluster<'a> {
    pub store: &'a Store,
    pub id: Option<&'a str>,
    /// Of the given metadata logs, the one that reaches furthest.
    pub metadata: Option<MetadataLog>,
    directories: Vec<LogDirScan>,
    replicas: BTreeMap<&'a TopicPartition, Vec<Replica<'a>>>,
}

pub struct MetadataLog {
    pub node_id: Option<i32>,
    pub partition_dir: PartitionDir,
    pub replay: Replay,
    /// How many logs it was chosen from.
    pub copies: usize,
}

/// One live directory of a partition.
#[derive(Clone, Copy)]
pub struct Replica<'a> {
    pub at: &'a PartitionPath,
    node_id: Option<i32>,
    directory: usize,
}

/// How much of a coordinator's topic was read.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// `None` unless the metadata tells.
    pub partition_count: Option<i32>,
    pub absent: Vec<i32>,
    pub loaded_partitions: Vec<LoadedPartition>,
}

impl Coverage {
    pub fn is_complete(&self) -> bool {
        let stands = |loaded: &LoadedPartition| loaded.caveats.is_complete();
        self.partition_count.is_some() && self.absent.is_empty() && self.loaded_partitions.iter().all(stands)
    }

    /// The partitions with a caveat of this weight.
    pub fn with(&self, weight: Weight) -> Vec<i32> {
        self.loaded_partitions
            .iter()
            .filter(|loaded| loaded.caveats.has(weight))
            .map(|loaded| loaded.partition)
            .collect()
    }
}

impl<'a> Cluster<'a> {
    /// Fails if the nodes are of several clusters, or if no metadata log can be listed though there are some.
    pub fn read(store: &'a Store, nodes: &'a [Node], until: Option<Offset>) -> Result<Self> {
        let dirs = || nodes.iter().flat_map(|node| node.dirs.iter().map(move |dir| (node, dir)));
        let ids: BTreeSet<_> = dirs().filter_map(|(_, dir)| dir.meta()?.cluster_id.as_deref()).collect();
        if ids.len() > 1 {
            return Err(Error::new(format!("these are several clusters: {}. Give one", words::some_of(ids))));
        }
        let (mut directories, mut replicas) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (node, dir) in dirs() {
            for at in dir
                .partition_dirs
                .iter()
                .filter(|at| at.name.kind == PartitionDirKind::Live && !at.name.is_metadata_log())
            {
                let replica = Replica { at, node_id: node.id(), directory: directories.len() };
                replicas.entry(&at.name.partition).or_default().push(replica);
            }
            directories.push(LogDirScan::read(store, dir));
        }
        let metadata = furthest_metadata(store, nodes, until)?;
        Ok(Self { store, id: ids.first().copied(), metadata, directories, replicas })
    }

    pub fn image(&self) -> Option<&Image> {
        Some(&self.metadata.as_ref()?.replay.image)
    }

    pub fn is_running(&self) -> bool {
        self.directories.iter().any(|directory| directory.is_live)
    }

    pub fn partitions(&self) -> impl Iterator<Item = &'a TopicPartition> {
        self.replicas.keys().copied()
    }

    /// Zero for a topic that was never made.
    pub fn partition_count(&self, topic: &str) -> Option<i32> {
        let replay = &self.metadata.as_ref()?.replay;
        match replay.image.topic(topic) {
            Some(topic) => topic.partitions.len().try_into().ok(),
            None => (replay.is_complete && self.partition_dirs(topic, None).is_empty()).then_some(0),
        }
    }

    /// The partitions of a coordinator's topic that hold these ids. `None` stands for all.
    pub fn homes_of(&self, topic: &str, ids: &[String]) -> Option<BTreeSet<i32>> {
        let count = self.partition_count(topic).filter(|_| !ids.is_empty())?;
        ids.iter().map(|id| partition_for(id, count)).collect()
    }

    /// Those in sync come first, and so win among equals.
    pub fn partition_dirs(&self, topic: &str, only: Option<&BTreeSet<i32>>) -> Vec<&'a PartitionPath> {
        let is_wanted = |name: &TopicPartition| only.is_none_or(|only| only.contains(&name.partition));
        let wanted = self.replicas.iter().filter(|(name, _)| name.topic == topic && is_wanted(name));
        let mut replicas: Vec<_> = wanted.flat_map(|(_, replicas)| replicas).collect();
        replicas.sort_by_cached_key(|replica| self.why_not_current(replica).is_some());
        replicas.into_iter().map(|replica| replica.at).collect()
    }

    /// Adds what the metadata says of the copies that were read, and names the partitions that were not.
    pub fn coverage(
        &self,
        topic: &str,
        only: Option<&BTreeSet<i32>>,
        mut loaded_partitions: Vec<LoadedPartition>,
    ) -> Coverage {
        let partition_count = self.partition_count(topic);
        for loaded in loaded_partitions.iter_mut().filter(|_| self.metadata.is_some()) {
            let name = TopicPartition { topic: topic.to_owned(), partition: loaded.partition };
            let replica = self.replicas[&name].iter().find(|replica| replica.at.path == loaded.path);
            if let Some(reason) = replica.and_then(|replica| self.why_not_current(replica)) {
                loaded.caveats.add(Weight::Doubt, &loaded.path, format!("This copy may be behind: {reason}"));
            }
        }
        let seen: BTreeSet<i32> = loaded_partitions.iter().map(|loaded| loaded.partition).collect();
        // A directory's name is no reason to list two billion partitions.
        let expected = partition_count.unwrap_or_else(|| seen.last().map_or(0, |last| *last.min(&1000)));
        let is_absent = |partition: &i32| !seen.contains(partition) && only.is_none_or(|only| only.contains(partition));
        Coverage { partition_count, absent: (0..expected).filter(is_absent).collect(), loaded_partitions }
    }

    /// Why a copy may lack records that were acknowledged.
    pub fn why_not_current(&self, replica: &Replica) -> Option<String> {
        let Some(replay) = self.metadata.as_ref().map(|log| &log.replay) else {
            return Some("no metadata log was given to show that it was in sync".to_owned());
        };
        let Some(node_id) = replica.node_id else { return Some("no meta.properties names its broker".to_owned()) };
        let name = &replica.at.name.partition;
        match replay.image.topic(&name.topic).and_then(|topic| topic.partitions.get(&name.partition)) {
            _ if !replay.is_complete => Some("the metadata log cannot be read to its end".to_owned()),
            None => Some("the metadata has no such partition".to_owned()),
            _ if self.topic_id_of(replica).is_some_and(|id| Some(id) != replay.image.topic_id(&name.topic)) => {
                Some("it belongs to another topic of that name".to_owned())
            }
            // An eligible leader has left the ISR, but holds everything below the high watermark.
            Some(state) if state.isr.contains(&node_id) || state.eligible_leaders.contains(&node_id) => None,
            Some(state) if state.replicas == [node_id] => None,
            Some(_) => Some(format!("broker {node_id} was not in its ISR")),
        }
    }

    pub fn topic_id_of(&self, replica: &Replica) -> Option<Uuid> {
        identity::parse_topic_id(&self.store.read(&replica.at.path.join(names::PARTITION_METADATA)).ok()?).ok()
    }

    /// The copy to believe: one in sync if there is one, and then the longest. `None` if no copy was given.
    pub fn tail(
        &self,
        name: &TopicPartition,
        without_snapshot: WithoutSnapshot,
    ) -> Option<(Replica<'a>, Result<Tail>)> {
        let replicas = self.replicas.get(name)?;
        let tails =
            replicas.iter().rev().map(|replica| (*replica, Tail::read(self.store, replica.at, without_snapshot)));
        tails.max_by_key(|(replica, tail)| {
            let is_current = replicas.len() == 1 || self.why_not_current(replica).is_none();
            tail.as_ref().ok().map(|tail| (is_current, tail.end_offset, tail.damage.is_none()))
        })
    }

    pub fn log_start_offset(&self, replica: &Replica, tail: &Tail) -> Option<Offset> {
        let name = &replica.at.name;
        let configs = self.image().and_then(|image| image.configs.get(&TOPIC_RESOURCE)?.get(&name.partition.topic));
        let remote_storage = configs.and_then(|configs| configs.get("remote.storage.enable"));
        let is_tiered = remote_storage.is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
        let first_segment = tail.partition_dir.segments.first().map(|first| first.base_offset);
        self.directories[replica.directory].log_start_offset(name, first_segment, is_tiered)
    }
}

fn furthest_metadata(store: &Store, nodes: &[Node], until: Option<Offset>) -> Result<Option<MetadataLog>> {
    let logs: Vec<_> = nodes.iter().filter_map(|node| Some((node.id(), node.metadata_log()?))).collect();
    let read = logs.iter().rev().map(|(node_id, at)| {
        // Only a snapshot means something alone.
        let only_file = at.only_file.clone();
        let only_file =
            only_file.filter(|file| matches!(FileName::parse(&file.to_string_lossy()), FileName::MetadataSnapshot(_)));
        let partition_dir = PartitionDir::read(store, &PartitionPath { only_file, ..(*at).clone() }).at(&at.path)?;
        Ok(MetadataLog {
            node_id: *node_id,
            replay: replay(store, &partition_dir, until),
            partition_dir,
            copies: logs.len(),
        })
    });
    let rank = |log: &MetadataLog| {
        (log.replay.epoch, log.replay.end_offset, log.replay.is_complete, log.replay.damaged_snapshots.is_empty())
    };
    read.max_by_key(|log: &Result<MetadataLog>| log.as_ref().ok().map(rank)).transpose()
}
