//! What the controller did to partitions, in words.

use std::collections::BTreeMap;

use super::phrases::{ids, named, partitions};
use crate::format::LeaderEpoch;
use crate::timeline::change::{Change, Election, Members, NO_LEADER, Reassignment, Stage};
use crate::timeline::event::{Event, Kind};
use crate::words::counted;

/// Of one partition, to follow its name.
pub fn change(change: &Change, leader_epoch: Option<LeaderEpoch>) -> String {
    let parts = [
        change.election.map(|it| election(it, leader_epoch)),
        change.reassignment.as_ref().map(reassignment),
        change.isr.as_ref().map(|isr| members("ISR", isr)),
        change.eligible_leaders.as_ref().map(|eligible| members("ELR", eligible)),
        (!change.moved_on.is_empty())
            .then(|| format!("{} moved it to another log directory", named("broker", change.moved_on.clone()))),
        change.has_recovered.then(|| "the leader has recovered from its unclean election".to_owned()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("; ")
}

/// Sentences that sum up the changes among `events`, the gravest first.
pub fn summary(events: &[&Event]) -> String {
    let changes = || {
        events.iter().filter_map(|event| match &event.kind {
            Kind::Partition { change, .. } => Some((*event, change)),
            _ => None,
        })
    };
    let mut by_effect = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (event, change) in changes() {
        for (effect, brokers) in effects(change) {
            let entry = by_effect.entry(effect).or_default();
            entry.0.push(event);
            entry.1.extend(brokers);
        }
    }
    // The names are given once, and only of those that are worst off.
    let sentence = |rank: usize, effect: Effect, events: Vec<&Event>, brokers: Vec<i32>| {
        let which = if rank == 0 { partitions(events) } else { counted(events.len(), "partition") };
        let brokers = named("Broker", brokers);
        match effect {
            Effect::UncleanElection => format!("{brokers} won an UNCLEAN election in {which}."),
            Effect::NoLeader => format!("No leader was left for {which}."),
            Effect::Election => format!("{brokers} took over as leader of {which}."),
            Effect::Reassignment(stage) => format!("The reassignment of {which} {}.", verb(stage)),
            Effect::LeftIsr => format!("{brokers} left the ISR of {which}."),
            Effect::JoinedIsr => format!("{brokers} joined the ISR of {which}."),
            Effect::IsrChanged => format!("The ISR of {which} changed."),
            Effect::LeftElr => format!("{brokers} left the ELR of {which}."),
            Effect::ElrChanged => format!("The ELR of {which} changed."),
            Effect::Moved => format!("{brokers} moved {which} to another log directory."),
            Effect::Recovered => format!("The uncleanly elected leader recovered in {which}."),
        }
    };
    let ranked = by_effect.into_iter().enumerate();
    Vec::from_iter(ranked.map(|(rank, (effect, (events, brokers)))| sentence(rank, effect, events, brokers))).join(" ")
}

/// The gravest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    UncleanElection,
    NoLeader,
    Election,
    Reassignment(Stage),
    LeftIsr,
    JoinedIsr,
    IsrChanged,
    LeftElr,
    ElrChanged,
    Moved,
    Recovered,
}

/// Each with the brokers that it names.
fn effects(change: &Change) -> Vec<(Effect, Vec<i32>)> {
    let mut effects = Vec::from_iter(change.election.map(|election| match election {
        Election { is_unclean: true, to, .. } => (Effect::UncleanElection, vec![to]),
        Election { to: NO_LEADER, .. } => (Effect::NoLeader, Vec::new()),
        Election { to, .. } => (Effect::Election, vec![to]),
    }));
    let has_first_leader = change.election.is_some_and(|it| it.from == Some(NO_LEADER) || it.is_unclean);
    effects.extend(change.reassignment.as_ref().map(|it| (Effect::Reassignment(it.stage), Vec::new())));
    if let Some(isr) = change.isr.as_ref().filter(|_| !has_first_leader) {
        let lists = [(Effect::LeftIsr, &isr.left), (Effect::JoinedIsr, &isr.joined)];
        effects.extend(lists.into_iter().filter(|(_, ids)| !ids.is_empty()).map(|(it, ids)| (it, ids.clone())));
        effects.extend(isr.is_unexplained().then(|| (Effect::IsrChanged, Vec::new())));
    }
    if let Some(eligible) = change.eligible_leaders.as_ref().filter(|_| effects.is_empty()) {
        let effect = if eligible.left.is_empty() { Effect::ElrChanged } else { Effect::LeftElr };
        effects.push((effect, eligible.left.clone()));
    }
    effects.extend((!change.moved_on.is_empty()).then(|| (Effect::Moved, change.moved_on.clone())));
    effects.extend(change.has_recovered.then(|| (Effect::Recovered, Vec::new())));
    effects
}

fn election(Election { from, to, is_unclean }: Election, epoch: Option<LeaderEpoch>) -> String {
    let epoch = epoch.map(|epoch| format!(" in epoch {epoch}")).unwrap_or_default();
    let after = from.filter(|from| *from != NO_LEADER).map(|from| format!(" after broker {from}")).unwrap_or_default();
    match to {
        NO_LEADER => format!("no leader{after}"),
        _ if is_unclean => format!("UNCLEAN election of broker {to}{after}{epoch}"),
        _ => format!("broker {to} was elected{after}{epoch}"),
    }
}

fn reassignment(Reassignment { stage, replicas, added, removed }: &Reassignment) -> String {
    let lists = [("adding", added), ("removing", removed), ("to replicas", replicas)];
    let lists = lists.iter().filter(|(_, list)| !list.is_empty()).map(|(word, list)| format!(", {word} {}", ids(list)));
    format!("its reassignment {}{}", verb(*stage), String::from_iter(lists))
}

fn verb(stage: Stage) -> &'static str {
    match stage {
        Stage::Began => "began",
        Stage::Completed => "was completed",
        Stage::Cancelled => "was cancelled",
    }
}

fn members(set: &str, Members { now, joined, left }: &Members) -> String {
    let lists = [("left", left), ("joined", joined)];
    let lists = lists.iter().filter(|(_, list)| !list.is_empty());
    let lists = lists.map(|(verb, list)| format!("{} {verb}", named("broker", list.to_vec())));
    let now = if now.is_empty() { "empty".to_owned() } else { ids(now) };
    match Vec::from_iter(lists).join(", ") {
        why if why.is_empty() => format!("the {set} is {now}"),
        why => format!("the {set} is {now} ({why})"),
    }
}
