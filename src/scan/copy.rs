//! Names a log that was a PATH, or that lies outside a log directory, by what it contains.

use std::ffi::OsStr;
use std::path::Path;

use super::given::{Layout, LogDir, PartitionPath};
use super::partition_dir::PartitionDir;
use super::recognise;
use super::unchecked::Unchecked;
use crate::format::names::{self, PartitionDirName, TopicPartition};
use crate::format::uuid::Uuid;
use crate::store::Store;

/// The length of a topic id as text.
const ID_LETTERS: usize = 22;

/// `Ok` for a partition directory that is what its name says. Anything else is a copy, and is read on its own.
pub fn identify(store: &Store, at: PartitionPath, own_name: &OsStr) -> Result<PartitionPath, Box<LogDir>> {
    let (own_name, (log, other_topic)) = (own_name.to_string_lossy(), contents(store, &at));
    if other_topic.is_none() && at.layout == Layout::Broker && PartitionDirName::parse(&own_name).is_some() {
        return Ok(at);
    }
    Err(Box::new(around(at, &log, other_topic, &own_name)))
}

/// A file that is read on its own.
pub fn identify_file(store: &Store, at: PartitionPath) -> LogDir {
    let ((log, other_topic), path) = (contents(store, &at), at.path.clone());
    around(at, &log, other_topic, &path.file_name().unwrap_or_default().to_string_lossy())
}

/// Its files, and its topic if that is not the one in its name.
fn contents(store: &Store, at: &PartitionPath) -> (PartitionDir, Option<&'static str>) {
    let log = PartitionDir::read(store, at).unwrap_or_else(|_| PartitionDir::empty(at));
    let other_topic = recognise::internal_topic(store, &log).filter(|topic| *topic != at.name.partition.topic);
    (log, other_topic)
}

fn around(mut at: PartitionPath, log: &PartitionDir, other_topic: Option<&str>, own_name: &str) -> LogDir {
    if let Some(topic) = other_topic {
        let partition = if topic == names::METADATA_TOPIC { Some(0) } else { partition_after(topic, own_name) };
        (at.name, at.log_dir) = (live(topic, partition.unwrap_or(-1)), None);
    }
    let reasons = log.uploads.iter().flat_map(|upload| upload.reasons().map(move |reason| (upload, reason)));
    let unchecked = reasons.map(|(upload, reason)| Unchecked { path: at.path.join(&upload.name), reason }).collect();
    let path = at.path.file_name().and(at.path.parent()).map_or_else(|| at.path.join(".."), Path::to_owned);
    LogDir { path, is_around_copy: true, partition_dirs: vec![at], unchecked, ..LogDir::default() }
}

/// The partition that a directory's name suggests: `orders-0`, `orders-0.bak` or `orders-0.tar.gz`.
pub fn name_of_directory(own_name: &OsStr) -> PartitionDirName {
    let own_name = own_name.to_string_lossy();
    let is_word = |suffix: &str| suffix.starts_with(char::is_alphabetic) && suffix.chars().all(char::is_alphanumeric);
    let without_suffix = || {
        let (stem, _) = own_name.rsplit_once('.').filter(|(_, end)| is_word(end))?;
        PartitionDirName::parse(stem.strip_suffix(".tar").unwrap_or(stem))
    };
    PartitionDirName::parse(&own_name).or_else(without_suffix).unwrap_or_else(|| live(&own_name, -1))
}

/// Plugins keep a partition's uploads in `TOPIC-PARTITION-ID` or in `TOPIC-ID/PARTITION`.
pub fn name_of_uploads(real_path: &Path) -> PartitionDirName {
    fn without_id(name: &str) -> Option<&str> {
        Some(split_id(name)?.0)
    }
    let own_name = real_path.file_name().unwrap_or_default();
    let topic = real_path.parent().and_then(Path::file_name).and_then(OsStr::to_str);
    let nested = topic.zip(own_name.to_str().and_then(|name| name.parse::<u16>().ok()));
    match nested {
        Some((topic, partition)) => live(without_id(topic).unwrap_or(topic), partition.into()),
        None => name_of_directory(own_name.to_str().and_then(without_id).map_or(own_name, OsStr::new)),
    }
}

pub fn topic_id_of_uploads(real_path: &Path) -> Option<Uuid> {
    let mut names = real_path.iter().rev().take(2).map(|name| name.to_str().unwrap_or_default());
    Some(split_id(names.find(|name| name.parse::<u16>().is_err())?)?.1)
}

pub fn live(topic: &str, partition: i32) -> PartitionDirName {
    PartitionDirName::live(TopicPartition { topic: topic.to_owned(), partition })
}

fn split_id(name: &str) -> Option<(&str, Uuid)> {
    let (rest, id) = name.split_at_checked(name.len().checked_sub(ID_LETTERS)?)?;
    rest.strip_suffix('-').zip(Uuid::parse(id))
}

/// 7 in `old__consumer_offsets-7_copy`.
fn partition_after(topic: &str, name: &str) -> Option<i32> {
    let rest = name.split_once(topic)?.1.strip_prefix('-')?;
    rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse::<u16>().ok().map(i32::from)
}
