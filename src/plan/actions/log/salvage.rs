//! Salvages the last copy of a log: cuts out only the unreadable bytes, and ends each gap so that
//! no offset is issued twice and no transaction changes its outcome.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;

use super::markers::{Event, Events, Evidence, ReplacementMarker};
use super::replace;
use crate::facts::loss::Loss;
use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::checkpoint::epoch_at;
use crate::format::control::Outcome;
use crate::format::names::Part;
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::plan::action::{Action, Reason};
use crate::plan::action::{Grade, Lost, Step};
use crate::scan::log::Log;
use crate::scan::walker::Item;
use crate::state::groups::CommittedOffset;
use crate::store::content::Content;
use crate::words::{self, counted, grouped};

/// What the intact batches tell of one loss.
#[derive(Clone, Default)]
struct Surroundings {
    before: Option<Header>,
    after: Option<Header>,
    /// Those whose sequence jumps across it.
    producers: BTreeSet<i64>,
}

pub fn salvage(evidence: &Evidence, losses: &[Loss], committed: &[CommittedOffset]) -> Result<Action, Reason> {
    let facts = evidence.facts;
    if !facts.knows_batches() && losses.iter().any(|loss| !loss.offsets.is_empty()) {
        return Err("A gap ends with a batch of magic 2, and nothing here shows Kafka 0.11 or later, which can read one. Use --from-replica or --refetch, or export what is intact with `kafsck dump`.".to_owned());
    }
    let (surroundings, events) = read_surroundings(evidence, losses)?;
    let replacement_markers = evidence.replacement_markers(&events, losses)?;
    let mut action = Action::default();
    let mut replacements = Vec::new();
    for (loss, around) in losses.iter().zip(&surroundings) {
        let markers: Vec<_> = replacement_markers.range(loss.offsets.clone()).collect();
        replacements.push(bridge(facts, loss, around, &markers));
        let mut step = describe(evidence, loss, around, committed);
        step.cautions.extend(markers.iter().map(|(offset, replacement_marker)| {
            let outcome = if replacement_marker.marker.outcome == Outcome::Abort { "An abort" } else { "A commit" };
            format!(
                "{outcome} marker at offset {offset} stands in for producer {}'s lost one, on the word of {}.",
                replacement_marker.producer.0, replacement_marker.source
            )
        }));
        action.say(step);
    }
    let revives = "The log is compacted: older values of the lost records' keys, deleted ones too, may return.";
    let others =
        "Other replicas never fetch what this one lacks, or notice that it differs. Rebuild them from this one.";
    let cautions = [facts.may_be_compacted.then_some(revives), (!facts.replicas.is_sole()).then_some(others)];
    action
        .steps
        .iter_mut()
        .take(1)
        .for_each(|first| first.cautions.extend(cautions.into_iter().flatten().map(str::to_owned)));
    replace::losses_without_records(&mut action, evidence.store, facts, losses, replacements)?;
    Ok(action)
}

/// One walk over the intact batches.
fn read_surroundings(evidence: &Evidence, losses: &[Loss]) -> Result<(Vec<Surroundings>, Events), Reason> {
    let mut surroundings = vec![Surroundings::default(); losses.len()];
    let mut events = Events::new();
    let mut latest: HashMap<i64, (Header, usize)> = HashMap::new();
    let (mut passed, mut previous) = (0, None);
    let oldest_snapshot =
        evidence.snapshots.first().filter(|(offset, _)| Some(*offset) <= evidence.facts.scan.first_offset());
    let wrote_before_the_log =
        |id: i64| oldest_snapshot.is_some_and(|(_, entries)| entries.iter().any(|entry| entry.producer_id == id));
    let walked = Log::open(evidence.store, &evidence.facts.scan.partition_dir).walk(Offset::ZERO, |_, walker, item| {
        let Item::Batch(batch) = item else { return ControlFlow::Continue(()) };
        let header = batch.header;
        while losses.get(passed).is_some_and(|loss| loss.offsets.end <= header.base_offset) {
            (surroundings[passed].before, surroundings[passed].after) = (previous, Some(header));
            passed += 1;
        }
        if losses.get(passed).is_some_and(|loss| loss.offsets.contains(&header.last_offset)) {
            return ControlFlow::Continue(());
        }
        previous = Some(header);
        if header.producer_id < 0 {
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
            surroundings[passed - 1].producers.insert(header.producer_id);
        }
        if header.is_transactional() {
            let own = events.entry(header.producer_id).or_default();
            own.extend(
                (crossed_loss || own.last().is_none_or(|last| last.marker.is_some())).then(|| Event::of(&header, None)),
            );
        }
        ControlFlow::Continue(())
    });
    surroundings[passed..].iter_mut().for_each(|around| around.before = previous);
    walked.map(|()| (surroundings, events)).map_err(|error| format!("{error}."))
}

