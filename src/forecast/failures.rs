//! The files at which the start throws, or at which the model ends.

use std::path::PathBuf;

use super::load::{Failure, Load};
use super::profile::{Profile, StrayRule};
use super::stray;
use crate::facts::identity::Problem;
use crate::facts::log_dir::LogDirFacts;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::facts::quorum::Quorum;
use crate::facts::voters::Role;
use crate::finding::Effect;
use crate::format::java::Exception;
use crate::format::names::{self, CheckpointKind, FileName, Part, PartitionDirKind};
use crate::format::uuid::Uuid;
use crate::scan::metadata_snapshot;
use crate::scan::segment::SEGMENT_LIMIT_BYTES;
use crate::scan::stored::Stored;
use crate::scan::unchecked::Reason;
use crate::store::Kind;

struct Failures<'a> {
    profile: &'a Profile,
    found: Vec<Failure>,
}

pub(super) fn of_partition(facts: &PartitionFacts, load: &Load, profile: &Profile) -> Vec<Failure> {
    if facts.name().is_metadata_log() && !profile.loads_metadata_log {
        return Vec::new();
    }
    let mut failures = Failures { profile, found: Vec::from_iter(load.failure.clone()) };
    failures.directory(facts);
    failures.segments(facts);
    failures.small_files(facts);
    failures.found
}

/// Those that belong to no one partition's loading.
pub(super) fn of_node(node: &NodeFacts, repeated: &[[usize; 2]], profile: &Profile) -> Vec<Failure> {
    let mut failures = Failures { profile, found: Vec::new() };
    node.unsupported.iter().for_each(|(path, _)| failures.add(Effect::Exits, path));
    if node.metadata.voters_without_vote().is_some() {
        failures.add(Effect::Exits, node.given.metadata_path());
    }
    failures.identity(node);
    node.log_dirs.iter().for_each(|log_dir| failures.checkpoints(log_dir));
    repeated.iter().for_each(|[_, later]| failures.add(Effect::Exits, node.partitions[*later].path()));
    failures.absent(node);
    failures.empty_volumes(node);
    node.log_dirs.iter().for_each(|log_dir| failures.log_dir(log_dir));
    if let Some((log, quorum)) = node.metadata_log().zip(node.quorum.as_ref()).filter(|_| profile.loads_metadata_log) {
        failures.quorum(log, quorum, node.metadata.role == Some(Role::SoleVoter));
    }
    failures.found
}

