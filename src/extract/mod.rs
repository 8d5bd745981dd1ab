//! Writes a smaller node into a new directory: a slice that a broker serves, or a copy without keys, values and secrets.

pub mod findings;
mod manifest;
mod places;
pub mod scrub;
pub mod slice;

use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};

use crate::check::check;
use crate::check::report::Report;
use crate::error::{Error, Result};
use crate::facts::options::Options;
use crate::format::OffsetRange;
use crate::format::names::{META_PROPERTIES, METADATA_TOPIC};
use crate::output::{OutDir, ensure_outside};
use crate::scan::discover::split_list;
use crate::scan::given::Node;
use crate::state::{archives, nodes};
use crate::store::Store;
use findings::Difference;
use manifest::{Manifest, Unread};
use places::Places;
use scrub::names::Names;
use slice::Slice;

pub struct Request<'a> {
    pub out: &'a Path,
    /// Where the source's hashes go, if not into `out`.
    pub manifest: Option<&'a Path>,
    /// As typed.
    pub paths: &'a [PathBuf],
    /// Empty for all.
    pub topics: &'a [Glob],
    pub offsets: Option<OffsetRange>,
    pub scrub: bool,
}

pub struct Extracted {
    /// Within the output.
    pub log_dirs: Vec<PathBuf>,
    pub files: usize,
    pub size_bytes: u64,
    pub manifest: PathBuf,
    /// `None` for a scrubbed copy.
    pub slice: Option<Slice>,
    /// `None` unless it was scrubbed.
    pub names: Option<Names>,
    /// Between `check --deep` of the source and of the output. A slice that is not scrubbed should have no finding.
    pub differences: Vec<Difference>,
    pub unread: Vec<Unread>,
}

pub fn extract(store: &Store, nodes: &[Node], request: &Request) -> Result<Extracted> {
    let store = &store.clone().recording();
    let typed = request.paths.iter().flat_map(|path| split_list(path));
    let sources = Vec::from_iter(typed.chain(nodes.iter().flat_map(Node::partition_dirs).map(|at| at.path.clone())));
    ensure_outside(store, &sources, request.out)?;
    let output = OutDir::create(store, request.out)?;
    let manifest = Manifest::create(store, &sources, request.out, request.manifest, request.scrub)?;
    let places = Places::of(store, nodes, request.scrub);
    // They were read before the recording began.
    let identified = nodes.iter().flat_map(|node| &node.dirs).filter(|dir| dir.identity.is_some());
    identified.for_each(|dir| drop(store.open(&dir.path.join(META_PROPERTIES))));
    let names = request.scrub.then(Names::default);
    let mut options = Options { deep: true, ..Options::default() };
    if !request.topics.is_empty() {
        let metadata_log = Glob::new(METADATA_TOPIC).map_err(Error::new)?;
        options.topics = Some(GlobSet::new(request.topics.iter().chain([&metadata_log])).map_err(Error::new)?);
    }
    let (slice, differences, mut unread) = match (&names, &request.offsets) {
        (Some(names), None) => {
            let unread = scrub::tree::copy(store, nodes, &options, &places, &output, names)?;
            let paths = nodes.iter().flat_map(Node::paths).map(|path| places.target_of(&path));
            let (before, after) = (check(store, nodes, &options), check_output(&output, paths, nodes, &options)?);
            (None, findings::of_copy(&before, &after, &places, output.root()), unread)
        }
        _ => {
            let [node] = nodes else {
                return Err(Error::new("a slice is of one node. Join a node's directories with commas"));
            };
            let selection = slice::Selection { topics: request.topics, offsets: request.offsets.clone() };
            let slice = slice::write(store, node, &selection, &places, &output, names.as_ref())?;
            let before = if request.scrub { check(store, nodes, &options) } else { Report::default() };
            let after = check_output(
                &output,
                places.log_dirs().into_iter(),
                nodes,
                &Options { deep: true, ..Options::default() },
            )?;
            let differences = findings::of_slice(&before, &after, &slice, &places, output.root());
            (Some(slice), differences, Vec::new())
        }
    };
    let faults = archives::faults_of(store, nodes).into_iter();
    unread.extend(faults.map(|fault| (fault.path, fault.message.trim_end_matches('.').to_owned())));
    let written = manifest.write(store, &output, &mut unread)?;
    output.finish()?;
    unread.sort();
    unread.dedup_by(|a, b| a.0 == b.0);
    Ok(Extracted {
        log_dirs: places.log_dirs(),
        files: written.files,
        size_bytes: written.size_bytes,
        manifest: manifest.keep()?,
        slice,
        names,
        differences,
        unread,
    })
}

impl Extracted {
    /// Whether the output is all that was asked for.
    pub fn is_complete(&self) -> bool {
        self.unread.is_empty()
            && !self.differences.iter().any(|difference| difference.is_alarm)
            && self.slice.iter().flat_map(|slice| &slice.partitions).all(|partition| partition.lost.is_empty())
    }
}

fn check_output(
    output: &OutDir,
    paths: impl Iterator<Item = PathBuf>,
    source: &[Node],
    options: &Options,
) -> Result<Report> {
    let (store, paths) = (Store::default(), Vec::from_iter(paths.map(|path| output.root().join(path))));
    // A list or the settings may have joined directories whose own files do not.
    let found = match source {
        [node] if node.dirs.len() > 1 => nodes::find_as_one(&store, &paths),
        _ => nodes::find(&store, &paths, None),
    };
    let nodes = found
        .map_err(|_| Error::new("no log remains of these PATHs. Name a log directory, a partition or a segment"))?;
    Ok(check(&store, &nodes, options))
}
