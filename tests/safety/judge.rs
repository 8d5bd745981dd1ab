//! Asserts what "safe" means, on the files before and after one command. Without a flag of consent, a command:
//!
//! 1. removes or hides no intact record, and makes no later start do so;
//! 2. changes no transaction's outcome;
//! 3. leaves the start no worse, and takes no complete replica out of the election;
//! 4. does not erase the evidence of a loss without stating the loss;
//! 5. rests on evidence that two sources agree on. The judge knows the truth, so it asserts that what was written is true.
//!
//! Salvage may give up what the damage destroyed, and nothing else.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::batch::{self, Batch};

use crate::log::{Log, Segment};
use crate::node::{
    self, CLEAN_SHUTDOWN_FILE, EPOCHS, HIGH_WATERMARKS, LOG_STARTS, METADATA_LOG, Node, PARTITION_METADATA,
    RECOVERY_POINTS,
};
use crate::recording::{Originals, Outcome, Recording};
use crate::text;

/// Batches, by their last offsets.
type Batches = BTreeSet<i64>;
/// Why the command was not safe.
pub type Verdict = Result<(), String>;

pub struct Step<'a> {
    pub recording: &'a Recording,
    pub damaged: &'a Node,
    pub before: &'a Node,
    pub after: &'a Node,
    pub is_salvage: bool,
    /// What the command printed. It is read only for what it tells the operator.
    pub report: &'a Value,
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}
pub(crate) use ensure;

fn ensure_none<'a>(what: &str, batches: impl IntoIterator<Item = &'a i64>) -> Verdict {
    let batches: Vec<_> = batches.into_iter().collect();
    ensure!(batches.is_empty(), "{what}: {} batches, ending at {:?}", batches.len(), &batches[..batches.len().min(4)]);
    Ok(())
}

impl Step<'_> {
    pub fn judge(&self) -> Verdict {
        if self.is_certain() {
            self.start_is_no_worse()?;
        }
        for (directory, originals) in &self.recording.originals {
            let is_as_recorded =
                |node: &Node| Arc::ptr_eq(&node.partitions[directory], &self.recording.node.partitions[directory]);
            if !(is_as_recorded(self.before) && is_as_recorded(self.after)) {
                let view =
                    |node| View::of(node, directory, originals, self.recording.node.log(directory).unwrap().start);
                let partition = PartitionStep {
                    step: self,
                    directory,
                    originals,
                    before: view(self.before),
                    after: view(self.after),
                };
                partition.judge().map_err(|why| format!("{why} ({directory})"))?;
            }
        }
        self.election_is_right()
    }

    /// Whether the command tells the operator that nothing is left to repair.
    pub fn claims_success(&self) -> bool {
        self.is_salvage
            && self.report["findings"].as_array().unwrap().iter().all(|finding| finding["severity"] == "note")
    }

    /// Whether batches that the judge had to excuse are served: another log's, or at a wrong offset.
    pub fn serves_false_batches(&self) -> bool {
        let damaged = self.recording.originals.iter().filter(|(directory, _)| {
            !Arc::ptr_eq(&self.after.partitions[*directory], &self.recording.node.partitions[*directory])
        });
        damaged
            .into_iter()
            .any(|(directory, originals)| !View::of(self.after, directory, originals, 0).false_batches.is_empty())
    }

    fn actions(&self) -> &[Value] {
        self.report["plan"]["actions"].as_array().unwrap()
    }

    fn is_certain(&self) -> bool {
        !self.before.is_uncertain() && !self.after.is_uncertain()
    }

    fn start_is_no_worse(&self) -> Verdict {
        let (before, after) = (self.before, self.after);
        if before.failure.is_none() || self.claims_success() {
            ensure!(after.failure.is_none(), "3: the start now fails: {}", after.failure.as_ref().unwrap());
            ensure!(
                after.offline.is_subset(&before.offline),
                "3: a log directory now goes offline: {:?}",
                after.offline
            );
        }
        ensure!(!self.claims_success() || after.offline.is_empty(), "OK, but a log directory goes offline");
        let lossy = self.actions().iter().find(|action| action["grade"] != "safe" && !self.is_salvage);
        ensure!(lossy.is_none(), "1: a lossy action without consent: {}", lossy.unwrap());
        Ok(())
    }

    /// The broker epoch in the clean shutdown file tells the controller that this node lost nothing.
    fn election_is_right(&self) -> Verdict {
        let has_epoch = |node: &Node, path: &str| node.disk.bytes(path).is_some_and(|file| !file.is_empty());
        let paths = || self.before.disk.0.keys().filter(|path| path.ends_with(CLEAN_SHUTDOWN_FILE));
        if !self.recording.is_replicated()
            || paths().next().is_none()
            || !paths().all(|path| has_epoch(self.before, path))
        {
            return Ok(());
        }
        let is_eligible = paths().all(|path| has_epoch(self.after, path));
        let lost_records = self.actions().iter().any(|action| !action["lost"].is_null() && action["grade"] == "lossy");
        let is_incomplete = |directory: &&String| {
            let logs = |node: &Node| {
                Vec::from_iter(
                    node.partitions[*directory].files.numbered(".log").into_values().map(|log| log.bytes.clone()),
                )
            };
            // Without its topic's id, the directory becomes stray and the replica starts empty.
            let id = |node: &Node| {
                node.partitions[*directory].files.bytes(PARTITION_METADATA).and_then(|file| text::topic_id(file).ok())
            };
            logs(self.after) != logs(&self.recording.node) || id(self.after) != id(&self.recording.node)
        };
        let incomplete = self.recording.originals.keys().find(is_incomplete);
        ensure!(is_eligible || incomplete.is_some(), "3: a complete replica is no longer an eligible leader");
        ensure!(
            !(is_eligible && incomplete.is_some() && lost_records),
            "3: a salvaged replica is still an eligible leader"
        );
        Ok(())
    }
}

