//! `kafsck dump`.

use std::ffi::OsString;
use std::num::NonZero;
use std::ops::ControlFlow;
use std::path::PathBuf;

use base64::Engine;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::options::{Format, Reading, say_live};
use super::output::Status;
use crate::error::{Error, Result};
use crate::format::message::Secrets;
use crate::format::names::FileKind;
use crate::format::{Offset, OffsetRange, Position, Timestamp};
use crate::inspect::{EVERY_OFFSET, Excerpt, Input, Selection, findings};
use crate::render::dump::{INTERNAL_TOPICS, Internal, Printer, unusable_filter};
use crate::scan::discover;
use crate::store::Store;
use crate::sys;

const EXAMPLES: &str = "\
Examples:
  kafsck dump orders-0                                  A line for each batch
  kafsck dump --records --offset 470..531 orders-0      Those records, found through the index
  kafsck dump --key alice --since 2026-03-01 orders-0   One key's history
  kafsck dump --committed --format json orders-0        What a read_committed consumer gets
  kafsck dump --records __consumer_offsets-7            Decoded, as every internal topic is
  kafsck dump --hex 12288 orders-0/00000000000000000353.log

Exits with 1 if it met damage, which it marks and reads past.";

/// Show any file that Kafka writes, or all of a partition
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Dump {
    /// A file, a partition directory, a directory above some, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Show records instead of batches
    #[arg(long)]
    records: bool,
    /// Text for people, or a JSON object on each line
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Show the bytes at this position of one file, with the batch's fields labelled
    #[arg(long, value_name = "POSITION", value_parser = parse_position, conflicts_with_all = ["Filters", "records"])]
    hex: Option<Position>,
    /// Show passwords, SCRAM keys and tokens in the metadata log
    #[arg(long)]
    show_secrets: bool,
    /// Decode records as those of this topic, where their contents do not show it
    #[arg(long, value_name = "TOPIC", value_parser = INTERNAL_TOPICS.map(|(name, _)| name))]
    decode: Option<String>,
    /// What a file is, if neither its name nor its contents show that
    #[arg(long, value_parser = kind_parser())]
    kind: Option<FileKind>,
    /// Stop after this many lines of data
    #[arg(long, value_name = "N")]
    limit: Option<NonZero<u64>>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
#[command(next_help_heading = "Selecting")]
struct Filters {
    /// One offset, or A..B with both included. Either end may be left out
    #[arg(long, value_name = "A[..B]", value_parser = parse_offsets)]
    offset: Option<OffsetRange>,
    /// From this time on: epoch milliseconds, or ISO 8601 (UTC unless it has an offset)
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_negative_numbers = true)]
    since: Option<Timestamp>,
    /// Up to and including this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_negative_numbers = true)]
    until: Option<Timestamp>,
    /// Records with exactly this key
    #[arg(long, allow_hyphen_values = true)]
    key: Option<OsString>,
    /// The same, for a binary key
    #[arg(long, value_name = "KEY", value_parser = parse_base64, conflicts_with = "key")]
    key_base64: Option<OsString>,
    /// What this producer id wrote
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    producer: Option<i64>,
    /// Records, with transaction markers and other control records among them
    #[arg(long)]
    control: bool,
    /// The records that a read_committed consumer gets, from the log start
    #[arg(long)]
    committed: bool,
}

impl Dump {
    pub fn run(self) -> Result<Status> {
        let selection = self.selection()?;
        let store = self.reading.store().with_standard_input(&self.paths).map_err(Error::new)?;
        let inputs = self.inputs(&store, &selection)?;
        let excerpt = match (self.hex, inputs.as_slice()) {
            (None, _) => None,
            (Some(position), [input]) if store.is_file(input.path()) => {
                let is_metadata = self.topic(&store, input) == Some(Internal::Metadata);
                Some(Excerpt::read(&store, input, position, Secrets::shown_if(self.show_secrets), is_metadata)?)
            }
            (Some(_), _) => return Err(Error::new("--hex takes one file, because a position is a place in a file")),
        };
        let mut saw_damage = false;
        super::output::print(|out| {
            let (secrets, limit) = (Secrets::shown_if(self.show_secrets), self.limit.map_or(u64::MAX, NonZero::get));
            let mut printer = Printer::new(out, self.format == Format::Json, secrets, limit);
            let _ = inputs.iter().try_for_each(|input| match &excerpt {
                Some(excerpt) => printer.hex(input.path(), excerpt),
                None => self.show(&store, input, &selection, &mut printer),
            });
            saw_damage = printer.saw_damage;
            printer.finish()
        })?;
        Ok(Status::errors_if(saw_damage))
    }

