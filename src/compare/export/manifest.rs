//! The frame of an export, and the list of its files. The list comes last, so that an export can be written to a pipe.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::format::crc::crc32c;
use crate::format::names::TopicPartition;
use crate::format::{Malformed, Offset, OffsetRange, Position};
use crate::store::WHOLE_FILE_LIMIT_BYTES;
use crate::store::source::Source;

pub const MAGIC: &[u8; 14] = b"kafsck export\n";
const VERSION: i16 = 1;
const HEAD_BYTES: usize = MAGIC.len() + size_of::<i16>();
/// The manifest's size and its CRC.
const TRAILER_BYTES: usize = size_of::<u64>() + size_of::<u32>();

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub node_id: Option<i32>,
    pub cluster_id: Option<String>,
    pub partitions: Vec<ExportedPartition>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExportedPartition {
    pub topic: String,
    pub partition: i32,
    /// `None` if the log is complete.
    pub part: Option<PartOfLog>,
    /// Its entries in its log directory's offset checkpoints, by the file's name.
    pub checkpoints: BTreeMap<String, Offset>,
    /// Their bytes follow each other in this order.
    pub files: Vec<ExportedFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PartOfLog {
    pub selected: Vec<OffsetRange>,
    /// Those of them that have no intact batch on the node.
    pub absent: Vec<OffsetRange>,
    /// A digest has hash sums only at round offsets. These two enclose the exported batches.
    pub summed: OffsetRange,
    /// The sum of the hashes of the batches between them that were not exported.
    pub left_out_sum: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExportedFile {
    pub name: String,
    pub size_bytes: u64,
    pub crc32c: u32,
}

impl ExportedPartition {
    pub fn name(&self) -> TopicPartition {
        TopicPartition { topic: self.topic.clone(), partition: self.partition }
    }
}

/// What precedes the files.
pub fn head() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_be_bytes()].concat()
}

impl Manifest {
    /// What follows the files.
    pub fn encode(&self) -> Result<Vec<u8>, Malformed> {
        let json = serde_json::to_vec(self).map_err(Malformed::new)?;
        if json.len() as u64 > WHOLE_FILE_LIMIT_BYTES {
            return Err(Malformed::new("it would list too many files. Export the partitions in several parts"));
        }
        Ok([&json[..], &(json.len() as u64).to_be_bytes(), &crc32c(&json).to_be_bytes()].concat())
    }

    /// Also gives where the files lie.
    pub fn read(export: &Source) -> Result<(Self, Range<Position>), Malformed> {
        let read = |position: Position, size_bytes: usize| {
            let mut bytes = vec![0; size_bytes];
            export.read_exact_at(&mut bytes, position).map(|()| bytes).map_err(Malformed::new)
        };
        let cut = || damaged("it is cut short, or has been changed");
        let head = read(0, export.size_bytes().min(HEAD_BYTES as u64) as usize)?;
        let Some(version) = head.strip_prefix(MAGIC) else {
            return Err(Malformed::new("it does not begin as an export does. Copy it again, as a binary file"));
        };
        let version = i16::from_be_bytes(version.try_into().map_err(|_| cut())?);
        if version != VERSION {
            return Err(Malformed::new(format!("the export is of version {version}, and this kafsck reads {VERSION}")));
        }
        let room = export.size_bytes().checked_sub((HEAD_BYTES + TRAILER_BYTES) as u64).ok_or_else(cut)?;
        let trailer = read(HEAD_BYTES as u64 + room, TRAILER_BYTES)?;
        let (size, crc) = trailer.split_first_chunk().ok_or_else(cut)?;
        let size_bytes = u64::from_be_bytes(*size);
        if size_bytes > room.min(WHOLE_FILE_LIMIT_BYTES) {
            return Err(cut());
        }
        let files = HEAD_BYTES as u64..HEAD_BYTES as u64 + room - size_bytes;
        let json = read(files.end, size_bytes as usize)?;
        if crc32c(&json).to_be_bytes() != crc {
            return Err(damaged("its list of files fails its CRC"));
        }
        let manifest: Self = serde_json::from_slice(&json).map_err(damaged)?;
        let mut listed = manifest.partitions.iter().flat_map(|partition| &partition.files);
        if listed.try_fold(files.start, |end, file| end.checked_add(file.size_bytes)) != Some(files.end) {
            return Err(cut());
        }
        Ok((manifest, files))
    }
}

pub fn damaged(cause: impl std::fmt::Display) -> Malformed {
    Malformed::new(format!("the export is damaged: {cause}. Copy or export it again"))
}
