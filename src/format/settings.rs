//! The parts of `server.properties` that must agree with the disks.
//!
//! The file may contain passwords. So no other setting is kept, and no error quotes a value.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::properties::{self, Property};
use super::release::Mode;
use super::{Malformed, java};

/// Where a broker keeps its logs if it sets neither `log.dirs` nor `log.dir`.
pub const DEFAULT_LOG_DIR: &str = "/tmp/kafka-logs";

/// A setting that is absent, or in `placeholders` or `hidden`, has its type's default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerConfig {
    /// `node.id`, or else `broker.id`.
    pub node_id: Option<i32>,
    /// `broker.id`, if `node.id` is set to another number.
    pub other_broker_id: Option<i32>,
    /// `log.dirs`, or else `log.dir`.
    pub log_dirs: Vec<String>,
    pub metadata_log_dir: Option<String>,
    /// `process.roles`
    pub roles: Option<Roles>,
    /// The ids in `controller.quorum.voters`, sorted. A dynamic quorum needs none.
    pub voters: Option<Vec<i32>>,
    /// `controller.quorum.bootstrap.servers`
    pub bootstrap_servers: Vec<String>,
    /// Where the other nodes reach its controller. Empty unless the file names the host of the first listener.
    pub controller_endpoints: Vec<Endpoint>,
    pub has_zookeeper_connect: bool,
    /// `zookeeper.metadata.migration.enable`
    pub is_migration_enabled: bool,
    /// The default for topics that do not set it.
    pub cleanup_policy: Option<String>,
    pub retention_is_unlimited: bool,
    pub index_interval_bytes: Option<u64>,
    /// `unclean.leader.election.enable`
    pub unclean_election: Option<bool>,
    /// Settings whose value is not known, since a config provider or a start script fills in a `${...}`.
    pub placeholders: Vec<&'static str>,
    /// Settings that the broker ignores, since a byte order mark or a no-break space has become part of the name.
    pub hidden: Vec<&'static str>,
}

/// A node's place in the quorum. A digest stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuorumSettings {
    pub roles: Option<Roles>,
    pub voters: Option<Vec<i32>>,
    pub bootstrap_servers: Vec<String>,
    pub controller_endpoints: Vec<Endpoint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Roles {
    Broker,
    Controller,
    Combined,
}

impl Roles {
    pub fn has_controller(self) -> bool {
        self != Self::Broker
    }

    /// As `process.roles` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Broker => "broker",
            Self::Controller => "controller",
            Self::Combined => "broker,controller",
        }
    }
}

impl ServerConfig {
    pub fn parse(file: &[u8]) -> Result<Self, Malformed> {
        Self::parse_properties(file).map_err(|error| Malformed::new(java::explain(file, error)))
    }

    /// `None` if the file does not tell, as where the broker's command line adds settings.
    pub fn mode(&self) -> Option<Mode> {
        match self.roles {
            Some(_) => Some(Mode::Kraft),
            None if self.placeholders.contains(&"process.roles") => Some(Mode::Kraft),
            None if self.is_migration_enabled => Some(Mode::Migrating),
            None => self.has_zookeeper_connect.then_some(Mode::ZooKeeper),
        }
    }

    /// The node's directories, that of the metadata log first. `None` if the file does not tell them all.
    pub fn directories(&self) -> Option<Vec<&str>> {
        if ["log.dirs", "log.dir", "metadata.log.dir"].iter().any(|key| self.placeholders.contains(key)) {
            return None;
        }
        let named = self.metadata_log_dir.iter().chain(&self.log_dirs).map(String::as_str);
        if !self.log_dirs.is_empty() || (self.metadata_log_dir.is_some() && self.roles == Some(Roles::Controller)) {
            return Some(named.collect());
        }
        // A file that gives no mode either is only a part of the settings.
        self.mode().map(|_| named.chain([DEFAULT_LOG_DIR]).collect())
    }

    pub fn quorum(&self) -> QuorumSettings {
        let Self { roles, voters, bootstrap_servers, controller_endpoints, .. } = self.clone();
        QuorumSettings { roles, voters, bootstrap_servers, controller_endpoints }
    }

    /// Whether the start depends on this setting. The others are defaults for topics.
    pub fn decides_start(key: &str) -> bool {
        !["log.retention.", "log.cleanup.", "log.index.", "unclean."].iter().any(|prefix| key.starts_with(prefix))
    }

