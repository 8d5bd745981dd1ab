//! Links chains that do not touch on the image. Each must be the other's only choice.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::evidence::{Pair, Producers};
use super::linked::{Chain, Link};
use crate::carve::run::SECTOR_BYTES;
use crate::format::Offset;

/// With more chains than this to choose from, there is no link.
const MOST_CHOICES: usize = 1024;
/// A chain is a rival of the nearest one unless its gap is this many times as wide.
const MARGIN: i64 = 4;

/// Chains by the offset at which they start or end.
type ByOffset = BTreeSet<(Offset, usize)>;

/// Where one chain starts at the offset that another expects: with the next segment, or after one lost batch.
pub fn consecutive(chains: &[Chain]) -> Vec<Link> {
    let starts = by_offset(chains, |chain| chain.summary.first.base_offset);
    let (ends, has_sectors) = (by_offset(chains, Chain::expected_offset), has_sectors(chains));
    let pair = |earlier: usize, later: usize| {
        Pair::of(&chains[earlier], &chains[later]).filter(|pair| !has_sectors || pair.fits_in_sector())
    };
    let link = |earlier: usize| {
        let offset = chains[earlier].expected_offset();
        let later = only_choice(&starts, offset, |later| pair(earlier, later))?;
        let is_mutual = only_choice(&ends, offset, |other| pair(other, later)) == Some(earlier);
        (is_mutual && pair(earlier, later)?.confirms_offsets()).then_some((earlier, later))
    };
    (0..chains.len()).into_par_iter().filter_map(link).collect()
}

/// Where batches between two chains were overwritten, or compacted.
pub fn across_gaps(chains: &[Chain]) -> Vec<Link> {
    let starts = by_offset(chains, |chain| chain.summary.first.base_offset);
    let ends = by_offset(chains, |chain| chain.summary.last.next_offset());
    let is_possible = |earlier: usize, later: usize| Pair::of(&chains[earlier], &chains[later]).is_some();
    let pair = |earlier: usize, later: usize| {
        Pair::of(&chains[earlier], &chains[later])
            .filter(|pair| pair.producers > Producers::Different && pair.keeps_pace())
    };
    let link = |earlier: usize| {
        let end = chains[earlier].summary.last.next_offset();
        let after = starts.range((end, 0)..).map(|(start, later)| (*start - end, *later));
        let later = nearest(after, |later| pair(earlier, later).is_some(), is_possible)?;
        let start = chains[later].summary.first.base_offset;
        let before = ends.range(..=(start, usize::MAX)).rev().map(|(end, other)| (start - *end, *other));
        let back = nearest(before, |other| pair(other, later).is_some(), |near, far| is_possible(far, near))?;
        let is_proven = pair(earlier, later).is_some_and(|pair| pair.gap > 0 && pair.is_same_partition());
        (back == earlier && is_proven).then_some((earlier, later))
    };
    (0..chains.len()).into_par_iter().filter_map(link).collect()
}

/// Whether files begin at the start of a sector, as on any disk. Those that begin with offset 0 show it.
fn has_sectors(chains: &[Chain]) -> bool {
    let files = || chains.iter().filter(|chain| chain.summary.first.base_offset == Offset::ZERO);
    let size_bytes = |chain: &Chain| chain.summary.size_bytes;
    let aligned_bytes: u64 = files().filter(|chain| chain.start().is_multiple_of(SECTOR_BYTES)).map(size_bytes).sum();
    2 * aligned_bytes >= files().map(size_bytes).sum()
}

fn by_offset(chains: &[Chain], offset: impl Fn(&Chain) -> Offset) -> ByOffset {
    chains.iter().map(offset).zip(0..).collect()
}

/// Of the possible chains at `offset`, the one that is likelier than all others.
fn only_choice<'a>(chains: &ByOffset, offset: Offset, pair: impl Fn(usize) -> Option<Pair<'a>>) -> Option<usize> {
    let there = Vec::from_iter(chains.range((offset, 0)..=(offset, usize::MAX)).take(MOST_CHOICES + 1));
    if there.len() > MOST_CHOICES {
        return None;
    }
    let rank = |pair: Pair| (pair.producers == Producers::Continued, pair.is_on_time());
    let mut possible =
        Vec::from_iter(there.into_iter().filter_map(|(_, number)| Some((rank(pair(*number)?), *number))));
    possible.sort_unstable();
    let (best, number) = possible.pop()?;
    possible.last().is_none_or(|(second, _)| *second < best).then_some(number)
}

/// The first of `chains` that `fits`, unless it has a rival. They come with their gaps, from the narrowest on. One that
/// `lies_beyond` the nearest in the same log is no rival.
fn nearest(
    chains: impl Iterator<Item = (i64, usize)>,
    fits: impl Fn(usize) -> bool,
    lies_beyond: impl Fn(usize, usize) -> bool,
) -> Option<usize> {
    let mut chains = chains.enumerate();
    let (_, (least_gap, near)) = chains.by_ref().take(MOST_CHOICES).find(|(_, (_, number))| fits(*number))?;
    let mut close = chains.take_while(|(_, (gap, _))| gap / MARGIN <= least_gap);
    let is_rival = |far: usize| fits(far) && !lies_beyond(near, far);
    (!close.any(|(looked_at, (_, far))| looked_at >= MOST_CHOICES || is_rival(far))).then_some(near)
}
