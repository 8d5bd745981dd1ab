use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::view::{ACL_FIELDS, View, mechanism};
use crate::format::uuid::Uuid;
use crate::render::{self, caveats};
use crate::state::image::{Partition, Topic};
use crate::sys::path::Shown;

/// Topics borrow from the image, since a tree of values would be many times its size.
#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    opening: Value,
    topics: Vec<TopicEntry<'a>>,
    configs: Vec<ConfigEntry<'a>>,
    #[serde(flatten)]
    cluster: Option<Value>,
}

#[derive(Serialize)]
struct TopicEntry<'a> {
    name: &'a str,
    id: Uuid,
    partitions: Vec<PartitionEntry<'a>>,
}

#[derive(Serialize)]
struct PartitionEntry<'a> {
    partition: i32,
    #[serde(flatten)]
    state: &'a Partition,
}

#[derive(Serialize)]
struct ConfigEntry<'a> {
    r#type: String,
    name: &'a str,
    values: BTreeMap<&'a str, &'a str>,
}

#[derive(Serialize)]
struct WithId<'a, Id, T> {
    id: Id,
    #[serde(flatten)]
    rest: &'a T,
}

pub fn json(out: &mut dyn Write, view: &View) -> io::Result<()> {
    let configs =
        view.configs().map(|(r#type, name, values)| ConfigEntry { r#type, name, values: values.into_iter().collect() });
    let report = Report {
        opening: opening(view),
        topics: view.topics().map(topic_entry).collect(),
        configs: configs.collect(),
        cluster: view.topics.is_none().then(|| cluster(view)),
    };
    render::json(out, &report)
}

fn topic_entry((id, topic): (Uuid, &Topic)) -> TopicEntry<'_> {
    let partitions = topic.partitions.iter().map(|(partition, state)| PartitionEntry { partition: *partition, state });
    TopicEntry { name: &topic.name, id, partitions: partitions.collect() }
}

fn opening(view: &View) -> Value {
    let (partition_dir, replay) = (&view.log.partition_dir, view.replay);
    let snapshots = partition_dir.metadata_snapshots.iter();
    let snapshots = snapshots.map(
        |id| json!({"end_offset": View::known(id.end_offset), "epoch": id.epoch, "state": view.snapshot_state(*id)}),
    );
    json!({
        "schema_version": render::SCHEMA_VERSION,
        "path": partition_dir.path.shown(),
        "cluster_id": view.cluster_id,
        "node_id": view.log.replica.node_id,
        "quorum_state": view.quorum_state.as_ref().ok(),
        "snapshots": snapshots.collect::<Value>(),
        "log_start_offset": view.log_start_offset(),
        "log_end_offset": view.log_end_offset,
        "end_offset": View::known(replay.end_offset),
        "committed_offset": View::known(view.committed_offset()),
        "timestamp": replay.timestamp,
        "complete": replay.is_complete,
        "open_transaction_offset": replay.open_transaction,
        "contradiction": replay.contradiction,
        "caveats": caveats::json(replay.caveats.iter()),
    })
}

fn cluster(view: &View) -> Value {
    let image = view.image();
    let voter = |id: &i32| {
        let details = image.voter_details.get(id);
        let (directory_id, endpoints) = details.map(|voter| (voter.directory_id, &voter.endpoints)).unzip();
        json!({"id": id, "directory_id": directory_id, "endpoints": endpoints})
    };
    let acls = view.acls().into_iter().map(|fields| ACL_FIELDS.into_iter().zip(fields).collect::<Value>());
    let quotas = image.quotas.iter().map(|(entity, values)| json!({"entity": entity, "values": values}));
    let scram_users = image.scram_credentials.iter().map(
        |((name, code), iterations)| json!({"name": name, "mechanism": mechanism(*code), "iterations": iterations}),
    );
    let tokens = image.delegation_tokens.iter().map(|(id, rest)| WithId { id: view.secrets.redact(id), rest });
    json!({
        "brokers": with_ids(&image.brokers),
        "controllers": with_ids(&image.controllers),
        "voters": view.voters().map(|ids| ids.iter().map(voter).collect::<Value>()),
        "features": image.features,
        "next_producer_id": image.next_producer_id,
        "acls": acls.collect::<Value>(),
        "quotas": quotas.collect::<Value>(),
        "scram_users": scram_users.collect::<Value>(),
        "delegation_tokens": tokens.collect::<Vec<_>>(),
    })
}

fn with_ids<T>(nodes: &BTreeMap<i32, T>) -> Vec<WithId<'_, i32, T>> {
    nodes.iter().map(|(id, rest)| WithId { id: *id, rest }).collect()
}
