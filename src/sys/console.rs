//! Whether standard output shows colours.

use std::io::{IsTerminal, stdout};

use anstream::{AutoStream, ColorChoice};

/// Only on a terminal, and not under `NO_COLOR`. A Windows console prints escape codes as text until it is told not to.
pub fn enable_colours() -> bool {
    let takes_codes =
        || anstyle_query::windows::enable_ansi_colors() != Some(false) || anstyle_query::term_supports_ansi_color();
    AutoStream::choice(&stdout()) != ColorChoice::Never && (!stdout().is_terminal() || takes_codes())
}
