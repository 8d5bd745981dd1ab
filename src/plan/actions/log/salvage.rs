//! Salvages the last copy of a log: cuts out only the unreadable bytes, and ends each gap so that
//! no offset is issued twice and no transaction changes its outcome.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;

use super::gap::{Gap, Replacement};
use super::markers::{Event, Events, Evidence};
use super::{move_batches, open_log, replace};
use crate::facts::loss::Loss;
use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::checkpoint::encode_epochs;
use crate::format::names::{self, CheckpointKind, Part};
use crate::format::{Offset, Timestamp};
use crate::plan::action::{Action, Grade, Lost, Reason, Step};
use crate::plan::actions::segment_files::{remove_segment, splice_log};
use crate::scan::walker::Item;
use crate::state::membership::Memberships;
use crate::store::content::Content;
use crate::words::{self, counted, grouped};

/// The first level of `metadata.version` that only Kafka 4.0 and later can run.
const KAFKA_4_0_METADATA_VERSION: i16 = 22;

/// What the intact batches tell of the losses.
struct Surroundings<'a> {
    gaps: Vec<Gap<'a>>,
    /// For each gap, the producers whose sequence jumps across it.
    producers: Vec<BTreeSet<i64>>,
    events: Events,
    memberships: Memberships,
}

pub fn salvage(evidence: &Evidence, losses: &[Loss]) -> Result<Action, Reason> {
    let facts = evidence.facts;
    if !facts.knows_batches() && losses.iter().any(|loss| !loss.offsets.is_empty()) {
        return Err("A gap ends with a batch of magic 2, and nothing here shows Kafka 0.11 or later, which can read one. Use --from-replica or --refetch, or export what is intact with `kafsck dump`.".to_owned());
    }
    let mut action = move_batches::doubtful_offsets(evidence.coordinators.store, facts)?;
    if !action.is_empty() {
        return Ok(action);
    }
    let Surroundings { mut gaps, producers, events, memberships } = read_surroundings(evidence, losses)?;
    let is_remote_metadata = facts.name().partition.topic == names::REMOTE_METADATA_TOPIC;
    if let Some(rank) = gaps.iter().position(|gap| gap.after.is_none()).filter(|_| is_remote_metadata) {
        return truncate_remote_metadata(evidence, &gaps[rank..]);
    }
    let mut markers = evidence.replacement_markers(events, losses)?;
    for gap in &mut gaps {
        let own = markers.extract_if(gap.loss.offsets.clone(), |_, _| true);
        gap.replacements.extend(own.map(|(offset, marker)| (offset, Replacement::Marker(marker))));
    }
    add_tombstones(evidence, &mut gaps, memberships)?;
    for (gap, producers) in gaps.iter().zip(producers) {
        let mut step = describe(evidence, gap, producers);
        step.cautions.extend(gap.replacements.iter().map(|(offset, replacement)| replacement.sentence(*offset)));
        action.say(step);
    }
    if let Some(first) = action.steps.first_mut() {
        first.cautions.extend(cautions(facts));
    }
    let replacements = gaps.iter().map(|gap| gap.encode(facts).into()).collect();
    replace::losses_without_records(&mut action, evidence.coordinators.store, facts, losses, replacements)?;
    Ok(action)
}

fn cautions(facts: &PartitionFacts) -> impl Iterator<Item = String> {
    let revives = "The log is compacted: older values of the lost records' keys, deleted ones too, may return.";
    let remote = "A remote segment that only the lost records described is no longer served or deleted.";
    let others =
        "Other replicas never fetch what this one lacks, or notice that it differs. Rebuild them from this one.";
    let is_remote_metadata = facts.name().partition.topic == names::REMOTE_METADATA_TOPIC;
    let all = [(facts.may_be_compacted, revives), (is_remote_metadata, remote), (!facts.replicas.is_sole(), others)];
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, caution)| caution.to_owned())
}

