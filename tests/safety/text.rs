//! The broker's text files, read as it reads them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};

/// Why a start goes wrong. An I/O error takes one log directory offline, and any other ends the process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Thrown {
    Io(String),
    Fatal(String),
    OutOfMemory,
}

/// The fields of each entry. A missing or empty file has none.
fn entries<'a>(name: &str, file: Option<&'a [u8]>, field_count: usize) -> Result<Vec<Vec<&'a str>>, Thrown> {
    let malformed = || Thrown::Io(format!("{name} is malformed"));
    let text = str::from_utf8(file.unwrap_or_default()).map_err(|_| malformed())?;
    let mut lines = text.lines().flat_map(|line| line.split('\r'));
    let Some(version) = lines.next() else { return Ok(Vec::new()) };
    if version.parse() != Ok(0) {
        return Err(malformed());
    }
    let Some(count) = lines.next() else { return Ok(Vec::new()) };
    let count: i32 = count.parse().map_err(|_| malformed())?;
    if count > 1 << 28 {
        return Err(Thrown::OutOfMemory);
    }
    let mut entries = Vec::new();
    for line in lines {
        let fields: Vec<_> = line.split([' ', '\t', '\x0b', '\x0c']).filter(|field| !field.is_empty()).collect();
        if fields.len() != field_count || line.starts_with([' ', '\t']) {
            return Err(malformed());
        }
        let [.., small, large] = fields[..] else { unreachable!() };
        if small.parse::<i32>().is_err() || large.parse::<i64>().is_err() {
            return Err(Thrown::Fatal(format!("{name} has a number that does not parse")));
        }
        entries.push(fields);
    }
    if entries.len() == count as usize { Ok(entries) } else { Err(malformed()) }
}

/// An offset checkpoint, by partition name such as `orders-0`.
pub fn offsets(name: &str, file: Option<&[u8]>) -> Result<BTreeMap<String, i64>, Thrown> {
    let entry = |fields: Vec<&str>| {
        (format!("{}-{}", fields[0], fields[1].parse::<i32>().unwrap()), fields[2].parse().unwrap())
    };
    Ok(entries(name, file, 3)?.into_iter().map(entry).collect())
}

/// Each leader epoch with its start offset.
pub fn epochs(file: Option<&[u8]>) -> Result<Vec<(i64, i64)>, Thrown> {
    let entry = |fields: Vec<&str>| (fields[0].parse().unwrap(), fields[1].parse().unwrap());
    let epochs: Vec<_> = entries("leader-epoch-checkpoint", file, 2)?.into_iter().map(entry).collect();
    if epochs.iter().any(|(epoch, start)| *epoch < 0 || *start < 0) {
        return Err(Thrown::Fatal("leader-epoch-checkpoint has a negative entry".to_owned()));
    }
    Ok(epochs)
}

/// The topic id in a `partition.metadata`, without the four bits that its last character has to spare.
pub fn topic_id(file: &[u8]) -> Result<Vec<u8>, Thrown> {
    let (malformed, fatal) = (Thrown::Io, Thrown::Fatal);
    let why = || "partition.metadata is malformed".to_owned();
    let mut lines = str::from_utf8(file).map_err(|_| malformed(why()))?.lines();
    let mut value = || match lines.next().ok_or_else(|| fatal(why()))?.split(": ").collect::<Vec<_>>()[..] {
        [_, value] if !value.is_empty() => Ok(value),
        _ => Err(malformed(why())),
    };
    if !value()?.parse::<i32>().is_ok_and(|version| version >= 0) {
        return Err(malformed(why()));
    }
    let config = NO_PAD.with_decode_allow_trailing_bits(true);
    let id = GeneralPurpose::new(&URL_SAFE, config).decode(value()?);
    id.ok().filter(|id| id.len() == 16).ok_or_else(|| fatal(why()))
}
