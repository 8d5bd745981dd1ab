//! A command's standard output and exit status.

use std::io::{BufWriter, Write};

use super::options::say;
use crate::error::{Error, Result};

/// How a command that did its job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    Errors = 1,
}

impl Status {
    pub fn errors_if(has_errors: bool) -> Self {
        if has_errors { Self::Errors } else { Self::Success }
    }
}

/// Calls `write` with standard output. A closed pipe is not an error, so the exit status is unchanged.
pub fn print(write: impl FnOnce(&mut (dyn Write + Send)) -> std::io::Result<()>) -> Result<()> {
    print_after_change(None, write)
}

/// If the output cannot be written, standard error gets `changed`, which says what the command has changed.
pub fn print_after_change(
    changed: Option<&str>,
    write: impl FnOnce(&mut (dyn Write + Send)) -> std::io::Result<()>,
) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout());
    let Err(error) = write(&mut out).and_then(|()| out.flush()).map_err(Error::output) else { return Ok(()) };
    match changed {
        _ if error.is_closed_pipe() => changed.into_iter().for_each(say),
        Some(changed) => return Err(Error::new(format!("{error}. {changed}"))),
        None => return Err(error),
    }
    Ok(())
}
