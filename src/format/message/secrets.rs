//! What is shown only under `--show-secrets`.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::typed::{
    ConfigRecord, DelegationTokenRecord, Named, RemoveDelegationTokenRecord, UserScramCredentialRecord,
};
use super::value::Message;

pub const REDACTED: &str = "[redacted]";

/// The resource types of configs.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;

/// `tools/config_table.py RELEASE` brings it up to date.
static PUBLIC: LazyLock<PublicConfigs> =
    LazyLock::new(|| serde_json::from_str(include_str!("public_configs.json")).expect("the table is generated"));

/// The configs that Kafka defines, other than those of type password.
#[derive(serde::Deserialize)]
#[serde(bound = "'de: 'static")]
struct PublicConfigs {
    broker: HashSet<&'static str>,
    /// Those of a broker that can be set for one SASL mechanism of one listener.
    mechanism: Vec<&'static str>,
    topic: HashSet<&'static str>,
    group: HashSet<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    Redact,
    Show,
}

impl Secrets {
    pub fn shown_if(is_asked: bool) -> Self {
        if is_asked { Self::Show } else { Self::Redact }
    }

    /// A secret, as it may be shown.
    pub fn redact(self, secret: &str) -> &str {
        if self == Self::Redact { REDACTED } else { secret }
    }

    /// A config's value, as it may be shown.
    pub fn config_value<'a>(self, resource_type: i8, name: &str, value: &'a str) -> &'a str {
        if is_public_config(resource_type, name) { value } else { self.redact(value) }
    }

    /// The fields of `message` to hide.
    pub fn hidden_fields(self, message: &Message) -> &'static [&'static str] {
        match message.schema.name {
            _ if self == Self::Show => &[],
            _ if ConfigRecord::of(message)
                .is_some_and(|config| !is_public_config(config.resource_type, config.name)) =>
            {
                &["value"]
            }
            UserScramCredentialRecord::NAME => &["salt", "storedKey", "serverKey"],
            // A token's password is computed from its id.
            DelegationTokenRecord::NAME | RemoveDelegationTokenRecord::NAME => &["tokenId"],
            _ => &[],
        }
    }
}

/// As in Kafka's answer to DescribeConfigs, a config that it does not define is secret, since a plugin may read it.
pub fn is_public_config(resource_type: i8, name: &str) -> bool {
    match resource_type {
        TOPIC => PUBLIC.topic.contains(name),
        GROUP => PUBLIC.group.contains(name),
        BROKER => match name.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.')) {
            Some((_, name)) => PUBLIC.broker.contains(name) || PUBLIC.mechanism.iter().any(|end| name.ends_with(end)),
            None => PUBLIC.broker.contains(name),
        },
        BROKER_LOGGER | CLIENT_METRICS => true,
        _ => false,
    }
}
