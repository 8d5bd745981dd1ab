//! `kafsck export`

use std::io::{BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::archives;
use super::options::{Format, Paths, Reading, say};
use super::output::{Status, print};
use super::saving::Saving;
use crate::compare::export::manifest::MAGIC;
use crate::compare::export::selection::Selection;
use crate::compare::export::write::{Written, write};
use crate::error::{At, Error, Result};
use crate::render;
use crate::scan::given::Node;
use crate::store::Store;

/// Write the batches that the repair of a node on another machine needs into one file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck export --out n2.export --partition orders-0:470-531 d1 d2   The batches with these offsets
  kafsck export --out n2.export --partition accounts-0 d1 d2         A complete log
  kafsck repair --apply d1 d2 n2.digest n2.export                    Then, on the other machine

`kafsck repair`, given this node's digest, prints the command to run here. The file contains records, so only its owner can read it.

Exit status: 0 if it was written, 2 if not.")]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The file to write, or - for standard output. It replaces only an older export
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// A partition's complete log, or only the batches in these ranges of offsets
    #[arg(long = "partition", value_name = "NAME[:FIRST-LAST,...]", required = true, allow_hyphen_values = true)]
    selections: Vec<Selection>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args) -> Result<Status> {
    let (store, nodes) = args.paths.open(args.reading.store())?;
    let [node] = &nodes[..] else {
        return Err(Error::new("export takes one node. Join a node's directories with commas"));
    };
    archives::ensure_intact(&store, node, "an export")?;
    let selections = Selection::merged(args.selections);
    if args.out == Path::new("-") {
        if std::io::stdout().is_terminal() || args.format == Format::Json {
            return Err(Error::new("--out - writes a binary file, and no report. Send it to a file or a pipe"));
        }
        let written = write_to(&store, node, &selections, &mut std::io::stdout().lock(), Path::new("standard output"))?;
        render::export::absences(&written).for_each(|line| say(&line));
        return Ok(Status::Success);
    }
    let saving = Saving { path: &args.out, magic: MAGIC, noun: "an export", is_private: true };
    let written = saving.save(&store, |file| write_to(&store, node, &selections, file, &args.out))?;
    print(|out| match args.format {
        Format::Text => render::export::text(out, &args.out, &written),
        Format::Json => render::json(out, &render::export::json(&args.out, &written)),
    })?;
    Ok(Status::Success)
}

fn write_to(store: &Store, node: &Node, wanted: &[Selection], out: &mut dyn Write, path: &Path) -> Result<Written> {
    let mut out = BufWriter::new(out);
    let written = write(store, node, wanted, &mut out, path)?;
    out.flush().at(path).map(|()| written)
}
