//! Restores lost batches from another replica, once its history is proven to be the same. The
//! source replica is only read.

use std::ops::ControlFlow;
use std::path::Path;

use super::keys;
use super::replace;
use crate::facts::loss::Loss;
use crate::facts::node::NodeFacts;
use crate::facts::options::Options;
use crate::facts::partition::PartitionFacts;
use crate::format::batch::Header;
use crate::format::checkpoint::{encode_epochs, epoch_at};
use crate::plan::action::{Action, Reason, content_of};
use crate::plan::action::{Grade, Step};
use crate::plan::actions::segment_files::{create_segment, remove_segment};

use crate::format::names::{self, CheckpointKind, Part, PartitionDirKind};
use crate::format::{Offset, OffsetRange, identity};
use crate::scan::directory::LogDirScan;
use crate::scan::given::{LogDir, Node, PartitionPath};
use crate::scan::log::Log;
use crate::scan::partition::{self, PartitionScan};
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::store::content::Content;
use crate::words;

/// Another replica of one partition.
pub struct SourceReplica<'a> {
    store: &'a Store,
    facts: &'a PartitionFacts,
    node: &'a Node,
    at: &'a PartitionPath,
    partition_dir: PartitionDir,
    directory: LogDirScan,
}

/// The batches of a range of offsets, and the last before and the first after it.
#[derive(Default)]
struct Stretch {
    before: Option<Header>,
    inside: Vec<Header>,
    bytes: Content,
    after: Option<Header>,
    is_damaged: bool,
}

impl<'a> SourceReplica<'a> {
    /// Asks each other copy of the partition in turn, and gives the first answer or every refusal.
    pub fn ask<T>(
        store: &'a Store,
        replicas: &'a [Node],
        facts: &'a PartitionFacts,
        question: impl Fn(&Self) -> Result<T, Reason>,
    ) -> Result<T, Reason> {
        let name = &facts.name().partition;
        let own = store.canonical(facts.path()).ok();
        let is_replica = |at: &&PartitionPath| {
            at.name.partition == *name
                && at.name.kind == PartitionDirKind::Live
                && store.canonical(&at.path).ok() != own
        };
        let dirs = replicas.iter().flat_map(|node| node.dirs.iter().map(move |dir| (node, dir)));
        let mut refusals = Vec::new();
        for (node, dir, at) in
            dirs.filter_map(|(node, dir)| Some((node, dir, dir.partition_dirs.iter().find(is_replica)?)))
        {
            match Self::open(store, node, dir, at, facts).and_then(|source_replica| question(&source_replica)) {
                Ok(answer) => return Ok(answer),
                Err(reason) => refusals.push(reason),
            }
        }
        Err(if replicas.is_empty() {
            "It needs another replica's files: add --from-replica DIR.".to_owned()
        } else if refusals.is_empty() {
            format!("--from-replica has no other copy of {name}.")
        } else {
            refusals.join(" ")
        })
    }

    fn open(
        store: &'a Store,
        node: &'a Node,
        dir: &LogDir,
        at: &'a PartitionPath,
        facts: &'a PartitionFacts,
    ) -> Result<Self, Reason> {
        let topic_id = store
            .read(&at.path.join(names::PARTITION_METADATA))
            .ok()
            .and_then(|file| identity::parse_topic_id(&file).ok());
        if topic_id != facts.scan.known_topic_id() {
            return Err(format!("{} does not have this partition's topic id.", at.path.display()));
        }
        let directory = LogDirScan::read(store, dir);
        if directory.is_live {
            return Err(format!(
                "A broker is running on {}. Use --refetch, or a copy of its files.",
                dir.path.display()
            ));
        }
        let partition_dir =
            PartitionDir::read(store, at).map_err(|cause| crate::plan::action::cannot_read(&at.path, &cause))?;
        Ok(Self { store, facts, node, at, partition_dir, directory })
    }

    /// As `check` would find on its node. In a compacted log, only the other files show a missing segment.
    fn has_lost_records(&self) -> bool {
        let mut node = self.node.clone();
        for dir in &mut node.dirs {
            dir.partition_dirs.retain(|at| at.path == self.at.path || at.name.is_metadata_log());
        }
        let node = NodeFacts::read(self.store, &node, &Options::default());
        node.partitions.iter().any(|facts| facts.path() == self.at.path && facts.losses.offsets().next().is_some())
    }

    pub fn log_start_offset(&self) -> Option<Offset> {
        self.directory.loaded(CheckpointKind::LogStart, &self.at.name)
    }

    pub fn restore(&self, losses: &[Loss]) -> Result<Action, Reason> {
        let mut action = Action::default();
        let replacements = losses.iter().map(|loss| self.replacement(&mut action, loss)).collect::<Result<Vec<_>, _>>();
        match replacements {
            Ok(replacements) => {
                replace::losses(&mut action, self.store, self.facts, losses, replacements).map(|()| action)
            }
            Err(_) if self.facts.may_be_compacted => self.copy_completely(),
            Err(reason) => Err(reason),
        }
    }

