//! The four offset checkpoints and `leader-epoch-checkpoint`: a version, a count, and entries.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;

use super::java::{self, Exception, Rejection};
use super::names::TopicPartition;
use super::{LeaderEpoch, Offset};

/// The broker reserves a list for the declared count before it reads on, in a heap of 1 GiB by default.
const UNALLOCATABLE: i32 = 100_000_000;

/// A file's entries, and whether the broker accepts it. The file may contain a stale block with records, so the reason
/// for a rejection quotes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint<Entries> {
    /// Every line that parses, even in a file that the broker rejects.
    pub entries: Entries,
    pub rejection: Option<Rejection>,
    /// Something that the broker accepts but never writes.
    pub oddity: Option<String>,
    /// Zero bytes long, as the broker first creates it.
    pub is_blank: bool,
}

impl<Entries> Checkpoint<Entries> {
    /// Whether a broker could have written it.
    pub fn is_valid(&self) -> bool {
        self.rejection.is_none() && self.oddity.is_none()
    }
}

pub type Offsets = BTreeMap<TopicPartition, Offset>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct EpochEntry {
    pub epoch: LeaderEpoch,
    pub start_offset: Offset,
}

pub fn parse_offsets(file: &[u8]) -> Checkpoint<Offsets> {
    let Checkpoint { entries: listed, rejection, oddity, is_blank } = parse(file, |[topic, partition, offset]| {
        let partition = TopicPartition { topic: topic.to_owned(), partition: java::parse_integer(partition)? };
        Some((partition, java::parse_integer::<Offset>(offset)?))
    });
    let negative = listed
        .iter()
        .find(|(_, offset)| !offset.is_set())
        .map(|(name, offset)| format!("the offset of {name} is {offset}"));
    let count = listed.len();
    let entries: Offsets = listed.into_iter().collect();
    let repeated = (entries.len() < count).then(|| "it lists a partition twice".to_owned());
    Checkpoint { entries, rejection, oddity: oddity.or(negative).or(repeated), is_blank }
}

pub fn parse_epochs(file: &[u8]) -> Checkpoint<Vec<EpochEntry>> {
    let mut parsed = parse(file, |[epoch, start]| {
        Some(EpochEntry { epoch: java::parse_integer(epoch)?, start_offset: java::parse_integer(start)? })
    });
    let is_valid = |entry: &EpochEntry| entry.epoch.is_set() && entry.start_offset.is_set();
    if !parsed.entries.iter().all(is_valid) {
        parsed.rejection.get_or_insert(Exception::Runtime.because("an epoch or its offset is negative"));
        parsed.entries.retain(is_valid);
    }
    if !parsed.entries.is_sorted_by(|a, b| a.epoch < b.epoch && a.start_offset < b.start_offset) {
        parsed.oddity.get_or_insert("its entries do not ascend".to_owned());
    }
    parsed
}

/// The epoch of the last entry that starts at or before `offset`.
pub fn epoch_at(entries: &[EpochEntry], offset: Offset) -> Option<LeaderEpoch> {
    let after = entries.partition_point(|entry| entry.start_offset <= offset);
    Some(entries.get(after.checked_sub(1)?)?.epoch)
}

pub fn encode_offsets(entries: &Offsets) -> Vec<u8> {
    encode(entries.iter().map(|(name, offset)| format!("{} {} {offset}", name.topic, name.partition)))
}

/// As the broker does when the log start offset rises.
pub fn start_epochs_at(entries: &mut Vec<EpochEntry>, start: Offset) {
    entries.drain(..entries.partition_point(|entry| entry.start_offset <= start).saturating_sub(1));
    entries.iter_mut().take(1).for_each(|entry| entry.start_offset = start);
}

pub fn encode_epochs(entries: &[EpochEntry]) -> Vec<u8> {
    encode(entries.iter().map(|entry| format!("{} {}", entry.epoch, entry.start_offset)))
}

fn encode(lines: impl ExactSizeIterator<Item = String>) -> Vec<u8> {
    let mut text = format!("0\n{}\n", lines.len());
    for line in lines {
        let _ = writeln!(text, "{line}");
    }
    text.into_bytes()
}

