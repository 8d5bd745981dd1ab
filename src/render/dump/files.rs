//! The lines for every file that has no batches.

use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};

use super::printer::Printer;
use super::row::Row;
use crate::finding::{Code, Finding};
use crate::format::checkpoint::{self, Checkpoint};
use crate::format::identity::{self, CleanShutdownFile, MetaProperties};
use crate::format::index::{OffsetEntry, TimeEntry, unpadded_bytes};
use crate::format::names::FileKind;
use crate::format::producer_snapshot;
use crate::format::quorum_state::QuorumState;
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, Position};
use crate::inspect::findings;
use crate::inspect::records::{EVERY_OFFSET, EVERY_TIME, Selection};
use crate::words::{counted, grouped};

/// An option in `selection` for which the entries of this kind of file have no field.
pub fn unusable_filter(kind: FileKind, selection: &Selection) -> Option<&'static str> {
    use FileKind::*;
    let has_offsets = !matches!(kind, PartitionMetadata | MetaProperties | QuorumState | CleanShutdownFile);
    let filters = [
        ("--offset", selection.offsets != EVERY_OFFSET && !has_offsets),
        ("--since or --until", selection.times != EVERY_TIME && !matches!(kind, Timeindex | ProducerSnapshot)),
        ("--producer", selection.producer_id.is_some() && !matches!(kind, Txnindex | ProducerSnapshot)),
        ("--committed", selection.committed),
    ];
    filters.into_iter().find(|(_, is_unusable)| *is_unusable).map(|(option, _)| option).or(selection.search.option())
}

impl Printer<'_> {
    /// An index's offsets count from `base_offset`.
    pub fn file(
        &mut self,
        path: &Path,
        (kind, base_offset): (FileKind, Option<Offset>),
        file: &[u8],
        selection: &Selection,
    ) -> ControlFlow<()> {
        self.enter(path)?;
        let mut listing = Listing { printer: self, path, code: code_if_malformed(kind), file, selection, base_offset };
        match kind {
            FileKind::Log => Continue(()),
            FileKind::Index => listing.offset_index(),
            FileKind::Timeindex => listing.time_index(),
            FileKind::Txnindex => listing.aborted_transactions(),
            FileKind::ProducerSnapshot => listing.producers(),
            FileKind::OffsetCheckpoint => listing.offset_checkpoint(),
            FileKind::LeaderEpochs => listing.pairs("leader-epoch", ["epoch", "start_offset"]),
            FileKind::RemoteOffsets => listing.pairs("remote-offset", ["partition", "offset"]),
            FileKind::PartitionMetadata => {
                listing.object("partition-metadata", identity::parse_topic_id(file).map(|id| json!({"topic_id": id})))
            }
            FileKind::MetaProperties => {
                listing.object("meta-properties", MetaProperties::parse(file).map(|it| json!(it)))
            }
            FileKind::QuorumState => listing.object("quorum-state", QuorumState::parse(file).map(|it| json!(it))),
            FileKind::CleanShutdownFile => listing.clean_shutdown_file(),
        }
    }
}

fn code_if_malformed(kind: FileKind) -> Code {
    match kind {
        FileKind::Log => Code::BatchUnreadable,
        FileKind::Index => Code::IndexWrong,
        FileKind::Timeindex => Code::TimeIndexWrong,
        FileKind::Txnindex => Code::TxnIndexWrong,
        FileKind::ProducerSnapshot => Code::ProducerSnapshotUnusable,
        FileKind::OffsetCheckpoint | FileKind::LeaderEpochs | FileKind::RemoteOffsets => Code::CheckpointMalformed,
        FileKind::PartitionMetadata => Code::TopicIdMalformed,
        FileKind::MetaProperties => Code::IdentityMalformed,
        FileKind::QuorumState => Code::QuorumStateMalformed,
        FileKind::CleanShutdownFile => Code::CleanMarkerGarbled,
    }
}

struct Listing<'a, 'out> {
    code: Code,
    printer: &'a mut Printer<'out>,
    path: &'a Path,
    file: &'a [u8],
    selection: &'a Selection,
    base_offset: Option<Offset>,
}

impl Listing<'_, '_> {
    fn offset_index(&mut self) -> ControlFlow<()> {
        let used = unpadded_bytes(self.file, OffsetEntry::BYTES);
        for entry in OffsetEntry::parse_all(&self.file[..used]) {
            self.index_entry("index-entry", entry.relative_offset, |row| row.number("position", entry.position))?;
        }
        self.tail(used, OffsetEntry::BYTES)
    }

    fn time_index(&mut self) -> ControlFlow<()> {
        // A trimmed index of one entry has no padding, even if that entry is all zeros.
        let is_single = self.file.len() == TimeEntry::BYTES;
        let used = if is_single { self.file.len() } else { unpadded_bytes(self.file, TimeEntry::BYTES) };
        for entry in TimeEntry::parse_all(&self.file[..used]) {
            if self.selection.times.contains(&entry.timestamp) {
                self.index_entry("time-entry", entry.relative_offset, |row| {
                    row.time("timestamp", Some(entry.timestamp))
                })?;
            }
        }
        self.tail(used, TimeEntry::BYTES)
    }

    fn index_entry(&mut self, kind: &str, relative: i32, rest: impl FnOnce(&mut Row) -> &mut Row) -> ControlFlow<()> {
        let offset = self.base_offset.map(|base_offset| base_offset + i64::from(relative));
        self.entry(kind, offset.unwrap_or(Offset(relative.into())), |row| {
            rest(row.optional("offset", offset).number("relative_offset", relative));
        })
    }

