//! Nothing of the source's text is in a scrubbed output, unless the report names it. `SEEDS=N` tries more damage.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::any;
use serde_json::Value;

use super::{OUT, RECORDINGS, entries, extracted, files, lines, recording, records, run_in_output};
use crate::forge::{self, Writer};
use crate::support::{Scratch, batch_ranges, each, samples};

/// It passes for part of a topic's name, and of an id.
const SECRET: &[u8] = b"Zq7Xk9JwQv3";
/// So many letters and digits in a row are no coincidence.
const WORD_BYTES: usize = 6;
/// What Kafka's text files, file names and configs have in every cluster.
const KAFKAS_WORDS: &str = "version cluster directory broker brokerEpoch leaderId leaderEpoch votedId votedDirectoryId \
    clusterId appliedOffset currentVoters voterId AAAAAAAAAAAAAAAAAAAAAQ AAAAAAAAAAAAAAAAAAAAAA properties cleanshutdown \
    bootstrap checkpoint recovery replication offsets cleaner partition metadata quorum timeindex txnindex snapshot \
    deleted future remote committed compact consumer cooperative sticky uniform simple stream snappy LogAppendTime \
    CreateTime producer uncompressed roundrobin client SNAPPY";
const DAMAGES_AT_ONCE: usize = 100;

type Words = HashSet<Vec<u8>>;

/// Numbers are left out, since offsets remain.
fn words(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let runs = bytes.split(|byte| !byte.is_ascii_alphanumeric());
    runs.flat_map(|run| run.windows(WORD_BYTES)).filter(|it| !it.iter().all(u8::is_ascii_digit)).map(<[u8]>::to_vec)
}

/// Without most of an index's padding.
fn read(path: &Path) -> Vec<u8> {
    let (mut bytes, is_index) = (Vec::new(), path.to_string_lossy().contains("index"));
    fs::File::open(path).unwrap().take(if is_index { 64 << 10 } else { u64::MAX }).read_to_end(&mut bytes).unwrap();
    bytes
}

/// The keys, values and headers, which may be compressed on disk.
fn fields(record: &Value) -> Vec<Vec<u8>> {
    let headers = record["headers"].as_array().into_iter().flatten();
    let of_one = |it: &Value| {
        let texts = ["key", "value"].map(|key| Some(it[key].as_str()?.as_bytes().to_vec()));
        let binary = ["key_base64", "value_base64"].map(|key| Some(BASE64_STANDARD.decode(it[key].as_str()?).unwrap()));
        texts.into_iter().chain(binary).flatten()
    };
    headers.chain([record]).flat_map(of_one).collect()
}

/// Every file, every name and every record below `root`.
fn contents(root: &Path, records: &[Value]) -> Vec<(String, Vec<u8>)> {
    let names = entries(root).into_iter().map(|path| ("a name".to_owned(), path.into_os_string().into_encoded_bytes()));
    // The manifest and the settings are kafsck's own.
    let files = files(root).filter(|path| path.iter().count() > 1);
    let of_record = |it: &Value| {
        let place = format!("offset {} of {}", it["offset"], it["path"]);
        fields(it).into_iter().map(move |bytes| (place.clone(), bytes))
    };
    let files = files.map(|path| (path.display().to_string(), read(&root.join(path))));
    files.chain(names).chain(records.iter().flat_map(of_record)).collect()
}

fn text_of(node: &Scratch) -> Words {
    let records = records(&node.run("dump --records --show-secrets --format json ."));
    let mut text = Words::from_iter(contents(&node.root, &records).iter().flat_map(|(_, bytes)| words(bytes)));
    // A broker names a directory that it deletes or moves with a random number.
    for path in entries(&node.root) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let random = name.strip_suffix("-delete").or(name.strip_suffix("-future")).and_then(|it| it.rsplit('.').next());
        words(random.unwrap_or_default().as_bytes()).for_each(|word| _ = text.remove(&word));
    }
    text
}

