//! Folders against the cluster's metadata: topic ids, strays, and partitions that are absent or twice here.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{Examination, REISSUES_OFFSETS, unreadable};
use crate::check::catalogue::Code;
use crate::check::cluster::{Copies, assignment};
use crate::check::finding::{Effect, Finding, Fix};
use crate::check::forecast::load::Load;
use crate::check::subject::Subject;
use crate::check::survey::Survey;
use crate::disk::{Entry, Kind};
use crate::format::identity::encode_topic_id;
use crate::format::names::{self, CheckpointKind, FolderKind, FolderName, TopicPartition};
use crate::format::uuid::Uuid;
use crate::scan::directory::Directory;
use crate::scan::stored::Stored;
use crate::state::image::Image;
use crate::words::{self, shell_path};

/// Whether the broker will rename the folder to `-stray`. It goes by the topic id, not the name.
pub fn is_stray(subject: &Subject, image: &Image) -> bool {
    let id = match &subject.scan.topic_id {
        _ if !subject.name().is_checkpointed() => return false,
        Stored::Read(Ok(id)) => id,
        other => return other.is_absent(),
    };
    let partition = image.topics.get(id).and_then(|topic| topic.partitions.get(&subject.name().partition.partition));
    partition
        .is_none_or(|partition| subject.cluster.node_id.is_some_and(|node_id| !partition.replicas.contains(&node_id)))
}

/// Whether the folder passes for another topic's. The broker then keeps it, and refuses to serve it.
pub fn has_borrowed_id(subject: &Subject, image: &Image) -> bool {
    let ids = subject.scan.known_topic_id().zip(image.topic_id(&subject.name().partition.topic));
    ids.is_some_and(|(stored, true_id)| stored != true_id) && !is_stray(subject, image)
}

/// Whether the broker's settings name, or else it registered, a log directory that was not given.
pub fn missing_directories(survey: &Survey) -> bool {
    if survey.node.dirs.iter().any(|dir| !dir.is_whole) {
        return true;
    }
    if let Some((_, config)) = &survey.node.config {
        let named: HashSet<_> = config.log_dirs.iter().chain(&config.metadata_log_dir).map(Path::new).collect();
        return survey.node.dirs.len() < named.len();
    }
    let given: Vec<_> = survey.node.dirs.iter().map(|dir| dir.meta().and_then(|meta| meta.directory_id)).collect();
    let registered = survey.cluster.image().zip(survey.cluster.node_id).and_then(|(image, id)| image.brokers.get(&id));
    let unmatched =
        registered.map_or(0, |broker| broker.log_dirs.iter().filter(|id| !given.contains(&Some(**id))).count());
    // A directory whose id is lost or repeated may be one of them.
    let nameless = given.iter().enumerate().filter(|(at, id)| id.is_none() || given[..*at].contains(id)).count();
    unmatched > nameless
}

/// The partitions that `image` gives this node and that have no folder, each with its directory.
pub fn absent_partitions<'a>(survey: &'a Survey, image: &Image) -> Vec<(&'a Directory, TopicPartition)> {
    let live = survey.node.folders().filter(|folder| folder.name.kind == FolderKind::Live);
    let present: HashSet<_> =
        live.map(|folder| (folder.name.partition.topic.as_str(), folder.name.partition.partition)).collect();
    let (sees_all, mut absent) = (!missing_directories(survey), Vec::new());
    for topic in image.topics.values() {
        for (number, partition) in
            topic.partitions.iter().filter(|(number, _)| !present.contains(&(topic.name.as_str(), **number)))
        {
            let Some(rank) = partition.replicas.iter().position(|id| Some(*id) == survey.cluster.node_id) else {
                continue;
            };
            let name = TopicPartition { topic: topic.name.clone(), partition: *number };
            let lists_it = |directory: &&Directory| {
                directory
                    .checkpoint(CheckpointKind::RecoveryPoint)
                    .get()
                    .is_some_and(|file| file.entries.contains_key(&name))
            };
            let is_assigned = |directory: &&Directory| {
                directory.dir.meta().is_some_and(|meta| meta.directory_id.as_ref() == partition.directories.get(rank))
            };
            let home = survey
                .directories()
                .find(lists_it)
                .or(survey.directories().find(is_assigned))
                .or(survey.directories().next());
            absent.extend(home.filter(|_| sees_all).map(|home| (home, name)));
        }
    }
    absent
}

