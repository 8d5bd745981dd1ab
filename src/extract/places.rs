//! Where each file and directory of the source goes in the output.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::scrub::file_names;
use crate::format::names::is_legal_topic;
use crate::scan::given::Node;
use crate::store::Store;

/// By the path in the source, the path within the output.
pub struct Places {
    log_dirs: BTreeMap<PathBuf, PathBuf>,
    partition_dirs: HashMap<PathBuf, PathBuf>,
    /// Where names are scrubbed, the topics that have a directory.
    topics: Option<HashSet<String>>,
}

impl Places {
    /// A log directory keeps its name. Where two have the same, as in a cluster, all keep the parents in which they differ.
    pub fn of(store: &Store, nodes: &[Node], is_scrubbed: bool) -> Self {
        let topics = is_scrubbed.then(|| topics_of(nodes));
        let mut new = Self { log_dirs: BTreeMap::new(), partition_dirs: HashMap::new(), topics };
        let dirs = || nodes.iter().flat_map(|node| &node.dirs);
        let places = BTreeSet::from_iter(dirs().map(|dir| dir.place.as_path()));
        let are_names_unique = BTreeSet::from_iter(places.iter().map(|place| place.file_name())).len() == places.len();
        let is_above_all = |above: &&Path| places.iter().all(|place| place.starts_with(above) && place != above);
        let common = places.first().and_then(|first| first.ancestors().find(is_above_all));
        let of_log_dirs = BTreeSet::from_iter(dirs().filter(|dir| !dir.has_only_copies()).map(|dir| &dir.place));
        for dir in dirs() {
            let above = if are_names_unique { dir.place.parent() } else { common };
            let target = above.and_then(|above| dir.place.strip_prefix(above).ok()).unwrap_or(Path::new("data"));
            // The directory around a copy can be anything.
            let is_log_dir = of_log_dirs.contains(&dir.place);
            let target = if is_log_dir { target.to_owned() } else { target.iter().map(|it| new.name(it)).collect() };
            for at in &dir.partition_dirs {
                // The PATH may have been `.`, or a link from elsewhere.
                let real = (at.path.parent() != Some(&dir.path) || at.path.file_name().is_none())
                    .then(|| store.canonical(&at.path).ok())
                    .flatten();
                let name = new.name(real.as_ref().unwrap_or(&at.path).file_name().unwrap_or_default());
                new.partition_dirs.insert(at.path.clone(), target.join(name));
            }
            new.log_dirs.insert(dir.path.clone(), target);
        }
        new
    }

    pub fn log_dirs(&self) -> Vec<PathBuf> {
        BTreeSet::from_iter(self.log_dirs.values().cloned()).into_iter().collect()
    }

    /// A path that is in no log directory, such as that of the settings, stays as it is.
    pub fn target_of(&self, source: &Path) -> PathBuf {
        let within = |above: &Path| {
            let target = self.partition_dirs.get(above).or_else(|| self.log_dirs.get(above))?;
            Some(source.strip_prefix(above).ok()?.iter().fold(target.clone(), |path, name| path.join(self.name(name))))
        };
        source.ancestors().find_map(within).unwrap_or_else(|| source.to_owned())
    }

    fn name(&self, name: &OsStr) -> OsString {
        self.topics.as_ref().map_or_else(|| name.to_owned(), |topics| file_names::scrubbed(name, topics).into())
    }
}

/// Those for which a directory is named.
pub fn topics_of(nodes: &[Node]) -> HashSet<String> {
    let names = nodes.iter().flat_map(Node::partition_dirs).map(|at| &at.name.partition);
    names.filter(|name| name.partition >= 0 && is_legal_topic(&name.topic)).map(|name| name.topic.clone()).collect()
}
