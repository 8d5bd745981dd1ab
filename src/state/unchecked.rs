//! The finding for something at or below a PATH that is not read.

use crate::finding::{Code, Finding, Remedy, Severity};
use crate::format::names::FileKind;
use crate::scan::unchecked::{Reason, Unchecked};
use crate::words::{counted, grouped};

/// A warning where Kafka data is left out, so that `--strict` does not pass it.
pub fn finding(Unchecked { path, reason }: &Unchecked) -> Finding {
    let alone = || Remedy::CheckAlone(path.clone());
    let (severity, message, remedy) = match reason {
        Reason::Unsupported(why) => {
            (Severity::Warning, format!("It was not read: {why}."), Remedy::MoveOut(path.clone()))
        }
        Reason::Unreadable(why) => (
            Severity::Note,
            format!("It cannot be opened, so it is not known whether it has Kafka data: {why}."),
            alone(),
        ),
        Reason::NotLoaded => (
            Severity::Warning,
            "It has Kafka data, but is no part of a log here, so it was not read.".to_owned(),
            alone(),
        ),
        Reason::LeftoverSegment { others } => {
            let more = if *others == 0 { String::new() } else { format!(", like {} here", counted(others, "other")) };
            (Severity::Note, format!("It is a segment that a broker would delete{more}, so it was not read."), alone())
        }
        Reason::EmbeddedBatches => {
            (Severity::Note, "It has batches, but does not start with one, so it was not read.".to_owned(), alone())
        }
        Reason::RepeatedUpload { from_position: 0 } => {
            (Severity::Note, "Another upload has all of its offsets, and was read instead.".to_owned(), alone())
        }
        Reason::RepeatedUpload { from_position } => {
            let position = grouped(from_position);
            let message =
                format!("From position {position} on, the next upload has the same offsets, and was read instead.");
            (Severity::Note, message, alone())
        }
        Reason::DifferentUpload { offset } => {
            let message =
                format!("Another upload was read in its place, but does not have its batch at offset {offset}.");
            (Severity::Warning, message, alone())
        }
        Reason::DamagedUpload { position, damage } => {
            let message = format!("{damage}. Another upload was read in place of these bytes.");
            return Finding::new(Code::BatchUnreadable, path, message).at(*position).remedy(Remedy::ReplaceCopy);
        }
        Reason::BehindLink => {
            let message = "It lies behind a link, so neither it nor the directories beside it were searched.";
            (Severity::Warning, message.to_owned(), alone())
        }
        Reason::OnlyParsed { kind, problem: Some(problem) } => {
            let message = format!("A broker could not use it: {problem}.");
            return Finding::new(code_of_malformed(*kind), path, message).remedy(Remedy::ReplaceCopy);
        }
        Reason::OnlyParsed { problem: None, .. } => {
            let message =
                "It is well formed. Under this name it belongs to no log, so it was compared with no other file.";
            (Severity::Note, message.to_owned(), Remedy::Nothing)
        }
        Reason::EmptyVolume => {
            (Severity::Note, "It has no file: the volume is new, wiped or not mounted.".to_owned(), Remedy::Usual)
        }
    };
    Finding { severity, ..Finding::new(Code::NotChecked, path, message).remedy(remedy) }
}

fn code_of_malformed(kind: FileKind) -> Code {
    match kind {
        FileKind::ProducerSnapshot => Code::ProducerSnapshotUnusable,
        FileKind::PartitionMetadata => Code::TopicIdMalformed,
        FileKind::MetaProperties => Code::IdentityMalformed,
        FileKind::QuorumState => Code::QuorumStateMalformed,
        FileKind::CleanShutdownFile => Code::CleanMarkerGarbled,
        _ => Code::CheckpointMalformed,
    }
}
