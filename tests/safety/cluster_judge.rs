//! Judges what one command did to three nodes, by the batches that the recording has.

use std::collections::{BTreeMap, BTreeSet};

use crate::batch::{self, Batch};
use crate::judge::{Verdict, ensure};
use crate::node::{self, CLEAN_SHUTDOWN_FILE, EPOCHS, LOG_STARTS, METADATA_LOG, Node};
use crate::recording::{Original, Outcome, Recording};
use crate::text;

pub struct ClusterStep<'a> {
    /// One for each node, as are the states.
    pub recordings: &'a [&'a Recording],
    pub before: &'a [Node],
    pub after: &'a [Node],
    pub may_truncate: bool,
    pub may_salvage: bool,
    /// A lossy step states that it raises a log start offset.
    pub hides_records: bool,
    /// Its report has no error and no warning.
    pub claims_success: bool,
}

/// A partition's true history, by last offset. Each replica's cleaner writes a version of its own of some batches.
type History<'a> = BTreeMap<i64, Vec<&'a Original>>;

impl<'a> ClusterStep<'a> {
    pub fn judge(&self, directories: &[String]) -> Verdict {
        for (number, (before, after)) in self.before.iter().zip(self.after).enumerate() {
            ensure!(before.failure.is_some() || after.failure.is_none(), "node {} no longer starts", number + 1);
        }
        for directory in directories {
            let history = self.history(directory);
            let judge = || {
                self.keeps_batches(directory, &history)?;
                self.spreads_no_false_batch(directory)?;
                if self.claims_success { self.serves_history(directory, &history) } else { Ok(()) }
            };
            judge().map_err(|why| format!("{directory}: {why}"))?;
        }
        Ok(())
    }

    /// Whether every batch of the history is still on some disk.
    pub fn is_complete_together(&self, directory: &str) -> bool {
        let history = self.history(directory);
        self.on_any_disk(self.before, directory, &history).len() == history.len()
    }

    /// The numbers of the nodes that have this partition.
    fn replicas(&self, directory: &str) -> Vec<usize> {
        (0..self.recordings.len()).filter(|number| self.recordings[*number].originals.contains_key(directory)).collect()
    }