    fn aborted_transactions(&mut self) -> ControlFlow<()> {
        for (slot, entry) in AbortedTxn::parse_all(self.file).enumerate() {
            if entry.version != 0 {
                let start = (slot * AbortedTxn::BYTES) as Position;
                let message = format!("The entry at position {} has version {}, not 0", grouped(start), entry.version);
                self.damage(Some(start..start + AbortedTxn::BYTES as u64), message)?;
            }
            if self.is_by(entry.producer_id) && self.selection.overlaps(entry.first_offset, entry.last_offset) {
                self.printer.line(self.path, "aborted", |row| {
                    row.number("producer_id", entry.producer_id).number("first_offset", entry.first_offset);
                    row.number("last_offset", entry.last_offset).number("last_stable_offset", entry.last_stable_offset);
                })?;
            }
        }
        self.tail(self.file.len() - self.file.len() % AbortedTxn::BYTES, AbortedTxn::BYTES)
    }

    fn producers(&mut self) -> ControlFlow<()> {
        let parsed = producer_snapshot::parse(self.file);
        if let Err(fault) = parsed {
            self.rejected(fault)?;
        }
        for entry in parsed.unwrap_or_else(|_| producer_snapshot::parse_unchecked(self.file)) {
            if self.is_by(entry.producer_id) && self.selection.times.contains(&entry.timestamp) {
                self.entry("producer", entry.last_offset, |row| {
                    row.number("producer_id", entry.producer_id).number("producer_epoch", entry.epoch);
                    row.number("last_sequence", entry.last_sequence).number("last_offset", entry.last_offset);
                    row.number("offset_delta", entry.offset_delta).time("timestamp", Some(entry.timestamp));
                    row.number("coordinator_epoch", entry.coordinator_epoch);
                    row.optional(
                        "open_transaction_from",
                        Some(entry.open_transaction_from).filter(|from| from.is_set()),
                    );
                })?;
            }
        }
        Continue(())
    }

    fn offset_checkpoint(&mut self) -> ControlFlow<()> {
        let checkpoint = checkpoint::parse_offsets(self.file);
        self.faults(&checkpoint)?;
        checkpoint.entries.iter().try_for_each(|(name, offset)| {
            self.entry("checkpoint", *offset, |row| {
                row.string("topic", Some(&name.topic)).number("partition", name.partition).number("offset", *offset);
            })
        })
    }

    /// A checkpoint whose lines have a small number and an offset.
    fn pairs(&mut self, kind: &str, [first, second]: [&str; 2]) -> ControlFlow<()> {
        let checkpoint = checkpoint::parse_epochs(self.file);
        self.faults(&checkpoint)?;
        checkpoint.entries.iter().try_for_each(|entry| {
            self.entry(kind, entry.start_offset, |row| {
                row.number(first, entry.epoch).number(second, entry.start_offset);
            })
        })
    }

    fn clean_shutdown_file(&mut self) -> ControlFlow<()> {
        let parsed = CleanShutdownFile::parse(self.file);
        if parsed == CleanShutdownFile::Garbled {
            self.damage(None, "It is not empty, but has no broker epoch")?;
        }
        let epoch = if let CleanShutdownFile::BrokerEpoch(epoch) = parsed { Some(epoch) } else { None };
        self.printer.line(self.path, "clean-marker", |row| {
            row.optional("broker_epoch", epoch);
        })
    }

    fn object(&mut self, kind: &str, parsed: Result<Value, impl std::fmt::Display>) -> ControlFlow<()> {
        match parsed {
            Ok(object) => self.printer.line(self.path, kind, |row| {
                for (name, value) in object.as_object().into_iter().flatten() {
                    if value.is_null() {
                        row.absent(name)
                    } else {
                        row.value(name, value)
                    };
                }
            }),
            Err(fault) => self.rejected(fault),
        }
    }

    fn entry(&mut self, kind: &str, offset: Offset, fill: impl FnOnce(&mut Row)) -> ControlFlow<()> {
        if self.selection.offsets.contains(&offset) { self.printer.line(self.path, kind, fill) } else { Continue(()) }
    }

    fn is_by(&self, producer_id: i64) -> bool {
        self.selection.producer_id.is_none_or(|wanted| wanted == producer_id)
    }

    /// Whatever follows the entries: padding, and part of an entry.
    fn tail(&mut self, used: usize, entry_bytes: usize) -> ControlFlow<()> {
        let (used, size) = (used as Position, self.file.len() as Position);
        let complete = size - size % entry_bytes as u64;
        if used < complete {
            self.printer.finding(&findings::padding(self.path, used..complete))?;
        }
        if complete < size {
            let message = format!("The file ends {} into an entry", counted(size - complete, "byte"));
            self.damage(Some(complete..size), message)?;
        }
        Continue(())
    }

    fn faults<Entries>(&mut self, checkpoint: &Checkpoint<Entries>) -> ControlFlow<()> {
        match (&checkpoint.rejection, &checkpoint.oddity) {
            (Some(rejection), _) => self.rejected(rejection),
            (None, Some(oddity)) => self.printer.finding(&findings::note(
                Code::CheckpointOdd,
                self.path,
                format!("The broker accepts this file, but {oddity}"),
            )),
            (None, None) => Continue(()),
        }
    }

    fn rejected(&mut self, fault: impl std::fmt::Display) -> ControlFlow<()> {
        self.damage(None, format!("The broker rejects this file: {fault}"))
    }

    fn damage(&mut self, bytes: Option<Range<Position>>, sentence: impl std::fmt::Display) -> ControlFlow<()> {
        self.printer.finding(&Finding { bytes, ..findings::error(self.code, self.path, sentence) })
    }
}
