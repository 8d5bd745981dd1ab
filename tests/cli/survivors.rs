//! What must be true of a partition after a repair, judged from its bytes alone.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::support::{Scratch, batch_ranges};

pub fn segments(node: &Scratch, directory: &str) -> Vec<String> {
    let names =
        fs::read_dir(node.path(directory)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut logs: Vec<_> = names
        .filter(|name| name.ends_with(".log") && name.len() == 24)
        .map(|name| format!("{directory}/{name}"))
        .collect();
    logs.sort();
    logs
}

pub fn batches(node: &Scratch, directory: &str) -> Vec<Vec<u8>> {
    let logs = segments(node, directory).into_iter().map(|path| node.read(&path));
    logs.flat_map(|log| batch_ranges(&log).into_iter().map(|range| log[range].to_vec()).collect::<Vec<_>>()).collect()
}

pub fn offsets(batch: &[u8]) -> [i64; 2] {
    let first = i64::from_be_bytes(batch[..8].try_into().unwrap());
    [first, first + i64::from(i32::from_be_bytes(batch[23..27].try_into().unwrap()))]
}

pub fn is_marker(batch: &[u8]) -> bool {
    batch[22] & 0x20 != 0
}

/// Each original that is not `excused` is there, byte for byte. Only empty batches and markers are new.
#[track_caller]
pub fn assert_kept(node: &Scratch, directory: &str, originals: &[Vec<u8>], excused: impl Fn(&[u8]) -> bool) {
    let found = batches(node, directory);
    assert!(found.is_sorted_by(|a, b| offsets(a)[1] < offsets(b)[0]), "offsets do not ascend");
    for batch in originals.iter().filter(|batch| !excused(batch)) {
        assert!(found.contains(batch), "the batch at {:?} could have been kept", offsets(batch));
    }
    for batch in found.iter().filter(|batch| !originals.contains(batch)) {
        assert_eq!(batch[17..21], crc_fast::crc32_iscsi(&batch[21..]).to_be_bytes());
        assert!(batch[57..61] == [0; 4] || is_marker(batch), "records were invented at {:?}", offsets(batch));
    }
}

/// The codes of the errors and warnings in a report.
pub fn alarms(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.filter(|finding| finding["severity"] != "note").map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// What a `read_committed` consumer gets, by offset.
pub fn committed(node: &Scratch, directory: &str) -> BTreeMap<i64, Value> {
    let lines = node.run(&format!("dump --committed --format json {directory}")).exits(0).stdout;
    lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .map(|row| (row["offset"].as_i64().unwrap(), row["value"].clone()))
        .collect()
}
