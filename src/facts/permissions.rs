//! Which user the broker is taken to run as, and the files that this user cannot use.

use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::options::{Options, Purpose};
use super::partition::PartitionFacts;
use crate::format::names::{self, CheckpointKind, FileName, Part, Stage};
use crate::scan::directory::LogDirScan;
use crate::scan::given::Node;
use crate::store::source::Access;
use crate::store::{Kind, Store};
use crate::sys::permission::{Permission, READ, READ_WRITE, READ_WRITE_ENTER};
use crate::sys::user::User;

/// Of one log directory that was given in full.
pub struct Permissions {
    pub user: User,
    pub source: UserSource,
    /// These are the broker's own files. A copy's owners and modes say nothing of the next start.
    pub are_the_brokers: bool,
    /// The owner cannot write the directory, as in a copy that was made read-only, so nothing else was checked.
    pub is_read_only_copy: bool,
    pub denied: Option<Files>,
    /// They depend on the user's other groups, or on an ACL that is not understood.
    pub unknown: Option<Files>,
    /// The user who runs kafsck, if that is another one, who cannot write the directory.
    pub denied_caller: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserSource {
    /// `--broker-user`
    Option,
    /// A gate runs as the broker's user, unless it runs as root.
    Caller,
    Owner,
}

pub struct Files {
    /// One that every start needs, if there is one.
    pub first: Need,
    pub access: Access,
    pub count: usize,
}

/// What the broker does to a file or a directory.
#[derive(Clone, Debug)]
pub struct Need {
    pub path: PathBuf,
    pub rights: u32,
    /// Every start fails its log directory without them. The others are needed sooner or later.
    pub is_at_start: bool,
}

impl Permissions {
    pub(super) fn of(
        store: &Store,
        node: &Node,
        scan: &LogDirScan,
        partitions: &[PartitionFacts],
        options: &Options,
    ) -> Option<Self> {
        let (own, caller) = (scan.access.filter(|_| scan.dir.is_complete)?, User::caller());
        // Whoever reads an archive is not its broker.
        let is_in_archive = store.archives.contain(&scan.dir.path);
        let (user, source) = match &options.broker_user {
            Some(user) => (user.clone(), UserSource::Option),
            None if options.purpose == Purpose::Gate && caller.uid != 0 && !is_in_archive => {
                (caller.clone(), UserSource::Caller)
            }
            None => (User { uid: own.uid, groups: vec![own.gid], knows_all_groups: false }, UserSource::Owner),
        };
        let is_stated = source == UserSource::Option || node.config.is_some() || options.purpose == Purpose::Gate;
        let is_denied = |user| store.permission(user, &scan.dir.path, READ_WRITE_ENTER) == Some(Permission::Denied);
        let is_read_only_copy = !is_stated && is_denied(&user);
        let may_be_broker = source == UserSource::Owner && options.purpose == Purpose::Report && caller.uid != own.uid;
        let denied_caller = (may_be_broker && !is_in_archive && is_denied(&caller)).then_some(caller.uid);

        let faults = if is_read_only_copy { Vec::new() } else { not_granted(store, &user, scan, partitions) };
        let files = |wanted: Permission| {
            let needs = || faults.iter().filter(|(permission, _)| *permission == wanted).map(|(_, need)| need);
            let first = needs().min_by_key(|need| !need.is_at_start)?;
            Some(Files { first: first.clone(), access: store.access(&first.path)?, count: needs().count() })
        };
        Some(Self {
            are_the_brokers: is_stated || options.purpose == Purpose::Repair,
            denied: files(Permission::Denied),
            unknown: files(Permission::Unknown),
            user,
            source,
            is_read_only_copy,
            denied_caller,
        })
    }
}

/// The log directory itself, and the files at its top. Checkpoints are replaced by renaming.
pub fn needs_at_top(log_dir: &Path) -> Vec<Need> {
    let need = |path, rights, is_at_start| Need { path, rights, is_at_start };
    let checkpoints = CheckpointKind::ALL.map(|kind| need(log_dir.join(kind.file_name()), READ, false));
    let mut needs = vec![
        need(log_dir.to_owned(), READ_WRITE_ENTER, true),
        need(log_dir.join(names::LOCK), READ_WRITE, true),
        need(log_dir.join(names::META_PROPERTIES), READ, true),
    ];
    needs.extend(checkpoints);
    needs
}

/// A partition directory, and Kafka's files in it. Only segments and their indexes are opened for writing.
pub fn needs_in_partition(store: &Store, partition_dir: &Path) -> io::Result<Vec<Need>> {
    let entries = store.list(partition_dir)?;
    let files = entries.iter().filter(|entry| entry.kind == Kind::File);
    let files: Vec<_> = files.map(|entry| (&entry.name, FileName::parse(&entry.name.to_string_lossy()))).collect();
    let newest_snapshot = files.iter().rfind(|(_, name)| matches!(name, FileName::MetadataSnapshot(_)));
    let need = |file: &(&std::ffi::OsString, FileName)| {
        let (rights, is_at_start) = match file.1 {
            FileName::Numbered { part: Part::ProducerSnapshot, stage: Stage::Current, .. } => (READ, false),
            FileName::Numbered { part, stage: Stage::Current | Stage::Swap, .. } => (READ_WRITE, part == Part::Log),
            FileName::Epochs | FileName::PartitionMetadata | FileName::QuorumState => (READ, false),
            FileName::MetadataSnapshot(_) if Some(file) == newest_snapshot => (READ, false),
            _ => return None,
        };
        Some(Need { path: partition_dir.join(file.0), rights, is_at_start })
    };
    let directory = Need { path: partition_dir.to_owned(), rights: READ_WRITE_ENTER, is_at_start: false };
    Ok([directory].into_iter().chain(files.iter().filter_map(need)).collect())
}

/// The scan has noted each combination of owner and mode, so most partitions need no second listing.
fn not_granted(
    store: &Store,
    user: &User,
    scan: &LogDirScan,
    partitions: &[PartitionFacts],
) -> Vec<(Permission, Need)> {
    let lacks = |path: &Path, rights| store.permission(user, path, rights).filter(|it| *it != Permission::Granted);
    let is_own = |access: &Access| user.uid == 0 || (access.uid == user.uid && access.mode & 0o600 == 0o600);
    let is_suspect = |facts: &&PartitionFacts| {
        let mut noted = facts.scan.owners.0.iter();
        // The modes of metadata snapshots are not noted.
        facts.name().is_metadata_log()
            || noted.any(|(access, (first, _))| !is_own(access) && lacks(first, READ_WRITE).is_some())
    };
    let listed = |facts: &PartitionFacts| needs_in_partition(store, facts.path()).unwrap_or_default();
    let in_partitions = partitions.par_iter().filter(is_suspect).flat_map_iter(listed);
    let needs = needs_at_top(&scan.dir.path).into_par_iter().chain(in_partitions);
    needs.filter_map(|need| Some((lacks(&need.path, need.rights)?, need))).collect()
}
