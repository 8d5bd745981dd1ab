//! `kafsck groups`.

use std::io::{self, Write};

use clap::{Args, ValueEnum};

use super::options::{Paths, Reading, say_left_out};
use super::output::{Status, print};
use crate::error::Result;
use crate::finding::Severity;
use crate::inspect::lag;
use crate::inspect::nodes::GivenNodes;
use crate::render::groups;
use crate::render::text::inert;
use crate::words::shell_word;

const EXAMPLES: &str = "\
Examples:
  kafsck groups /var/lib/kafka          Every group whose offsets are on this broker, with its lag
  kafsck groups broker1/ broker2/       From several brokers' disks, each partition's longest replica

  To restore a group's offsets on a running cluster:
  kafsck groups /var/lib/kafka --group billing --format csv > billing.csv
  kafka-consumer-groups.sh --bootstrap-server \"$BROKER\" --group billing \\
      --reset-offsets --from-file billing.csv --execute

Exit status: 0, or 1 if a partition of __consumer_offsets is damaged or the CSV leaves a group out.";

/// Show consumer groups' committed offsets and lag
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Groups {
    #[command(flatten)]
    paths: Paths,
    /// Show only this group
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    group: Vec<String>,
    /// CSV is for kafka-consumer-groups --reset-offsets --from-file
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

impl Groups {
    pub fn run(self) -> Result<Status> {
        let (store, nodes) = self.paths.open(self.reading.store())?;
        let given = GivenNodes::read(&store, &nodes, None)?;
        say_left_out(&given.left_out);
        let mut found = lag::Groups::read(&given, &self.group);
        let (is_csv, is_one_group) = (self.format == Format::Csv, self.group.len() == 1);
        if !is_csv {
            found.measure_lag(&given);
        }
        print(|out| match self.format {
            Format::Text => groups::text(out, &found),
            Format::Json => groups::json(out, &found),
            Format::Csv => groups::csv(out, &found, is_one_group),
        })?;
        let left_out = if is_csv { groups::left_out_of_csv(&found, is_one_group) } else { Default::default() };
        // The CSV cannot say that it is partial, so standard error does.
        if is_csv && (!found.coverage.is_complete() || found.offsets.is_empty() || !found.not_found.is_empty()) {
            let _ = groups::summary(&mut io::stderr(), &found);
        }
        for group in &left_out {
            let advice = if is_one_group {
                "for topics with names that Kafka does not allow".to_owned()
            } else {
                format!("since a name in them is not safe in CSV. Export it alone with --group {}", shell_word(group))
            };
            let _ = writeln!(io::stderr(), "kafsck: left out offsets of \"{}\", {advice}", inert(group));
        }
        Ok(Status::errors_if(!found.coverage.with(Severity::Error).is_empty() || !left_out.is_empty()))
    }
}
