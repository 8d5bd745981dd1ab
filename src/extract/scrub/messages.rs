//! Scrubs one record. Of Kafka's own messages the numbers remain, and the text that a rule here allows.

use std::borrow::Cow;

use super::alias;
use super::filler::{self, FILLER};
use super::names::{NameKind, Names};
use crate::format::batch::Header;
use crate::format::control;
use crate::format::message::typed::{ConfigRecord, GroupMetadataValue, Named};
use crate::format::message::{Coordinator, Family, Frame, Message, Secrets, Struct, Undecoded, Value};
use crate::format::names::{self, is_legal_topic};
use crate::format::record::Record;
use crate::format::rewrite::Fields;
use crate::state::image::{BROKER_RESOURCE, TOPIC_RESOURCE};

/// Kafka's own words, which are the same in every cluster.
const WORDS: &str = "* compact connect consumer cooperative-sticky createtime delete false gzip logappendtime lz4 \
    producer range roundrobin simple snappy sticky stream true uncompressed uniform zstd client-id ip user";
/// No message has had so many versions.
const HIGHEST_VERSION: i16 = 15;

/// How much of an application's record remains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The length of each field.
    Lengths,
    /// Whether its key and its value are null.
    Nulls,
}

/// What remains of a string.
#[derive(Clone, Copy)]
enum Rule {
    Nothing,
    Name(NameKind),
    /// All of it, if it is numbers and [`WORDS`] with commas or colons between.
    Words,
    /// The `User:` without which Kafka does not parse a principal.
    PrincipalType,
    /// Only whether it equals another, since a later record replaces or removes it by this name.
    Alias,
}

struct MessageScrubber<'a> {
    names: &'a Names,
    message: &'static str,
    family: Family,
    resource_name: Rule,
    /// It sets a config that Kafka defines, to a value that remains.
    is_harmless_config: bool,
    /// Its members' subscriptions and assignments are those of the consumer protocol.
    is_consumer_group: bool,
}

/// `topic` is that of the record's log.
pub fn record(names: &Names, topic: &str, batch: &Header, record: &Record, detail: Detail) -> Fields<'static> {
    let size = |bytes: &[u8]| if detail == Detail::Lengths { bytes.len() } else { 0 };
    let (key, value) = internal(names, topic, batch, record);
    let or_filler = |new: Option<Vec<u8>>, old: &[u8]| new.map_or_else(|| filler::bytes(size(old)), Cow::from);
    let header = |(key, value): (&[u8], Option<&[u8]>)| {
        (filler::short(key.len()), value.map(|value| filler::short(value.len())))
    };
    Fields {
        key: record.key.map(|old| or_filler(key, old)),
        value: record.value.map(|old| or_filler(value, old)),
        headers: record.headers.filter(|_| detail == Detail::Lengths).map(header).collect(),
    }
}

/// The key and the value, each where it is one of Kafka's own messages.
fn internal(names: &Names, topic: &str, batch: &Header, record: &Record) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
    let scrub = |frame: Option<Frame>| scrub_frame(names, frame?);
    let coordinator = match topic {
        _ if batch.is_control() => {
            let kind = control::type_of(record).ok().filter(|kind| (0..=u8::MAX.into()).contains(kind));
            return (kind.map(|kind| control::key(kind).to_vec()), scrub(Frame::control(record).ok()));
        }
        names::METADATA_TOPIC => return (None, scrub(record.value.and_then(|value| Frame::metadata(value).ok()))),
        names::REMOTE_METADATA_TOPIC => {
            return (None, scrub(record.value.and_then(|value| Frame::remote_log(value).ok())));
        }
        names::OFFSETS_TOPIC => Coordinator::Group,
        names::TRANSACTIONS_TOPIC => Coordinator::Transaction,
        names::SHARE_STATE_TOPIC => Coordinator::Share,
        _ => return (None, None),
    };
    // An application's batch may have been written here by mistake, so the key and the value must both fit exactly.
    let frames = || {
        let key = Frame::coordinator_key(coordinator, record.key?).ok().filter(|key| key.fills_its_bytes())?;
        let value =
            record.value.map(|value| Frame::coordinator_value(coordinator, key.type_id, value)).transpose().ok()?;
        value.is_none_or(Frame::fills_its_bytes).then_some((key, value))
    };
    frames().map_or((None, None), |(key, value)| (scrub(Some(key)), scrub(value)))
}

/// A metadata record that does not decode stays so: of an unknown type, or malformed.
fn scrub_frame(names: &Names, frame: Frame) -> Option<Vec<u8>> {
    let undecodable = |type_id, version| {
        let is_metadata = matches!(frame.family, Family::Metadata | Family::RemoteLog);
        is_metadata.then(|| Frame { type_id, version, body: &filler::bytes(frame.body.len()), ..frame }.encode())
    };
    match frame.decode_any_version() {
        Ok(message) if frame.version >= 0 => {
            scrub_message(names, Message { version: message.version.min(HIGHEST_VERSION), ..message })
        }
        Err(Undecoded::UnknownType(_)) => undecodable(FILLER.into(), 0),
        _ => undecodable(frame.type_id, frame.version.min(HIGHEST_VERSION)),
    }
}

