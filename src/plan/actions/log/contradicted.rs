//! Stops a salvage that would keep batches next to damage which one of the partition's other files contradicts and
//! none confirms. Salvage rewrites those files from the batches, so nothing would show the mistake afterwards.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::other_files::{Comparison, OtherFiles};
use super::undecided::open_log;
use crate::facts::partition::PartitionFacts;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::names::{CheckpointKind, Part};
use crate::format::{OffsetRange, Position};
use crate::plan::action::{Reason, bytes_at, cannot_read};
use crate::scan::damage::{Cause, Damage};
use crate::scan::runs::is_long_run;
use crate::scan::segment::Segment;
use crate::scan::walker::{Batch, Item, Walker};
use crate::store::Store;
use crate::words::{self, counted, grouped};

/// Each partition's result from before its log first changed, since a correction can already rebuild its indexes.
#[derive(Default)]
pub struct Contradictions(Mutex<HashMap<PathBuf, Result<(), Reason>>>);

/// Valid batches, with damage or an end of the file on both sides.
struct Run<'a> {
    range: Range<Position>,
    offsets: OffsetRange,
    batches: usize,
    is_confirmed: bool,
    contradicted_by: BTreeSet<&'a PathBuf>,
}

impl Contradictions {
    pub fn ensure_none(&self, store: &Store, facts: &PartitionFacts) -> Result<(), Reason> {
        let results = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = results().get(facts.path()).cloned();
        known.unwrap_or_else(|| {
            let result = ensure_none(store, facts);
            results().insert(facts.path().to_owned(), result.clone());
            result
        })
    }
}

fn ensure_none(store: &Store, facts: &PartitionFacts) -> Result<(), Reason> {
    let log = open_log(store, facts);
    for segment in facts.scan.segments.iter().filter(|segment| segment.has_holes()) {
        let path = facts.path_of(segment, Part::Log);
        let open = log.segment(&segment.files).map_err(|cause| cannot_read(&path, &cause))?;
        let files = OtherFiles::read(store, facts, segment);
        let (certain, uncertain): (Vec<_>, Vec<_>) =
            runs(store, &path, open.walker(), &files)?.into_iter().partition(|run| run.is_certain(segment));
        // A file that contradicts the log's own batches is damaged itself.
        let damaged: BTreeSet<_> = certain.into_iter().flat_map(|run| run.contradicted_by).collect();
        for run in uncertain {
            let names: Vec<_> =
                run.contradicted_by.difference(&damaged).filter_map(|file| file.file_name()?.to_str()).collect();
            if !names.is_empty() {
                return Err(format!(
                    "Not salvaged: {} at position {} of {} are batches that pass their CRCs ({}). They may be another \
                     partition's: no file confirms them, and they contradict {}. Use --from-replica or --refetch. \
                     With no other replica, copy the partition directory and read the records with `kafsck dump \
                     --records`. If they are another partition's, overwrite these bytes with zeros. If not, remove \
                     what they contradict. Then run this again.",
                    counted(run.range.end - run.range.start, "byte"),
                    grouped(run.range.start),
                    path.display(),
                    words::offsets(&run.offsets),
                    names.join(" and ")
                ));
            }
        }
    }
    Ok(())
}

/// Damage after which no offset is missing is removed as stray bytes. But where it begins with a torn batch that
/// continues the log, a different batch after it claims the same offsets, and one of the two is another log's.
pub fn by_torn_batch(store: &Store, facts: &PartitionFacts) -> Result<Option<Reason>, Reason> {
    let log = open_log(store, facts);
    let known_ends = [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].map(|kind| facts.entry(kind));
    for segment in &facts.scan.segments {
        let damages = segment.summary.faults.iter().filter_map(|fault| fault.damage());
        let suspects: Vec<_> = damages.filter(|damage| is_stray_torn_batch(damage)).collect();
        if suspects.is_empty() {
            continue;
        }
        let path = facts.path_of(segment, Part::Log);
        let open = log.segment(&segment.files).map_err(|cause| cannot_read(&path, &cause))?;
        let files = OtherFiles::read(store, facts, segment);
        let (runs, walker) = (runs(store, &path, open.walker(), &files)?, open.walker());
        for Damage { range, claimed, .. } in suspects {
            let Ok(rank) = runs.binary_search_by_key(&range.end, |run| run.range.start) else { continue };
            let differs = |next: Header| (next.base_offset, next.length) != (claimed.base_offset, claimed.length);
            let run = &runs[rank];
            if walker.peek(range.end).is_some_and(differs)
                && !run.is_certain(segment)
                && !known_ends.contains(&Some(run.offsets.end))
            {
                return Ok(Some(format!(
                    "Not repaired: {} at position {} of {} are batches that pass their CRCs ({}). They may be another \
                     partition's: no file confirms them, and the damaged bytes from position {} begin with a \
                     different batch for the first of these offsets.",
                    counted(run.range.end - run.range.start, "byte"),
                    grouped(run.range.start),
                    path.display(),
                    words::offsets(&run.offsets),
                    grouped(range.start)
                )));
            }
        }
    }
    Ok(None)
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

/// The header that the first damaged batch has once its flipped bit is corrected.
fn corrected_header(store: &Store, path: &Path, damage: &Damage) -> Result<Option<Header>, Reason> {
    let (Some((at, mask)), start) = (damage.flipped_bit, damage.range.start) else { return Ok(None) };
    let mut bytes = bytes_at(store, path, start..start + damage.claimed.size_bytes().min(HEADER_BYTES as u64))?;
    if let Some(byte) = bytes.get_mut((at - start) as usize) {
        *byte ^= mask;
    }
    Ok(Some(Header::parse(&bytes)).filter(Header::has_sane_offsets))
}

/// A batch with one flipped bit counts, since it is corrected before salvage.
fn runs<'a>(store: &Store, path: &Path, walker: Walker, files: &'a OtherFiles) -> Result<Vec<Run<'a>>, Reason> {
    let mut runs: Vec<Run> = Vec::new();
    for item in walker {
        let batch = match item {
            Item::Batch(batch) => batch,
            Item::Damage(damage) => match corrected_header(store, path, &damage)? {
                Some(header) => Batch { position: damage.range.start, header, stored: None },
                None => continue,
            },
        };
        let mut run = runs.pop_if(|run| run.range.end == batch.position).unwrap_or_else(|| Run {
            range: batch.position..batch.position,
            offsets: batch.header.offsets(),
            batches: 0,
            is_confirmed: false,
            contradicted_by: BTreeSet::new(),
        });
        (run.range.end, run.offsets.end, run.batches) = (batch.end(), batch.header.next_offset(), run.batches + 1);
        for (file, comparison) in files.compare(batch.position, &batch.header) {
            match comparison {
                Comparison::Confirms => run.is_confirmed = true,
                Comparison::Contradicts => drop(run.contradicted_by.insert(file)),
            }
        }
        runs.push(run);
    }
    Ok(runs)
}

impl Run<'_> {
    fn is_certain(&self, segment: &Segment) -> bool {
        self.is_confirmed
            || is_long_run(self.batches, self.range.end - self.range.start)
            || (self.range.end == segment.size_bytes && Some(self.offsets.end) == segment.files.next_base_offset)
    }
}
