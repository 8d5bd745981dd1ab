//! Standard input as a file. A reader jumps about in a segment, so all of the input is kept first.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use tempfile::{SpooledData, SpooledTempFile};

use super::content::Content;
use super::source::{Pacing, Source};
use crate::sys::path::TEMPORARY_VARIABLE;
use crate::sys::read::ReadOnlyFile;

pub const STANDARD_INPUT: &str = "-";
/// More than this goes into a temporary file that has no name.
const IN_MEMORY_BYTES: usize = 32 << 20;
/// The largest segment that Kafka can open.
const MOST_BYTES: u64 = i32::MAX as u64;

#[derive(Debug)]
pub enum StandardInput {
    InMemory(Content),
    InFile(File),
}

impl StandardInput {
    pub fn read(input: impl Read) -> io::Result<Self> {
        let mut kept = SpooledTempFile::new(IN_MEMORY_BYTES);
        let explain = |cause: io::Error| {
            io::Error::other(format!("{cause}. Input above 32 MiB is kept in ${TEMPORARY_VARIABLE}"))
        };
        match io::copy(&mut input.take(MOST_BYTES + 1), &mut kept).map_err(explain)? {
            // The program before the pipe has probably failed.
            0 => Err(io::Error::other("standard input is empty")),
            1..=MOST_BYTES => Ok(match kept.into_inner() {
                SpooledData::InMemory(bytes) => Self::InMemory(bytes.into_inner().into()),
                SpooledData::OnDisk(file) => Self::InFile(file),
            }),
            _ => Err(io::Error::other("standard input has 2 GiB or more, and no file of Kafka's is that large")),
        }
    }

    pub fn open(&self, pacing: Arc<Pacing>) -> io::Result<Source> {
        match self {
            Self::InMemory(content) => Ok(Source::of(content.clone(), pacing)),
            Self::InFile(file) => {
                Source::of_file(ReadOnlyFile::from(file.try_clone()?), Path::new(STANDARD_INPUT), pacing, false)
            }
        }
    }
}
