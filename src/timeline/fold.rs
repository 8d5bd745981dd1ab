//! Groups events into lines: a broker's event with the partition changes that it caused, and bursts of one kind.

use std::collections::{HashMap, HashSet};

use super::event::{Event, Kind, Owner};

/// Events of one kind are a burst while they follow each other this closely.
const BURST_MS: i64 = 5000;
/// Events that each matter are grouped only if there are more than this.
const MOST_LISTED: usize = 8;

/// How events of one kind are grouped.
struct Rule {
    longest_gap_ms: i64,
    fewest: usize,
}

/// In the order of their first events. Within a line, the cause comes first.
pub fn fold(events: &[Event]) -> Vec<Vec<&Event>> {
    let (groups, sizes) = group(events);
    let (mut lines, mut line_of) = (Vec::<Vec<_>>::new(), HashMap::new());
    for (event, group) in events.iter().zip(groups) {
        let is_listed = rule(event).is_some_and(|rule| sizes[group] < rule.fewest);
        let line = if is_listed { lines.len() } else { *line_of.entry(group).or_insert(lines.len()) };
        match lines.get_mut(line) {
            Some(line) => line.push(event),
            None => lines.push(vec![event]),
        }
    }
    lines.iter_mut().for_each(|line| line.sort_by_key(|event| event.cause.is_some()));
    lines
}

/// The number of each event's group, which is that of its first event, and the size of each group.
fn group(events: &[Event]) -> (Vec<usize>, Vec<usize>) {
    let causes: HashSet<_> = events.iter().filter_map(|event| event.cause).collect();
    let (mut groups, mut sizes) = (Vec::with_capacity(events.len()), vec![0; events.len()]);
    let mut by_cause = HashMap::new();
    // The latest event of each burst.
    let (mut in_metadata, mut in_data) = (HashMap::<_, usize>::new(), HashMap::new());
    for (number, event) in events.iter().enumerate() {
        let cause = event.cause.or(event.id().filter(|id| causes.contains(id)));
        let node = event.kind.node().filter(|_| matches!(event.kind, Kind::Loss(_) | Kind::Diverged(_)));
        let key = (event.kind.word(), node);
        let bursts = if ends_with_brokers_events(event) { &mut in_metadata } else { &mut in_data };
        let previous = bursts.get(&key).copied().filter(|previous| continues(&events[*previous], event));
        // What follows a broker's event must not be told before it.
        if matches!(event.kind, Kind::Broker { .. } | Kind::QuorumElection(_)) {
            bursts.clear();
        } else if let Some(undone) = undone_by(&event.kind) {
            bursts.remove(&(undone, None));
        }
        let group = match cause {
            Some(cause) => *by_cause.entry(cause).or_insert(number),
            None => {
                bursts.insert(key, number);
                previous.map_or(number, |previous| groups[previous])
            }
        };
        groups.push(group);
        sizes[group] += 1;
    }
    (groups, sizes)
}

/// A topic that is created again must not be told before its deletion.
fn undone_by(kind: &Kind) -> Option<&'static str> {
    let opposites = [["topic-created", "topic-deleted"], ["acl-added", "acl-removed"]];
    opposites.iter().find_map(|pair| Some(pair[1 - pair.iter().position(|word| *word == kind.word())?]))
}

fn ends_with_brokers_events(event: &Event) -> bool {
    matches!(event.kind, Kind::Broker { .. } | Kind::QuorumElection(_) | Kind::Partition { .. })
}

fn continues(previous: &Event, event: &Event) -> bool {
    let is_alike = match (&previous.kind, &event.kind) {
        (Kind::Broker { change: one, .. }, Kind::Broker { change: other, .. }) => one == other,
        (Kind::Formatted { format: one, .. }, Kind::Formatted { format: other, .. }) => one == other,
        (Kind::Stopped { stop: one, .. }, Kind::Stopped { stop: other, .. }) => {
            one == other && previous.span.map(|it| it.clock) == event.span.map(|it| it.clock)
        }
        (Kind::Unserved { is_deleted: one, .. }, Kind::Unserved { is_deleted: other, .. }) => one == other,
        (Kind::AheadOfMetadata(one), Kind::AheadOfMetadata(other)) => one.created.is_some() == other.created.is_some(),
        _ => true,
    };
    is_alike
        && previous.branch == event.branch
        && rule(event).is_some_and(|rule| event.order - previous.order <= rule.longest_gap_ms)
}

fn rule(event: &Event) -> Option<Rule> {
    let (longest_gap_ms, fewest) = match event.kind {
        Kind::QuorumElection(_)
        | Kind::NoQuorumLeader
        | Kind::ClockWentBack { .. }
        | Kind::VotersChanged { .. }
        | Kind::Migration { .. }
        | Kind::MetadataTransactionAborted { .. }
        | Kind::MetadataDiverged
        | Kind::MetadataReplaced { .. }
        | Kind::LastWrite { .. } => return None,
        Kind::Loss(_) | Kind::Diverged(_) | Kind::OpenTransaction(_) => (i64::MAX, MOST_LISTED + 1),
        // A new cluster sets all of its features at once.
        Kind::Setting(ref setting) if matches!(setting.owner, Owner::Feature) => (0, 1),
        Kind::LastCommit(_)
        | Kind::TopicCreated(_)
        | Kind::PartitionsAdded(_)
        | Kind::TopicDeleted(_)
        | Kind::Setting(_)
        | Kind::Acl { .. }
        | Kind::Credential { .. }
        | Kind::DelegationToken { .. } => (BURST_MS, MOST_LISTED + 1),
        Kind::AheadOfMetadata(_) => (i64::MAX, 1),
        _ => (BURST_MS, 1),
    };
    Some(Rule { longest_gap_ms, fewest })
}
