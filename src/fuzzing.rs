//! The entry points of the fuzz targets in `fuzz/`. Each takes any bytes, and panics only on a bug.

mod archive;
#[cfg(test)]
mod seeds;

use std::ffi::OsStr;
use std::hint::black_box;
use std::io::Cursor;
use std::ops::ControlFlow;
use std::path::{Component, Path};

pub use self::archive::archive;
use crate::apply::journal::Journal;
use crate::carve;
use crate::compare::digest::Digest;
use crate::compare::node;
use crate::extract::scrub;
use crate::extract::scrub::batches::BatchScrubber;
use crate::extract::scrub::names::Names;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::options::{Extent, Options as NodeOptions};
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::bytes::{Reader, field};
use crate::format::crc::crc32c;
use crate::format::identity::{self, CleanShutdownFile, MetaProperties};
use crate::format::index::{OffsetEntry, TimeEntry, unpadded_bytes};
use crate::format::message::{Coordinator, Frame, Secrets, to_json};
use crate::format::names::{FileName, PartitionDirName};
use crate::format::quorum_state::QuorumState;
use crate::format::schema::wire::{self, Payload};
use crate::format::settings::ServerConfig;
use crate::format::txn_index::AbortedTxn;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Offset, checkpoint, control, producer_snapshot, record};
use crate::inspect::schemas::decoder::{Decoder, LazyRegistry};
use crate::inspect::schemas::files::add_file;
use crate::inspect::schemas::registry::Registry;
use crate::render;
use crate::scan::given::PartitionPath;
use crate::scan::index_check::{Indexes, RawIndex};
use crate::scan::log::{Log, OpenSegment};
use crate::scan::partition::{self, PartitionScan};
use crate::scan::partition_dir::PartitionDir;
use crate::scan::pass::Job;
use crate::scan::tally::Counting;
use crate::scan::walker::Item;
use crate::state::nodes;
use crate::store::Store;
use crate::store::edit::{Edit, Stage};
use crate::store::source::Source;
use crate::sys;

/// In the input of [`segment`] and [`schema`], this precedes each file's name, and a line feed follows the name.
const NEXT_FILE: &[u8] = b"\n==> ";
/// Bits of an input's first byte.
const UPDATE_CRC: u8 = 1;
const AS_METADATA_LOG: u8 = 2;
const FULL_CHECK: u8 = 4;

/// Coverage is steady only if all work stays on the fuzzer's thread.
pub fn use_one_thread() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

/// A byte of flags, then the files of one partition directory.
pub fn segment(input: &[u8]) {
    let Some((&flags, files)) = input.split_first() else { return };
    let name = if flags & AS_METADATA_LOG == 0 { "payments-0" } else { "__cluster_metadata-0" };
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/damaged/data").join(name);
    let store = with_files_replaced(&path, files, flags & UPDATE_CRC != 0);
    let at = PartitionPath::new(path.clone(), PartitionDirName::parse(name).unwrap(), path.parent().map(Into::into));
    let options = partition::Options {
        deep: true,
        index_interval_bytes: 128,
        rebuild_from: Some(Offset::ZERO),
        keep_producers: true,
        ..Default::default()
    };
    let partition_dir = PartitionScan::scan(&store, &at, options).partition_dir;
    let log = Log::open(&store, &partition_dir);
    for files in &partition_dir.segments {
        let segment = log.segment(files).unwrap();
        assert_items_cover(&segment);
        assert_scrubbed_in_place(&segment, &partition_dir.name.partition.topic);
        assert_split_changes_nothing(&partition_dir, &segment, u64::from(flags >> 3) + 1);
        black_box(log.walk(files.base_offset + i64::from(flags), |_, _, _| ControlFlow::Break(())).ok());
    }
    if flags & FULL_CHECK != 0 {
        let nodes = nodes::find(&store, &[at.path], None).unwrap_or_default();
        black_box(crate::check::check(&store, &nodes, &NodeOptions::default()));
        // The check leaves its facts for another thread to free, and there is none.
        while rayon::yield_now() == Some(rayon::Yield::Executed) {}
        black_box(crate::check::check(&store, &nodes, &NodeOptions { extent: Extent::Tail, ..Default::default() }));
        let named: Vec<_> = nodes.into_iter().map(|node| (name.into(), node)).collect();
        for node in node::read(&store, &named, &[], &NodeOptions::default()) {
            let summaries = [through_digest(&node), node];
            assert_eq!(
                crate::compare::compare(&store, &summaries).count(crate::facts::cluster::history::Agreement::Same),
                1
            );
        }
    }
    if flags & AS_METADATA_LOG != 0 {
        black_box(crate::state::replay::replay(&store, &partition_dir, None));
    }
}

