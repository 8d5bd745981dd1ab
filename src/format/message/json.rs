//! Messages as JSON, for people.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value as Json};

use super::frame::Frame;
use super::secrets::{REDACTED, Secrets};
use super::typed::{GroupMember, GroupMetadataValue, Named};
use super::value::{Message, Struct, Value};

/// The message's fields in definition order, without tagged fields that have their default. Bytes are
/// base64, unknown tags go under `unknownTags`, and consumers' subscriptions and assignments are decoded.
pub fn to_json(message: &Message, secrets: Secrets) -> Json {
    let mut json = object(&message.body);
    let hidden = secrets.hidden_fields(message);
    for (name, value) in &mut json {
        // A newer release may keep more of the same secret in a new tag.
        let is_hidden = hidden.contains(&name.as_str()) || (name == "unknownTags" && !hidden.is_empty());
        if is_hidden && !value.is_null() {
            *value = REDACTED.into();
        }
    }
    if let Some(GroupMetadataValue { protocol_type: "consumer", members, .. }) = Named::of(message) {
        let shown = json.get_mut("members").and_then(Json::as_array_mut).into_iter().flatten();
        shown.zip(&members).for_each(|(shown, member)| decode_member(shown, member));
    }
    json.into()
}

fn decode_member(shown: &mut Json, member: &GroupMember) {
    let (subscription, assignment) = (Frame::subscription(member.subscription), Frame::assignment(member.assignment));
    for (name, frame) in [("subscription", subscription), ("assignment", assignment)] {
        if let Some(message) = frame.ok().and_then(|frame| frame.decode_any_version().ok()) {
            shown[name] = object(&message.body).into();
        }
    }
}

fn object(fields: &Struct) -> Map<String, Json> {
    let entries = fields.entries().filter(|entry| !entry.is_tagged_default());
    let mut json: Map<_, _> = entries.map(|entry| (entry.field.name.to_owned(), plain(entry.value))).collect();
    if !fields.unknown_tags.is_empty() {
        let tags = fields.unknown_tags.iter().map(|(tag, bytes)| (tag.to_string(), STANDARD.encode(bytes)));
        json.insert("unknownTags".to_owned(), tags.collect());
    }
    json
}

fn plain(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(value) => (*value).into(),
        Value::Int(value) => (*value).into(),
        Value::Float(value) if value.is_finite() => (*value).into(),
        Value::Float(value) => value.to_string().into(),
        Value::Uuid(value) => value.to_string().into(),
        Value::Text(text) => text.as_ref().into(),
        Value::Bytes(bytes) => STANDARD.encode(bytes).into(),
        Value::List(values) => values.iter().map(plain).collect(),
        Value::Struct(fields) => object(fields).into(),
    }
}
