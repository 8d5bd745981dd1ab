//! A plan, and what came of applying it.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::export::ExportCommand;
use super::report::{self, Json, Look};
use super::text::inert;
use super::{rescue, verdict};
use crate::check::report::Report;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::finding::Severity;
use crate::plan::action::{Grade, Lost, Step};
use crate::plan::rescue::account::Account;
use crate::plan::{Plan, Skipped};
use crate::sys::path::Shown;
use crate::words::{self, counted, shell_path};

/// Of the safe steps, and of one step's cautions, in the text.
const MOST_LISTED: usize = 40;
const MOST_CAUTIONS: usize = 5;

pub struct Outcome<'a> {
    pub plan: &'a Plan,
    /// The journal of an interrupted run that was finished first, and the command that undoes it.
    pub resumed: Option<(&'a Path, &'a str)>,
    /// An interrupted run that ended in another way.
    pub unfinished: Option<Interrupted>,
    /// What the plans of interrupted runs gave up. They never printed their own reports.
    pub earlier_losses: &'a [String],
    /// What the plan needs from other machines.
    pub exports: &'a [ExportCommand],
    /// With `--apply`: the journal, if anything changed, and the check that followed.
    pub applied: Option<(Option<PathBuf>, &'a Report)>,
}

#[derive(Clone, Copy)]
pub enum Interrupted {
    /// It was an undo, which was completed.
    Undone,
    Abandoned,
}

impl Outcome<'_> {
    /// The files as they now are.
    pub fn report(&self) -> &Report {
        self.applied.as_ref().map_or(&self.plan.before, |(_, after)| after)
    }

    fn journal(&self) -> Option<&Path> {
        self.applied.as_ref()?.0.as_deref()
    }

    /// Where a replica that can be elected has lost records, and nothing will show that any more.
    fn danger_to_other_brokers(&self) -> Option<String> {
        let clusters = &self.plan.before.clusters;
        let is_given = |step: &Step, id: i32| {
            let own = clusters.iter().filter(|cluster| cluster.contains(&step.owner));
            own.flat_map(|cluster| &cluster.members).any(|member| member.node_id == Some(id))
        };
        let brokers = self.plan.approved.steps().iter().flat_map(|step| {
            step.lost.iter().flat_map(|lost| &lost.other_brokers).filter(move |id| !is_given(step, **id))
        });
        let brokers: BTreeSet<_> = brokers.collect();
        (!brokers.is_empty()).then(|| {
            format!(
                "Broker {} may still have the lost records, and would truncate them if this one is elected. Unless another \
                 broker leads now, repair all the nodes together before any starts.",
                words::some_of(brokers)
            )
        })
    }

    fn verdict_after(&self, after: &Report) -> String {
        match self.danger_to_other_brokers() {
            Some(danger) => {
                format!("UNKNOWN for the cluster. {danger} For the given nodes alone: {}", verdict::of(after))
            }
            None => verdict::of(after),
        }
    }

    fn verdict(&self) -> String {
        let plan = self.plan;
        let count = |grade| plan.approved.steps().iter().filter(|action| action.grade == grade).count();
        // The replicas of one partition have directories of one name, and may have lost the same offsets.
        let mut lost = HashMap::<_, OffsetSet>::new();
        for (step, gone) in plan.approved.steps().iter().filter_map(|step| Some((step, step.lost.as_ref()?))) {
            let known = lost.entry(step.owner.file_name()).or_default();
            *known = known.with(&OffsetSet::of(gone.offsets.clone()));
        }
        let already_lost: u64 = lost.values().map(OffsetSet::offset_count).sum();
        let cost = match (count(Grade::Lossy), count(Grade::Refetch)) {
            (0, 0) if already_lost > 0 => {
                format!("which remove no intact record, but accept the loss of {}", counted(already_lost, "offset"))
            }
            (0, 0) => "none of which loses a record".to_owned(),
            (lossy, 0) => format!("{lossy} of them lossy"),
            (0, refetched) => format!("{refetched} of them lossy unless another broker leads"),
            (lossy, refetched) => format!("{lossy} of them lossy, and {refetched} more unless another broker leads"),
        };
        let changes = format!("{}, {cost}", counted(plan.approved.steps().len(), "change"));
        let skipped = if plan.skipped.is_empty() {
            String::new()
        } else {
            format!(" {} left untouched.", words::grouped(plan.skipped.len()))
        };
        let skipped = match self.exports.len() {
            0 => skipped,
            count => {
                format!("{skipped} The repair needs {}, as the end of this report says.", counted(count, "export"))
            }
        };
        let skipped = match self.earlier_losses {
            [] => skipped,
            losses => format!(" The interrupted run's plan could lose records: {}{skipped}", losses.join(" ")),
        };
        match (&self.applied, plan.approved.steps().is_empty()) {
            (Some((Some(_), after)), _) => format!("APPLIED: {changes}.{skipped} Now: {}", self.verdict_after(after)),
            (None, false) => {
                let danger = self.danger_to_other_brokers().map(|danger| format!(" {danger}")).unwrap_or_default();
                format!("PLAN: {changes}.{danger}{skipped} Nothing was changed: add --apply.")
            }
            _ if self.resumed.is_some() => {
                format!("FINISHED the interrupted run.{skipped} Now: {}", verdict::of(self.report()))
            }
            _ if let Some(run) = self.unfinished => {
                let end = match run {
                    Interrupted::Undone => "FINISHED the interrupted undo.",
                    Interrupted::Abandoned => "ABANDONED the interrupted run. What it had changed stays.",
                };
                format!("{end}{skipped} Now: {}", verdict::of(self.report()))
            }
            _ => format!("{}{skipped} Nothing was changed.", verdict::of(self.report())),
        }
    }
}

