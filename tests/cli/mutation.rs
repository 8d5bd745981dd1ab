//! Field mutation: every field of every binary format, changed eight ways, with and without a
//! matching CRC. Each change is reported or is on the list in `docs/guarantees.md`, and each repair
//! converges.

use std::ops::Range;

use proptest::prelude::any;
use proptest::sample::select;
use serde_json::Value;

use crate::support::{self, Scratch, batch_ranges};
use crate::survivors::{alarms, is_marker};

type Fields = &'static [(&'static str, usize)];

const BATCH: Fields = &[
    ("offset", 8),
    ("length", 4),
    ("leader epoch", 4),
    ("magic", 1),
    ("crc", 4),
    ("attributes", 2),
    ("last offset delta", 4),
    ("base timestamp", 8),
    ("max timestamp", 8),
    ("producer id", 8),
    ("producer epoch", 2),
    ("base sequence", 4),
    ("record count", 4),
];
/// A marker's record, whose varints each take one byte.
const MARKER: Fields = &[
    ("record length", 1),
    ("record attributes", 1),
    ("timestamp delta", 1),
    ("offset delta", 1),
    ("key length", 1),
    ("control version", 2),
    ("control type", 2),
    ("value length", 1),
    ("marker version", 2),
    ("coordinator epoch", 4),
    ("header count", 1),
];
const MAGIC_0: Fields = &[("offset", 8), ("length", 4), ("crc", 4), ("magic", 1), ("attributes", 1), ("key length", 4)];
const MAGIC_1: Fields = &[
    ("offset", 8),
    ("length", 4),
    ("crc", 4),
    ("magic", 1),
    ("attributes", 1),
    ("max timestamp", 8),
    ("key length", 4),
];
const INDEX: Fields = &[("indexed offset", 4), ("position", 4)];
const TIME_INDEX: Fields = &[("timestamp", 8), ("timed offset", 4)];
const TXN_INDEX: Fields =
    &[("version", 2), ("aborted producer", 8), ("first offset", 8), ("last offset", 8), ("last stable offset", 8)];
const SNAPSHOT: Fields = &[
    ("version", 2),
    ("crc", 4),
    ("count", 4),
    ("producer id", 8),
    ("producer epoch", 2),
    ("last sequence", 4),
    ("last written offset", 8),
    ("offset delta", 4),
    ("max timestamp", 8),
    ("coordinator epoch", 4),
    ("open transaction", 8),
];
const WAYS: [&str; 8] = ["zeros", "ones", "top bit", "middle bit", "low bit", "add", "subtract", "random"];

/// Any value of these is one that a writer could have chosen, so only the CRC guards them.
const FREE_UNDER_A_NEW_CRC: [&str; 15] = [
    "last written offset",
    "open transaction",
    "key length",
    "attributes",
    "base timestamp",
    "max timestamp",
    "producer id",
    "producer epoch",
    "base sequence",
    "record attributes",
    "timestamp delta",
    "control version",
    "control type",
    "marker version",
    "coordinator epoch",
];
/// These files have no checksum, and brokers store several values here that all read correctly.
const SEVERAL_ARE_RIGHT: [&str; 4] = ["indexed offset", "timed offset", "first offset", "last stable offset"];

#[derive(Clone, Debug)]
struct Mutation {
    archive: &'static str,
    file: String,
    field: &'static str,
    bytes: Range<usize>,
    way: &'static str,
    /// The new value, if `way` is "random".
    random: u64,
    /// The entry whose CRC is made to match again.
    with_new_crc: Option<Range<usize>>,
}

