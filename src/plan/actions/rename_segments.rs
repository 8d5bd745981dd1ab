//! Gives misnamed segments their true base offsets, all at once, so that two can trade names.

use std::collections::HashSet;

use super::segment_files::indexes_for;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::{CheckpointKind, Part};
use crate::format::txn_index::AbortedTxn;
use crate::plan::action::{Action, Reason, Step, content_of};
use crate::scan::segment::Segment;
use crate::store::Store;
use crate::store::edit::{Edit, Stage};

const BY_HAND: &str = "Copy the partition directory from another replica. With no other replica, read the records with \
                       `kafsck dump --records`, and rename the file or move it out of the directory.";

pub fn rename(store: &Store, facts: &PartitionFacts) -> Result<Action, Reason> {
    let directory = &facts.scan.partition_dir;
    let segments = facts.scan.segments.iter().zip(&facts.segments);
    let moves: Vec<_> = segments.filter_map(|(segment, derived)| Some((segment, derived.true_base_offset?))).collect();
    let (mut freed, mut taken) = (HashSet::new(), HashSet::new());
    freed.extend(moves.iter().map(|(segment, _)| segment.files.base_offset));
    let is_blocked = |(segment, to): &&(&Segment, Offset)| {
        segment.files.is_swap() || !taken.insert(*to) || (facts.segment(*to).is_some() && !freed.contains(to))
    };
    if let Some((segment, to)) = moves.iter().find(is_blocked) {
        let name = segment.files.base_offset;
        let obstacle = match segment.files.is_swap() {
            true => "it is a .swap file, which replaces other segments by its name",
            false => "another segment has that name",
        };
        return Err(format!(
            "Not renamed: the batches of segment {name} start at offset {to}, but {obstacle}. {BY_HAND}"
        ));
    }
    if let Some((segment, to)) = moves.iter().find(|(segment, to)| is_name_confirmed(facts, segment, *to)) {
        let name = segment.files.base_offset;
        return Err(format!(
            "Not renamed: the batches of segment {name} start at offset {to}, but a producer snapshot shows that a \
             segment began at {name}, and none shows one at {to}. The batches may be another partition's. {BY_HAND}"
        ));
    }
    if let Some((segment, to)) = moves.iter().find(|(segment, _)| may_have_flipped_offset(facts, segment)) {
        let name = segment.files.base_offset;
        return Err(format!(
            "Not renamed: segment {name} has only one intact batch, at offset {to}. One flipped bit in either that \
             offset or the name explains the difference, and no other file shows which. Copy the partition directory \
             from another replica. With no other replica, copy the file, and correct either its name or the offset \
             in its first 8 bytes."
        ));
    }
    let (mut action, mut renames, mut indexes) = (Action::default(), Vec::new(), Vec::new());
    let moving: HashSet<_> = moves
        .iter()
        .filter(|(segment, _)| has_own_txn_index(store, facts, segment))
        .map(|(it, _)| it.files.base_offset)
        .collect();
    for (segment, to) in moves {
        let (from, path) = (segment.files.base_offset, facts.path_of(segment, Part::Log));
        indexes.push((to, indexes_for(store, facts, to, &content_of(store, &path)?)));
        [Part::OffsetIndex, Part::TimeIndex].into_iter().for_each(|part| action.remove(directory.numbered(from, part)));
        if moving.contains(&from) {
            if !moving.contains(&to) {
                action.remove(directory.numbered(to, Part::TxnIndex));
            }
            renames.push((directory.numbered(from, Part::TxnIndex), directory.numbered(to, Part::TxnIndex)));
        }
        action.say(Step::safe(&path, format!("Rename it to {}, and rebuild its indexes.", Part::Log.file_name(to))));
        renames.push((path, directory.numbered(to, Part::Log)));
    }
    Edit::renames(&renames).into_iter().for_each(|edit| action.add(Stage::Logs, edit));
    for (base_offset, rebuilt) in indexes {
        action.write(directory.numbered(base_offset, Part::OffsetIndex), rebuilt.offset_index);
        action.write(directory.numbered(base_offset, Part::TimeIndex), rebuilt.time_index);
    }
    Ok(action)
}

/// A roll writes a producer snapshot under the new segment's name. Then the batches are the ones in doubt, unless the
/// segment has traded names with another.
fn is_name_confirmed(facts: &PartitionFacts, segment: &Segment, to: Offset) -> bool {
    let has_snapshot = |offset| facts.scan.partition_dir.producer_snapshots.binary_search(&offset).is_ok();
    has_snapshot(segment.files.base_offset) && !has_snapshot(to) && !facts.has_swapped_names()
}

/// A batch's offset lies outside its CRC. With no second batch, only other files can show that the name is wrong.
fn may_have_flipped_offset(facts: &PartitionFacts, segment: &Segment) -> bool {
    let Some(only) = segment.summary.first.filter(|_| segment.summary.batches == 1) else { return false };
    let (name, end) = (segment.files.base_offset, only.next_offset());
    let is_confirmed = || {
        [only.base_offset, end].iter().any(|offset| {
            facts.segment(*offset).is_some()
                || facts.scan.partition_dir.producer_snapshots.contains(offset)
                || CheckpointKind::ALL.iter().any(|kind| facts.entry(*kind) == Some(*offset))
        }) || facts.scan.segments.iter().any(|other| other.summary.end_offset() == Some(only.base_offset))
    };
    only.with_one_offset_bit_flipped().any(|moved| moved.base_offset == name) && !is_confirmed()
}

/// Whether the `.txnindex` was renamed along with the `.log`. It may know first offsets that no batch shows any more.
fn has_own_txn_index(store: &Store, facts: &PartitionFacts, segment: &Segment) -> bool {
    let Ok(index) = store.read(&facts.path_of(segment, Part::TxnIndex)) else { return false };
    let offsets = segment.summary.first.map(|first| first.base_offset..segment.end_offset()).unwrap_or_default();
    AbortedTxn::parse_all(&index).any(|entry| offsets.contains(&entry.last_offset))
}
