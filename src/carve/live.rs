//! Which of a log's batches are still in the files of a mounted log directory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::chain::Chain;
use super::image::Image;
use super::order::{BatchId, has_data, id};
use crate::error::{At, Result};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::format::OffsetRange;
use crate::format::batch::Header;
use crate::format::codec::Decompressor;
use crate::format::names::{Part, TopicPartition};
use crate::scan::given::{Node, PartitionPath};
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::{Hints, Item, Walker};
use crate::store::Store;
use crate::store::source::Source;

/// The segments and metadata snapshots of the given directories.
pub struct LiveFiles<'a> {
    store: &'a Store,
    files: Vec<(&'a PartitionPath, PathBuf)>,
}

/// What they have of one log.
#[derive(Default)]
pub struct Live {
    /// The directories with some of its batches. A copy may have no partition's name.
    pub directories: BTreeMap<PathBuf, Option<TopicPartition>>,
    /// The log's offsets that none of them has.
    pub lost: Vec<OffsetRange>,
}

impl<'a> LiveFiles<'a> {
    pub fn list(store: &'a Store, nodes: &'a [Node]) -> Result<Self> {
        let mut files = Vec::new();
        for at in nodes.iter().flat_map(Node::partition_dirs) {
            let dir = PartitionDir::read(store, at).at(&at.path)?;
            let segments = dir.segments.iter().map(|segment| dir.path_of(segment, Part::Log));
            let snapshots = dir.metadata_snapshots.iter().map(|id| dir.metadata_snapshot_path(*id));
            files.extend(segments.chain(snapshots).map(|path| (at, path)));
        }
        Ok(Self { store, files })
    }

    pub fn size_bytes(&self) -> u64 {
        self.files.iter().filter_map(|(_, path)| self.store.size(path).ok()).sum()
    }

    /// A file is compared with each log that has a piece whose first or last batch is in that file.
    pub(super) fn compare(&self, image: &Image, chains: &[Chain]) -> Result<Vec<Live>> {
        let mut edges = FxHashMap::<BatchId, BTreeSet<usize>>::default();
        for (number, chain) in chains.iter().enumerate() {
            for batch in chain.pieces.iter().flat_map(|piece| [&piece.summary.first, &piece.summary.last]) {
                edges.entry(id(batch)).or_default().insert(number);
            }
        }
        let compare = |(at, path): &(&'a PartitionPath, PathBuf)| {
            let source = self.store.open(path).at(path)?;
            let (mut numbers, mut offsets) = (BTreeSet::<usize>::new(), None::<OffsetRange>);
            for batch in batches(&source) {
                numbers.extend(edges.get(&id(&batch)).into_iter().flatten());
                offsets.get_or_insert(batch.offsets()).end = batch.next_offset();
            }
            let shared =
                |number: usize| Some((number, *at, shared(image, &chains[number], &source, offsets.clone()?)?));
            Ok(Vec::from_iter(numbers.into_iter().filter_map(shared)))
        };
        let mut live = Vec::from_iter(chains.iter().map(|_| (Live::default(), Vec::new())));
        for (number, at, offsets) in self.files.par_iter().map(compare).collect::<Result<Vec<_>>>()?.concat() {
            let name = Some(&at.name.partition).filter(|name| name.partition >= 0);
            live[number].0.directories.insert(at.path.clone(), name.cloned());
            live[number].1.extend(offsets);
        }
        let with_lost = |((live, offsets), chain): ((Live, Vec<OffsetRange>), &Chain)| {
            let lost = OffsetSet::from_iter(chain.stretches()).without(&OffsetSet::from_iter(offsets));
            Live { lost: lost.iter().collect(), ..live }
        };
        Ok(live.into_iter().zip(chains).map(with_lost).collect())
    }
}

fn batches(source: &Source) -> impl Iterator<Item = Header> {
    Walker::new(source, Hints::default())
        .filter_map(|item| if let Item::Batch(batch) = item { Some(batch.header) } else { None })
}

/// The stretches of `chain` that are in a file with these `offsets`. `None` if they have no data.
fn shared(image: &Image, chain: &Chain, file: &Source, offsets: OffsetRange) -> Option<Vec<OffsetRange>> {
    let (mut live, mut decompressor) = (batches(file).peekable(), Decompressor::default());
    let (mut stretches, mut is_data) = (Vec::<OffsetRange>::new(), false);
    let first = chain.pieces.partition_point(|piece| piece.summary.offsets().end <= offsets.start);
    // The offsets that compaction has removed go with the batch after them.
    let mut start = chain.pieces[..first].last().map_or(chain.summary.offsets().start, |it| it.summary.offsets().end);
    for piece in chain.pieces[first..].iter().take_while(|piece| piece.summary.offsets().start < offsets.end) {
        image.walk(&piece.extents, &mut decompressor, |_, carved, _| {
            while live.next_if(|batch| batch.last_offset < carved.last_offset).is_some() {}
            let is_live = live.peek().is_some_and(|batch| id(batch) == id(carved));
            match stretches.last_mut() {
                Some(stretch) if is_live && stretch.end == start => stretch.end = carved.next_offset(),
                _ => stretches.extend(is_live.then(|| start..carved.next_offset())),
            }
            (start, is_data) = (carved.next_offset(), is_data || (is_live && has_data(carved)));
        });
    }
    (is_data || !chain.summary.has_data).then_some(stretches)
}
