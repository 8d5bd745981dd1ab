//! The small files that identify a log directory or a partition: `meta.properties`, `partition.metadata` and the
//! clean shutdown file.

use super::java::{self, Exception, Rejection};
use super::properties;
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

    pub fn encode(&self) -> Vec<u8> {
        let lines = [
            ("version", Some(self.version.to_string())),
            ("cluster.id", self.cluster_id.as_deref().map(properties::escape)),
            (if self.is_kraft() { "node.id" } else { "broker.id" }, self.node_id.map(|id| id.to_string())),
            ("directory.id", self.directory_id.map(|id| id.to_string())),
        ];
        String::from_iter(lines.into_iter().filter_map(|(key, value)| Some(format!("{key}={}\n", value?)))).into_bytes()
    }

    /// Otherwise the broker ran under ZooKeeper.
    pub fn is_kraft(&self) -> bool {
        self.version == 1
    }

    fn parse_properties(file: &[u8]) -> Result<Self, Rejection> {
        let properties = properties::parse(file).map_err(|reason| Exception::Io.because(reason.to_string()))?;
        let get = |key: &str| properties.get(key).map(|property| property.value.as_str());
        let wrong = |key: &str, value: &str, expected: &str| {
            Exception::Io.because(format!("{key} is not {expected}{}", java::stray_space(value)))
        };
        let missing = |exception: Exception, key: &str| exception.because(format!("it has no {key}"));
        let version = match get("version") {
            Some(text) => java::parse_integer(text.trim())
                .filter(|version| matches!(version, 0 | 1))
                .ok_or_else(|| wrong("version", text, "0 or 1"))?,
            None if properties.contains_key("broker.id") => 0,
            None => return Err(missing(Exception::NoNodeId, "version")),
        };
        let node_key = if version == 0 { "broker.id" } else { "node.id" };
        let node_id = get(node_key)
            .map(|text| java::parse_integer(text).ok_or_else(|| wrong(node_key, text, "a number")))
            .transpose()?;
        let directory_id = get("directory.id")
            .map(|text| Uuid::parse(text).ok_or_else(|| wrong("directory.id", text, "a UUID")))
            .transpose()?;
        let cluster_id = get("cluster.id").map(str::to_owned);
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

/// Whether a properties file can hold it without an escape. Kafka takes any text for a cluster id.
pub fn is_plain_cluster_id(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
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
            _ => Err(Exception::Io.because(format!("line {number} is not `label: value`"))),
        }
    };
    let version = value(1)?;
    if java::parse_integer::<i32>(version).is_none_or(|version| version < 0) {
        return Err(
            Exception::Io.because(format!("its version is not a number from 0 up{}", java::stray_space(version)))
        );
    }
    let id = value(2)?;
    match Uuid::parse(id) {
        Some(Uuid::ZERO) => Err(Exception::Io.because("its topic id is zero")),
        Some(id) => Ok(id),
        None => Err(Exception::Runtime.because(format!("its topic id is not a UUID{}", java::stray_space(id)))),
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
    /// It is -1 under ZooKeeper. Before 3.7 the file is empty.
    pub fn broker_epoch(self) -> Option<i64> {
        if let Self::BrokerEpoch(epoch) = self { Some(epoch) } else { None }
    }

    pub fn parse(file: &[u8]) -> Self {
        if file.is_empty() {
            return Self::Empty;
        }
        let json = serde_json::from_slice::<serde_json::Value>(file).unwrap_or_default();
        json["brokerEpoch"].as_i64().map_or(Self::Garbled, Self::BrokerEpoch)
    }
}
