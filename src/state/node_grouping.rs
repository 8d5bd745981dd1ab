//! Tells which log directories belong to one node, where neither the settings nor a list of PATHs does.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;

use super::replay::replay;
use crate::error::{Error, Result};
use crate::format::names::PartitionDirKind;
use crate::format::uuid::Uuid;
use crate::scan::given::LogDir;
use crate::scan::partition_dir::PartitionDir;
use crate::store::Store;
use crate::sys::path::Shown;

/// One list for each node. `typed` are the PATHs.
pub fn by_node(store: &Store, dirs: Vec<LogDir>, typed: &[PathBuf]) -> Result<Vec<Vec<LogDir>>> {
    let registrations = Registrations { store, by_dir: Default::default() };
    Ok(attach_unidentified(&registrations, group(&registrations, dirs)?, typed))
}

fn group(registrations: &Registrations, dirs: Vec<LogDir>) -> Result<Vec<Vec<LogDir>>> {
    let ranks: HashMap<_, _> = dirs.iter().enumerate().map(|(rank, dir)| (dir.path.clone(), rank)).collect();
    let (with_metadata, mut others): (Vec<_>, Vec<_>) = dirs.into_iter().partition(|dir| dir.metadata_log().is_some());
    // Fixtures often share a cluster id and a node id. Their own metadata then tells them apart.
    let ambiguous_logs = with_metadata.iter().filter(|dir| with_metadata.iter().any(|other| have_same_ids(dir, other)));
    let ambiguous_logs: HashSet<_> = ambiguous_logs.map(|dir| dir.path.clone()).collect();
    let registers = |host: &LogDir, dir: &LogDir| {
        ambiguous_logs.contains(&host.path) && directory_id(dir).is_some_and(|id| registrations.of(host).contains(&id))
    };
    let are_different_nodes = |a: &LogDir, b: &LogDir| have_same_ids(a, b) && !registers(a, b) && !registers(b, a);

    // Of a directory and its backup, the one nearer to the metadata log joins the node.
    others.sort_by_cached_key(|dir| Reverse(with_metadata.iter().map(|host| nearness(host, dir)).max()));
    let mut groups: Vec<Vec<LogDir>> = Vec::new();
    let mut waiting: VecDeque<_> = with_metadata.into_iter().chain(others).collect();
    while let Some(dir) = waiting.pop_front() {
        let mut by_nearness: Vec<_> =
            groups.iter().flatten().chain(&waiting).filter(|other| ids(other) == ids(&dir)).collect();
        by_nearness.sort_by_cached_key(|other| Reverse(nearness(other, &dir)));
        // It lies with another copy of that node.
        let is_nearer_to_copy = |group: &[LogDir]| {
            let nearest = group.iter().map(|member| nearness(member, &dir)).max();
            let mut nearer = by_nearness.iter().take_while(|other| Some(nearness(other, &dir)) > nearest);
            nearer.any(|other| group.iter().any(|member| is_copy(other, member)))
        };
        // A registration cannot tell a directory from its copy, since both have the same id.
        let has_copy = by_nearness.iter().any(|other| is_copy(other, &dir));
        let fits = |at: &usize| {
            ids(&dir).is_some()
                && ids(&groups[*at][0]) == ids(&dir)
                && !groups[*at].iter().any(|other| is_copy(&dir, other) || are_different_nodes(&dir, other))
                && !is_nearer_to_copy(&groups[*at])
        };
        let claim = |at: &usize| {
            let (is_registered, nearness) = (registers(&groups[*at][0], &dir), nearness(&groups[*at][0], &dir));
            Reverse((is_registered && !has_copy, nearness, is_registered))
        };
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

/// `dir` joined no node. Fails if a copy of it joined `group` only because it was listed first.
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
    let [one, other, partner] = [one, other, partner].map(|dir| dir.path.shown());
    Error::new(format!(
        "{one} and {other} have the same ids, and either could belong with {partner}. Name one node's directories"
    ))
}

/// A directory whose identity is wrong or lost still belongs with the node beside it, or with the node that lacks one.
fn attach_unidentified(
    registrations: &Registrations,
    mut groups: Vec<Vec<LogDir>>,
    typed: &[PathBuf],
) -> Vec<Vec<LogDir>> {
    let has_metadata_log = |group: &[LogDir]| group.iter().any(|dir| dir.metadata_log().is_some());
    let mut at = 0;
    while at < groups.len() {
        let unattached = &groups[at][0];
        let could_host = |host: &[LogDir]| {
            let one_lacks_identity = ids(unattached).is_none() != ids(&host[0]).is_none();
            // Only the last test replays a metadata log.
            !has_metadata_log(&groups[at])
                && (has_metadata_log(host) || one_lacks_identity)
                && !host.iter().any(|dir| share_partitions(dir, unattached))
                && !is_broker_beside_controller(unattached, host)
                && ((are_siblings(&host[0], unattached) && unattached.has_brokers_files())
                    || (typed.contains(&host[0].path) && typed.contains(&unattached.path))
                    || (ids(unattached).is_none() && registrations.list_an_absent_directory(host)))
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

/// A controller has only its metadata log, so a directory with another node id is no part of it.
fn is_broker_beside_controller(dir: &LogDir, host: &[LogDir]) -> bool {
    let has_other_node_id =
        ids(dir).zip(ids(&host[0])).is_some_and(|(own, hosts)| own.0 == hosts.0 && own.1 != hosts.1);
    has_other_node_id && host.iter().flat_map(|dir| &dir.partition_dirs).all(|at| at.name.is_metadata_log())
}

fn ids(dir: &LogDir) -> Option<(Option<&str>, Option<i32>)> {
    dir.meta().map(|meta| (meta.cluster_id.as_deref(), meta.node_id))
}

fn directory_id(dir: &LogDir) -> Option<Uuid> {
    dir.meta()?.directory_id
}

/// Two different directories that each have a metadata log of the same cluster and node.
fn have_same_ids(a: &LogDir, b: &LogDir) -> bool {
    ids(a) == ids(b)
        && directory_id(a).zip(directory_id(b)).is_some_and(|(a, b)| a != b)
        && a.metadata_log().and(b.metadata_log()).is_some()
}

/// The log directories in each node's broker registration. A metadata log is replayed when first asked, and once.
struct Registrations<'a> {
    store: &'a Store,
    by_dir: RefCell<HashMap<PathBuf, Vec<Uuid>>>,
}

impl Registrations<'_> {
    /// What the metadata log in `dir` lists for its own node.
    fn of(&self, dir: &LogDir) -> Vec<Uuid> {
        let replayed = || {
            let node_id = dir.meta()?.node_id?;
            let mut image = replay(self.store, &PartitionDir::read(self.store, dir.metadata_log()?).ok()?, None).image;
            Some(image.brokers.remove(&node_id)?.log_dirs)
        };
        self.by_dir.borrow_mut().entry(dir.path.clone()).or_insert_with(|| replayed().unwrap_or_default()).clone()
    }

    fn list_an_absent_directory(&self, group: &[LogDir]) -> bool {
        group.iter().flat_map(|dir| self.of(dir)).any(|id| group.iter().all(|dir| directory_id(dir) != Some(id)))
    }
}

/// How many leading components their paths share, and whether they lie side by side.
fn nearness(a: &LogDir, b: &LogDir) -> (usize, bool) {
    (a.place.iter().zip(&b.place).take_while(|(a, b)| a == b).count(), are_siblings(a, b))
}

fn are_siblings(a: &LogDir, b: &LogDir) -> bool {
    a.place.parent() == b.place.parent()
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
