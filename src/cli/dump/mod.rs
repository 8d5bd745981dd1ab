//! `kafsck dump`.

mod show;
mod values;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;

use self::show::Show;
pub(super) use self::values::parse_offsets;
use self::values::{kind_parser, parse_base64, parse_position};
use super::archives;
use super::options::{Format, Reading, Topics, parse_time, say_live};
use super::output::Status;
use crate::error::{Error, Result};
use crate::facts::options::Options;

use crate::format::message::Secrets;
use crate::format::names::FileKind;
use crate::format::{OffsetRange, Position, Timestamp};
use crate::inspect::records::{EVERY_OFFSET, INTERNAL_TOPICS, Internal, Search, Selection};
use crate::inspect::{Excerpt, Given, Input, schemas};
use crate::render::dump::{Fields, Layout, Printer, unusable_filter};
use crate::scan::discover;
use crate::state::archives::faults_at;
use crate::store::Store;

/// Where a terminal does not tell its width.
const USUAL_COLUMNS: usize = 80;
const FEWEST_COLUMNS: usize = 60;

const EXAMPLES: &str = "\
Examples:
  kafsck dump orders-0                                  A line for each batch
  kafsck dump --records --tail 20 orders-0              The newest records, each with its status
  kafsck dump --records --offset 470..531 orders-0      Those records, found through the index
  kafsck dump --topic 'orders*' --grep A-1047 d1 d2     Search keys, values and headers
  kafsck dump --key alice --since 2026-03-01 orders-0   One key's history
  kafsck dump --committed --format json orders-0        What a read_committed consumer gets
  kafsck dump --unique --topic orders n1 n2 n3          Each record once, from any replica
  kafsck dump --key billing __consumer_offsets-7        Decoded, as every internal topic is
  kafsck dump --records --schemas saved/ orders-0       Avro or Protobuf, where no _schemas topic is near
  kafsck dump --hex 12288 orders-0/00000000000000000353.log

Exits with 1 if it met damage or lost offsets, which it marks and reads past.";

/// Show or search any file that Kafka writes, a partition, or whole nodes
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Dump {
    /// A file, a partition directory, a directory above some, an archive or a path into one, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Show records instead of batches
    #[arg(long)]
    records: bool,
    /// Text for people, or a JSON object on each line
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Show only these fields, by their names in JSON
    #[arg(long, value_name = "NAME,...", value_parser = Fields::parse)]
    fields: Option<Fields>,
    /// Print only the number of records
    #[arg(long, conflicts_with = "fields")]
    count: bool,
    /// Show the bytes at this position of one file, with the batch's fields labelled
    #[arg(long, value_name = "POSITION", value_parser = parse_position)]
    #[arg(conflicts_with_all = ["Filters", "records", "count", "fields", "tail"])]
    hex: Option<Position>,
    /// Show passwords, SCRAM keys and tokens in the metadata log
    #[arg(long)]
    show_secrets: bool,
    /// Decode records as those of this topic, where their contents do not show it
    #[arg(long, value_name = "TOPIC", value_parser = INTERNAL_TOPICS.map(|(name, _)| name))]
    decode: Option<String>,
    /// Take Avro, Protobuf and JSON schemas from here: a copy of the _schemas topic, or files named by id
    #[arg(long, value_name = "PATH")]
    schemas: Vec<PathBuf>,
    /// Show Avro, Protobuf and JSON Schema data as it is stored, even if its schemas are there
    #[arg(long, conflicts_with = "schemas")]
    no_schemas: bool,
    /// What a file is, if neither its name nor its contents show that
    #[arg(long, value_parser = kind_parser())]
    kind: Option<FileKind>,
    /// Stop after this many lines of data
    #[arg(long, value_name = "N")]
    limit: Option<NonZero<u64>>,
    /// Show the last N lines of data, and read only the end
    #[arg(long, value_name = "N")]
    tail: Option<NonZero<u64>>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    topics: Topics,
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
    /// Records with exactly this key, or with a decoded key that has it as a field
    #[arg(long, allow_hyphen_values = true)]
    key: Option<OsString>,
    /// The same, for a binary key
    #[arg(long, value_name = "KEY", value_parser = parse_base64, conflicts_with = "key")]
    key_base64: Option<Box<[u8]>>,
    /// Records whose key, value or headers match, as stored or as decoded
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Let --grep ignore case
    #[arg(long, short = 'i', requires = "grep")]
    ignore_case: bool,
    /// Let --grep take its pattern as plain text
    #[arg(long, short = 'F', requires = "grep")]
    fixed_strings: bool,
    /// Records with this header. If it is repeated, with all of them
    #[arg(long, value_name = "NAME[=VALUE]")]
    header: Vec<OsString>,
    /// What this producer id wrote
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    producer: Option<i64>,
    /// Records, with transaction markers and other control records among them
    #[arg(long)]
    control: bool,
    /// The records that a read_committed consumer gets, from the log start
    #[arg(long)]
    committed: bool,
    /// Of those records, the last one of each key, as compaction would leave them
    #[arg(long, conflicts_with = "control")]
    latest: bool,
    /// Merge the replicas of a partition by offset, and show a record once where they agree
    #[arg(long)]
    unique: bool,
    /// Also the records of batches that fail their CRC
    #[arg(long, conflicts_with_all = ["committed", "latest"])]
    with_bad_crc: bool,
    /// Also the segments that the broker has renamed to .log.deleted
    #[arg(long, conflicts_with_all = ["committed", "latest"])]
    with_deleted_files: bool,
}

