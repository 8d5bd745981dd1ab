//! Groups log directories into the nodes that they belong to.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::replay::replay;
use crate::error::{At, Error, Result};
use crate::format::identity::ServerConfig;
use crate::format::names::PartitionDirKind;
use crate::format::uuid::Uuid;
use crate::scan::discover::{LogDir, PartitionPath, discover, split_list};
use crate::scan::given::Node;
use crate::scan::partition_dir::PartitionDir;
use crate::store::{Store, or_here};

/// With `config`, everything is one node, and `paths` replace the directories that it names.
pub fn find(store: &Store, paths: &[PathBuf], config: Option<&Path>) -> Result<Vec<Node>> {
    let config = config
        .map(|path| Ok((path.to_owned(), ServerConfig::parse(&store.read(path).at(path)?).at(path)?)))
        .transpose()?;
    let typed: Vec<PathBuf> = paths.iter().flat_map(|path| split_list(path)).collect();
    let mut dirs = Vec::new();
    for path in &typed {
        dirs.extend(discover(store, path)?);
    }
    if let Some((file, config)) = config.as_ref().filter(|_| paths.is_empty()) {
        for path in config.metadata_log_dir.iter().chain(&config.log_dirs).map(Path::new) {
            let advice = |cause| {
                Error::at(path, format!("{cause}. {} names it. For a copy, give its PATHs too", file.display()))
            };
            dirs.push(LogDir::read(store, path).map_err(advice)?);
        }
    }
    let dirs = without_repeats(dirs);
    if dirs.is_empty() {
        return Err(Error::new("no PATH was given"));
    }
    if config.is_some() || (paths.len() == 1 && typed.len() > 1) {
        return Ok(vec![Node { dirs, config }]);
    }
    Ok(adopt_strays(store, group(store, dirs)?, &typed).into_iter().map(|dirs| Node { dirs, config: None }).collect())
}

/// A directory or directory that two PATHs reach is read once. Two files of one partition stand for its
/// whole directory.
fn without_repeats(found: Vec<LogDir>) -> Vec<LogDir> {
    let mut dirs: Vec<(Option<PathBuf>, LogDir)> = Vec::new();
    for dir in found {
        let real = or_here(&dir.path).canonicalize().ok();
        match dirs.iter_mut().find(|(other, _)| real.is_some() && *other == real) {
            Some((_, kept)) if kept.is_complete => {}
            Some((_, kept)) if dir.is_complete => *kept = dir,
            Some((_, kept)) => {
                kept.named_files.extend(dir.named_files);
                for new in dir.partition_dirs {
                    let is_same = |old: &&mut PartitionPath| {
                        old.name == new.name && old.path.canonicalize().ok() == new.path.canonicalize().ok()
                    };
                    match kept.partition_dirs.iter_mut().find(is_same) {
                        Some(old) => drop(old.only_file.take_if(|file| Some(&*file) != new.only_file.as_ref())),
                        None => kept.partition_dirs.push(new),
                    }
                }
            }
            None => dirs.push((real, dir)),
        }
    }
    dirs.into_iter().map(|(_, dir)| dir).collect()
}

fn group(store: &Store, dirs: Vec<LogDir>) -> Result<Vec<Vec<LogDir>>> {
    let ranks: HashMap<_, _> = dirs.iter().enumerate().map(|(rank, dir)| (dir.path.clone(), rank)).collect();
    let (with_metadata, mut others): (Vec<_>, Vec<_>) = dirs.into_iter().partition(|dir| dir.metadata_log().is_some());
    // Fixtures often share a cluster id and a node id. Their own metadata then tells them apart.
    let has_same_name = |dir: &&LogDir| with_metadata.iter().any(|other| have_same_ids(dir, other));
    let registered: HashMap<_, _> =
        with_metadata.iter().filter(has_same_name).map(|dir| (dir.path.clone(), registered_dirs(store, dir))).collect();
    let registers = |host: &LogDir, dir: &LogDir| {
        registered.get(&host.path).zip(directory_id(dir)).is_some_and(|(listed, id)| listed.contains(&id))
    };
    let are_rivals = |a: &LogDir, b: &LogDir| have_same_ids(a, b) && !registers(a, b) && !registers(b, a);

    // Of a directory and its backup, the one nearer to the metadata log gets the place.
    others.sort_by_cached_key(|dir| Reverse(with_metadata.iter().map(|host| nearness(host, dir)).max()));
    let mut groups: Vec<Vec<LogDir>> = Vec::new();
    for dir in with_metadata.into_iter().chain(others) {
        let fits = |at: &usize| {
            ids(&dir).is_some()
                && ids(&groups[*at][0]) == ids(&dir)
                && !groups[*at].iter().any(|other| is_copy(&dir, other) || are_rivals(&dir, other))
        };
        let claim = |at: &usize| Reverse((registers(&groups[*at][0], &dir), nearness(&groups[*at][0], &dir)));
        let mut hosts: Vec<_> = (0..groups.len()).filter(fits).collect();
        hosts.sort_by_key(claim);
        if let [first, second, ..] = hosts[..]
            && claim(&first) == claim(&second)
            && groups[second][0].metadata_log().is_some()
        {
            return Err(ambiguous(&groups[first][0], &groups[second][0], &dir));
        }
        match hosts.first() {
            Some(host) => groups[*host].push(dir),
            None => {
                groups.iter().try_for_each(|group| ensure_no_tie(group, &dir))?;
                groups.push(vec![dir]);
            }
        }
    }
    groups.iter_mut().for_each(|group| group.sort_by_key(|dir| ranks[&dir.path]));
    groups.sort_by_key(|group| ranks[&group[0].path]);
    Ok(groups)
}

