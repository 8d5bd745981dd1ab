//! Stops a salvage that would keep batches next to damage which one of the partition's other files contradicts and
//! none confirms. Salvage rewrites those files from the batches, so nothing would show the mistake afterwards.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use super::other_files::{Comparison, OtherFiles};
use super::undecided::open_log;
use crate::facts::partition::PartitionFacts;
use crate::format::names::Part;
use crate::format::{OffsetRange, Position};
use crate::plan::action::{Reason, cannot_read};
use crate::scan::runs::is_long_run;
use crate::scan::segment::Segment;
use crate::scan::walker::{Item, Walker};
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
            runs(open.walker(), &files).into_iter().partition(|run| run.is_certain(segment));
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

fn runs<'a>(walker: Walker, files: &'a OtherFiles) -> Vec<Run<'a>> {
    let mut runs: Vec<Run> = Vec::new();
    for item in walker {
        let Item::Batch(batch) = item else { continue };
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
    runs
}

impl Run<'_> {
    fn is_certain(&self, segment: &Segment) -> bool {
        self.is_confirmed
            || is_long_run(self.batches, self.range.end - self.range.start)
            || (self.range.end == segment.size_bytes && Some(self.offsets.end) == segment.files.next_base_offset)
    }
}
