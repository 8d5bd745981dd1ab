//! Groups log directories into the nodes that they belong to.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use super::replay::replay;
use crate::error::{At, Error, Result};
use crate::format::names::PartitionDirKind;
use crate::format::settings::ServerConfig;
use crate::format::uuid::Uuid;
use crate::scan::configured::configured_dirs;
use crate::scan::discover::{discover, split_list};
use crate::scan::empty::is_empty_volume;
use crate::scan::given::{LogDir, Node, PartitionPath};
use crate::scan::partition_dir::PartitionDir;
use crate::scan::unchecked::{Reason, Unchecked};
use crate::store::{Store, or_here};

/// With `config`, all log directories are one node, and `paths` replace the directories that it names. Copies that lie
/// outside a log directory are never part of a node. They come last, each as a node of its own.
pub fn find(store: &Store, paths: &[PathBuf], config: Option<&Path>) -> Result<Vec<Node>> {
    let config = config.map(|path| read_config(store, path)).transpose()?;
    let typed: Vec<PathBuf> = paths.iter().flat_map(|path| split_list(path)).collect();
    let mut dirs = Vec::new();
    for path in &typed {
        dirs.extend(discover(store, path)?);
    }
    if let Some((file, config)) = config.as_ref().filter(|_| paths.is_empty()) {
        dirs = configured_dirs(store, file, config)?;
    }
    into_nodes(store, dirs, &typed, paths.len() == 1 && typed.len() > 1, config)
}

/// Like [`find`] with one comma-separated list, for paths that may have commas of their own.
pub fn find_as_one(store: &Store, paths: &[PathBuf]) -> Result<Vec<Node>> {
    let dirs = paths.iter().map(|path| discover(store, path)).collect::<Result<Vec<_>>>()?;
    into_nodes(store, dirs.concat(), paths, true, None)
}

fn into_nodes(
    store: &Store,
    dirs: Vec<LogDir>,
    typed: &[PathBuf],
    is_list: bool,
    config: Option<(PathBuf, ServerConfig)>,
) -> Result<Vec<Node>> {
    let dirs = without_repeats(store, dirs);
    if dirs.is_empty() {
        return Err(Error::new("no PATH was given"));
    }
    let is_listed = |dir: &LogDir| is_list && !dir.is_around_copy && dir.partition_dirs.iter().all(|at| at.is_named);
    let (mut copies, dirs): (Vec<_>, Vec<_>) =
        dirs.into_iter().partition(|dir| dir.has_only_copies() && !is_listed(dir));
    let mut groups = if config.is_some() || is_list {
        Vec::from_iter((!dirs.is_empty()).then_some(dirs))
    } else {
        let registrations = Registrations { store, by_dir: Default::default() };
        attach_unidentified(&registrations, group(&registrations, dirs)?, typed)
    };
    if groups.iter().flatten().any(LogDir::has_brokers_files) {
        // Beside a node, a directory with nothing but partitions is no second node.
        let loose = groups.extract_if(.., |group| !group.iter().any(LogDir::has_brokers_files));
        copies.extend(loose.flatten().map(|dir| LogDir { is_complete: false, ..dir }));
    }
    // Without a node, the settings can only be meant for the copies.
    let of_copies = config.clone().filter(|_| groups.is_empty());
    let copies = copies.into_iter().map(|dir| Node { dirs: vec![dir], config: of_copies.clone() });
    Ok(groups.into_iter().map(|dirs| Node { dirs, config: config.clone() }).chain(copies).collect())
}

/// Like [`find`], but a PATH without any file is only noted if another has some. A node can be given a new volume.
pub fn find_with_new_volumes(store: &Store, paths: &[PathBuf], config: Option<&Path>) -> Result<Vec<Node>> {
    let typed = paths.iter().flat_map(|path| split_list(path));
    let (empty, used): (Vec<_>, Vec<_>) = typed.partition(|path| is_empty_volume(store, path));
    if empty.is_empty() || used.is_empty() {
        return find(store, paths, config);
    }
    let mut nodes = find(store, &used, config)?;
    nodes[0].dirs[0].unchecked.extend(empty.into_iter().map(|path| Unchecked { path, reason: Reason::EmptyVolume }));
    Ok(nodes)
}

