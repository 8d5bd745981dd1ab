//! The difference between two versions of a file, worked out from their pieces without reading them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::step::Splice;
use crate::format::Position;
use crate::store::content::{Content, Piece};

/// What must be taken out of `old` and put into it to give `new`, and the ranges of `old` that stay.
pub fn between(old: &Content, new: &Content) -> (Vec<Splice<Content>>, Vec<Range<Position>>) {
    // For each stretch of a file on disk that `old` has: where it ends in that file, and where it starts in `old`.
    let (mut stored, mut position) = (BTreeMap::new(), 0);
    for piece in old.pieces() {
        if let Piece::Stored(path, range) = piece {
            stored.insert((path, range.start), (range.end, position));
        }
        position += piece.size_bytes();
    }
    let place_in_old = |piece: &Piece| {
        let Piece::Stored(path, range) = piece else { return None };
        let ((own, start), (end, position)) = stored.range(..=(path, range.start)).next_back()?;
        (*own == path && range.end <= *end).then(|| position + (range.start - start)..position + (range.end - start))
    };

    let (mut splices, mut kept, mut inserted) = (Vec::new(), Vec::<Range<Position>>::new(), Content::default());
    let (mut kept_end, mut kept_bytes) = (0, 0);
    let end = old.size_bytes()..old.size_bytes();
    for (piece, place) in new.pieces().map(|piece| (Some(piece), place_in_old(piece))).chain([(None, Some(end))]) {
        let Some(place) = place.filter(|place| place.start >= kept_end) else {
            inserted.extend(piece.cloned());
            continue;
        };
        if kept_end < place.start || inserted.size_bytes() > 0 {
            splices.push(Splice {
                after_kept_bytes: std::mem::take(&mut kept_bytes),
                removed: old.within(kept_end..place.start).collect(),
                inserted: std::mem::take(&mut inserted),
            });
        }
        (kept_end, kept_bytes) = (place.end, kept_bytes + place.end - place.start);
        kept.extend(Some(place).filter(|place| !place.is_empty()));
    }
    (splices, kept)
}
