//! `kafsck producers`.

use clap::Args;

use super::options::{Format, Paths, Reading, Topics};
use super::output::{Status, print};
use super::progress;
use crate::error::Result;
use crate::facts::options::{Options, bytes_to_read};
use crate::inspect::nodes::GivenNodes;
use crate::inspect::producers;
use crate::render;

const EXAMPLES: &str = "\
Examples:
  kafsck producers /var/lib/kafka --topic payments   With transactional ids, from __transaction_state
  kafsck producers /var/lib/kafka/orders-0           One partition
  kafsck producers d1 d2 --format json | jq '.producers[] | select(.sequence_repeats > 0)'

Exit status: 0, or 1 if something is damaged or was not read.";

/// Show who wrote to each partition: producers, their transactions and their sequences
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Producers {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    topics: Topics,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

impl Producers {
    pub fn run(self) -> Result<Status> {
        let (store, nodes) = self.paths.open(self.reading.store())?;
        let wanted = Options { topics: self.topics.resolve(&nodes)?, ..Options::default() };
        let given = GivenNodes::read(&store, &nodes, None)?;
        let total_bytes = || bytes_to_read(&store, &nodes, &wanted);
        let found = progress::showing(&store, "Reading", total_bytes, || producers::Producers::read(&given, &wanted));
        print(|out| match self.format {
            Format::Text => render::producers::text(out, &found),
            Format::Json => render::producers::json(out, &found),
        })?;
        Ok(Status::errors_if(found.has_problems()))
    }
}
