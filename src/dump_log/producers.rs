//! Producer snapshots and `.txnindex`.

use super::java_file::JavaFile;
use super::output::{Output, put};
use crate::error::Result;
use crate::format::bytes::Reader;
use crate::format::producer_snapshot::{self, SnapshotError};
use crate::format::txn_index::AbortedTxn;

pub fn dump_snapshot(file: &JavaFile, out: &mut Output) -> Result<()> {
    let snapshot = file.read()?;
    let entries = match producer_snapshot::parse(&snapshot) {
        Ok(entries) => entries,
        Err(error) => return out.warn(&exception_text(error, &snapshot)),
    };
    for entry in entries {
        let open_from = Some(entry.open_transaction_from).filter(|offset| offset.is_set());
        put!(out, "producerId: ", entry.producer_id, " producerEpoch: ", entry.epoch);
        put!(out, " coordinatorEpoch: ", entry.coordinator_epoch, " currentTxnFirstOffset: ", open_from);
        put!(out, " lastTimestamp: ", entry.timestamp);
        if entry.last_offset.is_set() {
            let difference = entry.last_sequence.wrapping_sub(entry.offset_delta);
            let first = if entry.last_sequence < entry.offset_delta { difference ^ i32::MIN } else { difference };
            put!(out, " firstSequence: ", first, " lastSequence: ", entry.last_sequence);
            put!(out, " lastOffset: ", entry.last_offset, " offsetDelta: ", entry.offset_delta);
            put!(out, " timestamp: ", entry.timestamp);
        }
        put!(out, "\n");
        out.flush_if_full()?;
    }
    Ok(())
}

pub fn dump_aborted(file: &JavaFile, out: &mut Output) -> Result<()> {
    file.base_offset()?;
    let index = if file.is_present()? { file.read()? } else { Vec::new() };
    if let Some(entry) = AbortedTxn::parse_all(&index).find(|entry| entry.version != 0) {
        return Err(file.error(format!("an entry's version is {}, not 0", entry.version)));
    }
    for entry in AbortedTxn::parse_all(&index) {
        put!(out, "version: 0 producerId: ", entry.producer_id, " firstOffset: ", entry.first_offset);
        put!(out, " lastOffset: ", entry.last_offset, " lastStableOffset: ", entry.last_stable_offset, "\n");
        out.flush_if_full()?;
    }
    Ok(())
}

fn exception_text(error: SnapshotError, snapshot: &[u8]) -> String {
    let mut reader = Reader::new(snapshot.get(6..).unwrap_or_default());
    let reason = match (error, reader.i32(), reader.rest().len()) {
        (SnapshotError::Crc { stored, computed }, ..) => {
            return format!(
                "Snapshot is corrupt (CRC is no longer valid). Stored crc: {stored}. Computed crc: {computed}"
            );
        }
        (SnapshotError::Version(version), ..) => format!("Snapshot contained an unknown file version {version}"),
        (_, Ok(..0), _) => "non-nullable field producerEntries was serialized as null".to_owned(),
        (_, Ok(count), left) if count as usize > left => {
            format!("Tried to allocate a collection of size {count}, but there are only {left} bytes remaining.")
        }
        _ => "null".to_owned(),
    };
    format!("Snapshot failed schema validation: {reason}")
}
