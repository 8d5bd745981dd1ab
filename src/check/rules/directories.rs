//! What the start does to `-delete`, `-stray` and `-future` directories, and partitions that were moved by hand.

use std::collections::HashSet;

use super::metadata::contents;
use crate::check::context::NodeContext;
use crate::facts::metadata_at_start::Standing;
use crate::facts::node::NodeFacts;
use crate::facts::partition::{PartitionFacts, Shutdown};
use crate::finding::{Code, Consequence, Finding, Remedy};
use crate::format::names::{CheckpointKind, PartitionDirKind, TopicPartition};
use crate::scan::given::LogDir;
use crate::sys::path::Shown;
use crate::words::counted;

type Names<'a> = HashSet<&'a TopicPartition>;

pub fn check(context: &mut NodeContext) {
    let node = context.node;
    let live = node.given.partition_dirs().filter(|at| at.name.kind == PartitionDirKind::Live);
    let live: Names = live.filter(|at| at.name.is_checkpointed()).map(|at| &at.name.partition).collect();
    let only_copies: HashSet<_> = only_copies(node).map(PartitionFacts::path).collect();
    for (number, facts) in node.partitions.iter().enumerate().filter(|(_, facts)| facts.log_dir.dir.is_complete) {
        let finding = match facts.name().kind {
            PartitionDirKind::Live => moved(context, facts),
            PartitionDirKind::Delete => Some(deleted(node, facts, only_copies.contains(facts.path()))),
            PartitionDirKind::Stray => Some(stray(context, facts, &live, only_copies.contains(facts.path()))),
            PartitionDirKind::Future => Some(future(context, number)),
        };
        finding.into_iter().for_each(|finding| context.report(finding.in_partition(facts.path())));
    }
}

/// The `-delete` and `-stray` directories whose very log the metadata assigns to the broker, which has no other of it.
pub(super) fn only_copies(node: &NodeFacts) -> impl Iterator<Item = &PartitionFacts> {
    let absent: Names = node.absent_at_start.iter().map(|absent| &absent.name).collect();
    node.partitions.iter().filter(move |facts| {
        !facts.is_in_use()
            && absent.contains(&facts.name().partition)
            && facts.assignment_at_start.known().is_some_and(|it| it.is_replica && !it.has_other_topics_id)
            && node.metadata_at_start.standing_of_partitions == Standing::Final
            && facts.scan.size_bytes() > 0
    })
}

fn deleted(node: &NodeFacts, facts: &PartitionFacts, is_only_copy: bool) -> Finding {
    let contents = contents([facts].into_iter());
    if is_only_copy {
        let message = format!("It has {contents}, and the metadata still assigns its partition to this broker.");
        return Finding::new(Code::PartitionRenamed, facts.path(), message)
            .next_start(Consequence::WantedDirectoryDeleted)
            .remedy(rename_back(facts));
    }
    let remedy = undelete(node, facts);
    let advice = if remedy == Remedy::Usual { " To keep them, copy it elsewhere before the start." } else { "" };
    let message = format!("It awaits deletion, with {contents}.{advice}");
    Finding::new(Code::Leftover, facts.path(), message).next_start(Consequence::DirectoryDeleted).remedy(remedy)
}

fn rename_back(facts: &PartitionFacts) -> Remedy {
    Remedy::RescueOrRenameBack(facts.path().with_file_name(facts.name().partition.to_string()))
}

/// The records of a topic that is still there have only moved to another broker or log directory.
fn undelete(node: &NodeFacts, facts: &PartitionFacts) -> Remedy {
    let assignment = facts.assignment_at_start.known().filter(|it| !it.has_known_id);
    match assignment.filter(|_| node.next_start.is_kraft() && facts.scan.size_bytes() > 0) {
        Some(it) => Remedy::Undelete { topic: facts.name().partition.topic.clone(), is_name_taken: it.exists },
        None => Remedy::Usual,
    }
}

