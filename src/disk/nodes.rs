//! Groups log directories into the nodes that they belong to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::discover::{FolderPath, LogDir, discover, split_list};
use super::{Disk, or_here};
use crate::error::{At, Error, Result};
use crate::format::identity::ServerConfig;
use crate::format::names::FolderKind;

/// The given log directories of one broker or controller.
#[derive(Clone, Debug)]
pub struct Node {
    pub dirs: Vec<LogDir>,
    /// Its `server.properties`, which makes `dirs` complete.
    pub config: Option<(PathBuf, ServerConfig)>,
}

impl Node {
    pub fn folders(&self) -> impl Iterator<Item = &FolderPath> {
        self.dirs.iter().flat_map(|dir| &dir.folders)
    }

    pub fn metadata_log(&self) -> Option<&FolderPath> {
        self.dirs.iter().find_map(LogDir::metadata_log)
    }

    /// The id in the first readable `meta.properties`.
    pub fn id(&self) -> Option<i32> {
        self.dirs.iter().find_map(|dir| dir.meta()?.node_id)
    }
}

/// With `config`, everything is one node, and `paths` replace the directories that it names.
pub fn find(disk: &Disk, paths: &[PathBuf], config: Option<&Path>) -> Result<Vec<Node>> {
    let config = config
        .map(|path| Ok((path.to_owned(), ServerConfig::parse(&disk.read(path).at(path)?).at(path)?)))
        .transpose()?;
    let typed: Vec<PathBuf> = paths.iter().flat_map(|path| split_list(path)).collect();
    let mut dirs = Vec::new();
    for path in &typed {
        dirs.extend(discover(disk, path)?);
    }
    if let Some((file, config)) = config.as_ref().filter(|_| paths.is_empty()) {
        for path in config.metadata_log_dir.iter().chain(&config.log_dirs).map(Path::new) {
            let advice = |cause| {
                Error::at(path, format!("{cause}. {} names it. For a copy, give its PATHs too", file.display()))
            };
            dirs.push(LogDir::read(disk, path).map_err(advice)?);
        }
    }
    let dirs = without_repeats(dirs);
    if dirs.is_empty() {
        return Err(Error::new("no PATH was given"));
    }
    if config.is_some() || (paths.len() == 1 && typed.len() > 1) {
        return Ok(vec![Node { dirs, config }]);
    }
    Ok(group(dirs, &typed).into_iter().map(|dirs| Node { dirs, config: None }).collect())
}

/// A directory or folder that two PATHs reach is read once. Two files of one partition stand for its
/// whole folder.
fn without_repeats(found: Vec<LogDir>) -> Vec<LogDir> {
    let mut dirs: Vec<(Option<PathBuf>, LogDir)> = Vec::new();
    for dir in found {
        let real = or_here(&dir.path).canonicalize().ok();
        match dirs.iter_mut().find(|(other, _)| real.is_some() && *other == real) {
            Some((_, kept)) if kept.is_whole => {}
            Some((_, kept)) if dir.is_whole => *kept = dir,
            Some((_, kept)) => {
                kept.named_files.extend(dir.named_files);
                for new in dir.folders {
                    let is_same = |old: &&mut FolderPath| {
                        old.name == new.name && old.path.canonicalize().ok() == new.path.canonicalize().ok()
                    };
                    match kept.folders.iter_mut().find(is_same) {
                        Some(old) => drop(old.only_file.take_if(|file| Some(&*file) != new.only_file.as_ref())),
                        None => kept.folders.push(new),
                    }
                }
            }
            None => dirs.push((real, dir)),
        }
    }
    dirs.into_iter().map(|(_, dir)| dir).collect()
}

fn group(dirs: Vec<LogDir>, typed: &[PathBuf]) -> Vec<Vec<LogDir>> {
    let ids = |dir: &LogDir| dir.meta().map(|meta| (meta.cluster_id.clone(), meta.node_id));
    let mut groups: Vec<Vec<LogDir>> = Vec::new();
    for dir in dirs {
        let fits = |group: &&mut Vec<LogDir>| {
            ids(&dir).is_some() && ids(&group[0]) == ids(&dir) && !group.iter().any(|other| is_copy(&dir, other))
        };
        match groups.iter_mut().filter(fits).max_by_key(|group| are_siblings(&group[0], &dir)) {
            Some(group) => group.push(dir),
            None => groups.push(vec![dir]),
        }
    }
    // A directory whose identity is wrong or lost still belongs with the node that it lies beside.
    let has_metadata_log = |group: &[LogDir]| group.iter().any(|dir| dir.metadata_log().is_some());
    let mut at = 0;
    while at < groups.len() {
        let stray = &groups[at][0];
        let could_host = |host: &[LogDir]| {
            let together =
                are_siblings(&host[0], stray) || (typed.contains(&host[0].path) && typed.contains(&stray.path));
            let one_lacks_identity = ids(stray).is_none() != ids(&host[0]).is_none();
            let completes = has_metadata_log(host) || one_lacks_identity;
            together
                && completes
                && !has_metadata_log(&groups[at])
                && !host.iter().any(|dir| share_partitions(dir, stray))
        };
        let hosts: Vec<usize> = (0..groups.len()).filter(|host| *host != at && could_host(&groups[*host])).collect();
        if let [host] = hosts[..] {
            let moved = std::mem::take(&mut groups[at]);
            groups[host].extend(moved);
            groups.remove(at);
        } else {
            at += 1;
        }
    }
    groups
}

fn are_siblings(a: &LogDir, b: &LogDir) -> bool {
    a.path.parent() == b.path.parent()
}

/// The same directory at another time, as among fixtures or backups.
fn is_copy(a: &LogDir, b: &LogDir) -> bool {
    let id = |dir: &LogDir| dir.meta().and_then(|meta| meta.directory_id);
    id(a) == id(b) && share_partitions(a, b) && (id(a).is_some() || !are_siblings(a, b))
}

fn share_partitions(a: &LogDir, b: &LogDir) -> bool {
    let live: HashSet<_> = a
        .folders
        .iter()
        .filter(|folder| folder.name.kind == FolderKind::Live)
        .map(|folder| &folder.name.partition)
        .collect();
    b.folders.iter().any(|folder| folder.name.kind == FolderKind::Live && live.contains(&folder.name.partition))
}