impl Dump {
    pub fn run(self) -> Result<Status> {
        let selection = self.selection()?;
        let mut store = archives::open_with_standard_input(self.reading.store(), &self.paths)?;
        archives::open(&store, &self.schemas)?;
        let inputs = self.inputs(&store, &selection)?;
        store.may_map = inputs.iter().find_map(|input| input.live_dir(&store)).inspect(|dir| say_live(dir)).is_none();

        let excerpt = self.hex.map(|position| excerpt(&store, &inputs, position, &selection)).transpose()?;
        let show = Show::new(&store, &inputs, &selection, self.filters.latest, self.filters.unique)?;
        let mut saw_damage = false;
        super::output::print(|out| {
            let mut printer = Printer::new(out, self.layout(&selection), self.limit.map_or(u64::MAX, NonZero::get));
            let _ = match (&excerpt, self.tail) {
                (Some(excerpt), _) => printer.hex(inputs[0].path(), excerpt),
                (None, Some(lines)) => show.tail(&mut printer, lines.get()),
                (None, None) => show.all(&mut printer),
            };
            let finished = printer.finish(selection.committed);
            saw_damage = printer.saw_damage;
            finished
        })?;
        Ok(Status::errors_if(saw_damage))
    }

    fn selection(&self) -> Result<Selection> {
        let filters = &self.filters;
        let times = filters.since.unwrap_or(Timestamp::MIN)..=filters.until.unwrap_or(Timestamp::MAX);
        if times.is_empty() {
            return Err(Error::new("--since is later than --until"));
        }
        let (search, committed) = (filters.search()?, filters.committed || filters.latest);
        let about_records =
            [self.records, self.count, filters.control, committed, filters.unique, filters.with_bad_crc];
        Ok(Selection {
            records: about_records.contains(&true)
                || search.option().is_some()
                || self.fields.as_ref().is_some_and(|fields| fields.are_about_records),
            offsets: filters.offset.clone().unwrap_or(EVERY_OFFSET),
            only_records: None,
            times,
            search,
            producer_id: filters.producer,
            control: filters.control,
            committed,
            with_doubtful: false,
            with_bad_crc: filters.with_bad_crc,
            decode: self.decode.as_deref().and_then(Internal::of),
            secrets: Secrets::shown_if(self.show_secrets),
        })
    }

    fn layout(&self, selection: &Selection) -> Layout {
        let (is_json, is_terminal) = (self.format == Format::Json, std::io::stdout().is_terminal());
        let is_table = selection.records && !is_json && !self.count && self.fields.is_none();
        let columns = || terminal_size::terminal_size().map_or(USUAL_COLUMNS, |(width, _)| width.0.into());
        Layout {
            is_json,
            fields: self.fields.clone(),
            table_columns: (is_table && is_terminal).then(|| columns().max(FEWEST_COLUMNS)),
            is_terminal,
            only_counts: self.count,
            compares: false,
        }
    }

    /// Every PATH is validated before anything is printed.
    fn inputs(&self, store: &Store, selection: &Selection) -> Result<Vec<Input>> {
        let (given, mut inputs) = (Given::new(&self.paths), Vec::new());
        for path in self.paths.iter().flat_map(|path| discover::split_list(path)) {
            let found = Input::find(store, &given, &path, self.kind)?;
            if let [Input::File { kind, .. }] = found.as_slice()
                && let Some(option) = unusable_filter(*kind, selection)
            {
                return Err(Error::at(&path, format!("{option} cannot select among its entries")));
            }
            inputs.extend(found);
        }
        // `--topic` does not hide `_schemas` from the other topics.
        let schemas = schemas::Finder::new(store, &inputs, &self.schemas)?;
        self.keep_topics(&mut inputs)?;
        let mut inputs = match selection.committed {
            true => inputs.into_iter().map(Input::or_note_if_not_consumed).collect(),
            false => Input::with_deleted_files(store, &given, inputs, self.filters.with_deleted_files),
        };
        if selection.records && !self.no_schemas {
            schemas.attach(&mut inputs);
        }
        // `--hex` takes the one input that was named.
        let faults = faults_at(store, inputs.iter().map(Input::path)).into_iter().filter(|_| self.hex.is_none());
        Ok(faults.map(|fault| Input::LeftOut(fault.into())).chain(inputs).collect())
    }

    fn keep_topics(&self, inputs: &mut Vec<Input>) -> Result<()> {
        let names = inputs.iter().filter_map(Input::batches).map(|batches| &batches.name().partition);
        let options = Options { topics: self.topics.resolve_with(&[], names)?, ..Options::default() };
        inputs.retain(|input| input.batches().is_none_or(|batches| options.covers_name(&batches.name().partition)));
        Ok(())
    }
}

impl Filters {
    fn search(&self) -> Result<Search> {
        let key = self.key.as_ref().map(|key| key.as_encoded_bytes()).or(self.key_base64.as_deref());
        let search = Search::new(key, self.header.iter().map(|it| values::header(it)).collect());
        let Some(pattern) = &self.grep else { return Ok(search) };
        let pattern = if self.fixed_strings { regex::escape(pattern) } else { pattern.clone() };
        search.with_pattern(&pattern, self.ignore_case).map_err(|error| {
            // Its last line has the cause, and the others point at the place.
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            Error::new(format!("--grep is no regular expression: {cause}. -F takes it as plain text"))
        })
    }
}

fn excerpt(store: &Store, inputs: &[Input], position: Position, selection: &Selection) -> Result<Excerpt> {
    match inputs {
        [input] if store.is_file(input.path()) => {
            let topic = input.batches().and_then(|batches| Internal::of(batches.topic(store)).or(selection.decode));
            Excerpt::read(store, input, position, selection.secrets, topic == Some(Internal::Metadata))
        }
        _ => Err(Error::new("--hex takes one file, because a position is a place in a file")),
    }
}
