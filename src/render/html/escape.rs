//! Keeps text from disk text. `askama.toml` applies this to every value in the templates.

use std::fmt;

use askama::filters::{Escaper, Html};

use crate::render::text::inert;

/// HTML's escapes, and those of a terminal: a browser too obeys the characters that change the direction of text.
#[derive(Clone, Copy)]
pub struct Escape;

impl Escaper for Escape {
    fn write_escaped_str<W: fmt::Write>(&self, out: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(out, &inert(text))
    }
}