    pub fn restore_head(&self, offsets: OffsetRange) -> Result<Action, Reason> {
        if self.facts.may_be_compacted {
            return self.copy_completely();
        }
        let mut action = Action::default();
        // The log start may lie inside a batch.
        let theirs = self.proven(offsets.clone(), None)?;
        let first = theirs.inside.first().map_or(offsets.start, |first| first.base_offset);
        create_segment(&mut action, self.store, self.facts, first, theirs.bytes);
        action.say(self.step(&self.facts.scan.partition_dir.path, first..offsets.end));
        Ok(action)
    }

    pub fn restore_epochs(&self) -> Result<Action, Reason> {
        let theirs = self.scan();
        self.prove_same_epochs(&theirs)?;
        let (path, end) = (self.facts.scan.partition_dir.path.join(names::EPOCHS), self.facts.scan.end_offset());
        let entries: Vec<_> =
            theirs.epoch_entries().iter().filter(|entry| Some(entry.start_offset) <= end).copied().collect();
        let mut action = Action::default();
        action.say(Step::safe(&path, format!("Take its entries from {}.", self.at.path.display())));
        action.write(path, encode_epochs(&entries));
        Ok(action)
    }

    pub fn restore_start(&self) -> Result<Action, Reason> {
        let (name, path) = (&self.at.name.partition, self.facts.checkpoint_path(CheckpointKind::LogStart));
        let start =
            self.log_start_offset().ok_or_else(|| format!("{} has no log start either.", self.at.path.display()))?;
        let mut action = self.restore_epochs()?;
        action.say(Step::safe(&path, format!("Take the log start of {name}, {start}, from the same replica.")));
        action.set_entry(path, name, Some(start));
        Ok(action)
    }

    fn replacement(&self, action: &mut Action, loss: &Loss) -> Result<Content, Reason> {
        if loss.offsets.is_empty() {
            return Err(
                "The damage contains batches that no offset accounts for, so a replica cannot replace them.".to_owned()
            );
        }
        let theirs = self.proven(loss.offsets.clone(), loss.sole_batch())?;
        action.say(
            self.step(&self.facts.path_of(&self.facts.scan.segments[loss.segment], Part::Log), loss.offsets.clone()),
        );
        Ok(theirs.bytes)
    }

    /// The source replica's batches for `offsets`, if both logs agree around them.
    fn proven(&self, offsets: OffsetRange, lost_batch: Option<&Header>) -> Result<Stretch, Reason> {
        let (ours, theirs) = (
            stretch(self.store, &self.facts.scan.partition_dir, &offsets)?,
            stretch(self.store, &self.partition_dir, &offsets)?,
        );
        let refuse = |fact: &str| Err(format!("{} {fact} {}.", self.at.path.display(), words::offsets(&offsets)));
        let pairs = [ours.before.zip(theirs.before), ours.after.zip(theirs.after)];
        let epochs_agree = theirs.inside.iter().all(|batch| {
            batch.is_legacy()
                || epoch_at(self.facts.scan.epoch_entries(), batch.last_offset)
                    .is_none_or(|epoch| epoch == batch.leader_epoch)
        });
        // A neighbour that this log lost as well is proven when its own turn comes.
        let adjoins = |batch: &Header| {
            batch.next_offset() == offsets.start || batch.base_offset == offsets.end || self.facts.may_be_compacted
        };
        let anchors: Vec<_> = pairs.into_iter().flatten().filter(|(ours, _)| adjoins(ours)).collect();
        if !epochs_agree || anchors.iter().any(|(ours, theirs)| ours != theirs && adjoins(theirs)) {
            return refuse("has diverged from this replica around");
        }
        let is_contiguous = theirs.inside.is_sorted_by(|a, b| a.next_offset() == b.base_offset)
            && !theirs.inside.iter().any(Header::ends_salvaged_gap);
        let starts_right = |first: &Header| {
            first.base_offset == offsets.start || (ours.before.is_none() && first.base_offset < offsets.start)
        };
        let covers = theirs.inside.first().is_some_and(starts_right)
            && theirs.inside.last().is_some_and(|last| last.next_offset() == offsets.end);
        if theirs.is_damaged || !is_contiguous || !covers || anchors.iter().any(|(ours, theirs)| ours != theirs) {
            return refuse("does not have all of");
        }
        let lacks_successor = ours.after.is_some_and(|after| adjoins(&after)) && theirs.after.is_none();
        if (anchors.is_empty() || lacks_successor) && self.facts.scan.epoch_entries().is_empty() {
            return refuse("cannot be shown to share this replica's history at");
        }
        let is_identical = matches!((lost_batch, &theirs.inside[..]), (Some(lost), [found]) if lost.crc == found.crc);
        let cleaned_below = self
            .facts
            .entry(CheckpointKind::Cleaner)
            .max(self.directory.stored(CheckpointKind::Cleaner, &self.at.name));
        let is_uncleaned = cleaned_below <= Some(offsets.start) && !theirs.inside.iter().any(Header::shows_compaction);
        if self.facts.may_be_compacted && !is_identical && !is_uncleaned {
            return refuse("may have been compacted differently at");
        }
        Ok(theirs)
    }

