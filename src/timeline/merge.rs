//! Joins the nodes' metadata logs, so that a batch which several of them have counts once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;

use super::event::{Branch, Clock, Event, Kind, Proof, Span};
use super::metadata_log::{BatchId, Contents, MetadataLog};
use crate::format::Offset;

/// Logs and batches go by their numbers here.
#[derive(Default)]
pub(super) struct Merged {
    pub logs: Vec<MetadataLog>,
    /// For each log, its batches in order.
    batches_of: Vec<Vec<usize>>,
    batches: IndexMap<BatchId, Shared>,
    /// Each with its batch, and the log from which it was read.
    events: Vec<(u32, u32, Event)>,
}

struct Shared {
    holders: Arc<[usize]>,
    /// The log that tells most about it, by `detail`.
    source: usize,
    /// Whether the state before it was known, and how many events and causes it gave.
    detail: (bool, usize),
}

/// Why another log has other records.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rival {
    SeparateHistory,
    Newer,
    Older,
}

/// What the logs' disagreements add.
#[derive(Default)]
struct Disagreements {
    branches: HashMap<usize, Arc<Branch>>,
    events: Vec<Event>,
    /// The batches with which one history replaced another in some log.
    joints: BTreeSet<usize>,
}

impl Merged {
    pub fn add(&mut self, Contents { log, batches, events }: Contents) {
        let number = self.logs.len();
        let rank_of = |event: &Event| {
            batches.partition_point(|(id, _)| Some(id.base_offset) <= event.proof.offset).saturating_sub(1)
        };
        let mut details = vec![0; batches.len()];
        for event in &events {
            details.get_mut(rank_of(event)).into_iter().for_each(|it| *it += 1 + usize::from(event.cause.is_some()));
        }
        // Batches in a row have the same holders, and share one list.
        let (nobody, mut joined) = (Arc::<[usize]>::from([]), None::<[Arc<[usize]>; 2]>);
        let mut own = Vec::with_capacity(batches.len());
        for ((id, is_exact), detail) in batches.iter().zip(details) {
            let (entry, detail) = (self.batches.entry(*id), (*is_exact, detail));
            own.push(entry.index());
            let shared = entry.or_insert_with(|| Shared { holders: nobody.clone(), source: number, detail });
            if detail > shared.detail {
                (shared.source, shared.detail) = (number, detail);
            }
            joined.take_if(|[before, _]| *before != shared.holders);
            let with_this_log = || [shared.holders.clone(), shared.holders.iter().copied().chain([number]).collect()];
            shared.holders = joined.get_or_insert_with(with_this_log)[1].clone();
        }
        for event in events {
            if let Some(batch) = own.get(rank_of(&event)).filter(|batch| self.batches[**batch].source == number) {
                self.events.push((*batch as u32, number as u32, event));
            }
        }
        self.batches_of.push(own);
        self.logs.push(log);
    }

    pub fn finish(self) -> (Vec<MetadataLog>, Vec<Event>) {
        let mut found = Disagreements::default();
        (0..self.logs.len()).for_each(|number| self.compare(number, &mut found));
        let keep = |(batch, source, event): (u32, u32, Event)| {
            let batch = batch as usize;
            // The log that was truncated has lost the records of what looks like a pause.
            let is_false_pause = matches!(event.kind, Kind::NoQuorumLeader) && found.joints.contains(&batch);
            (self.batches[batch].source == source as usize && !is_false_pause)
                .then(|| Event { branch: found.branches.get(&batch).cloned(), ..event })
        };
        let mut events: Vec<_> = self.events.into_iter().filter_map(keep).collect();
        events.splice(..0, found.events);
        (self.logs, events)
    }

