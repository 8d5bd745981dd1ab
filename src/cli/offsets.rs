//! `kafsck offsets`

use super::options::{Format, Paths, Reading, Topics, look};
use super::output::{Status, print};
use crate::error::Result;
use crate::facts::options::{Extent, Options};
use crate::finding::Severity;
use crate::render::{self, offsets, report};

/// Show log end offset, high watermark and recovery point per partition, from the tails
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck offsets /var/lib/kafka/data
  kafsck offsets --topic orders d1 d2
  kafsck offsets --format json d1 | jq '.partitions[] | select(.recovery_point < .log_end_offset)'")]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    topics: Topics,
    /// List every anomaly, however often its code repeats
    #[arg(long)]
    all: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args) -> Result<Status> {
    let (store, nodes) = args.paths.open(args.reading.store())?;
    let report = crate::check::check(
        &store,
        &nodes,
        &Options { topics: args.topics.resolve(&nodes)?, extent: Extent::Tail, ..Options::default() },
    );
    print(|out| match args.format {
        Format::Text => offsets::text(out, &report, look(args.all)),
        Format::Json => render::json(out, &report::Json::of(&report, offsets::verdict(&report))),
    })?;
    Ok(Status::errors_if(report.has(Severity::Error)))
}
