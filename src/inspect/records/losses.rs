//! Marks the offsets that are lost. `check`'s own facts decide, and are read in full only once a walk has met a gap.

use std::path::Path;

use crate::facts::loss::LossCause;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Finding};
use crate::format::batch::Header;
use crate::format::{Offset, OffsetRange};
use crate::inspect::findings::{error, note};
use crate::inspect::log_facts::LogFacts;
use crate::scan::partition_dir::SegmentFiles;
use crate::scan::walker::Cursor;
use crate::store::Store;

/// Offsets that no batch has, with no damage in their place.
pub(super) struct Gap<'a> {
    pub offsets: OffsetRange,
    /// `None` at the end of a segment.
    next: Option<&'a Header>,
    is_at_start: bool,
}

impl<'a> Gap<'a> {
    #[inline(always)]
    pub fn before(cursor: &Cursor, next: &'a Header) -> Option<Self> {
        Some(Self { next: Some(next), ..Self::up_to(cursor, Some(next.base_offset))? })
    }

    #[inline(always)]
    pub fn up_to(cursor: &Cursor, next_offset: Option<Offset>) -> Option<Self> {
        let offsets = cursor.expected_offset?..next_offset?;
        (!offsets.is_empty() && !cursor.after_damage).then_some(Self {
            offsets,
            next: None,
            is_at_start: cursor.position == 0,
        })
    }

    /// `None` if nothing is lost. The gap lies in or at the end of that segment.
    pub fn finding(&self, store: &Store, facts: &LogFacts, files: &SegmentFiles, path: &Path) -> Option<Finding> {
        if self.next.is_some_and(Header::ends_salvaged_gap) {
            let sentence = "A repair gave up the records that were here";
            return Some(note(Code::GapSalvaged, path, sentence).offsets(self.offsets.clone()));
        }
        let is_inside = self.next.is_some() && !self.is_at_start;
        // The cleaner leaves gaps in every segment but the active one.
        if is_inside && !files.is_active() && facts.at_ends(store).may_be_compacted {
            return None;
        }
        let facts = facts.in_full(store);
        if facts.has_swapped_names() {
            let sentence = "Segments have each other's names, so records are out of order, and a seek can miss them";
            return Some(error(Code::SegmentMisnamed, path, sentence).offsets(self.offsets.clone()));
        }
        let number = facts.scan.segments.partition_point(|segment| segment.files.base_offset < files.base_offset);
        let missing = facts.losses.in_segment(number).iter().filter(|loss| loss.cause == LossCause::Missing);
        // A scan lists only the first gaps inside a segment. If those are losses, so are the later ones.
        let lost = missing.map(|loss| &loss.offsets).find_map(|lost| match self.offsets.contains(&lost.start) {
            true => Some(lost.clone()),
            false => {
                (is_inside && !facts.may_be_compacted && lost.end < self.offsets.start).then(|| self.offsets.clone())
            }
        })?;
        Some(error(Code::OffsetsMissing, path, "Records are missing here, and not because of compaction").offsets(lost))
    }
}

/// The loss below the first segment, or the records there that only remote storage has.
pub(super) fn at_start(store: &Store, facts: &LogFacts) -> Option<Finding> {
    let ends = facts.at_ends(store);
    if ends.losses.has_no_segments {
        return Some(error(Code::PartitionMissing, ends.path(), "It has no segment, though it once had records"));
    }
    if ends.is_tiered() {
        let remote = Some(ends.log_start.offset?..ends.scan.first_offset()?).filter(|remote| !remote.is_empty())?;
        let sentence = "Left out, because they are only in remote storage. dump reads a download of its segments";
        return Some(note(Code::NotChecked, ends.path(), sentence).offsets(remote));
    }
    ends.losses.head.as_ref()?;
    let lost = facts.in_full(store).losses.head.clone()?;
    Some(error(Code::OffsetsMissing, ends.path(), "The first segments are missing").offsets(lost))
}

/// The loss after the last batch.
pub(super) fn at_end(store: &Store, facts: &LogFacts) -> Option<Finding> {
    let ends = facts.at_ends(store);
    let lost_tail = |facts: &PartitionFacts| facts.losses.tail(&facts.scan);
    let lost = lost_tail(ends).and_then(|_| lost_tail(facts.in_full(store)))?;
    Some(error(Code::TailLost, ends.path(), "The log ends early, and its last records are missing").offsets(lost))
}
