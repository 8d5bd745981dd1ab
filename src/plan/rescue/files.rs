//! The changes on one node's disks.
//!
//! Only the lock keeps a controller from starting halfway. So no old metadata goes before every node has the snapshot,
//! and Kafka itself discards a log that is behind its newest snapshot.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::configs::is_tiered;
use super::given::{DirRef, GivenNode};
use super::ids;
use super::need::Cluster;
use super::partitions::Placement;
use super::quorum::{Quorum, Voters};
use super::snapshot::Snapshot;
use super::values::CLEANUP_POLICY;
use crate::error::{At, Error, Result};
use crate::facts::inventory::{listed_dirs, metadata_dir};
use crate::facts::log_dir::LogDirFacts;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::format::identity::{MetaProperties, encode_topic_id};
use crate::format::names::{self, CheckpointKind, FileName, PartitionDirKind, TopicPartition};
use crate::format::quorum_state::QuorumState;
use crate::format::uuid::Uuid;
use crate::plan::action::{Action, Step};
use crate::plan::actions::clean_shutdown;
use crate::scan::given::LogDir;
use crate::store::content::{Content, Piece};
use crate::store::edit::{Edit, Stage};
use crate::store::{Kind, Store};
use crate::sys::path::Shown;
use crate::words::counted;

pub struct Changes<'a> {
    pub store: &'a Store,
    pub cluster: &'a Cluster<'a>,
    pub quorum: &'a Quorum,
    pub snapshot: &'a Snapshot,
}

/// Each with the directory or the file that it changes.
type Actions = Vec<(PathBuf, Action)>;

