//! `kafsck repair`

use std::path::PathBuf;

use super::options::{Reading, parse_code};
use super::output::Status;
use super::writing::{FinalCheck, Writing};
use crate::error::Result;
use crate::facts::options::Options;
use crate::finding::Code;
use crate::format::Offset;
use crate::format::control::Outcome;
use crate::plan::Plan;
use crate::plan::consent::Consent;
use crate::plan::repair::plan;
use crate::state::nodes;

/// Plan the fix for every finding, and with --apply make it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck repair d1 d2                                 Print the plan
  kafsck repair --apply d1 d2                         Make the fixes that lose nothing
  kafsck repair --apply /mnt/b1 /mnt/b2 /mnt/b3       A cluster: restore each replica from the others
  kafsck repair d1 d2 n2.digest n3.digest             The other nodes are elsewhere: what to export there
  kafsck repair --apply --from-replica /mnt/b2 d1 d2  Copy lost batches from another broker's disk
  kafsck repair --apply --refetch d1 d2               Another broker leads: truncate, and refetch
  kafsck repair --apply --allow-data-loss d1 d2       The only replica: keep every intact batch

Exit status: 0 if no error is found or left, 1 if some are, 2 if nothing could be done.")]
pub struct Args {
    #[command(flatten)]
    writing: Writing,
    /// Also decompress and parse every record
    #[arg(long)]
    deep: bool,
    /// Fix only the findings with this code
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = parse_code)]
    only: Vec<Code>,
    /// Copy lost batches from this replica's files, or an archive of them, which are only read
    #[arg(long, value_name = "DIR")]
    from_replica: Vec<PathBuf>,
    /// Truncate a damaged log so that the broker refetches it. Use only if another broker is the current leader
    #[arg(long)]
    refetch: bool,
    /// Remove what cannot be read, and keep the rest
    #[arg(long)]
    allow_data_loss: bool,
    /// Salvage even though other replicas exist or may. Rebuild them from this one afterwards
    #[arg(long, requires = "allow_data_loss")]
    last_copy: bool,
    /// How a transaction whose marker is lost ended. The plan gives its producer and first offset
    #[arg(long, value_name = "PRODUCER[@OFFSET]=abort|commit", value_parser = parse_outcome, requires = "allow_data_loss")]
    outcome: Vec<((i64, Option<Offset>), Outcome)>,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(mut args: Args) -> Result<Status> {
    let store = args.reading.store();
    let remote = args.writing.admit_remote(&store, &mut args.from_replica)?;
    // A fix that lets a broker start is judged on every partition, whatever `--topic` selects.
    let digests = remote.summaries(&Options::default());
    let find_replicas = |path: &PathBuf| nodes::find(&store, std::slice::from_ref(path), None);
    let consent = Consent {
        allow_data_loss: args.allow_data_loss,
        last_copy: args.last_copy,
        refetch: args.refetch,
        replicas: args.from_replica.iter().map(find_replicas).collect::<Result<Vec<_>>>()?.concat(),
        exports: remote.exports.clone(),
        outcomes: args.outcome.into_iter().collect(),
        only: args.only,
    };
    let options = Options { deep: args.deep, ..Options::default() };
    args.writing.run(&args.reading, options, FinalCheck::Disk, |store, nodes, options| {
        Ok(Plan::for_each_group(nodes, &digests, |nodes, digests| plan(store, nodes, digests, options, &consent)))
    })
}

fn parse_outcome(text: &str) -> std::result::Result<((i64, Option<Offset>), Outcome), &'static str> {
    let parsed = text.split_once('=').and_then(|(producer, outcome)| {
        let outcome =
            [("abort", Outcome::Abort), ("commit", Outcome::Commit)].into_iter().find(|(word, _)| *word == outcome)?.1;
        let transaction = match producer.split_once('@') {
            Some((producer, offset)) => (producer.parse().ok()?, Some(offset.parse().ok()?)),
            None => (producer.parse().ok()?, None),
        };
        Some((transaction, outcome))
    });
    parsed.ok_or("write it as 1005@420=abort or 1005@420=commit")
}