fn scrub_message(names: &Names, message: Message) -> Option<Vec<u8>> {
    let config = ConfigRecord::of(&message);
    let is_harmless_config = config.as_ref().is_some_and(|config| {
        let is_defined = Secrets::Redact.hidden_fields(&message).is_empty() || config.name == "confluent.tier.enable";
        // Any name passes for a logger's.
        [TOPIC_RESOURCE, BROKER_RESOURCE].contains(&config.resource_type)
            && is_defined
            && config.value.is_none_or(are_words)
    });
    let scrubber = MessageScrubber {
        names,
        message: message.schema.name,
        family: message.schema.family,
        resource_name: match config.map(|config| config.resource_type) {
            Some(TOPIC_RESOURCE) => Rule::Name(NameKind::Topic),
            Some(BROKER_RESOURCE) => Rule::Words,
            _ => Rule::Alias,
        },
        is_harmless_config,
        is_consumer_group: GroupMetadataValue::of(&message).is_some_and(|group| group.protocol_type == "consumer"),
    };
    // A value borrows its bytes, so the new ones are all made before any is put in.
    let mut new_bytes = Vec::new();
    let mut message = message;
    each_leaf(&mut message.body, "", &mut |parent, field, value| match value {
        Value::Text(text) => *text = scrubber.text(scrubber.rule(parent, field), text).into(),
        Value::Uuid(id) => *id = alias::id(*id),
        Value::Bytes(bytes) => new_bytes.push(scrubber.bytes(field, bytes)),
        _ => {}
    });
    let mut new_bytes = new_bytes.iter();
    each_leaf(&mut message.body, "", &mut |_, _, value| {
        if let Value::Bytes(bytes) = value {
            *bytes = new_bytes.next().map_or(&[], |new| new);
        }
    });
    message.encode().ok()
}

/// Visits each value with the names of its field and of the field around that. It drops the unknown tags.
fn each_leaf<'a>(body: &mut Struct<'a>, parent: &str, visit: &mut impl FnMut(&str, &str, &mut Value<'a>)) {
    body.unknown_tags.clear();
    for (field, value) in body.entries_mut() {
        let elements = match value {
            Value::List(elements) => elements.as_mut_slice(),
            one => std::slice::from_mut(one),
        };
        for element in elements {
            match element {
                Value::Struct(inner) => each_leaf(inner, field.name, visit),
                leaf => visit(parent, field.name, leaf),
            }
        }
    }
}

impl MessageScrubber<'_> {
    fn rule(&self, parent: &str, field: &str) -> Rule {
        match (self.message, parent, field) {
            (_, _, "topic" | "topics" | "topicName" | "subscribedTopicNames") | ("TopicRecord", _, "name") => {
                Rule::Name(NameKind::Topic)
            }
            (_, "topicIdPartition", "name") if self.family == Family::RemoteLog => Rule::Name(NameKind::Topic),
            (_, _, "group" | "groupId") => Rule::Name(NameKind::Group),
            (_, _, "transactionalId") => Rule::Name(NameKind::TransactionalId),
            (_, "endPoints" | "endpoints", "name") => Rule::Name(NameKind::Listener),
            (_, "features", "name") | ("FeatureLevelRecord", _, "name") | ("ClientQuotaRecord", _, "key") => {
                Rule::Name(NameKind::Setting)
            }
            ("ConfigRecord", _, "name") if self.is_harmless_config => Rule::Name(NameKind::Setting),
            ("ConfigRecord", _, "value") if self.is_harmless_config => Rule::Words,
            ("ConfigRecord", _, "resourceName") => self.resource_name,
            // Under its own name, a config with filler for a value would stop a broker.
            ("ConfigRecord" | "UserScramCredentialRecord" | "RemoveUserScramCredentialRecord", _, "name")
            | (_, _, "memberId" | "leader" | "instanceId" | "groupInstanceId" | "tokenId" | "entityName")
            | (_, _, "regularExpression" | "subscribedTopicRegex") => Rule::Alias,
            (_, _, "protocolType" | "protocol" | "serverAssignor" | "entityType" | "subtopologyId") => Rule::Words,
            (_, _, "principal" | "owner" | "requester" | "renewers") => Rule::PrincipalType,
            _ => Rule::Nothing,
        }
    }

    fn text(&self, rule: Rule, text: &str) -> String {
        match rule {
            Rule::Name(kind) if kind != NameKind::Topic || is_legal_topic(text) => {
                self.names.note(kind, text);
                text.to_owned()
            }
            Rule::Words if are_words(text) => text.to_owned(),
            Rule::PrincipalType if let Some((kind, name)) = text.split_once(':') => {
                format!("{}:{}", if kind == "User" { kind.to_owned() } else { filler::text(kind) }, filler::text(name))
            }
            Rule::Alias => alias::text(text),
            _ => filler::text(text),
        }
    }

    fn bytes(&self, field: &str, bytes: &[u8]) -> Cow<'static, [u8]> {
        let frame = match field {
            "subscription" if self.is_consumer_group => Frame::subscription(bytes).ok(),
            "assignment" if self.is_consumer_group => Frame::assignment(bytes).ok(),
            _ => None,
        };
        frame
            .filter(|frame| frame.fills_its_bytes())
            .and_then(|frame| scrub_frame(self.names, frame))
            .map_or_else(|| filler::bytes(bytes.len()), Cow::from)
    }
}

fn are_words(text: &str) -> bool {
    text.split([',', ':']).map(str::trim).all(|word| {
        word.is_empty() || word.parse::<f64>().is_ok() || WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word))
    })
}
