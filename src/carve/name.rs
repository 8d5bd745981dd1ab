//! Which partition a log is. A batch does not say, but a live file, its control records or an old checkpoint may.
//!
//! A checkpoint's offsets for a partition lie where that partition's batches end. In another log they mostly lie within
//! batches. Each offset that fits therefore raises the odds of a name, which are counted in bits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::chain::Chain;
use super::checkpoints::Checkpoints;
use super::live::Live;
use crate::format::names::{METADATA_TOPIC, TopicPartition};
use crate::format::{Offset, OffsetRange};

/// Odds of a thousand to one.
const PROOF_BITS: f64 = 10.0;
/// What an offset within a batch costs. It can still be right, since DeleteRecords sets a log start anywhere.
const MISFIT_BITS: f64 = 5.0;
const MOST_CANDIDATES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Name {
    Proven(TopicPartition, Proof),
    MetadataSnapshot,
    /// With the partitions that it may be, the likeliest first.
    Unknown(Vec<TopicPartition>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    LiveFile,
    ControlRecords,
    Checkpoints,
}

/// The names that fit one log, with their bits. The likeliest comes first.
type Odds<'a> = Vec<(&'a TopicPartition, f64)>;

impl Name {
    pub fn proven(&self) -> Option<&TopicPartition> {
        if let Self::Proven(name, _) = self { Some(name) } else { None }
    }
}

pub(super) fn all(chains: &[Chain], checkpoints: &Checkpoints, live: Option<&[Live]>) -> Vec<Name> {
    let mut by_offset = FxHashMap::<Offset, Vec<&TopicPartition>>::default();
    for (name, offsets) in &checkpoints.offsets {
        offsets.iter().for_each(|offset| by_offset.entry(*offset).or_default().push(name));
    }
    let certain = Vec::from_iter((0..chains.len()).map(|at| certain(&chains[at], live.map(|live| &live[at]))));
    let odds = Vec::from_iter(chains.iter().zip(&certain).map(|(chain, certain)| match certain {
        Some(name) => Vec::from_iter(name.proven().map(|name| (name, f64::INFINITY))),
        None => odds(chain, checkpoints, &by_offset),
    }));
    let mut claims = BTreeMap::<&TopicPartition, Vec<(usize, f64)>>::new();
    for (number, odds) in odds.iter().enumerate() {
        odds.iter().for_each(|(name, bits)| claims.entry(name).or_default().push((number, *bits)));
    }
    let by_checkpoints = |number: usize| {
        let (name, bits) = *odds[number].first()?;
        // A name has only one log at any offset.
        let offsets = chains[number].summary.offsets();
        let other_logs = claims[name].iter().filter(|(other, _)| {
            let theirs = chains[*other].summary.offsets();
            *other != number && theirs.start < offsets.end && offsets.start < theirs.end
        });
        let rivals = odds[number][1..].iter().map(|(_, bits)| *bits).chain(other_logs.map(|(_, bits)| *bits));
        // Or it is none of them, and one of all the names fits by chance.
        let best_rival = rivals.fold((checkpoints.offsets.len() as f64).log2(), f64::max);
        (bits >= best_rival + PROOF_BITS).then(|| Name::Proven(name.clone(), Proof::Checkpoints))
    };
    let unknown =
        |odds: &Odds| Name::Unknown(odds.iter().take(MOST_CANDIDATES).map(|(name, _)| (*name).clone()).collect());
    let name = |at: usize| certain[at].clone().or_else(|| by_checkpoints(at)).unwrap_or_else(|| unknown(&odds[at]));
    (0..chains.len()).map(name).collect()
}

/// Each log gets a directory. Of several with one name, the first gets it as it is, and the others a number too.
/// So does the metadata log, beside which `check` would take the output for a node.
pub(super) fn directories(names: &[Name]) -> Vec<PathBuf> {
    let mut counts = BTreeMap::<String, usize>::new();
    let directory = |name: &Name| {
        let stem = match name {
            Name::Proven(name, _) => name.to_string(),
            Name::MetadataSnapshot => "metadata-snapshot".to_owned(),
            Name::Unknown(_) => "unnamed".to_owned(),
        };
        let count = counts.entry(stem.clone()).or_default();
        *count += 1;
        // A partition's name ends in a dash and digits, so none is like these.
        let is_plain = *count == 1 && name.proven().is_some_and(|name| name.topic != METADATA_TOPIC);
        PathBuf::from(if is_plain { stem } else { format!("{stem}.{count}") })
    };
    names.iter().map(directory).collect()
}

fn certain(chain: &Chain, live: Option<&Live>) -> Option<Name> {
    let live_names = BTreeSet::from_iter(live.iter().flat_map(|live| live.directories.values().flatten()));
    match Vec::from_iter(live_names.into_iter().cloned()) {
        _ if chain.summary.is_metadata_snapshot() => Some(Name::MetadataSnapshot),
        _ if chain.summary.kraft_control_type.is_some() => {
            Some(Name::Proven(TopicPartition { topic: METADATA_TOPIC.to_owned(), partition: 0 }, Proof::ControlRecords))
        }
        names if names.len() > 1 => Some(Name::Unknown(names)),
        mut names => names.pop().map(|name| Name::Proven(name, Proof::LiveFile)),
    }
}

fn odds<'a>(
    chain: &Chain,
    checkpoints: &Checkpoints,
    by_offset: &FxHashMap<Offset, Vec<&'a TopicPartition>>,
) -> Odds<'a> {
    let summary = &chain.summary;
    // Where all batches have 100 records, so may another log's, and a multiple of 100 proves nothing.
    let places = |offsets: &OffsetRange| (offsets.end - offsets.start) as f64 / summary.common_divisor as f64;
    let mut fitting = BTreeMap::<&TopicPartition, (usize, f64)>::new();
    for batch in &summary.checkpointed {
        for name in by_offset.get(&batch.end).into_iter().flatten() {
            let chances = if batch.end == summary.offsets().end {
                places(&summary.offsets()) / checkpoints.offsets[*name].len() as f64
            } else {
                1.0
            };
            let (count, bits) = fitting.entry(name).or_default();
            (*count, *bits) = (*count + 1, *bits + places(batch).max(chances).log2());
        }
    }
    let stretches = chain.stretches();
    let weigh = |(name, (count, bits)): (&'a TopicPartition, (usize, f64))| {
        let within = |stretch: &OffsetRange| checkpoints.offsets[name].range(stretch.start + 1..=stretch.end).count();
        let misfits = stretches.iter().map(within).sum::<usize>().saturating_sub(count);
        let key_bits = match chain.partition {
            Some(keyed) if keyed.number != name.partition as u32 => return None,
            keyed => keyed.map_or(0.0, |keyed| f64::from(keyed.count).log2()),
        };
        let bits = bits - MISFIT_BITS * misfits as f64;
        (bits > 0.0).then_some((name, bits + key_bits))
    };
    let mut odds = Vec::from_iter(fitting.into_iter().filter_map(weigh));
    odds.sort_by(|one, other| other.1.total_cmp(&one.1));
    odds
}