impl Changes<'_> {
    /// Of the nodes on this machine. The metadata logs come first.
    pub fn actions(&self) -> Result<Actions> {
        let placements = self.cluster.placements.iter();
        let served: HashMap<_, _> = placements.flat_map(|it| it.dirs.iter().map(move |at| (*at, it))).collect();
        let (mut of_metadata, mut others) = (Actions::new(), Actions::new());
        for (number, node) in self.cluster.nodes.iter().enumerate() {
            let Some(facts) = node.local else { continue };
            let home =
                metadata_dir(facts).ok_or_else(|| Error::at(node.path, "add --config with the node's settings"))?;
            if let Some(log) =
                facts.given.dirs.iter().filter(|dir| dir.path != home.path()).find_map(LogDir::metadata_log)
            {
                let cause = format!(
                    "the node keeps its metadata in {}. Move this out, and give it with --metadata",
                    home.path().shown()
                );
                return Err(Error::at(&log.path, cause));
            }
            of_metadata.push(self.replace_metadata_log(home.path())?);
            others.extend(facts.log_dirs.iter().filter_map(|log_dir| self.identify(node, log_dir, home)));
            others.extend(self.move_dirs(number, facts, &served));
        }
        Ok(of_metadata.into_iter().chain(others).collect())
    }

    fn replace_metadata_log(&self, log_dir: &Path) -> Result<(PathBuf, Action)> {
        let (path, Snapshot { id, bytes, .. }) = (log_dir.join(format!("{}-0", names::METADATA_TOPIC)), self.snapshot);
        let (mut action, exists) = (Action::default(), self.store.exists(&path));
        let old = if exists { self.store.list(&path).at(&path)? } else { Vec::new() };
        if !exists {
            action.add(Stage::Prepare, Edit::CreateDirectory(path.clone()));
        }
        action.write(path.join(id.file_name()), Content::from_iter([Piece::Bytes(bytes.clone())]));
        let static_voters = if let Voters::Static(ids) = &self.quorum.voters { Some(&ids[..]) } else { None };
        let state = QuorumState::unattached(id.epoch, static_voters).encode();
        action.write_in(Stage::Checkpoints, path.join(names::QUORUM_STATE), state);
        action.write_in(
            Stage::Checkpoints,
            path.join(names::PARTITION_METADATA),
            encode_topic_id(Uuid::METADATA_TOPIC),
        );
        let is_replaced =
            |name: FileName| ![FileName::Foreign, FileName::QuorumState, FileName::PartitionMetadata].contains(&name);
        let old =
            old.iter().filter(|it| it.kind == Kind::File && is_replaced(FileName::parse(&it.name.to_string_lossy())));
        let removed = old.map(|entry| action.add(Stage::Finish, Edit::Remove(path.join(&entry.name)))).count();
        let description = match removed {
            0 => format!("Write the snapshot {}.", id.file_name()),
            _ => format!(
                "Write the snapshot {}, and move {} into the journal.",
                id.file_name(),
                counted(removed, "old file")
            ),
        };
        action.say(Step::safe(&path, description));
        Ok((path, action))
    }

    /// A file that cannot be read may belong to another node, so it stays as it is.
    fn identify(&self, node: &GivenNode, log_dir: &LogDirFacts, home: &LogDirFacts) -> Option<(PathBuf, Action)> {
        let (dir, cluster_id) = (&log_dir.scan.dir, &self.quorum.cluster_id);
        let old = dir.identity.as_ref().map(|parsed| parsed.as_ref()).transpose().ok()?;
        let is_home = log_dir.path() == home.path();
        let needs_directory_id = is_home && matches!(self.quorum.voters, Voters::Dynamic(_));
        let is_right = old.is_some_and(|old| {
            old.cluster_id.as_ref() == Some(cluster_id)
                && (old.is_kraft() || !node.inventory.ran_under_zookeeper)
                && (old.directory_id.is_some() || !needs_directory_id)
        });
        if is_right || old.and_then(|old| old.node_id).is_some_and(|id| id != node.id) {
            return None;
        }
        let new_id = || match is_home {
            true => self.quorum.metadata_directory_id(node),
            false => self.quorum.new_directory_id(node.id, &dir.place.to_string_lossy()),
        };
        let directory_id = old.and_then(|old| old.directory_id).unwrap_or_else(new_id);
        let path = dir.path.join(names::META_PROPERTIES);
        let description = format!("Write it for KRaft node {} of cluster {cluster_id}.", node.id);
        let mut action = Action::of(Step::safe(&path, description));
        let (cluster_id, node_id) = (Some(cluster_id.to_owned()), Some(node.id));
        let meta = MetaProperties { version: 1, cluster_id, node_id, directory_id: Some(directory_id) };
        action.write_in(Stage::Checkpoints, &path, meta.encode());
        Some((path, action))
    }

    /// Names are freed before they are taken.
    fn move_dirs(&self, node: usize, facts: &NodeFacts, served: &HashMap<DirRef, &Placement>) -> Actions {
        let dirs = listed_dirs(facts).into_iter().enumerate();
        let dirs =
            Vec::from_iter(dirs.map(|(dir, facts)| (DirRef { node, dir }, facts, served.get(&DirRef { node, dir }))));
        let stays = |facts: &PartitionFacts| facts.name().kind == PartitionDirKind::Live;
        let staying: HashSet<_> = (dirs.iter().filter(|(_, facts, placement)| placement.is_some() && stays(facts)))
            .map(|(_, facts, _)| (&facts.name().partition, facts.scan.known_topic_id()))
            .collect();
        let is_being_moved = |facts: &PartitionFacts| {
            facts.name().kind == PartitionDirKind::Future
                && staying.contains(&(&facts.name().partition, facts.scan.known_topic_id()))
        };
        let unserved = dirs.iter().filter(|(_, facts, it)| it.is_none() && facts.is_in_use() && !is_being_moved(facts));
        let mut actions = Actions::from_iter(unserved.map(|(_, facts, _)| self.set_aside(facts)));
        let mut reopened = HashSet::new();
        for (at, facts, placement) in dirs.iter().filter_map(|(at, facts, it)| Some((*at, *facts, *(*it)?))) {
            let log_dir = &facts.log_dir;
            if !facts.is_in_use() && log_dir.has_clean_shutdown_file() && reopened.insert(&log_dir.dir.path) {
                // The broker never closed the directory, so its indexes are as after a crash.
                let path = log_dir.dir.path.join(names::CLEAN_SHUTDOWN_FILE);
                actions.push((path.clone(), clean_shutdown::remove(&path)));
            }
            let action = self.put_in_service(at, facts, placement);
            actions.extend((!action.is_empty()).then(|| (facts.path().to_owned(), action)));
        }
        actions
    }

    /// Up to 3.6 the broker would delete it. Later ones rename it too, but `check` could no longer tell why.
    fn set_aside(&self, facts: &PartitionFacts) -> (PathBuf, Action) {
        let (from, name) = (facts.path().to_owned(), &facts.name().partition);
        let unique = ids::derived(&format!("{} at epoch {}", from.shown(), self.quorum.epoch));
        let to = from.with_file_name(names::stray_dir_name(name, unique));
        let description = format!(
            "Rename it to {}, since the new metadata does not assign it here.",
            to.file_name().unwrap_or_default().shown()
        );
        let mut action = Action::of(Step::safe(&from, description));
        action.add(Stage::Logs, Edit::Rename { from: from.clone(), to });
        if facts.name().kind == PartitionDirKind::Live {
            clear_entries(&mut action, facts, name);
        }
        (from, action)
    }

    fn put_in_service(&self, at: DirRef, facts: &PartitionFacts, placement: &Placement) -> Action {
        let (name, topic) = (&placement.name, &self.cluster.topics[placement.topic]);
        let (from, mut action) = (facts.path(), Action::default());
        let is_in_place = facts.name().kind == PartitionDirKind::Live && facts.name().partition == *name;
        let path = if is_in_place { from.to_owned() } else { from.with_file_name(name.to_string()) };
        if !is_in_place {
            action.add(Stage::Logs, Edit::Rename { from: from.to_owned(), to: path.clone() });
            // Whatever entries the name has now may be another directory's.
            clear_entries(&mut action, facts, name);
            let configs = topic.surviving.iter().map(|topic| &topic.configs);
            let mut configs = configs.chain([&self.snapshot.added_configs[placement.topic]]);
            let summary = &at.of(self.cluster.nodes).summary;
            let start = match configs.any(is_tiered) {
                true => facts.scan.epoch_entries().first().map(|entry| entry.start_offset),
                false => Some(summary.log_start_offset).filter(|start| *start > summary.offsets.start),
            };
            action.set_entry(facts.checkpoint_path(CheckpointKind::LogStart), name, start);
            let with_start = start.map_or(String::new(), |start| format!(", with log start offset {start}"));
            action.say(Step::safe(from, format!("Rename it to {name}{with_start}.")));
        }
        // Under the policy that stands in for the lost one, only this entry explains the gaps. It calls nothing clean.
        let has_lost_policy = self.snapshot.added_configs[placement.topic].contains_key(CLEANUP_POLICY);
        if has_lost_policy
            && facts.may_be_compacted
            && facts.entry(CheckpointKind::Cleaner).filter(|_| is_in_place).is_none()
        {
            action.set_entry(facts.checkpoint_path(CheckpointKind::Cleaner), name, facts.scan.first_offset());
        }
        if facts.scan.known_topic_id() != Some(topic.id) && facts.scan.topic_id.failure().is_none() {
            let file = path.join(names::PARTITION_METADATA);
            action.say(Step::safe(&file, format!("Write it, with topic id {}.", topic.id)));
            action.write(file, encode_topic_id(topic.id));
        }
        action
    }
}

fn clear_entries(action: &mut Action, facts: &PartitionFacts, name: &TopicPartition) {
    let has_entry =
        |kind: &&CheckpointKind| facts.log_dir.checkpoint(**kind).get().is_some_and(|it| it.entries.contains_key(name));
    CheckpointKind::ALL
        .iter()
        .filter(has_entry)
        .for_each(|kind| action.set_entry(facts.checkpoint_path(*kind), name, None));
}
