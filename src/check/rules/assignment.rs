//! Directories against the cluster's metadata: topic ids, strays, and partitions that are absent or twice here.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{REISSUES_OFFSETS, RuleContext, unreadable};
use crate::check::catalogue::Code;
use crate::check::cluster::{Replicas, assignment};
use crate::check::finding::{Effect, Finding, Fix};
use crate::check::forecast::load::Load;
use crate::check::subject::PartitionFacts;
use crate::check::survey::NodeFacts;
use crate::format::Offset;
use crate::format::identity::encode_topic_id;
use crate::format::names::{self, CheckpointKind, PartitionDirKind, PartitionDirName, TopicPartition};
use crate::format::uuid::Uuid;
use crate::scan::directory::LogDirScan;
use crate::scan::stored::Stored;
use crate::state::image::Image;
use crate::store::{Entry, Kind};
use crate::words::{self, shell_path};

/// Whether the broker will rename the directory to `-stray`. It goes by the topic id, not the name.
pub fn is_stray(facts: &PartitionFacts, image: &Image) -> bool {
    let id = match &facts.scan.topic_id {
        _ if !facts.name().is_checkpointed() => return false,
        Stored::Read(Ok(id)) => id,
        other => return other.is_absent(),
    };
    let partition = image.topics.get(id).and_then(|topic| topic.partitions.get(&facts.name().partition.partition));
    partition
        .is_none_or(|partition| facts.cluster.node_id.is_some_and(|node_id| !partition.replicas.contains(&node_id)))
}

/// Whether the directory passes for another topic's. The broker then keeps it, and refuses to serve it.
pub fn has_borrowed_id(facts: &PartitionFacts, image: &Image) -> bool {
    let ids = facts.scan.known_topic_id().zip(image.topic_id(&facts.name().partition.topic));
    ids.is_some_and(|(stored, true_id)| stored != true_id) && !is_stray(facts, image)
}

/// Whether the broker's settings name, or else it registered, a log directory that was not given.
pub fn missing_directories(node_facts: &NodeFacts) -> bool {
    if node_facts.node.dirs.iter().any(|dir| !dir.is_complete) {
        return true;
    }
    if let Some((_, config)) = &node_facts.node.config {
        let named: HashSet<_> = config.log_dirs.iter().chain(&config.metadata_log_dir).map(Path::new).collect();
        return node_facts.node.dirs.len() < named.len();
    }
    let given: Vec<_> = node_facts.node.dirs.iter().map(|dir| dir.meta().and_then(|meta| meta.directory_id)).collect();
    let registered =
        node_facts.cluster.image().zip(node_facts.cluster.node_id).and_then(|(image, id)| image.brokers.get(&id));
    let unmatched =
        registered.map_or(0, |broker| broker.log_dirs.iter().filter(|id| !given.contains(&Some(**id))).count());
    // A directory whose id is lost or repeated may be one of them.
    let nameless = given.iter().enumerate().filter(|(at, id)| id.is_none() || given[..*at].contains(id)).count();
    unmatched > nameless
}

/// The partitions that `image` gives this node and that have no directory, each with its directory.
pub fn absent_partitions<'a>(node_facts: &'a NodeFacts, image: &Image) -> Vec<(&'a LogDirScan, TopicPartition)> {
    let live =
        node_facts.node.partition_dirs().filter(|partition_dir| partition_dir.name.kind == PartitionDirKind::Live);
    let present: HashSet<_> = live
        .map(|partition_dir| (partition_dir.name.partition.topic.as_str(), partition_dir.name.partition.partition))
        .collect();
    let (sees_all, mut absent) = (!missing_directories(node_facts), Vec::new());
    for topic in image.topics.values() {
        for (number, partition) in
            topic.partitions.iter().filter(|(number, _)| !present.contains(&(topic.name.as_str(), **number)))
        {
            let Some(rank) = partition.replicas.iter().position(|id| Some(*id) == node_facts.cluster.node_id) else {
                continue;
            };
            let name = TopicPartition { topic: topic.name.clone(), partition: *number };
            let lists_it = |directory: &&LogDirScan| {
                directory
                    .checkpoint(CheckpointKind::RecoveryPoint)
                    .get()
                    .is_some_and(|file| file.entries.contains_key(&name))
            };
            let is_assigned = |directory: &&LogDirScan| {
                directory.dir.meta().is_some_and(|meta| meta.directory_id.as_ref() == partition.directories.get(rank))
            };
            let home = node_facts
                .directories()
                .find(lists_it)
                .or(node_facts.directories().find(is_assigned))
                .or(node_facts.directories().next());
            absent.extend(home.filter(|_| sees_all).map(|home| (home, name)));
        }
    }
    absent
}

