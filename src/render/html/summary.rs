//! The top of the page: the verdict, what is at stake, and what to run.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::findings::Findings;
use crate::check::report::Report;
use crate::finding::{Finding, Harm, Severity};
use crate::forecast::Outcome;
use crate::overview::map::Map;
use crate::overview::stakes::Stakes;
use crate::render::verdict;
use crate::words::{counted, grouped};

const MOST_FIXES: usize = 5;

pub struct Verdict {
    /// Such as `OK` or `DO NOT START THE CLUSTER`.
    pub headline: String,
    pub reason: String,
    /// The class that colours it.
    pub tone: &'static str,
}

pub struct Summary {
    pub verdict: Verdict,
    /// Each a number, and what it counts.
    pub stakes: Vec<(String, String)>,
    /// To follow "it would".
    pub harms: Vec<String>,
    pub fixes: Vec<Fix>,
    pub more_fixes: usize,
}

pub struct Fix {
    pub text: String,
    /// Of the findings that have this fix.
    pub codes: BTreeSet<&'static str>,
    pub first_finding: usize,
}

impl Verdict {
    pub fn of(sentence: &str) -> Self {
        let (headline, reason) = sentence.split_once(": ").unwrap_or((sentence, ""));
        let tone = match headline {
            "OK" | "VALID" => "healthy",
            "UNKNOWN" | "IGNORED" | "DAMAGED" | "UNREADABLE" => "warning",
            _ => "harm",
        };
        Self { headline: headline.to_owned(), reason: reason.to_owned(), tone }
    }
}

impl Summary {
    pub fn of(report: &Report, map: &Map, findings: &Findings) -> Self {
        let at_stake = Stakes::of(report, map);
        let is_counted = |harm: &Harm| match harm {
            Harm::DiscardsRecords => at_stake.lost_at_start.records > 0,
            Harm::TruncatesPeers => at_stake.lost_in_elections.records + at_stake.diverged.records > 0,
            _ => false,
        };
        let harms: BTreeSet<_> =
            report.findings().iter().filter_map(Finding::harm).filter(|it| !is_counted(it)).collect();
        let mut fixes = IndexMap::new();
        // While there are errors, the fixes of the warnings can wait. An undeletion, a note's only fix, cannot.
        let worst = report.findings().first().map_or(Severity::Note, Finding::severity);
        for it in findings.listed.iter().filter(|it| it.severity == worst || it.severity == Severity::Note) {
            let Some(text) = &it.fix else { continue };
            let new = || Fix { text: text.clone(), codes: BTreeSet::new(), first_finding: it.number };
            fixes.entry(text).or_insert_with(new).codes.insert(it.code);
        }
        // The first fix of each code comes before the second of any.
        let mut seen = BTreeSet::new();
        let (first, further): (Vec<_>, Vec<_>) = fixes.into_values().partition(|fix| seen.insert(fix.codes.clone()));
        let mut verdict = Verdict::of(&verdict::of(report));
        if worst == Severity::Note && !first.is_empty() {
            verdict.tone = "warning";
        }
        Self {
            verdict,
            stakes: stakes(report, map, &at_stake),
            harms: harms.iter().map(ToString::to_string).collect(),
            more_fixes: (first.len() + further.len()).saturating_sub(MOST_FIXES),
            fixes: first.into_iter().chain(further).take(MOST_FIXES).collect(),
        }
    }
}

fn stakes(report: &Report, map: &Map, all: &Stakes) -> Vec<(String, String)> {
    let amounts = [
        (all.gone, "offset", "that no given replica has any more"),
        (all.lost_at_start, "intact record", "that the next start truncates, deletes or renames to -stray"),
        (all.lost_in_elections, "acknowledged record", "that the elections can lose"),
        (all.diverged, "committed record", "where the replicas have diverged"),
        (all.restorable, "offset", "that one replica has lost and another still has"),
        (all.in_strays, "record", "in -stray directories, which no client can read"),
        (all.awaiting_deletion, "record", "in -delete directories, which the next start removes"),
    ];
    let split = |phrase: String| phrase.split_once(' ').map(|(number, rest)| (number.to_owned(), rest.to_owned()));
    let failing = report.nodes.iter().filter(|node| node.forecast.outcome == Outcome::Fails).count();
    let revived: u64 = report.nodes.iter().map(|node| node.forecast.exposed_offsets()).max().unwrap_or(0);
    let of_nodes = [
        (failing > 0).then(|| format!("{} of {} will not start", grouped(failing), counted(map.nodes.len(), "node"))),
        (revived > 0).then(|| format!("{} that the next start serves again", counted(revived, "deleted record"))),
    ];
    let of_records = amounts.into_iter().filter(|(amount, ..)| amount.records > 0).map(|(amount, noun, fate)| {
        format!("{} of {} {fate}", counted(amount.records, noun), counted(amount.partitions, "partition"))
    });
    of_nodes.into_iter().flatten().chain(of_records).filter_map(split).collect()
}
