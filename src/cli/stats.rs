//! `kafsck stats`.

use clap::Args;

use super::options::{Format, Paths, Reading, Topics};
use super::output::{Status, print};
use super::progress;
use crate::error::Result;
use crate::facts::options::{Options, bytes_to_read};
use crate::inspect::stats;
use crate::render;
use crate::scan::tally::Counting;

const EXAMPLES: &str = "\
Examples:
  kafsck stats /var/lib/kafka                  The largest topics, partitions and producers
  kafsck stats /var/lib/kafka --topic orders   One topic, with its codecs and batch sizes
  kafsck stats d1 d2 --format json | jq '.partitions[] | {path, obstacles}'

Exit status: 0, or 1 if something is damaged or was not read.";

/// Show what fills a disk, and why retention or compaction has not freed it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Stats {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    topics: Topics,
    /// List every topic, partition and obstacle, not only the largest
    #[arg(long)]
    all: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

impl Stats {
    pub fn run(self) -> Result<Status> {
        let (store, nodes) = self.paths.open(self.reading.store())?;
        let options =
            Options { topics: self.topics.resolve(&nodes)?, counting: Counting::Records, ..Options::default() };
        let total_bytes = || bytes_to_read(&store, &nodes, &options);
        let found = progress::showing(&store, "Reading", total_bytes, || stats::Stats::read(&store, &nodes, &options));
        print(|out| match self.format {
            Format::Text => render::stats::text(out, &found, self.all),
            Format::Json => render::stats::json(out, &found),
        })?;
        Ok(Status::errors_if(!found.caveats.is_complete()))
    }
}
