//! The places where a log lacks batches that no heal brings back.

use std::ops::Range;

use super::derived::splice_log;
use super::draft::{Edits, Reason};
use crate::check::subject::PartitionFacts;
use crate::format::batch::Header;
use crate::format::codec::PayloadError;
use crate::format::{OffsetRange, Position};
use crate::scan::damage::Cause;
use crate::scan::segment::Segment;
use crate::scan::summary::FaultKind;
use crate::store::Store;
use crate::store::content::Content;

#[derive(Clone, Debug)]
pub struct Loss<'a> {
    pub segment: &'a Segment,
    /// The bytes to replace. Empty where batches are simply absent.
    pub range: Range<Position>,
    /// Empty where the bytes stand in for no offset that is known.
    pub offsets: OffsetRange,
    /// The first lost batch's header, if it can be believed.
    pub header: Option<Header>,
}

impl Loss<'_> {
    /// The header of the one batch that was lost, if it accounts for every byte and offset.
    pub fn sole_batch(&self) -> Option<&Header> {
        self.header.as_ref().filter(|header| {
            header.size_bytes() == self.range.end - self.range.start && header.next_offset() == self.offsets.end
        })
    }
}

/// In log order.
pub fn losses<'a>(facts: &PartitionFacts<'a>) -> Vec<Loss<'a>> {
    let mut losses: Vec<Loss> = Vec::new();
    let lost_end = facts.lost_end_offset();
    for segment in &facts.scan.segments {
        let mut follows_damage = false;
        for fault in &segment.summary.faults {
            let mut loss = match &fault.kind {
                FaultKind::Payload { position, header, error: PayloadError::Malformed(_) } => Loss {
                    segment,
                    range: *position..position + header.size_bytes(),
                    offsets: header.base_offset..header.next_offset(),
                    header: Some(*header),
                },
                FaultKind::Damage(damage) => {
                    let first = damage.expected_offset.unwrap_or(segment.files.base_offset);
                    // An intact batch that fits nowhere still tells how many offsets it took.
                    let misplaced =
                        (damage.cause == Cause::Misplaced).then(|| damage.claimed.moved_to(first).next_offset());
                    let end = damage
                        .lost_offsets(segment.files.next_base_offset.or(lost_end).or(misplaced))
                        .map_or(first, |lost| lost.end);
                    Loss {
                        segment,
                        range: damage.range.clone(),
                        offsets: first..end,
                        header: damage.header_fits().then_some(damage.claimed),
                    }
                }
                _ => continue,
            };
            if let Some(earlier) = losses
                .pop_if(|earlier| follows_damage && fault.damage().is_some() && earlier.range.end == loss.range.start)
            {
                loss = Loss { range: earlier.range.start..loss.range.end, header: earlier.header, ..loss };
            }
            follows_damage = fault.damage().is_some();
            losses.push(loss);
        }
    }
    let absent = |segment, position, offsets| Loss { segment, range: position..position, offsets, header: None };
    losses.extend(facts.missing().iter().map(|gap| absent(gap.segment, gap.position, gap.offsets.clone())));
    if let Some((last, end)) = facts.scan.segments.last().filter(|last| !last.ends_in_damage()).zip(lost_end) {
        losses.push(absent(last, last.size_bytes, last.end_offset()..end));
    }
    losses.sort_by_key(|loss| (loss.segment.files.base_offset, loss.range.start, loss.range.end));
    losses
}

/// Puts one replacement in the place of each loss.
pub fn replace(
    edits: &mut Edits,
    store: &Store,
    facts: &PartitionFacts,
    losses: &[Loss],
    replacements: Vec<Content>,
) -> Result<(), Reason> {
    let mut replacements = replacements.into_iter();
    for losses in losses.chunk_by(|a, b| a.segment.files == b.segment.files) {
        let splices = losses.iter().map(|loss| loss.range.clone()).zip(replacements.by_ref()).collect();
        splice_log(edits, store, facts, losses[0].segment, splices)?;
    }
    Ok(())
}
