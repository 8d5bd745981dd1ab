//! The words for what keeps retention or compaction from freeing space.

use crate::format::names::PartitionDirKind;
use crate::inspect::cleanup::Obstacle;
use crate::words::{self, counted};

/// Its code, what is the case, and what follows from it or can be done.
pub fn describe(obstacle: &Obstacle) -> (&'static str, [String; 2]) {
    let percent = |ratio: f64| format!("{:.0}%", ratio * 100.0);
    let (code, fact, advice) = match *obstacle {
        Obstacle::Leftover(kind) => {
            let (fact, advice) = match kind {
                PartitionDirKind::Delete => ("The partition was deleted.", "A running broker removes the directory."),
                PartitionDirKind::Future => {
                    ("The partition is being moved to this log directory.", "It takes twice the space until that ends.")
                }
                _ => ("The broker does not serve this directory.", "No retention applies to it. See `kafsck check`."),
            };
            ("leftover-directory", fact.to_owned(), advice)
        }
        Obstacle::LeftoverFiles => (
            "leftover-files",
            "It has .deleted, .cleaned or .swap files.".to_owned(),
            "The broker removes them, or puts them in place, when it next starts.",
        ),
        Obstacle::UnlimitedRetention => (
            "unlimited-retention",
            "Its retention time is unlimited, and the metadata sets no retention.bytes.".to_owned(),
            "No segment ever expires.",
        ),
        Obstacle::FutureTimestamp { segment, largest } => (
            "future-timestamp",
            format!("Segment {segment} has a timestamp in the future, {}.", words::time(largest)),
            "Until then it is not old enough to go, and later segments wait for it.",
        ),
        Obstacle::NewerSegmentFirst { segment, largest } => (
            "newer-segment-first",
            format!("Segment {segment} has not expired: it has a record of {}.", words::time(largest)),
            "Later segments have expired, but retention deletes only from the start.",
        ),
        Obstacle::SegmentOutlastsRetention { segment, first } => (
            "segment-outlasts-retention",
            format!("Segment {segment} begins at {}, but has newer records.", words::time(first)),
            "A segment expires with its newest record. Lower segment.ms to roll sooner.",
        ),
        Obstacle::HighWatermark(offset) => (
            "high-watermark",
            format!("Segments have expired, but the high watermark is only {offset}."),
            "Retention deletes nothing above it. Check the partition's ISR.",
        ),
        Obstacle::RetentionOverdue { is_tiered } => (
            "retention-overdue",
            "Segments expired over an hour before the broker's last write.".to_owned(),
            match is_tiered {
                true => "They stay until they are copied to remote storage. Check the copying.",
                false => "Retention had not run since then, or since retention.ms was lowered.",
            },
        ),
        Obstacle::BelowLogStart { offsets } => (
            "below-log-start",
            format!("The first segment has {} below the log start offset.", counted(offsets, "offset")),
            "DeleteRecords frees a segment only when all of its records are deleted.",
        ),
        Obstacle::OpenTransaction { producer_id, first_offset } => (
            "open-transaction",
            format!("Producer {producer_id} has a transaction open from offset {first_offset}."),
            "The cleaner stops there. `kafsck transactions` tells whether it is hanging.",
        ),
        Obstacle::CompactionLag { lag_ms } => (
            "compaction-lag",
            format!("min.compaction.lag.ms is {}.", words::rough_duration(lag_ms)),
            "The cleaner stops at the first segment that has a newer record.",
        ),
        Obstacle::ActiveSegment => (
            "active-segment",
            "Most of the log is in the active segment, which is never compacted.".to_owned(),
            "It rolls at the first write after segment.ms, or at segment.bytes.",
        ),
        Obstacle::BelowDirtyRatio { ratio, least } => {
            let least = least.map_or("by default 50%".to_owned(), percent);
            (
                "below-dirty-ratio",
                format!("The dirty ratio is {}, and min.cleanable.dirty.ratio is {least}.", percent(ratio)),
                "The cleaner waits until it is higher, or for max.compaction.lag.ms.",
            )
        }
        Obstacle::CleanerBehind { ratio } => (
            "cleaner-behind",
            format!("The dirty ratio is {}, so the log was due to be compacted.", percent(ratio)),
            "The cleaner was busy, disabled or dead, or had marked the log uncleanable.",
        ),
    };
    (code, [fact, advice.to_owned()])
}