    fn parse_properties(file: &[u8]) -> Result<Self, Malformed> {
        if file.starts_with(b"\xff\xfe") || file.starts_with(b"\xfe\xff") {
            return Err(Malformed::new("the broker reads only ISO 8859-1"));
        }
        let mut file = Reader { properties: properties::parse(file)?, placeholders: Vec::new(), hidden: Vec::new() };
        let text = |text: &str| Some(text.to_owned());
        let [node_id, broker_id] =
            ["node.id", "broker.id"].map(|key| file.read(&[key], "a 32-bit integer", java::parse_integer::<i32>));
        let (node_id, broker_id) = (node_id?, broker_id?);
        let retention = ["log.retention.ms", "log.retention.minutes", "log.retention.hours"];
        Ok(Self {
            node_id: node_id.or(broker_id).filter(|id| *id >= 0),
            other_broker_id: broker_id.filter(|id| node_id.is_some_and(|node_id| node_id != *id)),
            log_dirs: file.read(&["log.dirs", "log.dir"], "a list of directories", directories)?.unwrap_or_default(),
            metadata_log_dir: file.read(&["metadata.log.dir"], "a directory", text)?,
            roles: file.read(&["process.roles"], "broker, controller or both", roles)?.flatten(),
            voters: file.voters()?,
            bootstrap_servers: file.items("controller.quorum.bootstrap.servers").map(str::to_owned).collect(),
            controller_endpoints: file.controller_endpoints(),
            has_zookeeper_connect: file.has("zookeeper.connect"),
            is_migration_enabled: file.read(&["zookeeper.metadata.migration.enable"], "true or false", boolean)?
                == Some(true),
            cleanup_policy: file.read(&["log.cleanup.policy"], "a policy", text)?,
            retention_is_unlimited: file
                .read(&retention, "an integer", java::parse_integer::<i64>)?
                .is_some_and(|time| time < 0),
            index_interval_bytes: file.read(&["log.index.interval.bytes"], "a size in bytes", java::parse_integer)?,
            unclean_election: file.read(&["unclean.leader.election.enable"], "true or false", boolean)?,
            placeholders: file.placeholders,
            hidden: file.hidden,
        })
    }
}

struct Reader {
    properties: HashMap<String, Property>,
    placeholders: Vec<&'static str>,
    hidden: Vec<&'static str>,
}

impl Reader {
    fn has(&self, key: &str) -> bool {
        self.properties.get(key).is_some_and(|property| !property.value.is_empty())
    }

    /// The items of a list that only `rescue` needs, and that is therefore never an error.
    fn items(&self, key: &str) -> impl Iterator<Item = &str> {
        let property = self.properties.get(key).filter(|property| !property.has_absorbed_setting);
        property.into_iter().flat_map(|property| list(&property.value))
    }

    /// An advertised listener comes before the one that it stands for.
    fn controller_endpoints(&self) -> Vec<Endpoint> {
        let endpoint = |name: &str| {
            let listeners = self.items("advertised.listeners").chain(self.items("listeners"));
            let (_, address) =
                listeners.filter_map(|it| it.split_once("://")).find(|it| it.0.eq_ignore_ascii_case(name))?;
            let (host, port) = address.rsplit_once(':').filter(|_| !has_placeholder(address))?;
            let host = Some(host.trim_matches(['[', ']'])).filter(|host| !["", "0.0.0.0", "::"].contains(host))?;
            let port = port.parse::<u16>().ok().filter(|port| *port > 0)?.into();
            Some(Endpoint { listener: name.to_ascii_uppercase(), host: host.to_owned(), port })
        };
        self.items("controller.listener.names").map_while(endpoint).collect()
    }

