//! `kafsck compare`

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::options::{Format, Reading, Topics, globs, look, say, say_left_out, warn_if_live};
use super::output::{Status, print};
use super::remote::Remote;
use super::saving::Saving;
use super::{archives, progress};
use crate::compare::digest::{self, Digest};
use crate::compare::{self, Comparison, node};
use crate::error::{At, Error, Result};
use crate::facts::cluster::history::Agreement;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::inventory::Inventory;
use crate::facts::options::{Options, bytes_to_read};
use crate::format::names::INTERNAL_TOPICS;
use crate::format::release::Releases;
use crate::scan::given::Node;
use crate::state::archives::faults_of;
use crate::state::{nodes, unchecked};
use crate::store::{Kind, Store, WHOLE_FILE_LIMIT_BYTES, or_here};
use crate::sys::path::Shown;
use crate::{check, render, words};

/// Find where replicas differ, and which is best
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck compare broker1 broker2 broker3                 Each contains one node's log directories
  kafsck compare a/d1,a/d2 b/d1,b/d2                     Or list them
  kafsck compare a/d1/orders-0 b/d2/orders-0             One partition
  kafsck compare --topic __cluster_metadata c1 c2 c3     Rank the controllers
  kafsck compare --save n1.digest /var/lib/kafka/data    On each broker, and then anywhere:
  kafsck compare n1.digest n2.digest n3.digest

Exit status: 0 without divergence, 1 with it, 2 if nothing could be compared. Being behind or damaged is not divergence.")]
pub struct Args {
    /// A node's directory, its log directories as a comma-separated list, a partition directory, or a digest
    #[arg(value_name = "NODE", required_unless_present = "config")]
    nodes: Vec<PathBuf>,
    /// Write one node's digest, which has no records and stands for the node in compare, check, repair and rescue
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// With --save, take the node's directories and voters from its settings
    #[arg(long, value_name = "server.properties", requires = "save")]
    config: Option<PathBuf>,
    /// With --save, the release of Kafka that will start [default: the one that last ran]
    #[arg(long, value_name = "VERSION", requires = "save")]
    kafka: Option<Releases>,
    #[command(flatten)]
    topics: Topics,
    /// Also list the partitions that are the same, or on one node only
    #[arg(long)]
    all: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args) -> Result<Status> {
    let mut store = args.reading.store();
    let options = Options { topics: globs(&args.topics.patterns)?, kafka: args.kafka, ..Options::default() };
    archives::open(&store, &[&args.nodes, args.config.as_slice()].concat())?;
    if let Some(file) = &args.save {
        return save(&args, store, file, &options);
    }
    let (nodes, digests) = open(&store, &args.nodes, &options)?;
    if nodes.len() + digests.len() == 1 {
        return Err(Error::new("give two nodes or more, or --save FILE for a digest"));
    }
    ensure_comparable(&store, &nodes, &digests)?;
    let unnamed: Vec<_> = nodes.iter().map(|(_, node)| node.clone()).collect();
    store.may_map = !warn_if_live(&unnamed);
    let total = || bytes_to_read(&store, &unnamed, &options);
    let mut summaries = progress::showing(&store, "Reading", total, || node::read(&store, &nodes, &digests, &options));
    summaries.extend(digests);
    summaries.sort_by_key(|node| args.nodes.iter().position(|typed| *typed == node.name));
    ensure_some_replica(&summaries, &options)?;
    let comparison = compare::compare(&store, &summaries);
    if comparison.partitions.is_empty() {
        return Err(nothing_in_common(&comparison));
    }
    print(|out| match args.format {
        Format::Text => render::compare::text(out, &comparison, look(args.all)),
        Format::Json => render::json(out, &render::compare::json(&summaries, &comparison)),
    })?;
    Ok(Status::errors_if(comparison.count(Agreement::Diverged) > 0 || !faults_of(&store, &unnamed).is_empty()))
}

type Named = (PathBuf, Node);

