//! A node's summary as a file. `docs/remote.md` gives the layout. People keep digests, so a change
//! to it needs a new version, and every old version must still be read.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{At, Result};
use crate::facts::cluster::node::{NodeStart, NodeSummary, Replica};
use crate::facts::cluster::origin::Origins;
use crate::facts::cluster::summary::{CompactedLog, EpochRange, HashSum, Loss, LossCause, ReplicaSummary, Voter};
use crate::facts::inventory::Inventory;
use crate::format::bytes::{Reader, put_varint};
use crate::format::checkpoint::EpochEntry;
use crate::format::crc::crc32c;
use crate::format::names::{SnapshotId, TopicPartition};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Malformed, Offset, OffsetRange};
use crate::store::Store;
use crate::sys::path::Shown;

pub const MAGIC: &[u8; 14] = b"kafsck digest\n";
const VERSION: i16 = 3;
/// An item can take twenty times its stored size. The hash sums of the largest real digest take less than this.
const MEMORY_LIMIT_BYTES: usize = 384 << 20;
/// Of each compressed part. The start takes about 250 bytes for each partition of the cluster.
const JSON_LIMIT_BYTES: u64 = 256 << 20;

type Parsed<T> = std::result::Result<T, Malformed>;

#[derive(Clone, Debug)]
pub struct Digest {
    pub node: NodeSummary,
    /// The PATHs that name the node on its own machine. Version 1 has none.
    pub paths: Vec<PathBuf>,
    /// From version 3. Only `rescue` needs it, so it stays compressed.
    inventory: Option<Vec<u8>>,
}

/// The parts of a replica's summary that are stored as JSON, after the node's start. They may be absent.
#[derive(Serialize, Deserialize)]
struct Details {
    compacted: Option<CompactedLog>,
    salvaged_epochs: Vec<EpochEntry>,
    #[serde(default)]
    origins: Origins,
}

impl Digest {
    /// An inventory that is too large is left out, since the rest still serves every other command.
    pub fn new(node: NodeSummary, paths: Vec<PathBuf>, inventory: Option<&Inventory>) -> Self {
        Self { node, paths, inventory: inventory.and_then(|it| compress(&serde_json::to_vec(it).ok()?).ok()) }
    }

    pub fn inventory(&self) -> Result<Option<Inventory>> {
        let decode = |compressed| -> io::Result<_> { Ok(serde_json::from_slice(&expand(compressed)?)?) };
        self.inventory.as_deref().map(decode).transpose().at(&self.node.name)
    }

    pub fn read(store: &Store, path: &Path) -> Result<Self> {
        Self::decode(path, &store.read(path).at(path)?).at(path)
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let mut out = Out([&MAGIC[..], &VERSION.to_be_bytes()].concat());
        out.optional(self.node.node_id, Out::number);
        out.optional(self.node.cluster_id.as_deref(), Out::text);
        out.list(&self.node.replicas, Out::replica);
        out.list(&self.paths, |out, path| out.text(&path.shown()));
        let start = self.node.start.as_ref().map(|start| encode_start(start, &self.node.replicas));
        out.optional(start.transpose()?.as_deref(), Out::bytes);
        out.optional(self.inventory.as_deref(), Out::bytes);
        let crc = crc32c(&out.0);
        Ok([&out.0[..], &crc.to_be_bytes()].concat())
    }

