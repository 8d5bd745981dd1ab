//! What one file is. Valid batches decide, then a name that is or starts like Kafka's, and last whatever the bytes
//! parse as.

use std::io;
use std::path::Path;

use crate::format::batch::{HEADER_BYTES, Header, MAGIC_AT, OFFSET_LIMIT, SMALLEST_BYTES};
use crate::format::crc::crc32c;
use crate::format::identity::{self, CleanShutdownFile, MetaProperties};
use crate::format::index::{OffsetEntry, TimeEntry, unpadded_bytes};
use crate::format::names::{self, CheckpointKind, FileKind, FileName, SnapshotId};
use crate::format::quorum_state::QuorumState;
use crate::format::txn_index::AbortedTxn;
use crate::format::{Offset, checkpoint, control, producer_snapshot};
use crate::scan::damage::has_written_body;
use crate::scan::unchecked::Unsupported;
use crate::scan::walker::{Hints, Item, Walker};
use crate::store::Store;
use crate::store::archive::file::Format;
use crate::store::source::Source;
use crate::store::window::Window;

/// Only a segment is larger than this, among the files that are recognised by their contents.
const SMALL_FILE_BYTES: u64 = 16 << 20;
/// How far [`Search::Start`] looks for a batch. It runs on every file below a PATH.
const START_BYTES: u64 = 128 << 10;
/// Each costs a CRC.
const MOST_CANDIDATES: usize = 64;
/// So many lengths do not lead from one entry to the next by chance.
const CHAINED_ENTRIES: usize = 8;
/// Reaches past the magic of a tar archive.
const HEAD_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum File {
    /// The base offset is unknown if the name has none and the first header is destroyed.
    Segment {
        base_offset: Option<Offset>,
    },
    /// The end offset is -1 unless the name gives it.
    MetadataSnapshot(SnapshotId),
    /// It has valid batches, but does not start like a segment.
    EmbeddedBatches,
    /// An index's offsets count from `base_offset`.
    Small {
        kind: FileKind,
        base_offset: Option<Offset>,
    },
    Unsupported(Unsupported),
    Unknown,
}

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// For a file that was found below a PATH: only whether it has batches, judged by its start.
    Start,
    /// For a file that was named.
    Everything,
    /// The user has said what it is.
    Told(FileKind),
}

pub fn file(store: &Store, path: &Path, search: Search) -> io::Result<File> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let source = store.open(path)?;
    let head = Window::new(&source).peek::<HEAD_BYTES>(0);
    let first = Header::parse(&head);
    let is_first_valid = first.has_sane_contents() && Walker::new(&source, Hints::default()).is_intact(0, &first);
    // Another writer's batch may fail its CRC. Old headers have too few fields to be told from other bytes without it.
    let looks_like_batch = first.magic == 2 && first.is_framed() && first.has_sane_offsets();
    let is_convincing = first.has_sane_contents() || first.size_bytes() == source.size_bytes();
    let named_offset = offset_in_name(&name);
    let named_kind = by_name(&name, named_offset.is_some());
    let has_kafkas_name = FileName::parse(&name).is_in_partition() || names::is_log_dir_file(name.as_ref().as_ref());
    // An index can pass for a header, so a name is overruled only by a CRC, or if the file is not what it says.
    let has_batches_despite = |kind| {
        is_first_valid
            || has_batch_near_start(&source)
            || (looks_like_batch && has_written_body(&first) && !is_well_formed(kind, &source))
    };
    // A faulty encoder may get the length or the magic wrong, or use the wrong CRC.
    let is_miswritten = || {
        (first.magic == 2 && first.count > 0 && first.has_sane_offsets() && has_written_body(&first))
            || has_chain_of_lengths(&source)
    };

    let kind = match (search, named_kind) {
        (Search::Told(kind), _) => kind,
        (_, Some(kind)) if has_kafkas_name && kind != FileKind::Log && !has_batches_despite(kind) => kind,
        _ if is_first_valid => FileKind::Log,
        _ if let Some(unsupported) = unsupported(store, path, &head) => return Ok(File::Unsupported(unsupported)),
        _ if looks_like_batch && has_batch_near_start(&source) => FileKind::Log,
        (_, Some(kind)) if kind != FileKind::Log && has_batches_despite(kind) => FileKind::Log,
        (_, Some(kind)) => kind,
        _ if looks_like_batch && (search == Search::Everything || is_convincing) => FileKind::Log,
        _ if is_miswritten() => FileKind::Log,
        (Search::Start, None) if has_batch_near_start(&source) => return Ok(File::EmbeddedBatches),
        (Search::Start, None) => return Ok(File::Unknown),
        (Search::Everything, None) => match by_parsing(&source) {
            Some(kind) => kind,
            None if first.magic == 2 && head[0] == 0 => FileKind::Log,
            None => return Ok(File::Unknown),
        },
    };
    if kind != FileKind::Log {
        return Ok(File::Small { kind, base_offset: named_offset });
    }
    let mut walker = Walker::new(&source, Hints::default());
    let named_snapshot = names::snapshot_id_in(&name);
    let first_offset =
        (is_first_valid || looks_like_batch || is_miswritten()).then(|| walker.measured(0, first).base_offset);
    let (epoch, mut has_snapshot_header) = (first.leader_epoch, false);
    if first.is_control()
        && is_first_valid
        && let Some(Item::Batch(batch)) = walker.next()
    {
        let _ = walker.records(&batch, |record| {
            has_snapshot_header |= control::type_of(&record) == Ok(control::SNAPSHOT_HEADER);
        });
    }
    Ok(if has_snapshot_header || named_snapshot.is_some() {
        File::MetadataSnapshot(named_snapshot.unwrap_or(SnapshotId { end_offset: Offset::NONE, epoch }))
    } else {
        let first_offset = first_offset.filter(|offset| (Offset::ZERO..OFFSET_LIMIT).contains(offset));
        File::Segment { base_offset: named_offset.filter(|_| names::starts_with_offset(&name)).or(first_offset) }
    })
}

