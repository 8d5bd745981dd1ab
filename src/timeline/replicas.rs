//! Partition directories that do not fit the metadata: those no longer served, and those from before it.

use std::collections::HashMap;

use super::event::{AheadOfMetadata, Clock, Event, Kind, Proof, Span};
use super::node::modified;
use crate::facts::metadata_at_start::Standing;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::format::names::{Part, PartitionDirKind};
use crate::format::uuid::Uuid;
use crate::store::Store;

/// A producer may give a record its time somewhat before the topic is created for it.
const CREATION_TOLERANCE_MS: i64 = 60_000;

/// Each event waits, with its topic id, until the metadata logs have told when that topic came and went.
#[derive(Default)]
pub struct Mismatches(Vec<(Option<Uuid>, Event)>);

impl Mismatches {
    pub fn add_node(&mut self, store: &Store, node: &NodeFacts) {
        let (id, at_start) = (node.given.id(), &node.metadata_at_start);
        let is_final = at_start.standing_of_partitions == Standing::Final && !at_start.is_empty;
        let ahead = at_start.epochs_ahead.iter().filter(|_| is_final);
        let epochs: HashMap<_, _> = ahead.map(|it| (it.partition, (it.in_batch, it.in_metadata))).collect();
        let producer_id = at_start.producer_id_ahead.filter(|_| is_final).map(|ahead| ahead.id);
        for (number, facts) in node.partitions.iter().enumerate().filter(|(_, it)| !it.name().is_metadata_log()) {
            let event = match unserved(store, id, facts) {
                None if producer_id.is_some() || !epochs.is_empty() => {
                    let (records, epochs) = (records(facts), epochs.get(&number).copied());
                    written(facts, AheadOfMetadata { node: id, records, epochs, producer_id, created: None })
                }
                event => event,
            };
            self.0.extend(event.map(|event| (facts.scan.known_topic_id(), event.about(&facts.name().partition))));
        }
    }

    /// `history` has the events of the metadata logs.
    pub fn finish(self, history: &[Event]) -> Vec<Event> {
        let (mut creations, mut deletions) = (HashMap::new(), HashMap::new());
        for event in history {
            match &event.kind {
                Kind::TopicCreated(topic) => drop(creations.insert(topic.id, event)),
                Kind::TopicDeleted(topic) => drop(deletions.insert(topic.id, event)),
                _ => {}
            }
        }
        let place = |(id, mut event): (Option<Uuid>, Event)| {
            match &mut event.kind {
                Kind::Unserved { is_stray, is_deleted, .. } => {
                    if let Some(deletion) = id.and_then(|id| deletions.get(&id)) {
                        *is_deleted = true;
                        // A node that was down renames it to `-stray` at its next start.
                        if !*is_stray {
                            (event.span, event.order) = (deletion.span, deletion.order);
                        }
                    }
                }
                Kind::AheadOfMetadata(ahead) => {
                    let created = id.and_then(|id| creations.get(&id)?.span).map(|span| span.start);
                    let first = event.span.map(|span| span.start + CREATION_TOLERANCE_MS);
                    ahead.created = created.filter(|created| first.is_some_and(|first| first < *created));
                    if ahead.created.is_none() {
                        ahead.epochs?;
                        event.span.iter_mut().for_each(|span| (span.start, event.order) = (span.end, span.end));
                    }
                }
                _ => {}
            }
            Some(event)
        };
        self.0.into_iter().filter_map(place).collect()
    }
}

/// A rename leaves no time that a copy would keep. But the broker opens a log's active index just before it.
fn unserved(store: &Store, node: Option<i32>, facts: &PartitionFacts) -> Option<Event> {
    let is_deleted = facts.assignment.known().is_some_and(|assignment| assignment.topic_was_deleted);
    let is_stray = facts.name().kind == PartitionDirKind::Stray;
    if !is_stray && !is_deleted && facts.name().kind != PartitionDirKind::Delete {
        return None;
    }
    let active = facts.scan.segments.last();
    let time = active.and_then(|it| modified(store, &facts.path_of(it, Part::OffsetIndex)).max(it.modified));
    let kind = Kind::Unserved { node, records: records(facts), is_stray, is_deleted };
    Some(Event::new(kind, time.map(|time| Span::at(time, Clock::File)), Proof::file(facts.path())))
}

/// From its first batch to its last segment's latest.
fn written(facts: &PartitionFacts, ahead: AheadOfMetadata) -> Option<Event> {
    let mut segments = facts.scan.segments.iter().filter(|segment| segment.largest_timestamp.is_set());
    let (segment, first) = segments.clone().find_map(|segment| Some((segment, segment.summary.first?)))?;
    let last = segments.next_back()?.largest_timestamp;
    let start = if first.max_timestamp.is_set() { first.max_timestamp } else { segment.largest_timestamp };
    let span = Span::at(start, Clock::Producer).with(Span::at(last, Clock::Producer));
    let proof = Proof { path: facts.path_of(segment, Part::Log).into(), offset: Some(first.base_offset) };
    Some(Event::new(Kind::AheadOfMetadata(Box::new(ahead)), Some(span), proof))
}

fn records(facts: &PartitionFacts) -> u64 {
    facts.scan.records_from(facts.log_start.offset.unwrap_or_default())
}