#[track_caller]
fn assert_no_leak(node: &Scratch, arguments: &str, source: &Words) {
    let report = extracted(node, &format!("--scrub {arguments}"));
    let allowed = format!("{KAFKAS_WORDS} {}", report["names"]);
    // The length before or after a name may be a letter.
    let is_allowed = |word: &[u8]| word.windows(WORD_BYTES - 1).any(|it| allowed.contains(str::from_utf8(it).unwrap()));
    let planted = SECRET.repeat(2);
    let records = records(&run_in_output(node, "dump --records --show-secrets --format json ."));
    assert!(!records.is_empty());
    for (place, bytes) in contents(&node.path(OUT), &records) {
        // A slice's metadata has configs of kafsck's own.
        let is_new = report["slice"].is_object() && place.contains("__cluster_metadata");
        let leak = words(&bytes).find(|word| source.contains(word) && !is_allowed(word) && !is_new);
        assert_eq!(leak.map(String::from_utf8), None, "in {place}");
        let leak = planted.windows(WORD_BYTES - 1).find_map(|piece| memchr::memmem::find(&bytes, piece));
        assert_eq!(leak, None, "the planted secret is in {place}");
    }
    for record in records
        .iter()
        .filter(|record| record["decoded"].is_null() && !record["topic"].as_str().unwrap().starts_with("__"))
    {
        // Zeros pad a batch to its old size.
        assert!(fields(record).concat().iter().all(|byte| b"~\0".contains(byte)), "{record}");
    }
}

/// One piece of damage, which `dice` choose.
fn damage(node: &Scratch, paths: &[String], dice: [usize; 6]) {
    let [kind, file, other, batch, at, size] = dice;
    let segments = Vec::from_iter(paths.iter().filter(|path| path.ends_with(".log")));
    let path =
        if file.is_multiple_of(2) { segments[file / 2 % segments.len()] } else { &paths[file / 2 % paths.len()] };
    let (bytes, other) = (read(&node.path(path)), read(&node.path(segments[other % segments.len()])));
    let used_bytes = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    // Half of a segment's damage is in a header, where most is kept.
    let headers = Vec::from_iter(
        (0..used_bytes)
            .filter(|at| bytes[*at..].starts_with(&[0; 5]) && bytes.get(at + 16).is_some_and(|magic| *magic <= 2)),
    );
    let position = match headers.get(batch / 2 % headers.len().max(1)) {
        Some(header) if batch.is_multiple_of(2) => header + at % 64,
        _ => at % (used_bytes + 1),
    };
    let size = [8 + size % 9, 8 + size % 64, 512, 4096][size / 64 % 4];
    let secret = Vec::from_iter(SECRET.iter().copied().cycle().take(size));
    let piece = &other[at % other.len().max(1)..];
    let name = format!("{}/{}", path.rsplit_once('/').unwrap().0, SECRET.escape_ascii());
    match kind % 12 {
        0..=4 => node.overwrite(path, position, &secret),
        5 => node.overwrite(path, position, &vec![0; size]),
        6 => node.overwrite(path, position, &[bytes.get(position).unwrap_or(&0) ^ (1 << (batch / 2 % 8))]),
        7 => node.resize(path, position as u64),
        8 => node.overwrite(path, position, &piece[..size.min(piece.len())]),
        9 => node.overwrite(path, position / 4096 * 4096, &other[..other.len().min(4096)]),
        10 => node.write(path, if batch.is_multiple_of(2) { &secret } else { &other }),
        _ => {
            let suffix = [".txt", ".log", ".index", ".checkpoint", ".log.deleted", ".tmp"][batch % 6];
            node.write(&(name + suffix), [&secret, &other, &bytes][at % 3]);
        }
    }
}

