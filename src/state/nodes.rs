//! From the PATHs and `--config` to nodes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::node_grouping::by_node;
use crate::error::{At, Error, Result};
use crate::format::settings::ServerConfig;
use crate::scan::configured::configured_dirs;
use crate::scan::discover::{discover, split_list};
use crate::scan::empty::is_empty_volume;
use crate::scan::given::{LogDir, Node, PartitionPath};
use crate::scan::unchecked::{Reason, Unchecked};
use crate::store::{Store, or_here};
use crate::sys::path::Shown;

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
        by_node(store, dirs, typed)?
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
            return Err(Error::at(file, format!("it has node.id {id}, and so has {}", other.shown())));
        }
    }
    if paths.is_empty() {
        let mut named_by = HashMap::new();
        let mut nodes = Vec::new();
        for file in files {
            nodes.extend(find(store, &[], Some(file))?);
            for dir in nodes.last().into_iter().flat_map(|node: &Node| &node.dirs) {
                if let Some(other) = named_by.insert(dir.place.clone(), file) {
                    let (dir, other) = (dir.path.shown(), other.shown());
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