    /// `name` is what the node will be called.
    pub fn decode(name: &Path, file: &[u8]) -> Parsed<Self> {
        let damaged = |cause| Malformed::new(format!("the digest is damaged: {cause}. Copy or save it again"));
        if !file.starts_with(MAGIC.trim_ascii_end()) {
            return Err(Malformed::new(match file {
                [] => "it is not a digest: it is empty. Did the command that was to save or copy it fail?",
                _ => "it is not a digest. Give a node's directory, or copy its digest again as a binary file",
            }));
        }
        let body = match file.split_last_chunk() {
            Some((covered, crc)) if crc32c(covered) == u32::from_be_bytes(*crc) => covered.strip_prefix(MAGIC),
            _ => None,
        };
        let fails_crc = || damaged(Malformed::new("it fails its CRC, so it is cut short or has been changed"));
        let mut bytes = Reader::new(body.ok_or_else(fails_crc)?);
        let version = bytes.i16().map_err(damaged)?;
        if !(1..=VERSION).contains(&version) {
            let cause = format!("the digest is of version {version}, and this kafsck reads up to {VERSION}");
            return Err(Malformed::new(cause));
        }
        let mut input = In { bytes, version, spare_memory_bytes: MEMORY_LIMIT_BYTES };
        let body_end = file.len() - size_of::<u32>();
        input.digest(name).map_err(|error| damaged(error.at(body_end - input.bytes.rest().len(), "file")))
    }
}

fn encode_start(start: &NodeStart, replicas: &[Replica]) -> io::Result<Vec<u8>> {
    let details = |Replica { summary, .. }: &Replica| Details {
        compacted: summary.compacted.clone(),
        salvaged_epochs: summary.salvaged_epochs.clone(),
        origins: summary.origins.clone(),
    };
    let mut json = serde_json::to_vec(start)?;
    serde_json::to_writer(&mut json, &Vec::from_iter(replicas.iter().map(details)))?;
    compress(&json)
}

fn compress(json: &[u8]) -> io::Result<Vec<u8>> {
    if json.len() as u64 >= JSON_LIMIT_BYTES {
        return Err(io::Error::other("the cluster has more partitions than a digest can describe"));
    }
    zstd::encode_all(json, zstd::DEFAULT_COMPRESSION_LEVEL)
}

fn expand(compressed: &[u8]) -> io::Result<Vec<u8>> {
    let mut json = Vec::new();
    let mut expanded = zstd::Decoder::with_buffer(compressed)?.take(JSON_LIMIT_BYTES);
    if expanded.read_to_end(&mut json)? as u64 == JSON_LIMIT_BYTES {
        return Err(io::Error::other("it expands to more than a digest may have"));
    }
    Ok(json)
}

fn decode_start(compressed: &[u8], replicas: &mut [Replica]) -> io::Result<NodeStart> {
    let json = expand(compressed)?;
    let mut values = serde_json::Deserializer::from_slice(&json);
    let start = NodeStart::deserialize(&mut values)?;
    let details: Option<Vec<Details>> = values.into_iter().next().transpose()?;
    for (Replica { summary, .. }, details) in replicas.iter_mut().zip(details.into_iter().flatten()) {
        (summary.compacted, summary.salvaged_epochs) = (details.compacted, details.salvaged_epochs);
        summary.origins = details.origins;
    }
    Ok(start)
}

struct Out(Vec<u8>);

impl Out {
    fn replica(&mut self, Replica { summary, end_at_start, .. }: &Replica) {
        self.text(&summary.name.topic);
        self.number(summary.name.partition);
        self.optional(summary.topic_id, Self::uuid);
        self.ascending(Offset::ZERO, [summary.offsets.start, summary.log_start_offset, summary.offsets.end]);
        self.optional(summary.high_watermark.map(|offset| offset.0), Self::number);
        self.number(summary.cleaned_below.0);
        let mut floor = Offset::ZERO;
        self.list(&summary.epochs, |out, range| {
            out.number(range.epoch.0);
            floor = out.ascending(floor, [range.offsets.start, range.offsets.end]);
        });
        floor = Offset::ZERO;
        self.list(&summary.sums, |out, sum| {
            floor = out.ascending(floor, [sum.from, sum.through]);
            out.0.extend(sum.sum.to_be_bytes());
        });
        self.list(&summary.losses, |out, Loss { cause, offsets, with_markers }| {
            out.number(*cause as i32);
            out.ascending(Offset::ZERO, [with_markers.start, offsets.start, offsets.end, with_markers.end]);
        });
        self.optional(summary.fault.as_deref(), Self::text);
        self.optional(summary.snapshot, |out, id| {
            out.number(id.end_offset.0);
            out.number(id.epoch.0);
        });
        self.list(&summary.voters, |out, voter| {
            out.number(voter.node_id);
            out.optional(voter.directory_id, Self::uuid);
        });
        self.optional(summary.directory_id, Self::uuid);
        self.number(summary.has_unknown_end);
        self.number(summary.fails_replay);
        self.optional(end_at_start.map(|offset| offset.0), Self::number);
    }

