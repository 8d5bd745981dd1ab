//! Metadata that lacks what the logs have: topics, leader epochs and producer ids. How grave that is depends on
//! whether the node gets better metadata from the voters.

use std::path::Path;

use crate::check::context::NodeContext;
use crate::facts::metadata_at_start::Standing;
use crate::facts::partition::PartitionFacts;
use crate::facts::release::{SMALLEST_SEGMENT_BYTES, Unsupported};
use crate::finding::{Code, Consequence, Finding, Remedy, Severity};
use crate::format::release::Mode;
use crate::words::{self, counted};

pub fn check(context: &mut NodeContext) {
    unsupported(context);
    if let Some(voters) = context.node.metadata.voters_without_vote() {
        return context.report(quorum_lost(context.node.given.metadata_path(), voters));
    }
    if context.node.metadata_at_start.is_empty {
        return empty(context);
    }
    unknown_partitions(context);
    epochs(context);
    producer_ids(context);
}

pub fn quorum_lost(path: &Path, without_vote: &[i32]) -> Finding {
    let message = format!(
        "The quorum has no majority. These voters no longer have the directory ids that it knows: {}.",
        words::some_of(without_vote)
    );
    Finding::new(Code::QuorumLost, path, message).remedy(Remedy::RestoreMetadata)
}

fn unsupported(context: &mut NodeContext) {
    let Some((path, unsupported)) = &context.node.unsupported else { return };
    let kafka = context.node.next_start.releases;
    let message = match unsupported {
        Unsupported::Mode(Mode::Kraft) => format!("Kafka {kafka} has no KRaft mode."),
        Unsupported::Mode(Mode::Migrating) => format!("Kafka {kafka} cannot migrate from ZooKeeper. 3.4 to 3.9 can."),
        Unsupported::Mode(Mode::ZooKeeper) => format!("Kafka {kafka} has no ZooKeeper mode. 3.9 is the last that has."),
        Unsupported::NewerMetadata(level) => {
            format!("Its metadata.version is {level}, which Kafka {kafka} does not know.")
        }
        Unsupported::OlderMetadata => format!("Its metadata.version is older than 3.3, which Kafka {kafka} refuses."),
        Unsupported::SmallSegments(topics) => format!(
            "Kafka {kafka} refuses a segment.bytes below {}, which is set on {}. Raise it before the upgrade.",
            words::grouped(SMALLEST_SEGMENT_BYTES),
            words::some_of(topics)
        ),
    };
    context.report(Finding::new(Code::ReleaseUnsupported, path, message));
}

fn empty(context: &mut NodeContext) {
    let (node, at_start) = (context.node, &context.node.metadata_at_start);
    let partitions = || at_start.unknown_partitions.iter().map(|number| &node.partitions[*number]);
    let contents = match partitions().count() {
        0 => "a metadata log with topics".to_owned(),
        count => format!("{} with {}", counted(count, "partition"), contents(partitions())),
    };
    let (message, remedy) = match node.metadata.last_run.mode {
        Some(Mode::ZooKeeper) => (
            format!(
                "This broker last ran under ZooKeeper and was never migrated, but it is to start in KRaft mode. No KRaft \
                 metadata has its {contents}."
            ),
            Remedy::MigrateFirst,
        ),
        _ => (
            format!("{} has no topic, but this node has {contents}. Was it formatted anew?", subject(context)),
            Remedy::RestoreMetadata,
        ),
    };
    let first = at_start.unknown_partitions.iter().find_map(|number| context.forecast.loads[*number].stray);
    let finding = Finding::new(Code::MetadataEmpty, node.given.metadata_path(), message)
        .related(partitions().map(|facts| facts.path().to_owned()))
        .next_start(first.map_or(Consequence::MetadataForgotten, |stray| Consequence::AllBecomeStray {
            are_deleted: stray.is_deleted,
        }))
        .remedy(remedy);
    let finding = judged(finding, at_start.standing_of_partitions);
    // Voters with empty logs can elect one of themselves, and the others then truncate their logs to match.
    let is_voter = at_start.standing_of_partitions == Standing::DependsOnVoters;
    context.report(if is_voter { finding.severity_of(Severity::Error) } else { finding });
}

fn unknown_partitions(context: &mut NodeContext) {
    let (node, at_start) = (context.node, &context.node.metadata_at_start);
    for number in &at_start.unknown_partitions {
        let (facts, stray) = (&node.partitions[*number], context.forecast.loads[*number].stray);
        let message = format!(
            "{} does not assign {} to this broker, and records no deletion or reassignment. The directory has {}.",
            subject(context),
            facts.name().partition,
            contents([facts].into_iter())
        );
        let finding = Finding::new(Code::PartitionUnknown, facts.path(), message)
            .next_start(stray.map(Consequence::from))
            .remedy(Remedy::RescueOrMoveOut)
            .in_partition(facts.path());
        let finding = judged(finding, at_start.standing_of_partitions);
        let is_harmless = finding.is_alarm() && (facts.scan.size_bytes() == 0 || stray.is_none());
        context.report(if is_harmless { finding.severity_of(Severity::Warning) } else { finding });
    }
}

fn epochs(context: &mut NodeContext) {
    let (node, at_start) = (context.node, &context.node.metadata_at_start);
    for ahead in &at_start.epochs_ahead {
        let path = node.partitions[ahead.partition].path();
        let message = format!(
            "Its batches reach leader epoch {}. {} only reaches {}.",
            ahead.in_batch,
            subject(context),
            ahead.in_metadata
        );
        let finding = Finding::new(Code::LeaderEpochAhead, path, message)
            .next_start(Consequence::LeaderEpochFalls)
            .remedy(Remedy::RestoreMetadata);
        context.report(judged(finding, at_start.standing_of_partitions).in_partition(path));
    }
}

fn producer_ids(context: &mut NodeContext) {
    let (node, at_start) = (context.node, &context.node.metadata_at_start);
    let Some(ahead) = at_start.producer_id_ahead else { return };
    let path = node.partitions[ahead.partition].path();
    let message = format!(
        "It has batches of producer id {}. {} gives {} as the next producer id to allocate.",
        ahead.id,
        subject(context),
        ahead.next_in_metadata
    );
    let finding = Finding::new(Code::ProducerIdAhead, path, message)
        .next_start(Consequence::ProducerIdsReissued)
        .remedy(Remedy::RestoreMetadata);
    context.report(judged(finding, at_start.standing).in_partition(path));
}

fn judged(finding: Finding, standing: Standing) -> Finding {
    match standing {
        Standing::Final => finding,
        Standing::DependsOnVoters => finding.depending_on_voters(),
        Standing::FetchedAgain => finding.fetched_again(),
    }
}

fn subject(context: &NodeContext) -> String {
    match context.node.metadata_at_start.voter {
        Some(voter) => format!("The metadata of voter {voter}, which can be elected,"),
        None => "The metadata on this node".to_owned(),
    }
}

/// Their records, or their size if not all were read.
pub(super) fn contents<'a>(partitions: impl Iterator<Item = &'a PartitionFacts> + Clone) -> String {
    match partitions.clone().all(|facts| facts.scan.is_complete()) {
        true => counted(partitions.map(|facts| facts.scan.records()).sum::<u64>(), "record"),
        false => format!("{} of records", words::size(partitions.map(|facts| facts.scan.size_bytes()).sum())),
    }
}
