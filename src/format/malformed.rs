//! The error of every decoder.

use std::borrow::Cow;
use std::fmt;

/// Why some bytes do not decode, and where. The caller adds the file, and the batch or the record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    reason: Cow<'static, str>,
    /// The position at which decoding stopped, and what it counts from. `None` if no single byte is at fault.
    position: Option<(usize, &'static str)>,
}

impl Malformed {
    #[cold]
    pub fn new(reason: impl ToString) -> Self {
        Self { reason: reason.to_string().into(), position: None }
    }

    /// For inner loops. The compiler cannot see through a call that builds an error, and then
    /// tests every result again.
    #[inline(always)]
    pub fn fixed(reason: &'static str) -> Self {
        Self { reason: Cow::Borrowed(reason), position: None }
    }

    /// Places the error within `container`, such as `"batch"`, unless an inner decoder has placed it.
    #[inline(always)]
    pub fn at(self, position: usize, container: &'static str) -> Self {
        Self { position: self.position.or(Some((position, container))), ..self }
    }

    /// Without the position.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.reason)?;
        self.position.map_or(Ok(()), |(position, container)| write!(out, ", at byte {position} of the {container}"))
    }
}

impl std::error::Error for Malformed {}
