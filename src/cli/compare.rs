//! `kafsck compare`

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::options::{Format, Reading, Topics, globs, look, warn_if_live};
use super::{Status, print, progress};
use crate::check::survey::{Options, bytes_to_read};
use crate::compare::side::{self, Side};
use crate::compare::{self, Comparison, Verdict, digest};
use crate::error::{At, Error, Result};
use crate::scan::given::Node;
use crate::state::nodes;
use crate::store::{Store, WHOLE_FILE_LIMIT_BYTES};
use crate::{render, words};

/// Find where replicas differ, and which copy is best
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck compare broker1 broker2 broker3                 Each holds one node's log directories
  kafsck compare a/d1,a/d2 b/d1,b/d2                     Or list them
  kafsck compare a/d1/orders-0 b/d2/orders-0             One partition
  kafsck compare --topic __cluster_metadata c1 c2 c3     Rank the controllers
  kafsck compare --save n1.digest /var/lib/kafka/data    On each broker, and then anywhere:
  kafsck compare n1.digest n2.digest n3.digest

Exit status: 0 without divergence, 1 with it, 2 if nothing could be compared. Being behind or damaged is not divergence.")]
pub struct Args {
    /// A node's directory, its log directories as a comma-separated list, a partition directory, or a digest
    #[arg(value_name = "SIDE", required = true)]
    sides: Vec<PathBuf>,
    /// Write one side's digest, which holds no records and can stand for that side
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    topics: Topics,
    /// Also list the partitions that are the same, or on one side only
    #[arg(long)]
    all: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args) -> Result<Status> {
    let mut store = args.reading.store();
    let options = Options { topics: globs(&args.topics.patterns)?, ..Options::default() };
    let (nodes, digests) = open(&store, &args.sides, &options)?;
    match (&args.save, nodes.len(), digests.len()) {
        (Some(file), 1, 0) => ensure_replaceable(&store, file)?,
        (Some(_), ..) => return Err(Error::new("--save takes one side. Join a node's directories with commas")),
        (None, 1, 0) | (None, 0, 1) => return Err(Error::new("give two sides or more, or --save FILE for a digest")),
        _ => ensure_comparable(&nodes, &digests)?,
    }
    let unnamed: Vec<_> = nodes.iter().map(|(_, node)| node.clone()).collect();
    store.may_map = !warn_if_live(&unnamed);
    let total = || bytes_to_read(&store, &unnamed, &options);
    let mut sides = progress::showing(&store, "Reading", total, || side::read(&store, &nodes, &digests, &options));
    sides.extend(digests);
    sides.sort_by_key(|side| args.sides.iter().position(|typed| *typed == side.name));
    if sides.iter().all(|side| side.replicas.is_empty()) {
        return Err(Error::new(if options.topics.is_some() {
            "--topic matches nothing"
        } else {
            "no partition is there"
        }));
    }
    if let Some(file) = &args.save {
        let size_bytes = save(&store, file, &sides[0])?;
        let saved = render::compare::Saved::new(file, &sides[0], size_bytes);
        print(|out| match args.format {
            Format::Text => saved.text(out),
            Format::Json => render::json(out, &saved),
        })?;
        return Ok(Status::Success);
    }
    let comparison = compare::compare(&store, &sides);
    if comparison.partitions.is_empty() {
        return Err(nothing_in_common(&comparison));
    }
    print(|out| match args.format {
        Format::Text => render::compare::text(out, &comparison, look(args.all)),
        Format::Json => render::json(out, &render::compare::json(&sides, &comparison)),
    })?;
    Ok(Status::errors_if(comparison.count(Verdict::Diverged) > 0))
}

type Named = (PathBuf, Node);

/// A directory above several nodes gives a side for each.
fn open(store: &Store, typed: &[PathBuf], options: &Options) -> Result<(Vec<Named>, Vec<Side>)> {
    let (mut nodes, mut digests) = (Vec::new(), Vec::new());
    for path in typed {
        if path.metadata().is_ok_and(|metadata| !metadata.is_dir()) {
            let mut side = digest::decode(path, &store.read(path).at(path)?).at(path)?;
            side.replicas.retain(|replica| options.covers_name(&replica.profile.name));
            digests.push(side);
            continue;
        }
        let found = nodes::find(store, std::slice::from_ref(path), None)?;
        if found.iter().flat_map(Node::partition_dirs).any(|partition_dir| partition_dir.only_file.is_some()) {
            return Err(Error::at(path, "a single file cannot be compared. Give its partition directory"));
        }
        let is_alone = found.len() == 1;
        nodes.extend(found.into_iter().map(|node| (if is_alone { path.clone() } else { listed(&node) }, node)));
    }
    Ok((nodes, digests))
}

fn listed(node: &Node) -> PathBuf {
    node.dirs.iter().map(|dir| dir.path.as_os_str()).collect::<Vec<_>>().join(",".as_ref()).into()
}

/// A copy agrees with itself, and two clusters' metadata logs share only their name.
fn ensure_comparable(nodes: &[Named], digests: &[Side]) -> Result<()> {
    let partition_dirs =
        nodes.iter().flat_map(|(_, node)| node.partition_dirs()).map(|partition_dir| &partition_dir.path);
    let mut seen = HashSet::new();
    let mut paths = partition_dirs.chain(digests.iter().map(|digest| &digest.name));
    if let Some(path) = paths.find(|path| path.canonicalize().is_ok_and(|real| !seen.insert(real))) {
        return Err(Error::at(path, "it is on two sides, and would be compared with itself"));
    }
    let of_nodes = nodes.iter().filter_map(|(name, node)| Some((name.display(), side::cluster_id(node)?)));
    let of_digests = digests.iter().filter_map(|side| Some((side.name.display(), side.cluster_id.clone()?)));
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
        words::some_of(comparison.unmatched.iter().map(|copy| copy.side.path_of(copy.replica).display().to_string()));
    let have_same_name = comparison.unmatched.iter().any(|copy| copy.has_same_name);
    let cause =
        if have_same_name { "Their topic ids differ, so a topic was created anew" } else { "Their names differ" };
    Error::new(format!("no partition is on two sides. Here are {paths}. {cause}"))
}

fn ensure_replaceable(store: &Store, file: &Path) -> Result<()> {
    let mut start = [0; digest::MAGIC.len()];
    match file.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(Error::at(file, cause)),
        Ok(_)
            if store.open(file).and_then(|old| old.read_exact_at(&mut start, 0)).is_ok() && start == *digest::MAGIC =>
        {
            Ok(())
        }
        Ok(_) => Err(Error::at(file, "it exists and is no digest, so --save will not replace it")),
    }
}

/// An old digest stays until the new one is whole.
fn save(store: &Store, file: &Path, side: &Side) -> Result<u64> {
    let mut names = HashSet::new();
    if let Some(replica) = side.replicas.iter().find(|replica| !names.insert(&replica.profile.name)) {
        return Err(Error::at(&side.path_of(replica), "this node has the partition twice. Save each directory apart"));
    }
    let bytes = digest::encode(side);
    if bytes.len() as u64 > WHOLE_FILE_LIMIT_BYTES {
        return Err(Error::at(file, "the digest would be too large to open. Split it with --topic"));
    }
    ensure_replaceable(store, file)?;
    let partial = file.with_added_extension(format!("{}.partial", std::process::id()));
    let mut new = File::create_new(&partial).at(file)?;
    let written = new.write_all(&bytes).and_then(|()| new.sync_all()).and_then(|()| fs::rename(&partial, file));
    written.inspect_err(|_| drop(fs::remove_file(&partial))).at(file)?;
    Ok(bytes.len() as u64)
}
