//! Each partition's offsets from its tail alone, and what is wrong between them.

use std::sync::OnceLock;

use super::catalogue::Code;
use super::cluster::Cluster;
use super::finding::Finding;
use super::report::{Report, Row};
use super::survey::Options;
use super::{command_paths, rules};
use crate::format::Offset;
use crate::format::names::{self, CheckpointKind};
use crate::scan::damage::Cause;
use crate::scan::directory::LogDirScan;
use crate::scan::discover::PartitionPath;
use crate::scan::given::Node;
use crate::scan::node::each_partition_dir;
use crate::scan::tail::{Tail, WithoutSnapshot};
use crate::store::Store;

pub fn offsets(store: &Store, nodes: &[Node], options: &Options) -> Report {
    Report::join(nodes.iter().map(|node| {
        let directories: Vec<_> = node.dirs.iter().map(|dir| LogDirScan::read(store, dir)).collect();
        // Only tiering needs the metadata, and few partitions raise that question.
        let cluster = OnceLock::new();
        let is_tiered = |topic: &str| cluster.get_or_init(|| Cluster::read(store, node)).is_tiered(topic);
        let tails = each_partition_dir(&directories, |_, partition_dir| {
            options
                .covers(partition_dir)
                .then(|| (partition_dir.clone(), Tail::read(store, partition_dir, WithoutSnapshot::LeaveUnknown)))
        });
        let mut report = Report::join([]);
        for (directory, tails) in directories.iter().zip(tails) {
            report.findings.extend(rules::checkpoints::check_files_of(directory));
            for (partition_dir, tail) in tails {
                let row = row(directory, &partition_dir, tail.as_ref().ok(), is_tiered);
                let findings = match &tail {
                    Ok(tail) => anomalies(directory, tail, &row),
                    Err(error) => vec![Finding::new(Code::FileUnreadable, &partition_dir.path, format!("{error}."))],
                };
                report.findings.extend(
                    findings
                        .into_iter()
                        .map(|finding| Finding { partition_dir: Some(partition_dir.path.clone()), ..finding }),
                );
                report.partitions.push(row);
            }
        }
        let remedy = format!("`kafsck check {}` reads everything, and tells more", command_paths(node));
        report.findings.iter_mut().for_each(|finding| finding.remedy = remedy.clone());
        report
    }))
}

fn row(
    directory: &LogDirScan,
    partition_dir: &PartitionPath,
    tail: Option<&Tail>,
    is_tiered: impl Fn(&str) -> Option<bool>,
) -> Row {
    let name = &partition_dir.name;
    let first_segment = tail.and_then(|tail| tail.partition_dir.segments.first()).map(|first| first.base_offset);
    let could_be_tiered =
        name.is_checkpointed() && directory.dir.has(names::REMOTE_INDEX_CACHE) && first_segment > Some(Offset::ZERO);
    let is_tiered = could_be_tiered
        && is_tiered(&name.partition.topic).unwrap_or(directory.stored(CheckpointKind::LogStart, name).is_some());
    let (log_start_offset, log_end_offset) =
        (directory.log_start_offset(name, first_segment, is_tiered), tail.and_then(|tail| tail.end_offset));
    let last_stable_offset = match tail.and_then(|tail| tail.open.as_deref()) {
        _ if log_start_offset == log_end_offset => log_end_offset,
        Some([oldest, ..]) => log_start_offset.max(Some(oldest.first_offset)),
        Some([]) => log_end_offset,
        None => None,
    };
    Row {
        path: partition_dir.path.clone(),
        topic: name.partition.topic.clone(),
        partition: name.partition.partition,
        log_start_offset,
        cleaner_offset: directory.stored(CheckpointKind::Cleaner, name),
        recovery_point: directory.stored(CheckpointKind::RecoveryPoint, name),
        high_watermark: directory.stored(CheckpointKind::HighWatermark, name),
        last_stable_offset,
        log_end_offset,
        batches: None,
        records: None,
        size_bytes: tail.map_or(0, |tail| tail.size_bytes),
    }
}

fn anomalies(directory: &LogDirScan, tail: &Tail, row: &Row) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some((path, damage)) = &tail.damage {
        let is_torn = damage.resumes_at.is_none()
            && !directory.has_clean_shutdown_file()
            && row.recovery_point <= damage.expected_offset;
        let code = match damage.cause {
            Cause::Unread(_) => Code::FileUnreadable,
            _ if is_torn => Code::TornTail,
            _ => Code::BatchUnreadable,
        };
        findings.extend(
            (!is_torn || !directory.is_live)
                .then(|| Finding::new(code, path, format!("{damage}.")).at(damage.range.start)),
        );
    }
    let Some(end) = row.log_end_offset.filter(|_| findings.is_empty()) else { return findings };
    let beyond =
        |kind: &CheckpointKind| directory.stored(*kind, &tail.partition_dir.name).filter(|offset| *offset > end);
    let tail_is_lost =
        [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark].iter().all(|kind| beyond(kind).is_some());
    for (kind, offset) in CheckpointKind::ALL.iter().filter_map(|kind| Some((kind, beyond(kind)?))) {
        let code = match kind {
            CheckpointKind::LogStart => Code::LogStartBeyondEnd,
            CheckpointKind::RecoveryPoint if tail_is_lost => Code::TailLost,
            CheckpointKind::HighWatermark if tail_is_lost => continue,
            _ => Code::CheckpointBeyondEnd,
        };
        let message = format!("Its {} is {offset}, beyond the log end, {end}.", kind.noun());
        findings.push(Finding::new(code, &row.path, message).related([directory.dir.path.join(kind.file_name())]));
    }
    findings
}
