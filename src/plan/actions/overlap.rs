//! Ends the overlap of two segments, where both hold the very same batches.

use super::log;
use super::segment_files::{remove_segment, splice_log};
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::Part;
use crate::plan::action::{Action, Grade, Reason, Step, cannot_read};
use crate::scan::walker::{Batch, Hints, Item, Walker};
use crate::store::Store;
use crate::store::content::Content;
use crate::sys::path::Shown;
use crate::words;

pub fn remove(store: &Store, facts: &PartitionFacts, later_base_offset: Offset) -> Result<Action, Reason> {
    // Batches can be compared only once they are intact.
    let corrected = log::correct(store, facts, Grade::Safe)?;
    if !corrected.is_empty() {
        return Ok(corrected);
    }
    // One at a time, since each changes the next segment's neighbour.
    let first =
        facts.segments.iter().enumerate().find_map(|(number, derived)| Some((number, derived.overlap.clone()?)));
    let Some((number, shared)) =
        first.filter(|(number, _)| facts.scan.segments[*number].files.base_offset == later_base_offset)
    else {
        return Ok(Action::default());
    };
    let (earlier, later) = (&facts.scan.segments[number - 1], &facts.scan.segments[number]);
    let [earlier_path, later_path] = [earlier, later].map(|segment| facts.path_of(segment, Part::Log));
    let open = |path| store.open(path).map_err(|cause| cannot_read(path, &cause));
    let (earlier_source, later_source) = (open(&earlier_path)?, open(&later_path)?);
    let batches = |source| {
        Walker::new(source, Hints::default()).map(|item| if let Item::Batch(batch) = item { Some(batch) } else { None })
    };
    let is_before = |batch: &Option<Batch>| batch.as_ref().is_none_or(|batch| batch.header.last_offset < shared.start);
    let mut own = batches(&earlier_source).skip_while(is_before).peekable();
    let position = own.peek().and_then(|batch| Some(batch.as_ref()?.position)).unwrap_or(0);
    let are_same =
        own.zip(batches(&later_source)).all(|(own, other)| own.zip(other).is_some_and(|(a, b)| a.header == b.header));
    if !are_same {
        let (lists, offsets) = (earlier_path.shown(), words::offsets(&shared));
        return Err(format!(
            "{lists} and the next segment hold different batches at {offsets}. Compare them with `kafsck dump`."
        ));
    }
    if later.end_offset() < earlier.end_offset() {
        let mut action =
            Action::of(Step::safe(later_path, "Remove it. The segment before it holds all of its batches."));
        remove_segment(&mut action, facts, later);
        return Ok(action);
    }
    let description = format!("Remove {}, which the next segment holds too.", words::offsets(&shared));
    let mut action = Action::of(Step::safe(earlier_path, description));
    match position {
        0 => remove_segment(&mut action, facts, earlier),
        _ => splice_log(&mut action, store, facts, earlier, vec![(position..earlier.size_bytes, Content::default())])?,
    }
    Ok(action)
}
