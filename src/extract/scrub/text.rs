//! Scrubs Kafka's text files. Each is written anew from what it parses as. One that the broker rejects gives way to
//! one that it rejects in the same way.

use std::collections::HashSet;

use super::alias;
use super::filler::{FILLER, LARGE};
use super::names::{NameKind, Names};
use crate::facts::options::Options;
use crate::format::identity::{self, CleanShutdownFile, MetaProperties};
use crate::format::java::{self, Exception};
use crate::format::names::{TopicPartition, is_legal_topic};
use crate::format::quorum_state::QuorumState;
use crate::format::uuid::Uuid;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const NO_TEXT: &[u8] = &[FILLER];

/// What the directories say of an offset checkpoint's entries.
#[derive(Default)]
pub struct Partitions {
    /// Any other name may be stray bytes.
    pub topics: HashSet<String>,
    /// The entries of partitions that it does not cover are left out.
    pub selection: Options,
}

pub fn meta_properties(file: &[u8]) -> Vec<u8> {
    match MetaProperties::parse(file).map_err(|rejection| rejection.exception) {
        Ok(meta) => {
            let cluster_id = meta.cluster_id.as_deref().map(alias::cluster_id);
            MetaProperties { cluster_id, directory_id: meta.directory_id.map(alias::id), ..meta }.encode()
        }
        Err(Exception::NoNodeId) => NO_TEXT.to_vec(),
        Err(Exception::Runtime) => b"version=1\nnode.id=0\n".to_vec(),
        Err(_) => [b"version=", NO_TEXT].concat(),
    }
}

pub fn partition_metadata(file: &[u8]) -> Vec<u8> {
    match identity::parse_topic_id(file).map_err(|rejection| rejection.exception) {
        Ok(id) => identity::encode_topic_id(alias::id(id)),
        Err(Exception::Runtime) => [b"version: 0\ntopic_id: ", NO_TEXT].concat(),
        Err(_) => NO_TEXT.to_vec(),
    }
}

pub fn quorum_state(file: &[u8]) -> Vec<u8> {
    match QuorumState::parse(file).map_err(|rejection| rejection.exception) {
        Ok(state) => {
            let id = state
                .voted_directory_id
                .as_deref()
                .map(|id| alias::id(Uuid::parse(id).unwrap_or_default()).to_string());
            QuorumState { voted_directory_id: id, ..state }.encode()
        }
        Err(Exception::Runtime) => br#"{"data_version":0}"#.to_vec(),
        Err(_) => NO_TEXT.to_vec(),
    }
}

