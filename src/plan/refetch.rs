//! Cuts a follower back to its first loss, so that it fetches the rest from the leader.

use super::derived::{create_segment, remove_segment, splice_log};
use super::draft::{Edits, Reason};
use super::loss::Loss;
use super::{Action, Grade};
use crate::check::cluster::Replicas;
use crate::check::subject::PartitionFacts;
use crate::format::checkpoint::encode_epochs;
use crate::format::names::{self, CheckpointKind, Part};
use crate::store::Store;
use crate::store::content::Content;
use crate::words::{self, shell_word};

/// Without `first_loss`, the log's head is gone, and all of it is refetched.
pub fn refetch(store: &Store, facts: &PartitionFacts, first_loss: Option<&Loss>) -> Result<Edits, Reason> {
    let (scan, name) = (facts.scan, &facts.name().partition);
    if facts.replicas() == Replicas::Sole {
        return Err("--refetch has nothing to fetch from.".to_owned());
    }
    if facts.lacks_metadata() {
        return Err(
            "--refetch needs all of the node's directories, whose metadata log tells whether there are other replicas."
                .to_owned(),
        );
    }
    let log_start = facts.log_start_offset().max(scan.first_offset()).unwrap_or_default();
    // A partial refetch can miss a tombstone that the leader has cleaned, and so revive its key.
    let cut = first_loss.filter(|loss| !facts.may_be_compacted() && loss.offsets.start > log_start);
    let head = facts.entry(CheckpointKind::LogStart).unwrap_or_default();
    let end = cut.map_or(if first_loss.is_some() { log_start } else { head }, |loss| loss.offsets.start);

    let mut edits = Edits::default();
    let is_dropped = |base_offset| cut.is_none_or(|loss| base_offset > loss.segment.files.base_offset);
    scan.segments
        .iter()
        .filter(|segment| is_dropped(segment.files.base_offset))
        .for_each(|segment| remove_segment(&mut edits, facts, segment));
    scan.partition_dir
        .orphans
        .iter()
        .for_each(|(offset, part)| edits.remove(scan.partition_dir.numbered(*offset, *part)));
    let stale_snapshots = scan.partition_dir.producer_snapshots.iter().filter(|offset| cut.is_none() || **offset > end);
    stale_snapshots.for_each(|offset| edits.remove(scan.partition_dir.numbered(*offset, Part::ProducerSnapshot)));
    match cut {
        Some(loss) => splice_log(
            &mut edits,
            store,
            facts,
            loss.segment,
            vec![(loss.range.start..loss.segment.size_bytes, Content::default())],
        )?,
        None => create_segment(&mut edits, store, facts, end, Content::default()),
    }
    if !scan.epoch_entries().is_empty() {
        let kept = scan
            .epoch_entries()
            .iter()
            .filter(|entry| entry.start_offset < end && (cut.is_some() || facts.is_tiered()));
        edits.write(scan.partition_dir.path.join(names::EPOCHS), encode_epochs(&kept.copied().collect::<Vec<_>>()));
    }
    for kind in [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark] {
        edits.lower_entry(facts, kind, end);
    }
    if facts.entry(CheckpointKind::Cleaner).is_some() {
        edits.set_entry(facts.checkpoint_path(CheckpointKind::Cleaner), name, None);
    }

    let description = match cut {
        Some(_) => format!("Cut the log at offset {end}, so that the broker fetches the rest from the leader."),
        None if facts.may_be_compacted() => {
            "Empty the log, so that the broker fetches it whole. Part of a compacted log could revive deleted keys."
                .to_owned()
        }
        None => "Empty the log, so that the broker fetches it whole.".to_owned(),
    };
    let given_up = scan
        .end_offset()
        .filter(|old_end| *old_end > end)
        .map(|old_end| format!("This copy gives up {}, intact records included.", words::offsets(&(end..old_end))));
    let caution = format!(
        "{} Go on only if another broker leads {name} now: `kafka-topics.sh --bootstrap-server \"$BROKER\" --describe --topic {}`",
        facts.replicas().sentence(),
        shell_word(&name.topic)
    );
    edits.say(Action::new(Grade::Refetch, &scan.partition_dir.path, description).caution(given_up).caution(caution));
    Ok(edits)
}