/// A directory above several nodes counts as all of them.
fn open(store: &Store, typed: &[PathBuf], options: &Options) -> Result<(Vec<Named>, Vec<NodeSummary>)> {
    let (mut nodes, mut digests) = (Vec::new(), Vec::new());
    for path in typed {
        if store.kind(path).is_ok_and(|kind| kind != Kind::Directory) {
            let mut node = Digest::read(store, path)?.node;
            node.replicas.retain(|replica| options.covers_name(&replica.summary.name));
            digests.push(node);
            continue;
        }
        let mut found = nodes::find(store, std::slice::from_ref(path), None)?;
        say_left_out(&found.iter().flat_map(Node::unchecked).map(unchecked::finding).collect::<Vec<_>>());
        for file in found.extract_if(.., |node| node.partition_dirs().any(|at| at.only_file.is_some())) {
            let problem = "a single file cannot be compared. Give its partition directory";
            if file.partition_dirs().any(|at| at.is_named) {
                return Err(Error::at(path, problem));
            }
            say(&format!("{}: {problem}", listed(&file).shown()));
        }
        let is_alone = found.len() == 1;
        nodes.extend(found.into_iter().map(|node| (if is_alone { path.clone() } else { listed(&node) }, node)));
    }
    if digests.is_empty() {
        pair_unnamed_copies(&mut nodes);
    }
    Ok((nodes, digests))
}

/// Where each NODE is one partition directory, a copy whose name gives no partition is taken for a replica of the others.
fn pair_unnamed_copies(nodes: &mut [Named]) {
    if !nodes.iter().all(|(_, node)| node.partition_dirs().map(|at| at.is_named).eq([true])) {
        return;
    }
    let names = nodes.iter().flat_map(|(_, node)| node.partition_dirs()).map(|at| &at.name.partition);
    let Some(known) = names.max_by_key(|name| name.partition >= 0).cloned() else { return };
    let is_internal = |topic: &str| INTERNAL_TOPICS.contains(&topic);
    for at in nodes.iter_mut().flat_map(|(_, node)| &mut node.dirs).flat_map(|dir| &mut dir.partition_dirs) {
        let name = &mut at.name.partition;
        if name.partition < 0 && (name.topic == known.topic || !(is_internal(&name.topic) || is_internal(&known.topic)))
        {
            name.clone_from(&known);
        }
    }
}

fn listed(node: &Node) -> PathBuf {
    node.paths().map(PathBuf::into_os_string).collect::<Vec<_>>().join(",".as_ref()).into()
}

/// A replica agrees with itself, and two clusters' metadata logs share only their name.
fn ensure_comparable(store: &Store, nodes: &[Named], digests: &[NodeSummary]) -> Result<()> {
    let partition_dirs =
        nodes.iter().flat_map(|(_, node)| node.partition_dirs()).map(|partition_dir| &partition_dir.path);
    let mut seen = HashSet::new();
    let mut paths = partition_dirs.chain(digests.iter().map(|digest| &digest.name));
    if let Some(path) = paths.find(|path| store.canonical(path).is_ok_and(|real| !seen.insert(real))) {
        return Err(Error::at(path, "it was given twice, and would be compared with itself"));
    }
    let of_nodes = nodes.iter().filter_map(|(name, node)| Some((name.shown(), node.cluster_id()?.to_owned())));
    let of_digests = digests.iter().filter_map(|node| Some((node.name.shown(), node.cluster_id.clone()?)));
    let mut clusters = of_nodes.chain(of_digests);
    if let Some((first, cluster)) = clusters.next()
        && let Some((name, other)) = clusters.find(|(_, other)| *other != cluster)
    {
        return Err(Error::new(format!("{first} is of cluster {cluster}, but {name} is of cluster {other}")));
    }
    Ok(())
}

fn nothing_in_common(comparison: &Comparison) -> Error {
    let paths =
        words::some_of(comparison.unmatched.iter().map(|entry| entry.node.path_of(entry.replica).shown().to_string()));
    let have_same_name = comparison.unmatched.iter().any(|entry| entry.has_same_name);
    let cause = if have_same_name {
        "Their topic ids differ, so the topic was deleted and created again"
    } else {
        "Their names differ"
    };
    Error::new(format!("no partition has two replicas to compare. Found {paths}. {cause}"))
}

