//! Scrubs one file, as the kind of file that it is.

use std::io::{self, Seek, Write};
use std::path::Path;

use super::batches::BatchScrubber;
use super::indexes::{self, Layout};
use super::names::Names;
use super::text::{self, Partitions};
use crate::format::names::{self, CheckpointKind, FileKind, FileName, Part, SnapshotId};
use crate::format::{LeaderEpoch, Offset};
use crate::scan::log::Log;
use crate::scan::recognise::{self, File, Search};
use crate::scan::walker::{Hints, Walker};
use crate::store::Store;
use crate::store::source::Source;

pub struct FileScrubber<'a> {
    pub store: &'a Store,
    pub names: &'a Names,
    pub partitions: &'a Partitions,
    /// The log that the files belong to.
    pub log: Option<&'a Log<'a>>,
}

pub enum Failure {
    Read(io::Error),
    Write(io::Error),
}

impl FileScrubber<'_> {
    /// Writes nothing for a file that is not Kafka's. `out` may end in a seek.
    pub fn scrub(&self, path: &Path, source: &Source, out: &mut (impl Write + Seek)) -> Result<(), Failure> {
        let (kind, base_offset) = match self.recognise(path).map_err(Failure::Read)? {
            File::Segment { base_offset } => return self.batches(path, source, base_offset, self.topic(), out),
            File::MetadataSnapshot(_) => {
                return self.batches(path, source, Some(Offset::ZERO), names::METADATA_TOPIC, out);
            }
            File::Small { kind, base_offset } => (kind, base_offset.unwrap_or_default()),
            File::EmbeddedBatches | File::Unsupported(_) | File::Unknown => return Ok(()),
        };
        let is_padded = matches!(kind, FileKind::Index | FileKind::Timeindex);
        let read = if is_padded { source.read_without_final_hole() } else { source.read_whole() };
        let mut file = read.map_err(Failure::Read)?;
        let hole_bytes = source.size_bytes() - file.len() as u64;
        match kind {
            _ if file.iter().all(|byte| *byte == 0) => {}
            FileKind::Index => self.index(path, &indexes::OFFSET_INDEX, base_offset, &mut file),
            FileKind::Timeindex => self.index(path, &indexes::TIME_INDEX, base_offset, &mut file),
            FileKind::Txnindex => indexes::txn_index(&mut file),
            FileKind::ProducerSnapshot => indexes::producer_snapshot(&mut file),
            FileKind::OffsetCheckpoint => file = text::checkpoint(self.names, &file, Some(self.partitions)),
            FileKind::LeaderEpochs => file = text::checkpoint(self.names, &file, None),
            FileKind::PartitionMetadata => file = text::partition_metadata(&file),
            FileKind::MetaProperties => file = text::meta_properties(&file),
            FileKind::QuorumState => file = text::quorum_state(&file),
            FileKind::CleanShutdownFile => file = text::clean_shutdown_file(&file),
            FileKind::Log | FileKind::RemoteOffsets => file.clear(),
        }
        let used_bytes = file.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        let zero_bytes = (file.len() - used_bytes) as u64 + hole_bytes;
        out.write_all(&file[..used_bytes]).and_then(|()| out.seek_relative(zero_bytes as i64)).map_err(Failure::Write)
    }

    /// A broker goes by a file's name. Only one that it does not load is told by its bytes.
    fn recognise(&self, path: &Path) -> io::Result<File> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let small = |kind, base_offset| File::Small { kind, base_offset };
        Ok(match (FileName::parse(&name), &*name) {
            (FileName::Numbered { offset, part, .. }, _) => match part {
                Part::Log => File::Segment { base_offset: Some(offset) },
                Part::OffsetIndex => small(FileKind::Index, Some(offset)),
                Part::TimeIndex => small(FileKind::Timeindex, Some(offset)),
                Part::TxnIndex => small(FileKind::Txnindex, Some(offset)),
                Part::ProducerSnapshot => small(FileKind::ProducerSnapshot, Some(offset)),
            },
            (FileName::MetadataSnapshot(id), _) => File::MetadataSnapshot(id),
            (FileName::Epochs, _) => small(FileKind::LeaderEpochs, None),
            (FileName::PartitionMetadata, _) => small(FileKind::PartitionMetadata, None),
            (FileName::QuorumState, _) => small(FileKind::QuorumState, None),
            (_, names::META_PROPERTIES) => small(FileKind::MetaProperties, None),
            (_, names::CLEAN_SHUTDOWN_FILE) => small(FileKind::CleanShutdownFile, None),
            (_, names::BOOTSTRAP) => {
                File::MetadataSnapshot(SnapshotId { end_offset: Offset::ZERO, epoch: LeaderEpoch(0) })
            }
            (_, name) if CheckpointKind::of(name).is_some() => small(FileKind::OffsetCheckpoint, None),
            _ if let Some(log) = self.log.filter(|log| log.partition_dir.path == path) => {
                match log.partition_dir.metadata_snapshots.first() {
                    Some(id) => File::MetadataSnapshot(*id),
                    None => File::Segment { base_offset: None },
                }
            }
            // Other programs have indexes too.
            _ => match recognise::file(self.store, path, Search::Start)? {
                File::Small { base_offset: None, .. } => File::Unknown,
                file => file,
            },
        })
    }

    fn topic(&self) -> &str {
        self.log.map_or("", |log| &log.partition_dir.name.partition.topic)
    }

    /// A segment of the log is walked with the same hints as `check` has, so that it shows the same batches.
    fn batches(
        &self,
        path: &Path,
        source: &Source,
        base_offset: Option<Offset>,
        topic: &str,
        out: &mut (impl Write + Seek),
    ) -> Result<(), Failure> {
        let own = self.log.and_then(|log| {
            let directory = log.partition_dir;
            let files = directory.segments.get(directory.segment_holding(base_offset.unwrap_or(Offset::MAX)))?;
            (directory.path_of(files, Part::Log) == path).then(|| log.segment(files))?.ok()
        });
        let hints = own.as_ref().map_or(Hints { base_offset, ..Hints::default() }, |segment| segment.hints());
        let (mut walker, mut scrubber) = (Walker::new(source, hints), BatchScrubber::new(self.names, topic));
        while let Some(item) = walker.next() {
            scrubber.item(source, &mut walker, &item, out).map_err(Failure::Write)?;
        }
        walker.unread().first().map_or(Ok(()), |unread| Err(Failure::Read(io::Error::other(unread.reason.clone()))))
    }

    fn index(&self, path: &Path, layout: &Layout, base_offset: Offset, index: &mut [u8]) {
        let is_swap = path.extension().is_some_and(|extension| extension == "swap");
        let log = path.with_file_name(Part::Log.file_name(base_offset) + if is_swap { ".swap" } else { "" });
        let source = self.store.open(&log).ok();
        let hints = Hints { base_offset: Some(base_offset), ..Hints::default() };
        layout.scrub(index, base_offset, source.iter().flat_map(|source| Walker::new(source, hints)));
    }
}
