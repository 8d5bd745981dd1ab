//! Makes the large logs whose figures are in `docs/state.md`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::forge::{self, Record, Writer};

#[test]
#[ignore = "writes 2.2 GiB below target/tmp/large-state"]
fn make() {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("large-state");
    let topics = batches(1000, |id| {
        let partitions = (0..100).map(|index| forge::partition(id, index));
        [forge::topic(&format!("topic-{id}"), id)].into_iter().chain(partitions).collect()
    });
    let elections = batches(1000, |id| (0..100).map(|index| forge::leader_change(id, index, 2)).collect());
    assert_eq!(write_log(&root.join("metadata/__cluster_metadata-0"), topics.iter()), 101_000);
    let long = topics.iter().chain(elections.iter().cycle().take(20_000));
    assert_eq!(write_log(&root.join("metadata-long/__cluster_metadata-0"), long), 2_101_000);
    for (name, group_count) in [("offsets-10k", 100), ("offsets-1m", 10_000)] {
        let commits = batches(group_count, |group| {
            (0..100)
                .map(|index| forge::offset_commit(&format!("group-{group:05}"), "topic-0001", index, Some(7)))
                .collect()
        });
        let directory = root.join(name).join("__consumer_offsets-0");
        assert_eq!(write_log(&directory, commits.iter().cycle().take(173_000)), 17_300_000);
    }
}

/// Each with its number of records.
fn batches(count: u128, records_of: impl Fn(u128) -> Vec<Record>) -> Vec<(Vec<u8>, i64)> {
    (1..=count)
        .map(records_of)
        .map(|records| (forge::batch(0, 1, Writer::Broker, &records), records.len() as i64))
        .collect()
}

/// Returns the log's end offset. A batch's offset lies outside its CRC, so one can be used many times.
fn write_log<'a>(directory: &Path, batches: impl Iterator<Item = &'a (Vec<u8>, i64)>) -> i64 {
    fs::create_dir_all(directory).unwrap();
    let mut segment = BufWriter::new(File::create(directory.join("00000000000000000000.log")).unwrap());
    let mut offset = 0i64;
    for (batch, record_count) in batches {
        segment.write_all(&offset.to_be_bytes()).unwrap();
        segment.write_all(&batch[8..]).unwrap();
        offset += record_count;
    }
    segment.flush().unwrap();
    offset
}
