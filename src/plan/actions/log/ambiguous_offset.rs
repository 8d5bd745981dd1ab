//! Stops a correction that would have to guess which of two batches has the wrong offset. Between the gaps of a
//! compacted log, one flipped bit in either can explain why they are out of order.

use std::collections::VecDeque;

use super::other_files::OtherFiles;
use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::names::{CheckpointKind, Part};
use crate::format::{Offset, OffsetRange, Position};
use crate::plan::action::Reason;
use crate::scan::damage::Cause;
use crate::scan::segment::Segment;
use crate::scan::walker::Item;
use crate::sys::path::Shown;
use crate::words::{self, grouped};

/// A batch that passes its CRC.
#[derive(Clone, Copy)]
struct Placed {
    position: Position,
    stored: Header,
    /// Where the scan puts it. `None` if it fits nowhere.
    header: Option<Header>,
}

/// Describes the first such pair among the segment's `items`.
pub fn find(
    facts: &PartitionFacts,
    segment: &Segment,
    files: &OtherFiles,
    items: impl Iterator<Item = Item>,
) -> Option<Reason> {
    let [first, second] = first_pair(facts, segment, files, items.filter_map(Placed::of))?;
    Some(format!(
        "Not repaired: the batches at positions {} ({}) and {} ({}) of {} are out of order. One flipped bit \
         in the offset of either explains that, and no other file shows which.",
        grouped(first.position),
        words::offsets(&first.stored.offsets()),
        grouped(second.position),
        words::offsets(&second.stored.offsets()),
        facts.path_of(segment, Part::Log).shown()
    ))
}

fn first_pair(
    facts: &PartitionFacts,
    segment: &Segment,
    files: &OtherFiles,
    mut batches: impl Iterator<Item = Placed>,
) -> Option<[Placed; 2]> {
    let is_confirmed = |position, header: &Header| {
        files.confirm(position, header) || facts.scan.partition_dir.producer_snapshots.contains(&header.next_offset())
    };
    let end =
        segment.files.next_base_offset.or(facts.entry(CheckpointKind::RecoveryPoint).max(Some(segment.end_offset())));
    let (mut window, mut start) = (VecDeque::from_iter(batches.by_ref().take(2)), segment.files.base_offset);
    loop {
        window.extend(batches.next());
        let (first, second) = (window.pop_front()?, *window.front()?);
        let end = window.get(1).map(|third| third.header.unwrap_or(third.stored).base_offset).or(end);
        // `kept` is the one that the scan leaves where it is.
        let could_be_wrong = |kept: Placed, blamed: Placed, room: OffsetRange| {
            let is_proven = |batch: Placed, other: &Header| {
                batch.header.is_some_and(|it| is_confirmed(batch.position, &it)) && !is_confirmed(batch.position, other)
            };
            let fits = |moved: &Header| room.start <= moved.base_offset && moved.next_offset() <= room.end;
            !kept.is_blamed()
                && blamed.is_blamed()
                && !is_proven(blamed, &blamed.stored)
                && kept.stored.with_one_offset_bit_flipped().filter(fits).any(|moved| !is_proven(kept, &moved))
        };
        let (earlier, later, end) = (first.stored, second.stored, end.unwrap_or(Offset::MAX));
        if [earlier, later].iter().all(Header::has_sane_offsets)
            && later.base_offset <= earlier.last_offset
            && ((later.next_offset() <= end && could_be_wrong(first, second, start..later.base_offset))
                || (start <= earlier.base_offset && could_be_wrong(second, first, earlier.next_offset()..end)))
        {
            return Some([first, second]);
        }
        start = first.header.map_or(start, |header| header.next_offset());
    }
}

impl Placed {
    fn of(item: Item) -> Option<Self> {
        match item {
            Item::Batch(batch) => {
                let (header, stored) = (batch.header, batch.stored.map_or(batch.header, |stored| *stored));
                // Only the offset field matters here.
                let stored = header.with_offset_field(stored.offset_field());
                Some(Self { position: batch.position, stored, header: Some(header) })
            }
            Item::Damage(damage) if damage.cause == Cause::Misplaced => {
                Some(Self { position: damage.range.start, stored: damage.claimed, header: None })
            }
            Item::Damage(_) => None,
        }
    }

    fn is_blamed(&self) -> bool {
        self.header != Some(self.stored)
    }
}
