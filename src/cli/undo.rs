//! `kafsck undo`

use std::path::PathBuf;

use serde_json::json;

use super::options::{Format, Stopped};
use super::output::{Status, print_after_change};
use super::{archives, progress};
use crate::apply::undo::Undo;
use crate::error::{Error, Result};
use crate::facts::options::{Extent, Options, bytes_to_read};
use crate::format::Offset;
use crate::plan::assessment::first_changed_offsets;
use crate::plan::gate;
use crate::render::text::inert;
use crate::render::{self, SCHEMA_VERSION};
use crate::scan::discover::split_list;
use crate::state::nodes;
use crate::store::Store;
use crate::store::overlay::Overlay;
use crate::sys::path::Shown;
use crate::sys::{bus_error, threads};
use crate::words::{self, counted};

/// Put the files back as they were before a repair, a recover or a rescue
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
    /// Undo even if the broker has run since, and the undo would lose records or harm the next start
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
    archives::refuse(&Store::default(), &[std::slice::from_ref(&args.journal), &dirs].concat())?;
    let mut undo = Undo::plan(&args.journal, &dirs, args.stopped.broker_stopped)?;
    let (store, paths) = (Store::default().with_locks(undo.locks()), undo.paths());
    let changed_nodes = match undo.changed_since {
        Some(_) if !args.allow_data_loss => nodes::find(&store, &paths, None)?,
        _ => Vec::new(),
    };
    let approved =
        gate::undo::approve(&store, &changed_nodes, undo.overlay(), args.allow_data_loss).map_err(|harm| {
            let message = format!(
                "it has changed since the run, so a broker or a later run has written here. The undo would {harm}. \
             To undo all the same, add --allow-data-loss. Nothing was changed"
            );
            Error::at(undo.changed_since.as_ref().unwrap_or(&args.journal), message)
        })?;
    let restored = undo.apply(&approved)?;

    let note = (restored > 0).then(|| format!("The undo is done, and has put back {}", counted(restored, "file")));
    note.iter().for_each(|note| bus_error::add_note(format!("kafsck: {note}\n")));
    let verdict = verdict(&store, &paths, approved.overlay());
    print_after_change(note.as_deref(), |out| match args.format {
        Format::Text if restored == 0 => writeln!(out, "Every file is already as it was. Now: {}", inert(&verdict)),
        Format::Text => {
            let dirs = words::some_of(paths.iter().map(|path| path.shown()));
            writeln!(
                out,
                "UNDONE: {} put back in {}. Now: {}",
                counted(restored, "file"),
                inert(&dirs),
                inert(&verdict)
            )
        }
        Format::Json => render::json(
            out,
            &json!({"schema_version": SCHEMA_VERSION, "restored_files": restored, "verdict": verdict}),
        ),
    })?;
    Ok(Status::Success)
}

/// It reads what the next start would read, and what the undo has changed.
fn verdict(store: &Store, paths: &[PathBuf], undone: &Overlay) -> String {
    let options =
        Options { extent: Extent::Recovery(Offset::MAX), reread: first_changed_offsets(undone), ..Options::default() };
    match nodes::find(store, paths, None) {
        Ok(nodes) => {
            let check = || render::verdict::of(&crate::check::check(store, &nodes, &options));
            progress::showing(store, "Checking", || bytes_to_read(store, &nodes, &options), check)
        }
        Err(error) => format!("The next start is not forecast: {error}"),
    }
}
