//! `kafsck check`

use clap::ValueEnum;

use super::options::{BrokerUser, Kafka, Paths, Reading, Topics, look, parse_code, say};
use super::output::{Status, print};
use super::remote::Remote;
use super::{archives, progress};
use crate::check::report::Start;
use crate::check::{Observer, check_observed};
use crate::error::{Error, Result};
use crate::facts::options::{Options, Purpose, bytes_to_read};
use crate::finding::{Code, Severity};
use crate::format::crc;
use crate::overview;
use crate::render::{self, html, report};
use crate::scan::empty::is_empty_volume;
use crate::timeline::{self, Filter};
use crate::words;

/// Verify every CRC, cross-check the files and forecast the next start
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck check /var/lib/kafka/data                   Is it safe to start this broker?
  kafsck check --config /etc/kafka/server.properties
  kafsck check --kafka 4.4 d1 d2                     Is it safe to start it on this release?
  kafsck check --deep --topic 'orders*' d1 d2        Also parse these topics' records
  kafsck check d1 d2 n2.digest n3.digest             With the cluster's nodes on other machines
  kafsck check --format html n1 n2 n3 > report.html  One page, to attach to a ticket
  kafsck check --strict --format github fixtures/    Validate test fixtures in CI

Exit status: 0 without errors, 1 with errors, 2 if the check could not be made.")]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Also decompress and parse every record
    #[arg(long)]
    deep: bool,
    /// Exit 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Exit 1 only if the next start would fail or do harm, a directory is absent, or an error leaves that unknown
    #[arg(long, conflicts_with_all = ["strict", "patterns"])]
    gate: bool,
    /// With --gate, exit 0 if no PATH has a file yet, as before a node's first start
    #[arg(long, requires = "gate")]
    allow_empty: bool,
    /// Leave out the findings with this code
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = parse_code)]
    ignore: Vec<Code>,
    /// For a fixture that is damaged on purpose: exit 0 only if this code is found, and nothing else fails the check
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = parse_code, conflicts_with = "gate")]
    expect: Vec<Code>,
    #[command(flatten)]
    topics: Topics,
    #[command(flatten)]
    kafka: Kafka,
    #[command(flatten)]
    broker: BrokerUser,
    /// List every finding, however often its code repeats. With html, leave nothing out to keep the page small
    #[arg(long)]
    all: bool,
    /// Name the threads and the CRC kernel on standard error
    #[arg(long, short)]
    verbose: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
    /// One self-contained page, with a map of the partitions and the timeline
    Html,
}

pub fn run(mut args: Args) -> Result<Status> {
    if let Some(both) = args.expect.iter().find(|code| args.ignore.contains(code)) {
        return Err(Error::new(format!("{} cannot be both expected and ignored", both.entry().code)));
    }
    let store = args.reading.store();
    archives::open(&store, &args.paths.paths)?;
    let mut remote = Remote::take_from(&store, &mut args.paths.paths)?;
    let paths = &args.paths.paths;
    if args.allow_empty
        && remote.is_empty()
        && !paths.is_empty()
        && paths.iter().all(|path| is_empty_volume(&store, path))
    {
        say("nothing is stored yet, so the broker may start");
        return Ok(Status::errors_if(false));
    }
    let (store, nodes) = match args.paths.is_empty() {
        true => (store, Vec::new()),
        false => args.paths.open_allowing(store, args.gate)?,
    };
    remote.leave_out(&nodes);
    let options = Options {
        deep: args.deep,
        kafka: args.kafka.releases,
        purpose: if args.gate { Purpose::Gate } else { Purpose::Report },
        broker_user: args.broker.user,
        topics: args.topics.resolve_with(&nodes, remote.partitions())?,
        ..Options::default()
    };
    let total = || bytes_to_read(&store, &nodes, &options);
    let mut for_page = (timeline::Collector::new(&store, &options), overview::Collector::default());
    let observer: &mut dyn Observer = if matches!(args.format, Format::Html) { &mut for_page } else { &mut () };
    let check = || check_observed(&store, &nodes, &remote.summaries(&options), &options, observer);
    let report = progress::showing(&store, "Checking", total, check).ignoring(&args.ignore);
    if args.verbose {
        let (read, threads) =
            (words::size(store.pacing.read_bytes()), words::counted(rayon::current_num_threads(), "thread"));
        say(&format!("read {read} on {threads} a disk, with the {} CRC kernel", crc::kernel_name()));
    }
    let unexpected = (!args.expect.is_empty()).then(|| report.clone().ignoring(&args.expect));
    let unexpected = unexpected.as_ref().unwrap_or(&report);
    print(|out| match args.format {
        Format::Text => report::text(out, &report, args.deep, look(args.all)),
        Format::Json => render::json(out, &report::Json::of(&report, render::verdict::of(&report))),
        Format::Github => report::github(out, unexpected),
        Format::Html => {
            let filter = Filter { topics: options.topics.clone(), ..Filter::default() };
            let (timeline, map) = (&for_page.0.finish(&filter), &for_page.1.finish(&report));
            html::write(out, &html::Contents { report: &report, map, timeline, deep: args.deep, all: args.all })
        }
    })?;
    let is_found = |code: &Code| report.findings().iter().any(|finding| finding.code == *code);
    let name = |code: &Code| {
        let may_need_deep =
            matches!(code, Code::BatchPayloadInvalid | Code::BatchInconsistent | Code::ProducerOrderWrong);
        format!(
            "{}{}",
            code.entry().code,
            if may_need_deep && !args.deep { " (add --deep to look for it)" } else { "" }
        )
    };
    let absent = Vec::from_iter(args.expect.iter().filter(|code| !is_found(code)).map(name));
    if !absent.is_empty() {
        say(&format!("expected, but not found: {}", absent.join(", ")));
        return Ok(Status::Errors);
    }
    let start = args.gate.then(|| report.gate());
    match start {
        Some(Start::BlockedByAbsentLogDir) => say(
            "the start is blocked, since a log directory of the node is absent or empty. If that is meant, add --ignore not-checked",
        ),
        Some(Start::BlockedByAbsentMetadataLog) => say(
            "the start is blocked, since the node's metadata log is absent. If no voter has it either, the start takes every partition out of service. Only if a majority of the voters is up and has it, add --ignore not-checked",
        ),
        _ => {}
    }
    Ok(Status::errors_if(match start {
        Some(start) => start != Start::Allowed,
        None if args.strict => !unexpected.is_sound(),
        None => unexpected.has(Severity::Error),
    }))
}
