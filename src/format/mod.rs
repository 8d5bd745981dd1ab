//! Bytes to values and back, one file per Kafka format. No I/O, no panics, and no allocation
//! that a length field asks for.

pub mod batch;
pub mod bytes;
pub mod checkpoint;
pub mod codec;
pub mod control;
pub mod crc;
pub mod identity;
pub mod index;
pub mod java;
pub mod message;
pub mod names;
pub mod prefetch;
pub mod producer_snapshot;
pub mod quorum_state;
pub mod record;
#[cfg(test)]
pub mod tests;
pub mod txn_index;
mod units;
pub mod uuid;

use std::borrow::Cow;

pub use units::{LeaderEpoch, Offset, OffsetRange, Position, Timestamp, first_and_last};

/// Why some bytes are not what they should be. The caller adds the file and the position.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(Cow<'static, str>);

impl Malformed {
    #[cold]
    pub fn new(reason: impl ToString) -> Self {
        Self(reason.to_string().into())
    }

    /// For inner loops. The compiler cannot see through a call that builds an error, and then
    /// tests every result again.
    #[inline(always)]
    pub fn fixed(reason: &'static str) -> Self {
        Self(Cow::Borrowed(reason))
    }
}