/// The records without which a coordinator could not load what is left of its topic.
fn add_tombstones(evidence: &Evidence, gaps: &mut [Gap], memberships: Memberships) -> Result<(), Reason> {
    for (rank, key) in memberships.tombstones {
        let gap = &mut gaps[rank];
        let offset = gap.free_offset().ok_or_else(|| {
            format!(
                "The group coordinator could not load what would be left: the gap at {} has no room for the tombstones that it needs.",
                words::offsets(&gap.loss.offsets)
            )
        })?;
        gap.replacements.insert(offset, Replacement::GroupTombstone(key));
    }
    let (facts, image) = (evidence.facts, evidence.coordinators.node.metadata.image());
    let level = image.known().and_then(|image| image.features.get("metadata.version").copied());
    if facts.name().partition.topic == names::TRANSACTIONS_TOPIC && level < Some(KAFKA_4_0_METADATA_VERSION) {
        let ends_segment = |loss: &Loss| loss.range.end == facts.scan.segments[loss.segment].size_bytes;
        for gap in gaps.iter_mut().filter(|gap| ends_segment(gap.loss) && !gap.loss.offsets.is_empty()) {
            gap.replacements.insert(gap.loss.offsets.end - 1, Replacement::TransactionTombstone);
        }
    }
    Ok(())
}

/// Its consumer waits for a record at the last offset before any remote segment is served, so this log cannot end
/// with an empty batch. Nothing stores its offsets, so they may be issued again. No intact batch follows `gaps[0]`.
fn truncate_remote_metadata(evidence: &Evidence, gaps: &[Gap]) -> Result<Action, Reason> {
    let (facts, first) = (evidence.facts, gaps[0].loss);
    let (directory, segment, end) =
        (&facts.scan.partition_dir, &facts.scan.segments[first.segment], first.offsets.start);
    let description =
        format!("Truncate the log at offset {end}. Tiered storage does not start if it ends with an empty batch.");
    let mut step = Step::new(Grade::Lossy, facts.path_of(segment, Part::Log), description);
    let lost = end..gaps.iter().map(|gap| gap.loss.offsets.end).max().unwrap_or(end);
    let after_time = gaps[0].before.map(|batch| batch.max_timestamp);
    step.lost = (!lost.is_empty()).then(|| Lost { offsets: lost, after_time, ..Lost::default() });
    step.cautions.extend(cautions(facts));
    let mut action = Action::of(step);
    splice_log(
        &mut action,
        evidence.coordinators.store,
        facts,
        segment,
        vec![(first.range.start..segment.size_bytes, Content::default())],
    )?;
    facts.scan.segments[first.segment + 1..].iter().for_each(|later| remove_segment(&mut action, facts, later));
    let snapshots = directory
        .producer_snapshots
        .iter()
        .filter(|offset| **offset > end)
        .map(|offset| (*offset, Part::ProducerSnapshot));
    for (offset, part) in snapshots.chain(directory.orphans.iter().copied().filter(|(offset, _)| *offset >= end)) {
        action.remove(directory.numbered(offset, part));
    }
    let epochs = facts.scan.epoch_entries();
    if epochs.last().is_some_and(|last| last.start_offset > end) {
        action.write(
            facts.path().join(names::EPOCHS),
            encode_epochs(&epochs[..epochs.partition_point(|entry| entry.start_offset <= end)]),
        );
    }
    for kind in [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark] {
        action.lower_entry(facts, kind, end);
    }
    Ok(action)
}

