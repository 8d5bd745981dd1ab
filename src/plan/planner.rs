//! Takes actions in rounds, each on the result of the last, until none is left. What the gate then refuses is
//! skipped, and the rounds start over.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::action::{Action, Reason};
use super::actions::clean_shutdown;
use super::assessment::Assessment;
use super::consent::Consent;
use super::draft::Draft;
use super::gate::{self, Approved, Blame, Violation};
use crate::check::report::Report;
use crate::facts::options::Options;
use crate::finding::Effect;
use crate::store::Store;
use crate::words::lossy_path;

/// A fix can uncover another fault, but a chain this long means that the fixes go in circles.
const MOST_ROUNDS: usize = 64;

pub struct Plan {
    pub approved: Approved,
    pub skipped: Vec<Skipped>,
    /// The check that the plan starts from.
    pub before: Report,
    /// The check of the overlay.
    pub foreseen: Report,
}

/// Something that could be fixed, and is left untouched.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub reason: String,
}

/// By partition directory, or by file outside one.
pub(super) type Skips = BTreeMap<PathBuf, Reason>;

/// Each owner's action, or why it can have none.
pub(super) type Round = Vec<(PathBuf, Result<Action, Reason>)>;

pub(super) struct Planner<'a> {
    pub store: &'a Store,
    pub options: &'a Options,
    pub consent: &'a Consent,
    pub before: &'a Assessment,
}

impl Plan {
    pub fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        let (mut approved, mut skipped, mut before, mut foreseen) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for part in parts {
            approved.push(part.approved);
            skipped.extend(part.skipped);
            before.push(part.before);
            foreseen.push(part.foreseen);
        }
        Self {
            approved: Approved::join(approved),
            skipped,
            before: Report::join(before),
            foreseen: Report::join(foreseen),
        }
    }
}

impl Planner<'_> {
    /// `next_round` gets the draft and the node as the draft would leave it, and leaves out the skipped owners.
    pub fn run(&self, next_round: impl Fn(&Draft, &Assessment, &Skips) -> Round) -> Plan {
        let mut skips = Skips::new();
        // Each failed attempt skips something more, and the gate approves an empty plan, so this ends.
        loop {
            let Some((draft, latest)) = self.attempt(&next_round, &mut skips) else { continue };
            let after = latest.as_ref().unwrap_or(self.before);
            match gate::approve(self.before, after, draft.store.planned(), &draft.steps, self.consent) {
                Ok(approved) => {
                    let skipped = skips.into_iter().map(|(path, reason)| Skipped { path, reason }).collect();
                    return Plan {
                        approved,
                        skipped,
                        before: self.before.report.clone(),
                        foreseen: after.report.clone(),
                    };
                }
                Err(violations) => self.skip_causes(&draft, violations, &mut skips),
            }
        }
    }

    /// `None` if something that was already changed has to be skipped after all.
    fn attempt(
        &self,
        next_round: impl Fn(&Draft, &Assessment, &Skips) -> Round,
        skips: &mut Skips,
    ) -> Option<(Draft, Option<Assessment>)> {
        let (mut draft, mut latest, mut rounds) = (Draft::new(self.store), None::<Assessment>, 0);
        loop {
            let now = latest.as_ref().unwrap_or(self.before);
            let round = next_round(&draft, now, skips);
            let is_last = round.is_empty();
            let (mut actions, mut must_restart) = (Vec::new(), false);
            for (owner, outcome) in round {
                match outcome.and_then(|action| action.unless_linked(&draft.store)) {
                    Ok(action) if rounds < MOST_ROUNDS && !action.is_empty() => actions.push((owner, action)),
                    outcome => {
                        must_restart |= draft.owners.contains(&owner);
                        let reason = outcome.err().unwrap_or_else(|| no_progress(now, &owner));
                        skips.insert(owner, reason);
                    }
                }
            }
            if must_restart {
                return None;
            }
            if is_last {
                actions = clean_shutdown::around_changed_logs(&draft.store, &now.facts, &draft.steps);
            }
            if !actions.is_empty() {
                if let Err(cause) = draft.add(actions) {
                    let reason = format!("Its files changed while the plan was made: {cause}.");
                    let skipped_before = skips.len();
                    skips.extend(draft.owners.into_iter().map(|owner| (owner, reason.clone())));
                    return (skips.len() == skipped_before).then(|| (Draft::new(self.store), None));
                }
                (latest, rounds) = (Some(draft.assess(now, self.options)), rounds + 1);
            }
            if is_last {
                return Some((draft, latest));
            }
        }
    }

    /// Skips the owners nearest to each violation, or all where none is near.
    fn skip_causes(&self, draft: &Draft, violations: Vec<Violation>, skips: &mut Skips) {
        let open: Vec<_> = draft.owners.iter().filter(|owner| !skips.contains_key(*owner)).collect();
        let mut outside_partitions: BTreeMap<&Path, Vec<&PathBuf>> = BTreeMap::new();
        for owner in open.iter().filter(|owner| !self.store.is_directory(owner)) {
            outside_partitions.entry(owner.parent().unwrap_or(owner)).or_default().push(owner);
        }
        let stoppers = self.before.forecast.effects().filter(|(_, effect)| *effect != Effect::Unknown);
        let unwritable = self.before.facts.log_dirs.iter().filter_map(|log_dir| log_dir.unwritable());
        let unblocking: Vec<_> = stoppers
            .flat_map(|(path, _)| path.ancestors().take(2))
            .chain(unwritable)
            .filter_map(|path| draft.owners.get(path))
            .collect();
        let (mut has_blamed_unblocking, skipped_before) = (false, skips.len());
        for Violation { blame, reason } in &violations {
            let owners = match blame {
                Blame::Unblocking if std::mem::replace(&mut has_blamed_unblocking, true) => continue,
                Blame::Unblocking => &unblocking[..],
                Blame::Owner(path) if let Some(owner) = draft.owners.get(path) => &[owner],
                Blame::Owner(path) => {
                    path.parent().and_then(|log_dir| outside_partitions.get(log_dir)).map_or(&[][..], Vec::as_slice)
                }
            };
            for owner in owners {
                skips.entry((*owner).clone()).or_insert_with(|| reason.clone());
            }
        }
        if skips.len() == skipped_before {
            skips.extend(open.into_iter().map(|owner| (owner.clone(), violations[0].reason.clone())));
        }
    }
}

fn no_progress(node: &Assessment, owner: &Path) -> Reason {
    let is_its_own =
        |finding: &&crate::finding::Finding| finding.partition_dir.as_deref().unwrap_or(&finding.path) == owner;
    match node.report.findings().iter().find(is_its_own) {
        Some(left) => format!("Not repaired: after every fix, {} would remain. {}", left.code(), left.message),
        None => "Not repaired: each fix would need another.".to_owned(),
    }
}