fn stray(context: &NodeContext, facts: &PartitionFacts, live: &Names, is_only_copy: bool) -> Finding {
    let (contents, path) = (contents([facts].into_iter()), facts.path());
    // A snapshot keeps no trace of a deleted topic.
    let replay = context.node.metadata.replay.as_ref();
    let has_all_history = replay.is_some_and(|replay| replay.starts_at_zero()) || live.is_empty();
    let unexplained = |reason: &str| {
        Finding::new(Code::PartitionRenamed, path, format!("No client can read its {contents}. {reason}"))
    };
    let finding = match facts.assignment_at_start.known().filter(|_| facts.scan.size_bytes() > 0) {
        _ if is_only_copy => unexplained("The metadata still assigns it to this broker.").remedy(rename_back(facts)),
        Some(it) if facts.scan.topic_id.is_absent() && it.exists && live.contains(&facts.name().partition) => {
            unexplained("It has no partition.metadata, so the broker started the partition again, empty.")
                .remedy(undelete(context.node, facts))
        }
        Some(it)
            if facts.scan.known_topic_id().is_some()
                && !it.has_known_id
                && !it.topic_was_deleted
                && has_all_history =>
        {
            unexplained("The metadata has no trace of its topic id, not even a deletion. Was it formatted anew?")
                .remedy(Remedy::RescueOrMoveOut)
        }
        _ => Finding::new(Code::Leftover, path, format!("It has {contents}, and stays until someone removes it."))
            .remedy(undelete(context.node, facts)),
    };
    match context.forecast.effect_of(path) {
        Some(_) => Finding::new(Code::ForeignDirectory, path, "Kafka knows the suffix -stray only from 3.6.1.")
            .remedy(Remedy::MoveOut(path.to_owned())),
        None => finding.next_start(Consequence::DirectoryUnused),
    }
}

fn future(context: &NodeContext, number: usize) -> Finding {
    let (node, facts) = (context.node, &context.node.partitions[number]);
    let contents = contents([facts].into_iter());
    let leftover = |what: &str| Finding::new(Code::Leftover, facts.path(), format!("It has {contents}, from {what}."));
    let Some(promotion) = context.forecast.promotions.iter().find(|promotion| promotion.future == number) else {
        let stray = context.forecast.loads[number].stray.map(Consequence::from);
        return leftover("an unfinished move between log directories")
            .next_start(stray.unwrap_or(Consequence::DirectoryUnused));
    };
    let discarded_records = promotion.discarded_records;
    let Some(current) = promotion.current.filter(|_| discarded_records > 0) else {
        return leftover("a move between log directories")
            .next_start(Consequence::FutureReplacesLog { discarded_records });
    };
    let message = format!(
        "The metadata assigns the partition to this log directory, but this copy ends at offset {}. {} has {} more.",
        context.forecast.loads[number].log_end_offset,
        node.partitions[current].path().shown(),
        counted(discarded_records, "record")
    );
    let consequence = match context.forecast.loads[current].is_refetched {
        true => Consequence::Refetched { records: discarded_records },
        false => Consequence::FutureReplacesLog { discarded_records },
    };
    Finding::new(Code::FutureLogBehind, facts.path(), message)
        .related([node.partitions[current].path().to_owned()])
        .next_start(consequence)
        .remedy(Remedy::MoveOut(facts.path().to_owned()))
}

/// A clean shutdown lists each partition in the checkpoints of its own log directory, and of no other.
fn moved(context: &NodeContext, facts: &PartitionFacts) -> Option<Finding> {
    let kind = CheckpointKind::RecoveryPoint;
    if facts.entry(kind).is_some() || facts.shutdown == Shutdown::Unclean {
        return None;
    }
    let has_copy = |dir: &LogDir| {
        dir.partition_dirs.iter().any(|at| at.name.partition == facts.name().partition && at.name.is_checkpointed())
    };
    let mut log_dirs = context.node.log_dirs.iter().map(|log_dir| &log_dir.scan);
    let former = log_dirs.find(|log_dir| log_dir.stored(kind, facts.name()).is_some() && !has_copy(&log_dir.dir))?;
    let message = format!(
        "The checkpoints of {} list it, and those of its own log directory do not. Was it moved by hand?",
        former.dir.path.shown()
    );
    // Without metadata, the log start's own rule takes the missing entry for a crash's, which a leader corrects.
    let revived = facts.log_start.offset.zip(former.stored(CheckpointKind::LogStart, facts.name()));
    let revived = revived.filter(|(loaded, former)| loaded < former && facts.replicas.known().is_none());
    let consequence = match revived {
        Some((loaded, former)) => Consequence::DeletedRecordsReturn(Some(loaded..former)),
        None => Consequence::CheckpointsLeftBehind,
    };
    let finding = Finding::new(Code::PartitionMoved, facts.path(), message).next_start(consequence);
    let former_path = former.dir.path.join(facts.name().partition.to_string());
    Some(finding.related([former.dir.path.join(kind.file_name())]).remedy(Remedy::RenameBack(former_path)))
}