fn parse<Entry, const FIELDS: usize>(
    file: &[u8],
    entry: impl Fn([&str; FIELDS]) -> Option<Entry>,
) -> Checkpoint<Vec<Entry>> {
    let text = String::from_utf8_lossy(file);
    let mut rejection = matches!(text, Cow::Owned(_)).then(|| Exception::Io.because("it is not UTF-8"));
    let (mut entries, mut declared, mut line_count) = (Vec::new(), None, 0);
    for line in java::lines(&text) {
        line_count += 1;
        let mut reject = |exception: Exception, fact: &str| {
            rejection.get_or_insert_with(|| {
                exception.because(match line {
                    "" => format!("line {line_count} is blank"),
                    _ => format!("line {line_count} {fact}{}", java::stray_space(line)),
                })
            });
        };
        let fields = split(line);
        let parsed = fields.and_then(&entry);
        match line_count {
            1 if java::parse_integer(line) != Some(0) => reject(Exception::Io, "is not the version, 0"),
            1 => {}
            2 => {
                declared = java::parse_integer::<i32>(line);
                match declared {
                    None => reject(Exception::Io, "is not a count"),
                    Some(..0) => reject(Exception::Runtime, "is a negative count"),
                    Some(UNALLOCATABLE..) => reject(Exception::OutOfMemory, "is a count that exhausts a usual heap"),
                    Some(_) => {}
                }
            }
            _ if line.starts_with(java::is_space) => reject(Exception::Io, "starts with a space"),
            _ if fields.is_none() => reject(Exception::Io, &format!("does not have {FIELDS} fields")),
            _ if parsed.is_none() => reject(Exception::Runtime, "has a field that is not a number"),
            _ => {}
        }
        entries.extend(parsed);
    }
    if let Some(declared) = declared.filter(|declared| *declared as usize != entries.len()) {
        rejection
            .get_or_insert(Exception::Io.because(format!("it declares {declared} entries and has {}", entries.len())));
    }
    let oddity = match line_count {
        1 => Some("it ends after its version line"),
        2.. if !text.ends_with(['\n', '\r']) => {
            Some("its last line is unfinished, so its last number may be cut short")
        }
        _ => None,
    };
    let rejection = rejection.map(|rejection| rejection.explained(file));
    Checkpoint { entries, rejection, oddity: oddity.map(str::to_owned), is_blank: file.is_empty() }
}

fn split<const FIELDS: usize>(line: &str) -> Option<[&str; FIELDS]> {
    let mut words = line.split(java::is_space).filter(|word| !word.is_empty());
    let fields = std::array::from_fn(|_| words.next().unwrap_or_default());
    (words.next().is_none() && !fields.contains(&"")).then_some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_what_the_broker_accepts() {
        for text in ["0\r\n1\r\na 0 7\r\n", "0\r1\ra 0 7\r", "00\n+1\na \t0  +07 \n"] {
            let parsed = parse_offsets(text.as_bytes());
            assert_eq!((parsed.rejection, parsed.oddity), (None, None), "{text:?}");
            assert_eq!(encode_offsets(&parsed.entries), b"0\n1\na 0 7\n");
        }
    }

    #[test]
    fn a_byte_that_is_not_utf_8_rejects_the_file() {
        let parsed = parse_offsets(b"0\n2\na\xff 0 7\nb 0 8\n");
        assert_eq!((parsed.rejection, parsed.entries.len()), (Some(Exception::Io.because("it is not UTF-8")), 2));
    }

    #[test]
    fn rejects_as_the_broker_does_and_keeps_what_parses() {
        for (text, exception, reason) in [
            (
                "\u{feff}0\n1\na 0 7\n",
                Exception::Io,
                "it starts with a byte order mark (BOM), and line 1 is not the version, 0",
            ),
            ("0\n1\na 0 7\n\n", Exception::Io, "line 4 is blank"),
            ("0 \n1\na 0 7\n", Exception::Io, "line 1 is not the version, 0, and ends in a space"),
            ("0\n1\n a 0 7\n", Exception::Io, "line 3 starts with a space"),
            ("0\n2000\na 0 7\n", Exception::Io, "it declares 2000 entries and has 1"),
            ("0\n2000000000\na 0 7\n", Exception::OutOfMemory, "line 2 is a count that exhausts a usual heap"),
            ("0\n2\na 0 7\nb 0 1x\n", Exception::Runtime, "line 4 has a field that is not a number"),
        ] {
            let parsed = parse_offsets(text.as_bytes());
            assert_eq!(parsed.rejection, Some(exception.because(reason)));
            assert_eq!(encode_offsets(&parsed.entries), b"0\n1\na 0 7\n");
        }
    }
}
