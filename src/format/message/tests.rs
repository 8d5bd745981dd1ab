use proptest::prelude::*;
use serde_json::json;

use super::typed::{FenceBrokerRecord, Named, OffsetCommitValue, PartitionChangeRecord};
use super::*;
use crate::format::LeaderEpoch;

fn shown(value: &[u8], secrets: Secrets) -> serde_json::Value {
    to_json(&Frame::metadata(value).unwrap().decode().unwrap(), secrets)
}

fn config_record(name: &str, value: &str) -> Vec<u8> {
    let compact = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    [&[1, 4, 0, 4][..], &compact("1"), &compact(name), &compact(value), &[0]].concat()
}

#[test]
fn tags_take_their_place_in_definition_order_and_unknown_ones_are_kept() {
    let value = [
        &[1, 5, 0][..],         // PartitionChangeRecord, version 0
        &[0, 0, 0, 7],          // partitionId
        &[0; 16],               // topicId
        &[3],                   // three tags
        &[1, 4, 0, 0, 0, 2],    // leader
        &[0, 5, 2, 0, 0, 0, 2], // isr
        &[99, 2, b'h', b'i'],
    ]
    .concat();
    assert_eq!(
        shown(&value, Secrets::Redact).to_string(),
        r#"{"partitionId":7,"topicId":"AAAAAAAAAAAAAAAAAAAAAA","isr":[2],"leader":2,"unknownTags":{"99":"aGk="}}"#
    );
    let message = Frame::metadata(&value).unwrap().decode().unwrap();
    let change = PartitionChangeRecord::of(&message).unwrap();
    assert_eq!((change.isr, change.replicas, change.leader_recovery_state), (Some(vec![2]), None, -1));
}

#[test]
fn classic_versions_have_fixed_lengths_and_later_fields_default() {
    let value = [&[0, 1][..], &42i64.to_be_bytes(), &[0, 1, b'm'], &5i64.to_be_bytes(), &6i64.to_be_bytes()].concat();
    let message = Frame::coordinator_value(Coordinator::Group, 1, &value).unwrap().decode().unwrap();
    let expected = json!({"offset": 42, "metadata": "m", "commitTimestamp": 5, "expireTimestamp": 6});
    assert_eq!(to_json(&message, Secrets::Redact), expected);
    assert_eq!(OffsetCommitValue::of(&message).unwrap().leader_epoch, LeaderEpoch::NONE);
}

#[test]
fn a_layout_from_an_older_release_gives_later_fields_their_defaults() {
    let table = r#"[
        {"family": "Metadata", "type_id": 7, "name": "FenceBrokerRecord", "versions": [0, 0], "fields": [
            {"name": "id", "kind": "int32", "versions": [0, 9]}]},
        {"family": "Metadata", "type_id": 7, "name": "FenceBrokerRecord", "versions": [1, 1], "fields": [
            {"name": "epoch", "kind": "int64", "versions": [0, 9], "default": {"int": -1}},
            {"name": "id", "kind": "int32", "versions": [0, 9]}]}]"#;
    let message = decode::message(&schema::parse_table(table).leak()[0], 0, &[0, 0, 0, 5]).unwrap();
    assert!(matches!(Named::of(&message), Some(FenceBrokerRecord { id: 5, epoch: -1 })));
    assert_eq!(to_json(&message, Secrets::Redact), json!({"id": 5}));
}

#[test]
fn an_error_inside_a_tag_has_its_position() {
    // One tag of three bytes, `isr`, whose one element is cut short.
    let value = [&[1, 5, 0][..], &[0; 20], &[1, 0, 3, 2, 0, 0]].concat();
    let error = Frame::metadata(&value).unwrap().decode().unwrap_err();
    assert_eq!(error.to_string(), "a field runs past the end, at byte 24 of the PartitionChangeRecord");
}

#[test]
fn every_field_to_hide_exists() {
    for schema in Schema::all() {
        let body = Struct::of_defaults(&schema.fields, 0);
        for name in Secrets::Redact.hidden_fields(&Message { schema, version: 0, body }) {
            assert!(schema.fields.iter().any(|field| field.name == *name), "{} has no {name}", schema.name);
        }
    }
}

#[test]
fn an_unknown_type_or_version_is_not_malformed() {
    let decode = |value: &'static [u8]| Frame::metadata(value).unwrap().decode().unwrap_err();
    assert_eq!(decode(&[1, 120, 0, 0]), Undecoded::UnknownType(120));
    assert_eq!(decode(&[1, 20, 9, 0]), Undecoded::UnknownVersion { name: "NoOpRecord", version: 9 });
    assert_eq!(decode(&[1, 20, 0, 0, 0]).to_string(), "bytes follow the last field, at byte 1 of the NoOpRecord");
    assert_eq!(decode(&[1, 2, 0, 0]).to_string(), "name is null, which it may not be, at byte 1 of the TopicRecord");
    assert_eq!(Frame::metadata(&[1, 20, 9, 0]).unwrap().decode_any_version().unwrap().version, 9);
}

#[test]
fn a_list_cannot_ask_for_memory() {
    let error = Frame::subscription(&[0, 0, 0x7f, 0xff, 0xff, 0xff]).unwrap().decode().unwrap_err();
    assert_eq!(error.to_string(), "topics has more elements than bytes, at byte 4 of the ConsumerProtocolSubscription");
    let many = [&[0, 0][..], &3_000_000i32.to_be_bytes(), &vec![0; 6_000_000]].concat();
    let error = Frame::subscription(&many).unwrap().decode().unwrap_err();
    assert_eq!(error.to_string(), "a message has too many values, at byte 4 of the ConsumerProtocolSubscription");
}

