//! Writes the large logs whose figures are in `docs/performance.md`: 2.2 GiB in all, or a DIVISOR-th of that.
//! Usage: large-state DIR [DIVISOR]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cli/forge/records.rs"]
mod forge;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use forge::{Record, Writer};

fn main() -> io::Result<()> {
    let root = PathBuf::from(std::env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: large-state DIR"))?);
    let divisor: usize = std::env::args().nth(2).map_or(Ok(1), |text| text.parse()).map_err(io::Error::other)?;
    let topics = batches(1000, |id| {
        let partitions = (0..100).map(|index| forge::partition(id, index));
        [forge::topic(&format!("topic-{id}"), id)].into_iter().chain(partitions).collect()
    });
    let elections = batches(1000, |id| (0..100).map(|index| forge::leader_change(id, index, 2)).collect());
    write_log(&root.join("metadata/__cluster_metadata-0"), topics.iter())?;
    let long = topics.iter().chain(elections.iter().cycle().take(20_000 / divisor));
    write_log(&root.join("metadata-long/__cluster_metadata-0"), long)?;
    for (name, group_count) in [("offsets-10k", 100), ("offsets-1m", 10_000)] {
        let commits = batches(group_count, |group| {
            (0..100)
                .map(|index| forge::offset_commit(&format!("group-{group:05}"), "topic-0001", index, Some(7)))
                .collect()
        });
        let directory = root.join(name).join("__consumer_offsets-0");
        write_log(&directory, commits.iter().cycle().take(173_000 / divisor))?;
    }
    Ok(())
}

/// Each with its number of records.
fn batches(count: u128, records_of: impl Fn(u128) -> Vec<Record>) -> Vec<(Vec<u8>, i64)> {
    (1..=count)
        .map(records_of)
        .map(|records| (forge::batch(0, 1, Writer::Broker, &records), records.len() as i64))
        .collect()
}

/// A batch's offset lies outside its CRC, so one can be used many times.
fn write_log<'a>(directory: &Path, batches: impl Iterator<Item = &'a (Vec<u8>, i64)>) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let mut segment = BufWriter::new(File::create(directory.join("00000000000000000000.log"))?);
    let mut offset = 0i64;
    for (batch, record_count) in batches {
        segment.write_all(&offset.to_be_bytes())?;
        segment.write_all(&batch[8..])?;
        offset += record_count;
    }
    println!("{}: {offset} records", directory.display());
    segment.flush()
}
