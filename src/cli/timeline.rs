//! `kafsck timeline`.

use clap::Args;

use super::options::{Format, Paths, Reading, Topics, globs, look, parse_time};
use super::output::{Status, print};
use super::remote::Remote;
use super::{archives, progress};
use crate::check::check_observed;
use crate::error::{Error, Result};
use crate::facts::options::{Options, bytes_to_read};
use crate::finding::Severity;
use crate::format::Timestamp;
use crate::render;
use crate::timeline::{Collector, Filter};

const EXAMPLES: &str = "\
Examples:
  kafsck timeline n1 n2 n3                             What happened to this cluster?
  kafsck timeline n1 n2 n3 --since 2026-03-01T02:00    Only from that time on
  kafsck timeline n1 n2 n3 --topic orders-0 --all      Every election of one partition
  kafsck timeline /var/lib/kafka --format json | jq '.events[] | select(.notable) | .message'

Exit status: 0, or 1 if events may be missing because something is damaged or was not read.";

/// List what happened, in order, with the file and offset that prove each event
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Timeline {
    #[command(flatten)]
    paths: Paths,
    /// Only the events at or after this time: epoch milliseconds, or ISO 8601 (UTC by default)
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only the events at or before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    #[command(flatten)]
    topics: Topics,
    /// Only the events that involve this node
    #[arg(long = "node", value_name = "ID", value_delimiter = ',')]
    nodes: Vec<i32>,
    /// List each event, also where one line sums up many
    #[arg(long)]
    all: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

impl Timeline {
    pub fn run(mut self) -> Result<Status> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::new("--since is later than --until"));
        }
        let store = self.reading.store();
        archives::open(&store, &self.paths.paths)?;
        let mut remote = Remote::take_from(&store, &mut self.paths.paths)?;
        if self.paths.is_empty() {
            return Err(Error::new("a digest has no times. Give the log directories of at least one node"));
        }
        let (store, nodes) = self.paths.open(store)?;
        remote.leave_out(&nodes);
        // A deleted topic has events and no directory, so a pattern that matches no directory is no mistake.
        let options = Options { topics: globs(&self.topics.patterns)?, ..Options::default() };
        let filter = Filter { since: self.since, until: self.until, topics: options.topics.clone(), nodes: self.nodes };
        let total_bytes = || bytes_to_read(&store, &nodes, &options);
        let timeline = progress::showing(&store, "Reading", total_bytes, || {
            let mut collector = Collector::new(&store, &options);
            check_observed(&store, &nodes, &remote.summaries(&options), &options, &mut collector);
            collector.finish(&filter)
        });
        print(|out| match self.format {
            Format::Text => render::timeline::text(out, &timeline, look(self.all)),
            Format::Json => render::timeline::json(out, &timeline),
        })?;
        Ok(Status::errors_if(timeline.caveats.has(Severity::Error)))
    }
}