#[test]
fn no_recording_leaks_under_random_damage() {
    let seeds = std::env::var("SEEDS").map_or(1, |count| count.parse().unwrap());
    let dice = samples(any::<[usize; 6]>(), RECORDINGS.len() * seeds * DAMAGES_AT_ONCE);
    let trials = Vec::from_iter(RECORDINGS.iter().enumerate());
    each(
        &trials,
        |(_, it)| format!("{it:?}"),
        |(number, it)| {
            let source = text_of(&recording(it));
            for dice in dice.chunks(DAMAGES_AT_ONCE).skip(*number).step_by(RECORDINGS.len()) {
                let node = recording(it);
                let paths = Vec::from_iter(files(&node.root).map(|path| path.display().to_string()));
                dice.iter().for_each(|dice| damage(&node, &paths, *dice));
                let log_dirs =
                    Vec::from_iter(["d1", "d2", "meta"].into_iter().filter(|dir| node.path(dir).exists())).join(",");
                assert_no_leak(&node, &log_dirs, &source);
                assert_no_leak(&node, &format!("--topic * --topic __* --offset 5.. {log_dirs}"), &source);
            }
        },
    );
}

#[test]
fn a_secret_over_any_part_of_a_header_is_replaced() {
    for (archive, partition) in
        [("kafka-4.4.0", "payments-1"), ("kafka-0.10.2.2", "v1-gzip-0"), ("kafka-0.10.2.2", "v0-none-0")]
    {
        let node = Scratch::of(archive, "clean");
        let segment = node.read(&format!("d1/{partition}/00000000000000000000.log"));
        let batches = &batch_ranges(&segment)[..2];
        let places = batches.iter().flat_map(|batch| batch.start..(batch.start + 62).min(batch.end));
        // Digits make a smaller number than letters do.
        let secrets = [&b"7Xk9JwQv"[..], b"3Zq7Xk9JwQv3Z"];
        for (number, (position, secret)) in places.flat_map(|at| secrets.map(|secret| (at, secret))).enumerate() {
            fs::create_dir_all(node.path(&format!("planted/a-{number}"))).unwrap();
            let path = format!("planted/a-{number}/00000000000000000000.log");
            node.write(&path, &segment[..batches[1].end]);
            node.overwrite(&path, position, secret);
        }
        assert_no_leak(&node, "planted", &Words::new());
        assert_no_leak(&node, "--offset 0.. planted", &Words::new());
    }
}

#[test]
fn a_secret_over_any_part_of_a_small_file_is_replaced() {
    let node = Scratch::of("kafka-4.4.0", "clean");
    let first = |suffix| node.list("d2/payments-0", suffix).swap_remove(0);
    let in_partition = [".log", ".index", ".timeindex", ".txnindex", ".snapshot", "checkpoint", "metadata"].map(first);
    let others = [
        "d1/meta.properties",
        "d1/.kafka_cleanshutdown",
        "d1/replication-offset-checkpoint",
        "d1/__cluster_metadata-0/quorum-state",
    ];
    for position in 0..130 {
        for path in in_partition.iter().map(String::as_str).chain(others) {
            let copy = format!("planted/n{position}/{}", path.split_once('/').unwrap().1);
            let mut bytes = node.read(path);
            if path.ends_with(".log") {
                bytes.truncate(batch_ranges(&bytes)[0].end);
            }
            fs::create_dir_all(node.path(&copy).parent().unwrap()).unwrap();
            node.write(&copy, &bytes);
            if !path.ends_with(".log") {
                node.overwrite(&copy, position % (bytes.len() + 1), &SECRET[..8]);
            }
        }
    }
    let log_dirs = Vec::from_iter((0..130).map(|position| format!("planted/n{position}"))).join(",");
    assert_no_leak(&node, &log_dirs, &Words::new());
}

