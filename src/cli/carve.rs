//! `kafsck carve`

use std::path::PathBuf;

use super::options::{Format, Paths, Reading, say_left_out};
use super::output::{Status, print_after_change};
use super::{archives, progress};
use crate::carve::live::LiveFiles;
use crate::carve::search::{SHARE_BYTES, search};
use crate::carve::{Effort, Logs};
use crate::error::{At, Error, Result};
use crate::output::{OutDir, ensure_outside};
use crate::render;
use crate::scan::given::Node;
use crate::state::unchecked;
use crate::store::source::Source;
use crate::store::{Store, or_here};
use crate::sys::device::is_stored_on;
use crate::sys::path::Shown;

/// Find record batches on a raw disk or its image, and write the logs that they form
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck carve disk.img --out carved                     Every log on the image, deleted or not
  kafsck carve /dev/sdb1 /mnt/kafka --out /srv/carved    Also says what the mounted files still have
  kafsck dump --records carved/orders-0                  Then

First stop the broker and unmount the disk, or mount it read-only: each write may destroy deleted records.

Exit status: 0, or 1 if part of IMAGE could not be read or no batch was found.")]
pub struct Args {
    /// A block device, or a file with its raw bytes. It is only read
    image: PathBuf,
    /// Log directories to compare the logs with, such as those of the same disk, mounted
    #[arg(value_name = "PATH")]
    live: Vec<PathBuf>,
    /// A new directory, on another disk
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Look longer for the parts of batches that are split between many extents
    #[arg(long)]
    thorough: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args) -> Result<Status> {
    let store = args.reading.store();
    let source = Source::open_image(&args.image, store.pacing.clone()).at(&args.image)?;
    let paths = Paths { paths: args.live.clone(), config: Vec::new() };
    let (store, nodes) = if paths.is_empty() { (store, Vec::new()) } else { paths.open(store)? };
    say_left_out(&Vec::from_iter(nodes.iter().flat_map(Node::unchecked).map(unchecked::finding)));
    nodes.iter().try_for_each(|node| archives::ensure_intact(&store, node, "a report of the live files"))?;
    let live_files = (!paths.is_empty()).then(|| LiveFiles::list(&store, &nodes)).transpose()?;
    args.ensure_out_is_elsewhere(&store)?;
    let out = OutDir::create(&store, &args.out)?;

    let found = progress::showing(&store, "Searching", || source.size_bytes(), || search(&source, SHARE_BYTES));
    let found = found.at(&args.image)?;
    let (batch_bytes, effort) = (found.batch_bytes(), if args.thorough { Effort::Thorough } else { Effort::Usual });
    let logs = progress::showing(&store, "Chaining", || batch_bytes, || Logs::assemble(&source, found, effort));
    let compare =
        |files: LiveFiles| progress::showing(&store, "Comparing", || 3 * files.size_bytes(), || logs.compare(&files));
    let (live, size_bytes) = (live_files.map(compare).transpose()?, logs.size_bytes());
    let carved = progress::showing(&store, "Writing", || size_bytes, || logs.write(&out, live))?;
    out.finish()?;

    let report =
        render::carve::Report { image: &args.image, size_bytes: source.size_bytes(), out: &args.out, carved: &carved };
    let changed = (!carved.logs.is_empty()).then(|| format!("The logs are in {}", args.out.shown()));
    print_after_change(changed.as_deref(), |out| match args.format {
        Format::Text => report.text(out),
        Format::Json => render::json(out, &report.json()),
    })?;
    Ok(Status::errors_if(!carved.is_complete() || carved.logs.is_empty()))
}

impl Args {
    fn ensure_out_is_elsewhere(&self, store: &Store) -> Result<()> {
        let existing = if store.exists(&self.out) { &self.out } else { self.out.parent().map_or(&*self.out, or_here) };
        if is_stored_on(existing, &self.image).at(existing)? {
            let image = self.image.shown();
            let cause = format!("it is on {image}, where writing would destroy deleted records. Use another disk");
            return Err(Error::at(&self.out, cause));
        }
        ensure_outside(store, &self.live, &self.out)
    }
}
