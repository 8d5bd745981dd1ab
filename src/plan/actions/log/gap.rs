//! The batches that take the place of lost ones: the markers and tombstones that are needed, and an empty batch
//! at the end of what is left, so that no offset is issued twice.

use std::collections::BTreeMap;

use super::markers::ReplacementMarker;
use crate::facts::loss::Loss;
use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::checkpoint::epoch_at;
use crate::format::control::Outcome;
use crate::format::{LeaderEpoch, Offset, Timestamp, record};

/// The key of a transactional id that no application has.
const UNUSED_TRANSACTION_KEY: &[u8] = b"\0\0\0\x0ekafsck-salvage";

/// One loss, and what is to be written in it.
pub struct Gap<'a> {
    pub loss: &'a Loss,
    /// The intact batches on either side.
    pub before: Option<Header>,
    pub after: Option<Header>,
    pub replacements: BTreeMap<Offset, Replacement>,
}

pub enum Replacement {
    Marker(ReplacementMarker),
    /// With its key.
    GroupTombstone(Vec<u8>),
    /// Up to Kafka 3.9.1, the transaction coordinator never gets past an empty batch that ends a segment.
    TransactionTombstone,
}

impl Replacement {
    pub fn sentence(&self, offset: Offset) -> String {
        match self {
            Self::Marker(ReplacementMarker { producer: (id, _), marker, source, .. }) => {
                let outcome = if marker.outcome == Outcome::Abort { "An abort" } else { "A commit" };
                format!("{outcome} marker at offset {offset} replaces producer {id}'s lost one, according to {source}.")
            }
            Self::GroupTombstone(key) => format!(
                "A tombstone at offset {offset} makes the group coordinator forget the earlier members of group {}, since it \
                 could not load the later records otherwise. The group's committed offsets stay.",
                String::from_utf8_lossy(&key[4..])
            ),
            Self::TransactionTombstone => format!(
                "A tombstone for the unused transactional id kafsck-salvage ends the gap, at offset {offset}. Up to Kafka 3.9.1, \
                 the transaction coordinator hangs on an empty batch that ends a segment."
            ),
        }
    }
}

impl Gap<'_> {
    pub fn free_offset(&self) -> Option<Offset> {
        let (start, end) = (self.loss.offsets.start.0, self.loss.offsets.end.0);
        (start..end).map(Offset).find(|offset| !self.replacements.contains_key(offset))
    }

    /// Each empty batch has one offset. One that spanned several would break followers.
    pub fn encode(&self, facts: &PartitionFacts) -> Vec<u8> {
        let empty_batch = |start: Offset, end: Offset| {
            if start < end { Header::empty(end - 1, self.epoch_at(facts, end - 1)).encode(&[]) } else { Vec::new() }
        };
        let (mut bytes, mut start) = (Vec::new(), self.loss.offsets.start);
        for (&offset, replacement) in &self.replacements {
            let epoch = self.epoch_at(facts, offset);
            bytes.extend(empty_batch(start, offset));
            bytes.extend(match replacement {
                Replacement::Marker(new) => new.marker.encode_batch(offset, epoch, new.producer, new.timestamp),
                Replacement::GroupTombstone(key) => self.tombstone(offset, epoch, key),
                Replacement::TransactionTombstone => self.tombstone(offset, epoch, UNUSED_TRANSACTION_KEY),
            });
            start = offset + 1;
        }
        bytes.extend(empty_batch(start, self.loss.offsets.end));
        bytes
    }

    fn epoch_at(&self, facts: &PartitionFacts, offset: Offset) -> LeaderEpoch {
        let [before, after] = [self.before, self.after].map(|batch| Some(batch?.leader_epoch));
        let fits = |epoch: &LeaderEpoch| before <= Some(*epoch) && after.is_none_or(|after| *epoch <= after);
        epoch_at(facts.scan.epoch_entries(), offset).filter(fits).or(before).or(after).unwrap_or(LeaderEpoch::NONE)
    }

    fn tombstone(&self, offset: Offset, epoch: LeaderEpoch, key: &[u8]) -> Vec<u8> {
        let time = self.before.or(self.after).map_or(Timestamp::NONE, |batch| batch.max_timestamp);
        let header = Header { base_timestamp: time, max_timestamp: time, count: 1, ..Header::empty(offset, epoch) };
        header.encode(&record::encode_tombstone(key))
    }
}
