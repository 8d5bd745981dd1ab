//! Every event on its own, with its facts as fields.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::sentence;
use crate::format::{OffsetRange, first_and_last};
use crate::inspect::transactions::Verdict;
use crate::render::metadata::{ACL_FIELDS, acl_fields, config_resource, mechanism, quota_entity};
use crate::render::{self, SCHEMA_VERSION, Streamed, caveats};
use crate::sys::path::Shown;
use crate::timeline::Timeline;
use crate::timeline::event::{BrokerChange, Event, Kind, Owner};
use crate::timeline::metadata_log::MetadataLog;

#[derive(Serialize)]
struct Json<Events> {
    #[serde(flatten)]
    head: Value,
    events: Events,
}

pub fn json(out: &mut dyn Write, timeline: &Timeline) -> io::Result<()> {
    let head = json!({
        "schema_version": SCHEMA_VERSION,
        "complete": timeline.caveats.is_complete(),
        "cluster_ids": timeline.cluster_ids,
        "nodes": timeline.nodes,
        "metadata_logs": Value::from_iter(timeline.metadata_logs.iter().map(metadata_log)),
        "caveats": caveats::json(timeline.caveats.iter()),
    });
    render::json(out, &Json { head, events: Streamed(|| timeline.events.iter().map(event)) })
}

fn metadata_log(log: &MetadataLog) -> Value {
    let (first, last) = (log.first.as_ref(), log.last.as_ref());
    json!({
        "node_id": log.node,
        "path": log.path.shown(),
        "first_offset": first.map(|it| it.offset),
        "first_time_ms": first.map(|it| it.time),
        "last_offset": last.map(|it| it.offset),
        "last_time_ms": last.map(|it| it.time),
    })
}

fn event(event: &Event) -> Value {
    let mut nodes = event.nodes();
    nodes.sort_unstable();
    nodes.dedup();
    json!({
        "time_ms": event.span.map(|span| span.start),
        "end_time_ms": event.span.map(|span| span.end),
        "clock": event.span.map(|span| span.clock),
        "kind": event.kind.word(),
        "notable": event.kind.is_notable(),
        "nodes": nodes,
        "topic": event.topic.as_deref(),
        "partition": event.partition,
        "path": event.proof.path.shown(),
        "offset": event.proof.offset,
        "cause_offset": event.cause.map(|(_, offset)| offset),
        "only_on_nodes": event.branch.as_ref().map(|branch| &branch.nodes),
        "message": sentence::of(&[event]),
        "details": details(&event.kind),
    })
}

fn details(kind: &Kind) -> Value {
    let known = |offsets: &OffsetRange| (!offsets.is_empty()).then(|| first_and_last(offsets));
    match kind {
        Kind::QuorumElection(it) => {
            json!({"leader": it.leader, "leader_epoch": it.epoch, "voters": it.voters, "granting_voters": it.granting_voters})
        }
        Kind::VotersChanged { voters } => json!({"voters": voters}),
        Kind::Broker { epoch, change: BrokerChange::Registered { shutdown, .. }, .. } => {
            json!({"broker_epoch": epoch, "previous_shutdown": shutdown})
        }
        Kind::Broker { epoch, .. } => json!({"broker_epoch": epoch}),
        Kind::Partition { change, leader_epoch } => json!({
            "leader": change.election.map(|it| it.to),
            "previous_leader": change.election.and_then(|it| it.from),
            "leader_epoch": leader_epoch,
            "isr": change.isr.as_ref().map(|it| &it.now),
            "eligible_leaders": change.eligible_leaders.as_ref().map(|it| &it.now),
            "reassignment": change.reassignment.as_ref().map(|it| it.stage),
            "replicas": change.reassignment.as_ref().map(|it| &it.replicas),
        }),
        Kind::TopicCreated(it) | Kind::PartitionsAdded(it) | Kind::TopicDeleted(it) => {
            json!({"topic_id": it.id, "partitions": Some(it.partitions).filter(|count| *count > 0)})
        }
        Kind::Setting(it) => {
            let (resource_type, resource_name) = match &it.owner {
                Owner::Config { resource_type, name } => (Some(config_resource(*resource_type)), Some(name.clone())),
                Owner::Quota(entity) => (None, Some(quota_entity(entity))),
                Owner::Feature => (None, None),
            };
            json!({"resource_type": resource_type, "resource_name": resource_name, "key": it.key, "old": it.old, "new": it.new})
        }
        Kind::Acl { acl: Some(acl), .. } => ACL_FIELDS.into_iter().zip(acl_fields(acl)).collect(),
        Kind::Credential { user, mechanism: code, is_set } => {
            json!({"principal": user, "mechanism": mechanism(*code), "removed": !is_set})
        }
        Kind::DelegationToken { owner, is_set } => json!({"principal": owner, "removed": !is_set}),
        Kind::Loss(it) => json!({
            "offsets": known(&it.offsets),
            "committed": it.committed,
            "may_be_committed": it.may_be_committed,
            "surviving": it.elsewhere.as_ref().map(|it| it.offset_count),
            "other_nodes": it.elsewhere.as_ref().map(|it| &it.nodes),
            "written": it.bound,
        }),
        Kind::Diverged(it) => {
            json!({"offsets": known(&it.offsets), "leader_epoch": it.epoch, "committed": it.committed, "other_nodes": it.others})
        }
        Kind::Unserved { records, .. } => json!({"records": records}),
        Kind::AheadOfMetadata(it) => json!({"records": it.records}),
        Kind::OpenTransaction(it) => json!({
            "producer_id": it.producer_id,
            "transactional_id": it.transactional_id,
            "records": it.unreadable_offsets,
            "hanging": (!matches!(it.verdict, Verdict::CannotTell(_))).then(|| kind.is_notable()),
        }),
        Kind::LastCommit(it) => json!({"group": it.group, "committed_offset": it.offset, "partitions": it.partitions}),
        _ => json!({}),
    }
}