pub fn text(out: &mut dyn Write, outcome: &Outcome, look: Look) -> io::Result<()> {
    let plan = outcome.plan;
    report::verdict(out, &outcome.verdict(), look)?;
    plan.rescue.iter().try_for_each(|account| rescue::summary(out, account, look))?;
    let listed = plan
        .approved
        .steps()
        .iter()
        .enumerate()
        .take_while(|(rank, action)| look.all || *rank < MOST_LISTED || action.grade != Grade::Safe)
        .count();
    for action in &plan.approved.steps()[..listed] {
        let (label, severity) = [("lossy", Severity::Error), ("refetch", Severity::Warning), ("safe", Severity::Note)]
            [action.grade as usize];
        let shown = if look.all || action.grade != Grade::Safe { usize::MAX } else { MOST_CAUTIONS };
        let lines = [action.description.clone()]
            .into_iter()
            .chain(action.lost.iter().map(describe_loss))
            .chain(action.cautions.iter().take(shown).cloned())
            .chain(
                (shown < action.cautions.len())
                    .then(|| format!("And {} more. --all lists them.", action.cautions.len() - shown)),
            );
        entry(out, look, (label, severity), &action.path, lines)?;
    }
    if listed < plan.approved.steps().len() {
        writeln!(
            out,
            "\nAnd {}. --all lists them.",
            counted(plan.approved.steps().len() - listed, "more safe change")
        )?;
    }
    for skipped in &plan.skipped {
        entry(out, look, ("untouched", Severity::Warning), &skipped.path, [skipped.reason.clone()])?;
    }
    let after = if outcome.applied.is_some() { outcome.report() } else { &plan.foreseen };
    let left: Vec<_> = after.findings().iter().filter(|finding| finding.is_alarm()).cloned().collect();
    if outcome.applied.is_none() && !plan.approved.steps().is_empty() {
        writeln!(out, "\nAfter the plan: {}", inert(&outcome.verdict_after(after)))?;
    }
    report::findings(out, &left, look)?;
    for export in outcome.exports {
        entry(out, look, ("export", Severity::Warning), &export.digest, [export.explanation.clone()])?;
        writeln!(out, "    {}", export.command)?;
    }
    plan.rescue.iter().try_for_each(|account| rescue::next_steps(out, account, look))?;
    if let Some((_, command)) = outcome.resumed {
        writeln!(out, "\nTo take it back: {command}")?;
    }
    if let Some(journal) = outcome.journal() {
        writeln!(out, "\nTo take it back: kafsck undo {}", shell_path(journal))?;
    }
    Ok(())
}

pub fn json(out: &mut dyn Write, outcome: &Outcome) -> io::Result<()> {
    #[derive(Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        report: Json<'a>,
        plan: JsonPlan<'a>,
    }
    #[derive(Serialize)]
    struct JsonPlan<'a> {
        applied: bool,
        journal: Option<String>,
        actions: &'a [Step],
        untouched: &'a [Skipped],
        exports: &'a [ExportCommand],
        files: Vec<serde_json::Value>,
        foreseen: Option<Json<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        rescue: Option<&'a Account>,
    }
    let plan = outcome.plan;
    let files = plan
        .approved
        .overlay()
        .changes()
        .map(|change| serde_json::json!({"path": change.path.shown(), "size_bytes": change.size_bytes}));
    let plan = JsonPlan {
        applied: outcome.journal().is_some(),
        journal: outcome
            .journal()
            .or(outcome.resumed.map(|(journal, _)| journal))
            .map(|path| path.shown().into_owned()),
        actions: plan.approved.steps(),
        untouched: &plan.skipped,
        exports: outcome.exports,
        files: files.collect(),
        foreseen: outcome.applied.is_none().then(|| Json::of(&plan.foreseen, outcome.verdict_after(&plan.foreseen))),
        rescue: plan.rescue.as_ref(),
    };
    super::json(out, &Whole { report: Json::of(outcome.report(), outcome.verdict()), plan })
}

fn entry(
    out: &mut dyn Write,
    look: Look,
    (label, severity): (&str, Severity),
    path: &Path,
    lines: impl IntoIterator<Item = String>,
) -> io::Result<()> {
    let style = look.style(severity);
    writeln!(out, "\n{style}{label}{style:#} {}", inert(&crate::store::or_here(path).shown()))?;
    lines.into_iter().try_for_each(|line| writeln!(out, "  {}", inert(&line)))
}

fn describe_loss(lost: &Lost) -> String {
    let written = match (lost.after_time.map(words::time), lost.before_time.map(words::time)) {
        (Some(after), Some(before)) => format!(", written between {after} and {before}"),
        (Some(after), None) => format!(", written after {after}"),
        (None, Some(before)) => format!(", written before {before}"),
        (None, None) => String::new(),
    };
    let producers = if lost.producers.is_empty() {
        String::new()
    } else {
        format!(" Producers: {}.", words::some_of(&lost.producers))
    };
    let groups = if lost.groups.is_empty() {
        String::new()
    } else {
        format!(" Groups yet to read them: {}.", lost.groups.join(", "))
    };
    format!("Lost: {}{written}.{producers}{groups}", words::offsets(&lost.offsets))
}
