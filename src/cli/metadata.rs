//! `kafsck metadata`.

use clap::Args;
use globset::Glob;

use super::options::{self, Format, Paths, Reading, say_left_out};
use super::output::{Status, print};
use crate::error::{Error, Result};
use crate::facts::options::Extent;
use crate::facts::partition::PartitionFacts;
use crate::finding::Severity;
use crate::format::Offset;
use crate::format::message::Secrets;
use crate::format::names::{METADATA_TOPIC, QUORUM_STATE};
use crate::format::quorum_state::QuorumState;
use crate::inspect::nodes::GivenNodes;
use crate::render::metadata::{self, View};
use crate::scan::given::Node;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::stored::Stored;
use crate::state::replay::Replay;

const EXAMPLES: &str = "\
Examples:
  kafsck metadata /var/lib/kafka                    Brokers, topics, configs, ACLs and quotas
  kafsck metadata /var/lib/kafka --topic 'orders*'  Leaders, replicas and ISR of some topics
  kafsck metadata /var/lib/kafka --at 5120          The state just before record 5120
  kafsck metadata copies/ --format json             From the node with the most recent log

Exit status: 0, or 1 if a snapshot or the log is damaged, or has a record that Kafka would refuse.";

/// Show the cluster as its KRaft metadata log describes it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Metadata {
    #[command(flatten)]
    paths: Paths,
    /// Replay only the records below this offset
    #[arg(long, value_name = "OFFSET", value_parser = options::offset_parser())]
    at: Option<Offset>,
    /// Show only these topics and their configs
    #[arg(long, value_name = "GLOB")]
    topic: Vec<Glob>,
    /// Show passwords and token ids
    #[arg(long)]
    show_secrets: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

impl Metadata {
    pub fn run(self) -> Result<Status> {
        let (store, nodes) = self.paths.open(self.reading.store())?;
        let given = GivenNodes::read(&store, &nodes, self.at)?;
        say_left_out(&given.left_out);
        let (log, replay) = given.metadata_log.as_ref().zip(given.replay()).ok_or_else(|| no_log(&nodes))?;
        self.at.map_or(Ok(()), |at| must_reach(&log.partition_dir, replay, at))?;
        let facts = given.facts(&log.replica, Extent::Tail);
        let view = View {
            cluster_id: given.cluster_id,
            log,
            replay,
            quorum_state: quorum_state(&facts),
            log_end_offset: facts.scan.end_offset(),
            topics: options::globs(&self.topic)?,
            secrets: Secrets::shown_if(self.show_secrets),
        };
        print(|out| match self.format {
            Format::Text => metadata::text(out, &view),
            Format::Json => metadata::json(out, &view),
        })?;
        Ok(Status::errors_if(replay.caveats.has(Severity::Error) || replay.contradiction.is_some()))
    }
}

fn no_log(nodes: &[Node]) -> Error {
    let uses_zookeeper =
        nodes.iter().flat_map(|node| &node.dirs).any(|dir| dir.meta().is_some_and(|meta| !meta.is_kraft()));
    let advice = if uses_zookeeper {
        "This broker kept its metadata in ZooKeeper"
    } else {
        "It is in metadata.log.dir, or else in the first of log.dirs"
    };
    Error::new(format!("no {METADATA_TOPIC}-0 is among these paths. {advice}"))
}

/// An offset that the log never had, or no longer has, is a mistake and not damage.
fn must_reach(partition_dir: &PartitionDir, replay: &Replay, at: Offset) -> Result<()> {
    let has_start = partition_dir.segments.first().is_some_and(|first| first.base_offset == Offset::ZERO);
    let oldest = partition_dir.metadata_snapshots.iter().map(|id| id.end_offset).find(|offset| *offset > Offset::ZERO);
    match oldest {
        Some(oldest) if !has_start && at < oldest => {
            Err(Error::at(&partition_dir.path, format!("the earliest state that it still has is --at {oldest}")))
        }
        _ if replay.is_complete && replay.end_offset < at => {
            Err(Error::at(&partition_dir.path, format!("the latest state that it has is --at {}", replay.end_offset)))
        }
        _ => Ok(()),
    }
}

fn quorum_state(facts: &PartitionFacts) -> std::result::Result<QuorumState, String> {
    match &facts.scan.quorum_state {
        Stored::Read(parsed) => parsed.clone().map_err(|why| format!("{QUORUM_STATE} is malformed: {why}")),
        Stored::Absent => Err(format!("there is no {QUORUM_STATE}")),
        Stored::Unreadable(failure) => Err(format!("{QUORUM_STATE} cannot be read: {}", failure.reason)),
    }
}
