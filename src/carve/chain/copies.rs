//! Removes what is on the image twice: after a replica was fetched again, or from a file system that copies on write.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::linked::Link;
use crate::carve::piece::Piece;

/// Drops a row whose pieces are all in longer ones. One that extends another loses the overlap, and is linked to it.
/// Rows that have a part in common and then differ are two histories, and both stay complete.
pub fn remove(mut rows: Vec<Vec<Piece>>) -> (Vec<Vec<Piece>>, Vec<Link>) {
    rows.sort_by_cached_key(|row| Reverse(row.iter().map(|piece| piece.summary.size_bytes).sum::<u64>()));
    let (mut kept, mut links) = (Vec::<Vec<Piece>>::new(), Vec::new());
    // By digest, the row that has a piece, and its number there.
    let mut places = FxHashMap::<u64, (usize, usize)>::default();
    let has_data = |pieces: &[Piece]| pieces.iter().any(|piece| piece.summary.has_data);
    for mut row in rows {
        let place = |piece: &Piece| places.get(&piece.summary.digest).copied();
        let leading = row.iter().map_while(place).count();
        if leading < row.len() {
            let trailing = row.len() - row.iter().rev().map_while(place).count();
            if has_data(&row[trailing..])
                && let Some((later, 0)) = place(&row[trailing])
            {
                row.truncate(trailing);
                links.push((kept.len(), later));
            }
            if has_data(&row[..leading])
                && let Some((earlier, number)) = place(&row[leading - 1])
                && number + 1 == kept[earlier].len()
            {
                row.drain(..leading);
                links.push((earlier, kept.len()));
            }
        } else if has_data(&row) {
            continue;
        }
        for (number, piece) in row.iter().enumerate() {
            places.entry(piece.summary.digest).or_insert((kept.len(), number));
        }
        kept.push(row);
    }
    (kept, links)
}
