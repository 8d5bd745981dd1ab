//! Links a piece to the one that begins where it ends.

use rustc_hash::FxHashMap;

use super::linked::Link;
use crate::carve::order::{BatchId, has_data, id};
use crate::carve::piece::{Boundary, Piece};
use crate::carve::run::continues_file;
use crate::format::Position;
use crate::format::batch::Header;

/// For each boundary, the only batch that has it on one side, or `None` if several have.
#[derive(Default)]
struct Owners(FxHashMap<Boundary, Option<(BatchId, Option<Position>)>>);

pub fn links(pieces: &[Piece]) -> Vec<Link> {
    let (mut ending, mut starting, mut starts) = (Owners::default(), Owners::default(), FxHashMap::default());
    for (number, piece) in pieces.iter().enumerate() {
        ending.add(piece.after, &piece.summary.last, piece.end());
        starting.add(piece.before, &piece.summary.first, piece.start());
        starts.insert(piece.start(), number);
    }
    let link = |(number, earlier): (usize, &Piece)| {
        let next = *starts.get(&earlier.end())?;
        let later = &pieces[next];
        let steps = earlier.run_steps.and(later.run_steps);
        let continues = continues_file(&steps, &earlier.summary.last, later.start(), &later.summary.first);
        (continues && ending.has_one(earlier.after) && starting.has_one(later.before)).then_some((number, next))
    };
    pieces.iter().enumerate().filter_map(link).collect()
}

impl Owners {
    fn add(&mut self, boundary: Boundary, batch: &Header, position: Position) {
        // Equal data is a copy. Equal transaction markers may be of two partitions.
        let owner = Some((id(batch), (!has_data(batch)).then_some(position)));
        self.0.entry(boundary).and_modify(|known| *known = known.filter(|_| *known == owner)).or_insert(owner);
    }

    fn has_one(&self, boundary: Boundary) -> bool {
        self.0.get(&boundary).is_some_and(Option::is_some)
    }
}
