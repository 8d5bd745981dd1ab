//! The digests and exports among the PATHs of `check` and `repair`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::options::say;
use super::saving::starts_with;
use crate::compare::digest::{self, Digest};
use crate::compare::export::manifest;
use crate::compare::export::read::Export;
use crate::error::{Error, Result};
use crate::facts::cluster::grouping;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::options::Options;
use crate::format::names::TopicPartition;
use crate::plan::wanted::Wanted;
use crate::render::export::ExportCommand;
use crate::scan::discover::split_list;
use crate::scan::given::Node;
use crate::store::{Kind, Store};
use crate::sys::path::Shown;

/// What was given of the nodes on other machines.
#[derive(Default)]
pub struct Remote {
    pub digests: Vec<Digest>,
    pub exports: Vec<Export>,
}

impl Remote {
    /// Removes them from `paths`, and verifies them.
    pub fn take_from(store: &Store, paths: &mut Vec<PathBuf>) -> Result<Self> {
        let split = |path: PathBuf| {
            let listed = Vec::from_iter(split_list(&path));
            if listed.len() > 1 && listed.iter().all(|path| Self::is_file(store, path)) { listed } else { vec![path] }
        };
        *paths = paths.drain(..).flat_map(split).collect();
        let digests = paths.extract_if(.., |path| is_file_of_kind(store, path, digest::MAGIC, "digest"));
        let digests = digests.map(|path| Digest::read(store, &path)).collect::<Result<Vec<_>>>()?;
        let exports = paths.extract_if(.., |path| is_file_of_kind(store, path, manifest::MAGIC, "export"));
        let exports = exports.map(|path| Export::open(store, &path, digests.iter().map(|digest| &digest.node)));
        Ok(Self { exports: exports.collect::<Result<_>>()?, digests })
    }

    /// Whether it is a digest or an export.
    pub fn is_file(store: &Store, path: &Path) -> bool {
        is_file_of_kind(store, path, digest::MAGIC, "digest") || is_file_of_kind(store, path, manifest::MAGIC, "export")
    }

    pub fn is_empty(&self) -> bool {
        self.digests.is_empty()
    }

    /// Drops what stands for one of `nodes`, whose directories tell more. So one set of digests serves on every machine.
    pub fn leave_out(&mut self, nodes: &[Node]) {
        let is_here = |ids: Option<(&str, i32)>| {
            let complete = nodes.iter().filter(|node| node.dirs.iter().all(|dir| dir.is_complete));
            ids.is_some() && complete.map(|node| node.cluster_id().zip(node.id())).any(|own| own == ids)
        };
        for digest in self.digests.extract_if(.., |digest| is_here(ids(&digest.node))) {
            say(&format!("{} is not used, since the directories of its node were given", digest.node.name.shown()));
            self.exports.retain(|export| export.digest != digest.node.name);
        }
    }

    /// A digest that was given must not go unused.
    pub fn ensure_in_cluster_of(&self, nodes: &[Node]) -> Result<()> {
        let digests = self.summaries(&Options::default());
        let groups = grouping::group(nodes, &digests);
        let unused = groups.iter().find(|group| group.nodes.is_empty()).and_then(|group| group.digests.first());
        let Some(digest) = unused.map(|number| &digests[*number]) else { return Ok(()) };
        let is_same_node = |other: &&NodeSummary| !std::ptr::eq(*other, digest) && ids(other) == ids(digest);
        let cause = match (ids(digest), digests.iter().find(is_same_node)) {
            (None, _) => "it has no cluster id or no node id. Save the digest of all of a node's log directories".into(),
            (_, Some(other)) => format!("{} is a digest of the same node. Give only one", other.name.shown()),
            (Some((id, _)), _) if nodes.iter().all(|node| node.cluster_id().is_some_and(|own| own != id)) => {
                format!("it is of cluster {id}, and the given directories are of another")
            }
            _ => "it forms no cluster with the given directories. Give all of a node's log directories, and each node once"
                .into(),
        };
        Err(Error::at(&digest.name, cause))
    }

    /// Each file is named after its digest, and never like an export that was given.
    pub fn export_commands(&self, wanted: &[Wanted]) -> Vec<ExportCommand> {
        let given = self.exports.iter().filter_map(|export| export.node.dirs[0].path.file_name());
        let mut taken: HashSet<_> = given.map(PathBuf::from).collect();
        let command = |wanted: &Wanted| {
            let digest = self.digests.iter().find(|digest| digest.node.name == wanted.digest)?;
            let name = Path::new(wanted.digest.file_name()?);
            let extensions = ["export".to_owned()].into_iter().chain((2..).map(|number| format!("{number}.export")));
            let file = extensions.map(|it| name.with_extension(it)).find(|file| taken.insert(file.clone()))?;
            Some(ExportCommand::new(digest, &wanted.selections, file))
        };
        wanted.iter().filter_map(command).collect()
    }

    pub fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.digests.iter().flat_map(|digest| &digest.node.replicas).map(|replica| &replica.summary.name)
    }

    /// The nodes that the digests stand for, with the partitions that `--topic` selects.
    pub fn summaries(&self, options: &Options) -> Vec<NodeSummary> {
        let narrowed = |digest: &Digest| {
            let mut node = digest.node.clone();
            // The metadata log is read whatever `--topic` says.
            node.replicas.retain(|it| it.summary.is_metadata_log() || options.covers_name(&it.summary.name));
            node.start.iter_mut().for_each(|start| start.has_all_partitions &= options.topics.is_none());
            node
        };
        self.digests.iter().map(narrowed).collect()
    }
}

fn ids(node: &NodeSummary) -> Option<(&str, i32)> {
    node.cluster_id.as_deref().zip(node.node_id)
}

/// A file that was cut or converted on its way must be refused, and not ignored as something foreign.
fn is_file_of_kind(store: &Store, path: &Path, magic: &[u8], extension: &str) -> bool {
    let is_named_so = path.extension().is_some_and(|it| it == extension)
        && store.kind(path).is_ok_and(|kind| kind != Kind::Directory);
    is_named_so || starts_with(store, path, magic.trim_ascii_end())
}
