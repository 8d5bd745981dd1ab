//! Plans `repair`: fixes what the findings name, checks the overlay, and goes on until nothing is
//! left. A partition is fixed wholly or not at all.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::draft::{Draft, Edits, Reason, content_of, overwriting};
use super::markers::Outcomes;
use super::mend::Mender;
use super::source_replica::SourceReplica;
use super::{Action, Grade, Plan, Skipped, checkpoints, derived, heal};
use crate::check::catalogue::Code;
use crate::check::finding::{Finding, Fix};
use crate::check::forecast::Outcome;
use crate::check::judge;
use crate::check::report::Report;
use crate::check::subject::PartitionFacts;
use crate::check::survey::{NodeFacts, Options};
use crate::format::Offset;
use crate::format::names;
use crate::scan::discover::LogDir;
use crate::scan::given::Node;
use crate::scan::metadata_snapshot::Correction;
use crate::store::Store;
use crate::store::edit::Stage;
use crate::words::{self, counted};

/// A fix can uncover another fault, but a chain this long means that the fixes go in circles.
const MOST_ROUNDS: usize = 64;

/// What the operator has asked for and allowed.
#[derive(Default)]
pub struct Consent {
    pub allow_data_loss: bool,
    pub last_copy: bool,
    pub refetch: bool,
    pub replicas: Vec<Node>,
    pub outcomes: Outcomes,
    /// Empty stands for every code.
    pub only: Vec<Code>,
}

impl Consent {
    pub(super) fn permit(&self, edits: Edits) -> Result<Edits, Reason> {
        match edits.actions.iter().find(|action| action.grade == Grade::Lossy && !self.allow_data_loss) {
            Some(lossy) => Err(format!("This is not certain enough without --allow-data-loss: {}", lossy.description)),
            None => Ok(edits),
        }
    }
}

struct Planner<'a> {
    consent: &'a Consent,
    options: &'a Options,
    original: &'a NodeFacts,
    /// By partition directory, or by file where a finding has none.
    skipped: BTreeMap<PathBuf, Reason>,
    /// The findings that `--only` passes over. What a fix uncovers is fixed too.
    unselected: HashSet<(Code, PathBuf)>,
    mender: Mender<'a>,
}

pub fn plan(store: &Store, node: &Node, options: &Options, consent: &Consent) -> Plan {
    let original = NodeFacts::take(store, node, options);
    let before = judge(&original);
    let is_unselected = |finding: &&Finding| !consent.only.is_empty() && !consent.only.contains(&finding.code);
    let unselected =
        before.findings.iter().filter(is_unselected).map(|finding| (finding.code, finding.path.clone())).collect();
    let mut planner = Planner {
        consent,
        options,
        original: &original,
        skipped: BTreeMap::new(),
        unselected,
        mender: Mender::new(consent),
    };
    // Each failed attempt holds back something more, so this ends.
    let (draft, foreseen) = std::iter::repeat_with(|| planner.attempt(store, &before))
        .flatten()
        .next()
        .unwrap_or_else(|| (Draft::new(store), before.clone()));
    let skipped = planner.skipped.into_iter().map(|(path, reason)| Skipped { path, reason }).collect();
    Plan { actions: draft.actions, skipped, overlay: draft.store.planned().clone(), before, foreseen: Some(foreseen) }
}

fn owner(finding: &Finding) -> &Path {
    finding.partition_dir.as_deref().unwrap_or(&finding.path)
}

