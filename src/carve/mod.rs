//! Finds record batches in the raw bytes of a disk, and writes the logs that they form.
//!
//! The steps, in order: `search`, `join`, `piece`, `chain`, `live`, `name` and `write`.

mod candidates;
mod chain;
mod checkpoints;
mod image;
mod join;
mod keys;
pub mod live;
pub mod name;
mod nested;
mod order;
mod piece;
mod run;
pub mod search;
mod summary;
#[cfg(test)]
mod tests;
pub mod write;

use std::path::PathBuf;

use rayon::prelude::*;

use crate::error::{At, Error, Result};
use crate::output::OutDir;
use crate::store::source::Source;
use crate::store::window::Unread;
use crate::sys::mount::Space;
use crate::words;
use chain::Chain;
use checkpoints::Checkpoints;
use image::Image;
pub use join::Effort;
use live::{Live, LiveFiles};
use name::Name;
use search::Found;
use write::Written;

/// The logs on an image, before they are written.
pub struct Logs<'a> {
    image: Image<'a>,
    chains: Vec<Chain>,
    checkpoints: Checkpoints,
    missed: Missed,
}

/// What may be on the image, and is in no log.
pub struct Missed {
    /// The kind of packed file that the image seems to be.
    pub packed_as: Option<&'static str>,
    pub unread: Vec<Unread>,
    /// Headers whose batches were not found.
    pub incomplete: usize,
    /// How many of those [`Effort::Usual`] did not look for.
    pub not_searched: usize,
    /// Batches that the search found, and that could not be read again.
    pub failed: u64,
}

pub struct Carved {
    /// By name.
    pub logs: Vec<CarvedLog>,
    pub missed: Missed,
}

pub struct CarvedLog {
    /// Within the output directory.
    pub path: PathBuf,
    pub name: Name,
    pub written: Written,
    /// `None` if no live files were given.
    pub live: Option<Live>,
}

impl<'a> Logs<'a> {
    pub fn assemble(source: &'a Source, found: Found, effort: Effort) -> Self {
        let Found { runs, incomplete, unconfirmed, checkpoints, unread } = found;
        let image = Image::new(source, &unread);
        let joined = join::join(&image, runs, incomplete, unconfirmed, effort);
        let pieces = piece::cut(&image, &joined.runs, &checkpoints.all_offsets());
        let found_batches: u64 = joined.runs.iter().map(|run| run.batches).sum();
        let failed = found_batches.saturating_sub(pieces.iter().map(|piece| piece.summary.batches).sum());
        let chains = chain::link(&image, pieces, &joined.incomplete);
        let (incomplete, not_searched) = (joined.incomplete.len(), joined.not_searched);
        let missed = Missed { packed_as: image.packed_as(), unread, incomplete, not_searched, failed };
        Self { image, chains, checkpoints, missed }
    }

    pub fn size_bytes(&self) -> u64 {
        self.chains.iter().map(|chain| chain.summary.size_bytes).sum()
    }

    /// For each log, what `files` have of it.
    pub fn compare(&self, files: &LiveFiles) -> Result<Vec<Live>> {
        files.compare(&self.image, &self.chains)
    }

    /// The batches of each log. The image must not have changed.
    #[cfg(any(fuzzing, test))]
    pub fn batches(&self) -> Vec<Vec<(crate::format::batch::Header, Vec<u8>)>> {
        let of_chain = |chain: &Chain| {
            let mut batches = Vec::new();
            for piece in &chain.pieces {
                self.image.walk(&piece.extents, &mut Default::default(), |_, header, batch| {
                    batches.push((*header, batch.to_vec()))
                });
            }
            batches
        };
        std::hint::black_box(name::all(&self.chains, &self.checkpoints, None));
        self.chains.iter().map(of_chain).collect()
    }

    pub fn write(mut self, out: &OutDir, live: Option<Vec<Live>>) -> Result<Carved> {
        let free_bytes = Space::at(out.root()).at(out.path())?.free_bytes;
        if free_bytes < self.size_bytes() {
            let [needed, free] = [self.size_bytes(), free_bytes].map(words::size);
            return Err(Error::at(out.path(), format!("the logs need {needed}, and {free} are free here")));
        }
        let names = name::all(&self.chains, &self.checkpoints, live.as_deref());
        let paths = name::directories(&names);
        let write = |(chain, path): (&Chain, &PathBuf)| write::log(&self.image, chain, out, path);
        let written: Vec<_> = self.chains.par_iter().zip(&paths).map(write).collect::<Result<_>>()?;
        let failed = |(chain, written): (&Chain, &Written)| chain.summary.batches.saturating_sub(written.batches);
        self.missed.failed += self.chains.iter().zip(&written).map(failed).sum::<u64>();
        let mut live = live.into_iter().flatten();
        let log = |((name, path), written)| CarvedLog { path, name, written, live: live.next() };
        let mut logs = Vec::from_iter(names.into_iter().zip(paths).zip(written).map(log));
        logs.sort_by_cached_key(|log| (log.name.proven().is_none(), log.name.proven().cloned()));
        Ok(Carved { logs, missed: self.missed })
    }
}

impl Carved {
    /// Whether all of the image could be read, each time.
    pub fn is_complete(&self) -> bool {
        self.missed.unread.is_empty() && self.missed.failed == 0
    }
}