#[test]
fn credentials_and_tokens_are_replaced() {
    for archive in ["kafka-4.4.0-state", "kafka-4.4.0-groups"] {
        let node = Scratch::of(archive, "clean");
        let dump = node.run("dump --records --show-secrets --format json d1/__cluster_metadata-0");
        let secrets_of = |record: Value| {
            let value = &record["decoded"]["value"];
            let keys = ["salt", "storedKey", "serverKey"]
                .map(|key| Some(BASE64_STANDARD.decode(value[key].as_str()?).unwrap()));
            keys.into_iter().chain([value["tokenId"].as_str().map(Vec::from)]).flatten()
        };
        let secrets = Vec::from_iter(lines(&dump).flat_map(secrets_of));
        assert!(!secrets.is_empty());
        extracted(&node, "--scrub --topic __cluster_metadata .");
        let everything = Vec::from_iter(contents(&node.path(OUT), &[]).into_iter().flat_map(|(_, bytes)| bytes));
        let pieces = || secrets.iter().flat_map(|secret| secret.windows(WORD_BYTES));
        assert_eq!(pieces().find(|piece| memchr::memmem::find(&everything, piece).is_some()), None);
    }
}

#[test]
fn valid_batches_in_kafkas_own_topics_keep_only_known_fields() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    let secret = str::from_utf8(SECRET).unwrap();
    let text = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    let config = |kind: u8, name: &str, value: &str| {
        forge::metadata(4, 0, &[&[kind], &text("1"), &text(name), &text(value), &[0]])
    };
    let metadata = [
        config(4, secret, "1"),
        config(4, "ssl.key.password", "4111111111111111"),
        config(4, "ssl.keystore.location", secret),
        config(8, secret, "1"),
        forge::metadata(2, 0, &[&text("tagged"), &[7; 16], &[1, 9, SECRET.len() as u8], SECRET]),
        forge::metadata(2, 0, &[&text("id"), &SECRET.repeat(2)[..16], &[0]]),
        forge::metadata(2, 0, &[SECRET]),
        forge::metadata(99, 0, &[SECRET]),
        (Some(SECRET.to_vec()), Some(SECRET.to_vec())),
    ];
    let group_key = [&[0, 2][..], &forge::string(secret)].concat();
    let (commit_key, commit) = forge::offset_commit("billing", "orders", 0, Some(1));
    let offsets = [
        (Some(group_key.clone()), Some(b"an application's value".to_vec())),
        (Some([&group_key[..], b"more"].concat()), None),
        (commit_key, Some([&commit.unwrap(), SECRET].concat())),
    ];
    for (directory, records) in [("d1/__cluster_metadata-0", &metadata[..]), ("d1/__consumer_offsets-1", &offsets)] {
        forge::append(&node, &node.list(directory, ".log").pop().unwrap(), Writer::Broker, records);
    }
    assert_no_leak(&node, "d1", &Words::new());
    assert!(!run_in_output(&node, "dump --records --show-secrets d1/__cluster_metadata-0").stdout.contains("41111111"));
}

#[test]
fn unknown_files_lose_their_names_and_their_contents() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    let (secret, segment) = (SECRET.escape_ascii(), node.read("d1/orders-0/00000000000000000000.log"));
    let source = text_of(&node);
    for directory in [
        format!("d1/{secret}/{secret}"),
        format!("d1/orders-0.{secret}"),
        format!("d1/orders-0.{secret}-delete"),
        format!("d1/a {secret}-1"),
    ] {
        fs::create_dir_all(node.path(&directory)).unwrap();
        node.write(&format!("{directory}/00000000000000000000.log"), &segment);
        node.write(&format!("{directory}/{secret}"), SECRET);
    }
    let rising = Vec::from_iter((1..9u32).flat_map(|number| [number, 4111 * number]).flat_map(u32::to_be_bytes));
    node.write("d1/orders-0/backup.index.old", &rising);
    node.write("d1/server.properties", format!("ssl.key.password={secret}"));
    node.write("d1/.lock", SECRET);
    std::os::unix::fs::symlink(secret.to_string(), node.path("d1/orders-0/old")).unwrap();
    assert_no_leak(&node, "d1", &Words::from_iter(source.into_iter().filter(|word| word != b"server")));
    assert_eq!(node.read("../out/d1/orders-0/backup.index.old"), b"");
}
