//! Plans `repair`: takes the action for each finding. A partition is fixed completely or not at all.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::action::Action;
use super::actions::{self, Context, Order, Shared};
use super::assessment::Assessment;
use super::consent::Consent;
use super::planner::{Plan, Planner, Round, Skips};
use crate::facts::options::Options;
use crate::finding::{Code, Effect, Finding, Fix};
use crate::format::names::{Part, TRANSACTIONS_TOPIC};
use crate::scan::given::Node;
use crate::store::Store;

struct Selection<'a> {
    options: &'a Options,
    consent: &'a Consent,
    /// The findings that `--only` leaves out. What a fix uncovers is fixed too.
    unselected: HashSet<(Code, &'a Path)>,
}

pub fn plan(store: &Store, node: &Node, options: &Options, consent: &Consent) -> Plan {
    let (mut read, mut before) = (options.clone(), Assessment::read(store, node, options));
    // A fix that lets the broker start, or makes it recover, affects every partition, whatever `--topic` selects.
    let fails = before.forecast.effects().any(|(_, effect)| effect != Effect::Unknown);
    let adds_recovery =
        before.report.findings().iter().any(|finding| finding.fix == Some(Fix::RemoveCleanShutdownFile));
    if before.facts.is_narrowed && (fails || adds_recovery) {
        read.topics = None;
        before = Assessment::read(store, node, &read);
    }
    let is_unselected = |finding: &&Finding| !consent.only.is_empty() && !consent.only.contains(&finding.code);
    let unselected =
        before.report.findings().iter().filter(is_unselected).map(|finding| (finding.code, finding.path())).collect();
    let (selection, shared) = (Selection { options, consent, unselected }, Shared::new(&before.facts));
    Planner { store, options: &read, consent, before: &before }
        .run(|draft, now, skips| selection.next_round(&draft.store, now, skips, &shared))
}

impl Selection<'_> {
    fn next_round(&self, store: &Store, now: &Assessment, skips: &Skips, shared: &Shared) -> Round {
        let partitions: HashMap<_, _> = now.facts.partitions.iter().map(|facts| (facts.path(), facts)).collect();
        let mut by_owner: BTreeMap<&Path, Vec<(&Finding, &Fix)>> = BTreeMap::new();
        // The files that derive from a changed log change with it, whatever `--only` selects.
        let changes = store.planned().changes().filter(|change| change.changes_content && Part::Log.names(change.path));
        let changed_logs: HashSet<_> = changes.filter_map(|change| change.path.parent()).collect();
        let follows_log = |finding: &Finding| {
            finding.fix.as_ref().is_some_and(actions::is_part_of_recovery)
                && finding.partition_dir.as_deref().is_some_and(|path| changed_logs.contains(path))
        };
        for finding in now.report.findings() {
            let owner = finding.partition_dir.as_deref().unwrap_or(&finding.path);
            // What a fix uncovers must not get the selected fixes refused.
            let awaits_log = finding.fix.as_ref().is_some_and(|fix| actions::writes_evidence(finding, fix))
                && !self.consent.only.contains(&finding.code)
                && partitions.get(owner).is_some_and(|facts| !facts.losses.inside.is_empty());
            // The fix of a note hides records.
            let is_wanted = (finding.is_alarm() || self.consent.allow_data_loss)
                && !skips.contains_key(owner)
                && !awaits_log
                && (!self.unselected.contains(&(finding.code, finding.path())) || follows_log(finding))
                && partitions.get(owner).is_none_or(|facts| self.options.covers_name(&facts.name().partition));
            if let Some(fix) = finding.fix.as_ref().filter(|_| is_wanted) {
                by_owner.entry(owner).or_default().push((finding, fix));
            }
        }
        let first_order = |fixes: &[(&Finding, &Fix)]| fixes.iter().map(|(_, fix)| actions::order(fix)).min();
        // Partitions repair their logs side by side. All else waits for that, and for every earlier order.
        let due = by_owner.values().filter_map(|fixes| first_order(fixes)).min().max(Some(Order::LogHead));
        by_owner.retain(|_, fixes| first_order(fixes) <= due);
        // A false clean shutdown file makes a torn tail look like damage, so no partition is judged before it is gone.
        let removes_it =
            |fixes: &[(&Finding, &Fix)]| fixes.iter().any(|(_, fix)| **fix == Fix::RemoveCleanShutdownFile);
        if by_owner.values().any(|fixes| removes_it(fixes)) {
            by_owner.retain(|_, fixes| first_order(fixes) == Some(Order::Swaps));
        }
        // Salvage asks `__transaction_state` how transactions ended, so that topic is repaired before it is asked.
        let is_asked = |owner: &Path| {
            partitions.get(owner).is_some_and(|facts| facts.name().partition.topic == TRANSACTIONS_TOPIC)
        };
        if by_owner.iter().any(|(owner, fixes)| is_asked(owner) && first_order(fixes) <= Some(Order::LogHead)) {
            by_owner.retain(|owner, _| is_asked(owner));
        }
        let act = |(owner, mut fixes): (&Path, Vec<(&Finding, &Fix)>)| {
            let first = first_order(&fixes);
            fixes.retain(|(_, fix)| Some(actions::order(fix)) == first);
            fixes.dedup_by(|(_, a), (_, b)| a == b && actions::ignores_finding(a));
            let partition = partitions.get(owner).copied();
            let is_narrowed = self.options.topics.is_some();
            let context = Context {
                store,
                node: &now.facts,
                findings: now.report.findings(),
                partition,
                consent: self.consent,
                is_narrowed,
                shared,
            };
            let mut all = Action::default();
            let take = |(finding, fix)| actions::take(&context, finding, fix).map(|action| all.absorb(action));
            let outcome = context.ensure_repairable().and_then(|()| fixes.into_iter().try_for_each(take));
            (owner.to_owned(), outcome.map(|()| all))
        };
        by_owner.into_par_iter().map(act).collect()
    }
}
