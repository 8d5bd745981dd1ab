//! A partition's end and its open transactions, from its last batches and its newest snapshot.

use std::ops::ControlFlow;
use std::path::PathBuf;

use super::damage::{Cause, Damage};
use super::folder::Folder;
use super::log::Log;
use super::trail::{OpenTransaction, Trail};
use super::walker::Item;
use crate::disk::Disk;
use crate::disk::discover::FolderPath;
use crate::error::{At, Result};
use crate::format::names::Part;
use crate::format::{Offset, producer_snapshot};

#[derive(Clone, Debug)]
pub struct Tail {
    pub folder: Folder,
    /// `None` without a segment.
    pub end_offset: Option<Offset>,
    pub size_bytes: u64,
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
    pub fn read(disk: &Disk, at: &FolderPath, without_snapshot: WithoutSnapshot) -> Result<Self> {
        let folder = Folder::read(disk, &FolderPath { only_file: None, ..at.clone() }).at(&at.path)?;
        let sizes = folder
            .segments
            .iter()
            .map(|files| folder.path_of(files, Part::Log))
            .map(|path| path.metadata().at(&path).map(|file| file.len()));
        let size_bytes = sizes.sum::<Result<u64>>()?;
        let log = Log::open(disk, &folder);
        let (mut end_offset, mut damage) = (folder.segments.last().map(|last| last.base_offset), None);
        let mut walk = |from: Offset, mut trail: Trail| {
            log.walk(from, |path, walker, item| {
                match item {
                    Item::Batch(batch) => {
                        end_offset = end_offset.max(Some(batch.header.next_offset()));
                        if batch.header.base_offset >= from {
                            trail.add(&batch.header, || walker.marker(batch.position, &batch.header).ok().flatten());
                            trail.aborts.clear();
                        }
                    }
                    // A preallocated segment ends in zeros.
                    Item::Damage(met) if met.cause == Cause::Zeros && met.resumes_at.is_none() => {}
                    Item::Damage(met) => drop(damage.get_or_insert((path.to_owned(), met))),
                }
                ControlFlow::Continue(())
            })
            .map(|()| (trail, end_offset))
        };
        let (_, end) = walk(Offset::MAX, Trail::default())?;
        let first = folder.segments.first().map(|first| first.base_offset);
        let usable = folder.producer_snapshots.iter().rev().filter(|offset| (first..=end).contains(&Some(**offset)));
        let mut snapshots = usable.filter_map(|offset| {
            let entries =
                producer_snapshot::parse(&disk.read(&folder.numbered(*offset, Part::ProducerSnapshot)).ok()?).ok()?;
            Some((*offset, Trail::of_snapshot(&entries)))
        });
        let from_start =
            (without_snapshot == WithoutSnapshot::ReadEverything || first == end).then(|| (0, Trail::default()));
        let open = match snapshots.next().or(from_start) {
            Some((from, trail)) if Some(from) < end => Some(walk(from, trail)?.0.open_transactions()),
            known => known.map(|(_, trail)| trail.open_transactions()),
        };
        drop(log);
        Ok(Self { folder, end_offset, size_bytes, open, damage })
    }
}