fn assert_scrubbed_in_place(segment: &OpenSegment, topic: &str) {
    let (names, mut walker, mut out) = (Names::default(), segment.walker(), Cursor::new(Vec::new()));
    let mut scrubber = BatchScrubber::new(&names, topic);
    while let Some(item) = walker.next() {
        scrubber.item(&segment.source, &mut walker, &item, &mut out).unwrap();
        assert_eq!(out.position(), walker.cursor().position);
    }
}

/// Any small file, or a name. Whatever parses and can be written must come back the same.
pub fn text(input: &[u8]) {
    let offsets = checkpoint::parse_offsets(input).entries;
    assert_eq!(checkpoint::parse_offsets(&checkpoint::encode_offsets(&offsets)).entries, offsets);
    let epochs = checkpoint::parse_epochs(input).entries;
    assert_eq!(checkpoint::parse_epochs(&checkpoint::encode_epochs(&epochs)).entries, epochs);
    if let Ok(id) = identity::parse_topic_id(input) {
        assert_eq!(identity::parse_topic_id(&identity::encode_topic_id(id)), Ok(id));
    }
    let scrubbed = scrub::text::checkpoint(&Names::default(), input, Some(&Default::default()));
    assert!(
        checkpoint::parse_offsets(input).rejection.is_some()
            || checkpoint::parse_offsets(&scrubbed).rejection.is_none()
    );
    black_box((MetaProperties::parse(input).ok(), ServerConfig::parse(input).ok()));
    black_box((CleanShutdownFile::parse(input), QuorumState::parse(input).ok()));

    let name = String::from_utf8_lossy(input);
    black_box((PartitionDirName::parse(&name), FileName::parse(&name), Uuid::parse(&name)));

    let mut index = Vec::new();
    OffsetEntry::parse_all(input).for_each(|entry| entry.encode(&mut index));
    assert!(input.starts_with(&index) && unpadded_bytes(input, OffsetEntry::BYTES) <= input.len());
    index.clear();
    TimeEntry::parse_all(input).for_each(|entry| entry.encode(&mut index));
    assert!(input.starts_with(&index) && unpadded_bytes(input, TimeEntry::BYTES) <= input.len());
    assert!(input.starts_with(&AbortedTxn::encode_all(&AbortedTxn::parse_all(input).collect::<Vec<_>>())));

    let mut snapshot = input.to_vec();
    update_producer_snapshot_crc(&mut snapshot);
    for entries in [input, &snapshot].map(producer_snapshot::parse).into_iter().flatten() {
        assert_eq!(producer_snapshot::parse(&producer_snapshot::encode(&entries)), Ok(entries));
    }
}

/// A byte with the key's length, the key, then the value. They are read under every framing.
pub fn message(input: &[u8]) {
    let mut reader = Reader::new(input);
    let Ok(key) = reader.u8().and_then(|length| reader.take(length.into())) else { return };
    let value = reader.rest();
    let show = |frame: Frame| {
        if let Ok(message) = frame.decode_any_version() {
            black_box([Secrets::Redact, Secrets::Show].map(|secrets| to_json(&message, secrets).to_string()));
            black_box(message.encode().ok());
        }
    };
    let framings = [Frame::metadata, Frame::remote_log, Frame::subscription, Frame::assignment];
    framings.into_iter().flat_map(|frame| frame(value)).for_each(show);
    for coordinator in [Coordinator::Group, Coordinator::Transaction, Coordinator::Share] {
        if let Ok(key) = Frame::coordinator_key(coordinator, key) {
            Frame::coordinator_value(coordinator, key.type_id, value).into_iter().chain([key]).for_each(show);
        }
    }
    let batch = Header { count: 1, ..Header::empty(Offset::ZERO, LeaderEpoch(0)) }.encode(&record::encode(key, value));
    let read = record::for_each(&Header::parse(&batch), &batch, &mut Default::default(), |record| {
        assert_eq!((record.key, record.value), (Some(key), Some(value)));
        black_box(control::Marker::parse(&record).ok());
        Frame::control(&record).into_iter().for_each(show);
    });
    assert_eq!(read, Ok(()));
}

