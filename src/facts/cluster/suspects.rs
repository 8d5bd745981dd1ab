//! Compares the short runs of batches that no file of their own replica confirms with the other replicas, and with the
//! other partitions.
//!
//! Nearly every run begins with a batch that begins another replica's segment too. Only the rest are read again.

use std::collections::HashMap;
use std::ops::ControlFlow::{Break, Continue};

use rayon::prelude::*;

use super::losses::record;
use super::node::{NodeSummary, Place, Replica};
use super::offset_set::OffsetSet;
use super::origin::{FirstBatch, ShortRun, Standing, is_original};
use super::reread::LocalReplica;
use super::summary::{EpochRange, Loss, LossCause, ReplicaSummary};
use crate::format::batch::Header;
use crate::format::names::{Part, TopicPartition};
use crate::format::{Offset, OffsetRange};
use crate::store::Store;
use crate::sys::path::Shown;

/// One run, and what the other replicas have at its offsets.
struct Compared<'a> {
    place: Place,
    /// Among the replica's short runs.
    number: usize,
    run: &'a ShortRun,
    is_shared: bool,
    ends_alike: bool,
    differences: Vec<Difference>,
}

#[derive(Clone, Copy)]
struct Difference {
    other: Place,
    offset: Offset,
    /// One leader writes all the batches of an epoch, so no election explains the difference.
    is_in_one_epoch: bool,
}

/// Gives each short run its standing. The offsets of one that is another partition's then count as lost.
pub fn mark_suspects(nodes: &mut [NodeSummary], store: &Store) {
    for ((node, replica), number, standing, is_disputed) in judge(nodes, store) {
        let summary = &mut nodes[node].replicas[replica].summary;
        let is_foreign = matches!(standing, Standing::Foreign(_));
        let run = &mut summary.origins.short_runs[number];
        (run.standing, run.is_disputed) = (standing, is_disputed && !is_foreign);
        if is_foreign {
            let (base_offset, offsets) = (run.base_offset, run.offsets());
            count_as_lost(summary, base_offset, offsets);
        }
    }
}

fn judge(nodes: &[NodeSummary], store: &Store) -> Vec<(Place, usize, Standing, bool)> {
    let mut by_name: HashMap<&TopicPartition, Vec<Place>> = HashMap::new();
    places(nodes).for_each(|place| by_name.entry(&at(nodes, place).summary.name).or_default().push(place));
    let compared: Vec<_> = by_name.par_iter().flat_map_iter(|(_, places)| compare_all(nodes, places, store)).collect();
    let unshared = || compared.iter().filter(|it| !it.is_shared);
    // Of the partitions that begin a segment with the batch, two are enough to name another than the run's own.
    let mut beginning_with: HashMap<FirstBatch, Vec<Place>> =
        unshared().filter(|it| !it.run.first.is_control).map(|it| (it.run.first, Vec::new())).collect();
    for place in places(nodes) {
        let summary = &at(nodes, place).summary;
        for first in &summary.origins.first_batches {
            if let Some(same) = beginning_with.get_mut(first)
                && same.len() < 2
                && same.iter().all(|other| at(nodes, *other).summary.name != summary.name)
            {
                same.push(place);
            }
        }
    }
    let elsewhere = |it: &Compared| {
        let mut same = beginning_with.get(&it.run.first)?.iter();
        same.find(|other| at(nodes, **other).summary.name != at(nodes, it.place).summary.name).copied()
    };
    let path = |place: Place| nodes[place.0].path_of(at(nodes, place));
    let unshared: HashMap<_, _> = unshared().map(|it| ((it.place, it.run.base_offset), it)).collect();
    let standing = |own: &Compared| {
        let (copy, file) = (elsewhere(own), own.run.contradicted_by.as_ref());
        let sign = match (copy, file) {
            _ if own.is_shared => return Standing::Confirmed,
            // An equal end may be chance, so it does not outweigh a copy of the same batch.
            (Some(copy), _) => format!("a segment of {} begins with the same batch", path(copy).shown()),
            _ if own.run.confirms_itself || (own.ends_alike && !own.is_disputed()) => return Standing::Confirmed,
            (_, Some(file)) => format!("its {file} contradicts them"),
            _ => return Standing::Unconfirmed,
        };
        let disproves = |difference: &&Difference| {
            let theirs = &at(nodes, difference.other).summary;
            let short_run = theirs.origins.short_run_with(difference.offset);
            let is_trusted = match short_run.and_then(|run| unshared.get(&(difference.other, run.base_offset))) {
                Some(other) => copy.is_some() && elsewhere(other).is_none() && other.run.contradicted_by.is_none(),
                None => follows_no_loss(theirs, difference.offset),
            };
            is_trusted && (difference.is_in_one_epoch || (copy.is_some() && file.is_some()))
        };
        match own.differences.iter().find(disproves) {
            Some(it) => Standing::Foreign(format!("{sign}, and {} has other batches there", path(it.other).shown())),
            None => Standing::Suspect(sign),
        }
    };
    compared.iter().map(|own| (own.place, own.number, standing(own), own.is_disputed())).collect()
}