    fn number(&mut self, number: impl Into<i64>) {
        put_varint(&mut self.0, number.into());
    }

    /// Each as its distance from the one before. Returns the last.
    fn ascending<const N: usize>(&mut self, floor: Offset, offsets: [Offset; N]) -> Offset {
        offsets.into_iter().fold(floor, |before, offset| {
            self.number(offset - before);
            offset
        })
    }

    fn text(&mut self, text: &str) {
        self.bytes(text.as_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as i64);
        self.0.extend(bytes);
    }

    fn uuid(&mut self, id: Uuid) {
        self.0.extend(id.0);
    }

    fn optional<T>(&mut self, value: Option<T>, put: impl FnOnce(&mut Self, T)) {
        self.number(value.is_some());
        if let Some(value) = value {
            put(self, value);
        }
    }

    fn list<T>(&mut self, items: &[T], mut put: impl FnMut(&mut Self, &T)) {
        self.number(items.len() as i64);
        items.iter().for_each(|item| put(self, item));
    }
}

struct In<'a> {
    bytes: Reader<'a>,
    version: i16,
    spare_memory_bytes: usize,
}

impl<'a> In<'a> {
    fn digest(&mut self, name: &Path) -> Parsed<Digest> {
        let (node_id, cluster_id) = (self.optional(Self::number)?, self.optional(Self::text)?);
        let mut replicas = self.list(Self::replica)?;
        let mut names = HashSet::new();
        if let Some(twice) = replicas.iter().map(|replica| &replica.summary.name).find(|name| !names.insert(*name)) {
            return Err(Malformed::new(format!("it lists {twice} twice")));
        }
        let (mut paths, mut start) = (Vec::new(), None);
        if self.version > 1 {
            paths = self.list(|input| input.text().map(PathBuf::from))?;
            start = self.optional(|input| decode_start(input.bytes()?, &mut replicas).map_err(Malformed::new))?;
        }
        let inventory = if self.version > 2 { self.optional(|input| input.bytes().map(<[u8]>::to_vec))? } else { None };
        if !self.bytes.is_empty() {
            return Err(Malformed::new("bytes follow its end"));
        }
        Ok(Digest {
            node: NodeSummary { name: name.to_owned(), node_id, cluster_id, replicas, start },
            paths,
            inventory,
        })
    }

    fn replica(&mut self) -> Parsed<Replica> {
        let mut summary = self.summary()?;
        if self.version > 1 {
            (summary.has_unknown_end, summary.fails_replay) = (self.flag()?, self.flag()?);
            let end_at_start = self.optional(|input| input.number().map(Offset))?;
            return Ok(Replica { summary, partition_dir: None, end_at_start });
        }
        // Version 1 has these two only as the words of its fault, or as an unread loss.
        let fault_starts = |words| summary.fault.as_ref().is_some_and(|fault| fault.starts_with(words));
        let last_loss = summary.losses.last();
        let ends_unread =
            last_loss.is_some_and(|it| it.cause == LossCause::Unread && it.offsets.end == summary.offsets.end);
        (summary.has_unknown_end, summary.fails_replay) =
            (ends_unread || fault_starts("The directory cannot be read"), fault_starts("It can be replayed only"));
        Ok(Replica { summary, partition_dir: None, end_at_start: None })
    }