/// Why Kafka would not accept a small file of this kind. An index says nothing without its segment.
pub fn problem_of(kind: FileKind, file: &[u8]) -> Option<String> {
    match kind {
        FileKind::ProducerSnapshot => producer_snapshot::parse(file).err().map(|why| why.to_string()),
        FileKind::OffsetCheckpoint => checkpoint::parse_offsets(file).rejection.map(|why| why.reason),
        FileKind::LeaderEpochs => checkpoint::parse_epochs(file).rejection.map(|why| why.reason),
        FileKind::PartitionMetadata => identity::parse_topic_id(file).err().map(|why| why.reason),
        FileKind::MetaProperties => MetaProperties::parse(file).err().map(|why| why.reason),
        FileKind::QuorumState => QuorumState::parse(file).err().map(|why| why.to_string()),
        FileKind::CleanShutdownFile => (CleanShutdownFile::parse(file) == CleanShutdownFile::Garbled)
            .then(|| "it is neither empty nor JSON".to_owned()),
        FileKind::Log | FileKind::Index | FileKind::Timeindex | FileKind::Txnindex | FileKind::RemoteOffsets => None,
    }
}

/// Whether the bytes alone show that it is a small file of this kind, or at least text.
pub fn is_well_formed(kind: FileKind, source: &Source) -> bool {
    let Some(file) = (source.size_bytes() <= SMALL_FILE_BYTES).then(|| source.read_whole().ok()).flatten() else {
        return false;
    };
    let entries =
        |entry_bytes| file.len().is_multiple_of(entry_bytes).then(|| &file[..unpadded_bytes(&file, entry_bytes)]);
    match kind {
        FileKind::Log => false,
        FileKind::Index => entries(OffsetEntry::BYTES).is_some_and(|index| {
            OffsetEntry::parse_all(index)
                .is_sorted_by(|a, b| a.relative_offset < b.relative_offset && a.position < b.position)
        }),
        FileKind::Timeindex => entries(TimeEntry::BYTES).is_some_and(|index| {
            TimeEntry::parse_all(index)
                .is_sorted_by(|a, b| a.timestamp < b.timestamp && a.relative_offset <= b.relative_offset)
        }),
        FileKind::Txnindex => {
            file.len().is_multiple_of(AbortedTxn::BYTES)
                && AbortedTxn::parse_all(&file)
                    .all(|entry| entry.version == 0 && entry.first_offset <= entry.last_offset)
        }
        FileKind::ProducerSnapshot => producer_snapshot::parse(&file).is_ok(),
        // Every batch has zero bytes.
        _ => !file.contains(&0),
    }
}

/// Whether bytes inside damage are a header, and not a record that happens to have a 2 where the magic would be.
pub fn has_written_header(bytes: &[u8]) -> bool {
    bytes.first_chunk().map(Header::parse_current).is_some_and(|it| it.has_sane_offsets() && has_written_body(&it))
}

/// Whether rising offsets and their lengths lead from the start to the end of the file, or through many entries.
fn has_chain_of_lengths(source: &Source) -> bool {
    let (window, mut position, mut previous) = (Window::new(source), 0, Offset::ZERO);
    for _ in 0..CHAINED_ENTRIES {
        let header = Header::parse_current(&window.peek(position));
        position += header.size_bytes();
        let is_likely = (previous..Offset(1 << 48)).contains(&header.base_offset)
            && header.size_bytes() >= SMALLEST_BYTES
            && (0..16).contains(&header.magic);
        if !is_likely || position >= source.size_bytes() {
            return is_likely && position == source.size_bytes();
        }
        previous = header.base_offset;
    }
    true
}

/// 20 digits, or in the remote index cache any number before an underscore.
fn offset_in_name(name: &str) -> Option<Offset> {
    let (digits, rest) = name.split_at(name.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(name.len()));
    let offset = digits.parse().ok().filter(|offset| *offset < OFFSET_LIMIT);
    offset.filter(|_| digits.len() == 20 || rest.starts_with('_'))
}

