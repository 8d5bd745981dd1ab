//! The findings for an archive that is cut short or corrupt.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::caveat::Caveats;
use crate::finding::{Code, Finding};
use crate::scan::given::Node;
use crate::store::Store;

/// Each fault through which something at or below one of `paths` may differ from what was packed.
pub fn faults_at(store: &Store, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<Finding> {
    let mut seen = HashSet::new();
    let faults = paths.into_iter().flat_map(|path| store.archives.faults_at(path.as_ref()));
    let faults = faults.filter(|fault| seen.insert((fault.path.clone(), fault.sentence.clone())));
    faults.map(|fault| Finding::new(Code::ArchiveDamaged, fault.path, fault.sentence)).collect()
}

/// A partition is judged by the other files of its log directory, so a fault in those counts too.
pub fn faults_of(store: &Store, nodes: &[Node]) -> Vec<Finding> {
    let paths = |node: &Node| -> Vec<PathBuf> {
        let log_dirs = node.dirs.iter().filter(|dir| dir.has_brokers_files()).map(|dir| dir.path.clone());
        node.paths().chain(log_dirs).collect()
    };
    faults_at(store, nodes.iter().flat_map(paths))
}

pub fn caveats(store: &Store, nodes: &[Node]) -> Caveats {
    let mut caveats = Caveats::default();
    faults_of(store, nodes).into_iter().for_each(|finding| caveats.push(finding));
    caveats
}