pub fn check_topic_id(exam: &mut Examination) {
    let subject = exam.subject;
    let (name, folder) = (subject.name(), &subject.scan.folder.path);
    let path = || folder.join(names::PARTITION_METADATA);
    let image = subject.cluster.replay.as_ref().filter(|replay| replay.is_complete).map(|replay| &replay.image);
    let assigned = image.filter(|_| name.is_checkpointed()).and_then(|image| assignment(image, &name.partition));
    let assigned =
        assigned.filter(|(_, partition)| subject.cluster.node_id.is_some_and(|id| partition.replicas.contains(&id)));
    let true_id = if name.is_metadata_log() { Some(Uuid::METADATA_TOPIC) } else { assigned.map(|(id, _)| id) };
    let rewrite = |finding: Finding| match true_id {
        Some(id) => finding.fix(Fix::Write(encode_topic_id(id))),
        None => finding.remedy("Copy the file from another partition of the same topic"),
    };
    let restarts_empty = "the folder is renamed to -stray, and the partition starts empty.";
    let finding = match (&subject.scan.topic_id, true_id) {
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
        _ if !name.is_checkpointed() || subject.scan.folder.only_file.is_some() => return,
        // A new partition gets the file just before its first record.
        (Stored::Absent, _) if subject.scan.size_bytes() == 0 && subject.scan.first_offset() <= Some(0) => return,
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
            let is_kept = image.is_some_and(|image| has_borrowed_id(&subject, image));
            finding.next_start(if is_kept { "the partition is not served." } else { restarts_empty }).remedy(remedy)
        }
        _ if image.is_some_and(|image| is_stray(&subject, image) && assignment(image, &name.partition).is_none()) => {
            let message = format!("The cluster's metadata has no partition {}.", name.partition);
            return exam.report(
                Finding::new(Code::PartitionUnknown, folder, message).next_start("the folder is renamed to -stray."),
            );
        }
        _ => return,
    };
    exam.report(finding.related([folder.clone()]));
}

pub fn check_node(survey: &Survey, loads: &[(Subject, Load)], findings: &mut Vec<Finding>) {
    let image = survey.cluster.replay.as_ref().filter(|replay| replay.is_complete).map(|replay| &replay.image);
    let mut seen = HashMap::new();
    for (subject, _) in
        loads.iter().filter(|(subject, _)| subject.is_in_use() && image.is_none_or(|image| !is_stray(subject, image)))
    {
        let path = &subject.scan.folder.path;
        let Some(other) = seen.insert(subject.name(), path).filter(|other| *other != path) else { continue };
        let remedy = format!(
            "`kafsck compare {} {}` shows the better one. Move the other out of its log directory",
            shell_path(other),
            shell_path(path)
        );
        let finding =
            Finding::new(Code::PartitionRepeated, path, format!("{} is the same partition.", other.display()));
        findings.push(Finding {
            folder: Some(path.clone()),
            ..finding.related([other.clone()]).effect(Effect::Exits).remedy(remedy)
        });
    }
    if !survey.is_narrowed {
        absent(survey, image, findings);
    }
}

/// The broker fails to create the folder. A link may lead somewhere on the broker's own machine.
fn in_the_way(directory: &Directory, entry: &Entry) -> Finding {
    let (message, effect) = match entry.kind {
        Kind::Other if entry.is_link => ("It is a link to nowhere. Is the volume mounted?", Effect::Unknown),
        _ => ("The metadata puts it on this broker, but this is no folder.", Effect::Offline),
    };
    Finding::new(Code::PartitionMissing, directory.dir.path.join(&entry.name), message).effect(effect)
}

/// A partition that was only just assigned has no folder either, so a checkpoint must show that it
/// held records.
fn absent(survey: &Survey, image: Option<&Image>, findings: &mut Vec<Finding>) {
    let kinds = [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark];
    let held = |directory: &Directory, name: &TopicPartition| {
        let folder = FolderName { partition: name.clone(), kind: FolderKind::Live };
        kinds.iter().filter_map(|kind| directory.stored(*kind, &folder)).max().filter(|end| *end > 0)
    };
    let absent = image.map_or(Vec::new(), |image| absent_partitions(survey, image));
    for directory in survey.directories().filter(|directory| directory.dir.is_whole) {
        let files = || kinds.map(|kind| directory.dir.path.join(kind.file_name()));
        let listed = directory
            .checkpoint(kinds[0])
            .get()
            .map_or(0, |file| file.entries.keys().filter(|name| held(directory, name).is_some()).count());
        if listed > 0 && directory.dir.folders.is_empty() && directory.has_marker() {
            let message = format!(
                "Its checkpoints list {} with records, but it has no partition folder at all.",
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
                survey.cluster.copies(name).sentence()
            );
            let finding = Finding::new(Code::PartitionMissing, directory.dir.path.join(name.to_string()), message);
            let harm = (survey.cluster.copies(name) == Copies::Sole).then_some(REISSUES_OFFSETS);
            findings.push(finding.related(files()).next_start("the partition is created empty.").harm(harm));
        }
    }
}
