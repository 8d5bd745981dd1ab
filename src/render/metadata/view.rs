//! What the text and the JSON both show.

use globset::GlobSet;

use crate::format::Offset;
use crate::format::message::Secrets;
use crate::format::names::SnapshotId;
use crate::format::quorum_state::QuorumState;
use crate::format::uuid::Uuid;
use crate::inspect::nodes::MetadataLog;
use crate::state::image::{Acl, Image, QuotaEntity, TOPIC_RESOURCE, Topic};
use crate::state::replay::Replay;

/// What to show.
pub struct View<'a> {
    pub cluster_id: Option<&'a str>,
    pub log: &'a MetadataLog<'a>,
    pub replay: &'a Replay,
    /// Or why it cannot be read.
    pub quorum_state: Result<QuorumState, String>,
    pub log_end_offset: Option<Offset>,
    /// With these, only the topics and their configs are shown.
    pub topics: Option<GlobSet>,
    pub secrets: Secrets,
}

const CONFIG_RESOURCES: [(i8, &str); 5] =
    [(2, "TOPIC"), (4, "BROKER"), (8, "BROKER_LOGGER"), (16, "CLIENT_METRICS"), (32, "GROUP")];
const ACL_RESOURCES: [(i8, &str); 6] =
    [(2, "TOPIC"), (3, "GROUP"), (4, "CLUSTER"), (5, "TRANSACTIONAL_ID"), (6, "DELEGATION_TOKEN"), (7, "USER")];
const PATTERNS: [(i8, &str); 2] = [(3, "LITERAL"), (4, "PREFIXED")];
const PERMISSIONS: [(i8, &str); 2] = [(2, "DENY"), (3, "ALLOW")];
const MECHANISMS: [(i8, &str); 2] = [(1, "SCRAM-SHA-256"), (2, "SCRAM-SHA-512")];
const OPERATIONS: [(i8, &str); 14] = [
    (2, "ALL"),
    (3, "READ"),
    (4, "WRITE"),
    (5, "CREATE"),
    (6, "DELETE"),
    (7, "ALTER"),
    (8, "DESCRIBE"),
    (9, "CLUSTER_ACTION"),
    (10, "DESCRIBE_CONFIGS"),
    (11, "ALTER_CONFIGS"),
    (12, "IDEMPOTENT_WRITE"),
    (13, "CREATE_TOKENS"),
    (14, "DESCRIBE_TOKENS"),
    (15, "TWO_PHASE_COMMIT"),
];
/// In the order of [`acl_fields`].
pub const ACL_FIELDS: [&str; 7] =
    ["resource_type", "resource_name", "pattern_type", "principal", "host", "operation", "permission"];

/// The type and name of a resource, and its configs.
pub(super) type Configs<'a> = (String, &'a str, Vec<(&'a str, &'a str)>);

impl View<'_> {
    pub(super) fn image(&self) -> &Image {
        &self.replay.image
    }

    pub(super) fn shows(&self, topic: &str) -> bool {
        self.topics.as_ref().is_none_or(|globs| globs.is_match(topic))
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = (Uuid, &Topic)> {
        self.image().topics_by_name().filter(|(_, topic)| self.shows(&topic.name))
    }

    pub(super) fn configs(&self) -> impl Iterator<Item = Configs<'_>> {
        self.image().configs.iter().flat_map(move |(kind, resources)| {
            let is_shown =
                move |name: &str| if *kind == TOPIC_RESOURCE { self.shows(name) } else { self.topics.is_none() };
            resources.iter().filter(move |(name, _)| is_shown(name)).map(|(name, values)| {
                let values =
                    values.iter().map(|(key, value)| (key.as_str(), self.secrets.config_value(*kind, key, value)));
                (config_resource(*kind), name.as_str(), values.collect())
            })
        })
    }

    pub(super) fn acls(&self) -> Vec<[String; 7]> {
        let mut acls: Vec<_> = self.image().acls.values().collect();
        acls.sort();
        acls.into_iter().map(acl_fields).collect()
    }

    /// A renamed snapshot does not give its end offset.
    pub(super) fn known(offset: Offset) -> Option<Offset> {
        offset.is_set().then_some(offset)
    }

    pub(super) fn log_start_offset(&self) -> Option<Offset> {
        self.log.partition_dir.segments.first().map(|first| first.base_offset)
    }

    /// A snapshot is only ever taken of committed records. Nothing else on disk shows which records were committed.
    pub(super) fn committed_offset(&self) -> Offset {
        let newest = self.log.partition_dir.metadata_snapshots.last();
        newest.map_or(Offset::ZERO, |id| id.end_offset).min(self.replay.end_offset)
    }

    pub(super) fn snapshot_state(&self, id: SnapshotId) -> &'static str {
        match self.replay {
            replay if replay.damaged_snapshots.contains(&id) => "damaged",
            replay if replay.snapshot == Some(id) => "used",
            _ => "not read",
        }
    }

    pub(super) fn voters(&self) -> Option<&[i32]> {
        self.image().voter_ids(self.quorum_state.as_ref().ok())
    }
}

pub fn acl_fields(acl: &Acl) -> [String; 7] {
    [
        name_of(&ACL_RESOURCES, acl.resource_type),
        acl.resource_name.clone(),
        name_of(&PATTERNS, acl.pattern_type),
        acl.principal.clone(),
        acl.host.clone(),
        name_of(&OPERATIONS, acl.operation),
        name_of(&PERMISSIONS, acl.permission),
    ]
}

pub fn config_resource(code: i8) -> String {
    name_of(&CONFIG_RESOURCES, code)
}

pub fn mechanism(code: i8) -> String {
    name_of(&MECHANISMS, code)
}

pub fn quota_entity(entity: &QuotaEntity) -> String {
    let parts = entity.iter().map(|(kind, name)| format!("{kind}={}", name.as_deref().unwrap_or("(default)")));
    Vec::from_iter(parts).join(",")
}

fn name_of(names: &[(i8, &str)], code: i8) -> String {
    names.iter().find(|(known, _)| *known == code).map_or(format!("UNKNOWN({code})"), |(_, name)| (*name).to_owned())
}
