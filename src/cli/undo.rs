//! `kafsck undo`

use std::path::PathBuf;

use serde_json::json;

use super::options::Format;
use super::{Status, print};
use crate::apply::journal::Journal;
use crate::apply::{Session, series};
use crate::error::Result;
use crate::render::{self, SCHEMA_VERSION};
use crate::scan::discover::split_list;
use crate::words::counted;

/// Put back the bytes, names, owners, modes and times from before a recover or a repair
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck undo d1/kafsck-1.journal
  kafsck undo /tmp/repair.journal /mnt/d1 /mnt/d2   The directories are mounted elsewhere now

It changes nothing if any of the files has changed since. Undo several runs newest first.")]
pub struct Args {
    journal: PathBuf,
    /// Where the journal's log directories are now, in their first order
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn run(args: Args) -> Result<Status> {
    let mut journal = Journal::open(&args.journal)?;
    series::ensure_newest(&journal)?;
    journal.relocate(&Vec::from_iter(args.dirs.iter().flat_map(|dir| split_list(dir))))?;
    let restored = Session::lock(journal.dirs().to_vec())?.undo(&journal)?;
    print(|out| match args.format {
        Format::Text if restored == 0 => writeln!(out, "Every file is already as it was."),
        Format::Text => writeln!(out, "UNDONE: {} put back.", counted(restored, "file")),
        Format::Json => render::json(out, &json!({"schema_version": SCHEMA_VERSION, "restored_files": restored})),
    })?;
    Ok(Status::Success)
}