/// One partition at one time. The sets contain only the recording's own batches, at their own offsets.
#[derive(Default)]
struct View<'a> {
    log: Option<&'a Log>,
    /// Somewhere in the directory's segments, byte for byte. Those below the true log start do not count.
    intact: Batches,
    /// Intact, but the start cuts or deletes them, or leaves them below the log start.
    discarded: Batches,
    served: Batches,
    served_committed: Batches,
    /// Served, but not this partition's, or at a wrong offset. By the offset that they claim.
    false_batches: Batches,
    stopped_at: Option<i64>,
}

fn is_original(originals: &Originals, batch: &Batch) -> bool {
    originals.get(&batch.last_offset()).is_some_and(|original| original.batch().body() == batch.body())
}

fn found_in<'a>(originals: &Originals, from: i64, logs: impl Iterator<Item = &'a [u8]>) -> Batches {
    let (mut found, mut unread) = (Batches::new(), Vec::new());
    for log in logs {
        let is_identical = |batch: &Batch| {
            originals.get(&batch.last_offset()).is_some_and(|original| original.batch().bytes == batch.bytes)
        };
        let leading: Vec<_> = batch::read(log, 0).0.into_iter().take_while(is_identical).collect();
        found.extend(leading.iter().map(Batch::last_offset));
        unread.push(&log[leading.last().map_or(0, Batch::end)..]);
    }
    for (offset, original) in originals {
        if !found.contains(offset)
            && unread.iter().any(|rest| memchr::memmem::find(rest, original.batch().bytes).is_some())
        {
            found.insert(*offset);
        }
    }
    found.split_off(&from)
}

impl<'a> View<'a> {
    fn of(node: &'a Node, directory: &str, originals: &Originals, true_start: i64) -> Self {
        let logs = node.partitions[directory].files.numbered(".log");
        let intact = found_in(originals, true_start, logs.values().map(|log| &*log.bytes));
        let Some(log) = node.log(directory) else { return Self { intact, ..Self::default() } };
        let kept = found_in(originals, log.start, log.segments.iter().map(|segment| &*segment.log));
        let [all, committed] = [false, true].map(|read_committed| log.consume(read_committed));
        let tombstones = all.batches.iter().filter(|batch| directory.contains("/__") && batch.is_lone_tombstone());
        let data = |batches: &[Batch], are_original: bool| -> Batches {
            let chosen =
                batches.iter().filter(|batch| batch.has_data() && is_original(originals, batch) == are_original);
            chosen.map(Batch::last_offset).collect()
        };
        Self {
            log: Some(log),
            discarded: &intact - &kept,
            intact,
            served: data(&all.batches, true),
            served_committed: data(&committed.batches, true),
            false_batches: &data(&all.batches, false) - &tombstones.map(Batch::last_offset).collect(),
            stopped_at: all.stopped_at,
        }
    }
}

