//! A file beyond the log end may be the only sign that records are gone. The step that changes it says so.

use super::context::Shared;
use crate::facts::loss::{TailSign, UnflushedTail};
use crate::facts::partition::PartitionFacts;
use crate::format::names::{CheckpointKind, Part};
use crate::plan::action::Step;

pub fn state(facts: &PartitionFacts, sign: TailSign, shared: &Shared) -> Option<Step> {
    let is_proven = shared.proven_tails.contains(facts.path());
    let offsets = match facts.losses.tail_shown_by(sign) {
        Some(tail) => tail.offsets.clone(),
        // Beside a false clean shutdown file, the steps so far may have removed every sign of the crash.
        None if is_proven && facts.shutdown.was_closed() => {
            let past_end = match sign {
                TailSign::HighWatermark => facts.entry(CheckpointKind::HighWatermark),
                TailSign::ProducerSnapshot => facts.scan.producer_state.newest_snapshot(),
            };
            Some(facts.scan.end_offset()?..past_end?).filter(|offsets| !offsets.is_empty())?
        }
        None => return None,
    };
    let step = match sign {
        TailSign::HighWatermark => Step::safe(
            facts.checkpoint_path(CheckpointKind::HighWatermark),
            format!("Lower the high watermark of {} to the log end, {}.", facts.name().partition, offsets.start),
        ),
        TailSign::ProducerSnapshot => Step::safe(
            facts.scan.partition_dir.numbered(offsets.end, Part::ProducerSnapshot),
            format!("Remove it, since the log ends at {}.", offsets.start),
        ),
    };
    let tail = UnflushedTail { offsets: offsets.clone(), sign, is_proven };
    Some(step.losing(offsets).caution(format!("{} {}", tail.sentence(), facts.replicas.sentence())))
}