    fn selection(&self) -> Result<Selection> {
        let filters = &self.filters;
        let key = filters.key.clone().or(filters.key_base64.clone()).map(OsString::into_encoded_bytes);
        let times = filters.since.unwrap_or(Timestamp::MIN)..=filters.until.unwrap_or(Timestamp::MAX);
        if times.is_empty() {
            return Err(Error::new("--since is later than --until"));
        }
        Ok(Selection {
            records: self.records || filters.control || filters.committed || key.is_some(),
            offsets: filters.offset.clone().unwrap_or(EVERY_OFFSET),
            times,
            key,
            producer_id: filters.producer,
            control: filters.control,
            committed: filters.committed,
        })
    }

    /// Every PATH is validated before anything is printed.
    fn inputs(&self, store: &Store, selection: &Selection) -> Result<Vec<Input>> {
        let (mut inputs, mut live_dir) = (Vec::new(), None);
        for path in self.paths.iter().flat_map(|path| discover::split_list(path)) {
            let found = Input::find(store, &path, self.kind)?;
            if let [Input::File { kind, .. }] = found.as_slice()
                && let Some(option) = unusable_filter(*kind, selection)
            {
                return Err(Error::at(&path, format!("{option} cannot select among its entries")));
            }
            live_dir = live_dir.or_else(|| found.iter().find_map(|input| input.live_dir(store)));
            inputs.extend(found);
        }
        if let Some(dir) = live_dir {
            say_live(&dir);
        }
        Ok(inputs)
    }

    fn topic(&self, store: &Store, input: &Input) -> Option<Internal> {
        let Input::Batches(batches) = input else { return None };
        Internal::of(batches.topic(store)).or_else(|| Internal::of(self.decode.as_ref()?))
    }

    fn show(&self, store: &Store, input: &Input, selection: &Selection, printer: &mut Printer) -> ControlFlow<()> {
        let topic = self.topic(store, input);
        match input {
            Input::Batches(batches) => selection.walk(store, batches, &mut |path, it| printer.event(path, topic, it)),
            Input::LeftOut(finding) => printer.finding(finding),
            Input::File { path, kind, base_offset } => match store.read(path) {
                Ok(file) => printer.file(path, (*kind, *base_offset), &file, selection),
                Err(cause) => printer.finding(&findings::unreadable(path, &cause)),
            },
        }
    }
}

const FILE_KINDS: [(FileKind, &str); 12] = [
    (FileKind::Log, "log"),
    (FileKind::Index, "index"),
    (FileKind::Timeindex, "timeindex"),
    (FileKind::Txnindex, "txnindex"),
    (FileKind::ProducerSnapshot, "producer-snapshot"),
    (FileKind::OffsetCheckpoint, "offset-checkpoint"),
    (FileKind::LeaderEpochs, "leader-epochs"),
    (FileKind::PartitionMetadata, "partition-metadata"),
    (FileKind::MetaProperties, "meta-properties"),
    (FileKind::QuorumState, "quorum-state"),
    (FileKind::CleanShutdownFile, "clean-shutdown-file"),
    (FileKind::RemoteOffsets, "remote-offsets"),
];

fn kind_parser() -> impl TypedValueParser<Value = FileKind> {
    let kind_named = |name: String| FILE_KINDS.into_iter().find(|(_, known)| *known == name).map(|(kind, _)| kind);
    PossibleValuesParser::new(FILE_KINDS.map(|(_, name)| name))
        .try_map(move |name| kind_named(name).ok_or("no such kind"))
}

/// Findings print numbers with commas.
fn parse_position(text: &str) -> std::result::Result<Position, std::num::ParseIntError> {
    text.replace(',', "").parse()
}

fn parse_offsets(text: &str) -> std::result::Result<OffsetRange, &'static str> {
    let end = |end: &str, open: Offset| match end {
        "" if !text.is_empty() => Ok(open),
        _ => end.parse().or(Err("give an offset such as 470, or a range such as 470..531 or 470..")),
    };
    // Findings write a range with a hyphen.
    let hyphened = text.split_once('-').filter(|(first, _)| !first.is_empty());
    let (first, last) = text.split_once("..").or(hyphened).unwrap_or((text, text));
    let range = end(first, Offset::MIN)?..end(last, Offset::MAX)? + 1;
    if range.is_empty() { Err("the range ends before it starts") } else { Ok(range) }
}

fn parse_time(text: &str) -> std::result::Result<Timestamp, &'static str> {
    let in_utc = || text.parse::<jiff::civil::DateTime>().and_then(|time| jiff::tz::Offset::UTC.to_timestamp(time));
    let written = || text.parse::<jiff::Timestamp>().or_else(|_| in_utc()).map(|time| Timestamp(time.as_millisecond()));
    text.parse().or_else(|_| written()).or(Err("give epoch milliseconds, or a time such as 2026-03-01T12:00:00Z"))
}

fn parse_base64(text: &str) -> std::result::Result<OsString, base64::DecodeError> {
    base64::engine::general_purpose::STANDARD.decode(text).map(|key| sys::os_string(&key))
}
