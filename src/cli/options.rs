//! The options that several commands share.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::builder::TypedValueParser;
use clap::{Args, ValueEnum};
use globset::{Glob, GlobSet};

use super::archives;
pub use super::messages::say;
use crate::error::{Error, Result};
use crate::facts::options::Options;
use crate::finding::{Code, Finding};
use crate::format::names::TopicPartition;
use crate::format::release::Releases;
use crate::format::{Offset, Timestamp};
use crate::render::report::Look;
use crate::scan::given::{LogDir, Node};
use crate::state::nodes;
use crate::store::Store;
use crate::store::lock::LockState;
use crate::store::source::Pacing;
use crate::sys::path::Shown;
use crate::sys::user::User;
use crate::sys::{console, threads};
use crate::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Which log directories to read.
#[derive(Args)]
pub struct Paths {
    /// A log directory, a directory above some, a partition directory, one file, an archive or a path into one, a comma-separated list, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "config")]
    pub paths: Vec<PathBuf>,
    /// Take the directories and the expected node id from a broker's settings. Several files are matched by node.id
    #[arg(long, value_name = "server.properties")]
    pub config: Vec<PathBuf>,
}

/// Which partitions to read.
#[derive(Args)]
pub struct Topics {
    /// Only the topics, or partitions such as orders-0, that match
    #[arg(long = "topic", value_name = "GLOB")]
    pub patterns: Vec<Glob>,
}

/// Which release to forecast.
#[derive(Args)]
pub struct Kafka {
    /// The release of Kafka that will start, such as 3.9 or 3.9.1 [default: the one that last ran]
    #[arg(long = "kafka", value_name = "VERSION")]
    pub releases: Option<Releases>,
}

/// Who must be able to use the files.
#[derive(Args)]
pub struct BrokerUser {
    /// The user that the broker runs as: NAME, UID or UID:GID,GID [default: the log directory's owner]
    #[arg(long = "broker-user", value_name = "USER")]
    pub user: Option<User>,
}

/// What the user knows of the broker.
#[derive(Args)]
pub struct Stopped {
    /// Confirm that the broker is stopped. Needed where its lock cannot be seen: FUSE, or NFS without locking
    #[arg(long)]
    pub broker_stopped: bool,
}

/// How hard to work the disks.
#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Threads for each disk [default: one for each CPU]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<u16>>,
    /// Read at most this much a second, such as 50MiB
    #[arg(long, value_name = "SIZE", value_parser = parse_rate)]
    pub rate_limit: Option<u64>,
    /// Bypass the page cache
    #[arg(long)]
    pub direct: bool,
    #[arg(skip)]
    store: OnceLock<Store>,
}

impl Reading {
    /// Also sizes the thread pool. The stores that it gives share their pace and their archives.
    pub fn store(&self) -> Store {
        threads::start(self.threads.map(|threads| threads.get().into()));
        self.store.get_or_init(|| Store::new(Pacing::new(self.rate_limit, self.direct))).clone()
    }
}

impl Paths {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.config.is_empty()
    }

    /// The nodes at these paths, for reading. Says so if a broker is running on any of them.
    pub fn open(&self, store: Store) -> Result<(Store, Vec<Node>)> {
        self.open_allowing(store, false)
    }

    /// With `new_volumes`, some of the paths may be empty.
    pub fn open_allowing(&self, store: Store, new_volumes: bool) -> Result<(Store, Vec<Node>)> {
        let mut store = archives::open_with_standard_input(store, &self.paths)?;
        archives::open(&store, &self.config)?;
        let nodes = match &self.config[..] {
            [] | [_] if new_volumes => nodes::find_with_new_volumes(&store, &self.paths, self.only_config())?,
            _ => self.find(&store)?,
        };
        store.may_map = !warn_if_live(&nodes);
        Ok((store, nodes))
    }

    /// The nodes at these paths. It prints nothing.
    pub fn find(&self, store: &Store) -> Result<Vec<Node>> {
        match &self.config[..] {
            [] | [_] => nodes::find(store, &self.paths, self.only_config()),
            files => nodes::find_configured(store, &self.paths, files),
        }
    }

    /// For a command that writes. Settings may be in an archive, unless the directories are taken from them.
    pub fn refuse_archives(&self, store: &Store) -> Result<()> {
        archives::refuse(store, if self.paths.is_empty() { &self.config } else { &self.paths })
    }

    fn only_config(&self) -> Option<&Path> {
        self.config.first().map(PathBuf::as_path)
    }
}