impl Failures<'_> {
    fn add(&mut self, effect: Effect, path: impl Into<PathBuf>) {
        self.found.push(Failure { effect, path: path.into() });
    }

    /// The broker may be able to read what kafsck could not.
    fn unknown_if(&mut self, is_unread: bool, path: impl FnOnce() -> PathBuf) {
        if is_unread {
            self.add(Effect::Unknown, path());
        }
    }

    fn directory(&mut self, facts: &PartitionFacts) {
        if facts.name().kind == PartitionDirKind::Stray && !self.profile.knows_stray_suffix {
            self.add(Effect::Exits, facts.path());
        }
        if stray::rule_for(facts, self.profile) == StrayRule::Fatal {
            self.add(Effect::Exits, facts.path().join(names::PARTITION_METADATA));
        }
    }

    fn segments(&mut self, facts: &PartitionFacts) {
        let directory = &facts.scan.partition_dir;
        self.unknown_if(facts.scan.failure.is_some(), || directory.path.clone());
        for segment in &facts.scan.segments {
            let path = |part| move || facts.path_of(segment, part);
            self.unknown_if(segment.has_unread_bytes(), path(Part::Log));
            self.unknown_if(segment.offset_index.failure().is_some(), path(Part::OffsetIndex));
            self.unknown_if(segment.time_index.failure().is_some(), path(Part::TimeIndex));
            self.unknown_if(segment.txn_index.failure().is_some(), path(Part::TxnIndex));
            if segment.size_bytes > SEGMENT_LIMIT_BYTES {
                self.add(Effect::Exits, facts.path_of(segment, Part::Log));
            }
        }
        for (name, _) in
            directory.others.iter().filter(|(_, kind)| *kind == FileName::Misnumbered && !facts.is_one_file())
        {
            // The loader takes any number before the first dot for an offset.
            let is_number = name.to_string_lossy().split('.').next().is_some_and(|stem| stem.parse::<i64>().is_ok());
            self.add(if is_number { Effect::Unknown } else { Effect::Exits }, directory.path.join(name));
        }
    }

    fn small_files(&mut self, facts: &PartitionFacts) {
        let (scan, directory) = (&facts.scan, &facts.scan.partition_dir);
        for snapshot in scan.producer_state.snapshots.iter().filter(|_| facts.is_in_use()) {
            self.unknown_if(snapshot.file.failure().is_some(), || {
                directory.numbered(snapshot.offset, Part::ProducerSnapshot)
            });
        }
        let of_epochs = match &scan.epochs {
            Stored::Unreadable(_) => Some(Exception::Unknown),
            file => file.get().and_then(|file| Some(file.rejection.as_ref()?.exception)),
        };
        let of_topic_id = match &scan.topic_id {
            Stored::Unreadable(_) => Some(Exception::Unknown),
            Stored::Read(Err(rejection)) => Some(rejection.exception),
            Stored::Read(Ok(id)) if facts.name().is_metadata_log() && *id != Uuid::METADATA_TOPIC => {
                Some(Exception::Runtime)
            }
            _ => None,
        };
        for (exception, name) in [(of_epochs, names::EPOCHS), (of_topic_id, names::PARTITION_METADATA)] {
            if let Some(exception) = exception {
                self.add(self.profile.effect_in_partition(exception), directory.path.join(name));
            }
        }
    }

    fn identity(&mut self, node: &NodeFacts) {
        for (number, problem) in &node.identity.problems {
            let effect = match problem {
                Problem::Missing if !self.profile.needs_meta_properties => continue,
                Problem::Rejected(rejection) => match self.effect_of_meta_properties(node, rejection.exception) {
                    Some(effect) => effect,
                    None => continue,
                },
                Problem::RegisteredTo(_) => Effect::Unknown,
                _ => Effect::Exits,
            };
            self.add(effect, node.given.dirs[*number].path.join(names::META_PROPERTIES));
        }
        if let Some(log) = node.given.metadata_log().filter(|_| node.identity.expected_metadata_dir.is_some()) {
            self.add(Effect::Exits, &log.path);
        }
    }

    fn effect_of_meta_properties(&self, node: &NodeFacts, exception: Exception) -> Option<Effect> {
        let is_written_anew = exception == Exception::NoNodeId && !self.profile.needs_meta_properties;
        match (self.profile.compares_meta_properties, is_written_anew) {
            _ if exception == Exception::Unknown => Some(Effect::Unknown),
            (false, false) => Some(self.profile.effect_in_log_dir(exception)),
            (false, true) => None,
            // With no valid file to differ from, it depends on whether the malformed ones are alike.
            (true, true) if node.identity.reference.is_none() => (node.log_dirs.len() > 1).then_some(Effect::Unknown),
            (true, _) => Some(Effect::Exits),
        }
    }

    /// Each file has its own reader, and each reader takes a bad number differently.
    fn checkpoints(&mut self, log_dir: &LogDirFacts) {
        let has_partitions = log_dir.scan.dir.partition_dirs.iter().any(|at| at.name.is_checkpointed());
        for kind in CheckpointKind::ALL {
            let file = log_dir.scan.checkpoint(kind);
            let effect = match (kind, file.get().and_then(|file| Some(file.rejection.as_ref()?.exception))) {
                _ if file.failure().is_some() => Effect::Unknown,
                (_, None) => continue,
                (CheckpointKind::HighWatermark, _) if !has_partitions => continue,
                (_, Some(Exception::Io)) => Effect::Offline,
                _ if !self.profile.bad_number_is_runtime_error => Effect::Offline,
                (CheckpointKind::HighWatermark, _) => Effect::NeverServes,
                (CheckpointKind::RecoveryPoint | CheckpointKind::LogStart, Some(Exception::OutOfMemory)) => {
                    Effect::Exits
                }
                _ if self.profile.bad_number_is_io_error => Effect::Offline,
                _ => continue,
            };
            self.add(effect, log_dir.path().join(kind.file_name()));
        }
    }

    /// Only the directory ids that a KRaft broker registers, from 3.7, tell a new volume from a wiped one.
    fn empty_volumes(&mut self, node: &NodeFacts) {
        let dirs = &node.given.dirs;
        let metas = || dirs.iter().filter_map(|dir| dir.meta());
        if metas().all(|meta| meta.directory_id.is_some()) {
            return;
        }
        let given = node.given.unchecked().filter(|it| it.reason == Reason::EmptyVolume).map(|it| &it.path);
        let configured =
            dirs.iter().filter(|dir| dir.identity.is_none() && dir.partition_dirs.is_empty()).map(|dir| &dir.path);
        given.chain(configured).for_each(|path| self.add(Effect::Unknown, path));
    }

    fn absent(&mut self, node: &NodeFacts) {
        for absent in node.absent.iter().filter(|_| !node.is_narrowed) {
            // The broker fails to create the directory. A link may lead somewhere on the broker's own machine.
            let Some(entry) = &absent.in_the_way else { continue };
            let effect = if entry.kind == Kind::Other && entry.is_link { Effect::Unknown } else { Effect::Offline };
            self.add(effect, node.log_dirs[absent.log_dir].path().join(&entry.name));
        }
    }

    fn log_dir(&mut self, log_dir: &LogDirFacts) {
        let (scan, path) = (&log_dir.scan, |name| move || log_dir.path().join(name));
        self.unknown_if(scan.clean_shutdown_file.failure().is_some(), path(names::CLEAN_SHUTDOWN_FILE));
        self.unknown_if(!scan.unfinished_repair.is_absent(), path(names::UNFINISHED_REPAIR));
        // Only a controller reads it.
        self.unknown_if(!matches!(scan.bootstrap, Stored::Absent | Stored::Read(None)), path(names::BOOTSTRAP));
        if scan.dir.is_complete && !log_dir.is_for_metadata_only {
            for entry in scan.dir.others.iter().filter(|entry| entry.kind == Kind::Directory) {
                if entry.name != names::REMOTE_INDEX_CACHE || !self.profile.ignores_remote_index_cache {
                    self.add(Effect::Exits, log_dir.path().join(&entry.name));
                }
            }
        }
    }

    fn quorum(&mut self, log: &PartitionFacts, quorum: &Quorum, is_sole_voter: bool) {
        let before = self.found.len();
        let throws = quorum.contradiction.as_ref().map(|contradiction| {
            if contradiction.stops_brokers || is_sole_voter { Effect::Exits } else { Effect::Unknown }
        });
        // Only the newest snapshot is loaded.
        if let Some((id, file)) = log.scan.metadata_snapshots.last() {
            let effect = match file {
                Stored::Read(None) => None,
                _ if !self.profile.verifies_metadata_snapshots => Some(Effect::Unknown),
                Stored::Read(Some(fault)) if fault.effect == metadata_snapshot::Effect::Throws => Some(Effect::Exits),
                Stored::Read(Some(fault)) if fault.effect == metadata_snapshot::Effect::StopsQuietly => throws,
                _ => Some(Effect::Unknown),
            };
            effect.into_iter().for_each(|effect| self.add(effect, log.scan.partition_dir.metadata_snapshot_path(*id)));
        }
        if quorum.lacks_snapshot && self.profile.needs_metadata_snapshot {
            self.add(Effect::Exits, log.path());
        } else if let Some(effect) = throws.filter(|_| self.found.len() == before && !log.is_one_file()) {
            self.add(effect, log.path());
        }
        match &log.scan.quorum_state {
            Stored::Unreadable(_) => self.add(Effect::Unknown, log.path().join(names::QUORUM_STATE)),
            Stored::Read(Err(rejection))
                if rejection.exception == Exception::Io && self.profile.clears_quorum_state => {}
            Stored::Read(Err(_)) => self.add(Effect::Exits, log.path().join(names::QUORUM_STATE)),
            _ => {}
        }
        quorum.misnamed_snapshots.iter().for_each(|path| self.add(Effect::Exits, path));
    }
}
