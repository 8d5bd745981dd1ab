//! Starting inputs for the fuzzer, cut from the recordings, and the replay of what it has found.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::{AS_METADATA_LOG, FULL_CHECK, NEXT_FILE, UPDATE_CRC};
use crate::apply::journal::Journal;
use crate::compare::digest::Digest;
use crate::facts::cluster::node::NodeSummary;
use crate::format::Offset;
use crate::format::batch::Header;
use crate::format::names::{METADATA_TOPIC, Part};
use crate::format::record;
use crate::format::schema::registered::Registered;
use crate::format::schema::wire::Payload;
use crate::format::tests::recordings::{Files, batches, entries, holds_batches, name_of, project, recorded_files};
use crate::store::source::Source;

type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 7] = [
    ("archive", super::archive),
    ("segment", super::segment),
    ("text", super::text),
    ("message", super::message),
    ("stored", super::stored),
    ("schema", super::schema),
    ("image", super::image),
];
/// Small inputs run fast, and a change to one matters more often.
const FILE_BYTES: usize = 1500;

#[test]
fn every_seed_and_every_find_passes() {
    for ((name, target), seeds) in TARGETS.into_iter().zip(corpora()) {
        assert!(!seeds.is_empty(), "{name} has no seeds");
        seeds.iter().for_each(|seed| target(seed));
        for find in entries(&project().join("tests/fuzz-finds")).filter(|find| name_of(find).starts_with(name)) {
            println!("{}", find.display());
            target(&fs::read(&find).unwrap());
        }
    }
}

