//! What fills the disks, by topic and by partition directory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::cleanup::{Cleanup, Obstacle};
use super::damage;
use crate::facts::metadata::Metadata;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Severity};
use crate::format::names::{FileName, Part, Stage, TopicPartition};
use crate::scan::directory::LogDirScan;
use crate::scan::given::{Layout, Node};
use crate::scan::node::each_partition_dir;
use crate::scan::tally::{Amount, NO_PRODUCER, Totals};
use crate::state::archives;
use crate::state::caveat::Caveats;
use crate::state::unchecked;
use crate::store::Store;

const MOST_PRODUCERS: usize = 5;

pub struct Stats<'a> {
    pub total: Usage<'a>,
    /// The largest first, as are the partitions.
    pub topics: Vec<(String, Usage<'a>)>,
    pub partitions: Vec<PartitionStats<'a>>,
    pub caveats: Caveats,
}

pub struct PartitionStats<'a> {
    pub path: PathBuf,
    pub name: TopicPartition,
    pub usage: Usage<'a>,
    pub cleanup: Cleanup,
}

/// Of one partition directory, or of several.
#[derive(Default)]
pub struct Usage<'a> {
    pub directories: usize,
    pub segments: usize,
    /// What all files take, as `du` counts it.
    pub disk_bytes: u64,
    pub totals: Totals,
    pub aborted: Amount,
    /// See [`Cleanup::uncleaned`].
    pub uncleaned: Option<(u64, u64)>,
    /// By cluster id and producer id.
    producers: FxHashMap<(Option<&'a str>, i64), Amount>,
}

impl<'a> Stats<'a> {
    /// `options` must count records.
    pub fn read(store: &Store, nodes: &'a [Node], options: &Options) -> Self {
        let dirs: Vec<_> =
            nodes.iter().enumerate().flat_map(|(at, node)| node.dirs.iter().map(move |dir| (at, dir))).collect();
        let log_dirs: Vec<_> = dirs.par_iter().map(|(_, dir)| LogDirScan::read(store, dir)).collect();
        let metadata: Vec<_> = nodes.par_iter().map(|node| Metadata::read(store, node, &log_dirs)).collect();
        let shared: Vec<_> = log_dirs.iter().cloned().map(Arc::new).collect();
        let read = each_partition_dir(&log_dirs, |log_dir, at| {
            let number = log_dirs.element_offset(log_dir).filter(|_| options.covers(at))?;
            let (node, metadata) = (&nodes[dirs[number].0], &metadata[dirs[number].0]);
            let facts = PartitionFacts::read(store, &shared[number], at, metadata, options);
            Some(PartitionStats::of(store, &facts, node, metadata))
        });
        let (mut partitions, problems): (Vec<_>, Vec<_>) = read.into_iter().flatten().unzip();

        let mut caveats = archives::caveats(store, nodes);
        nodes.iter().flat_map(Node::unchecked).for_each(|it| caveats.push(unchecked::finding(it)));
        problems.iter().flat_map(Caveats::iter).for_each(|finding| caveats.push(finding.clone()));
        let (mut total, mut topics) = (Usage::default(), BTreeMap::<_, Usage>::new());
        for partition in &partitions {
            total.add(&partition.usage);
            topics.entry(partition.name.topic.clone()).or_default().add(&partition.usage);
        }
        let mut topics = Vec::from_iter(topics);
        topics.sort_by_key(|(_, usage)| Reverse(usage.disk_bytes));
        partitions.sort_by_cached_key(|partition| Reverse(partition.usage.disk_bytes));
        Self { total, topics, partitions, caveats }
    }
}

impl<'a> PartitionStats<'a> {
    fn of(store: &Store, facts: &PartitionFacts, node: &'a Node, metadata: &Metadata) -> (Self, Caveats) {
        let (mut cleanup, mut caveats) = (Cleanup::of(facts, metadata), damage::of_counted(facts));
        let mut usage = Usage {
            directories: 1,
            segments: facts.scan.segments.len(),
            uncleaned: cleanup.uncleaned,
            ..Usage::default()
        };
        match files_of(store, facts) {
            Ok(files) => usage.disk_bytes = files.iter().map(|file| store.allocated_bytes(file)).sum(),
            Err(_) if facts.scan.failure.is_some() => {}
            Err(cause) => caveats.add(
                Severity::Error,
                Code::FileUnreadable,
                facts.path(),
                format!("It cannot be listed: {cause}"),
            ),
        }
        let others = facts.scan.partition_dir.others.iter();
        let leftovers =
            others.filter(|(_, name)| matches!(name, FileName::Numbered { stage, .. } if *stage != Stage::Current));
        let leftover_bytes: u64 = leftovers.map(|(name, _)| store.allocated_bytes(&facts.path().join(name))).sum();
        if leftover_bytes > 0 {
            cleanup.obstacles.push((Obstacle::LeftoverFiles, leftover_bytes));
        }
        if let Some(tally) = &facts.scan.tally {
            usage.totals = tally.totals.clone();
            for (id, producer) in &tally.producers {
                usage.aborted += producer.aborted;
                usage.producers.insert((node.cluster_id(), *id), producer.data);
            }
        }
        (Self { path: facts.path().to_owned(), name: facts.name().partition.clone(), usage, cleanup }, caveats)
    }
}

/// Those of the directory, unless one file was named.
fn files_of(store: &Store, facts: &PartitionFacts) -> std::io::Result<Vec<PathBuf>> {
    let directory = &facts.scan.partition_dir;
    Ok(match directory.layout {
        Layout::Broker | Layout::Remote if !facts.is_one_file() => {
            store.list(facts.path())?.iter().map(|entry| facts.path().join(&entry.name)).collect()
        }
        _ => directory.segments.iter().map(|files| directory.path_of(files, Part::Log)).collect(),
    })
}

impl Usage<'_> {
    /// Those that wrote the most bytes, the largest first. `None` stands for all batches without a producer id.
    pub fn largest_producers(&self) -> Vec<(Option<i64>, Amount)> {
        let mut all: Vec<_> = self.producers.iter().filter(|(_, amount)| amount.records > 0).collect();
        all.sort_unstable_by_key(|(key, amount)| (Reverse(amount.bytes), **key));
        let largest = all.into_iter().take(MOST_PRODUCERS);
        largest.map(|((_, id), amount)| (Some(*id).filter(|id| *id != NO_PRODUCER), *amount)).collect()
    }

    fn add(&mut self, other: &Self) {
        self.directories += other.directories;
        self.segments += other.segments;
        self.disk_bytes += other.disk_bytes;
        self.totals += &other.totals;
        self.aborted += other.aborted;
        if let Some((uncleaned, all)) = other.uncleaned {
            let sum = self.uncleaned.get_or_insert_default();
            *sum = (sum.0 + uncleaned, sum.1 + all);
        }
        other.producers.iter().for_each(|(key, amount)| *self.producers.entry(*key).or_default() += *amount);
    }
}
