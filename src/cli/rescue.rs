//! `kafsck rescue`

use std::path::PathBuf;

use super::options::Reading;
use super::output::Status;
use super::writing::{FinalCheck, Writing};
use crate::error::{Error, Result};
use crate::facts::options::Options;
use crate::format::uuid::Uuid;
use crate::plan::rescue::plan;
use crate::plan::rescue::request::{Request, Undelete};

/// Write KRaft metadata under which the surviving data is served again
#[derive(clap::Args)]
#[command(mut_arg("patterns", |topic| topic.hide(true)))]
#[command(after_help = "Examples:
  kafsck rescue /mnt/n1 /mnt/n2 /mnt/n3                  Print the plan
  kafsck rescue --apply --config n1.properties --config n2.properties --config n3.properties
  kafsck rescue --apply --cluster-id ID --config server.properties
  kafsck rescue --apply --gone 2,3 --config server.properties
  kafsck rescue --apply --undelete orders --as orders-old /mnt/n1 /mnt/n2 /mnt/n3
  kafsck rescue --apply --config server.properties n1.digest n2.digest n3.digest    On each machine

Stop every node first. Exit status: 0 if no error is found or left, 1 if some are, 2 if the rescue is refused.")]
pub struct Args {
    #[command(flatten)]
    writing: Writing,
    /// Write this cluster id into every meta.properties. Needed where they differ
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    cluster_id: Option<String>,
    /// This node is gone for good, and comes back only newly formatted
    #[arg(long, value_name = "NODE_ID", value_delimiter = ',')]
    gone: Vec<i32>,
    /// Serve a deleted or -stray topic again, with its configs and the groups' offsets. Takes a name or an id, and repeats
    #[arg(long, value_name = "TOPIC")]
    undelete: Vec<String>,
    /// Under this name. With several --undelete, give one for each, in the same order
    #[arg(long = "as", value_name = "NAME", requires = "undelete")]
    new_names: Vec<String>,
    /// Serve the topic with this id, whatever else has its name
    #[arg(long, value_name = "TOPIC_ID", value_delimiter = ',', value_parser = parse_id, allow_hyphen_values = true)]
    prefer: Vec<Uuid>,
    /// A copy of another node's __cluster_metadata-0 or bootstrap.checkpoint, or a backup. It is only read
    #[arg(long, value_name = "PATH")]
    metadata: Vec<PathBuf>,
    /// Go on although the metadata or the best replica of a partition is damaged
    #[arg(long)]
    allow_data_loss: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(mut args: Args) -> Result<Status> {
    let digests = args.writing.take_digests(&args.reading.store())?;
    let Args { writing, cluster_id, gone, undelete, new_names, prefer, metadata, allow_data_loss, reading } = args;
    if !new_names.is_empty() && new_names.len() != undelete.len() {
        return Err(Error::new("give one --as for each --undelete, or none. To keep a topic's name, give that name"));
    }
    let mut new_names = new_names.into_iter();
    let undelete = undelete.into_iter().map(|topic| Undelete { topic, new_name: new_names.next() }).collect();
    let request =
        Request { cluster_id, gone, preferred: prefer, metadata, allow_data_loss, undelete, is_resumed: false };
    // The gate has read the planned files.
    writing.run(&reading, Options::default(), FinalCheck::PlannedFiles, |store, nodes, options| match options.topics {
        Some(_) => Err(Error::new("a rescue writes the metadata of every topic, so it takes no --topic")),
        None => {
            plan(store, nodes, &digests, options, &Request { is_resumed: writing.has_resumed(), ..request.clone() })
        }
    })
}

fn parse_id(text: &str) -> std::result::Result<Uuid, &'static str> {
    Uuid::parse(text).ok_or("give the 22 characters of a topic id, as in partition.metadata")
}
