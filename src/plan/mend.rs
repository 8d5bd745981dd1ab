//! Chooses how to mend a log that has lost batches, among the ways that the operator allows.

use std::sync::OnceLock;

use super::draft::{Edits, Reason};
use super::markers::Evidence;
use super::repair::Consent;
use super::source_replica::SourceReplica;
use super::{Action, Grade, checkpoints, heal, loss, refetch, salvage};
use crate::check::cluster::Replicas;
use crate::check::finding::Finding;
use crate::check::subject::PartitionFacts;
use crate::check::survey::NodeFacts;
use crate::format::checkpoint::encode_epochs;
use crate::format::names::{self, PartitionDirKind};
use crate::scan::discover::PartitionPath;
use crate::state::groups::{self, Committed};
use crate::store::Store;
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
    pub fn mend(&self, store: &Store, node_facts: &NodeFacts, facts: &PartitionFacts) -> Result<Edits, Reason> {
        let corrected = heal::heal(store, facts, Grade::Safe)?;
        if !corrected.is_empty() {
            return Ok(corrected);
        }
        let losses = loss::losses(facts);
        let Some(first) = losses.first() else { return Ok(corrected) };
        let mut refusals = Vec::new();
        if !self.consent.replicas.is_empty() && !facts.name().is_metadata_log() {
            match SourceReplica::ask(store, &self.consent.replicas, facts, |source_replica| {
                self.consent.permit(source_replica.restore(&losses)?)
            }) {
                Ok(edits) => return Ok(edits),
                Err(reason) => refusals.push(reason),
            }
        }
        if self.consent.refetch && facts.name().is_checkpointed() {
            match refetch::refetch(store, facts, Some(first)) {
                Ok(edits) => return Ok(edits),
                Err(reason) => refusals.push(reason),
            }
        }
        let unsure = heal::heal(store, facts, Grade::Lossy)?;
        if !unsure.actions.is_empty() {
            return self.consent.permit(unsure);
        }
        if facts.name().is_metadata_log() {
            return Err("The metadata log is never cut. The finding says how to rejoin the quorum.".to_owned());
        }
        let lost = words::some_of(
            losses.iter().filter(|loss| !loss.offsets.is_empty()).map(|loss| words::offsets(&loss.offsets)),
        );
        self.may_lose(facts, if lost.is_empty() { "bytes that may be records" } else { &lost }, &refusals)?;
        let logs_of = |topic: &str| -> Vec<&PartitionPath> {
            node_facts
                .node
                .partition_dirs()
                .filter(|partition_dir| {
                    partition_dir.name.partition.topic == topic && partition_dir.name.kind == PartitionDirKind::Live
                })
                .collect()
        };
        let committed = self.committed.get_or_init(|| groups::committed(store, &logs_of(names::OFFSETS_TOPIC)));
        salvage::salvage(
            &Evidence::gather(store, facts, logs_of(names::TRANSACTIONS_TOPIC), &self.consent.outcomes),
            &losses,
            &committed.offsets,
        )
    }

    pub fn mend_head(&self, store: &Store, facts: &PartitionFacts, finding: &Finding) -> Result<Edits, Reason> {
        let (Some(offsets), mut edits, mut refusals) = (finding.offsets.clone(), Edits::default(), Vec::new()) else {
            return Ok(Edits::default());
        };
        let restored = || {
            SourceReplica::ask(store, &self.consent.replicas, facts, |source_replica| {
                self.consent.permit(source_replica.restore_head(offsets.clone())?)
            })
        };
        let ways = [
            (!self.consent.replicas.is_empty()).then(restored),
            self.consent.refetch.then(|| refetch::refetch(store, facts, None)),
        ];
        for way in ways.into_iter().flatten() {
            match way {
                Ok(edits) => return Ok(edits),
                Err(reason) => refusals.push(reason),
            }
        }
        self.may_lose(facts, &words::offsets(&offsets), &refusals)?;
        let (partition_dir, first) = (&facts.scan.partition_dir, offsets.end);
        let mut entries = facts.scan.epoch_entries().to_vec();
        entries.drain(..entries.partition_point(|entry| entry.start_offset <= first).saturating_sub(1));
        entries.iter_mut().take(1).for_each(|entry| entry.start_offset = first);
        edits.write(partition_dir.path.join(names::EPOCHS), encode_epochs(&entries));
        partition_dir
            .orphans
            .iter()
            .filter(|(offset, _)| *offset < first)
            .for_each(|(offset, part)| edits.remove(partition_dir.numbered(*offset, *part)));
        edits.say(Action {
            lost: checkpoints::lost(offsets),
            ..Action::new(Grade::Lossy, &partition_dir.path, format!("Accept that the log starts at offset {first}."))
        });
        Ok(edits)
    }

    /// A salvaged follower would rejoin the ISR, and never fetch what it lacks.
    fn may_lose(&self, facts: &PartitionFacts, lost: &str, refusals: &[Reason]) -> Result<(), Reason> {
        let replicas = facts.replicas();
        let is_last = replicas == Replicas::Sole || self.consent.last_copy || !facts.is_in_use();
        let refetch = if self.consent.refetch { "" } else { "--refetch if another broker leads it, or " };
        let replica = if self.consent.replicas.is_empty() { "--from-replica DIR" } else { "another replica" };
        let advice = match (self.consent.allow_data_loss, is_last) {
            (true, true) => return Ok(()),
            (false, true) => "To keep all the rest, add --allow-data-loss.".to_owned(),
            _ => format!("Use {refetch}{replica}. Only if no better copy exists, --allow-data-loss --last-copy."),
        };
        Err([&[format!("It has lost {lost}.")], refusals, &[replicas.sentence(), advice]].concat().join(" "))
    }
}