fn all() -> Vec<Mutation> {
    let mut mutations = Vec::new();
    let mut add = |archive, file: &str, fields: Fields, mut at: usize, covered: Option<Range<usize>>| {
        for (field, size) in fields {
            for (way, with_new_crc) in WAYS
                .into_iter()
                .flat_map(|way| [(way, None)].into_iter().chain(covered.clone().map(|covered| (way, Some(covered)))))
            {
                mutations.push(Mutation {
                    archive,
                    file: file.to_owned(),
                    field,
                    bytes: at..at + size,
                    way,
                    random: 0,
                    with_new_crc,
                });
            }
            at += size;
        }
    };
    let (new, old) = ("kafka-4.4.0", "kafka-0.10.2.2");
    let node = Scratch::of(new, "clean");
    let logs = [
        "d2/orders-2/00000000000000000353.log",
        "d2/orders-2/00000000000000001399.log",
        "d1/codec-zstd-0/00000000000000000000.log",
        "d2/__consumer_offsets-0/00000000000000000000.log",
        "d1/__transaction_state-0/00000000000000000000.log",
    ];
    for log in logs.into_iter().chain(["d1/__cluster_metadata-0/00000000000000000085-0000000001.checkpoint"]) {
        let ranges = batch_ranges(&node.read(log));
        for range in [&ranges[0], &ranges[ranges.len() / 2], &ranges[ranges.len() - 1]] {
            add(new, log, BATCH, range.start, Some(range.clone()));
        }
    }
    let payments = |suffix: &str| format!("d2/payments-0/00000000000000000335.{suffix}");
    let log = node.read(&payments("log"));
    let marker = batch_ranges(&log).into_iter().find(|range| is_marker(&log[range.clone()])).unwrap();
    add(new, &payments("log"), BATCH, marker.start, Some(marker.clone()));
    add(new, &payments("log"), MARKER, marker.start + 61, Some(marker));
    for (suffix, fields, entry_bytes) in
        [("index", INDEX, 8), ("timeindex", TIME_INDEX, 12), ("txnindex", TXN_INDEX, 34)]
    {
        for at in [0, 2 * entry_bytes, node.read(&payments(suffix)).len() - entry_bytes] {
            add(new, &payments(suffix), fields, at, None);
        }
    }
    for snapshot in [payments("snapshot"), "d2/orders-2/00000000000000000353.snapshot".to_owned()] {
        add(new, &snapshot, SNAPSHOT, 0, Some(0..56));
    }
    let node = Scratch::of(old, "clean");
    for (topic, fields) in [("v0-none", MAGIC_0), ("v0-gzip", MAGIC_0), ("v1-none", MAGIC_1), ("v1-lz4", MAGIC_1)] {
        let log = format!("d1/{topic}-0/00000000000000000000.log");
        let range = batch_ranges(&node.read(&log)).swap_remove(3);
        add(old, &log, fields, range.start, Some(range));
    }
    let values = support::samples(any::<u64>(), mutations.len());
    mutations.into_iter().zip(values).map(|(mutation, random)| Mutation { random, ..mutation }).collect()
}

impl Mutation {
    fn apply(&self, file: &mut [u8]) {
        let is_legacy = self.archive == "kafka-0.10.2.2";
        let field = &mut file[self.bytes.clone()];
        let (bits, old) = (field.len() * 8, field.iter().fold(0u64, |value, byte| value << 8 | u64::from(*byte)));
        let new = match self.way {
            "zeros" => 0,
            "ones" => u64::MAX,
            "top bit" => old ^ 1 << (bits - 1),
            "middle bit" => old ^ 1 << (bits / 2),
            "low bit" => old ^ 1,
            "add" => old.wrapping_add(17),
            "subtract" => old.wrapping_sub(17),
            _ => self.random,
        };
        field.copy_from_slice(&new.to_be_bytes()[8 - bits / 8..]);
        let Some(entry) = self.with_new_crc.clone().map(|entry| &mut file[entry]) else { return };
        let from = if self.file.ends_with(".snapshot") {
            6
        } else if is_legacy {
            16
        } else {
            21
        };
        let crc =
            if is_legacy { crc_fast::crc32_iso_hdlc(&entry[from..]) } else { crc_fast::crc32_iscsi(&entry[from..]) };
        entry[from - 4..from].copy_from_slice(&crc.to_be_bytes());
    }

    fn may_go_unseen(&self) -> bool {
        SEVERAL_ARE_RIGHT.contains(&self.field)
            || (self.with_new_crc.is_some() && FREE_UNDER_A_NEW_CRC.contains(&self.field))
    }

    /// Whether `repair` has no way to correct the change, and may not cut it out.
    fn needs_a_person(&self, original: &[u8], changed: &[u8], reasons: &str) -> bool {
        let flipped_bits: u32 = original.iter().zip(changed).map(|(old, new)| (old ^ new).count_ones()).sum();
        // A CRC locates one flipped bit. The metadata is never cut, so any other change to it stays.
        let is_lost_metadata =
            self.file.ends_with(".checkpoint") && (flipped_bits > 1 || self.is_footer_offset(original));
        is_lost_metadata || reasons.contains("--outcome")
    }

    /// Whether a batch that had one record for each offset now claims more offsets, under a matching CRC.
    fn raises_offset_delta(&self, original: &[u8], changed: &[u8]) -> bool {
        let Some(batch) = self.with_new_crc.as_ref().filter(|_| self.field == "last offset delta") else {
            return false;
        };
        let int = |file: &[u8], at: usize| i32::from_be_bytes(file[batch.start + at..][..4].try_into().unwrap());
        int(changed, 23) > int(original, 23) && int(original, 57) == int(original, 23) + 1
    }

