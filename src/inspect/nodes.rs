//! The given nodes of one cluster: their most recent metadata, and which replica of a partition to read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::coordinator_logs;
use super::damage::worst_problem;
use crate::error::{At, Error, Result};
use crate::facts::metadata::Metadata;
use crate::facts::options::{Extent, Options};
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Finding, Severity};
use crate::format::names::{self, FileName, PartitionDirKind, TopicPartition};
use crate::format::release::Releases;
use crate::format::uuid::Uuid;
use crate::format::{Offset, identity};
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Node, PartitionPath};
use crate::scan::partition_dir::PartitionDir;
use crate::state::archives;
use crate::state::caveat::{Caveats, finding};
use crate::state::compacted::{CoordinatorLog, LoadedPartition, partition_for};
use crate::state::replay::{Replay, replay};
use crate::state::unchecked;
use crate::store::Store;
use crate::words;

pub struct GivenNodes<'a> {
    pub store: &'a Store,
    pub cluster_id: Option<&'a str>,
    /// Of the given metadata logs, the one with the highest epoch and end offset.
    pub metadata_log: Option<MetadataLog<'a>>,
    /// Kafka data below the PATHs that is not read.
    pub left_out: Vec<Finding>,
    /// What every answer is limited by: the faults of the archives that the nodes are in.
    pub caveats: Caveats,
    metadata: Metadata,
    log_dirs: Vec<Arc<LogDirScan>>,
    replicas: BTreeMap<&'a TopicPartition, Vec<Replica<'a>>>,
}

pub struct MetadataLog<'a> {
    pub replica: Replica<'a>,
    pub partition_dir: PartitionDir,
    /// How many logs it was chosen from.
    pub candidates: usize,
}

/// One directory of a partition: a live one, or one that was named.
#[derive(Clone, Copy)]
pub struct Replica<'a> {
    pub at: &'a PartitionPath,
    pub node_id: Option<i32>,
    log_dir: usize,
}

/// How much of a coordinator's topic was read.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// `None` unless the metadata has it.
    pub partition_count: Option<i32>,
    pub absent: Vec<i32>,
    pub loaded_partitions: Vec<LoadedPartition>,
}

impl Coverage {
    pub fn is_complete(&self) -> bool {
        self.partition_count.is_some()
            && self.absent.is_empty()
            && self.loaded_partitions.iter().all(|loaded| loaded.caveats.is_complete())
    }

    pub fn is_damaged(&self) -> bool {
        self.loaded_partitions.iter().any(|loaded| loaded.caveats.has(Severity::Error))
    }

    /// The partitions with a finding of this severity.
    pub fn with(&self, severity: Severity) -> Vec<i32> {
        let found = self.loaded_partitions.iter().filter(|loaded| loaded.caveats.has(severity));
        found.map(|loaded| loaded.partition).collect()
    }
}

impl<'a> GivenNodes<'a> {
    /// Fails if the nodes are of several clusters, or if no metadata log can be listed though there are some.
    pub fn read(store: &'a Store, nodes: &'a [Node], until: Option<Offset>) -> Result<Self> {
        let dirs = || nodes.iter().flat_map(|node| node.dirs.iter().map(move |dir| (node, dir)));
        let ids: BTreeSet<_> = dirs().filter_map(|(_, dir)| dir.meta()?.cluster_id.as_deref()).collect();
        if ids.len() > 1 {
            return Err(Error::new(format!("these are several clusters: {}. Give one", words::some_of(ids))));
        }
        let (mut replicas, mut metadata_logs) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let mut left_out: Vec<_> = nodes.iter().flat_map(Node::unchecked).map(unchecked::finding).collect();
        let has_log_dirs = dirs().any(|(_, dir)| dir.has_brokers_files());
        for (log_dir, (node, dir)) in dirs().enumerate() {
            for at in &dir.partition_dirs {
                let replica = Replica { at, node_id: node.id(), log_dir };
                if has_log_dirs && dir.has_only_copies() && !at.is_named {
                    // It may be a backup, or of another cluster.
                    let sentence = "It lies outside the log directories, so it is read only if it is named";
                    left_out.push(finding(Severity::Note, Code::NotChecked, &at.path, sentence));
                } else if at.name.is_metadata_log() {
                    let is_used = at.is_named || node.metadata_log().is_some_and(|log| log.path == at.path);
                    metadata_logs.extend(is_used.then_some((node, replica)));
                } else if at.is_named || at.name.kind == PartitionDirKind::Live {
                    replicas.entry(&at.name.partition).or_default().push(replica);
                }
            }
        }
        let log_dirs: Vec<_> = dirs().map(|(_, dir)| Arc::new(LogDirScan::read(store, dir))).collect();
        let (node, metadata_log, replay) = match most_recent(store, &metadata_logs, until)? {
            Some((node, log, mut replay)) => {
                archives::faults_of(store, std::slice::from_ref(node))
                    .into_iter()
                    .for_each(|it| replay.caveats.push(it));
                (node, Some(log), Some(replay))
            }
            None => (nodes.first().ok_or_else(|| Error::new("no PATH was given"))?, None, None),
        };
        let metadata = Metadata::of(store, node, log_dirs.iter().map(Arc::as_ref), replay);
        let caveats = archives::caveats(store, nodes);
        Ok(Self {
            store,
            cluster_id: ids.first().copied(),
            metadata_log,
            left_out,
            caveats,
            metadata,
            log_dirs,
            replicas,
        })
    }

