//! `kafsck recover`

use super::options::Reading;
use super::output::Status;
use super::writing::{FinalCheck, Writing};
use crate::error::{Error, Result};
use crate::facts::options::{Extent, Options};
use crate::format::Offset;
use crate::plan::Plan;
use crate::plan::recover::plan;
use crate::scan::given::Node;

/// Do the broker's recovery after a crash, offline, never discarding an intact batch
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck recover d1 d2                            Print the plan
  kafsck recover --apply d1 d2                    The broker then starts without recovering
  kafsck recover --apply --full d1                Verify the flushed segments too
  kafsck recover --apply --from 5000 d1/orders-0

Exit status: 0 if no error is found or left, 1 if some are, 2 if nothing could be done.")]
pub struct Args {
    #[command(flatten)]
    writing: Writing,
    /// Scan one partition from this offset, if that is below its recovery point
    #[arg(long, value_name = "OFFSET", value_parser = super::options::offset_parser(), conflicts_with = "full")]
    from: Option<Offset>,
    /// Scan every segment
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args) -> Result<Status> {
    let from = args.from.unwrap_or(if args.full { Offset::ZERO } else { Offset::MAX });
    args.writing.run(
        &args.reading,
        Options { extent: Extent::Recovery(from), ..Options::default() },
        // A third reading would cost a third of the speed.
        FinalCheck::PlannedFiles,
        |store, nodes, options| {
            if args.from.is_some()
                && nodes
                    .iter()
                    .flat_map(Node::partition_dirs)
                    .filter(|partition_dir| options.covers(partition_dir))
                    .count()
                    != 1
            {
                return Err(Error::new("--from needs one partition: give its directory, or --topic TOPIC-N"));
            }
            Ok(Plan::for_each_group(nodes, &[], |nodes, _| plan(store, nodes, options)))
        },
    )
}
