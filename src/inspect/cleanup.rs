//! Why retention or compaction has not freed a partition's space.

use crate::facts::metadata::Metadata;
use crate::facts::partition::PartitionFacts;
use crate::format::names::{CheckpointKind, PartitionDirKind};
use crate::format::{Offset, Timestamp};
use crate::scan::damage::Cause;
use crate::scan::segment::{ANCIENT, Segment};

/// More than clocks differ by, and than retention takes to run, which is every five minutes by default.
const TOLERANCE_MS: i64 = 3_600_000;
/// The least `segment.bytes` of Kafka 4. A smaller active segment is not worth rolling.
const SMALLEST_SEGMENT_BYTES: u64 = 1 << 20;
/// Kafka's default for `min.cleanable.dirty.ratio`.
const DEFAULT_DIRTY_RATIO: f64 = 0.5;

#[derive(Clone, Debug, Default)]
pub struct Cleanup {
    /// The last time at which the broker is known to have written. Ages count up to it, not up to now.
    pub as_of: Option<Timestamp>,
    /// These three are `None` where the metadata log does not set them. The broker's own settings then do.
    pub policy: Option<String>,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<i64>,
    /// Of a compacted log whose cleaner offset is known: the bytes from there on, and all of its bytes.
    pub uncleaned: Option<(u64, u64)>,
    /// Each with the bytes that it keeps from being deleted or cleaned. They can overlap.
    pub obstacles: Vec<(Obstacle, u64)>,
}

/// A `segment` is given by its base offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// A `-delete`, `-stray` or `-future` directory.
    Leftover(PartitionDirKind),
    /// Files that end in `.deleted`, `.cleaned` or `.swap`.
    LeftoverFiles,
    UnlimitedRetention,
    FutureTimestamp {
        segment: Offset,
        largest: Timestamp,
    },
    /// Segments have expired, but come after one that has not.
    NewerSegmentFirst {
        segment: Offset,
        largest: Timestamp,
    },
    /// The first segment has records of more than twice the retention time, and one that has not expired.
    SegmentOutlastsRetention {
        segment: Offset,
        first: Timestamp,
    },
    /// Expired segments reach above it.
    HighWatermark(Offset),
    /// Segments expired over an hour before the last write.
    RetentionOverdue {
        is_tiered: bool,
    },
    /// The first segment is kept for the records above the log start offset.
    BelowLogStart {
        offsets: i64,
    },
    OpenTransaction {
        producer_id: i64,
        first_offset: Offset,
    },
    CompactionLag {
        lag_ms: i64,
    },
    /// Most of a compacted log is in the active segment.
    ActiveSegment,
    BelowDirtyRatio {
        ratio: f64,
        least: Option<f64>,
    },
    CleanerBehind {
        ratio: f64,
    },
}

impl Cleanup {
    pub fn of(facts: &PartitionFacts, metadata: &Metadata) -> Self {
        let log = Log { facts, metadata, segments: &facts.scan.segments };
        // No record was appended after its file last changed.
        let modified =
            log.segments.iter().filter_map(|segment| segment.modified).max().filter(|time| *time >= ANCIENT.end);
        let mut cleanup = Self {
            as_of: metadata.replay.as_ref().and_then(|replay| replay.timestamp).or(modified),
            policy: log.setting("cleanup.policy", "log.cleanup.policy"),
            retention_ms: log.setting("retention.ms", "log.retention.ms"),
            retention_bytes: log.setting("retention.bytes", "log.retention.bytes"),
            ..Self::default()
        };
        if facts.name().kind != PartitionDirKind::Live {
            cleanup.add(Obstacle::Leftover(facts.name().kind), log.segments);
        } else if !facts.name().is_metadata_log() && !facts.is_one_file() {
            let compacts = cleanup.policy.as_ref().map_or(facts.may_be_compacted, |policy| policy.contains("compact"));
            if cleanup.policy.as_ref().map_or(!compacts, |policy| policy.contains("delete")) {
                cleanup.follow_retention(&log);
            }
            if compacts {
                cleanup.follow_cleaner(&log);
            }
            if let Some((first, start)) = log.segments.first().zip(facts.log_start.offset)
                && (first.files.base_offset + 1..first.end_offset()).contains(&start)
            {
                cleanup.add(Obstacle::BelowLogStart { offsets: start - first.files.base_offset }, &log.segments[..1]);
            }
        }
        cleanup
    }

    fn add(&mut self, obstacle: Obstacle, segments: &[Segment]) {
        self.obstacles.extend(Some((obstacle, bytes_of(segments))).filter(|(_, bytes)| *bytes > 0));
    }

