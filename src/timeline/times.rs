//! Looks up when some batches were written. Each log is walked once, however many of its offsets are wanted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::event::{Clock, Proof, Span};
use crate::format::Offset;
use crate::format::batch::Header;
use crate::format::names::{INTERNAL_TOPICS, Part};
use crate::scan::given::PartitionPath;
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::Item;
use crate::store::Store;

#[derive(Default)]
pub struct Wanted<'a>(HashMap<&'a Path, (&'a PartitionPath, BTreeSet<Offset>)>);

/// By partition directory.
pub struct Times(HashMap<PathBuf, (PartitionDir, BTreeMap<Offset, Span>)>);

impl<'a> Wanted<'a> {
    pub fn add(&mut self, at: &'a PartitionPath, offsets: impl IntoIterator<Item = Offset>) {
        self.0.entry(&at.path).or_insert((at, BTreeSet::new())).1.extend(offsets.into_iter().filter(|it| it.is_set()));
    }

    pub fn read(self, store: &Store) -> Times {
        let read = |(at, offsets): (&PartitionPath, BTreeSet<Offset>)| {
            let directory = PartitionDir::read(store, at).ok()?;
            let times = look_up(store, &directory, &Vec::from_iter(offsets));
            Some((at.path.clone(), (directory, times)))
        };
        Times(self.0.into_par_iter().filter_map(|(_, wanted)| read(wanted)).collect())
    }
}

impl Times {
    /// Of the batch that has the offset, or else of the next intact one in its segment.
    pub fn get(&self, at: &PartitionPath, offset: Offset) -> Option<Span> {
        self.0.get(&at.path)?.1.get(&offset).copied()
    }

    /// The segment that has the offset, or would have it.
    pub fn proof(&self, at: &PartitionPath, offset: Offset) -> Proof {
        let segment = self.0.get(&at.path).and_then(|(directory, _)| {
            Some(directory.path_of(directory.segments.get(directory.segment_holding(offset))?, Part::Log))
        });
        Proof { path: segment.unwrap_or_else(|| at.path.clone()).into(), offset: Some(offset) }
    }
}

/// `offsets` ascend.
fn look_up(store: &Store, directory: &PartitionDir, offsets: &[Offset]) -> BTreeMap<Offset, Span> {
    let (log, mut times) = (Log::open(store, directory), BTreeMap::new());
    let is_internal = INTERNAL_TOPICS.contains(&directory.name.partition.topic.as_str());
    for offsets in offsets.chunk_by(|a, b| directory.segment_holding(*a) == directory.segment_holding(*b)) {
        let files = directory.segments.get(directory.segment_holding(offsets[0]));
        let Some(segment) = files.and_then(|files| log.segment(files).ok()) else { continue };
        let (mut walker, mut found) = (segment.walker(), None::<Header>);
        for &offset in offsets {
            if found.is_none_or(|header| header.last_offset < offset) {
                let reached = walker.cursor();
                walker.seek(offset);
                if walker.cursor().position < reached.position {
                    walker.jump_to(reached);
                }
                found = walker.find_map(|item| match item {
                    Item::Batch(batch) if batch.header.last_offset >= offset => Some(batch.header),
                    _ => None,
                });
            }
            if let Some(header) = found.filter(|header| header.max_timestamp.is_set()) {
                let is_nodes = is_internal || header.is_control() || header.has_log_append_time();
                let clock = if is_nodes { Clock::Node } else { Clock::Producer };
                times.insert(offset, Span::at(header.max_timestamp, clock));
            }
        }
    }
    times
}
