//! `kafsck extract`

use std::path::PathBuf;

use super::dump::parse_offsets;
use super::options::{Format, Paths, Reading, Topics};
use super::output::{Status, print_after_change};
use super::progress;
use crate::error::Result;
use crate::extract::{Request, extract};
use crate::facts::options::{Options, bytes_to_read};
use crate::format::OffsetRange;
use crate::render;
use crate::sys::path::Shown;

/// A scrubbed log is read to copy it, to check it and to hash it.
const PASSES: u64 = 3;

/// Write a slice that a broker serves, or a copy without records for a bug report
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck extract --topic orders --offset 400..600 --out fixture d1 d2   A node that serves just those records
  kafsck extract --scrub --out report d1 d2                             The same damage, with no key, value or secret
  kafsck extract --scrub --topic orders-0 --out report d1 d2            Only that partition, and the metadata log

The source is only read.

Exit status: 0 if all was written as asked, 1 if records or findings could not be carried over, 2 if nothing was written.")]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// A new or empty directory, which gets one directory for each log directory
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    topics: Topics,
    /// Only these offsets of each partition: one, or A..B with both included. Either end may be left out
    #[arg(long, value_name = "A[..B]", value_parser = parse_offsets)]
    offset: Option<OffsetRange>,
    /// Replace every key, value, header and secret, and keep the damage
    #[arg(long)]
    scrub: bool,
    /// Write the source's hashes to this new file, and not into DIR [default with --scrub: DIR.sha256]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args) -> Result<Status> {
    let (store, nodes) = args.paths.open(args.reading.store())?;
    let options = Options { topics: args.topics.resolve(&nodes)?, ..Options::default() };
    let request = Request {
        out: &args.out,
        manifest: args.manifest.as_deref(),
        paths: &args.paths.paths,
        topics: &args.topics.patterns,
        offsets: args.offset,
        scrub: args.scrub,
    };
    let total_bytes = || (PASSES - u64::from(!args.scrub)) * bytes_to_read(&store, &nodes, &options);
    let extracted = progress::showing(&store, "Extracting", total_bytes, || extract(&store, &nodes, &request))?;
    print_after_change(Some(&format!("{} was written", args.out.shown())), |out| match args.format {
        Format::Text => render::extract::text(out, &args.out, &extracted),
        Format::Json => render::json(out, &render::extract::json(&args.out, &extracted)),
    })?;
    Ok(Status::errors_if(!extracted.is_complete()))
}
