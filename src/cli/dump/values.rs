//! Parses the values of `dump`'s options.

use std::ffi::OsStr;

use base64::Engine;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::format::names::FileKind;
use crate::format::{Offset, OffsetRange, Position};

const FILE_KINDS: [(FileKind, &str); 12] = [
    (FileKind::Log, "log"),
    (FileKind::Index, "index"),
    (FileKind::Timeindex, "timeindex"),
    (FileKind::Txnindex, "txnindex"),
    (FileKind::ProducerSnapshot, "producer-snapshot"),
    (FileKind::OffsetCheckpoint, "offset-checkpoint"),
    (FileKind::LeaderEpochs, "leader-epochs"),
    (FileKind::PartitionMetadata, "partition-metadata"),
    (FileKind::MetaProperties, "meta-properties"),
    (FileKind::QuorumState, "quorum-state"),
    (FileKind::CleanShutdownFile, "clean-shutdown-file"),
    (FileKind::RemoteOffsets, "remote-offsets"),
];

pub fn kind_parser() -> impl TypedValueParser<Value = FileKind> {
    let kind_named = |name: String| FILE_KINDS.into_iter().find(|(_, known)| *known == name).map(|(kind, _)| kind);
    PossibleValuesParser::new(FILE_KINDS.map(|(_, name)| name))
        .try_map(move |name| kind_named(name).ok_or("no such kind"))
}

/// Findings print numbers with commas.
pub fn parse_position(text: &str) -> Result<Position, std::num::ParseIntError> {
    text.replace(',', "").parse()
}

pub fn parse_offsets(text: &str) -> Result<OffsetRange, &'static str> {
    let end = |end: &str, open: Offset| match end {
        "" if !text.is_empty() => Ok(open),
        _ => end.parse().or(Err("give an offset such as 470, or a range such as 470..531 or 470..")),
    };
    // Findings write a range with a hyphen.
    let hyphened = text.split_once('-').filter(|(first, _)| !first.is_empty());
    let (first, last) = text.split_once("..").or(hyphened).unwrap_or((text, text));
    let range = end(first, Offset::MIN)?..end(last, Offset::MAX)? + 1;
    if range.is_empty() { Err("the range ends before it starts") } else { Ok(range) }
}

pub fn parse_base64(text: &str) -> Result<Box<[u8]>, base64::DecodeError> {
    base64::engine::general_purpose::STANDARD.decode(text).map(Vec::into_boxed_slice)
}

/// `NAME=VALUE`, or a name alone.
pub fn header(text: &OsStr) -> (Vec<u8>, Option<Vec<u8>>) {
    let mut parts = text.as_encoded_bytes().splitn(2, |byte| *byte == b'=').map(<[u8]>::to_vec);
    (parts.next().unwrap_or_default(), parts.next())
}