pub fn check_topic_id(context: &mut RuleContext) {
    let facts = context.facts;
    let (name, partition_dir) = (facts.name(), &facts.scan.partition_dir.path);
    let path = || partition_dir.join(names::PARTITION_METADATA);
    let image = facts.cluster.replay.as_ref().filter(|replay| replay.is_complete).map(|replay| &replay.image);
    let assigned = image.filter(|_| name.is_checkpointed()).and_then(|image| assignment(image, &name.partition));
    let assigned =
        assigned.filter(|(_, partition)| facts.cluster.node_id.is_some_and(|id| partition.replicas.contains(&id)));
    let true_id = if name.is_metadata_log() { Some(Uuid::METADATA_TOPIC) } else { assigned.map(|(id, _)| id) };
    let rewrite = |finding: Finding| match true_id {
        Some(id) => finding.fix(Fix::Write(encode_topic_id(id))),
        None => finding.remedy("Copy the file from another partition of the same topic"),
    };
    let restarts_empty = "the directory is renamed to -stray, and the partition starts empty.";
    let finding = match (&facts.scan.topic_id, true_id) {
        (Stored::Unreadable(failure), _) => unreadable(&path(), failure),
        (Stored::Read(Err(rejection)), _) => rewrite(
            Finding::new(Code::TopicIdMalformed, path(), format!("The broker cannot read it: {rejection}."))
                .effect(rejection.exception),
        ),
        (Stored::Read(Ok(id)), Some(true_id)) if name.is_metadata_log() && *id != true_id => rewrite(
            Finding::new(
                Code::TopicIdWrong,
                path(),
                format!("It names topic id {id}, which is not the metadata log's."),
            )
            .effect(Effect::Exits),
        ),
        _ if !name.is_checkpointed() || facts.scan.partition_dir.only_file.is_some() => return,
        // A new partition gets the file just before its first record.
        (Stored::Absent, _) if facts.scan.size_bytes() == 0 && facts.scan.first_offset() <= Some(Offset::ZERO) => {
            return;
        }
        (Stored::Absent, Some(_)) => {
            rewrite(Finding::new(Code::TopicIdWrong, path(), "It is missing.").next_start(restarts_empty))
        }
        (Stored::Read(Ok(id)), _) if image.is_some_and(|image| image.removed_topics.contains(id)) => return,
        (Stored::Read(Ok(id)), Some(true_id)) if *id != true_id => {
            let remedy = format!(
                "If these records do belong to today's topic: `printf 'version: 0\\ntopic_id: {true_id}' > {}`",
                shell_path(&path())
            );
            let finding = Finding::new(
                Code::TopicIdWrong,
                path(),
                format!("It names topic id {id}, but the cluster's {} has {true_id}.", name.partition.topic),
            );
            let is_kept = image.is_some_and(|image| has_borrowed_id(&facts, image));
            finding.next_start(if is_kept { "the partition is not served." } else { restarts_empty }).remedy(remedy)
        }
        _ if image.is_some_and(|image| is_stray(&facts, image) && assignment(image, &name.partition).is_none()) => {
            let message = format!("The cluster's metadata has no partition {}.", name.partition);
            return context.report(
                Finding::new(Code::PartitionUnknown, partition_dir, message)
                    .next_start("the directory is renamed to -stray."),
            );
        }
        _ => return,
    };
    context.report(finding.related([partition_dir.clone()]));
}