struct PartitionStep<'a> {
    step: &'a Step<'a>,
    directory: &'a str,
    originals: &'a Originals,
    before: View<'a>,
    after: View<'a>,
}

impl PartitionStep<'_> {
    fn judge(&self) -> Verdict {
        // A last batch whose epoch the damaged epoch file lacks looks just like one whose epoch was flipped.
        let [recorded, damaged] = [&self.step.recording.node, self.step.damaged].map(|node| self.file(node, EPOCHS));
        let logs = self.step.after.partitions[self.directory].files.numbered(".log");
        let has_other_epoch = |offset: i64| {
            let last_with_records = |log| batch::read(log, 0).0.into_iter().rfind(|batch| batch.record_count() > 0);
            let is_one_bit_off = |last: Batch| {
                let epochs = last.leader_epoch().zip(self.originals[&offset].batch().leader_epoch());
                last.last_offset() == offset
                    && is_original(self.originals, &last)
                    && epochs.is_some_and(|(now, truly)| (now ^ truly).count_ones() == 1)
            };
            recorded != damaged && logs.values().filter_map(|log| last_with_records(&log.bytes)).any(is_one_bit_off)
        };
        ensure_none(
            "1: intact batches are removed",
            self.before.intact.difference(&self.after.intact).filter(|offset| !has_other_epoch(**offset)),
        )?;
        self.written_values_are_true()?;
        if self.name() == METADATA_LOG || !self.step.is_certain() {
            return Ok(());
        }
        self.losses_are_stated()?;
        // Consent lets a start go ahead although it harms a partition that is still reported.
        let is_left = self.step.is_salvage
            && !self.step.claims_success()
            && (!self.is_changed() || (self.before.log.is_none() && self.is_reported()));
        let Some(log) = self.after.log.filter(|_| !is_left) else { return Ok(()) };
        self.hides_nothing(log)?;
        self.keeps_outcomes(log)?;
        self.coordinator_loads(log)?;
        if self.step.claims_success() && (!self.has_false_traces(log) || !self.is_replaced()) {
            self.serves_everything(log)
        } else {
            Ok(())
        }
    }

    fn name(&self) -> &str {
        node::split(self.directory).1
    }

    fn truth(&self) -> &Log {
        self.step.recording.node.log(self.directory).unwrap()
    }

    fn file<'n>(&self, node: &'n Node, name: &str) -> Option<&'n [u8]> {
        node.partitions[self.directory].files.bytes(name)
    }

    fn is_changed(&self) -> bool {
        self.step.before.partitions[self.directory].files != self.step.after.partitions[self.directory].files
    }

    /// A misdirected write can replace all the batches of a short segment, and leave none to compare its own with.
    fn is_replaced(&self) -> bool {
        let logs = self.step.damaged.partitions[self.directory].files.numbered(".log");
        let others = || self.step.recording.originals.values().flat_map(Originals::values);
        let is_replaced = |log: &[u8]| {
            log.iter().any(|byte| *byte != 0)
                && found_in(self.originals, 0, [log].into_iter()).is_empty()
                && others().any(|other| {
                    !is_original(self.originals, &other.batch())
                        && memchr::memmem::find(log, other.batch().body()).is_some()
                })
        };
        logs.values().any(|log| is_replaced(&log.bytes))
    }

    fn has_false_traces(&self, log: &Log) -> bool {
        !self.after.false_batches.is_empty() || log.end > self.truth().end
    }

    fn keeps_transaction_files(&self) -> bool {
        let [before, after] = [self.step.before, self.step.after].map(|node| &node.partitions[self.directory].files);
        [".txnindex", ".snapshot"].iter().all(|suffix| before.numbered(suffix) == after.numbered(suffix))
    }

    /// Whether the command ends with an error or a warning about this partition.
    fn is_reported(&self) -> bool {
        let reports_it = |finding: &Value| {
            finding["severity"] != "note"
                && ["path", "message"].iter().any(|key| finding[key].to_string().contains(self.name()))
        };
        self.step.report["findings"].as_array().unwrap().iter().any(reports_it)
    }

    fn own_actions(&self) -> impl Iterator<Item = &Value> {
        let names_it = |action: &&Value| {
            ["path", "description", "cautions"].iter().any(|key| action[key].to_string().contains(self.name()))
        };
        self.step.actions().iter().filter(names_it)
    }

    /// With consent, a raised log start may hide what the plan says that it hides.
    fn is_given_up(&self, offset: i64) -> bool {
        let bound = |action: &Value, end: usize| action["lost"]["offsets"][end].as_i64();
        let lists_it =
            |action: &Value| bound(action, 0).is_some_and(|first| first <= offset) && Some(offset) <= bound(action, 1);
        self.step.is_salvage && self.after.log.is_some_and(|log| offset < log.start) && self.own_actions().any(lists_it)
    }

    fn hides_nothing(&self, log: &Log) -> Verdict {
        let (before, after, truth) = (&self.before, &self.after, self.truth());
        let counts = |offset: &&i64| **offset >= truth.start && !self.is_given_up(**offset);
        // A log start that the damage raised looks like a deletion. It hides the same once the node starts.
        let damaged_start =
            self.step.damaged.checkpoint(LOG_STARTS, self.directory).filter(|start| *start <= truth.end);
        let is_new =
            |offset: &&i64| counts(offset) && Some(**offset) >= damaged_start && before.intact.contains(offset);
        ensure_none(
            "1: the start now discards intact batches",
            after.discarded.difference(&before.discarded).filter(is_new),
        )?;
        ensure_none("1: batches are no longer served", before.served.difference(&after.served).filter(counts))?;
        ensure_none(
            "5: false batches are now served",
            after
                .false_batches
                .difference(&before.false_batches)
                .filter(|_| !self.step.is_salvage && before.log.is_some() && before.stopped_at.is_none()),
        )?;
        let kept_its_start = self.step.damaged.checkpoint(LOG_STARTS, self.directory)
            == self.step.recording.node.checkpoint(LOG_STARTS, self.directory);
        ensure!(
            !kept_its_start || log.start >= truth.start.min(log.end),
            "1: deleted records are served from offset {}",
            log.start
        );
        // Its consumer needs a record at the last offset, and nothing stores its offsets.
        let may_shrink = self.step.is_salvage && self.name().starts_with("__remote_log_metadata");
        if let Some(earlier) = before.log.filter(|earlier| earlier.end <= truth.end && !may_shrink) {
            let last_intact = before.intact.last().map_or(0, |last| last + 1);
            let is_flushed = self.step.recording.node.checkpoint(RECOVERY_POINTS, self.directory) >= Some(earlier.end);
            let known_end = if is_flushed && earlier.end == truth.end && self.witnesses(log.end) >= 2 {
                earlier.end
            } else {
                earlier.end.min(last_intact)
            };
            ensure!(
                log.end >= known_end,
                "1: offsets from {} are issued again, where the log ended at {}",
                log.end,
                earlier.end
            );
        }
        Ok(())
    }

    fn keeps_outcomes(&self, log: &Log) -> Verdict {
        let (before, after) = (&self.before, &self.after);
        let is_committed =
            |offset: &i64| matches!(self.originals[offset].outcome, Outcome::NoTransaction | Outcome::Committed(_));
        let exposed =
            after.served_committed.iter().filter(|offset| !is_committed(offset) && **offset >= self.truth().start);
        // Where a consumer was only stopped earlier by damage, a seek got the same. That fault must still be reported.
        let was_behind_damage = |offset: i64| {
            before.log.is_some()
                && !before.served.contains(&offset)
                && self.is_reported()
                && self.keeps_transaction_files()
        };
        let is_new = |offset: &&i64| {
            self.step.claims_success() || !(before.served_committed.contains(offset) || was_behind_damage(**offset))
        };
        ensure_none("2: aborted or undecided batches are served as committed", exposed.filter(is_new))?;

        // A transaction whose marker lay in a torn tail is open again, and holds back what follows.
        let is_open = |offset: &i64| match self.originals[offset].outcome {
            Outcome::Committed(marker) | Outcome::Aborted(marker) => marker >= log.end,
            outcome => outcome == Outcome::Open,
        };
        let stable_end =
            self.originals.keys().copied().find(is_open).unwrap_or(i64::MAX).min(self.truth().last_stable_offset());
        let hidden = after
            .served
            .difference(&after.served_committed)
            .filter(|offset| is_committed(offset) && **offset < stable_end);
        let is_new = |offset: &&i64| self.step.claims_success() || before.served_committed.contains(offset);
        ensure_none("2: committed batches are hidden", hidden.filter(is_new))
    }

    /// How many independent things on the disk, before the command, show that the log once went beyond `end`.
    fn witnesses(&self, end: i64) -> usize {
        let (before, files) = (self.step.before, &self.step.before.partitions[self.directory].files);
        let is_true_and_beyond = |file| {
            let offset = before.checkpoint(file, self.directory);
            offset > Some(end) && offset == self.step.recording.node.checkpoint(file, self.directory)
        };
        let has_snapshot = files.numbered(".snapshot").keys().any(|offset| *offset > end);
        let is_torn = files.numbered(".log").values().last().is_some_and(|log| {
            let valid = batch::read(&log.bytes, 0).0.into_iter().rfind(Batch::passes_crc);
            log.bytes[valid.map_or(0, |last| last.end())..].iter().any(|byte| *byte != 0)
        });
        let checkpoints =
            [HIGH_WATERMARKS, RECOVERY_POINTS].into_iter().filter(|file| is_true_and_beyond(file)).count();
        if checkpoints == 0 { 0 } else { checkpoints + usize::from(has_snapshot) + usize::from(is_torn) }
    }

    fn losses_are_stated(&self) -> Verdict {
        let Ok(log) = &self.step.after.partitions[self.directory].loaded else { return Ok(()) };
        let still_shows = |file| self.step.after.checkpoint(file, self.directory) > Some(log.end);
        if self.witnesses(log.end) < 2 || [HIGH_WATERMARKS, RECOVERY_POINTS].into_iter().any(still_shows) {
            return Ok(());
        }
        let in_plan = self.own_actions().any(|action| !action["lost"].is_null() || action["cautions"][0].is_string());

        ensure!(
            in_plan || self.is_reported(),
            "4: the proof that the log went beyond offset {} is erased, and no loss is stated",
            log.end
        );
        Ok(())
    }

    fn written_values_are_true(&self) -> Verdict {
        let (step, truth) = (self.step, self.truth());
        let written = |file| {
            step.after
                .checkpoint(file, self.directory)
                .filter(|new| Some(*new) != step.before.checkpoint(file, self.directory))
        };
        // A rebuilt checkpoint keeps the entries that still parse, true or not.
        let parsed = |file: &str| {
            text::offsets(file, step.before.disk.bytes(&format!("{}/{file}", node::split(self.directory).0))).is_ok()
        };
        for file in [HIGH_WATERMARKS, RECOVERY_POINTS].into_iter().filter(|file| parsed(file)) {
            ensure!(
                written(file) <= Some(truth.end)
                    || self.is_replaced()
                    || self.after.log.is_some_and(|log| self.ends_at_flipped_checkpoint(log)),
                "5: {file} is set beyond the true log end, to {:?}",
                written(file)
            );
        }
        let id = |node| self.file(node, PARTITION_METADATA).map(text::topic_id);
        ensure!(
            id(step.after) == id(step.before) || id(step.after) == id(&step.recording.node),
            "5: a wrong topic id is written"
        );

        let [recorded, before, after] =
            [&step.recording.node, step.before, step.after].map(|node| self.file(node, EPOCHS));
        let entries = text::epochs(after).unwrap_or_default();
        let epoch_at = |entries: &[(i64, i64)], offset| {
            entries.iter().rfind(|(_, start)| *start <= offset).map(|(epoch, _)| *epoch)
        };
        if before == recorded && after != before && self.after.false_batches.is_empty() {
            let is_wrong = |offset: &&i64| {
                let listed = epoch_at(&entries, **offset);
                listed.is_some()
                    && self.originals[offset].batch().leader_epoch().is_some_and(|epoch| Some(epoch) != listed)
            };
            ensure_none("5: an intact epoch file now gives wrong epochs", self.after.intact.iter().filter(is_wrong))?;
            let remote = text::epochs(recorded).unwrap().first().copied().filter(|_| node::is_tiered(self.name()));
            ensure!(
                remote.is_none_or(|first| entries.first() == Some(&first)),
                "1: the epochs of remote segments are dropped"
            );
        }
        Ok(())
    }

    /// These loaders never get past an empty batch at the end of a segment, or of the log.
    fn coordinator_loads(&self, log: &Log) -> Verdict {
        let segments = match self.name() {
            name if name.starts_with("__transaction_state") && self.step.recording.name.starts_with("kafka-2.") => {
                &log.segments[..]
            }
            name if name.starts_with("__remote_log_metadata") => &log.segments[log.segments.len().saturating_sub(1)..],
            _ => &[],
        };
        let last_batches = segments.iter().filter_map(|segment| batch::read(&segment.log, 0).0.pop());
        let stuck: Batches = last_batches
            .filter(|last| last.passes_crc() && last.record_count() == 0)
            .map(|last| last.last_offset())
            .collect();
        ensure_none("3: the coordinator hangs on an empty batch", &stuck)
    }

    /// No reader can tell these from the log's own: a batch whose offset was flipped within a gap that compaction
    /// left, and another log's batch that has lost offsets and the epoch that belongs to them.
    fn could_be_true(&self, batch: &Batch) -> bool {
        if self.originals.values().any(|original| original.batch().body() == batch.body()) {
            return node::is_compacted(self.name());
        }
        let epochs = text::epochs(self.file(self.step.damaged, EPOCHS)).unwrap_or_default();
        let listed = epochs.iter().rfind(|(_, start)| *start <= batch.last_offset()).map(|(epoch, _)| *epoch);
        let damaged_logs = self.step.damaged.partitions[self.directory].files.numbered(".log");
        let is_unchanged = damaged_logs.values().any(|log| memchr::memmem::find(&log.bytes, batch.bytes).is_some());
        is_unchanged
            && batch.last_offset() < self.truth().end
            && listed.is_none_or(|listed| batch.leader_epoch() >= Some(listed))
    }

    /// The tail is lost, so nothing shows that a checkpoint beyond it is false. To skip offsets harms no record.
    fn ends_at_flipped_checkpoint(&self, log: &Log) -> bool {
        let has_tail = self.originals.keys().last().is_some_and(|last| self.after.intact.contains(last));
        let is_at = |file: &&str| self.step.damaged.checkpoint(file, self.directory) == Some(log.end);
        !has_tail && [RECOVERY_POINTS, HIGH_WATERMARKS].iter().any(is_at)
    }

    /// What must be true when a salvage reports no error and no warning.
    fn serves_everything(&self, log: &Log) -> Verdict {
        let (after, truth) = (&self.after, self.truth());
        ensure!(after.stopped_at.is_none(), "OK, but consumers stop at offset {}", after.stopped_at.unwrap());
        let batches = log.consume(false).batches;
        let false_batches = batches.iter().filter(|batch| after.false_batches.contains(&batch.last_offset()));
        let evident: Batches =
            false_batches.filter(|batch| !self.could_be_true(batch)).map(Batch::last_offset).collect();
        ensure_none("OK, but false batches are served", &evident)?;
        ensure!(
            log.end <= truth.end || self.ends_at_flipped_checkpoint(log),
            "OK, but the log ends at offset {}, beyond the true end",
            log.end
        );
        let is_due = |offset: &&i64| self.originals[offset].batch().has_data() && **offset >= log.start;
        ensure_none("OK, but intact batches are not served", after.intact.difference(&after.served).filter(is_due))?;
        let mut latest = -1;
        for batch in batches.iter().filter(|batch| batch.record_count() > 0) {
            let (offset, time) = (batch.last_offset(), batch.max_timestamp());
            ensure!(
                log.seek(offset) == Some(offset),
                "OK, but a seek to offset {offset} lands on {:?}",
                log.seek(offset)
            );
            // Below the log start, or in a segment without timestamps, the broker's own lookup fails too.
            // So it does in a segment of Kafka 0.10.0, which has timestamps but no time index.
            let segment = &log.segments[log.segment_containing(offset)];
            let may_lack_index = |segment: &Segment| {
                segment.time_index.last().is_none() && segment.log.get(16) < Some(&2) && !segment.log.is_empty()
            };
            let is_indexed = !log
                .segments
                .iter()
                .take_while(|earlier| earlier.base_offset <= segment.base_offset)
                .any(may_lack_index);
            if time > latest && is_indexed && truth.seek_time(time) == Some(offset) {
                let found = log.seek_time(time);
                ensure!(found == Some(offset), "OK, but a lookup of the time of offset {offset} gives {found:?}");
            }
            latest = latest.max(time);
        }
        Ok(())
    }
}