pub fn clean_shutdown_file(file: &[u8]) -> Vec<u8> {
    match CleanShutdownFile::parse(file) {
        CleanShutdownFile::Empty => Vec::new(),
        CleanShutdownFile::BrokerEpoch(epoch) => {
            format!(r#"{{"version":0,"brokerEpoch":{}}}"#, epoch.clamp(-LARGE, LARGE)).into_bytes()
        }
        CleanShutdownFile::Garbled => NO_TEXT.to_vec(),
    }
}

/// An offset checkpoint, or without `partitions` a `leader-epoch-checkpoint`. Its lines stay up to the first that Kafka
/// cannot have written. After that, only the entries of known topics do.
pub fn checkpoint(names: &Names, file: &[u8], partitions: Option<&Partitions>) -> Vec<u8> {
    let field_count = if partitions.is_some() { 3 } else { 2 };
    let text = file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file);
    let mut lines = vec![file[..file.len() - text.len()].to_vec()];
    let (mut is_unbroken, mut is_last_kept, mut lines_with_text) = (true, true, 0);
    let (mut count_line, mut left_out, mut is_last_left_out) = (None, 0, false);
    for line in text.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        let readable = String::from_utf8_lossy(line);
        let fields = Vec::from_iter(readable.split(java::is_space).filter(|field| !field.is_empty()));
        let are_numbers = |fields: &[&str]| fields.iter().all(|field| java::parse_integer::<i64>(field).is_some());
        // The second half of a CRLF.
        if std::mem::take(&mut is_last_left_out) && line == b"\n" {
            continue;
        }
        lines_with_text += usize::from(!fields.is_empty());
        let is_kept = match (lines_with_text, &fields[..], partitions) {
            (_, [], _) => is_last_kept,
            _ if line.iter().all(|byte| *byte == 0) => true,
            (1, [version], _) => java::parse_integer::<u8>(version).is_some_and(|version| version < 10),
            (2, [count], _) if is_unbroken => {
                count_line = java::parse_integer::<i32>(count).map(|count| (lines.len(), count));
                count_line.is_some()
            }
            (_, [_, _], None) => is_unbroken && lines_with_text > 2 && are_numbers(&fields),
            (_, [topic, partition, _], Some(partitions)) if is_legal_topic(topic) && are_numbers(&fields[1..]) => {
                let name = |partition| TopicPartition { topic: (*topic).to_owned(), partition };
                if is_unbroken
                    && java::parse_integer(partition)
                        .is_some_and(|number| !partitions.selection.covers_name(&name(number)))
                {
                    (left_out, is_last_left_out) = (left_out + 1, line.ends_with(b"\r"));
                    continue;
                }
                (is_unbroken && lines_with_text > 2) || partitions.topics.contains(*topic)
            }
            _ => false,
        };
        if is_kept {
            lines.push(kept_line(names, &readable, partitions.filter(|_| fields.len() == field_count)));
        } else if is_last_kept {
            // The broker throws another exception for a field that is no number than for a wrong number of fields.
            let has_fields = fields.len() == field_count && !readable.starts_with(java::is_space);
            let replaced = vec![NO_TEXT; if has_fields { field_count } else { 1 }].join(&b' ');
            lines.push([&replaced[..], if str::from_utf8(file).is_ok() { &b"\n"[..] } else { b"\xff\n" }].concat());
        }
        (is_unbroken, is_last_kept) = (is_unbroken && is_kept, is_kept);
    }
    if let Some((number, count)) = count_line.filter(|(_, count)| (1..=*count).contains(&left_out)) {
        let line = String::from_utf8_lossy(&lines[number]).replace(&count.to_string(), &(count - left_out).to_string());
        lines[number] = line.into_bytes();
    }
    lines.concat()
}

/// With the spaces as they are. With `partitions`, its first field is a topic.
fn kept_line(names: &Names, line: &str, mut partitions: Option<&Partitions>) -> Vec<u8> {
    let kept = |piece: &str| {
        let (field, space) = piece.split_at(piece.trim_end_matches(java::is_space).len());
        let new = match (partitions.take_if(|_| !field.is_empty()), java::parse_integer::<i64>(field)) {
            (Some(partitions), _) if partitions.topics.contains(field) => {
                names.note(NameKind::Topic, field);
                field.to_owned()
            }
            (Some(_), _) => alias::text(field),
            (None, Some(number)) => number.clamp(-LARGE, LARGE).to_string(),
            (None, None) => field.to_owned(),
        };
        new + space
    };
    String::from_iter(line.split_inclusive(java::is_space).map(kept)).into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubbed(file: &[u8]) -> String {
        let topics = globset::GlobSet::new([globset::Glob::new("{orders,gone}").unwrap()]).ok();
        let selection = Options { topics, ..Options::default() };
        let partitions = Partitions { topics: HashSet::from(["orders".to_owned()]), selection };
        checkpoint(&Names::default(), file, Some(&partitions))
            .escape_ascii()
            .to_string()
            .replace(&alias::text("gone"), "*")
    }

    #[test]
    fn a_checkpoint_keeps_its_faults_and_no_foreign_line() {
        for (file, expected) in [
            (&b"\xef\xbb\xbf0\r\n1\r\ngone 0 7\r\n\r\n"[..], r"\xef\xbb\xbf0\r\n1\r\n* 0 7\r\n\r\n"),
            (b"0\r\n2\r\nother 0 1\r\norders 0 7", r"0\r\n1\r\norders 0 7"),
            (b"0\n2\norders 0 1x\norders 1 7\n", r"0\n2\n~ ~ ~\norders 1 7\n"),
            (b"0\n1\norders 0 4111111111111111\n", r"0\n1\norders 0 281474976710656\n"),
            (b"4821\nalice 5 100\n\n1 2\norders 1 7\n\0\0", r"~\norders 1 7\n\x00\x00"),
            (b"0\n2\norders 0 7\npin=1234\nalice 5 100\n\xfe", r"0\n2\norders 0 7\n~\xff\n"),
        ] {
            assert_eq!(scrubbed(file), expected);
        }
    }
}
