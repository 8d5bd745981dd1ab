//! A rule says what its fault does to a sole replica that is in use. This is the one place that adapts that to the
//! start as a whole, to the directory, and to the replicas and voters around it.

use crate::facts::metadata_at_start::Standing;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::finding::Consequence::{self, *};
use crate::finding::{Code, Finding, Remedy, Symptom};
use crate::forecast::Forecast;
use crate::forecast::load::Load;
use crate::format::names::PartitionDirKind;

/// `partition` is given for the findings of the rules about one partition.
pub(super) fn adapt(
    node: &NodeFacts,
    forecast: &Forecast,
    partition: Option<(&PartitionFacts, &Load)>,
    finding: Finding,
) -> Finding {
    let of_start = forecast.effect_of(&finding.path).filter(|_| finding.is_alarm()).map(Start);
    let finding = match partition {
        Some((facts, load)) => in_partition(facts, load, of_start, finding),
        // A rule about the node may have said more than that the start fails.
        None => Finding { consequence: finding.consequence.clone().or(of_start), ..finding },
    };
    let log = node.given.metadata_log().map(|log| &log.path);
    if log.is_some() && finding.partition_dir.as_ref() == log && finding.is_alarm() {
        in_metadata_log(node, forecast, finding)
    } else {
        finding
    }
}

/// What stops the start comes before any other consequence, and no client meets a fault in an unused directory.
fn in_partition(facts: &PartitionFacts, load: &Load, of_start: Option<Consequence>, finding: Finding) -> Finding {
    if !facts.is_in_use() && finding.is_alarm() && finding.code != Code::FileUnreadable {
        let unused = if facts.name().kind == PartitionDirKind::Delete { DirectoryDeleted } else { DirectoryUnused };
        let remedy = Remedy::MoveOutUnusedPartition(facts.path().to_owned());
        return finding.next_start(of_start.unwrap_or(unused)).remedy(remedy);
    }
    let consequence = of_start.or(finding.consequence.clone().map(|it| for_replica(facts, load, it)));
    finding.next_start(consequence)
}

fn for_replica(facts: &PartitionFacts, load: &Load, consequence: Consequence) -> Consequence {
    use Symptom::*;
    match consequence {
        Unnoticed(Some(ConsumersStop(_) | ConsumersMisread(_) | ConsumersSkip)) if facts.config.is_coordinators => {
            CoordinatorLosesState
        }
        Truncated { discarded_records: records @ 1.., .. } | LogEndFalls { discarded_records: records, .. }
            if load.is_refetched =>
        {
            Refetched { records }
        }
        BecomesStray { is_created_again: true, .. } if load.is_refetched => Refetched { records: facts.scan.records() },
        other => other,
    }
}

/// What the metadata log loses matters only as far as the node does not fetch it again.
fn in_metadata_log(node: &NodeFacts, forecast: &Forecast, finding: Finding) -> Finding {
    let at_start = &node.metadata_at_start;
    match (at_start.standing, &finding.consequence) {
        _ if !forecast.profile.loads_metadata_log => finding.fetched_again().next_start(DirectoryUnused),
        (
            Standing::FetchedAgain,
            Some(Truncated { .. } | DeletedAfterTruncation | Refetched { .. } | MetadataForgotten),
        ) => finding.fetched_again(),
        (Standing::DependsOnVoters, Some(MetadataForgotten)) => finding.next_start(DependsOnVoters),
        (_, Some(MetadataForgotten)) if at_start.covers_own_log && finding.code == Code::TailLost => {
            finding.next_start(Refetched { records: 0 })
        }
        (_, Some(Unnoticed(Some(Symptom::ConsumersSkip)))) => finding.next_start(MetadataGapSkipped),
        _ => finding,
    }
}