/// One walk over the intact batches.
fn read_surroundings<'a>(evidence: &Evidence, losses: &'a [Loss]) -> Result<Surroundings<'a>, Reason> {
    let mut gaps: Vec<_> =
        losses.iter().map(|loss| Gap { loss, before: None, after: None, replacements: BTreeMap::new() }).collect();
    let (mut producers, mut events, mut memberships) =
        (vec![BTreeSet::new(); losses.len()], Events::new(), Memberships::default());
    let mut latest: HashMap<i64, (Header, usize)> = HashMap::new();
    let (mut passed, mut with_offsets, mut previous) = (0, 0, None);
    let has_groups = evidence.facts.name().partition.topic == names::OFFSETS_TOPIC;
    let oldest_snapshot =
        evidence.snapshots.first().filter(|(offset, _)| Some(*offset) <= evidence.facts.scan.first_offset());
    let wrote_before_the_log =
        |id: i64| oldest_snapshot.is_some_and(|(_, entries)| entries.iter().any(|entry| entry.producer_id == id));
    let walked = open_log(evidence.coordinators.store, evidence.facts).walk(Offset::ZERO, |_, walker, item| {
        let Item::Batch(batch) = item else { return ControlFlow::Continue(()) };
        let header = batch.header;
        while losses.get(passed).is_some_and(|loss| loss.offsets.end <= header.base_offset) {
            (gaps[passed].before, gaps[passed].after) = (previous, Some(header));
            passed += 1;
            if !losses[passed - 1].offsets.is_empty() {
                with_offsets = passed;
            }
        }
        if losses.get(passed).is_some_and(|loss| loss.offsets.contains(&header.last_offset)) {
            return ControlFlow::Continue(());
        }
        previous = Some(header);
        if header.producer_id < 0 {
            if has_groups && !header.is_control() {
                // A batch that does not parse is reported by `--deep`, and is then one of the losses.
                let _ = walker.records(&batch, |record| memberships.replay(&record, with_offsets));
            }
            return ControlFlow::Continue(());
        }
        if header.is_control() {
            let marker = walker.marker(batch.position, &header).ok().flatten();
            events.entry(header.producer_id).or_default().extend(marker.map(|marker| Event::of(&header, Some(marker))));
            return ControlFlow::Continue(());
        }
        let earlier = latest.insert(header.producer_id, (header, passed));
        let crossed_loss = earlier.map_or(passed > 0, |(_, then)| then < passed);
        let expected_sequence = earlier
            .filter(|(earlier, _)| earlier.producer_epoch == header.producer_epoch)
            .map(|(earlier, _)| earlier.last_sequence().wrapping_add(1) & i32::MAX);
        if crossed_loss
            && header.base_sequence > 0
            && (earlier.is_some() || !wrote_before_the_log(header.producer_id))
            && Some(header.base_sequence) != expected_sequence
        {
            producers[passed - 1].insert(header.producer_id);
        }
        if header.is_transactional() {
            let own = events.entry(header.producer_id).or_default();
            own.extend(
                (crossed_loss || own.last().is_none_or(|last| last.marker.is_some())).then(|| Event::of(&header, None)),
            );
        }
        ControlFlow::Continue(())
    });
    gaps[passed..].iter_mut().for_each(|gap| gap.before = previous);
    walked.map(|()| Surroundings { gaps, producers, events, memberships }).map_err(|error| format!("{error}."))
}

fn describe(evidence: &Evidence, gap: &Gap, producers: BTreeSet<i64>) -> Step {
    let (facts, loss) = (evidence.facts, gap.loss);
    let size = loss.range.end - loss.range.start;
    let path = facts.path_of(&facts.scan.segments[loss.segment], Part::Log);
    let cut = format!("Cut out {} at position {}", counted(size, "byte"), grouped(loss.range.start));
    if loss.offsets.is_empty() {
        return Step::new(
            Grade::Lossy,
            path,
            format!("{cut}. They may contain records, but none that has an offset of its own."),
        );
    }
    let name = &facts.name().partition;
    let in_snapshots = evidence
        .snapshots
        .iter()
        .flat_map(|(_, entries)| entries)
        .filter(|entry| loss.offsets.contains(&entry.last_offset))
        .map(|entry| entry.producer_id);
    let producers: BTreeSet<_> = in_snapshots
        .chain(loss.header.map(|header| header.producer_id))
        .chain(producers)
        .filter(|id| *id >= 0)
        .collect();

    let time = |time: Option<Timestamp>| time.filter(|time| time.is_set());
    let lost = Lost {
        offsets: loss.offsets.clone(),
        after_time: time(gap.before.map(|batch| batch.max_timestamp)),
        before_time: time(gap.after.map(|batch| batch.max_timestamp)),
        producers: producers.into_iter().collect(),
        groups: evidence.coordinators.groups_behind(name, loss.offsets.end),
        other_brokers: Vec::new(),
    };
    let description = match size {
        0 => format!("Give up {}, and end the gap with an empty batch.", words::offsets(&lost.offsets)),
        _ => format!("{cut}, and end the gap with an empty batch."),
    };
    Step { lost: Some(lost), ..Step::new(Grade::Lossy, path, description) }
}
