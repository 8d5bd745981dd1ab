//! `kafsck undo`

use std::path::PathBuf;

use serde_json::json;

use super::options::{Format, Stopped};
use super::output::{Status, print_after_change};
use crate::apply::undo::Undo;
use crate::error::{Error, Result};
use crate::render::{self, SCHEMA_VERSION};
use crate::scan::discover::split_list;
use crate::sys::threads;
use crate::words::counted;

/// Put back the bytes, names, owners, modes and times from before a recover or a repair
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck undo d1/kafsck-1.journal
  kafsck undo /tmp/repair.journal /mnt/d1 /mnt/d2   The directories are mounted elsewhere now

It changes nothing if any of the files has changed since. Undo several runs newest first.")]
pub struct Args {
    journal: PathBuf,
    /// Where the journal's log directories are now, in their original order
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Undo even though the broker has run since, and the next start would lose records
    #[arg(long)]
    allow_data_loss: bool,
    #[command(flatten)]
    stopped: Stopped,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn run(args: Args) -> Result<Status> {
    threads::start(None);
    let dirs: Vec<_> = args.dirs.iter().flat_map(|dir| split_list(dir)).collect();
    let mut undo = Undo::plan(&args.journal, &dirs, args.stopped.broker_stopped)?;
    if let Some(path) = undo.changed_since.as_ref().filter(|_| !undo.overlay().is_empty() && !args.allow_data_loss) {
        let advice = "To undo it all the same, add --allow-data-loss. Nothing was changed";
        return Err(Error::at(path, format!("it has changed since, so the broker may rely on the run. {advice}")));
    }
    let restored = undo.apply()?;
    let changed = format!("The undo is done, and has put back {}", counted(restored, "file"));
    print_after_change(Some(&*changed).filter(|_| restored > 0), |out| match args.format {
        Format::Text if restored == 0 => writeln!(out, "Every file is already as it was."),
        Format::Text => writeln!(out, "UNDONE: {} put back.", counted(restored, "file")),
        Format::Json => render::json(out, &json!({"schema_version": SCHEMA_VERSION, "restored_files": restored})),
    })?;
    Ok(Status::Success)
}
