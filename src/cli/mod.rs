//! Arguments in, exit status out. One file per command.

mod archives;
mod carve;
mod check;
mod compare;
mod completions;
mod dump;
mod dump_log;
mod explain;
mod export;
mod extract;
mod groups;
mod help;
mod messages;
mod metadata;
mod offsets;
mod options;
mod output;
mod producers;
mod progress;
mod recover;
mod remote;
mod repair;
mod rescue;
mod saving;
mod stats;
mod timeline;
mod transactions;
mod undo;
mod writing;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use output::Status;

use crate::error::{Error, Result};
use crate::sys::threads;

/// Inspects and repairs Apache Kafka log directories, offline.
#[derive(Parser)]
#[command(name = "kafsck", version, max_term_width = 100)]
#[command(help_template = help::template(&Command::augment_subcommands(clap::Command::default())))]
#[command(after_help = "Examples:
  kafsck check /var/lib/kafka/data              What is wrong, and what will a start do?
  kafsck repair /var/lib/kafka/data             The plan. Nothing is written without --apply
  kafsck dump --records data/orders-0           What a partition contains
  kafsck explain 'Record is corrupt'            What an error in the broker's log means
  kafsck help check                             A command's options and examples

Exit status: 0 without errors, 1 with errors, 2 if the job could not be done.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Args),
    Offsets(offsets::Args),
    Recover(recover::Args),
    Repair(repair::Args),
    Rescue(rescue::Args),
    Undo(undo::Args),
    Explain(explain::Args),
    Dump(Box<dump::Dump>),
    DumpLog(dump_log::DumpLog),
    Metadata(metadata::Metadata),
    Groups(groups::Groups),
    Transactions(transactions::Transactions),
    Producers(producers::Producers),
    Stats(stats::Stats),
    Timeline(timeline::Timeline),
    Compare(compare::Args),
    Export(export::Args),
    Extract(extract::Args),
    Carve(carve::Args),
    Completions(completions::Args),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    threads::with_main_stack(parse_and_run)
}

fn parse_and_run() -> ExitCode {
    if let Some(status) = dump_log::run_if_named() {
        return status;
    }
    match run(Cli::parse().command) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) if error.is_closed_pipe() => ExitCode::SUCCESS,
        Err(error) => {
            options::say(&error.to_string());
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> Result<Status> {
    match command {
        Command::Check(args) => check::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Export(args) => export::run(args),
        Command::Extract(args) => extract::run(args),
        Command::Carve(args) => carve::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
        Command::Offsets(args) => offsets::run(args),
        Command::Recover(args) => recover::run(args),
        Command::Repair(args) => repair::run(args),
        Command::Rescue(args) => rescue::run(args),
        Command::Undo(args) => undo::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Dump(dump) => dump.run(),
        Command::Metadata(metadata) => metadata.run(),
        Command::Groups(groups) => groups.run(),
        Command::Transactions(transactions) => transactions.run(),
        Command::Producers(producers) => producers.run(),
        Command::Stats(stats) => stats.run(),
        Command::Timeline(timeline) => timeline.run(),
        Command::DumpLog(_) => Err(Error::new("dump-log must be the first word")),
    }
}

#[cfg(test)]
mod tests;