#[test]
fn secrets_are_hidden_unless_asked_for() {
    for name in ["listener.name.a.ssl.keystore.key", "ssl.key.password", "listener.name.a.plain.sasl.jaas.config"] {
        assert_eq!(shown(&config_record(name, "x"), Secrets::Redact)["value"], REDACTED);
        assert_eq!(shown(&config_record(name, "x"), Secrets::Show)["value"], "x");
    }
    assert_eq!(shown(&config_record("ssl.keystore.type", "PEM"), Secrets::Redact)["value"], "PEM");
    let scram = [1, 11, 0, 2, b'u', 1, 2, 7, 2, 8, 2, 9, 0, 0, 16, 0, 0];
    let expected = json!({"name": "u", "mechanism": 1, "salt": REDACTED, "storedKey": REDACTED,
        "serverKey": REDACTED, "iterations": 4096});
    assert_eq!(shown(&scram, Secrets::Redact), expected);
}

#[test]
fn a_config_is_shown_only_if_kafka_shows_it() {
    for (resource_type, name, is_shown) in [
        (4, "log.retention.ms", true),
        (4, "leader.replication.throttled.rate", true),
        (4, "listener.name.a.ssl.keystore.location", true),
        (4, "listener.name.a.plain.sasl.login.class", true),
        (4, "listener.name.a.oauthbearer.sasl.oauthbearer.token.endpoint.url", false),
        (4, "ldap.bind.pwd", false),
        (4, "retention.ms", false),
        (2, "retention.ms", true),
        (2, "message.format.version", true),
        (2, "vendor.upload.url", false),
        (32, "consumer.session.timeout.ms", true),
        (32, "vendor.upload.url", false),
        (16, "match", true),
        (64, "retention.ms", false),
    ] {
        assert_eq!(Secrets::Redact.config_value(resource_type, name, "x") == "x", is_shown, "{resource_type} {name}");
    }
}

#[test]
fn a_changed_message_keeps_its_unknown_tags_in_the_order_of_tags() {
    let value = |tags: &[u8]| [&[1, 5, 0][..], &[0; 20], tags].concat();
    let original = value(&[2, 1, 4, 0, 0, 0, 2, 99, 2, b'h', b'i']);
    let message = Frame::metadata(&original).unwrap().decode().unwrap();
    let changed = PartitionChangeRecord { isr: Some(vec![3]), leader: -2, ..Named::of(&message).unwrap() };
    assert_eq!(changed.encode_over(&message), Ok(value(&[2, 0, 5, 2, 0, 0, 0, 3, 99, 2, b'h', b'i'])));
    assert_eq!(changed.encode(0), Ok(value(&[1, 0, 5, 2, 0, 0, 0, 3])));
    let error = FenceBrokerRecord { id: 1, epoch: 1 }.encode_over(&message).unwrap_err();
    assert_eq!(error.to_string(), "a PartitionChangeRecord is not a FenceBrokerRecord");
}

#[test]
fn a_value_that_kafka_could_not_read_is_not_encoded() {
    let (change, config) = ([&[1, 5, 0][..], &[0; 21]].concat(), config_record("a", "b"));
    for (value, name, new, reason) in [
        (&change, "directories", Value::List(Vec::new()), "directories does not exist"),
        (&change, "partitionId", Value::Int(1 << 31), "partitionId has no room for 2147483648"),
        (&change, "topicId", Value::Int(1), "topicId has another type"),
        (&change, "isr", Value::Int(1), "isr must be a list"),
        (&change, "isr", Value::List(vec![Value::Null]), "isr has another type"),
        (&config, "name", Value::Null, "in version 0 of ConfigRecord, name may not be null"),
        (&config, "value", Value::Text("x".repeat(32_768).into()), "value may not be longer than 32767 bytes"),
    ] {
        let mut message = Frame::metadata(value).unwrap().decode().unwrap();
        let index = message.body.fields.iter().position(|field| field.name == name).unwrap();
        message.body.values[index] = new;
        let error = message.encode().unwrap_err().to_string();
        assert!(error.ends_with(reason), "{error}");
    }
    let error = FenceBrokerRecord { id: 1, epoch: 1 }.encode(9).unwrap_err();
    assert_eq!(error.to_string(), "FenceBrokerRecord has no version 9");
}

proptest! {
    #[test]
    fn any_bytes_are_malformed_or_decode_and_encode(body in prop::collection::vec(prop_oneof![0..3u8, any::<u8>()], 0..120)) {
        for schema in Schema::all() {
            for version in schema.versions.0..=schema.versions.1 {
                match (Frame { family: schema.family, type_id: schema.type_id, version, body: &body }).decode() {
                    Ok(message) => {
                        let bytes = message.encode()?;
                        let frame = Frame { family: schema.family, type_id: schema.type_id, version, body: &[] };
                        let again = Frame { body: &bytes[frame.encode().len()..], ..frame }.decode()?;
                        prop_assert_eq!(to_json(&again, Secrets::Show), to_json(&message, Secrets::Show));
                    }
                    Err(error) => prop_assert!(matches!(error, Undecoded::Malformed(_))),
                }
            }
        }
    }
}
