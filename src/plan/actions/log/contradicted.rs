//! Stops a salvage that would keep batches next to damage which one of the partition's other files contradicts and
//! none confirms. Salvage rewrites those files from the batches, so nothing would show the mistake afterwards.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use super::other_files::{Comparison, OtherFiles};
use crate::facts::partition::PartitionFacts;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::names::{CheckpointKind, Part};
use crate::format::{Offset, OffsetRange, Position};
use crate::plan::action::Reason;
use crate::scan::damage::{Cause, Damage};
use crate::scan::runs::is_long_run;
use crate::scan::segment::Segment;
use crate::scan::walker::Item;
use crate::store::source::Source;
use crate::store::window::Window;
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped};

/// Each partition's result from before its log first changed, since a correction can already rebuild its indexes.
#[derive(Default)]
pub struct Contradictions(Mutex<HashMap<PathBuf, Option<Reason>>>);

/// One segment's runs, as far as it was walked.
pub struct Runs<'a> {
    window: Window<'a>,
    files: &'a OtherFiles<'a>,
    exceeded_end: Option<Offset>,
    runs: Vec<Run<'a>>,
}

/// Valid batches, with damage or an end of the file on both sides.
struct Run<'a> {
    range: Range<Position>,
    offsets: OffsetRange,
    batches: usize,
    is_confirmed: bool,
    /// One of them spans the log end that a clean shutdown recorded.
    spans_end: bool,
    contradicted_by: BTreeSet<&'a PathBuf>,
}

impl Contradictions {
    /// What was found when the partition was first examined. That is `found`, if this is the first time.
    pub fn first(&self, facts: &PartitionFacts, found: Option<Reason>) -> Option<Reason> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(facts.path().to_owned()).or_insert(found).clone()
    }
}

impl<'a> Runs<'a> {
    pub fn new(facts: &PartitionFacts, segment: &Segment, source: &'a Source, files: &'a OtherFiles) -> Self {
        Self { window: Window::new(source), files, exceeded_end: exceeded_end(facts, segment), runs: Vec::new() }
    }

    /// A batch with one flipped bit counts, since it is corrected before salvage.
    pub fn add(&mut self, item: &Item) {
        let (position, header) = match item {
            Item::Batch(batch) => (batch.position, batch.header),
            Item::Damage(damage) if let Some(header) = self.corrected_header(damage) => (damage.range.start, header),
            Item::Damage(_) => return,
        };
        let mut run = self.runs.pop_if(|run| run.range.end == position).unwrap_or_else(|| Run {
            range: position..position,
            offsets: header.offsets(),
            batches: 0,
            is_confirmed: false,
            spans_end: false,
            contradicted_by: BTreeSet::new(),
        });
        (run.range.end, run.offsets.end) = (position + header.size_bytes(), header.next_offset());
        run.batches += 1;
        run.spans_end |= self.exceeded_end.is_some_and(|end| header.base_offset < end && end <= header.last_offset);
        for (file, comparison) in self.files.compare(position, &header) {
            match comparison {
                Comparison::Confirms => run.is_confirmed = true,
                Comparison::Contradicts => drop(run.contradicted_by.insert(file)),
            }
        }
        self.runs.push(run);
    }

    pub fn contradicted_by_files(&self, facts: &PartitionFacts, segment: &Segment) -> Option<Reason> {
        let (certain, uncertain): (Vec<_>, Vec<_>) = self.runs.iter().partition(|run| run.is_certain(segment));
        // A file that contradicts the log's own batches is damaged itself.
        let damaged: BTreeSet<_> = certain.into_iter().flat_map(|run| &run.contradicted_by).copied().collect();
        uncertain.into_iter().find_map(|run| {
            let names: Vec<_> =
                run.contradicted_by.difference(&damaged).filter_map(|file| file.file_name()?.to_str()).collect();
            (!names.is_empty()).then(|| {
                format!(
                    "Not salvaged: {}, and they contradict {}. Use --from-replica or --refetch. With no other replica, \
                     copy the partition directory and read the records with `kafsck dump --records`. If they are \
                     another partition's, overwrite these bytes with zeros. If not, remove what they contradict. \
                     Then run this again.",
                    run.describe(facts, segment),
                    names.join(" and ")
                )
            })
        })
    }

