//! Archives as PATHs. Each is made by a real packer, beside the recording.

mod damaged;
mod names;
mod packers;
mod writing;

use std::process::Command;

use serde_json::Value;

use crate::cases::ARCHIVE;
use crate::support::Scratch;

const SEGMENT: &str = "d1/orders-0/00000000000000000000.log";

/// It has padded indexes, which are sparse.
fn node() -> Scratch {
    Scratch::of(ARCHIVE, "killed")
}

pub fn pack_and_cut(node: &Scratch) {
    shell(node, "tar --sparse -cf cut.tar d1 d2; truncate -s -50000 cut.tar");
}

#[track_caller]
fn shell(node: &Scratch, script: &str) {
    let output = Command::new("sh").args(["-ec", script]).current_dir(&node.root).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
}

/// A report without its remedies, which differ since an archive cannot be repaired.
fn report(node: &Scratch, words: &str) -> String {
    let mut report = node.json(words);
    report["findings"].as_array_mut().unwrap().iter_mut().for_each(|finding| finding["remedy"] = Value::Null);
    format!("{report:#}")
}

/// `top` is the path in an archive at which `d1` and `d2` are.
#[track_caller]
fn assert_checks_the_same(node: &Scratch, top: &str) {
    let packed = report(node, &format!("check --deep {top}/d1 {top}/d2")).replace(&format!("{top}/"), "");
    assert_same_text(&packed, &report(node, "check --deep d1 d2"));
}

#[track_caller]
fn assert_same_text(found: &str, wanted: &str) {
    found.lines().zip(wanted.lines()).for_each(|(found, wanted)| assert_eq!(found, wanted));
    assert_eq!(found.len(), wanted.len());
}
