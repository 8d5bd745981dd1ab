//! Restores lost batches from another replica, once its history is proven to be the same. The
//! donor is only read.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use super::derived::{create_segment, remove_segment};
use super::draft::{Edits, Reason, content_of};
use super::loss::{self, Loss};
use super::{Action, Grade, keys};
use crate::check::subject::Subject;
use crate::disk::Disk;
use crate::disk::content::Content;
use crate::disk::discover::{FolderPath, LogDir};
use crate::disk::nodes::Node;
use crate::format::batch::Header;
use crate::format::checkpoint::{encode_epochs, epoch_at};
use crate::format::index::DEFAULT_INTERVAL_BYTES;
use crate::format::names::{self, CheckpointKind, FolderKind, Part};
use crate::format::{Offset, identity};
use crate::scan::directory::Directory;
use crate::scan::folder::Folder;
use crate::scan::log::Log;
use crate::scan::partition::{self, Partition};
use crate::scan::walker::Item;
use crate::words;

/// Another replica of one partition.
pub struct Donor<'a> {
    disk: &'a Disk,
    subject: &'a Subject<'a>,
    at: &'a FolderPath,
    folder: Folder,
    directory: Directory,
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

impl<'a> Donor<'a> {
    /// Asks each other copy of the partition in turn, and gives the first answer or every refusal.
    pub fn ask<T>(
        disk: &'a Disk,
        replicas: &'a [Node],
        subject: &'a Subject<'a>,
        question: impl Fn(&Self) -> Result<T, Reason>,
    ) -> Result<T, Reason> {
        let name = &subject.name().partition;
        let own = subject.scan.folder.path.canonicalize().ok();
        let is_replica = |at: &&FolderPath| {
            at.name.partition == *name && at.name.kind == FolderKind::Live && at.path.canonicalize().ok() != own
        };
        let dirs = replicas.iter().flat_map(|node| &node.dirs);
        let mut refusals = Vec::new();
        for (dir, at) in dirs.filter_map(|dir| Some((dir, dir.folders.iter().find(is_replica)?))) {
            match Self::open(disk, dir, at, subject).and_then(|donor| question(&donor)) {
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

    fn open(disk: &'a Disk, dir: &LogDir, at: &'a FolderPath, subject: &'a Subject<'a>) -> Result<Self, Reason> {
        let topic_id = disk
            .read(&at.path.join(names::PARTITION_METADATA))
            .ok()
            .and_then(|file| identity::parse_topic_id(&file).ok());
        if topic_id != subject.scan.known_topic_id() {
            return Err(format!("{} does not have this partition's topic id.", at.path.display()));
        }
        let directory = Directory::read(disk, dir);
        if directory.is_live {
            return Err(format!(
                "A broker is running on {}. Use --refetch, or a copy of its files.",
                dir.path.display()
            ));
        }
        let folder = Folder::read(disk, at).map_err(|cause| super::draft::cannot_read(&at.path, &cause))?;
        Ok(Self { disk, subject, at, folder, directory })
    }

    pub fn log_start_offset(&self) -> Option<Offset> {
        self.directory.loaded(CheckpointKind::LogStart, &self.at.name)
    }

    pub fn restore(&self, losses: &[Loss]) -> Result<Edits, Reason> {
        let mut edits = Edits::default();
        let replacements = losses.iter().map(|loss| self.replacement(&mut edits, loss)).collect::<Result<Vec<_>, _>>();
        match replacements {
            Ok(replacements) => {
                loss::replace(&mut edits, self.disk, self.subject, losses, replacements).map(|()| edits)
            }
            Err(_) if self.subject.may_be_compacted() => self.copy_whole(),
            Err(reason) => Err(reason),
        }
    }

    pub fn restore_head(&self, offsets: Range<Offset>) -> Result<Edits, Reason> {
        if self.subject.may_be_compacted() {
            return self.copy_whole();
        }
        let mut edits = Edits::default();
        // The log start may lie inside a batch.
        let theirs = self.proven(offsets.clone(), None)?;
        let first = theirs.inside.first().map_or(offsets.start, |first| first.base_offset);
        create_segment(&mut edits, self.disk, self.subject, first, theirs.bytes);
        edits.say(self.action(&self.subject.scan.folder.path, [first, offsets.end - 1]));
        Ok(edits)
    }

    pub fn restore_epochs(&self) -> Result<Edits, Reason> {
        let theirs = self.scan();
        self.prove_same_epochs(&theirs)?;
        let (path, end) = (self.subject.scan.folder.path.join(names::EPOCHS), self.subject.scan.end_offset());
        let entries: Vec<_> =
            theirs.epoch_entries().iter().filter(|entry| Some(entry.start_offset) <= end).copied().collect();
        let mut edits = Edits::default();
        edits.say(Action::safe(&path, format!("Take its entries from {}.", self.at.path.display())));
        edits.write(path, encode_epochs(&entries));
        Ok(edits)
    }

    pub fn restore_start(&self) -> Result<Edits, Reason> {
        let (name, path) = (&self.at.name.partition, self.subject.checkpoint_path(CheckpointKind::LogStart));
        let start =
            self.log_start_offset().ok_or_else(|| format!("{} has no log start either.", self.at.path.display()))?;
        let mut edits = self.restore_epochs()?;
        edits.say(Action::safe(&path, format!("Take the log start of {name}, {start}, from the same replica.")));
        edits.set_entry(path, name, Some(start));
        Ok(edits)
    }

    fn replacement(&self, edits: &mut Edits, loss: &Loss) -> Result<Content, Reason> {
        if loss.offsets.is_empty() {
            return Err("The damage holds batches that no offset accounts for, so a replica cannot stand in for them."
                .to_owned());
        }
        let theirs = self.proven(loss.offsets.clone(), loss.sole_batch())?;
        edits.say(self.action(&self.subject.path_of(loss.segment, Part::Log), loss.inclusive()));
        Ok(theirs.bytes)
    }

    /// The donor's batches for `offsets`, if both logs agree around them.
    fn proven(&self, offsets: Range<Offset>, lost_batch: Option<&Header>) -> Result<Stretch, Reason> {
        let (ours, theirs) =
            (stretch(self.disk, &self.subject.scan.folder, &offsets)?, stretch(self.disk, &self.folder, &offsets)?);
        let refuse = |fact: &str| {
            Err(format!("{} {fact} {}.", self.at.path.display(), words::offsets([offsets.start, offsets.end - 1])))
        };
        let pairs = [ours.before.zip(theirs.before), ours.after.zip(theirs.after)];
        let epochs_agree = theirs.inside.iter().all(|batch| {
            batch.is_legacy()
                || epoch_at(self.subject.scan.epoch_entries(), batch.last_offset)
                    .is_none_or(|epoch| epoch == batch.leader_epoch)
        });
        // A neighbour that this log lost as well is proven when its own turn comes.
        let adjoins = |batch: &Header| {
            batch.next_offset() == offsets.start || batch.base_offset == offsets.end || self.subject.may_be_compacted()
        };
        let anchors: Vec<_> = pairs.into_iter().flatten().filter(|(ours, _)| adjoins(ours)).collect();
        if !epochs_agree || anchors.iter().any(|(ours, theirs)| ours != theirs && adjoins(theirs)) {
            return refuse("has diverged from this replica around");
        }
        let is_contiguous = theirs.inside.is_sorted_by(|a, b| a.next_offset() == b.base_offset)
            && !theirs.inside.iter().any(Header::is_filler);
        let starts_right = |first: &Header| {
            first.base_offset == offsets.start || (ours.before.is_none() && first.base_offset < offsets.start)
        };
        let covers = theirs.inside.first().is_some_and(starts_right)
            && theirs.inside.last().is_some_and(|last| last.next_offset() == offsets.end);
        if theirs.is_damaged || !is_contiguous || !covers || anchors.iter().any(|(ours, theirs)| ours != theirs) {
            return refuse("does not have all of");
        }
        let lacks_successor = ours.after.is_some_and(|after| adjoins(&after)) && theirs.after.is_none();
        if (anchors.is_empty() || lacks_successor) && self.subject.scan.epoch_entries().is_empty() {
            return refuse("cannot be shown to share this replica's history at");
        }
        let is_identical = matches!((lost_batch, &theirs.inside[..]), (Some(lost), [found]) if lost.crc == found.crc);
        let cleaned_below = self
            .subject
            .entry(CheckpointKind::Cleaner)
            .max(self.directory.stored(CheckpointKind::Cleaner, &self.at.name));
        let is_uncleaned = cleaned_below <= Some(offsets.start) && !theirs.inside.iter().any(Header::shows_compaction);
        if self.subject.may_be_compacted() && !is_identical && !is_uncleaned {
            return refuse("may have been compacted differently at");
        }
        Ok(theirs)
    }

    /// Two compacted copies cannot be spliced: one may have dropped a tombstone that the other needs.
    fn copy_whole(&self) -> Result<Edits, Reason> {
        let (theirs, ours) = (self.scan(), self.subject.scan);
        let has_loss = |segment: &crate::scan::segment::Segment| {
            segment.failure.is_some() || !segment.tally.faults.is_empty() || !segment.tally.salvaged.is_empty()
        };
        if theirs.segments.iter().any(has_loss)
            || theirs.end_offset() < self.subject.lost_end_offset().or(ours.end_offset())
        {
            return Err(format!(
                "A compacted log is copied whole, and {} is damaged or behind.",
                self.at.path.display()
            ));
        }
        self.prove_same_epochs(&theirs)?;
        let mut edits = Edits::default();
        ours.segments.iter().for_each(|segment| remove_segment(&mut edits, self.subject, segment));
        ours.folder
            .producer_snapshots
            .iter()
            .for_each(|offset| edits.remove(ours.folder.numbered(*offset, Part::ProducerSnapshot)));
        for files in &self.folder.segments {
            create_segment(
                &mut edits,
                self.disk,
                self.subject,
                files.base_offset,
                content_of(self.disk, &self.folder.path_of(files, Part::Log))?,
            );
            if files.has(Part::TxnIndex) {
                edits.write(
                    ours.folder.numbered(files.base_offset, Part::TxnIndex),
                    content_of(self.disk, &self.folder.path_of(files, Part::TxnIndex))?,
                );
            }
        }
        for offset in &self.folder.producer_snapshots {
            edits.write(
                ours.folder.numbered(*offset, Part::ProducerSnapshot),
                content_of(self.disk, &self.folder.numbered(*offset, Part::ProducerSnapshot))?,
            );
        }
        edits.write(ours.folder.path.join(names::EPOCHS), encode_epochs(theirs.epoch_entries()));
        edits.set_entry(self.subject.checkpoint_path(CheckpointKind::Cleaner), &self.at.name.partition, None);
        let description =
            format!("Replace the whole log with {}, since compacted copies cannot be spliced.", self.at.path.display());
        edits.say(match keys::only_in(self.disk, self.subject, &self.folder).map_err(|error| format!("{error}."))? {
            0 => Action::safe(&ours.folder.path, description),
            lacking => Action::new(Grade::Lossy, &ours.folder.path, format!(
                "{description} It lacks this copy's value of {}: either they have since been deleted, or it has lost them.",
                words::counted(lacking, "key")
            )),
        });
        Ok(edits)
    }

    /// Equal epochs at equal offsets mean that the same leaders wrote both logs.
    fn prove_same_epochs(&self, theirs: &Partition) -> Result<(), Reason> {
        let entries = theirs.epoch_entries();
        let mut ends = self
            .subject
            .epoch_runs()
            .filter(|run| run.epoch >= 0)
            .flat_map(|run| run.last_offsets.map(|offset| (offset, run.epoch)));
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

    fn scan(&self) -> Partition {
        let options = partition::Options {
            deep: false,
            index_interval_bytes: DEFAULT_INTERVAL_BYTES,
            recovery_point: None,
            log_start_offset: self.log_start_offset(),
            from_offset: None,
            rebuild_from: None,
            keep_producers: false,
        };
        Partition::scan(self.disk, self.at, options)
    }

    fn action(&self, path: &Path, offsets: [Offset; 2]) -> Action {
        Action::safe(path, format!("Restore {} from {}.", words::offsets(offsets), self.at.path.display()))
    }
}

fn stretch(disk: &Disk, folder: &Folder, offsets: &Range<Offset>) -> Result<Stretch, Reason> {
    let mut stretch = Stretch::default();
    let walked = Log::open(disk, folder).walk(offsets.start - 1, |path, walker, item| {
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
