//! A partition's end and its open transactions, from its last batches and its newest snapshot.

use std::ops::ControlFlow;
use std::path::PathBuf;

use super::damage::{Cause, Damage};
use super::log::Log;
use super::partition_dir::PartitionDir;
use super::producer_delta::{OpenTransaction, ProducerStateDelta};
use super::walker::Item;
use crate::error::{At, Result};
use crate::format::names::Part;
use crate::format::{Offset, producer_snapshot};
use crate::scan::discover::PartitionPath;
use crate::store::Store;

#[derive(Clone, Debug)]
pub struct Tail {
    pub partition_dir: PartitionDir,
    /// `None` without a segment.
    pub end_offset: Option<Offset>,
    /// Oldest first. `None` if only reading the whole log could tell.
    pub open: Option<Vec<OpenTransaction>>,
    /// The first damage that was met on the way, and its segment.
    pub damage: Option<(PathBuf, Box<Damage>)>,
}

/// What to do about open transactions in a log without a usable producer snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WithoutSnapshot {
    LeaveUnknown,
    ReadEverything,
}

impl Tail {
    pub fn read(store: &Store, at: &PartitionPath, without_snapshot: WithoutSnapshot) -> Result<Self> {
        let partition_dir = PartitionDir::read(store, &PartitionPath { only_file: None, ..at.clone() }).at(&at.path)?;
        let log = Log::open(store, &partition_dir);
        let (mut end_offset, mut damage) = (partition_dir.segments.last().map(|last| last.base_offset), None);
        let mut walk = |from: Offset, mut producer_delta: ProducerStateDelta| {
            log.walk(from, |path, walker, item| {
                match item {
                    Item::Batch(batch) => {
                        end_offset = end_offset.max(Some(batch.header.next_offset()));
                        if batch.header.base_offset >= from {
                            producer_delta
                                .add(&batch.header, || walker.marker(batch.position, &batch.header).ok().flatten());
                            producer_delta.aborts.clear();
                        }
                    }
                    // A preallocated segment ends in zeros.
                    Item::Damage(met) if met.cause == Cause::Zeros && met.resumes_at.is_none() => {}
                    Item::Damage(met) => drop(damage.get_or_insert((path.to_owned(), met))),
                }
                ControlFlow::Continue(())
            })
            .map(|()| (producer_delta, end_offset))
        };
        let (_, end) = walk(Offset::MAX, ProducerStateDelta::default())?;
        let first = partition_dir.segments.first().map(|first| first.base_offset);
        let usable =
            partition_dir.producer_snapshots.iter().rev().filter(|offset| (first..=end).contains(&Some(**offset)));
        let mut snapshots = usable.filter_map(|offset| {
            let entries =
                producer_snapshot::parse(&store.read(&partition_dir.numbered(*offset, Part::ProducerSnapshot)).ok()?)
                    .ok()?;
            Some((*offset, ProducerStateDelta::of_snapshot(&entries)))
        });
        let from_start = (without_snapshot == WithoutSnapshot::ReadEverything || first == end)
            .then(|| (Offset::ZERO, ProducerStateDelta::default()));
        let open = match snapshots.next().or(from_start) {
            Some((from, producer_delta)) if Some(from) < end => Some(walk(from, producer_delta)?.0.open_transactions()),
            known => known.map(|(_, producer_delta)| producer_delta.open_transactions()),
        };
        drop(log);
        Ok(Self { partition_dir, end_offset, open, damage })
    }
}