/// A value in the wire format, then schema files. Whatever decodes must be JSON.
pub fn schema(input: &[u8]) {
    let value = &input[..memchr::memmem::find(input, NEXT_FILE).unwrap_or(input.len())];
    let mut registry = Registry::default();
    named_files(input).for_each(|(name, bytes)| add_file(&String::from_utf8_lossy(name), bytes, &mut registry));
    let (decoder, mut json) = (Decoder::new(vec![vec![LazyRegistry::ready(registry).into()]], None), Vec::new());
    match Payload::with_prefix(value).and_then(|payload| decoder.decode_payload(payload, wire::Part::Value, &mut json))
    {
        Some(outcome) if outcome.has_json => {
            serde_json::from_str::<serde::de::IgnoredAny>(str::from_utf8(&json).unwrap()).unwrap();
            assert!(!json.contains(&b'\n'));
        }
        outcome => assert!(json.is_empty() && outcome.is_none_or(|outcome| outcome.problem.is_some())),
    }
}

/// A digest or an undo journal.
pub fn stored(input: &[u8]) {
    stored_digest(input);
    for bytes in [input.to_vec(), with_journal_checksums(input)] {
        let Ok(journal) = Journal::read(Path::new("fuzzed"), &Source::of(bytes.into(), Default::default())) else {
            continue;
        };
        for step in &journal.steps {
            for inside in step.names() {
                assert!(inside.components().all(|part| matches!(part, Component::Normal(_))), "{inside:?}");
            }
            black_box((step.path_in(&journal.dirs), step.reversed()));
        }
    }
}

/// With the manifest's size and both checksums as its bytes have them.
fn with_journal_checksums(journal: &[u8]) -> Vec<u8> {
    let parts = || {
        let (header, rest) = journal.split_first_chunk::<48>()?;
        let payload_end = usize::from_be_bytes(field(header, 24));
        let (payload, manifest) = rest.split_at_checked(payload_end.checked_sub(header.len())?)?;
        let checksums = [payload, manifest].map(|part| crc32c(part).to_be_bytes()).concat();
        Some([&header[..32], &manifest.len().to_be_bytes(), &checksums, rest].concat())
    };
    parts().unwrap_or_default()
}

fn through_digest(node: &NodeSummary) -> NodeSummary {
    Digest::decode(&node.name, &Digest::new(node.clone(), Vec::new(), None).encode().unwrap()).unwrap().node
}

fn stored_digest(input: &[u8]) {
    let mut digest = input.to_vec();
    if let Some((covered, crc)) = digest.split_last_chunk_mut() {
        *crc = crc32c(covered).to_be_bytes();
    }
    if let Ok(Digest { node, .. }) = Digest::decode(Path::new("fuzzed"), &digest) {
        let again = through_digest(&node);
        let peer = NodeSummary { node_id: node.node_id.map(|id| id ^ 1), ..again.clone() };
        black_box(crate::check::check_with(&Store::default(), &[], &[node.clone(), peer], &NodeOptions::default()));
        while rayon::yield_now() == Some(rayon::Yield::Executed) {}
        assert!(node.replicas.iter().map(|own| &own.summary).eq(again.replicas.iter().map(|own| &own.summary)));
        // Under one name, its partitions are replicas of each other.
        let mut summaries = [node, again];
        let name = summaries[0].replicas.first().map(|first| first.summary.name.clone());
        summaries[1].replicas.truncate(4);
        summaries[1]
            .replicas
            .iter_mut()
            .zip(name.into_iter().cycle())
            .for_each(|(replica, name)| replica.summary.name = name);
        let comparison = crate::compare::compare(&Store::default(), &summaries);
        render::compare::text(&mut std::io::sink(), &comparison, Default::default()).unwrap();
        render::json(&mut std::io::sink(), &render::compare::json(&summaries, &comparison)).unwrap();
    }
}

