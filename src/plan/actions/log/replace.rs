//! Puts what salvage writes in the place of a log's losses.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::facts::loss::Loss;
use crate::facts::partition::PartitionFacts;
use crate::format::Position;
use crate::format::names::Part;
use crate::plan::action::{Action, Reason, content_of};
use crate::plan::actions::segment_files::{create_segment, remove_segment, splice_log};
use crate::scan::segment::Segment;
use crate::store::Store;
use crate::store::content::Content;
use crate::store::edit::{Edit, Stage};

/// By the segment's number.
type Splices = BTreeMap<usize, Vec<(Range<Position>, Content)>>;

/// Takes one replacement for each loss, none of which contains a record. Kafka takes the file's time for the largest
/// timestamp of a segment without one, sends lookups by time there, and answers that no record is so late. So such a
/// segment joins a neighbour.
pub fn losses_without_records(
    action: &mut Action,
    store: &Store,
    facts: &PartitionFacts,
    losses: &[Loss],
    replacements: Vec<Content>,
) -> Result<(), Reason> {
    let (segments, mut splices) = (&facts.scan.segments, by_segment(losses, replacements));
    let has_records = |segment: &Segment| segment.summary.records > 0;
    let fit_in_one = |first: &Segment, last: &Segment| {
        let end = last.files.next_base_offset.or(facts.losses.flushed_end).unwrap_or(last.end_offset());
        end - first.files.base_offset <= i32::MAX.into() && !first.files.is_swap() && !last.files.is_swap()
    };
    let (mut host, mut leading) = (None, Content::default());
    let first_host = segments
        .iter()
        .position(has_records)
        .or(segments.len().checked_sub(1))
        .filter(|first| fit_in_one(&segments[0], &segments[*first]));
    let has_lost_head = first_host.is_some_and(|first| splices.range(..first).next().is_some());
    for (number, segment) in segments.iter().enumerate() {
        let joins_next = has_lost_head && Some(number) < first_host;
        let joins_previous =
            splices.contains_key(&number) && host.is_some_and(|host| fit_in_one(&segments[host], segment));
        if has_records(segment) || !(joins_next || joins_previous) {
            host = Some(number).filter(|_| has_records(segment) || host.is_some());
            continue;
        }
        let own =
            content_of(store, &facts.path_of(segment, Part::Log))?.spliced(splices.remove(&number).unwrap_or_default());
        remove_segment(action, facts, segment);
        match host {
            Some(host) => {
                splices.entry(host).or_default().push((segments[host].size_bytes..segments[host].size_bytes, own))
            }
            None => leading.extend(own.pieces().cloned()),
        }
    }
    if let Some((number, segment)) = first_host.filter(|_| has_lost_head).map(|number| (number, &segments[number])) {
        let (directory, base_offset) = (&facts.scan.partition_dir, segments[0].files.base_offset);
        let own = [(0..0, leading)].into_iter().chain(splices.remove(&number).unwrap_or_default());
        let log = content_of(store, &facts.path_of(segment, Part::Log))?.spliced(own);
        for part in segment.files.parts() {
            action.add(
                Stage::Logs,
                Edit::Rename { from: facts.path_of(segment, part), to: directory.numbered(base_offset, part) },
            );
        }
        create_segment(action, store, facts, base_offset, log);
    }
    splice_all(action, store, facts, splices)
}

fn by_segment(losses: &[Loss], replacements: Vec<Content>) -> Splices {
    let mut splices = Splices::new();
    for (loss, replacement) in losses.iter().zip(replacements) {
        splices.entry(loss.segment).or_default().push((loss.range.clone(), replacement));
    }
    splices
}

fn splice_all(action: &mut Action, store: &Store, facts: &PartitionFacts, splices: Splices) -> Result<(), Reason> {
    splices
        .into_iter()
        .try_for_each(|(number, own)| splice_log(action, store, facts, &facts.scan.segments[number], own))
}