    /// Of [`Self::metadata_log`].
    pub fn replay(&self) -> Option<&Replay> {
        self.metadata.replay.as_deref()
    }

    /// What last ran on the node that has the metadata, or else on the first.
    pub fn releases(&self) -> Releases {
        self.metadata.last_run.releases
    }

    pub fn is_running(&self) -> bool {
        self.log_dirs.iter().any(|log_dir| log_dir.is_live)
    }

    pub fn partitions(&self) -> impl Iterator<Item = &'a TopicPartition> {
        self.replicas.keys().copied()
    }

    /// By partition.
    pub fn replicas(&self) -> impl Iterator<Item = &Replica<'a>> {
        self.replicas.values().flatten()
    }

    /// Zero for a topic that was never created.
    pub fn partition_count(&self, topic: &str) -> Option<i32> {
        let replay = self.replay()?;
        match replay.image.topic(topic) {
            Some(topic) => topic.partitions.len().try_into().ok(),
            None => (replay.is_complete && self.partitions().all(|name| name.topic != topic)).then_some(0),
        }
    }

    /// The partitions of a coordinator's topic that these ids hash to. `None` means all.
    pub fn partitions_for(&self, topic: &str, ids: &[String]) -> Option<BTreeSet<i32>> {
        let count = self.partition_count(topic).filter(|_| !ids.is_empty())?;
        ids.iter().map(|id| partition_for(id, count)).collect()
    }

    /// For each partition of a coordinator's topic, the replica to replay. One in sync is preferred among equals.
    pub fn coordinator_logs(&self, topic: &str, only: Option<&BTreeSet<i32>>) -> Vec<CoordinatorLog> {
        let is_wanted =
            |name: &TopicPartition| name.partition < 0 || only.is_none_or(|only| only.contains(&name.partition));
        let wanted = self.replicas.iter().filter(|(name, _)| name.topic == topic && is_wanted(name));
        let mut replicas: Vec<_> = wanted.flat_map(|(_, replicas)| replicas).collect();
        replicas.sort_by_cached_key(|replica| self.why_not_current(replica).is_some());
        let read = replicas.par_iter().with_max_len(1).map(|replica| self.facts_as_named(replica, &Options::default()));
        coordinator_logs::choose(&read.collect::<Vec<_>>())
    }

    /// Adds what the metadata says of the replicas that were loaded, and lists the partitions that were not.
    pub fn coverage(
        &self,
        topic: &str,
        only: Option<&BTreeSet<i32>>,
        mut partitions: Vec<LoadedPartition>,
    ) -> Coverage {
        let partition_count = self.partition_count(topic);
        for loaded in partitions.iter_mut().filter(|_| self.metadata_log.is_some()) {
            let name = TopicPartition { topic: topic.to_owned(), partition: loaded.partition };
            let replica = self.replicas[&name].iter().find(|replica| replica.at.path == loaded.path);
            if let Some(reason) = replica.and_then(|replica| self.why_not_current(replica)) {
                let sentence = format!("This replica may be behind: {reason}");
                loaded.caveats.add(Severity::Warning, Code::NotChecked, &loaded.path, sentence);
            }
        }
        let seen: BTreeSet<i32> = partitions.iter().map(|loaded| loaded.partition).collect();
        // A directory's name is no reason to list two billion partitions.
        let expected = partition_count.unwrap_or_else(|| seen.last().map_or(0, |last| *last.min(&1000)));
        for loaded in partitions.iter_mut().filter(|loaded| loaded.partition < 0) {
            let sentence = "Its name gives no partition, so it is not known which partitions are missing";
            loaded.caveats.add(Severity::Warning, Code::NotChecked, &loaded.path, sentence);
        }
        let expected = if seen.contains(&-1) { 0 } else { expected };
        let is_absent = |partition: &i32| !seen.contains(partition) && only.is_none_or(|only| only.contains(partition));
        Coverage { partition_count, absent: (0..expected).filter(is_absent).collect(), loaded_partitions: partitions }
    }

    /// Why a replica may lack records that were acknowledged.
    pub fn why_not_current(&self, replica: &Replica) -> Option<String> {
        if replica.at.name.kind != PartitionDirKind::Live {
            return Some("the broker no longer serves the partition from this directory".to_owned());
        }
        let Some(replay) = self.replay() else {
            return Some("no metadata log was given to show that it was in sync".to_owned());
        };
        let Some(node_id) = replica.node_id else { return Some("no meta.properties names its broker".to_owned()) };
        let name = &replica.at.name.partition;
        match replay.image.partition(name) {
            _ if !replay.is_complete => Some("the metadata log cannot be read to its end".to_owned()),
            None => Some("the metadata has no such partition".to_owned()),
            _ if self.topic_id_of(replica).is_some_and(|id| Some(id) != replay.image.topic_id(&name.topic)) => {
                Some("it belongs to another topic of that name".to_owned())
            }
            // An eligible leader has left the ISR, but has every record below the high watermark.
            Some(state) if state.isr.contains(&node_id) || state.eligible_leaders.contains(&node_id) => None,
            Some(state) if state.replicas == [node_id] => None,
            Some(_) => Some(format!("broker {node_id} was not in its ISR")),
        }
    }

    /// A replica in sync if there is one, and then the longest, with the facts from its tail. `None` if none was given.
    pub fn best_replica(&self, name: &TopicPartition) -> Option<(Replica<'a>, PartitionFacts)> {
        let replicas = self.replicas.get(name)?;
        let read = replicas.iter().rev().map(|replica| (*replica, self.facts(replica, Extent::Tail)));
        read.max_by_key(|(replica, facts)| {
            let is_current = replicas.len() == 1 || self.why_not_current(replica).is_none();
            facts.scan.end_offset().map(|end_offset| (is_current, end_offset, worst_problem(facts).is_none()))
        })
    }

    /// Of the partition directory, even if the PATH was one file in it.
    pub fn facts(&self, replica: &Replica, extent: Extent) -> PartitionFacts {
        let (at, options) = (replica.at.with_all_files(), Options { extent, ..Options::default() });
        PartitionFacts::read(self.store, &self.log_dirs[replica.log_dir], &at, &self.metadata, &options)
    }

    /// Of only one file, if the PATH was that.
    pub fn facts_as_named(&self, replica: &Replica, options: &Options) -> PartitionFacts {
        PartitionFacts::read(self.store, &self.log_dirs[replica.log_dir], replica.at, &self.metadata, options)
    }

    fn topic_id_of(&self, replica: &Replica) -> Option<Uuid> {
        identity::parse_topic_id(&self.store.read(&replica.at.path.join(names::PARTITION_METADATA)).ok()?).ok()
    }
}

fn most_recent<'a>(
    store: &Store,
    logs: &[(&'a Node, Replica<'a>)],
    until: Option<Offset>,
) -> Result<Option<(&'a Node, MetadataLog<'a>, Replay)>> {
    let replayed = logs.iter().rev().map(|&(node, replica)| {
        // Only a snapshot means something alone.
        let named = replica.at.only_file.as_ref().map(|file| FileName::parse(&file.to_string_lossy()));
        let is_snapshot = matches!(named, Some(FileName::MetadataSnapshot(_)));
        let at = if is_snapshot { replica.at.clone() } else { replica.at.with_all_files() };
        let partition_dir = PartitionDir::read(store, &at).at(&at.path)?;
        let replay = replay(store, &partition_dir, until);
        Ok((node, MetadataLog { replica, partition_dir, candidates: logs.len() }, replay))
    });
    let rank =
        |replay: &Replay| (replay.epoch, replay.end_offset, replay.is_complete, replay.damaged_snapshots.is_empty());
    replayed.max_by_key(|log: &Result<_>| log.as_ref().ok().map(|(_, _, replay)| rank(replay))).transpose()
}
