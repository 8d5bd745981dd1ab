//! What a command says on standard error.

use std::io::Write;

use crate::render::text::inert;

/// A line on standard error.
pub fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "kafsck: {}", inert(text));
}