impl Topics {
    /// Patterns that match nothing are refused: nothing would be read, and all would look well.
    pub fn resolve(&self, nodes: &[Node]) -> Result<Option<GlobSet>> {
        self.resolve_with(nodes, std::iter::empty())
    }

    /// A pattern may also match one of the `others`, such as a digest's partitions.
    pub fn resolve_with<'a>(
        &self,
        nodes: &'a [Node],
        others: impl Iterator<Item = &'a TopicPartition>,
    ) -> Result<Option<GlobSet>> {
        let options = Options { topics: globs(&self.patterns)?, ..Options::default() };
        let others = Vec::from_iter(others);
        if options.topics.is_some()
            && !others.iter().any(|name| options.covers_name(name))
            && !nodes.iter().flat_map(Node::partition_dirs).any(|partition_dir| options.covers(partition_dir))
        {
            let topics: BTreeSet<_> = nodes
                .iter()
                .flat_map(Node::partition_dirs)
                .map(|partition_dir| &partition_dir.name.partition.topic)
                .chain(others.iter().map(|name| &name.topic))
                .collect();
            return Err(Error::new(format!("--topic matches nothing. Here are {}", words::some_of(topics))));
        }
        Ok(options.topics)
    }
}

pub fn look(all: bool) -> Look {
    Look { is_coloured: console::enable_colours(), all }
}

pub fn offset_parser() -> impl TypedValueParser<Value = Offset> {
    clap::value_parser!(i64).range(0..).map(Offset)
}

/// A time without an offset is in UTC.
pub fn parse_time(text: &str) -> std::result::Result<Timestamp, &'static str> {
    let in_utc = || text.parse::<jiff::civil::DateTime>().and_then(|time| jiff::tz::Offset::UTC.to_timestamp(time));
    let written = || text.parse::<jiff::Timestamp>().or_else(|_| in_utc()).map(|time| Timestamp(time.as_millisecond()));
    text.parse().or_else(|_| written()).or(Err("give epoch milliseconds, or a time such as 2026-03-01T12:00:00Z"))
}

pub fn parse_code(text: &str) -> std::result::Result<Code, &'static str> {
    Code::parse(text).ok_or("no finding has this code. `kafsck explain` lists them")
}

/// Whether a broker is running on any of the nodes, or may be.
pub fn warn_if_live(nodes: &[Node]) -> bool {
    let states = nodes.iter().flat_map(|node| &node.dirs).map(|dir| (dir, Store::default().lock_state(&dir.path)));
    let mut not_free = states.filter(|(_, state)| *state != LockState::Free);
    let warn = |(dir, state): &(&LogDir, LockState)| match state {
        LockState::Unknown(reason) => {
            say(&format!("the lock of {} cannot be tested, so a broker may be running: {reason}", dir.path.shown()))
        }
        _ => say_live(&dir.path),
    };
    not_free.next().inspect(warn).is_some()
}

/// For the commands whose output has no place for it.
pub fn say_left_out(left_out: &[Finding]) {
    const MOST_NAMED: usize = 10;
    for finding in left_out.iter().take(MOST_NAMED) {
        say(&format!("{}: {}", finding.path().shown(), finding.message()));
    }
    if left_out.len() > MOST_NAMED {
        say(&format!(
            "{} left out. `kafsck check --all` lists them",
            words::counted(left_out.len() - MOST_NAMED, "more path")
        ));
    }
}

pub fn say_live(log_dir: &Path) {
    say(&format!("a broker is running on {}, so this view is moving", log_dir.shown()));
}

/// `None` means everything.
pub fn globs(patterns: &[Glob]) -> Result<Option<GlobSet>> {
    (!patterns.is_empty()).then(|| GlobSet::new(patterns).map_err(Error::new)).transpose()
}

fn parse_rate(text: &str) -> std::result::Result<u64, String> {
    let rate = parse_size::parse_size(text.trim_end_matches("/s")).map_err(|error| error.to_string())?;
    if rate < 1024 { Err("the least is 1KiB".to_owned()) } else { Ok(rate) }
}