    /// Follows one log. Another becomes its rival at the first offset where it has another batch, until they share one.
    fn compare(&self, own: usize, found: &mut Disagreements) {
        let separate = (0..self.logs.len()).filter(|other| self.began_separately(own, *other));
        let mut rivals: BTreeMap<_, _> = separate.map(|other| (other, Rival::SeparateHistory)).collect();
        let mut has_branch = false;
        for run in self.batches_of[own].chunk_by(|a, b| self.batches[*a].holders == self.batches[*b].holders) {
            let holders = &self.batches[run[0]].holders;
            let rejoined: Vec<_> = rivals.extract_if(.., |other, _| holders.contains(other)).collect();
            self.note_replacement(own, run[0], &rejoined, found);
            let offsets = self.id(run[0]).base_offset..self.id(run[run.len() - 1]).base_offset + 1;
            let may_differ = |other: &usize| !holders.contains(other) && self.logs[*other].epochs.overlaps(&offsets);
            let mut suspects: Vec<_> = (0..self.logs.len()).filter(may_differ).collect();
            suspects.retain(|other| !rivals.contains_key(other));
            let mut branch = self.branch(holders, &rivals);
            for &batch in run {
                let rivals_before = rivals.len();
                suspects.retain(|other| {
                    let rival = self.rival(own, *other, batch);
                    rivals.extend(rival.map(|rival| (*other, rival)));
                    rival.is_none()
                });
                if rivals.len() > rivals_before {
                    branch = self.branch(holders, &rivals);
                }
                if let Some(branch) = branch.as_ref().filter(|_| holders[0] == own) {
                    found.branches.insert(batch, branch.clone());
                    // Of two separate histories, the newer one is the news.
                    let is_news = !branch.is_separate_history || rivals.keys().any(|it| self.is_older(*it, own));
                    let event =
                        || Event { branch: Some(branch.clone()), ..self.event(own, batch, Kind::MetadataDiverged) };
                    found.events.extend((is_news && !has_branch).then(event));
                }
                has_branch = branch.is_some();
            }
        }
    }

    fn note_replacement(&self, own: usize, batch: usize, rejoined: &[(usize, Rival)], found: &mut Disagreements) {
        let has_won = |(other, rival): &&(usize, Rival)| *rival == Rival::SeparateHistory && self.is_older(own, *other);
        let winners: Vec<_> = rejoined.iter().filter(has_won).map(|(other, _)| *other).collect();
        if !winners.is_empty() {
            let kind = Kind::MetadataReplaced { node: self.logs[own].node, others: self.nodes(&winners).into() };
            found.events.push(self.event(own, batch, kind));
            found.joints.insert(batch);
        }
    }

    /// `other` lacks the batch. `None` if it has nothing at that offset.
    fn rival(&self, own: usize, other: usize, batch: usize) -> Option<Rival> {
        let id = self.id(batch);
        let position = |log: usize| self.logs[log].last.as_ref().map(|last| (last.epoch, last.offset));
        Some(match self.logs[other].epochs.get(&id.base_offset)? {
            // One quorum has only one leader in an epoch.
            epoch if *epoch == id.epoch => Rival::SeparateHistory,
            _ if position(other) > position(own) => Rival::Newer,
            _ => Rival::Older,
        })
    }

    fn branch(&self, holders: &[usize], rivals: &BTreeMap<usize, Rival>) -> Option<Arc<Branch>> {
        let others: Vec<_> = rivals.iter().filter(|(_, rival)| **rival != Rival::Older).map(|(log, _)| *log).collect();
        let is_separate_history = rivals.values().any(|rival| *rival == Rival::SeparateHistory);
        (!others.is_empty())
            .then(|| Arc::new(Branch { nodes: self.nodes(holders), others: self.nodes(&others), is_separate_history }))
    }

    /// Whether they are of two clusters, or one began at offset 0 when the other had records already.
    fn began_separately(&self, one: usize, other: usize) -> bool {
        let (Some(&ours), Some(&theirs)) = (self.batches_of[one].first(), self.batches_of[other].first()) else {
            return false;
        };
        let is_shared = self.batches[ours].holders.contains(&other) || self.batches[theirs].holders.contains(&one);
        let cluster_ids = self.logs[one].cluster_id.as_ref().zip(self.logs[other].cluster_id.as_ref());
        let newer = if self.is_older(one, other) { theirs } else { ours };
        !is_shared && (self.id(newer).base_offset == Offset::ZERO || cluster_ids.is_some_and(|(a, b)| a != b))
    }

    fn is_older(&self, one: usize, other: usize) -> bool {
        let began = |log: usize| self.batches_of[log].first().map(|batch| self.id(*batch).time);
        began(one) < began(other)
    }

    fn id(&self, batch: usize) -> &BatchId {
        self.batches.get_index(batch).expect("a batch's number is its index").0
    }

    fn nodes(&self, logs: &[usize]) -> Vec<i32> {
        Vec::from_iter(BTreeSet::from_iter(logs.iter().filter_map(|log| self.logs[*log].node)))
    }

    fn event(&self, log: usize, batch: usize, kind: Kind) -> Event {
        let id = self.id(batch);
        let proof = Proof { path: self.logs[log].segment_of(id.base_offset), offset: Some(id.base_offset) };
        Event::new(kind, Some(Span::at(id.time, Clock::Node)), proof)
    }
}
