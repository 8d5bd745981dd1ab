//! Parts of a recording, damaged or not, are renamed, moved, nested and duplicated at random. `ARRANGEMENTS=500` tries
//! more than the default.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use crate::cases::ARCHIVE;
use crate::copies::{copy, records};
use crate::support::{Scratch, batch_ranges, each, samples};

const METADATA: &str = "d1/__cluster_metadata-0";
const LOGS: [&str; 6] =
    [METADATA, METADATA, "d2/__consumer_offsets-0", "d1/__transaction_state-0", "d1/orders-1", "d1/payments-1"];
/// Names that say nothing, names that mislead, and names that look like a partition's.
const NAMES: [&str; 10] = [
    "backup",
    "orders.bin",
    "case-1",
    "orders-0",
    "2026-03-01",
    "server.log",
    "old.index",
    "__consumer_offsets-0.bak",
    "d2",
    "x",
];
const WRITING: [&str; 4] = ["repair --allow-data-loss --last-copy", "repair --refetch", "repair", "recover"];
/// The findings about a segment's own bytes.
const OF_BYTES: [&str; 5] =
    ["batch-unreadable", "batch-header-wrong", "batch-payload-invalid", "stray-bytes", "torn-tail"];

#[derive(Clone, Copy, Debug)]
enum Damage {
    FlippedBit,
    Overwritten,
    Zeroed,
    CutShort,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Unit {
    Segment,
    Partition,
    Node,
}

#[derive(Clone, Debug)]
struct Part {
    unit: Unit,
    /// The damaged log, or this one.
    log: Option<&'static str>,
    segment: Index,
    /// Its path, whose last component is its new name.
    path: Vec<&'static str>,
    /// An earlier part to put it in, or beside.
    inside: Option<Index>,
}

#[derive(Clone, Debug)]
struct Arrangement {
    log: &'static str,
    /// With the segment, the batch and the byte in it.
    damage: Option<(Damage, [Index; 3])>,
    parts: Vec<Part>,
    repaired: Index,
    command: &'static str,
}

fn arrangement() -> impl Strategy<Value = Arrangement> {
    let unit = prop_oneof![3 => Just(Unit::Segment), 4 => Just(Unit::Partition), 1 => Just(Unit::Node)];
    let (log, path) = (|| select(&LOGS[..]), prop::collection::vec(select(&NAMES[..]), 1..4));
    let part = (unit, prop::option::of(log()), any::<Index>(), path, prop::option::weighted(0.3, any::<Index>()))
        .prop_map(|(unit, log, segment, path, inside)| Part { unit, log, segment, path, inside });
    let damage = select(&[Damage::FlippedBit, Damage::Overwritten, Damage::Zeroed, Damage::CutShort][..]);
    (
        log(),
        prop::option::weighted(0.8, (damage, any::<[Index; 3]>())),
        prop::collection::vec(part, 2..7),
        (any::<Index>(), select(&WRITING[..])),
    )
        .prop_map(|(log, damage, parts, (repaired, command))| Arrangement {
            log,
            damage,
            parts,
            repaired,
            command,
        })
}

/// A segment's copy, and its original.
struct Copied {
    path: String,
    original: String,
}

fn segments(node: &Scratch, log: &str) -> Vec<String> {
    node.list(log, ".log").into_iter().filter(|path| node.path(path).metadata().unwrap().len() > 0).collect()
}

fn apply(node: &Scratch, log: &str, (damage, [segment, batch, byte]): (Damage, [Index; 3])) {
    node.edit(segment.get(&segments(node, log)).as_str(), |bytes| {
        let range = batch.get(&batch_ranges(bytes)).clone();
        // The fields outside the CRC are judged by the files beside the segment, which a copy may lack.
        let at = range.start + 21 + byte.index(range.len() - 21);
        let end = (at + 300).min(bytes.len());
        match damage {
            Damage::FlippedBit => bytes[at] ^= 0x10,
            Damage::Overwritten => bytes[at..end].fill(b'X'),
            Damage::Zeroed => bytes[at..end].fill(0),
            Damage::CutShort => bytes.truncate(at),
        }
    });
}

/// Gives the path of each part, and every segment that is now below `scene`.
fn arrange(node: &Scratch, arrangement: &Arrangement) -> (Vec<String>, Vec<Copied>) {
    let (mut placed, mut copied) = (Vec::<String>::new(), Vec::new());
    for part in &arrangement.parts {
        let log = part.log.unwrap_or(arrangement.log);
        let mut path =
            part.inside.filter(|_| !placed.is_empty()).map_or("scene", |index| index.get(&placed).as_str()).to_owned();
        for (depth, name) in part.path.iter().enumerate() {
            if node.path(&path).is_file() {
                path.truncate(path.rfind('/').unwrap());
            }
            path = format!("{path}/{name}");
            while depth + 1 == part.path.len() && node.path(&path).exists() {
                path.push('2');
            }
        }
        let moved = |from: &str, original: String| Copied { path: original.replacen(from, &path, 1), original };
        match part.unit {
            Unit::Segment => {
                let segment = part.segment.get(&segments(node, log)).clone();
                copy(node, &segment, &path);
                copied.push(Copied { path: path.clone(), original: segment });
            }
            Unit::Partition => {
                copy(node, log, &path);
                copied.extend(segments(node, log).into_iter().map(|original| moved(log, original)));
            }
            Unit::Node => {
                ["d1", "d2"].iter().for_each(|dir| copy(node, dir, &format!("{path}/{dir}")));
                let originals = LOGS[1..].iter().flat_map(|log| segments(node, log));
                copied.extend(originals.map(|original| Copied { path: format!("{path}/{original}"), original }));
            }
        }
        placed.push(path);
    }
    (placed, copied)
}

fn findings(report: &Value) -> impl Iterator<Item = &Value> {
    report["findings"].as_array().unwrap().iter()
}

fn faults_in(report: &Value, segment: &str) -> Vec<String> {
    let own = findings(report).filter(|it| it["path"] == segment && OF_BYTES.iter().any(|code| it["code"] == *code));
    // A copy lacks the files that show a tail to be torn.
    own.map(|it| format!("{} at {}", it["code"], it["position"]).replace("torn-tail", "batch-unreadable")).collect()
}

/// What `--show-secrets` adds to the metadata log's records: their bytes, and the fields that are otherwise redacted.
fn secrets(node: &Scratch) -> BTreeSet<String> {
    let mut secrets = BTreeSet::new();
    for (hidden, shown) in records(node, METADATA).iter().zip(records(node, &format!("--show-secrets {METADATA}"))) {
        let fields = hidden["decoded"]["value"].as_object().unwrap().iter().filter(|(_, value)| *value == "[redacted]");
        let fields = fields.flat_map(|(name, _)| [&shown["decoded"]["value"][name], &shown["value_base64"]]);
        secrets.extend(fields.filter_map(|value| Some(value.as_str()?.to_owned())));
    }
    assert!(!secrets.is_empty());
    secrets
}

fn assert_same_findings(report: &Value, in_node: &Value, copied: &[Copied]) {
    for Copied { path, original } in copied {
        let covers = |above: &Value| Path::new(path).starts_with(above.as_str().unwrap());
        let (directory, name) = path.rsplit_once('/').unwrap();
        let log = if original.ends_with(&format!("/{name}")) { directory } else { path };
        if report["partitions"].as_array().unwrap().iter().any(|row| row["path"] == log) {
            assert_eq!(faults_in(report, path), faults_in(in_node, original), "{path}, a copy of {original}");
        } else {
            let is_named =
                |it: &Value| it["code"] == "not-checked" && it["severity"] == "warning" && covers(&it["path"]);
            assert!(findings(report).any(is_named), "{path} is neither read nor named");
        }
    }
}

/// Each `kafsck` command that a finding suggests reaches only what `path` covers.
fn assert_commands_stay_within(report: &Value, path: &str) {
    let remedies = findings(report).map(|finding| finding["remedy"].as_str().unwrap());
    for command in remedies.flat_map(|remedy| remedy.split('`')).filter(|text| text.starts_with("kafsck re")) {
        let mut paths = command.split(' ').filter(|word| word.starts_with("scene"));
        assert!(paths.all(|named| Path::new(named).starts_with(path)), "{command}, after a check of {path}");
    }
}

fn try_out(arrangement: &Arrangement, secrets: &BTreeSet<String>) {
    let node = Scratch::of(ARCHIVE, "clean");
    arrangement.damage.into_iter().for_each(|damage| apply(&node, arrangement.log, damage));
    fs::create_dir(node.path("scene")).unwrap();
    let (placed, copied) = arrange(&node, arrangement);
    let (report, in_node) = (node.json("check --deep scene"), node.json("check --deep d1 d2"));
    assert_same_findings(&report, &in_node, &copied);
    for dirs in report["nodes"].as_array().unwrap().iter().map(|node| node["dirs"].as_array().unwrap()) {
        let parents: BTreeSet<_> = dirs.iter().map(|dir| Path::new(dir.as_str().unwrap()).parent()).collect();
        assert_eq!(parents.len(), 1, "a node is made of several copies: {dirs:?}");
    }

    let all = placed.join(" ");
    let shown = [format!("dump --records --offset ..99 --format json scene {all}"), "metadata scene".to_owned()];
    for ran in shown.map(|words| node.run(&words)) {
        assert!(
            secrets.iter().all(|secret| !ran.stdout.contains(secret) && !ran.stderr.contains(secret)),
            "a secret is shown"
        );
    }

    let (path, before) = (arrangement.repaired.get(&placed), node.tree());
    let journal = node.outside("journal");
    let repair = node.run(&format!("{} --apply --journal {journal} --format json {path}", arrangement.command));
    assert_commands_stay_within(&node.json(&format!("check {path}")), path);
    assert_commands_stay_within(&repair.json(), path);
    let after = node.tree();
    for changed in before.keys().chain(after.keys()).filter(|file| before.get(*file) != after.get(*file)) {
        assert!(changed.starts_with(path), "repair of {path} changed {}", changed.display());
    }
    for Copied { path, original } in copied.iter().filter(|copied| copied.original.starts_with(METADATA)) {
        assert_eq!(node.read(path).len(), node.read(original).len(), "{path} was salvaged");
    }
}

#[test]
fn the_same_bytes_get_the_same_answers_wherever_they_lie() {
    let count = std::env::var("ARRANGEMENTS").map_or(24, |count| count.parse().unwrap());
    let secrets = secrets(&Scratch::of(ARCHIVE, "clean"));
    each(&samples(arrangement(), count), |it| format!("{it:?}"), |it| try_out(it, &secrets));
}
