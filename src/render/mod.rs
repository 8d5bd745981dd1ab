//! Every output, as text for people and as JSON.

pub mod carve;
mod caveats;
mod cluster;
pub mod compare;
mod consequence;
pub mod dump;
pub mod explain;
pub mod export;
pub mod extract;
mod finding;
pub mod group_history;
pub mod groups;
pub mod html;
pub mod metadata;
mod obstacle;
pub mod offsets;
mod offsets_coverage;
pub mod plan;
pub mod producers;
mod remedy;
pub mod report;
mod rescue;
pub mod stats;
pub mod text;
pub mod timeline;
pub mod transactions;
pub mod unpacking;
pub mod verdict;

use std::io::{self, Write};

/// Raised only when a field is removed or changes its meaning.
pub const SCHEMA_VERSION: u32 = 1;

/// A list that is serialized one element at a time, since there can be millions.
struct Streamed<Elements>(Elements);

impl<Elements: Fn() -> List, List: Iterator<Item: serde::Serialize>> serde::Serialize for Streamed<Elements> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// One object, indented, with a final newline.
pub fn json(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}
