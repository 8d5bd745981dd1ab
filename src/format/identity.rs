//! The small files that identify a log directory or a partition: `meta.properties`, `partition.metadata`, the
//! clean shutdown file, and the parts of `server.properties` that they must agree with.

use std::collections::HashMap;

use super::Malformed;
use super::java::{self, Exception, Rejection};
use super::uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct MetaProperties {
    /// 0 under ZooKeeper, 1 under KRaft.
    pub version: i16,
    pub cluster_id: Option<String>,
    pub node_id: Option<i32>,
    pub directory_id: Option<Uuid>,
}

impl MetaProperties {
    /// A file that does not parse takes its directory offline. One that parses but lacks an id
    /// stops the broker.
    pub fn parse(file: &[u8]) -> Result<Self, Rejection> {
        Self::parse_properties(file).map_err(|rejection| rejection.explained(file))
    }

    /// Otherwise the broker ran under ZooKeeper.
    pub fn is_kraft(&self) -> bool {
        self.version == 1
    }

    fn parse_properties(file: &[u8]) -> Result<Self, Rejection> {
        let properties = properties(file).map_err(|reason| Exception::Io.because(reason.to_string()))?;
        let wrong = |key: &str, value: &str| Exception::Io.because(format!("{key} is {}", java::quote(value)));
        let missing = |exception: Exception, key: &str| exception.because(format!("it has no {key}"));
        let version = match properties.get("version") {
            Some(text) => java::parse_integer(text.trim())
                .filter(|version| matches!(version, 0 | 1))
                .ok_or_else(|| wrong("version", text))?,
            None if properties.contains_key("broker.id") => 0,
            None => return Err(missing(Exception::Runtime, "version")),
        };
        let node_key = if version == 0 { "broker.id" } else { "node.id" };
        let node_id = properties
            .get(node_key)
            .map(|text| java::parse_integer(text).ok_or_else(|| wrong(node_key, text)))
            .transpose()?;
        let directory_id = properties
            .get("directory.id")
            .map(|text| Uuid::parse(text).ok_or_else(|| wrong("directory.id", text)))
            .transpose()?;
        let cluster_id = properties.get("cluster.id").cloned();
        match (version, node_id, &cluster_id) {
            (1, None, _) => Err(missing(Exception::Io, "node.id")),
            (1, _, None) => Err(missing(Exception::Runtime, "cluster.id")),
            _ if directory_id.is_some_and(Uuid::is_reserved) => {
                Err(Exception::Runtime.because("its directory.id is reserved"))
            }
            _ => Ok(Self { version, cluster_id, node_id, directory_id }),
        }
    }
}

/// The settings in `server.properties` that concern the disks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerConfig {
    pub node_id: Option<i32>,
    pub log_dirs: Vec<String>,
    pub metadata_log_dir: Option<String>,
    /// The default for topics that do not set it.
    pub cleanup_policy: Option<String>,
    pub retention_is_unlimited: bool,
    pub index_interval_bytes: Option<u64>,
}

impl ServerConfig {
    pub fn parse(file: &[u8]) -> Result<Self, Malformed> {
        Self::parse_properties(file).map_err(|error| Malformed::new(java::explain(file, error)))
    }

    fn parse_properties(file: &[u8]) -> Result<Self, Malformed> {
        let properties = properties(file)?;
        let is_used =
            |key: &&str| ["log.", "node.id", "broker.id", "metadata.log.dir"].iter().any(|used| key.starts_with(used));
        let mut prefixed = properties
            .keys()
            .filter_map(|key| Some(&key[key.find(|letter: char| letter.is_ascii()).filter(|at| *at > 0)?..]));
        if let Some(key) = prefixed.find(is_used) {
            return Err(Malformed::new(format!("the bytes before {} hide it from the broker", java::quote(key))));
        }
        let first = |keys: &[&'static str]| keys.iter().find_map(|key| Some((*key, properties.get(*key)?.trim())));
        let number = |keys: &[&'static str]| {
            let parse = |(key, text)| {
                java::parse_integer::<i64>(text)
                    .ok_or_else(|| Malformed::new(format!("{key} is {}", java::quote(text))))
            };
            first(keys).map(parse).transpose()
        };
        let (_, log_dirs) =
            first(&["log.dirs", "log.dir"]).ok_or_else(|| Malformed::new("it sets neither log.dirs nor log.dir"))?;
        Ok(Self {
            node_id: number(&["node.id", "broker.id"])?.and_then(|id| i32::try_from(id).ok()).filter(|id| *id >= 0),
            log_dirs: log_dirs.split(',').map(str::trim).filter(|dir| !dir.is_empty()).map(str::to_owned).collect(),
            metadata_log_dir: first(&["metadata.log.dir"]).map(|(_, dir)| dir.to_owned()),
            cleanup_policy: first(&["log.cleanup.policy"]).map(|(_, policy)| policy.to_owned()),
            retention_is_unlimited: number(&["log.retention.ms", "log.retention.minutes", "log.retention.hours"])?
                .is_some_and(|time| time < 0),
            index_interval_bytes: number(&["log.index.interval.bytes"])?.and_then(|bytes| bytes.try_into().ok()),
        })
    }
}

/// The topic id in a `partition.metadata`. The broker ignores the labels and any later line.
pub fn parse_topic_id(file: &[u8]) -> Result<Uuid, Rejection> {
    let text = str::from_utf8(file).map_err(|error| Exception::Io.because(java::explain(file, error)))?;
    let mut lines = java::lines(text);
    let mut value = |number: u32| {
        let line = lines.next().ok_or_else(|| Exception::Runtime.because(format!("it has no line {number}")))?;
        let mut values =
            line.match_indices(':').map(|(at, _)| &line[at + 1..]).filter(|rest| rest.starts_with(java::is_space));
        match (values.next().map(|value| value.trim_start_matches(java::is_space)), values.next()) {
            (Some(value), None) if !value.is_empty() => Ok(value),
            _ => Err(Exception::Io.because(format!("line {number} is not `label: value`: {}", java::quote(line)))),
        }
    };
    let version = value(1)?;
    if java::parse_integer::<i32>(version).is_none_or(|version| version < 0) {
        return Err(Exception::Io.because(format!("its version is {}", java::quote(version))));
    }
    let id = value(2)?;
    match Uuid::parse(id) {
        Some(Uuid::ZERO) => Err(Exception::Io.because("its topic id is zero")),
        Some(id) => Ok(id),
        None => Err(Exception::Runtime.because(format!("its topic id is {}", java::quote(id)))),
    }
}

pub fn encode_topic_id(id: Uuid) -> Vec<u8> {
    format!("version: 0\ntopic_id: {id}").into_bytes()
}

/// With any clean shutdown file the broker skips recovery. Only one with an epoch also tells the controller
/// that this broker lost nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CleanShutdownFile {
    Empty,
    BrokerEpoch(i64),
    Garbled,
}

impl CleanShutdownFile {
    pub fn parse(file: &[u8]) -> Self {
        if file.is_empty() {
            return Self::Empty;
        }
        let json = serde_json::from_slice::<serde_json::Value>(file).unwrap_or_default();
        json["brokerEpoch"].as_i64().map_or(Self::Garbled, Self::BrokerEpoch)
    }
}

/// The broker reads properties as Latin-1, so a byte order mark becomes part of the first key.
fn properties(file: &[u8]) -> Result<HashMap<String, String>, Malformed> {
    // The leading line keeps the library from acting on a byte order mark.
    java_properties::read([b"#\n", file].concat().as_slice()).map_err(Malformed::new)
}