impl Planner<'_> {
    /// `None` if something that was already changed has to be held back after all.
    fn attempt(&mut self, store: &Store, before: &Report) -> Option<(Draft, Report)> {
        let (mut draft, mut report, mut latest) = (Draft::new(store), before.clone(), None::<NodeFacts>);
        let mut clearing_the_way = HashSet::new();
        for round in 1.. {
            let node_facts = latest.as_ref().unwrap_or(self.original);
            let is_wanted = |finding: &&Finding| {
                finding.is_alarm()
                    && finding.fix != Fix::Manual
                    && !self.skipped.contains_key(owner(finding))
                    && !self.unselected.contains(&(finding.code, finding.path.clone()))
            };
            let wanted: Vec<_> = report.findings.iter().filter(is_wanted).collect();
            if wanted.is_empty() {
                break;
            }
            let lets_broker_load = |finding: &&&Finding| {
                finding.effect.is_some()
                    || (finding.partition_dir.is_none() && finding.code != Code::CleanMarkerAfterLoss)
            };
            clearing_the_way.extend(wanted.iter().filter(lets_broker_load).map(|finding| owner(finding).to_owned()));
            let (mut must_restart, mut all) = (false, Edits::default());
            for (owner, outcome) in self.round(&draft.store, node_facts, &wanted) {
                match outcome.and_then(|edits| {
                    Some(edits)
                        .filter(|edits| round < MOST_ROUNDS && !edits.is_empty())
                        .ok_or_else(|| "Its fixes do not lead to a sound state.".to_owned())
                }) {
                    Ok(edits) => all.absorb(edits),
                    Err(reason) => {
                        must_restart |= draft.has_touched(&owner) || draft.store.planned().change(&owner).is_some();
                        self.skipped.insert(owner, reason);
                    }
                }
            }
            if must_restart {
                return None;
            }
            draft.add(all);
            draft.empty_markers_beside_changed_logs(node_facts);
            let next = draft.read_again(node_facts, self.options);
            report = judge(&next);
            latest = Some(next);
        }
        let Some(harm) = newly_discarded(before, &report) else { return Some((draft, report)) };
        let reason = format!("With this fixed, the next start would {harm}.");
        if self.consent.allow_data_loss || clearing_the_way.is_empty() {
            draft.actions.push(Action::new(Grade::Lossy, &self.original.node.dirs[0].path, reason));
            return Some((draft, report));
        }
        self.skipped.extend(
            clearing_the_way
                .into_iter()
                .map(|path| (path, format!("{reason} Mend that first, or add --allow-data-loss."))),
        );
        None
    }

    fn round(
        &self,
        store: &Store,
        node_facts: &NodeFacts,
        wanted: &[&Finding],
    ) -> Vec<(PathBuf, Result<Edits, Reason>)> {
        let partitions: Vec<_> = node_facts
            .partitions()
            .map(|(directory, scan)| PartitionFacts { scan, directory, cluster: &node_facts.cluster })
            .collect();
        let by_partition_dir: HashMap<_, _> =
            partitions.iter().map(|facts| (facts.scan.partition_dir.path.as_path(), facts)).collect();
        let mut by_owner: BTreeMap<&Path, Vec<&Finding>> = BTreeMap::new();
        wanted.iter().for_each(|finding| by_owner.entry(owner(finding)).or_default().push(finding));
        // Checkpoints are rebuilt from logs that are already mended.
        if wanted.iter().any(|finding| finding.fix == Fix::RepairLog) {
            by_owner.retain(|_, findings| {
                findings.iter().any(|finding| finding.fix == Fix::RepairLog || finding.code == Code::CleanMarkerFalse)
            });
        }
        let fix = |(owner, findings): (&Path, Vec<&Finding>)| {
            let facts = by_partition_dir.get(owner).copied();
            // Everything else in a partition derives from its batches and their segments' names.
            let rank = |finding: &&Finding| match finding.fix {
                Fix::RepairLog => 0,
                Fix::RenameSegment { .. } | Fix::ForgetHead => 1,
                _ => 2,
            };
            let first = findings.iter().map(rank).min();
            let mut due: Vec<_> = findings.into_iter().filter(|finding| Some(rank(finding)) == first).collect();
            due.dedup_by(|a, b| {
                a.fix == b.fix
                    && matches!(a.fix, Fix::RepairLog | Fix::RebuildIndexes { .. } | Fix::RebuildCheckpoint(_))
            });
            let mut edits = Edits::default();
            let outcome = due.into_iter().try_for_each(|finding| {
                self.fix(store, node_facts, &partitions, facts, finding).map(|more| edits.absorb(more))
            });
            (owner.to_owned(), outcome.map(|()| edits))
        };
        by_owner.into_par_iter().map(fix).collect()
    }

    fn fix(
        &self,
        store: &Store,
        node_facts: &NodeFacts,
        partitions: &[PartitionFacts],
        facts: Option<&PartitionFacts>,
        finding: &Finding,
    ) -> Result<Edits, Reason> {
        let (path, mut edits) = (&finding.path, Edits::default());
        if node_facts.node.dirs.iter().filter_map(LogDir::metadata_log).nth(1).is_some() {
            return Err("These directories hold two metadata logs, and a fix could go by the wrong one. Give one node at a time, or move the other log out.".to_owned());
        }
        if facts.is_some_and(|facts| facts.scan.partition_dir.only_file.is_some()) {
            return Err(
                "One file alone cannot be repaired. Give its partition directory or its log directory.".to_owned()
            );
        }
        if facts.is_some_and(|facts| facts.scan.has_unknown_bytes()) {
            return Err(
                "Part of it could not be read, and may be whole. Copy the disk with ddrescue, and repair the copy."
                    .to_owned(),
            );
        }
        let segment = |base_offset: Offset| {
            facts.and_then(|facts| facts.scan.segments.iter().find(|segment| segment.files.base_offset == base_offset))
        };
        match (&finding.fix, facts) {
            (Fix::Write(bytes), _) => {
                let change = if path.ends_with(names::CLEAN_SHUTDOWN_FILE) {
                    "Empty it. The broker still skips recovery, but no longer tells the controller that it lost nothing."
                } else if path.ends_with(names::PARTITION_METADATA) {
                    "Write it anew, with the topic id that the metadata log gives."
                } else {
                    "Write it anew, from the partition's batches."
                };
                edits.say(Action::safe(path, change));
                let stage = if path.ends_with(names::CLEAN_SHUTDOWN_FILE) { Stage::Prepare } else { Stage::Logs };
                edits.write_in(stage, path, bytes.clone());
            }
            (Fix::CorrectSnapshot(Correction::Bit { flipped, batch_bytes }), _) => {
                let (splice, action) = heal::flip_back(store, path, *flipped, *batch_bytes)?;
                edits.say(action);
                edits.write(path, content_of(store, path)?.spliced([splice]));
                return self.consent.permit(edits);
            }
            (Fix::CorrectSnapshot(Correction::Header(position, bytes)), _) => {
                edits.say(Action::safe(
                    path,
                    format!("Correct {} at position {}.", counted(bytes.len(), "byte"), words::grouped(position)),
                ));
                edits.write(path, content_of(store, path)?.spliced([overwriting(*position, bytes.clone())]));
            }
            (Fix::Remove, _) => {
                for path in [path].into_iter().chain(&finding.related) {
                    edits.say(Action::safe(path, "Remove it."));
                    edits.remove(path);
                }
            }
            (Fix::SetEntry { kind, partition, offset, hides }, _) => {
                let change = offset.map_or(format!("Remove the entry of {partition}."), |offset| {
                    format!("Set the {} of {partition} to {offset}.", kind.noun())
                });
                match hides {
                    Some(hidden) if !self.consent.allow_data_loss => {
                        return Err(format!(
                            "Raising its log start hides {}. Add --allow-data-loss.",
                            words::offsets(hidden)
                        ));
                    }
                    Some(hidden) => edits.say(Action {
                        lost: checkpoints::lost(hidden.clone()),
                        ..Action::new(Grade::Lossy, path, change)
                    }),
                    None => edits.say(Action::safe(path, change)),
                }
                edits.set_entry(path.clone(), partition, *offset);
            }
            (Fix::RebuildCheckpoint(kind), _) => {
                let is_its_own = |directory: &&crate::scan::directory::LogDirScan| {
                    directory.dir.is_complete && directory.dir.path.join(kind.file_name()) == *path
                };
                let directory = node_facts.directories().find(is_its_own).filter(|_| !node_facts.is_narrowed);
                let directory = directory.ok_or("Rebuilding a checkpoint needs every partition of its log directory. Give the directory, without --topic.")?;
                let own: Vec<_> =
                    partitions.iter().filter(|facts| std::ptr::eq(facts.directory, directory)).copied().collect();
                return checkpoints::rebuild(store, &self.consent.replicas, directory, &own, *kind);
            }
            (Fix::RepairLog, Some(facts)) => return self.mender.mend(store, node_facts, facts),
            (Fix::ForgetHead, Some(facts)) => return self.mender.mend_head(store, facts, finding),
            (Fix::EpochsFromReplica, Some(facts)) => {
                return SourceReplica::ask(store, &self.consent.replicas, facts, SourceReplica::restore_epochs);
            }
            (Fix::StartFromReplica, Some(facts)) => {
                return SourceReplica::ask(store, &self.consent.replicas, facts, SourceReplica::restore_start);
            }
            (Fix::RebuildIndexes { segment: name }, Some(facts)) if let Some(segment) = segment(*name) => {
                derived::rebuild_indexes(&mut edits, store, facts, segment)?
            }
            (Fix::RenameSegment { from, to }, Some(facts)) if let Some(segment) = segment(*from) => {
                derived::rename_segment(&mut edits, store, facts, segment, *to)?
            }
            (Fix::SnapshotAtEnd, Some(facts)) => {
                if *path != facts.scan.partition_dir.path {
                    edits.say(Action::safe(path, "Remove it."));
                    edits.remove(path);
                }
                if derived::snapshot_at_end(&mut edits, facts) {
                    edits
                        .say(Action::safe(&facts.scan.partition_dir.path, "Write a producer snapshot at the log end."));
                }
            }
            _ => {}
        }
        Ok(edits)
    }
}

/// What the plan would make the next start discard, where it now would not.
fn newly_discarded(before: &Report, after: &Report) -> Option<String> {
    let discarded = |report: &Report| -> BTreeMap<PathBuf, u64> {
        let starting = report.forecast().filter(|forecast| forecast.outcome != Outcome::Fails);
        starting
            .into_iter()
            .flat_map(|forecast| &forecast.partitions)
            .map(|partition| (partition.path.clone(), partition.discarded_records))
            .collect()
    };
    let before = discarded(before);
    let (path, records) =
        discarded(after).into_iter().find(|(path, records)| records > before.get(path).unwrap_or(&0))?;
    Some(format!("discard {} of {}", counted(records, "intact record"), path.display()))
}
