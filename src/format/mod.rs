//! Bytes to values and back, one file per Kafka format. No I/O, no panics, and no allocation
//! that a length field asks for.

pub mod batch;
pub mod batch_builder;
pub mod bytes;
pub mod checkpoint;
pub mod codec;
mod compress;
pub mod control;
pub mod crc;
pub mod diagnosis;
pub mod identity;
pub mod index;
pub mod java;
mod malformed;
pub mod message;
pub mod metadata_snapshot;
pub mod names;
pub mod partitioner;
pub mod prefetch;
pub mod producer_snapshot;
pub mod properties;
pub mod quorum_state;
pub mod record;
pub mod release;
pub mod rewrite;
pub mod schema;
pub mod settings;
#[cfg(test)]
pub mod tests;
pub mod txn_index;
mod units;
pub mod uuid;

pub use malformed::Malformed;
pub use units::{LeaderEpoch, Offset, OffsetRange, Position, Timestamp, first_and_last};