/// Like [`find`], for the `server.properties` of several nodes. Each file goes to the nodes that have its `node.id`.
/// Without `paths`, the directories that each file names are one node.
pub fn find_configured(store: &Store, paths: &[PathBuf], files: &[PathBuf]) -> Result<Vec<Node>> {
    let mut by_id = BTreeMap::new();
    for file in files {
        let config = read_config(store, file)?;
        let id = config.1.node_id.ok_or_else(|| {
            Error::at(
                file,
                "it gives no node.id, which each of several --config files needs to be matched with its node",
            )
        })?;
        if let Some((other, _)) = by_id.insert(id, config) {
            return Err(Error::at(file, format!("it has node.id {id}, and so has {}", other.display())));
        }
    }
    if paths.is_empty() {
        let mut named_by = HashMap::new();
        let mut nodes = Vec::new();
        for file in files {
            nodes.extend(find(store, &[], Some(file))?);
            for dir in nodes.last().into_iter().flat_map(|node: &Node| &node.dirs) {
                if let Some(other) = named_by.insert(dir.place.clone(), file) {
                    let (dir, other) = (dir.path.display(), other.display());
                    return Err(Error::at(
                        file,
                        format!("it names {dir}, and so does {other}. Give each node's PATH too"),
                    ));
                }
            }
        }
        return Ok(nodes);
    }
    let mut nodes = find(store, paths, None)?;
    if let Some((id, (file, _))) = by_id.iter().find(|(id, _)| nodes.iter().all(|node| node.id() != Some(**id))) {
        return Err(Error::at(file, format!("it has node.id {id}, but no log directory at the PATHs has that id")));
    }
    nodes.iter_mut().for_each(|node| node.config = node.id().and_then(|id| by_id.get(&id)).cloned());
    Ok(nodes)
}

fn read_config(store: &Store, path: &Path) -> Result<(PathBuf, ServerConfig)> {
    store.open_archives(path)?;
    Ok((path.to_owned(), ServerConfig::parse(&store.read(path).at(path)?).at(path)?))
}

/// What two PATHs reach is read once. If two files of one partition are named, the partition directory is read instead.
fn without_repeats(store: &Store, found: Vec<LogDir>) -> Vec<LogDir> {
    let (mut dirs, mut numbers) = (Vec::<LogDir>::new(), HashMap::new());
    for dir in found {
        let own_path = match (&dir.partition_dirs[..], &dir.unchecked[..]) {
            ([copy], _) if dir.is_around_copy => &copy.path,
            (_, [file]) if dir.is_around_copy => &file.path,
            _ => &dir.path,
        };
        let real = store.canonical(own_path).unwrap_or_else(|_| own_path.clone());
        let number = *numbers.entry((real, dir.is_around_copy)).or_insert(dirs.len());
        match dirs.get_mut(number) {
            Some(kept) => merge(store, kept, dir),
            None => dirs.push(dir),
        }
    }
    let real = |path: &Path| store.canonical(path).ok();
    let copies = dirs.iter().filter(|dir| dir.has_only_copies()).flat_map(|dir| &dir.partition_dirs);
    let copies: HashSet<_> = copies.filter(|at| at.is_named).filter_map(|at| real(&at.given_path())).collect();
    for dir in &mut dirs {
        dir.place = place_of(store, &dir.path);
        let is_read_after_all = |it: &Unchecked| real(&it.path).is_some_and(|path| copies.contains(&path));
        dir.unchecked.retain(|it| it.reason != Reason::NotLoaded || !is_read_after_all(it));
    }
    dirs
}

/// A log directory may be a link to another disk. It still lies where the link does, so only its parent is resolved.
fn place_of(store: &Store, path: &Path) -> PathBuf {
    let place = match path.parent().zip(path.file_name()) {
        Some((parent, name)) => store.canonical(or_here(parent)).map(|parent| parent.join(name)),
        None => store.canonical(or_here(path)),
    };
    place.unwrap_or_else(|_| path.to_owned())
}

fn merge(store: &Store, kept: &mut LogDir, mut other: LogDir) {
    if other.is_complete && !kept.is_complete {
        std::mem::swap(kept, &mut other);
    }
    let is_noted = |new: &Unchecked| kept.unchecked.iter().any(|old| old.path == new.path);
    let unchecked: Vec<_> = other.unchecked.into_iter().filter(|new| !is_noted(new)).collect();
    kept.unchecked.extend(unchecked);
    kept.named_files.extend(other.named_files);
    for new in other.partition_dirs.into_iter().filter(|new| new.is_named || !kept.is_complete) {
        let is_same = |old: &&mut PartitionPath| {
            (old.name == new.name || kept.is_around_copy)
                && store.canonical(&old.path).ok() == store.canonical(&new.path).ok()
        };
        match kept.partition_dirs.iter_mut().find(is_same) {
            Some(old) => {
                old.only_file.take_if(|file| Some(&*file) != new.only_file.as_ref() && !new.layout.is_one_file());
                old.is_named |= new.is_named;
                old.is_given |= new.is_given;
            }
            None => kept.partition_dirs.push(new),
        }
    }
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
    let [one, other, partner] = [one, other, partner].map(|dir| dir.path.display());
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