/// Kafka's name may be followed by anything: `.tmp`, `.deleted`, `.bak`.
fn by_name(name: &str, is_numbered: bool) -> Option<FileKind> {
    let full_names = [
        (names::EPOCHS, FileKind::LeaderEpochs),
        (names::PARTITION_METADATA, FileKind::PartitionMetadata),
        (names::META_PROPERTIES, FileKind::MetaProperties),
        (names::QUORUM_STATE, FileKind::QuorumState),
        (names::CLEAN_SHUTDOWN_FILE, FileKind::CleanShutdownFile),
        (names::BOOTSTRAP, FileKind::Log),
        (names::REMOTE_OFFSETS, FileKind::RemoteOffsets),
    ];
    let checkpoints = CheckpointKind::ALL.map(|kind| (kind.file_name(), FileKind::OffsetCheckpoint));
    let by_full_name = full_names.into_iter().chain(checkpoints).find(|(known, _)| name.starts_with(known));
    // Other programs have logs, snapshots and checkpoints too.
    let by_suffix = |suffix: &str| match suffix {
        "index" => Some(FileKind::Index),
        "timeindex" => Some(FileKind::Timeindex),
        "txnindex" => Some(FileKind::Txnindex),
        "log" | "checkpoint" if names::starts_with_offset(name) => Some(FileKind::Log),
        "snapshot" if is_numbered => Some(FileKind::ProducerSnapshot),
        _ => None,
    };
    by_full_name.map(|(_, kind)| kind).or_else(|| name.split('.').skip(1).find_map(by_suffix))
}

/// Indexes have no signature, so only their names identify them.
fn by_parsing(source: &Source) -> Option<FileKind> {
    let file = if source.size_bytes() <= SMALL_FILE_BYTES { source.read_whole().ok()? } else { Vec::new() };
    let (offsets, epochs) = (checkpoint::parse_offsets, checkpoint::parse_epochs);
    let is_checkpoint = file.starts_with(b"0\n") || file.starts_with(b"0\r");
    let parses_as = |kind| problem_of(kind, &file).is_none();
    Some(match file.first() {
        Some(b'{') if parses_as(FileKind::QuorumState) => FileKind::QuorumState,
        Some(b'{') if parses_as(FileKind::CleanShutdownFile) => FileKind::CleanShutdownFile,
        Some(b'v') if parses_as(FileKind::PartitionMetadata) => FileKind::PartitionMetadata,
        _ if is_checkpoint && !epochs(&file).entries.is_empty() => FileKind::LeaderEpochs,
        _ if is_checkpoint && (!offsets(&file).entries.is_empty() || parses_as(FileKind::OffsetCheckpoint)) => {
            FileKind::OffsetCheckpoint
        }
        _ if parses_as(FileKind::ProducerSnapshot) => FileKind::ProducerSnapshot,
        _ if has_valid_batch(source) => FileKind::Log,
        _ if MetaProperties::parse(&file).is_ok_and(|meta| meta.cluster_id.is_some()) => FileKind::MetaProperties,
        _ => return None,
    })
}

fn has_valid_batch(source: &Source) -> bool {
    Walker::new(source, Hints::default()).any(|item| matches!(item, Item::Batch(_)))
}

/// The walker's search tries much harder, and would take minutes on a directory of other programs' files.
fn has_batch_near_start(source: &Source) -> bool {
    let mut start = vec![0; source.size_bytes().min(START_BYTES) as usize];
    if source.read_exact_at(&mut start, 0).is_err() {
        return false;
    }
    let headers = memchr::memchr_iter(2, &start).filter_map(|magic_at| {
        let bytes = &start[magic_at.checked_sub(MAGIC_AT)?..];
        let header = Header::parse_current(bytes.first_chunk()?);
        let is_likely = header.is_framed() && header.has_sane_offsets() && header.has_sane_contents();
        is_likely.then(|| Some((header, bytes.get(..header.size_bytes() as usize)?)))?
    });
    headers.take(MOST_CANDIDATES).any(|(header, batch)| header.crc_matches(batch))
}

fn unsupported(store: &Store, path: &Path, head: &[u8; HEAD_BYTES]) -> Option<Unsupported> {
    const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
    // Redpanda's header is as long as Kafka's. It starts with the CRC-32C of its other fields, all little-endian.
    if head[..4] == crc32c(&head[4..HEADER_BYTES]).to_le_bytes() {
        return Some(Unsupported::Redpanda);
    }
    if names::upload_base_offset(path.file_name()?).is_some() {
        // Aiven's plugin describes each upload in a manifest beside it. Its chunks are zstd frames.
        let manifest = store.read(&path.with_extension("rsm-manifest")).unwrap_or_default();
        let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap_or_default();
        if !manifest["encryption"].is_null() {
            return Some(Unsupported::Encrypted);
        }
        if head.starts_with(ZSTD) {
            return Some(Unsupported::ChunkCompressed);
        }
    }
    // These are xz, bzip2, 7-Zip and lz4.
    let others: [&[u8]; 4] = [b"\xfd7zXZ\0", b"BZh", b"7z\xbc\xaf\x27\x1c", b"\x04\x22\x4d\x18"];
    let is_archive = Format::of_head(head).is_some() || others.iter().any(|magic| head.starts_with(magic));
    is_archive.then_some(Unsupported::Archive)
}
