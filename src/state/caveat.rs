//! What limits an answer.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::scan::damage::{Cause, Damage};

/// A log that is damaged throughout must not fill the memory, or the screen.
const MOST_KEPT: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// The answer stands.
    Note,
    /// Nothing is known to be wrong, but the answer may lack something.
    Doubt,
    /// Records are lost or unread.
    Damage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caveat {
    pub weight: Weight,
    pub path: PathBuf,
    /// One sentence, without its full stop.
    pub message: String,
}

/// The first few of each weight.
#[derive(Clone, Debug, Default)]
pub struct Caveats {
    kept: Vec<Caveat>,
    counts: [usize; 3],
}

impl Caveats {
    pub fn add(&mut self, weight: Weight, path: &Path, message: impl Display) {
        let count = &mut self.counts[weight as usize];
        *count += 1;
        let message = match *count {
            ..MOST_KEPT => message.to_string(),
            MOST_KEPT => format!("{message}. Any more of this kind are left out"),
            _ => return,
        };
        self.kept.push(Caveat { weight, path: path.to_owned(), message });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Caveat> {
        self.kept.iter()
    }

    pub fn has(&self, weight: Weight) -> bool {
        self.counts[weight as usize] > 0
    }

    pub fn is_complete(&self) -> bool {
        !self.has(Weight::Doubt) && !self.has(Weight::Damage)
    }
}

/// Whether `damage`, in a log's last segment, is what an interrupted write or preallocation leaves.
pub fn is_unfinished_write(damage: &Damage) -> bool {
    damage.resumes_at.is_none() && matches!(damage.cause, Cause::Cut | Cause::Zeros)
}
