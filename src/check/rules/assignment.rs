//! Partition directories compared with the metadata: topic ids, strays, and partitions that are absent or here twice.

use std::collections::HashSet;

use super::directories;
use crate::check::context::{NodeContext, RuleContext};
use crate::facts::{Fact, Unknown};
use crate::finding::{Code, Consequence, Finding, Fix, Remedy, Severity, SmallFile};
use crate::format::Offset;
use crate::format::identity::encode_topic_id;
use crate::format::names::{self, CheckpointKind};
use crate::format::uuid::Uuid;
use crate::scan::stored::Stored;
use crate::store::Kind;
use crate::sys::path::Shown;
use crate::words::{self, counted};

pub fn check_topic_id(context: &mut RuleContext) {
    let facts = context.facts;
    let (name, assignment) = (facts.name(), facts.assignment.known());
    let path = || facts.path().join(names::PARTITION_METADATA);
    let true_id =
        if name.is_metadata_log() { Some(Uuid::METADATA_TOPIC) } else { assignment.and_then(|it| it.topic_id) };
    let rewrite = |finding: Finding| match true_id {
        Some(id) => finding.fix(Fix::Write(SmallFile::TopicId, encode_topic_id(id))),
        None => finding.remedy(Remedy::CopyTopicId),
    };
    let stray = context.load.stray.map(Consequence::from);
    let finding = match (&facts.scan.topic_id, true_id) {
        (Stored::Unreadable(failure), _) => Finding::unreadable(path(), failure),
        (Stored::Read(Err(rejection)), _) => {
            rewrite(Finding::new(Code::TopicIdMalformed, path(), format!("The broker cannot read it: {rejection}.")))
        }
        (Stored::Read(Ok(id)), Some(true_id)) if name.is_metadata_log() && *id != true_id => {
            let message = format!("It names topic id {id}, which is not the metadata log's.");
            rewrite(Finding::new(Code::TopicIdWrong, path(), message))
        }
        _ if !name.is_checkpointed() || facts.is_one_file() => return,
        // A new partition gets the file just before its first record.
        (Stored::Absent, _) if facts.scan.size_bytes() == 0 && facts.scan.first_offset() <= Some(Offset::ZERO) => {
            return;
        }
        // Under ZooKeeper, a partition gets the file only once the controller gives it an id.
        (Stored::Absent, _) if !context.is_kraft() => return,
        (Stored::Absent, _) if true_id.is_some() || facts.assignment_at_start.known().is_none() => {
            let consequence = stray.unwrap_or(Consequence::TopicIdWritten);
            rewrite(Finding::new(Code::TopicIdWrong, path(), "It is missing.").next_start(consequence))
        }
        _ if assignment.is_some_and(|it| it.topic_was_deleted) => return,
        (Stored::Read(Ok(id)), Some(true_id)) if *id != true_id => {
            let message = format!("It names topic id {id}, but the cluster's {} has {true_id}.", name.partition.topic);

            let finding = Finding::new(Code::TopicIdWrong, path(), message);
            match facts.assignment_at_start {
                // The topic may have been created again, in records that this node's copy has lost.
                Fact::Unknown(Unknown::MetadataBehind) => finding.depending_on_voters(),
                _ => finding.next_start(stray.unwrap_or(Consequence::NotServed)).remedy(Remedy::WriteTopicId(true_id)),
            }
        }

        _ => return,
    };
    context.report(finding.related([facts.path().to_owned()]));
}

pub fn check_node(context: &mut NodeContext) {
    let node = context.node;
    for [other, path] in context.forecast.repeated.iter().map(|pair| pair.map(|number| node.partitions[number].path()))
    {
        let finding = Finding::new(Code::PartitionRepeated, path, format!("{} is the same partition.", other.shown()));
        let remedy = Remedy::ComparePartitions([other.to_owned(), path.to_owned()]);
        context.report(finding.related([other.to_owned()]).remedy(remedy).in_partition(path));
    }
    for pair in &context.forecast.rival_topic_ids {
        let [usual, rarer] = pair.map(|number| node.partitions[number].path().join(names::PARTITION_METADATA));
        let message = format!(
            "It names another topic id than {}. The broker does not serve a partition whose id is not the one in ZooKeeper.",
            usual.shown()
        );
        // It may be a harmless leftover of an earlier topic of that name.
        let finding = Finding::new(Code::TopicIdWrong, rarer, message).severity_of(Severity::Warning);
        context.report(finding.related([usual]).in_partition(node.partitions[pair[1]].path()));
    }
    if !node.is_narrowed {
        check_absent(context);
    }
}

fn check_absent(context: &mut NodeContext) {
    // Those have a finding of their own, which says how to get the records back.
    let renamed: HashSet<_> = directories::only_copies(context.node).map(|facts| &facts.name().partition).collect();
    for (number, log_dir) in context.node.log_dirs.iter().enumerate() {
        let kinds = [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark];
        let checkpoints = || kinds.map(|kind| log_dir.path().join(kind.file_name()));
        if let Some(listed) = log_dir.emptied_of {
            let message = format!(
                "Its checkpoints list {} with records, but it has no partition directory at all.",
                counted(listed, "partition")
            );
            let finding = Finding::new(Code::SpoiledByGit, log_dir.path(), message);
            context.report(finding.related(checkpoints()).next_start(Consequence::StartsEmpty));
            continue;
        }
        let absent_here = || context.node.absent.iter().filter(|absent| absent.log_dir == number);
        let wiped: Vec<_> = absent_here().filter(|absent| absent.was_wiped).map(|absent| &absent.name).collect();
        if !wiped.is_empty() {
            let message = format!(
                "It has no partition and no checkpoint, but the metadata has {} on this broker: {}. Is the right volume mounted?",
                counted(wiped.len(), "more partition"),
                words::some_of(&wiped)
            );
            context.report(
                Finding::new(Code::PartitionMissing, log_dir.path(), message).next_start(Consequence::StartsEmpty),
            );
        }
        for absent in absent_here().filter(|absent| !renamed.contains(&absent.name)) {
            let missing = |message: &str| {
                Finding::new(Code::PartitionMissing, log_dir.path().join(absent.name.to_string()), message)
            };
            let finding = match (&absent.in_the_way, absent.past_end) {
                (Some(entry), _) if entry.kind == Kind::Other && entry.is_link => {
                    missing("It is a link to nowhere. Is the volume mounted?")
                }
                (Some(_), _) => missing("This broker is a replica of it, but this is no directory."),
                (None, Some(end)) => missing(&format!(
                    "This broker is a replica of it, and the checkpoints show that it reached offset {end}. {}",
                    absent.replicas.sentence()
                ))
                .next_start(Consequence::StartsEmpty),
                (None, None) => continue,
            };
            context.report(finding.related(checkpoints()));
        }
    }
}
