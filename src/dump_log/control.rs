//! The end of a control record's line.

use super::json;
use super::output::{Output, Printed, put};
use crate::format::Malformed;
use crate::format::control::{self, Marker, Outcome};
use crate::format::message::Frame;
use crate::format::record::Record;

pub fn print(record: &Record, out: &mut Output) -> Printed {
    if let Some(Marker { outcome, coordinator_epoch }) = Marker::parse(record)? {
        let outcome = if outcome == Outcome::Abort { "ABORT" } else { "COMMIT" };
        put!(out, " endTxnMarker: ", outcome, " coordinatorEpoch: ", coordinator_epoch);
        return Ok(());
    }
    let label = match control::type_of(record)? {
        2 => " LeaderChange: ",
        control::SNAPSHOT_HEADER => " SnapshotHeader ",
        control::SNAPSHOT_FOOTER => " SnapshotFooter ",
        control::KRAFT_VERSION => " KRaftVersion ",
        control::KRAFT_VOTERS => " KRaftVoters ",
        unknown => {
            put!(out, " controlType: UNKNOWN(", unknown, ")");
            return Ok(());
        }
    };
    let message = Frame::control(record)?.decode().map_err(Malformed::new)?;
    put!(out, label);
    json::print(&message, out);
    Ok(())
}
