//! What the coordinator's log proves about one transaction whose marker may be lost. Only a record
//! of that very transaction counts, and the absence of one proves nothing.

use crate::format::Timestamp;
use crate::format::control::Outcome;
use crate::format::names::TopicPartition;
use crate::state::coordinator::{History, Status, TransactionRecord};

/// How far the clocks of two brokers are taken to differ, at most.
const CLOCK_SKEW_MS: i64 = 60_000;

/// The transaction, as its partition knows it.
pub struct Question<'a> {
    pub partition: &'a TopicPartition,
    pub epoch: i16,
    /// Under transactions v2, each marker has the next epoch, so an epoch names one transaction.
    pub bumps_epoch: bool,
    /// When the producer's marker before it was written, unless a loss lies between.
    pub previous_marker_at: Option<Timestamp>,
    pub next_marker_at: Option<Timestamp>,
    /// Both logs are sole replicas, so they share a clock and neither trails a leader.
    pub one_machine: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Pending,
    Made(Outcome),
}

impl Question<'_> {
    pub fn put_to(&self, history: &History) -> Option<Decision> {
        if self.bumps_epoch { self.by_epoch(history) } else { self.by_time(history) }
    }

    /// The first decision under the next epoch is this one's. A later one has its own epoch.
    fn by_epoch(&self, history: &History) -> Option<Decision> {
        let next_epoch = self.epoch.checked_add(1)?;
        let first =
            history.records.iter().find(|record| record.producer_epoch == next_epoch && outcome_of(record).is_some());
        first
            .filter(|record| record.partitions.is_empty() || record.partitions.contains(self.partition))
            .and_then(outcome_of)
            .map(Decision::Made)
            .or(self.pending(history))
    }

    /// Under transactions v1 only the times tell one transaction of an epoch from the next.
    fn by_time(&self, history: &History) -> Option<Decision> {
        let (records, skew) = (&history.records, if self.one_machine { 0 } else { CLOCK_SKEW_MS });
        let since = self.previous_marker_at.map_or(Timestamp::MIN, |time| time - skew);
        let until = self.next_marker_at.map_or(Timestamp::MAX, |time| time + skew);
        let first = records.first()?;
        if !history.is_contiguous || (first.status != Status::Empty && first.updated_ms >= since) {
            return None;
        }
        // A fenced producer's abort has the next epoch.
        let could_be_it = |record: &&TransactionRecord| {
            (self.epoch..=self.epoch.saturating_add(1)).contains(&record.producer_epoch)
                && record.partitions.contains(self.partition)
                && record.started_ms >= since
                && record.updated_ms <= until
        };
        let candidates: Vec<_> = records.iter().filter(could_be_it).collect();
        let outcomes: Vec<_> = candidates.iter().copied().filter_map(outcome_of).collect();
        let Some(outcome) = outcomes.first() else { return self.pending(history) };
        let is_the_first = self.one_machine && self.previous_marker_at.is_some();
        // Candidates that agree speak for this one only if its own decision is among them.
        let was_decided = self.next_marker_at.is_some() || candidates.last().copied().and_then(outcome_of).is_some();
        let is_no_earlier = |record: &&TransactionRecord| {
            outcome_of(record).is_some() && self.previous_marker_at.is_some_and(|time| record.started_ms > time + skew)
        };
        let reaches_it = self.one_machine
            || candidates.iter().any(is_no_earlier)
            || records.last().is_some_and(|last| last.updated_ms > until);
        let all_agree = outcomes.iter().all(|other| other == outcome);
        (is_the_first || (was_decided && reaches_it && all_agree)).then_some(Decision::Made(*outcome))
    }

    /// Another replica of the coordinator's log may have gone further than this one, and so may a damaged one.
    fn pending(&self, history: &History) -> Option<Decision> {
        let last = history.records.last().filter(|_| self.one_machine && history.is_complete)?;
        (last.status == Status::Ongoing
            && last.producer_epoch == self.epoch
            && last.partitions.contains(self.partition))
        .then_some(Decision::Pending)
    }
}

fn outcome_of(record: &TransactionRecord) -> Option<Outcome> {
    match record.status {
        Status::PrepareCommit | Status::CompleteCommit => Some(Outcome::Commit),
        Status::PrepareAbort | Status::CompleteAbort => Some(Outcome::Abort),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMIT: Option<Decision> = Some(Decision::Made(Outcome::Commit));

    /// After a v1 transaction that started at 1,000 and committed, come `later`, each with its start.
    fn answer(later: &[(Status, i64)], previous_marker_at: Option<Timestamp>, one_machine: bool) -> Option<Decision> {
        let partition = TopicPartition { topic: "payments".to_owned(), partition: 0 };
        let record = |(status, started_ms): &(Status, i64)| TransactionRecord {
            offset: Default::default(),
            transactional_id: "teller".to_owned(),
            producer_id: 7,
            previous_producer_id: -1,
            producer_epoch: 0,
            status: *status,
            partitions: Vec::from_iter((*status != Status::Empty).then(|| partition.clone())),
            timeout_ms: 60_000,
            updated_ms: Timestamp(started_ms + 5),
            started_ms: Timestamp(*started_ms),
            client_transaction_version: 0,
        };
        let earlier = [(Status::Empty, -1), (Status::Ongoing, 1000), (Status::PrepareCommit, 1000)];
        let history = History {
            is_complete: true,
            is_contiguous: true,
            records: earlier.iter().chain(later).map(record).collect(),
        };
        Question {
            partition: &partition,
            epoch: 0,
            bumps_epoch: false,
            previous_marker_at,
            next_marker_at: None,
            one_machine,
        }
        .put_to(&history)
    }

    #[test]
    fn an_earlier_commit_does_not_decide_an_open_transaction() {
        let open = [(Status::Ongoing, 2000)];
        assert_eq!(answer(&open, Some(Timestamp(1010)), true), Some(Decision::Pending));
        assert_eq!([answer(&open, Some(Timestamp(1010)), false), answer(&open, None, true)], [None; 2]);
    }

    #[test]
    fn a_copy_of_the_log_that_may_end_too_early_decides_nothing() {
        let committed_at = |time| [(Status::Ongoing, time), (Status::PrepareCommit, time)];
        assert_eq!(answer(&[], Some(Timestamp(1010)), false), None);
        assert_eq!(answer(&committed_at(2000), Some(Timestamp(1010)), true), COMMIT);
        assert_eq!(answer(&committed_at(90_000), Some(Timestamp(1010)), false), COMMIT);
    }
}