    /// Nothing follows a snapshot's footer to confirm its offset, so that offset proves nothing about the batch before it.
    fn is_footer_offset(&self, original: &[u8]) -> bool {
        let last_batches = match self.field {
            "offset" => 1,
            "last offset delta" => 2,
            _ => 0,
        };
        self.file.ends_with(".checkpoint")
            && batch_ranges(original).iter().rev().take(last_batches).any(|batch| batch.contains(&self.bytes.start))
    }

    fn try_it(&self) {
        let node = Scratch::of(self.archive, "clean");
        if self.archive == "kafka-0.10.2.2" {
            // As after an upgrade, without which nothing is salvaged.
            node.write("d1/log-start-offset-checkpoint", "0\n0\n");
        }
        let original = node.read(&self.file);
        node.edit(&self.file, |file| self.apply(file));
        let changed = node.read(&self.file);
        if changed == original {
            return;
        }
        let directory = self.file.split('/').nth(1).unwrap();
        let scope = format!("--deep --topic {directory} .");
        if alarms(&node.json(&format!("check {scope}"))).is_empty() {
            return assert!(self.may_go_unseen(), "not reported");
        }
        let repair = format!("repair --allow-data-loss --last-copy {scope}");
        let applied = node.json(&format!("{repair} --apply"));
        assert_eq!(node.json(&repair)["plan"]["files"], serde_json::json!([]), "a second repair has more to do");
        let mut left = alarms(&applied);
        // Under a matching CRC, only the writer knows what these fields should have been.
        left.retain(|code| {
            self.with_new_crc.is_none() || !["batch-inconsistent", "producer-order-wrong"].contains(&&**code)
        });
        if !left.is_empty() {
            let reasons = applied["plan"]["untouched"].to_string();
            assert!(self.needs_a_person(&original, &changed, &reasons), "left: {left:?} {reasons}");
            assert!(node.read(&self.file) == changed, "changed, but not repaired");
            let names_the_file = |finding: &&Value| finding["path"].as_str().unwrap().ends_with(&self.file);
            let reported = support::alarms(&applied).into_iter().find(names_the_file);
            assert!(reported.is_some_and(|finding| finding["remedy"].is_string()), "no remedy: {left:?}");
        }
        let is_outside_crc = ["offset", "length", "leader epoch"].contains(&self.field)
            || (self.field == "magic" && self.archive == "kafka-4.4.0");
        let is_unproven = self.is_footer_offset(&original);
        let is_correctable = is_outside_crc || self.raises_offset_delta(&original, &changed);
        assert!(!is_correctable || is_unproven || node.read(&self.file) == original, "not corrected");
    }
}

fn try_all(mutations: &[Mutation]) {
    let name = |change: &Mutation| {
        format!(
            "{} {} at {}, {}, matching CRC {}",
            change.file,
            change.field,
            change.bytes.start,
            change.way,
            change.with_new_crc.is_some()
        )
    };
    support::each(mutations, name, Mutation::try_it);
}

#[test]
fn a_seeded_sample() {
    try_all(&support::samples(select(all()), 100));
}

#[test]
fn counts_and_offsets_that_hide_what_follows() {
    let hides = |change: &Mutation| match change.field {
        "record count" | "count" => change.way == "zeros" && change.with_new_crc.is_some(),
        "offset" | "leader epoch" | "last offset delta" => {
            change.file.ends_with(".checkpoint")
                && ["add", "zeros"].contains(&change.way)
                && change.with_new_crc.is_some()
        }
        _ => false,
    };
    try_all(&all().into_iter().filter(hides).collect::<Vec<_>>());
}

#[test]
fn a_raised_last_offset_delta_is_corrected_wherever_the_batch_lies() {
    let raises =
        |change: &Mutation| change.field == "last offset delta" && change.way == "add" && change.with_new_crc.is_some();
    try_all(&all().into_iter().filter(raises).collect::<Vec<_>>());
}

#[test]
fn a_compressed_legacy_message_that_does_not_parse_is_removed() {
    let spoils = |change: &Mutation| {
        ["/v0-gzip-0/", "/v1-lz4-0/"].iter().any(|directory| change.file.contains(directory))
            && ["attributes", "key length", "magic"].contains(&change.field)
            && ["add", "low bit"].contains(&change.way)
            && change.with_new_crc.is_some()
    };
    try_all(&all().into_iter().filter(spoils).collect::<Vec<_>>());
}

#[test]
#[ignore = "takes minutes"]
fn every_field_in_every_way() {
    try_all(&all());
}
