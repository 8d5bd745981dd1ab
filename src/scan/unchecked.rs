//! What lies at or below a PATH and is not read as part of any log, with the reason.

use std::path::PathBuf;

use crate::format::names::FileKind;
use crate::format::{Offset, Position};

#[derive(Clone, Debug)]
pub struct Unchecked {
    pub path: PathBuf,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Unsupported(Unsupported),
    /// A file that cannot be opened, for this reason, so that nothing is known of it.
    Unreadable(String),
    /// Kafka data inside a log directory or a partition directory, under a name that the broker does not load.
    NotLoaded,
    /// A `.log.deleted` or `.log.cleaned`, with the number of others in its directory.
    LeftoverSegment {
        others: usize,
    },
    /// A file that has batches somewhere after its start, such as a network capture.
    EmbeddedBatches,
    /// An upload to tiered storage whose offsets other uploads have too: all of them, or those from this position.
    RepeatedUpload {
        from_position: u64,
    },
    /// Other uploads are read in place of its batch at this offset, and do not have the same one.
    DifferentUpload {
        offset: Offset,
    },
    /// Damage in an upload. Another upload is read in place of these bytes.
    DamagedUpload {
        position: Position,
        damage: String,
    },
    /// A directory inside one that was reached through a link.
    BehindLink,
    /// A small file under another name. It can be parsed, but there is no log to compare it with.
    OnlyParsed {
        kind: FileKind,
        problem: Option<String>,
    },
    /// A PATH without any file, beside others that have log directories.
    EmptyVolume,
}

/// Files that are known, and that kafsck cannot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    #[error("it is a Redpanda segment, whose batch headers are not Kafka's")]
    Redpanda,
    #[error("the tiered storage plugin encrypted it. Only that plugin, with its key, can restore the segment")]
    Encrypted,
    #[error("the tiered storage plugin compressed it in chunks. Decompress it with `zstd -d` first")]
    ChunkCompressed,
    #[error("it is compressed or an archive, but not a tar, tar.gz, tar.zst or zip. Unpack the archive first")]
    Archive,
}