    /// The value of the first of `keys` that is set.
    fn read<T>(
        &mut self,
        keys: &[&'static str],
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Malformed> {
        for key in keys {
            let Some(Property { value, line, has_absorbed_setting }) = self.properties.get(*key) else {
                let hides = |name: &String| name.trim_matches(|letter: char| !letter.is_ascii()) == *key;
                self.hidden.extend(self.properties.keys().any(hides).then_some(key));
                continue;
            };
            let wrong = |fault: &str| Err(Malformed::new(format!("on line {line}, {key} {fault}")));
            if *has_absorbed_setting {
                return wrong("ends with a backslash, which makes the next setting part of its value");
            }
            if has_placeholder(value) {
                self.placeholders.push(key);
                return Ok(None);
            }
            let trimmed = value.trim_matches(|letter| letter <= ' ');
            return parse(trimmed).map_or_else(|| wrong(&format!("is not {expected}")), |value| Ok(Some(value)));
        }
        Ok(None)
    }

    /// Only the ids matter, so an address may be a placeholder.
    fn voters(&mut self) -> Result<Option<Vec<i32>>, Malformed> {
        const KEY: &str = "controller.quorum.voters";
        let known = self.properties.get(KEY).and_then(|property| voter_ids(&property.value));
        let ids = if known.is_some() { known } else { self.read(&[KEY], "a list of ID@HOST:PORT", voter_ids)? };
        Ok(ids.filter(|ids| !ids.is_empty()))
    }
}

fn has_placeholder(value: &str) -> bool {
    value.split_once("${").is_some_and(|(_, rest)| rest.contains('}'))
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(|item| item.trim_matches(java::is_space)).filter(|item| !item.is_empty())
}

fn directories(text: &str) -> Option<Vec<String>> {
    Some(list(text).map(str::to_owned).collect::<Vec<_>>()).filter(|dirs| !dirs.is_empty())
}

fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

/// An empty list is valid, and means ZooKeeper.
fn roles(text: &str) -> Option<Option<Roles>> {
    match Vec::from_iter(list(text).collect::<BTreeSet<_>>())[..] {
        [] => Some(None),
        ["broker"] => Some(Some(Roles::Broker)),
        ["controller"] => Some(Some(Roles::Controller)),
        ["broker", "controller"] => Some(Some(Roles::Combined)),
        _ => None,
    }
}

fn voter_ids(text: &str) -> Option<Vec<i32>> {
    let ids = list(text).map(|voter| java::parse_integer(voter.split_once('@')?.0));
    ids.collect::<Option<BTreeSet<i32>>>().map(Vec::from_iter)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> ServerConfig {
        ServerConfig::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn the_mode_follows_the_roles_and_then_zookeeper() {
        let migration = "zookeeper.connect=zk:2181\nzookeeper.metadata.migration.enable=TRUE\n";
        assert_eq!(parse("process.roles=\nzookeeper.connect=zk:2181").mode(), Some(Mode::ZooKeeper));
        assert_eq!(parse(migration).mode(), Some(Mode::Migrating));
        assert_eq!(parse(&format!("{migration}process.roles=controller")).mode(), Some(Mode::Kraft));
        assert_eq!(parse("log.dirs=d1").mode(), None);
        assert_eq!(parse("process.roles = controller , broker ").roles, Some(Roles::Combined));
    }

    #[test]
    fn a_placeholder_makes_only_its_own_setting_unknown() {
        let config = parse(
            "node.id=${env:ID}\nlog.dirs=d1\nlog.retention.ms=${file:/etc/kafka/extra:retention}\n\
             log.retention.hours=-1\nssl.key.password=${file:/s:key}\ncontroller.quorum.voters=2@${env:B}:9093,1@a:9093",
        );
        assert_eq!(config.placeholders, ["node.id", "log.retention.ms"]);
        assert_eq!((config.node_id, config.retention_is_unlimited), (None, false));
        assert_eq!((config.directories(), &config.voters), (Some(vec!["d1"]), &Some(vec![1, 2])));
        assert_eq!(parse("log.dirs=/data/kafka-log${ID}\nlog.dir=d1").directories(), None);
    }

    #[test]
    fn log_dirs_has_kafkas_default() {
        assert_eq!(parse("process.roles=broker\nmetadata.log.dir=m").directories(), Some(vec!["m", DEFAULT_LOG_DIR]));
        assert_eq!(parse("process.roles=controller\nmetadata.log.dir=m").directories(), Some(vec!["m"]));
        assert_eq!(parse("node.id=1").directories(), None);
    }

    #[test]
    fn a_controllers_endpoint_needs_a_host_that_others_can_reach() {
        let endpoints = |listeners: &str| -> Vec<_> {
            let config = parse(&format!("controller.listener.names=ctl,OTHER\n{listeners}"));
            config.controller_endpoints.iter().map(|it| format!("{} {} {}", it.listener, it.host, it.port)).collect()
        };
        assert_eq!(endpoints("listeners=A://a:1,CTL://[::1]:2,OTHER://c:3"), ["CTL ::1 2", "OTHER c 3"]);
        assert_eq!(endpoints("listeners=CTL://:2\nadvertised.listeners=A://a:1, ctl://b:4"), ["CTL b 4"]);
        for unknown in ["CTL://:2,OTHER://c:3", "CTL://0.0.0.0:2", "CTL://${env:HOST}:2", "CTL://b:0"] {
            assert_eq!(endpoints(&format!("listeners={unknown}")), [""; 0]);
        }
    }

    #[test]
    fn no_error_shows_a_secret() {
        for key in ["node.id", "log.dirs", "metadata.log.dir", "process.roles", "log.cleanup.policy"] {
            let file = format!("a=b\n{key}=1\\\nssl.key.password=hunter2\n");
            let error = ServerConfig::parse(file.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with(&format!("on line 2, {key} ends with")) && !error.contains("hunter2"), "{error}");
        }
    }
}
