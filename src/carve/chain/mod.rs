//! Chains pieces into logs, from the surest link to the least sure. Where two links are possible, it makes neither.

mod adjacent;
mod copies;
mod evidence;
mod linked;
mod nearest;
mod values;

use std::collections::BTreeMap;

pub use self::linked::Chain;
use self::linked::Link;
use super::image::Image;
use super::piece::Piece;
use crate::format::Position;
use crate::format::batch::Header;

/// A longer chain shows more of its producers, keys and pace, which may allow further links.
const MOST_ROUNDS: usize = 4;

/// `incomplete` has the headers whose batches were not found. The largest log comes first.
pub fn link(image: &Image, pieces: Vec<Piece>, incomplete: &BTreeMap<Position, Header>) -> Vec<Chain> {
    let links = adjacent::links(&pieces);
    let mut files = linked(pieces, &links);
    let doubts = values::remove(image, &mut files, incomplete);
    let (files, links) = copies::remove(files);
    let chain = |files: Vec<Vec<Piece>>| Chain::of(files.into_iter().flatten().collect(), incomplete);
    let mut chains = Vec::from_iter(linked(files, &links).into_iter().map(chain));
    for _ in 0..MOST_ROUNDS {
        let before = chains.len();
        for links in [nearest::consecutive, nearest::across_gaps] {
            let links = links(&chains);
            chains = linked(chains, &links).into_iter().filter_map(|row| row.into_iter().reduce(Chain::and)).collect();
        }
        if chains.len() == before {
            break;
        }
    }
    chains.retain(|chain| !doubts.rule_out(chain));
    chains.sort_by_key(|chain| std::cmp::Reverse(chain.summary.size_bytes));
    chains
}

/// Each item once, in rows that follow the links. A link to or from an item that already has one is ignored.
fn linked<T>(items: Vec<T>, links: &[Link]) -> Vec<Vec<T>> {
    let (mut next, mut is_first) = (vec![None; items.len()], vec![true; items.len()]);
    for &(earlier, later) in links {
        if next[earlier].is_none() && is_first[later] {
            (next[earlier], is_first[later]) = (Some(later), false);
        }
    }
    let mut items = Vec::from_iter(items.into_iter().map(Some));
    // Offsets rise along each link, so there is no circle.
    let row =
        |first| std::iter::successors(Some(first), |at: &usize| next[*at]).flat_map(|at| items[at].take()).collect();
    (0..next.len()).filter(|number| is_first[*number]).map(row).collect()
}