    fn summary(&mut self) -> Parsed<ReplicaSummary> {
        let name = TopicPartition { topic: self.text()?, partition: self.number()? };
        // A name becomes part of a path, though none is ever opened.
        if name.topic.contains(std::path::is_separator) {
            return Err(Malformed::new("a topic's name is a path"));
        }
        let topic_id = self.optional(Self::uuid)?;
        let [start, log_start_offset, end] = self.ascending(&mut Offset::default())?;
        let (mut epoch_floor, mut sum_floor) = (Offset::ZERO, Offset::ZERO);
        Ok(ReplicaSummary {
            name,
            topic_id,
            offsets: start..end,
            log_start_offset,
            high_watermark: self.optional(Self::offset)?,
            cleaned_below: self.offset()?,
            epochs: self.list(|input| {
                Ok(EpochRange { epoch: LeaderEpoch(input.number()?), offsets: input.range(&mut epoch_floor)? })
            })?,
            sums: self.list(|input| {
                let [from, through] = input.ascending(&mut sum_floor)?;
                Ok(HashSum { from, through, sum: u64::from_be_bytes(input.bytes.array()?) })
            })?,
            losses: self.list(|input| {
                let cause = *LossCause::ALL.get(input.number::<usize>()?).ok_or_else(out_of_range)?;
                let [markers_from, start, end, markers_to] = input.ascending(&mut Offset::default())?;
                Ok(Loss { cause, offsets: start..end, with_markers: markers_from..markers_to })
            })?,
            fault: self.optional(Self::text)?,
            snapshot: self.optional(|input| {
                Ok(SnapshotId { end_offset: input.offset()?, epoch: LeaderEpoch(input.number()?) })
            })?,
            voters: self
                .list(|input| Ok(Voter { node_id: input.number()?, directory_id: input.optional(Self::uuid)? }))?,
            directory_id: self.optional(Self::uuid)?,
            has_unknown_end: false,
            compacted: None,
            origins: Origins::default(),
            salvaged_epochs: Vec::new(),
            fails_replay: false,
        })
    }

    fn number<T: TryFrom<i64>>(&mut self) -> Parsed<T> {
        self.bytes.varlong()?.try_into().map_err(|_| out_of_range())
    }

    fn ascending<const N: usize>(&mut self, floor: &mut Offset) -> Parsed<[Offset; N]> {
        let mut offsets = [Offset::ZERO; N];
        for offset in &mut offsets {
            *floor = floor.0.checked_add_unsigned(self.number()?).map(Offset).ok_or_else(out_of_range)?;
            *offset = *floor;
        }
        Ok(offsets)
    }

    fn offset(&mut self) -> Parsed<Offset> {
        self.ascending(&mut Offset::default()).map(|[offset]| offset)
    }

    fn range(&mut self, floor: &mut Offset) -> Parsed<OffsetRange> {
        let [start, end] = self.ascending(floor)?;
        if start < end { Ok(start..end) } else { Err(out_of_range()) }
    }

    fn text(&mut self) -> Parsed<String> {
        str::from_utf8(self.bytes()?).map(str::to_owned).map_err(Malformed::new)
    }

    fn bytes(&mut self) -> Parsed<&'a [u8]> {
        let count = self.number()?;
        self.bytes.take(count)
    }

    fn flag(&mut self) -> Parsed<bool> {
        Ok(self.optional(|_| Ok(()))?.is_some())
    }

    fn uuid(&mut self) -> Parsed<Uuid> {
        self.bytes.array().map(Uuid)
    }

    fn optional<T>(&mut self, get: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        match self.number()? {
            0 => Ok(None),
            1 => get(self).map(Some),
            _ => Err(out_of_range()),
        }
    }

    fn list<T>(&mut self, mut get: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let count: usize = self.number()?;
        let spare = self.spare_memory_bytes.checked_sub(count.saturating_mul(size_of::<T>()));
        self.spare_memory_bytes = spare.ok_or_else(|| Malformed::new("it lists more than a digest may have"))?;
        (0..count).map(|_| get(self)).collect()
    }
}

fn out_of_range() -> Malformed {
    Malformed::new("a number is out of range")
}
