//! What `dump` was asked for.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::decoded::Internal;
use super::search::Search;
use crate::format::batch::Header;
use crate::format::message::Secrets;
use crate::format::record::Record;
use crate::format::{Offset, OffsetRange, Timestamp};

pub const EVERY_OFFSET: OffsetRange = Offset::MIN..Offset::MAX;
pub const EVERY_TIME: RangeInclusive<Timestamp> = Timestamp::MIN..=Timestamp::MAX;

#[derive(Clone, Debug)]
pub struct Selection {
    /// Records, and not batches.
    pub records: bool,
    pub offsets: OffsetRange,
    /// Each one's offset and [`key_hash`], in ascending order. Replicas can have different records at one offset.
    pub only_records: Option<Arc<[(Offset, u64)]>>,
    pub times: RangeInclusive<Timestamp>,
    pub search: Search,
    pub producer_id: Option<i64>,
    /// Control records too. Control batches are always listed.
    pub control: bool,
    pub committed: bool,
    /// Among the committed records, those whose transaction is in doubt.
    pub with_doubtful: bool,
    /// The records of batches that fail their CRC too.
    pub with_bad_crc: bool,
    /// How to decode a log whose name and records do not show it.
    pub decode: Option<Internal>,
    pub secrets: Secrets,
}

pub(super) fn key_hash(key: &[u8]) -> u64 {
    FxBuildHasher.hash_one(key)
}

impl Selection {
    /// Without control records.
    pub fn every_record() -> Self {
        Self {
            records: true,
            offsets: EVERY_OFFSET,
            only_records: None,
            times: EVERY_TIME,
            search: Search::default(),
            producer_id: None,
            control: false,
            committed: false,
            with_doubtful: false,
            with_bad_crc: false,
            decode: None,
            secrets: Secrets::Redact,
        }
    }

    pub fn overlaps(&self, first: Offset, last: Offset) -> bool {
        first < self.offsets.end && last >= self.offsets.start
    }

    #[inline]
    pub(super) fn may_be_in(&self, header: &Header) -> bool {
        let has_one_of = |records: &[(Offset, u64)]| {
            let next = records.get(records.partition_point(|(offset, _)| *offset < header.base_offset));
            next.is_some_and(|(offset, _)| *offset <= header.last_offset)
        };
        self.overlaps(header.base_offset, header.last_offset)
            && self.producer_id.is_none_or(|id| id == header.producer_id)
            && (self.control || !self.records || !header.is_control())
            && self.only_records.as_deref().is_none_or(has_one_of)
    }

    #[inline(always)]
    pub(super) fn admits(&self, record: &Record) -> bool {
        self.offsets.contains(&record.offset)
            && self.times.contains(&record.timestamp)
            && self.only_records.as_ref().is_none_or(|records| {
                record.key.is_some_and(|key| records.binary_search(&(record.offset, key_hash(key))).is_ok())
            })
    }
}