    /// Two compacted replicas cannot be spliced: one may have dropped a tombstone that the other needs.
    pub fn copy_completely(&self) -> Result<Action, Reason> {
        let (theirs, ours) = (self.scan(), &self.facts.scan);
        let has_loss = |segment: &crate::scan::segment::Segment| {
            segment.failure.is_some() || !segment.summary.faults.is_empty() || !segment.summary.salvaged.is_empty()
        };
        if theirs.segments.iter().any(has_loss)
            || self.has_lost_records()
            || theirs.end_offset() < self.facts.losses.flushed_end.or(ours.end_offset())
        {
            return Err(format!(
                "A compacted log is copied completely, and {} is damaged or behind.",
                self.at.path.display()
            ));
        }
        self.prove_same_epochs(&theirs)?;
        let mut action = Action::default();
        ours.segments.iter().for_each(|segment| remove_segment(&mut action, self.facts, segment));
        ours.partition_dir
            .producer_snapshots
            .iter()
            .for_each(|offset| action.remove(ours.partition_dir.numbered(*offset, Part::ProducerSnapshot)));
        for files in &self.partition_dir.segments {
            create_segment(
                &mut action,
                self.store,
                self.facts,
                files.base_offset,
                content_of(self.store, &self.partition_dir.path_of(files, Part::Log))?,
            );
            if files.has(Part::TxnIndex) {
                action.write(
                    ours.partition_dir.numbered(files.base_offset, Part::TxnIndex),
                    content_of(self.store, &self.partition_dir.path_of(files, Part::TxnIndex))?,
                );
            }
        }
        for offset in &self.partition_dir.producer_snapshots {
            action.write(
                ours.partition_dir.numbered(*offset, Part::ProducerSnapshot),
                content_of(self.store, &self.partition_dir.numbered(*offset, Part::ProducerSnapshot))?,
            );
        }
        action.write(ours.partition_dir.path.join(names::EPOCHS), encode_epochs(theirs.epoch_entries()));
        action.set_entry(self.facts.checkpoint_path(CheckpointKind::Cleaner), &self.at.name.partition, None);
        let description = format!(
            "Replace the entire log with {}, since compacted replicas cannot be spliced.",
            self.at.path.display()
        );
        let step = match keys::only_in(self.store, self.facts, &self.partition_dir)
            .map_err(|error| format!("{error}."))?
        {
            0 => Step::safe(&ours.partition_dir.path, description),
            lacking => Step::new(
                Grade::Lossy,
                &ours.partition_dir.path,
                format!(
                    "{description} It lacks this copy's value of {}: either they have since been deleted, or it has lost them.",
                    words::counted(lacking, "key")
                ),
            ),
        };
        // The keys, not the offsets, show what the copy keeps.
        action.say(step.giving_up(Offset::MIN..Offset::MAX));
        Ok(action)
    }

    /// Equal epochs at equal offsets mean that the same leaders wrote both logs.
    fn prove_same_epochs(&self, theirs: &PartitionScan) -> Result<(), Reason> {
        let entries = theirs.epoch_entries();
        let mut ends = self
            .facts
            .scan
            .epoch_runs()
            .filter(|run| run.epoch.is_set())
            .flat_map(|run| run.batch_ends().map(|offset| (offset, run.epoch)));
        match ends.find(|(offset, epoch)| epoch_at(entries, *offset).is_some_and(|listed| listed != *epoch)) {
            _ if entries.is_empty() => {
                Err(format!("{} has no leader epochs to prove its history.", self.at.path.display()))
            }
            Some((offset, _)) => {
                Err(format!("{} has diverged from this replica by offset {offset}.", self.at.path.display()))
            }
            None => Ok(()),
        }
    }

    fn scan(&self) -> PartitionScan {
        let options = partition::Options { log_start_offset: self.log_start_offset(), ..Default::default() };
        PartitionScan::scan(self.store, self.at, options)
    }

    fn step(&self, path: &Path, offsets: OffsetRange) -> Step {
        Step::safe(path, format!("Restore {} from {}.", words::offsets(&offsets), self.at.path.display()))
    }
}

fn stretch(store: &Store, partition_dir: &PartitionDir, offsets: &OffsetRange) -> Result<Stretch, Reason> {
    let mut stretch = Stretch::default();
    let walked = Log::open(store, partition_dir).walk(offsets.start - 1, |path, walker, item| {
        let Item::Batch(batch) = item else { return ControlFlow::Continue(()) };
        if batch.header.last_offset < offsets.start {
            stretch.before = Some(batch.header);
        } else if batch.header.base_offset < offsets.end {
            stretch.is_damaged |=
                batch.stored.is_some() || walker.verify_records(batch.position, &batch.header).is_err();
            stretch.inside.push(batch.header);
            stretch.bytes.extend(Content::stored(path, batch.position..batch.end()).pieces().cloned());
        } else {
            stretch.after = Some(batch.header);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    walked.map(|()| stretch).map_err(|error| format!("{error}."))
}
