//! A plan, and what came of applying it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::report::{self, Json, Look};
use super::text::inert;
use crate::check::catalogue::Severity;
use crate::check::finding::Finding;
use crate::check::report::Report;
use crate::plan::{Action, Grade, Lost, Plan, Skipped};
use crate::words::{self, counted, shell_path};

/// Of the safe actions, in the text.
const MOST_LISTED: usize = 40;

pub struct Outcome<'a> {
    pub plan: &'a Plan,
    /// The journal of an interrupted run that was finished first.
    pub resumed: Option<&'a Path>,
    /// With `--apply`: the journal, if anything changed, and the check that followed.
    pub applied: Option<(Option<PathBuf>, &'a Report)>,
}

impl Outcome<'_> {
    /// The files as they now are.
    pub fn report(&self) -> &Report {
        self.applied.as_ref().map_or(&self.plan.before, |(_, after)| after)
    }

    fn journal(&self) -> Option<&Path> {
        self.applied.as_ref()?.0.as_deref()
    }

    fn verdict(&self) -> String {
        let plan = self.plan;
        let count = |grade| plan.actions.iter().filter(|action| action.grade == grade).count();
        let cost = match (count(Grade::Lossy), count(Grade::Refetch)) {
            (0, 0) => "none of which loses a record".to_owned(),
            (lossy, 0) => format!("{lossy} of them lossy"),
            (0, refetched) => format!("{refetched} of them lossy unless another broker leads"),
            (lossy, refetched) => format!("{lossy} of them lossy, and {refetched} more unless another broker leads"),
        };
        let changes = format!("{}, {cost}", counted(plan.actions.len(), "change"));
        let skipped = if plan.skipped.is_empty() {
            String::new()
        } else {
            format!(" {} left untouched.", words::grouped(plan.skipped.len()))
        };
        match (&self.applied, plan.actions.is_empty()) {
            (Some((Some(_), after)), _) => format!("APPLIED: {changes}.{skipped} Now: {}", after.verdict()),
            (None, false) => format!("PLAN: {changes}.{skipped} Nothing was changed: add --apply."),
            _ if self.resumed.is_some() => {
                format!("FINISHED the interrupted run.{skipped} Now: {}", self.report().verdict())
            }
            _ => format!("{}{skipped} Nothing was changed.", self.report().verdict()),
        }
    }
}

pub fn text(out: &mut dyn Write, outcome: &Outcome, look: Look) -> io::Result<()> {
    let plan = outcome.plan;
    report::verdict(out, &outcome.verdict(), look)?;
    let listed = plan
        .actions
        .iter()
        .enumerate()
        .take_while(|(rank, action)| look.all || *rank < MOST_LISTED || action.grade != Grade::Safe)
        .count();
    for action in &plan.actions[..listed] {
        let (label, severity) = [("lossy", Severity::Error), ("refetch", Severity::Warning), ("safe", Severity::Note)]
            [action.grade as usize];
        let lines = [action.description.clone()]
            .into_iter()
            .chain(action.lost.iter().map(describe_loss))
            .chain(action.cautions.iter().cloned());
        entry(out, look, (label, severity), &action.path, lines)?;
    }
    if listed < plan.actions.len() {
        writeln!(out, "\nAnd {}. --all lists them.", counted(plan.actions.len() - listed, "more safe change"))?;
    }
    for skipped in &plan.skipped {
        entry(out, look, ("untouched", Severity::Warning), &skipped.path, [skipped.reason.clone()])?;
    }
    let after = if outcome.applied.is_some() { Some(outcome.report()) } else { plan.foreseen.as_ref() };
    let is_mended = |finding: &Finding| {
        after.is_none()
            && finding
                .partition_dir
                .as_ref()
                .is_some_and(|partition_dir| plan.skipped.iter().all(|skipped| skipped.path != *partition_dir))
    };
    let left: Vec<_> = after
        .unwrap_or(&plan.before)
        .findings
        .iter()
        .filter(|finding| finding.is_alarm() && !is_mended(finding))
        .cloned()
        .collect();
    if let Some(foreseen) = after.filter(|_| outcome.applied.is_none() && !plan.actions.is_empty()) {
        writeln!(out, "\nAfter the plan: {}", inert(&foreseen.verdict()))?;
    }
    report::findings(out, &left, look)?;
    for journal in outcome.resumed.into_iter().chain(outcome.journal()) {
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
        actions: &'a [Action],
        untouched: &'a [Skipped],
        files: Vec<serde_json::Value>,
        foreseen: Option<Json<'a>>,
    }
    let plan = outcome.plan;
    let files = plan
        .overlay
        .changes()
        .map(|change| serde_json::json!({"path": change.path.to_string_lossy(), "size_bytes": change.size_bytes}));
    let plan = JsonPlan {
        applied: outcome.journal().is_some(),
        journal: outcome.journal().or(outcome.resumed).map(|path| path.to_string_lossy().into_owned()),
        actions: &plan.actions,
        untouched: &plan.skipped,
        files: files.collect(),
        foreseen: plan
            .foreseen
            .as_ref()
            .filter(|_| outcome.applied.is_none())
            .map(|report| Json::of(report, report.verdict())),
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
    writeln!(out, "\n{style}{label}{style:#} {}", inert(&crate::store::or_here(path).to_string_lossy()))?;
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
