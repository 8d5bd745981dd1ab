//! Chooses how to mend a log that has lost batches, among the ways that the operator allows.

use std::sync::OnceLock;

use super::donor::Donor;
use super::draft::{Edits, Reason};
use super::markers::Evidence;
use super::repair::Consent;
use super::{Action, Grade, checkpoints, heal, loss, refetch, salvage};
use crate::check::cluster::Copies;
use crate::check::finding::Finding;
use crate::check::subject::Subject;
use crate::check::survey::Survey;
use crate::disk::Disk;
use crate::disk::discover::FolderPath;
use crate::format::checkpoint::encode_epochs;
use crate::format::names::{self, FolderKind};
use crate::state::groups::{self, Committed};
use crate::words;

pub struct Mender<'a> {
    consent: &'a Consent,
    /// Read at the first salvage.
    committed: OnceLock<Committed>,
}

impl<'a> Mender<'a> {
    pub fn new(consent: &'a Consent) -> Self {
        Self { consent, committed: OnceLock::new() }
    }

    /// Heals, restores, refetches or salvages, in that order of preference.
    pub fn mend(&self, disk: &Disk, survey: &Survey, subject: &Subject) -> Result<Edits, Reason> {
        let healed = heal::heal(disk, subject, Grade::Safe)?;
        if !healed.is_empty() {
            return Ok(healed);
        }
        let losses = loss::losses(subject);
        let Some(first) = losses.first() else { return Ok(healed) };
        let mut refusals = Vec::new();
        if !self.consent.replicas.is_empty() && !subject.name().is_metadata_log() {
            match Donor::ask(disk, &self.consent.replicas, subject, |donor| {
                self.consent.permit(donor.restore(&losses)?)
            }) {
                Ok(edits) => return Ok(edits),
                Err(reason) => refusals.push(reason),
            }
        }
        if self.consent.refetch && subject.name().is_checkpointed() {
            match refetch::refetch(disk, subject, Some(first)) {
                Ok(edits) => return Ok(edits),
                Err(reason) => refusals.push(reason),
            }
        }
        let unsure = heal::heal(disk, subject, Grade::Lossy)?;
        if !unsure.actions.is_empty() {
            return self.consent.permit(unsure);
        }
        if subject.name().is_metadata_log() {
            return Err("The metadata log is never cut. The finding says how to rejoin the quorum.".to_owned());
        }
        let lost = words::some_of(
            losses.iter().filter(|loss| !loss.offsets.is_empty()).map(|loss| words::offsets(loss.inclusive())),
        );
        self.may_lose(subject, if lost.is_empty() { "bytes that may be records" } else { &lost }, &refusals)?;
        let logs_of = |topic: &str| -> Vec<&FolderPath> {
            survey
                .node
                .folders()
                .filter(|folder| folder.name.partition.topic == topic && folder.name.kind == FolderKind::Live)
                .collect()
        };
        let committed = self.committed.get_or_init(|| groups::committed(disk, &logs_of(names::OFFSETS_TOPIC)));
        salvage::salvage(
            &Evidence::gather(disk, subject, logs_of(names::TRANSACTIONS_TOPIC), &self.consent.outcomes),
            &losses,
            &committed.offsets,
        )
    }

    pub fn mend_head(&self, disk: &Disk, subject: &Subject, finding: &Finding) -> Result<Edits, Reason> {
        let (Some(offsets), mut edits, mut refusals) = (finding.offsets, Edits::default(), Vec::new()) else {
            return Ok(Edits::default());
        };
        let restored = || {
            Donor::ask(disk, &self.consent.replicas, subject, |donor| {
                self.consent.permit(donor.restore_head(offsets[0]..offsets[1] + 1)?)
            })
        };
        let ways = [
            (!self.consent.replicas.is_empty()).then(restored),
            self.consent.refetch.then(|| refetch::refetch(disk, subject, None)),
        ];
        for way in ways.into_iter().flatten() {
            match way {
                Ok(edits) => return Ok(edits),
                Err(reason) => refusals.push(reason),
            }
        }
        self.may_lose(subject, &words::offsets(offsets), &refusals)?;
        let (folder, first) = (&subject.scan.folder, offsets[1] + 1);
        let mut entries = subject.scan.epoch_entries().to_vec();
        entries.drain(..entries.partition_point(|entry| entry.start_offset <= first).saturating_sub(1));
        entries.iter_mut().take(1).for_each(|entry| entry.start_offset = first);
        edits.write(folder.path.join(names::EPOCHS), encode_epochs(&entries));
        folder
            .orphans
            .iter()
            .filter(|(offset, _)| *offset < first)
            .for_each(|(offset, part)| edits.remove(folder.numbered(*offset, *part)));
        edits.say(Action {
            lost: checkpoints::lost(offsets),
            ..Action::new(Grade::Lossy, &folder.path, format!("Accept that the log starts at offset {first}."))
        });
        Ok(edits)
    }

    /// A salvaged follower would rejoin the ISR, and never fetch what it lacks.
    fn may_lose(&self, subject: &Subject, lost: &str, refusals: &[Reason]) -> Result<(), Reason> {
        let copies = subject.copies();
        let is_last = copies == Copies::Sole || self.consent.last_copy || !subject.is_in_use();
        let refetch = if self.consent.refetch { "" } else { "--refetch if another broker leads it, or " };
        let replica = if self.consent.replicas.is_empty() { "--from-replica DIR" } else { "another replica" };
        let advice = match (self.consent.allow_data_loss, is_last) {
            (true, true) => return Ok(()),
            (false, true) => "To keep all the rest, add --allow-data-loss.".to_owned(),
            _ => format!("Use {refetch}{replica}. Only if no better copy exists, --allow-data-loss --last-copy."),
        };
        Err([&[format!("It has lost {lost}.")], refusals, &[copies.sentence(), advice]].concat().join(" "))
    }
}
