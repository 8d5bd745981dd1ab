//! `kafsck groups`.

use std::io::{self, Write};

use clap::{Args, ValueEnum};

use super::options::{Paths, Reading, Topics, globs, parse_time, say_left_out};
use super::output::{Status, print};
use crate::error::{Error, Result};
use crate::facts::options::Options;
use crate::format::Timestamp;
use crate::format::names::TopicPartition;
use crate::inspect::group_history::GroupHistory;
use crate::inspect::lag;
use crate::inspect::nodes::{Coverage, GivenNodes};
use crate::render::text::inert;
use crate::render::{group_history, groups};
use crate::state::group_events::Query;
use crate::words::shell_word;

const EXAMPLES: &str = "\
Examples:
  kafsck groups /var/lib/kafka          Every group whose offsets are on this broker, with its lag
  kafsck groups broker1/ broker2/       From several brokers' disks, each partition's longest replica
  kafsck groups /var/lib/kafka --group billing --history --topic orders

  To take a group back to before a bad deployment:
  kafsck groups /var/lib/kafka --group billing --at 2026-03-01T12:00:00Z --format csv > billing.csv
  kafka-consumer-groups.sh --bootstrap-server \"$BROKER\" --group billing \\
      --reset-offsets --from-file billing.csv --execute

Exit status: 0, or 1 if a partition of __consumer_offsets is damaged. With CSV, also 1 if the rows may be partial or stale.";

/// Show consumer groups' committed offsets and lag, now or earlier, or their history
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Groups {
    #[command(flatten)]
    paths: Paths,
    /// Show only this group
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    group: Vec<String>,
    #[command(flatten)]
    topics: Topics,
    /// Use only what was written up to and including this time: epoch milliseconds, or ISO 8601 (UTC by default)
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Timestamp>,
    /// List every commit and rebalance that compaction has left
    #[arg(long)]
    history: bool,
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
        if self.history && self.format == Format::Csv {
            return Err(Error::new(
                "the CSV has one offset for each partition, so use it with --at TIME, not with --history",
            ));
        }
        let (store, nodes) = self.paths.open(self.reading.store())?;
        let given = GivenNodes::read(&store, &nodes, None)?;
        say_left_out(&given.left_out);
        // A group's topics need not be on these disks, so a pattern that matches no directory is no mistake.
        let wanted = Options { topics: globs(&self.topics.patterns)?, ..Options::default() };
        let is_wanted =
            |topic: &str, partition| wanted.covers_name(&TopicPartition { topic: topic.to_owned(), partition });
        let query = Query { groups: &self.group, topics: wanted.topics.is_some().then_some(&is_wanted), at: self.at };
        let is_json = self.format == Format::Json;
        let is_damaged = |coverage: &Coverage| coverage.is_damaged() || !given.caveats.is_complete();
        if self.history {
            let history = GroupHistory::read(&given, query);
            print(|out| if is_json { group_history::json(out, &history) } else { group_history::text(out, &history) })?;
            return Ok(Status::errors_if(is_damaged(&history.coverage)));
        }
        let mut found = lag::Groups::read(&given, query);
        if self.format == Format::Csv {
            return export(&found, self.group.len() == 1);
        }
        found.measure_lag(&given);
        print(|out| if is_json { groups::json(out, &found) } else { groups::text(out, &found) })?;
        Ok(Status::errors_if(is_damaged(&found.coverage)))
    }
}

/// The CSV cannot say that it is partial, so standard error and the exit status do.
fn export(found: &lag::Groups, is_one_group: bool) -> Result<Status> {
    print(|out| groups::csv(out, found, is_one_group))?;
    let mut notes = io::BufWriter::new(io::stderr().lock());
    let matches_nothing = !found.not_found.is_empty() || (found.is_narrowed && found.offsets.is_empty());
    let is_partial = !found.is_complete() || matches_nothing;
    if is_partial || found.offsets.is_empty() {
        let _ = groups::summary(&mut notes, found);
    }
    let left_out = groups::left_out_of_csv(found, is_one_group);
    for group in &left_out {
        let advice = if is_one_group {
            "for topics with names that Kafka does not allow".to_owned()
        } else {
            format!("since a name in them is not safe in CSV. Export it alone with --group {}", shell_word(group))
        };
        let _ = writeln!(notes, "kafsck: left out offsets of \"{}\", {advice}", inert(group));
    }
    let _ = groups::reset_commands(&mut notes, found, is_one_group);
    Ok(Status::errors_if(is_partial || !left_out.is_empty()))
}
