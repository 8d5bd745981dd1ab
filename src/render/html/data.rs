//! What the script draws, as JSON. It is compressed, in parts that the script opens only when it needs them.
//! `script/data.js` declares the same types.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use rayon::prelude::*;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::finding::Finding;
use crate::forecast::cluster::electable::Reason;
use crate::format::names::PartitionDirKind;
use crate::format::{LeaderEpoch, Offset};
use crate::overview::map::{Map, Node, Partition};
use crate::overview::replica::{RangeKind, Replica, Role};
use crate::render::consequence::next_start;
use crate::render::text::inert;
use crate::sys::path::Shown;
use crate::words;

const PARTITIONS_PER_PART: usize = 250;
/// Of a replica's segments, leader epochs and ranges of one kind. More could not be told apart on a screen.
const MOST_DRAWN: usize = 200;
const MOST_FINDINGS: usize = 20;

/// What names a partition in a link.
pub fn key(partition: &Partition) -> String {
    let name = match partition.name.partition {
        ..0 => partition.name.topic.clone(),
        _ => partition.name.to_string(),
    };
    let name = inert(&name);
    if partition.cluster == 0 { name.into_owned() } else { format!("{name} (cluster {})", partition.cluster + 1) }
}

pub fn label(node: &Node) -> String {
    node.id.map_or("Copies".to_owned(), |id| format!("Node {id}"))
}

pub fn map(map: &Map) -> io::Result<String> {
    let row = |partition: &Partition| {
        let cells = partition.replicas.iter().flat_map(|replica| [replica.node, replica.condition as usize]);
        (key(partition), Vec::from_iter(cells))
    };
    let (nodes, rows) = (Vec::from_iter(map.nodes.iter().map(label)), Vec::from_iter(map.partitions.iter().map(row)));
    packed(&(PARTITIONS_PER_PART, nodes, rows))
}

/// In the map's order, so the worst come first. `is_listed` tells whether the page has the finding of that number.
pub fn pictures(map: &Map, findings: &[Finding], is_listed: impl Fn(usize) -> bool + Sync) -> io::Result<Vec<String>> {
    let picture = |partition: &'_ Partition| {
        Vec::from_iter(partition.replicas.iter().map(|replica| Drawn::of(replica, findings, &is_listed)))
    };
    map.partitions
        .par_chunks(PARTITIONS_PER_PART)
        .map(|part| packed(&Vec::from_iter(part.iter().map(picture))))
        .collect()
}

fn packed(value: &impl Serialize) -> io::Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    io::Write::write_all(&mut encoder, &serde_json::to_vec(value)?)?;
    Ok(BASE64_STANDARD.encode(encoder.finish()?))
}

/// A damaged file can have an offset that JavaScript's numbers would round.
#[derive(Clone, Copy)]
struct Exact(Offset);

impl Serialize for Exact {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Drawn {
    node: usize,
    path: String,
    directory: Option<&'static str>,
    condition: usize,
    role: Option<Role>,
    electable: Option<Reason>,
    size: Option<String>,
    offsets: [Exact; 2],
    /// The log start offset, the recovery point, the high watermark, the last stable offset and the log end offset.
    points: [Option<Exact>; 5],
    end_at_start: Option<Exact>,
    segment_count: usize,
    segments: Vec<Exact>,
    epochs: Vec<(LeaderEpoch, Exact, Exact)>,
    ranges: Vec<(RangeKind, Exact, Exact)>,
    is_abridged: bool,
    finding_count: usize,
    findings: Vec<Value>,
}

impl Drawn {
    fn of(replica: &Replica, findings: &[Finding], is_listed: impl Fn(usize) -> bool) -> Self {
        let Replica { log_start, recovery_point, high_watermark, last_stable, log_end, .. } = *replica;
        let mut counts = [0; RangeKind::CutByElection as usize + 1];
        let ranges = replica.ranges.iter().filter(|(kind, _)| {
            counts[*kind as usize] += 1;
            counts[*kind as usize] <= MOST_DRAWN
        });
        let ranges: Vec<_> = ranges.map(|(kind, range)| (*kind, Exact(range.start), Exact(range.end))).collect();
        let epochs =
            latest(&replica.epochs).iter().map(|it| (it.epoch, Exact(it.offsets.start), Exact(it.offsets.end)));
        let finding = |rank: &usize| drawn_finding(&findings[*rank], rank + 1, is_listed(rank + 1));
        Self {
            node: replica.node,
            path: inert(&replica.path.shown()).into_owned(),
            directory: match replica.kind {
                None => Some("no directory"),
                Some(PartitionDirKind::Live) => None,
                Some(PartitionDirKind::Stray) => Some("-stray directory"),
                Some(PartitionDirKind::Delete) => Some("-delete directory"),
                Some(PartitionDirKind::Future) => Some("-future directory"),
            },
            condition: replica.condition as usize,
            role: replica.role,
            electable: replica.electable,
            size: replica.size_bytes.map(words::size),
            offsets: [replica.offsets.start, replica.offsets.end].map(Exact),
            points: [log_start, recovery_point, high_watermark, last_stable, log_end].map(|it| it.map(Exact)),
            end_at_start: replica.end_at_start.map(Exact),
            segment_count: replica.segments.len(),
            segments: latest(&replica.segments).iter().copied().map(Exact).collect(),
            epochs: epochs.collect(),
            is_abridged: ranges.len() < replica.ranges.len()
                || replica.segments.len().max(replica.epochs.len()) > MOST_DRAWN,
            ranges,
            finding_count: replica.findings.len(),
            findings: replica.findings.iter().take(MOST_FINDINGS).map(finding).collect(),
        }
    }
}

fn latest<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(MOST_DRAWN)..]
}

fn drawn_finding(finding: &Finding, number: usize, is_listed: bool) -> Value {
    // One about a segment's file, and no offsets, stands at its base offset.
    let base_offset = || finding.path.file_stem()?.to_str()?.parse::<Offset>().ok();
    let offsets = finding.offsets.as_ref().map(|it| [it.start, it.end]).or_else(|| Some([base_offset()?; 2]));
    json!({
        "number": number,
        "isListed": is_listed,
        "code": finding.code(),
        "severity": finding.severity,
        "message": inert(&finding.message),
        "nextStart": finding.consequence.as_ref().map(|it| inert(&next_start(it)).into_owned()),
        "offsets": offsets.map(|ends| ends.map(Exact)),
    })
}
