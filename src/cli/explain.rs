//! `kafsck explain`

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::output::{Status, print};
use crate::error::{At, Error, Result};
use crate::finding::known_errors::Matches;
use crate::inspect::broker_log::BrokerLog;
use crate::render::{self, explain};
use crate::store::Store;
use crate::store::archive::input::FileReader;
use crate::sys::read::open_stream;

/// Describe a finding, by its code or by the error that a broker or a client logged
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck explain                                         List every code
  kafsck explain batch-unreadable
  kafsck explain 'smaller than minimum record overhead'  Paste from the broker's log
  kafsck explain --log /var/log/kafka/server.log         Count the known errors in it
  kubectl logs kafka-0 | kafsck explain --log -")]
pub struct Args {
    #[arg(value_name = "CODE or TEXT")]
    words: Vec<String>,
    /// Name each known error in this log, or with - in standard input. No line is quoted
    #[arg(long, value_name = "FILE", conflicts_with = "words")]
    log: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub fn run(args: Args) -> Result<Status> {
    if let Some(path) = &args.log {
        return run_on_log(path, args.format);
    }
    let text = args.words.join(" ");
    let found = if text.is_empty() { Some(Matches::all()) } else { Matches::search(&text) };
    let found = found.ok_or_else(|| {
        Error::new(format!("no finding matches {text:?}. Try fewer words, or `kafsck explain` for the list"))
    })?;
    print(|out| match args.format {
        Format::Text if text.is_empty() => explain::list(out),
        Format::Text => explain::entries(out, &found),
        Format::Markdown => explain::markdown(out, &found),
        Format::Json => render::json(out, &explain::to_json(&found)),
    })?;
    Ok(Status::Success)
}

fn run_on_log(path: &Path, format: Format) -> Result<Status> {
    let store = Store::default();
    store.open_archives(path.parent().unwrap_or(path))?;
    let member;
    let mut input: Box<dyn BufRead> = match path.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ if store.archives.contain(path) && !store.is_directory(path) => {
            member = store.open(path).at(path)?;
            Box::new(FileReader::buffered(&member))
        }
        _ => Box::new(open_stream(path).at(path)?),
    };
    // Searching a compressed log would find nothing, and that would read as good news.
    let start = input.fill_buf().at(path)?;
    if [&b"\x1f\x8b"[..], b"\x28\xb5\x2f\xfd", b"PK\x03\x04"].iter().any(|magic| start.starts_with(magic)) {
        return Err(Error::at(
            path,
            "it is compressed. Pipe it through zcat or the like into `kafsck explain --log -`",
        ));
    }
    let log = BrokerLog::read(input).at(path)?;
    print(|out| match format {
        Format::Text => explain::log(out, &log),
        Format::Markdown => explain::markdown(out, &Matches::of(log.errors.iter().map(|logged| logged.error))),
        Format::Json => render::json(out, &explain::log_to_json(&log)),
    })?;
    Ok(Status::Success)
}