/// `dir` found no node. A copy of it may have taken its place only by coming first.
fn ensure_no_tie(group: &[LogDir], dir: &LogDir) -> Result<()> {
    let Some((host, rest)) = group.split_first().filter(|(host, _)| host.metadata_log().is_some()) else {
        return Ok(());
    };
    let ties = |other: &&LogDir| {
        ids(dir) == ids(other)
            && dir.metadata_log().is_none()
            && is_copy(dir, other)
            && nearness(host, other) == nearness(host, dir)
    };
    rest.iter().find(ties).map_or(Ok(()), |other| Err(ambiguous(other, dir, host)))
}

fn ambiguous(one: &LogDir, other: &LogDir, partner: &LogDir) -> Error {
    let [one, other, partner] = [one, other, partner].map(|dir| dir.path.display());
    Error::new(format!(
        "{one} and {other} have the same ids, and either could belong with {partner}. Name one node's directories"
    ))
}

/// A directory whose identity is wrong or lost still belongs with the node that it lies beside, or that lacks one.
fn adopt_strays(store: &Store, mut groups: Vec<Vec<LogDir>>, typed: &[PathBuf]) -> Vec<Vec<LogDir>> {
    let has_metadata_log = |group: &[LogDir]| group.iter().any(|dir| dir.metadata_log().is_some());
    let mut at = 0;
    while at < groups.len() {
        let stray = &groups[at][0];
        let could_host = |host: &[LogDir]| {
            let together = are_siblings(&host[0], stray)
                || (typed.contains(&host[0].path) && typed.contains(&stray.path))
                || (ids(stray).is_none() && lacks_a_directory(store, host));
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

fn ids(dir: &LogDir) -> Option<(Option<&str>, Option<i32>)> {
    dir.meta().map(|meta| (meta.cluster_id.as_deref(), meta.node_id))
}

fn directory_id(dir: &LogDir) -> Option<Uuid> {
    dir.meta()?.directory_id
}

/// Two different directories that each hold a metadata log of the same cluster and node.
fn have_same_ids(a: &LogDir, b: &LogDir) -> bool {
    ids(a) == ids(b)
        && directory_id(a).zip(directory_id(b)).is_some_and(|(a, b)| a != b)
        && a.metadata_log().and(b.metadata_log()).is_some()
}

/// The directories that the metadata log in `dir` lists for its own node.
fn registered_dirs(store: &Store, dir: &LogDir) -> Vec<Uuid> {
    let listed = || {
        let image = replay(store, &PartitionDir::read(store, dir.metadata_log()?).ok()?, None).image;
        Some(image.brokers.get(&dir.meta()?.node_id?)?.log_dirs.clone())
    };
    listed().unwrap_or_default()
}

fn lacks_a_directory(store: &Store, group: &[LogDir]) -> bool {
    let mut registered = group.iter().flat_map(|dir| registered_dirs(store, dir));
    registered.any(|id| group.iter().all(|dir| directory_id(dir) != Some(id)))
}

/// How many leading names their paths share.
fn nearness(a: &LogDir, b: &LogDir) -> usize {
    a.path.iter().zip(&b.path).take_while(|(a, b)| a == b).count()
}

fn are_siblings(a: &LogDir, b: &LogDir) -> bool {
    a.path.parent() == b.path.parent()
}

/// The same directory at another time, as among fixtures or backups.
fn is_copy(a: &LogDir, b: &LogDir) -> bool {
    directory_id(a) == directory_id(b) && share_partitions(a, b) && (directory_id(a).is_some() || !are_siblings(a, b))
}

fn share_partitions(a: &LogDir, b: &LogDir) -> bool {
    let live: HashSet<_> = a
        .partition_dirs
        .iter()
        .filter(|partition_dir| partition_dir.name.kind == PartitionDirKind::Live)
        .map(|partition_dir| &partition_dir.name.partition)
        .collect();
    b.partition_dirs.iter().any(|partition_dir| {
        partition_dir.name.kind == PartitionDirKind::Live && live.contains(&partition_dir.name.partition)
    })
}
