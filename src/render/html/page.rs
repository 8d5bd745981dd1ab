//! Puts the page together, with its style, its script, and the policy that allows only those two.

use std::io::{self, Write};

use askama::Template;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use super::data;
use super::events::Events;
use super::findings::Findings;
use super::summary::Summary;
use super::tables::{self, NodeRow, Quorum, TopicRow};
use crate::check::report::Report;
use crate::finding::Severity;
use crate::overview::map::Map;
use crate::overview::replica::Condition;
use crate::render::report;
use crate::sys::path::Shown;
use crate::timeline::Timeline;
use crate::words::{self, counted, grouped};

/// The pictures get what the rest of the page leaves of this.
const MOST_BYTES: usize = 9_000_000;

const STYLE: &str = include_str!("page.css");
/// Each after those that it imports.
const MODULES: [&str; 7] = [
    include_str!("script/dom.js"),
    include_str!("script/data.js"),
    include_str!("script/axis.js"),
    include_str!("script/picture.js"),
    include_str!("script/map.js"),
    include_str!("script/findings.js"),
    include_str!("script/main.js"),
];

pub struct Contents<'a> {
    pub report: &'a Report,
    pub map: &'a Map,
    pub timeline: &'a Timeline,
    pub deep: bool,
    /// Leave nothing out to keep the page small.
    pub all: bool,
}

#[derive(Template)]
#[template(path = "page.html", config = "src/render/html/askama.toml")]
struct Page<'a> {
    subject: String,
    summary: Summary,
    has_alarms: bool,
    nodes: Vec<NodeRow>,
    partition_count: usize,
    troubled_partitions: usize,
    findings: Findings,
    quorum: Quorum,
    events: Events<'a>,
    topics: Vec<TopicRow>,
    total_size: String,
    closing: Vec<String>,
    script: String,
    map_data: String,
    pictures: Vec<String>,
}

pub fn write(out: &mut dyn Write, contents: &Contents) -> io::Result<()> {
    let &Contents { report, map, timeline, deep, all } = contents;
    let findings = Findings::of(report, map, all);
    let mut pictures = data::pictures(map, report.findings(), |number| findings.has(number))?;
    let mut page = Page {
        subject: subject(timeline, map),
        summary: Summary::of(report, map, &findings),
        has_alarms: report.has(Severity::Error) || report.has(Severity::Warning),
        nodes: tables::nodes(report, map),
        partition_count: map.partitions.len(),
        troubled_partitions: map.partitions.partition_point(|it| it.condition() < Condition::Behind),
        findings,
        quorum: tables::quorum(report, map, timeline),
        events: Events::of(timeline, all),
        topics: tables::topics(map, all),
        total_size: words::size(map.replicas().filter_map(|replica| replica.size_bytes).sum()),
        closing: report::closing(report, deep),
        script: script(),
        map_data: data::map(map)?,
        pictures: Vec::new(),
    };
    let mut size_bytes = page.render().map_err(io::Error::other)?.len();
    pictures.retain(|part| {
        size_bytes += part.len();
        all || size_bytes <= MOST_BYTES
    });
    page.pictures = pictures;
    page.write_into(out)
}

fn subject(timeline: &Timeline, map: &Map) -> String {
    let nodes = match &map.nodes[..] {
        [node] if node.id.is_none() => words::some_of(node.paths.iter().map(|path| path.shown())),
        [node] => data::label(node),
        nodes => counted(nodes.len(), "node"),
    };
    match timeline.cluster_ids.len() {
        0 => nodes,
        _ => format!("{nodes} of cluster {}", words::some_of(&timeline.cluster_ids)),
    }
}

/// One module, since the policy lets a script load no other.
fn script() -> String {
    MODULES.iter().flat_map(|module| module.split_inclusive('\n')).filter(|line| !line.starts_with("import ")).collect()
}

/// As a content security policy names an inline style or script.
fn hash(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(text)))
}
