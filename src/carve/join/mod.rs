//! Joins the batches that a file system has split between extents. The CRC is the proof.

mod by_crc;
mod nearby;
mod parts;
mod split_header;
mod stretch;
mod trial;

use std::collections::BTreeMap;

use rangemap::RangeSet;

use super::image::Image;
use super::order::may_follow;
use super::run::Run;
use crate::format::Position;
use crate::format::batch::Header;
pub use nearby::Effort;
use parts::Parts;

/// A joined batch shows where the next begins, which may be split too.
const MOST_ROUNDS: usize = 8;

pub struct Joined {
    /// In the order of their positions.
    pub runs: Vec<Run>,
    /// Headers whose batches were not found.
    pub incomplete: BTreeMap<Position, Header>,
    /// How many of those a limit kept it from looking for.
    pub not_searched: usize,
}

/// `runs`, `incomplete` and `unconfirmed` are as the search found them.
pub fn join(
    image: &Image,
    runs: Vec<Run>,
    incomplete: BTreeMap<Position, Header>,
    unconfirmed: Vec<Run>,
    effort: Effort,
) -> Joined {
    let mut parts = Parts::new(image, runs, incomplete, unconfirmed.iter().map(Run::start).collect());
    let mut nearby = nearby::Search::new(image, &parts, effort);
    for _ in 0..MOST_ROUNDS {
        let before = parts.runs.len();
        by_crc::join(image, &mut parts, by_crc::Next::Consecutive);
        split_header::join(image, &mut parts);
        by_crc::join(image, &mut parts, by_crc::Next::AnyLater);
        nearby.join(&mut parts);
        if parts.runs.len() == before {
            break;
        }
    }
    let not_searched = parts.incomplete.keys().filter(|position| nearby.has_skipped(**position)).count();
    let Parts { mut runs, mut incomplete, .. } = parts;
    remove_values(&mut runs, &mut incomplete);
    let confirmed = confirmed_by_compaction(&runs, unconfirmed);
    runs.extend(confirmed);
    runs.sort_by_key(|run| (run.start(), run.end()));
    Joined { runs, incomplete, not_searched }
}

/// What was found inside a joined batch is one of its records.
fn remove_values(runs: &mut Vec<Run>, incomplete: &mut BTreeMap<Position, Header>) {
    // Without each batch's own first byte.
    let mut inside = RangeSet::new();
    for run in runs.iter().filter(|run| run.is_joined()) {
        let first = run.start() + 1..run.extents[0].end;
        inside.extend([first].iter().chain(&run.extents[1..]).filter(|extent| !extent.is_empty()).cloned());
    }
    let is_inside = |start: Position, end: Position| inside.get(&start).is_some_and(|around| end <= around.end);
    runs.retain(|run| !run.extents.iter().all(|extent| is_inside(extent.start, extent.end)));
    incomplete.retain(|position, _| !inside.contains(position));
}

/// In a compacted log, a gap after a batch is no sign that its offset is wrong.
fn confirmed_by_compaction(runs: &[Run], mut unconfirmed: Vec<Run>) -> Vec<Run> {
    let ends = BTreeMap::from_iter(runs.iter().map(|run| (run.end(), run)));
    let starts = BTreeMap::from_iter(runs.iter().map(|run| (run.start(), run)));
    let places = RangeSet::from_iter(unconfirmed.iter().map(|run| run.start()..run.end()));
    unconfirmed.retain(|batch| {
        let (before, after) = (ends.get(&batch.start()), starts.get(&batch.end()));
        let has_predecessor = before.is_some() || places.contains(&batch.start().wrapping_sub(1));
        let mut around = before.into_iter().chain(after).copied().chain([batch]);
        !ends.contains_key(&batch.end())
            && before.is_none_or(|before| may_follow(&before.last, &batch.first))
            && after.is_none_or(|after| may_follow(&batch.last, &after.first))
            && has_predecessor
            && around.any(|run| run.steps.is_compacted())
    });
    unconfirmed
}