/// Writes the digest of one node.
fn save(args: &Args, mut store: Store, file: &Path, options: &Options) -> Result<Status> {
    let mut typed = args.nodes.clone();
    let mut remote = Remote::take_from(&store, &mut typed)?;
    let (mut nodes, digests) = match &args.config {
        Some(config) => {
            let found = nodes::find(&store, &typed, Some(config))?;
            (found.into_iter().map(|node| (listed(&node), node)).collect(), Vec::new())
        }
        None => open(&store, &typed, options)?,
    };
    let Some((name, node)) = nodes.pop().filter(|_| nodes.is_empty() && digests.is_empty()) else {
        return Err(Error::new("--save takes one node. Join a node's directories with commas"));
    };
    archives::ensure_intact(&store, &node, "a digest")?;
    remote.leave_out(std::slice::from_ref(&node));
    remote.ensure_in_cluster_of(std::slice::from_ref(&node))?;
    let saving = Saving { path: file, magic: digest::MAGIC, noun: "a digest", is_private: false };
    saving.ensure_replaceable(&store)?;
    store.may_map = !warn_if_live(std::slice::from_ref(&node));
    let paths = node.paths().map(|path| std::path::absolute(or_here(&path)).at(&path)).collect::<Result<_>>()?;
    let (node, inventory) = summarize(&store, name, node, &remote.summaries(options), options);
    let digest = Digest::new(node, paths, inventory.as_ref());
    ensure_some_replica(std::slice::from_ref(&digest.node), options)?;
    let mut names = HashSet::new();
    if let Some(replica) = digest.node.replicas.iter().find(|replica| !names.insert(&replica.summary.name)) {
        let problem = "this node has the partition twice. Move one out, or save each log directory separately";
        return Err(Error::at(&digest.node.path_of(replica), problem));
    }
    let bytes = digest.encode().at(file)?;
    if bytes.len() as u64 > WHOLE_FILE_LIMIT_BYTES {
        return Err(Error::at(file, "the digest would be too large to open. Narrow it with --topic"));
    }
    saving.save(&store, |new| new.write_all(&bytes).at(file))?;
    let saved = render::compare::Saved::new(file, &digest.node, bytes.len() as u64);
    print(|out| match args.format {
        Format::Text => saved.text(out),
        Format::Json => render::json(out, &saved),
    })?;
    Ok(Status::Success)
}

/// A start is forecast only from complete log directories. The check reads them once, and the hashes once more.
fn summarize(
    store: &Store,
    name: PathBuf,
    node: Node,
    peers: &[NodeSummary],
    options: &Options,
) -> (NodeSummary, Option<Inventory>) {
    let size_bytes = || bytes_to_read(store, std::slice::from_ref(&node), options);
    if !node.dirs.iter().all(|dir| dir.is_complete && dir.has_brokers_files()) {
        let read = || node::read(store, &[(name.clone(), node.clone())], &[], options).remove(0);
        return (progress::showing(store, "Reading", size_bytes, read), None);
    }
    let read = || check::summarize_node(store, &node, peers, options);
    let (mut summary, report, inventory) = progress::showing(store, "Reading", || 2 * size_bytes(), read);
    summary.start.iter_mut().for_each(|start| start.verdict = Some(render::verdict::of(&report)));
    (summary, inventory)
}

/// A node that was formatted and has never started has no partition, and its digest still tells that.
fn ensure_some_replica(nodes: &[NodeSummary], options: &Options) -> Result<()> {
    let has_none = nodes.iter().all(|node| node.replicas.is_empty());
    match &options.topics {
        Some(_) if has_none => Err(Error::new("--topic matches nothing")),
        None if has_none && !matches!(nodes, [NodeSummary { start: Some(_), .. }]) => {
            Err(Error::new("there is no partition to compare"))
        }
        _ => Ok(()),
    }
}