    /// Retention deletes from the first segment on, and stops at one that has not expired or is above the high watermark.
    fn follow_retention(&mut self, log: &Log) {
        let (facts, segments) = (log.facts, log.segments);
        let local = log.setting::<i64>("local.retention.ms", "log.local.retention.ms");
        // -2 stands for `retention.ms`.
        let retention_ms = local.filter(|time| facts.is_tiered() && *time != -2).or(self.retention_ms);
        if retention_ms.map_or(!facts.config.expires, |time| time < 0) {
            if self.retention_bytes.is_none_or(|bytes| bytes < 0) {
                self.add(Obstacle::UnlimitedRetention, segments);
            }
            return;
        }
        let Some(as_of) = self.as_of else { return };
        let future = self.add_future_timestamp(segments, as_of);
        let Some(retention_ms) = retention_ms else { return };
        let is_expired = |segment: &Segment| as_of - largest_timestamp(segment) > retention_ms;
        let (expired, kept) = segments.split_at(segments.iter().take_while(|segment| is_expired(segment)).count());
        let is_overdue = |segment: &&Segment| as_of - TOLERANCE_MS - largest_timestamp(segment) > retention_ms;
        let overdue = &expired[..expired.iter().take_while(is_overdue).count()];
        match facts.entry(CheckpointKind::HighWatermark) {
            Some(offset) if overdue.first().is_some_and(|first| first.end_offset() > offset) => {
                self.add(Obstacle::HighWatermark(offset), overdue)
            }
            _ => self.add(Obstacle::RetentionOverdue { is_tiered: facts.is_tiered() }, overdue),
        }
        let Some(first) = kept.first().filter(|_| future != Some(expired.len())) else { return };
        let (segment, largest) = (first.files.base_offset, largest_timestamp(first));
        let waiting: u64 = kept.iter().filter(|segment| is_expired(segment)).map(used_bytes).sum();
        let oldest = first.summary.first.map(|batch| batch.max_timestamp).filter(|time| time.is_set());
        if waiting > 0 {
            self.obstacles.push((Obstacle::NewerSegmentFirst { segment, largest }, waiting));
        } else if let Some(first) = oldest.filter(|oldest| (as_of - *oldest) / 2 > retention_ms) {
            self.add(Obstacle::SegmentOutlastsRetention { segment, first }, &kept[..1]);
        }
    }

    /// Gives the number of the first segment that has one.
    fn add_future_timestamp(&mut self, segments: &[Segment], as_of: Timestamp) -> Option<usize> {
        // The node's metadata may be behind its logs, so the file's own time must agree.
        let is_future =
            |segment: &Segment| segment.largest_timestamp > as_of.max(segment.modified.unwrap_or(as_of)) + TOLERANCE_MS;
        let number = segments.iter().position(is_future)?;
        let (segment, largest) = (segments[number].files.base_offset, segments[number].largest_timestamp);
        if !self.obstacles.iter().any(|(obstacle, _)| matches!(obstacle, Obstacle::FutureTimestamp { .. })) {
            self.add(Obstacle::FutureTimestamp { segment, largest }, &segments[number..]);
        }
        Some(number)
    }

    /// The cleaner stops before the active segment, the last stable offset, and a segment within the compaction lag. It
    /// starts only once enough of what it can clean is dirty.
    fn follow_cleaner(&mut self, log: &Log) {
        let (facts, segments) = (log.facts, log.segments);
        let Some(active) = segments.len().checked_sub(1) else { return };
        let has_checkpoint =
            facts.log_dir.checkpoint(CheckpointKind::Cleaner).get().is_some_and(|it| it.rejection.is_none());
        let first_dirty =
            facts.entry(CheckpointKind::Cleaner).filter(|offset| *offset <= segments[active].end_offset());
        let first_above = |offset: Offset| segments[..active].iter().take_while(|it| it.end_offset() <= offset).count();
        let dirty = first_above(first_dirty.unwrap_or_default());
        let mut uncleanable = active;
        if let Some([oldest, ..]) = facts.open_transactions().known() {
            uncleanable = first_above(oldest.first_offset).max(dirty);
            let (producer_id, first_offset) = (oldest.producer_id, oldest.first_offset);
            self.add(Obstacle::OpenTransaction { producer_id, first_offset }, &segments[uncleanable..active]);
        }
        let lag_ms = log.setting::<i64>("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms");
        if let Some((lag_ms, as_of)) = lag_ms.filter(|lag_ms| *lag_ms > 0).zip(self.as_of) {
            let is_old = |segment: &&Segment| largest_timestamp(segment) <= as_of - lag_ms;
            let young = dirty + segments[dirty..active].iter().take_while(is_old).count();
            if self.add_future_timestamp(&segments[young..active], as_of) != Some(0) {
                self.add(Obstacle::CompactionLag { lag_ms }, &segments[young..active]);
            }
            uncleanable = uncleanable.min(young);
        }
        if bytes_of(&segments[active..]) > bytes_of(&segments[..active]).max(SMALLEST_SEGMENT_BYTES) {
            self.add(Obstacle::ActiveSegment, &segments[active..]);
        }
        if has_checkpoint {
            self.uncleaned = Some((bytes_of(&segments[dirty..]), bytes_of(segments)));
            let cleanable = &segments[dirty..uncleanable];
            let ratio = bytes_of(cleanable) as f64 / bytes_of(&segments[..uncleanable]).max(1) as f64;
            let least = log.setting("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio");
            match ratio > least.unwrap_or(DEFAULT_DIRTY_RATIO) {
                true => self.add(Obstacle::CleanerBehind { ratio }, cleanable),
                false => self.add(Obstacle::BelowDirtyRatio { ratio, least }, cleanable),
            }
        }
    }
}

struct Log<'a> {
    facts: &'a PartitionFacts,
    metadata: &'a Metadata,
    segments: &'a [Segment],
}

impl Log<'_> {
    fn setting<T: std::str::FromStr>(&self, topic_key: &str, broker_key: &str) -> Option<T> {
        let image = self.metadata.image().known().copied().filter(|_| self.facts.config.is_known())?;
        let topic = &self.facts.name().partition.topic;
        image.setting(topic, self.metadata.node_id?, topic_key, broker_key)?.trim().parse().ok()
    }
}

/// As retention has it. Without a timestamp, the file's time counts.
fn largest_timestamp(segment: &Segment) -> Timestamp {
    Some(segment.largest_timestamp).filter(|time| time.is_set()).or(segment.modified).unwrap_or(Timestamp::MAX)
}

/// Without preallocated space.
fn used_bytes(segment: &Segment) -> u64 {
    let zeros = segment.final_damage().filter(|damage| damage.cause == Cause::Zeros);
    zeros.map_or(segment.size_bytes, |zeros| zeros.range.start)
}

fn bytes_of(segments: &[Segment]) -> u64 {
    segments.iter().map(used_bytes).sum()
}
