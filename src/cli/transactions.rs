//! `kafsck transactions`.

use clap::Args;

use super::options::{Format, Paths, Reading, Topics, say_left_out};
use super::output::{Status, print};
use crate::error::Result;
use crate::facts::options::Options;
use crate::finding::Severity;
use crate::inspect::nodes::GivenNodes;
use crate::inspect::transactions::{self, Verdict};
use crate::render;

const EXAMPLES: &str = "\
Examples:
  kafsck transactions /var/lib/kafka                  What is open, and the command that ends each
  kafsck transactions broker1/ broker2/ controller/   Enough to prove one hanging
  kafsck transactions /var/lib/kafka --topic payments --format json

Exit status: 0, or 1 if a transaction is hanging or something that was read is damaged.";

/// List open transactions, and tell which are hanging
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Transactions {
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    topics: Topics,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

impl Transactions {
    pub fn run(self) -> Result<Status> {
        let (store, nodes) = self.paths.open(self.reading.store())?;
        let wanted = Options { topics: self.topics.resolve(&nodes)?, ..Options::default() };
        let given = GivenNodes::read(&store, &nodes, None)?;
        say_left_out(&given.left_out);
        let found = transactions::Transactions::read(&given, |name| wanted.covers_name(name));
        print(|out| match self.format {
            Format::Text => render::transactions::text(out, &found),
            Format::Json => render::transactions::json(out, &found),
        })?;
        let is_damaged =
            found.caveats.has(Severity::Error) || found.coverage.is_some_and(|coverage| coverage.is_damaged());
        Ok(Status::errors_if(is_damaged || found.open.iter().any(|open| matches!(open.verdict, Verdict::Hanging(_)))))
    }
}