fn places(nodes: &[NodeSummary]) -> impl Iterator<Item = Place> {
    nodes.iter().enumerate().flat_map(|(node, summary)| (0..summary.replicas.len()).map(move |number| (node, number)))
}

fn at(nodes: &[NodeSummary], (node, replica): Place) -> &Replica {
    &nodes[node].replicas[replica]
}

/// The runs of one partition's replicas. A digest's run that is known to be foreign stays so.
fn compare_all<'a>(nodes: &'a [NodeSummary], places: &[Place], store: &Store) -> Vec<Compared<'a>> {
    let mut all = Vec::new();
    for &place in places {
        let own = &at(nodes, place).summary;
        let is_of_topic =
            |other: &Place| own.topic_id.zip(at(nodes, *other).summary.topic_id).is_none_or(|(a, b)| a == b);
        let others = || places.iter().copied().filter(|other| *other != place).filter(is_of_topic);
        let runs = own.origins.short_runs.iter().enumerate();
        for (number, run) in runs.filter(|(_, run)| !matches!(run.standing, Standing::Foreign(_))) {
            let summaries = || others().map(|other| &at(nodes, other).summary);
            let has_its_end = |other: &ReplicaSummary| {
                other.offsets.end == run.end_offset || other.high_watermark == Some(run.end_offset)
            };
            let mut compared = Compared {
                place,
                number,
                run,
                is_shared: summaries().any(|other| other.origins.first_batch_at(run.first.offset) == Some(&run.first)),
                ends_alike: run.fills_segment && summaries().any(has_its_end),
                differences: Vec::new(),
            };
            others().for_each(|other| compared.add(nodes, other, store));
            all.push(compared);
        }
    }
    all
}

impl Compared<'_> {
    fn is_disputed(&self) -> bool {
        self.differences.iter().any(|it| it.is_in_one_epoch)
    }

    fn add(&mut self, nodes: &[NodeSummary], other: Place, store: &Store) {
        let (own, theirs, first) = (at(nodes, self.place), at(nodes, other), &self.run.first);
        if self.is_shared {
            return;
        }
        let read = |replica| batches(store, replica, &self.run.offsets());
        let difference = match read(theirs).and_then(|theirs| Some((read(own)?, theirs))) {
            Some((ours, theirs)) => {
                self.is_shared = theirs.iter().any(|batch| ours.contains(batch));
                ours.iter().find_map(|one| {
                    let other = theirs.iter().find(|other| contradicts(one, other))?;
                    Some((one.base_offset.max(other.base_offset), one.leader_epoch == other.leader_epoch))
                })
            }
            None => {
                let theirs = theirs.summary.origins.first_batch_at(first.offset).filter(|it| it.contradicts(first));
                theirs.map(|theirs| (first.offset, theirs.epoch == first.epoch))
            }
        };
        self.differences.extend(difference.map(|(offset, is_in_one_epoch)| Difference {
            other,
            offset,
            is_in_one_epoch,
        }));
        if self.is_shared {
            self.differences.clear();
        }
    }
}

/// The first few that have any of `offsets`. `None` for a digest.
fn batches(store: &Store, replica: &Replica, offsets: &OffsetRange) -> Option<Vec<Header>> {
    const MOST_BATCHES: usize = 512;
    let mut headers = Vec::new();
    LocalReplica::open(store, replica)?.each_batch(offsets, |_, batch| {
        headers.push(batch.header);
        if headers.len() < MOST_BATCHES { Continue(()) } else { Break(()) }
    })?;
    Some(headers)
}

/// The cleaner keeps a batch's first and last offset. Salvage may have written a marker among lost offsets.
fn contradicts(one: &Header, other: &Header) -> bool {
    let is_comparable = |batch: &Header| batch.leader_epoch.is_set() && !batch.is_control();
    let overlaps = one.base_offset <= other.last_offset && other.base_offset <= one.last_offset;
    let differs = one.offsets() != other.offsets() || (is_original(one) && is_original(other) && one.crc != other.crc);
    overlaps && differs && is_comparable(one) && is_comparable(other)
}

/// Batches after damage may be another partition's themselves.
fn follows_no_loss(summary: &ReplicaSummary, offset: Offset) -> bool {
    let first = summary.origins.first_batches.iter().rfind(|first| first.offset <= offset);
    first.is_some_and(|first| !summary.lost().overlaps(&(first.offset..offset + 1)))
}

fn count_as_lost(summary: &mut ReplicaSummary, base_offset: Offset, offsets: OffsetRange) {
    let lost = OffsetSet::of(offsets.clone());
    let without_lost = |range: &EpochRange| {
        Some(EpochRange { epoch: range.epoch, offsets: OffsetSet::of(range.offsets.clone()).without(&lost).span()? })
    };
    summary.epochs = summary.epochs.iter().filter_map(without_lost).collect();
    let mut all = std::mem::take(&mut summary.losses);
    all.push(Loss { cause: LossCause::Damaged, with_markers: offsets.clone(), offsets });
    all.sort_by_key(|loss| loss.offsets.start);
    all.into_iter().for_each(|loss| record(&mut summary.losses, loss));
    summary.fault.get_or_insert(format!("{}: It has another partition's batches", Part::Log.file_name(base_offset)));
}
