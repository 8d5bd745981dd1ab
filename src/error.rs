//! The one way in which a command fails to do its job. Damage is not an error, but a finding.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::sys::path::Shown;

/// Why kafsck could not do what it was asked: a wrong path, a locked directory, a full disk.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    cause: Option<io::ErrorKind>,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), cause: None }
    }

    pub(crate) fn at(path: &Path, cause: impl Display) -> Self {
        Self::new(format!("{}: {cause}", path.shown()))
    }

    /// Like [`Self::at`], and remembers the kind of failure.
    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        Self { cause: Some(cause.kind()), ..Self::at(path, cause) }
    }

    /// Writing the result failed.
    pub(crate) fn output(cause: io::Error) -> Self {
        Self { cause: Some(cause.kind()), ..Self::new(format!("cannot write the output: {cause}")) }
    }

    pub(crate) fn is_closed_pipe(&self) -> bool {
        self.cause == Some(io::ErrorKind::BrokenPipe)
    }

    pub(crate) fn is_denied(&self) -> bool {
        matches!(self.cause, Some(io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem))
    }

    pub(crate) fn is_out_of_space(&self) -> bool {
        matches!(self.cause, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }
}

/// Names the file in an error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, Cause: Display> At<T> for std::result::Result<T, Cause> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::at(path, cause))
    }
}