/// The name and the contents of each file that follows a [`NEXT_FILE`].
fn named_files(input: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let starts = || memchr::memmem::find_iter(input, NEXT_FILE);
    starts().zip(starts().skip(1).chain([input.len()])).filter_map(|(start, end)| {
        let file = &input[start + NEXT_FILE.len()..end];
        memchr::memchr(b'\n', file).map(|end| (&file[..end], &file[end + 1..]))
    })
}

/// A store in which `partition_dir` has only `files`.
fn with_files_replaced(partition_dir: &Path, files: &[u8], update_crc: bool) -> Store {
    let mut store = Store::default();
    for entry in store.list(partition_dir).unwrap() {
        store.plan(Stage::Logs, Edit::Remove(partition_dir.join(entry.name))).unwrap();
    }
    for (name, bytes) in named_files(files) {
        let (name, mut bytes) = (&*sys::os_string(name), bytes.to_vec());
        match Path::new(name).extension().and_then(OsStr::to_str) {
            Some("log" | "swap" | "checkpoint") if update_crc => update_batch_crcs(&mut bytes),
            Some("snapshot") if update_crc => update_producer_snapshot_crc(&mut bytes),
            _ => {}
        }
        if Path::new(name).file_name() == Some(name) {
            // The file system refuses some names.
            let _ = store.plan(Stage::Logs, Edit::Write { path: partition_dir.join(name), content: bytes.into() });
        }
    }
    store
}

/// A byte of flags, then a raw disk. The flags' upper bits give the sectors in an extent. The extents are reversed.
pub fn image(input: &[u8]) {
    let Some((&flags, bytes)) = input.split_first() else { return };
    let mut bytes = bytes.to_vec();
    if flags & UPDATE_CRC != 0 {
        update_batch_crcs(&mut bytes);
    }
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    let extents = Vec::from_iter(bytes.chunks(512 * (usize::from(flags >> 3) + 1)).rev());
    let source = Source::of(extents.concat().into(), Default::default());
    let found = carve::search::search(&source, 2048).unwrap();
    for log in carve::Logs::assemble(&source, found, carve::Effort::Usual).batches() {
        assert!(log.iter().all(|(header, batch)| header.crc_matches(batch)) && !log.is_empty());
        assert!(log.is_sorted_by(|(earlier, _), (later, _)| earlier.last_offset < later.base_offset));
    }
}

/// Gives each batch the CRC of its bytes, so that a change to them reaches the code behind the CRC.
fn update_batch_crcs(mut rest: &mut [u8]) {
    while let header = Header::parse(&rest[..rest.len().min(HEADER_BYTES)])
        && header.is_framed()
        && let Some(batch) = rest.split_off_mut(..header.size_bytes() as usize)
    {
        let (checksum, from) = header.crc_coverage();
        let crc = checksum.of(&batch[from..]);
        batch[from - 4..from].copy_from_slice(&crc.to_be_bytes());
    }
}

fn update_producer_snapshot_crc(snapshot: &mut [u8]) {
    if let Some((head, covered)) = snapshot.split_at_mut_checked(6) {
        head[2..].copy_from_slice(&crc32c(covered).to_be_bytes());
    }
}

/// Every byte belongs to exactly one batch or one damaged range.
fn assert_items_cover(segment: &OpenSegment) {
    let mut position = 0;
    for item in segment.walker() {
        let range = match item {
            Item::Batch(batch) => batch.position..batch.end(),
            Item::Damage(damage) => {
                black_box((damage.to_string(), damage.lost_offsets(segment.files.next_base_offset)));
                damage.range
            }
        };
        assert!(range.start == position && !range.is_empty(), "{range:?} follows {position}");
        position = range.end;
    }
    assert_eq!(position, segment.source.size_bytes());
}

fn assert_split_changes_nothing(partition_dir: &PartitionDir, segment: &OpenSegment, thirty_thirds: u64) {
    let no_index = RawIndex::default();
    let job = Job {
        source: &segment.source,
        hints: segment.hints(),
        indexes: Indexes::new(segment.files.base_offset, &no_index, &no_index),
        snapshot_offsets: &partition_dir.producer_snapshots,
        counting: Counting::Records,
        deep: false,
    };
    let split = segment.source.size_bytes() * thirty_thirds / 33;
    if split > 0 {
        assert_eq!(job.run_split(&[split]).0, job.run_split(&[]).0);
    }
}