    /// Damage after which no offset is missing is removed as stray bytes. But where it begins with a torn batch that
    /// continues the log, a different batch after it claims the same offsets, and one of the two is another log's.
    pub fn contradicted_by_torn_batch(&self, facts: &PartitionFacts, segment: &Segment) -> Option<Reason> {
        let known_ends = [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].map(|kind| facts.entry(kind));
        stray_torn_batches(segment).find_map(|Damage { range, claimed, .. }| {
            let run = &self.runs[self.runs.binary_search_by_key(&range.end, |run| run.range.start).ok()?];
            let next = Header::parse(&self.window.peek::<HEADER_BYTES>(range.end));
            let differs = next.is_framed() && (next.base_offset, next.length) != (claimed.base_offset, claimed.length);
            (differs && !run.is_certain(segment) && !known_ends.contains(&Some(run.offsets.end))).then(|| {
                format!(
                    "Not repaired: {}, and the damaged bytes from position {} begin with a different batch for the \
                     first of these offsets.",
                    run.describe(facts, segment),
                    grouped(range.start)
                )
            })
        })
    }

    /// A clean shutdown records the log end in two checkpoints. If they are merely old, a batch ends there.
    pub fn contradicted_by_shutdown(&self, facts: &PartitionFacts, segment: &Segment) -> Option<Reason> {
        let end = self.exceeded_end?;
        let beyond = &self.runs[self.runs.iter().position(|run| run.offsets.end >= end)?..];
        let is_doubted =
            (beyond[0].offsets.start > end || beyond[0].spans_end) && !beyond.iter().any(|run| run.is_certain(segment));
        is_doubted.then(|| {
            format!(
                "Not repaired: {}, and both the recovery point and the high watermark show that the log ended at \
                 offset {end} when the broker shut down.",
                beyond[0].describe(facts, segment)
            )
        })
    }

    /// The header that the first damaged batch has once its flipped bit is corrected.
    fn corrected_header(&self, damage: &Damage) -> Option<Header> {
        let bit = damage.flipped_bit?;
        let mut head = self.window.peek::<HEADER_BYTES>(damage.range.start);
        if let Some(byte) = head.get_mut((bit.position - damage.range.start) as usize) {
            *byte ^= bit.mask;
        }
        Some(Header::parse(&head)).filter(Header::has_sane_offsets)
    }
}

/// Whether a walk could show a contradiction that stops even a correction.
pub fn may_have_foreign_batches(facts: &PartitionFacts, segment: &Segment) -> bool {
    stray_torn_batches(segment).next().is_some() || exceeded_end(facts, segment).is_some()
}

/// The log end that a clean shutdown recorded, if this is the active segment, is damaged, and goes beyond it.
fn exceeded_end(facts: &PartitionFacts, segment: &Segment) -> Option<Offset> {
    let [recovery_point, high_watermark] = facts.log_dir.checkpointed_ends(facts.name());
    let is_suspect = facts.shutdown.was_closed() && segment.files.is_active() && segment.has_holes();
    let offsets = segment.files.base_offset..segment.end_offset();
    recovery_point.filter(|end| is_suspect && high_watermark == Some(*end) && offsets.contains(end))
}

fn stray_torn_batches(segment: &Segment) -> impl Iterator<Item = &Damage> {
    segment.summary.faults.iter().filter_map(|fault| fault.damage()).filter(|damage| is_stray_torn_batch(damage))
}

/// Only the offset and the length are asked for, since the damage may begin just after them.
fn is_stray_torn_batch(damage: &Damage) -> bool {
    let Some(expected) = damage.expected_offset.filter(|expected| damage.resumes_at == Some(*expected)) else {
        return false;
    };
    let claimed = &damage.claimed;
    // A wrapper stores its last offset. Even compressed, each of its messages takes some bytes.
    let reach = if claimed.is_legacy() { claimed.size_bytes() as i64 / 2 } else { 1 };
    matches!(damage.cause, Cause::BadCrc | Cause::Noise | Cause::Foreign)
        && claimed.is_framed()
        && claimed.base_offset >= expected
        && claimed.base_offset < expected.wrapping_add(reach)
}

impl Run<'_> {
    fn is_certain(&self, segment: &Segment) -> bool {
        self.is_confirmed
            || is_long_run(self.batches, self.range.end - self.range.start)
            || (self.range.end == segment.size_bytes && Some(self.offsets.end) == segment.files.next_base_offset)
    }

    fn describe(&self, facts: &PartitionFacts, segment: &Segment) -> String {
        format!(
            "{} at position {} of {} are batches that pass their CRCs ({}). They may be another partition's: no file \
             confirms them",
            counted(self.range.end - self.range.start, "byte"),
            grouped(self.range.start),
            facts.path_of(segment, Part::Log).shown(),
            words::offsets(&self.offsets)
        )
    }
}
