//! Every output, as text for people and as JSON.

mod caveats;
pub mod compare;
pub mod dump;
pub mod explain;
mod finding;
pub mod groups;
pub mod metadata;
pub mod offsets;
pub mod plan;
pub mod report;
pub mod text;
pub mod transactions;
pub mod verdict;

use std::io::{self, Write};

/// Raised only when a field is removed or changes its meaning.
pub const SCHEMA_VERSION: u32 = 1;

/// One object, indented, with a final newline.
pub fn json(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}