#[test]
#[ignore = "fuzz/run calls this"]
fn write_corpora() {
    for ((name, _), seeds) in TARGETS.into_iter().zip(corpora()) {
        let corpus = project().join("fuzz/corpus").join(name);
        fs::create_dir_all(&corpus).unwrap();
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

fn corpora() -> [BTreeSet<Vec<u8>>; 7] {
    let files = recorded_files("fixtures");
    [
        archives(),
        partition_dirs(&files),
        small_files(&files),
        messages(&files),
        stored_files(),
        values_with_schemas(),
        images(&files),
    ]
}

/// A sparse file, a long name and both kinds of link, from each packer.
fn archives() -> BTreeSet<Vec<u8>> {
    let directory = tempfile::tempdir().unwrap();
    let run = |script: &str| {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&directory).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        output.stdout
    };
    run("mkdir d; echo a > d/a; truncate -s 20000 d/a; ln d/a d/$(printf %0120d 0); ln -s ../d/a d/link");
    let packers = [
        "tar -b1 -Scf - d",
        "tar -b1 -czf - d",
        "tar -b1 --format=posix --sparse-version=0.0 -cf - d",
        "tar -b1 --format=posix --sparse-version=0.1 -cf - d",
        "tar -b1 --format=posix --sparse-version=1.0 -cf - d",
        "python3 -m zipfile -c zip d; cat zip",
        "python3 -m zipfile -c /dev/stdout d | head -c -30",
    ];
    packers.into_iter().map(run).collect()
}

/// The start of one segment of each partition name, in extents of two sectors, and a checkpoint.
fn images(files: &Files) -> BTreeSet<Vec<u8>> {
    let seed = |bytes: &[u8]| {
        let start = &bytes[..bytes.len().min(3072)];
        [&[1 << 3 | UPDATE_CRC], start, &[0; 3072][start.len()..], b"0\n2\norders 0 7\norders 1 12\n"].concat()
    };
    let segments = files.iter().filter(|(path, _)| holds_batches(path));
    let seeds = BTreeMap::from_iter(segments.map(|(path, bytes)| (name_of(path.parent().unwrap()), seed(bytes))));
    seeds.into_values().collect()
}

/// The start of one directory of each name in each recording.
fn partition_dirs(files: &Files) -> BTreeSet<Vec<u8>> {
    let files: Vec<_> = files.iter().collect();
    let mut seeds = BTreeMap::new();
    for partition_dir in files.chunk_by(|a, b| a.0.parent() == b.0.parent()) {
        let path = partition_dir[0].0.parent().unwrap();
        let kind = if name_of(path).starts_with(METADATA_TOPIC) { AS_METADATA_LOG } else { 0 };
        let mut seed = vec![0x80 | kind | UPDATE_CRC | FULL_CHECK];
        let (numbered, named): (Vec<_>, Vec<_>) =
            partition_dir.iter().partition(|file| name_of(file.0).starts_with('0'));
        for &(path, bytes) in numbered.into_iter().take(8).chain(named) {
            let ends = batches(bytes).scan(0, |end, batch| {
                *end += batch.len();
                Some(*end)
            });
            let fitting = ends.enumerate().take_while(|(number, end)| *end <= FILE_BYTES || *number == 0).last();
            let size = if holds_batches(path) { fitting.map_or(0, |(_, end)| end) } else { bytes.len().min(102) };
            seed.extend([NEXT_FILE, name_of(path).as_bytes(), b"\n", &bytes[..size.min(3 * FILE_BYTES)]].concat());
        }
        if partition_dir.iter().any(|file| name_of(file.0).ends_with(".log")) {
            seeds.entry((path.iter().next(), name_of(path))).or_insert(seed);
        }
    }
    seeds.into_values().collect()
}

/// Names, and one file of each kind and size.
fn small_files(files: &Files) -> BTreeSet<Vec<u8>> {
    let mut seeds = BTreeMap::new();
    for (path, bytes) in files.iter().filter(|(path, _)| !holds_batches(path)) {
        seeds.insert((name_of(path).trim_start_matches(char::is_numeric), bytes.len()), bytes.clone());
    }
    let names: BTreeMap<_, _> = files.keys().flatten().map(|name| (name.len(), name.as_encoded_bytes())).collect();
    let settings = b"node.id=1\nlog.dirs=/a,\\\n /\\u00fc\nmetadata.log.dir=/m\nlog.retention.ms=-1\n";
    seeds.into_values().chain(names.into_values().map(<[u8]>::to_vec)).chain([settings.to_vec()]).collect()
}

/// One record of each type and version in the internal topics.
fn messages(files: &Files) -> BTreeSet<Vec<u8>> {
    let mut seeds = BTreeMap::new();
    for (path, bytes) in files.iter().filter(|(path, _)| holds_batches(path)) {
        let partition_dir = name_of(path.parent().unwrap());
        for batch in batches(bytes).filter(|_| partition_dir.starts_with("__")) {
            let _ = record::for_each(&Header::parse(batch), batch, &mut Default::default(), |record| {
                let (key, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
                if let Ok(length) = u8::try_from(key.len()) {
                    let kind = [key.get(..4), value.get(..3)].map(|prefix| prefix.map(<[u8]>::to_vec));
                    seeds.insert((partition_dir.get(..8), kind), [&[length], key, value].concat());
                }
            });
        }
    }
    seeds.into_values().collect()
}

/// The last value of each schema, with that schema and those that others refer to.
fn values_with_schemas() -> BTreeSet<Vec<u8>> {
    let (mut schemas, mut values) = (Vec::new(), BTreeMap::new());
    for (_, bytes) in recorded_files("fixtures/registry").iter().filter(|(path, _)| holds_batches(path)) {
        for batch in batches(bytes) {
            let _ = record::for_each(&Header::parse(batch), batch, &mut Default::default(), |record| {
                let value = record.value.unwrap_or_default();
                schemas.extend(serde_json::from_slice::<Registered>(value));
                values.extend(Payload::with_prefix(value).map(|payload| (payload.id.to_string(), value.to_vec())));
            });
        }
    }
    let seed = |(id, mut seed): (String, Vec<u8>)| {
        let own = schemas.iter().find(|it| it.id.unwrap().to_string() == id)?;
        let is_shared =
            |it: &&Registered| ["address", "customer", "shop/common.proto"].contains(&it.subject.as_deref().unwrap());
        for it in schemas.iter().filter(is_shared).filter(|it| it.schema_type() == own.schema_type()).chain([own]) {
            let name = if it.id == own.id { &id } else { it.subject.as_ref()? };
            seed.extend([NEXT_FILE, name.as_bytes(), b"\n", it.schema.as_bytes()].concat());
        }
        Some(seed)
    };
    values.into_iter().filter_map(seed).collect()
}

/// The stored digests, the newer one two partitions at a time, and a journal of each version.
fn stored_files() -> BTreeSet<Vec<u8>> {
    let [old, new] = ["fixtures/version-1.digest", "fixtures/version-2.digest"].map(|name| project().join(name));
    let node = Digest::decode(&new, &fs::read(&new).unwrap()).unwrap().node;
    let pairs = node.replicas.windows(2).map(|pair| NodeSummary { replicas: pair.to_vec(), ..node.clone() });
    let pairs = pairs.map(|node| Digest::new(node, Vec::new(), None).encode().unwrap()).chain([fs::read(old).unwrap()]);
    pairs.chain([journal(), fs::read(project().join("fixtures/version-2.journal")).unwrap()]).collect()
}

/// Of one step, which replaces the last four bytes of a segment.
fn journal() -> Vec<u8> {
    let access = json!({"uid": 0, "gid": 0, "mode": 0o644});
    let modified = json!({"secs_since_epoch": 1, "nanos_since_epoch": 2});
    let version =
        json!({"name": Part::Log.file_name(Offset::ZERO), "size_bytes": 9, "access": access, "modified": modified});
    let [removed, inserted] = [Some(48), None].map(|position| json!([{"position": position, "size_bytes": 4}]));
    let step = json!({
        "phase": 1, "dir": 0, "folder": "orders-0", "before": version, "after": version, "in_place": true, "kept_crc32c": 0,
        "splices": [{"after_kept_bytes": 5, "removed": removed, "inserted": inserted}],
    });
    let manifest = json!({"dirs": ["/d1", [47, 255]], "lies_in_first_dir": true, "steps": [step]}).to_string();
    let start = [&b"kafsck journal\n\0\0\0\0\x01done"[..], &52u64.to_be_bytes(), &[0; 16], b"lost"].concat();
    let journal = super::with_journal_checksums(&[&start, manifest.as_bytes()].concat());
    Journal::read(Path::new("seed"), &Source::of(journal.clone().into(), Default::default())).unwrap();
    journal
}

/// Changes one byte at a time, so that plain `cargo test` reaches the decoders' error paths too.
#[test]
fn changed_values_and_schemas_pass() {
    for seed in values_with_schemas() {
        for (at, mask) in (0..seed.len()).step_by(11).zip([1, 2, 0x80, 0x10, 0xff, 4, 8].into_iter().cycle()) {
            let mut changed = seed.clone();
            changed[at] ^= mask;
            super::schema(&changed);
        }
    }
}

#[test]
fn changed_and_cut_archives_pass() {
    for seed in archives() {
        for (at, mask) in (0..seed.len()).step_by(23).zip([1, 2, 0x80, 0x10, 0xff, 4, 8].into_iter().cycle()) {
            let mut changed = seed.clone();
            changed[at] ^= mask;
            super::archive(&changed);
            super::archive(&seed[..at]);
        }
    }
}