pub fn check_node(node_facts: &NodeFacts, loads: &[(PartitionFacts, Load)], findings: &mut Vec<Finding>) {
    let image = node_facts.cluster.replay.as_ref().filter(|replay| replay.is_complete).map(|replay| &replay.image);
    let mut seen = HashMap::new();
    for (facts, _) in
        loads.iter().filter(|(facts, _)| facts.is_in_use() && image.is_none_or(|image| !is_stray(facts, image)))
    {
        let path = &facts.scan.partition_dir.path;
        let Some(other) = seen.insert(facts.name(), path).filter(|other| *other != path) else { continue };
        let remedy = format!(
            "`kafsck compare {} {}` shows the better one. Move the other out of its log directory",
            shell_path(other),
            shell_path(path)
        );
        let finding =
            Finding::new(Code::PartitionRepeated, path, format!("{} is the same partition.", other.display()));
        findings.push(Finding {
            partition_dir: Some(path.clone()),
            ..finding.related([other.clone()]).effect(Effect::Exits).remedy(remedy)
        });
    }
    if !node_facts.is_narrowed {
        absent(node_facts, image, findings);
    }
}

/// The broker fails to create the directory. A link may lead somewhere on the broker's own machine.
fn in_the_way(directory: &LogDirScan, entry: &Entry) -> Finding {
    let (message, effect) = match entry.kind {
        Kind::Other if entry.is_link => ("It is a link to nowhere. Is the volume mounted?", Effect::Unknown),
        _ => ("The metadata puts it on this broker, but this is no directory.", Effect::Offline),
    };
    Finding::new(Code::PartitionMissing, directory.dir.path.join(&entry.name), message).effect(effect)
}

/// A partition that was only just assigned has no directory either, so a checkpoint must show that it
/// held records.
fn absent(node_facts: &NodeFacts, image: Option<&Image>, findings: &mut Vec<Finding>) {
    let kinds = [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark];
    let held = |directory: &LogDirScan, name: &TopicPartition| {
        let partition_dir = PartitionDirName { partition: name.clone(), kind: PartitionDirKind::Live };
        kinds.iter().filter_map(|kind| directory.stored(*kind, &partition_dir)).max().filter(|end| *end > Offset::ZERO)
    };
    let absent = image.map_or(Vec::new(), |image| absent_partitions(node_facts, image));
    for directory in node_facts.directories().filter(|directory| directory.dir.is_complete) {
        let files = || kinds.map(|kind| directory.dir.path.join(kind.file_name()));
        let listed = directory
            .checkpoint(kinds[0])
            .get()
            .map_or(0, |file| file.entries.keys().filter(|name| held(directory, name).is_some()).count());
        if listed > 0 && directory.dir.partition_dirs.is_empty() && directory.has_clean_shutdown_file() {
            let message = format!(
                "Its checkpoints list {} with records, but it has no partition directory at all.",
                words::counted(listed, "partition")
            );
            findings.push(
                Finding::new(Code::SpoiledByGit, &directory.dir.path, message)
                    .related(files())
                    .next_start("they start empty."),
            );
            continue;
        }
        for (_, name) in absent.iter().filter(|(home, _)| home.dir.path == directory.dir.path) {
            if let Some(entry) = directory.dir.others.iter().find(|entry| entry.name == *name.to_string()) {
                findings.push(in_the_way(directory, entry).related(files()));
                continue;
            }
            let Some(end) = held(directory, name) else { continue };
            let message = format!(
                "The metadata puts it on this broker, and the checkpoints show that it reached offset {end}. {}",
                node_facts.cluster.replicas(name).sentence()
            );
            let finding = Finding::new(Code::PartitionMissing, directory.dir.path.join(name.to_string()), message);
            let harm = (node_facts.cluster.replicas(name) == Replicas::Sole).then_some(REISSUES_OFFSETS);
            findings.push(finding.related(files()).next_start("the partition is created empty.").harm(harm));
        }
    }
}
