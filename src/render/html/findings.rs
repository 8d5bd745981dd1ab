//! The findings that the page lists, and the explanations of their codes.

use std::collections::{BTreeMap, HashMap};

use super::allowance::Allowance;
use super::data::key;
use crate::check::report::Report;
use crate::finding::catalogue::Entry;
use crate::finding::{Code, Finding, Severity};
use crate::overview::map::Map;
use crate::render::consequence::next_start;
use crate::render::report;
use crate::sys::path::Shown;

const MOST_BYTES: usize = 1_500_000;
/// Of each code, the first are listed whatever they take, and the others while there is room.
const FEWEST_OF_CODE: usize = 3;
const MOST_OF_CODE: usize = 300;

pub struct Findings {
    pub listed: Vec<Listed>,
    pub codes: Vec<Explained>,
    pub total: usize,
}

pub struct Listed {
    /// Its place in the report, from 1.
    pub number: usize,
    pub code: &'static str,
    pub severity: Severity,
    pub path: String,
    pub message: String,
    pub next_start: Option<String>,
    pub fix: Option<String>,
    /// The key of the partition in whose picture it is.
    pub partition: Option<String>,
    /// Its node's number in the map.
    pub node: Option<usize>,
}

pub struct Explained {
    pub entry: &'static Entry,
    pub total: usize,
    pub listed: usize,
}

impl Findings {
    pub fn of(report: &Report, map: &Map, lists_all: bool) -> Self {
        let mut places = HashMap::new();
        for partition in &map.partitions {
            for number in partition.replicas.iter().flat_map(|replica| &replica.findings) {
                places.entry(*number).or_insert(partition);
            }
        }
        let (mut allowance, mut listed) = (Allowance::new(MOST_BYTES, lists_all), Vec::new());
        let mut codes = BTreeMap::<Code, _>::new();
        for (number, finding) in report.findings().iter().enumerate() {
            let code =
                codes.entry(finding.code).or_insert(Explained { entry: finding.code.entry(), total: 0, listed: 0 });
            code.total += 1;
            if lists_all || code.listed < if allowance.is_spent() { FEWEST_OF_CODE } else { MOST_OF_CODE } {
                code.listed += 1;
                let it = Listed::of(number, finding, places.get(&number).map(|partition| key(partition)), map);
                allowance.spend(
                    [&it.path, &it.message].into_iter().chain(&it.next_start).chain(&it.fix).map(String::as_str),
                );
                listed.push(it);
            }
        }
        Self { listed, codes: codes.into_values().collect(), total: report.findings().len() }
    }

    /// `number` counts from 1.
    pub fn has(&self, number: usize) -> bool {
        self.listed.binary_search_by_key(&number, |it| it.number).is_ok()
    }
}

impl Listed {
    fn of(rank: usize, finding: &Finding, partition: Option<String>, map: &Map) -> Self {
        Self {
            number: rank + 1,
            code: finding.code(),
            severity: finding.severity,
            path: finding.path.shown().into_owned(),
            message: finding.message.clone(),
            next_start: finding.consequence.as_ref().map(next_start),
            fix: report::fix(finding),
            partition,
            node: map.nodes.iter().position(|node| node.paths.iter().any(|path| finding.path.starts_with(path))),
        }
    }
}