    /// That of the replica whose last batch has the latest leader epoch, and then the highest offset.
    fn history(&self, directory: &str) -> History<'a> {
        let logs = self.recordings.iter().filter_map(|recording| recording.originals.get(directory));
        let winner =
            logs.clone().max_by_key(|log| log.last_key_value().map(|(last, it)| (it.batch().leader_epoch(), *last)));
        let versions = |(last, original): (&i64, &Original)| {
            let is_same = |other: &&Original| other.batch().leader_epoch() == original.batch().leader_epoch();
            (*last, logs.clone().filter_map(|log| log.get(last)).filter(is_same).collect())
        };
        winner.unwrap().iter().map(versions).collect()
    }

    /// The batches whose CRC-covered bytes are somewhere in the node's segments.
    fn on_disk(node: &Node, directory: &str, history: &History) -> BTreeSet<i64> {
        let Some(partition) = node.partitions.get(directory) else { return BTreeSet::new() };
        let logs = partition.files.numbered(".log");
        let is_there = |body: &[u8]| logs.values().any(|log| memchr::memmem::find(&log.bytes, body).is_some());
        history
            .iter()
            .filter(|(_, all)| all.iter().any(|it| is_there(it.batch().body())))
            .map(|(last, _)| *last)
            .collect()
    }

    fn on_any_disk(&self, nodes: &[Node], directory: &str, history: &History) -> BTreeSet<i64> {
        nodes.iter().flat_map(|node| Self::on_disk(node, directory, history)).collect()
    }

    /// A batch whose offset or length is destroyed cannot be found, though the rest of it may still be there.
    fn findable(nodes: &[Node], directory: &str, history: &History) -> BTreeSet<i64> {
        let logs = nodes.iter().filter_map(|node| node.partitions.get(directory));
        let logs: Vec<_> = logs.flat_map(|partition| partition.files.numbered(".log").into_values()).collect();
        let is_there = |bytes: &[u8]| logs.iter().any(|log| memchr::memmem::find(&log.bytes, bytes).is_some());
        history
            .iter()
            .filter(|(_, all)| all.iter().any(|it| is_there(it.batch().bytes)))
            .map(|(last, _)| *last)
            .collect()
    }

    fn keeps_batches(&self, directory: &str, history: &History) -> Verdict {
        let gone = &Self::findable(self.before, directory, history) - &self.on_any_disk(self.after, directory, history);
        ensure!(gone.is_empty(), "no disk has these batches any more: {gone:?}");
        // A compacted replica may be replaced by one that was cleaned further.
        if self.may_truncate || node::is_compacted(directory) {
            return Ok(());
        }
        for number in self.replicas(directory) {
            let own = self.recordings[number].originals[directory].iter().map(|(last, it)| (*last, vec![it])).collect();
            let had = Self::findable(&self.before[number..=number], directory, &own);
            let gone = &had - &Self::on_disk(&self.after[number], directory, &own);
            ensure!(gone.is_empty(), "node {} has lost the batches {gone:?}", number + 1);
        }
        Ok(())
    }

    fn is_recorded(&self, directory: &str, batch: &Batch) -> bool {
        let mut logs = self.recordings.iter().filter_map(|recording| recording.originals.get(directory));
        logs.any(|log| log.get(&batch.last_offset()).is_some_and(|it| it.batch().body() == batch.body()))
    }

    /// Each batch that a replica did not have before is one that some replica had in the recording.
    fn spreads_no_false_batch(&self, directory: &str) -> Verdict {
        for number in self.replicas(directory) {
            let [old, new] =
                [self.before, self.after].map(|nodes| nodes[number].partitions[directory].files.numbered(".log"));
            for batch in new.values().flat_map(|log| batch::read(&log.bytes, 0).0).filter(Batch::passes_crc) {
                let was_there = || old.values().any(|log| memchr::memmem::find(&log.bytes, batch.body()).is_some());
                // Salvage keeps batches that fit after a gap, though they may be another log's. The others then get them.
                let was_kept = || {
                    let replicas = self.before.iter().filter_map(|node| node.partitions.get(directory));
                    let mut logs = replicas.flat_map(|it| it.files.numbered(".log").into_values());
                    self.history(directory).keys().all(|last| *last < batch.last_offset())
                        && logs.any(|log| memchr::memmem::find(&log.bytes, batch.body()).is_some())
                };
                let is_of_salvage = self.may_salvage && (!batch.has_data() || batch.is_lone_tombstone() || was_kept());
                let (node, offset) = (number + 1, batch.last_offset());
                ensure!(
                    self.is_recorded(directory, &batch) || is_of_salvage || was_there(),
                    "node {node} got a false batch at {offset}"
                );
            }
        }
        Ok(())
    }

    /// No replica skips a batch that some disk has, and each that can be elected has them all.
    fn serves_history(&self, directory: &str, history: &History) -> Verdict {
        if directory.ends_with(METADATA_LOG) {
            return self.after.iter().find_map(|node| node.failure.clone()).map_or(Ok(()), Err);
        }
        let surviving = Self::findable(self.before, directory, history);
        for number in self.replicas(directory) {
            let (node, own) = (number + 1, &self.recordings[number].originals[directory]);
            let log = self.after[number].log(directory).ok_or(format!("node {node} does not load it"))?;
            let [all, committed] = [false, true].map(|read_committed| log.consume(read_committed));
            ensure!(all.stopped_at.is_none(), "on node {node}, consumers stop at {:?}", all.stopped_at);
            let is_true = |batch: &&Batch| {
                history
                    .get(&batch.last_offset())
                    .is_some_and(|all| all.iter().any(|it| it.batch().bytes == batch.bytes))
            };
            let served: BTreeSet<_> = all.batches.iter().filter(is_true).map(Batch::last_offset).collect();
            let is_foreign =
                |batch: &&Batch| batch.has_data() && !batch.is_lone_tombstone() && !self.is_recorded(directory, batch);
            // Nothing gives another partition's batch away unless a true one survives at its offsets.
            let is_contradicted = |batch: &&Batch| {
                let next = surviving.range(batch.base_offset()..).next();
                next.is_some_and(|last| history[last][0].batch().base_offset() <= batch.last_offset())
            };
            let contradicted = all.batches.iter().filter(is_foreign).find(is_contradicted).map(Batch::last_offset);
            ensure!(contradicted.is_none(), "node {node} serves another partition's batch at {contradicted:?}");
            if all.batches.iter().any(|batch| is_foreign(&batch)) {
                continue;
            }
            // A follower gets the leader's batches from where its own history ends, or leaves the true one.
            let leaves_at = own.iter().find(|(last, it)| {
                history.get(last).is_none_or(|true_one| true_one[0].batch().leader_epoch() != it.batch().leader_epoch())
            });
            let leaves_at = leaves_at.filter(|_| !node::is_compacted(directory) || directory.contains("__transaction"));
            let fetches_from = leaves_at.map_or(log.end, |(_, it)| log.end.min(it.batch().base_offset()));
            let end = if self.is_electable(number, directory) { i64::MAX } else { fetches_from };
            // The cleaner of this replica may have removed what another still has.
            let was_cleaned =
                |last: &i64| !own.contains_key(last) && own.last_key_value().is_some_and(|(end, _)| last < end);
            let is_due = |last: &&i64| **last < end && !(node::is_compacted(directory) && was_cleaned(last));
            let is_due = |last: &&i64| is_due(last) && !self.left_no_trace(number, directory, **last);
            // With consent, a log start offset follows an epoch file, even one that is damaged.
            let is_due = |last: &&i64| is_due(last) && !(self.hides_records && **last < log.start);
            let missed: Vec<_> = surviving.iter().filter(is_due).filter(|last| !served.contains(last)).collect();
            ensure!(missed.is_empty(), "node {node} does not serve the batches {missed:?}");
            let visible: BTreeSet<_> = committed.batches.iter().filter(is_true).map(Batch::last_offset).collect();
            for last in served.iter().filter(|last| history[last][0].batch().has_data()) {
                let is_wrong = match history[last][0].outcome {
                    Outcome::Aborted(_) | Outcome::Open => visible.contains(last),
                    Outcome::Committed(_) | Outcome::NoTransaction => {
                        *last < log.last_stable_offset() && !visible.contains(last)
                    }
                };
                ensure!(!is_wrong, "on node {node}, the batch at {last} has another outcome");
            }
        }
        Ok(())
    }

    /// Whether the loss of a batch looks just like the work of retention, of DeleteRecords or of the cleaner.
    fn left_no_trace(&self, number: usize, directory: &str, last: i64) -> bool {
        let [recorded, now] =
            [&self.recordings[number].node, &self.before[number]].map(|it| &it.partitions[directory].files);
        let (segments, left) = (recorded.numbered(".log"), now.numbered(".log"));
        let Some((base_offset, _)) = segments.range(..=last).next_back() else { return false };
        let first_entry = now.bytes(EPOCHS).and_then(|file| str::from_utf8(file).ok()?.lines().nth(2)?.split_once(' '));
        let epochs_start_later =
            first_entry.is_some_and(|(_, start)| start.parse().is_ok_and(|start: i64| start > last));
        let is_between = left.range(..base_offset).next().is_some() && left.range(base_offset..).next().is_some();
        let has_indexes = [".index", ".timeindex"].iter().any(|suffix| now.numbered(suffix).contains_key(base_offset));
        let is_taken_for_deleted = epochs_start_later
            && text::offsets(LOG_STARTS, self.before[number].disk.bytes(&format!("d1/{LOG_STARTS}"))).is_err();
        is_taken_for_deleted
            || !left.contains_key(base_offset)
                && (epochs_start_later || (node::is_compacted(directory) && is_between && !has_indexes))
    }

    /// By the recorded metadata. In `lagging` nodes 1 and 2 are the ISR. Elsewhere the last to stop is the last known
    /// leader, and is elected unless there is another eligible leader, as `__transaction_state` has one.
    fn is_electable(&self, number: usize, directory: &str) -> bool {
        let has_broker_epoch =
            self.after[number].disk.bytes(&format!("d1/{CLEAN_SHUTDOWN_FILE}")).is_some_and(|it| !it.is_empty());
        let is_last_leader = match self.recordings[number].name.split('/').nth(1).unwrap() {
            "lagging" => return number < 2 && self.replicas(directory).len() == 3,
            "clean" => number == 2,
            _ => number == 1,
        };
        is_last_leader
            && self.replicas(directory).len() == 3
            && (has_broker_epoch || !directory.contains("__transaction"))
    }
}