/// The replacement markers, with an empty batch at the end of each gap that is left. An empty batch that spanned
/// offsets would break followers.
fn bridge(
    facts: &PartitionFacts,
    loss: &Loss,
    around: &Surroundings,
    markers: &[(&Offset, &ReplacementMarker)],
) -> Content {
    let epoch = |offset: Offset| {
        let (before, after) =
            (around.before.map(|batch| batch.leader_epoch), around.after.map(|batch| batch.leader_epoch));
        let fits = |epoch: &LeaderEpoch| before <= Some(*epoch) && after.is_none_or(|after| *epoch <= after);
        epoch_at(facts.scan.epoch_entries(), offset).filter(fits).or(before).or(after).unwrap_or(LeaderEpoch::NONE)
    };
    let empty_batch = |gap_start: Offset, end: Offset| {
        if gap_start < end { Header::empty(end - 1, epoch(end - 1)).encode(&[]) } else { Vec::new() }
    };
    let (mut bytes, mut gap_start) = (Vec::new(), loss.offsets.start);
    for (offset, replacement_marker) in markers {
        bytes.extend(empty_batch(gap_start, **offset));
        bytes.extend(replacement_marker.marker.encode_batch(
            **offset,
            epoch(**offset),
            replacement_marker.producer,
            replacement_marker.timestamp,
        ));
        gap_start = **offset + 1;
    }
    bytes.extend(empty_batch(gap_start, loss.offsets.end));
    bytes.into()
}

fn describe(evidence: &Evidence, loss: &Loss, around: &Surroundings, committed: &[CommittedOffset]) -> Step {
    let (facts, size) = (evidence.facts, loss.range.end - loss.range.start);
    let path = facts.path_of(&facts.scan.segments[loss.segment], Part::Log);
    let cut = format!("Cut out {} at position {}", counted(size, "byte"), grouped(loss.range.start));
    if loss.offsets.is_empty() {
        return Step::new(
            Grade::Lossy,
            path,
            format!("{cut}. They may hold records, but none that has an offset of its own."),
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
        .chain(around.producers.iter().copied())
        .filter(|id| *id >= 0)
        .collect();
    let is_behind = |commit: &&CommittedOffset| {
        commit.topic == name.topic && commit.partition == name.partition && commit.offset < loss.offsets.end
    };
    let time = |time: Option<Timestamp>| time.filter(|time| time.is_set());
    let lost = Lost {
        offsets: loss.offsets.clone(),
        after_time: time(around.before.map(|batch| batch.max_timestamp)),
        before_time: time(around.after.map(|batch| batch.max_timestamp)),
        producers: producers.into_iter().collect(),
        groups: committed.iter().filter(is_behind).map(|commit| commit.group.clone()).collect(),
    };
    let description = match size {
        0 => format!("Give up {}, and end the gap with an empty batch.", words::offsets(&lost.offsets)),
        _ => format!("{cut}, and end the gap with an empty batch."),
    };
    Step { lost: Some(lost), ..Step::new(Grade::Lossy, path, description) }
}
