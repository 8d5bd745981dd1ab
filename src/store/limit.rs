//! How much a file that is read whole may hold. Parsed text takes many times its size in memory.

use std::io;
use std::path::Path;

use crate::format::names::{self, CheckpointKind};
use crate::words;

/// The most that any file which is read whole may hold.
pub const WHOLE_FILE_LIMIT_BYTES: u64 = 128 << 20;
const MOST_CHECKPOINT_LINES: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// A broker writes a few hundred bytes.
    Settings,
    /// 50,000 partitions with the longest names take 14 MB.
    Checkpoint,
    /// An index takes 10 MB by default.
    Binary,
}

impl Limit {
    pub fn of(path: &Path) -> Self {
        match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            names::CLEAN_SHUTDOWN_FILE | names::PARTITION_METADATA | names::QUORUM_STATE => Self::Settings,
            name if name.ends_with(".properties") => Self::Settings,
            name if name == names::EPOCHS || CheckpointKind::of(name).is_some() => Self::Checkpoint,
            _ => Self::Binary,
        }
    }

    pub fn admit_size(self, size_bytes: u64) -> io::Result<()> {
        let most_mebibytes = match self {
            Self::Settings => 1,
            Self::Checkpoint => 32,
            Self::Binary => WHOLE_FILE_LIMIT_BYTES >> 20,
        };
        if size_bytes <= most_mebibytes << 20 {
            return Ok(());
        }
        let size = words::grouped(size_bytes);
        Err(too_large(format!("it has {size} bytes, and such a file may have {most_mebibytes} MiB")))
    }

    pub fn admit_lines(self, file: &[u8]) -> io::Result<()> {
        let has_too_many = |line_end: &u8| memchr::memchr_iter(*line_end, file).count() > MOST_CHECKPOINT_LINES;
        if self == Self::Checkpoint && b"\n\r".iter().any(has_too_many) {
            return Err(too_large(format!("it has more than {} lines", words::grouped(MOST_CHECKPOINT_LINES))));
        }
        Ok(())
    }
}

fn too_large(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, reason)
}
