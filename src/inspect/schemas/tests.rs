use serde_json::{Value, json};

use super::decoder::{Decoder, LazyRegistry};
use super::files;
use super::registry::{Origin, Registry};
use crate::format::Offset;
use crate::format::schema::wire::{Part, Payload};

/// A record of one int, which is named `field`.
fn avro(name: &str, field: &str) -> String {
    json!({"type": "record", "name": name, "fields": [{"name": field, "type": "int"}]}).to_string()
}

fn registered(id: i32, subject: &str, schema: &str) -> Value {
    json!({"id": id, "subject": subject, "version": 1, "schema": schema})
}

fn referring(id: i32, subject: &str, to: &str) -> Value {
    let references = json!([{"name": "R", "subject": to, "version": 1}]);
    json!({"id": id, "subject": subject, "version": 1, "schema": "\"R\"", "references": references})
}

fn of_topic(values: impl IntoIterator<Item = Value>) -> Registry {
    let mut registry = Registry::new("_schemas-0".into());
    for (value, offset) in values.into_iter().zip(0..) {
        registry.add(serde_json::from_value(value).unwrap(), Origin::Record(Offset(offset)));
    }
    registry
}

fn of_files(files: &[(&str, &str)]) -> Registry {
    let mut registry = Registry::new("schemas".into());
    files.iter().for_each(|(name, text)| files::add_file(name, text.as_bytes(), &mut registry));
    registry
}

/// The JSON, the problem, or "plain".
fn decode(registry: Registry, topic: &str, part: Part, bytes: &[u8]) -> String {
    let (decoder, mut out) = (Decoder::new(vec![vec![LazyRegistry::ready(registry).into()]], Some(topic)), Vec::new());
    let outcome = Payload::with_prefix(bytes).and_then(|payload| decoder.decode_payload(payload, part, &mut out));
    String::from_utf8(out).unwrap() + &outcome.map_or("plain".into(), |outcome| outcome.problem.unwrap_or_default())
}

fn value(registry: Registry, topic: &str, id: i32, data: &[u8]) -> String {
    decode(registry, topic, Part::Value, &[&[0][..], &id.to_be_bytes(), data].concat())
}

#[test]
fn the_topics_subject_chooses_among_contexts() {
    let registry =
        || of_topic([registered(1, "a-value", &avro("R", "a")), registered(1, ":.east:b-value", &avro("R", "b"))]);
    assert_eq!(value(registry(), "a", 1, &[2]), r#"{"a":1}"#);
    assert_eq!(value(registry(), "b", 1, &[2]), r#"{"b":1}"#);
    assert_eq!(value(registry(), "source.b", 1, &[2]), r#"{"b":1}"#);
    assert!(value(registry(), "cab", 1, &[2]).starts_with("several schemas have the id 1"));
}

#[test]
fn of_two_schemas_with_one_id_the_one_that_fits_is_used() {
    let registry = || of_topic([registered(1, "a-value", "\"string\""), registered(1, "a-value", &avro("R", "a"))]);
    assert_eq!(value(registry(), "a", 1, &[2]), r#"{"a":1}"#);
    assert_eq!(value(registry(), "a", 1, b"\x02x"), r#""x""#);
}

#[test]
fn a_reference_means_the_version_of_its_time_and_context() {
    let registry = || {
        of_topic([
            registered(1, "r", &avro("R", "old")),
            referring(2, "a-value", "r"),
            registered(3, "r", &avro("R", "new")),
            registered(9, ":.east:r", &avro("R", "east")),
            referring(4, "b-value", "r"),
            referring(5, ":.east:c-value", "r"),
            referring(6, "d-value", "gone"),
        ])
    };
    for (id, field) in [(2, "old"), (4, "new"), (5, "east")] {
        assert_eq!(value(registry(), "t", id, &[2]), format!(r#"{{"{field}":1}}"#));
    }
    let missing = "schema 6 cannot be used: it refers to version 1 of subject gone, which is not in _schemas-0";
    assert_eq!(value(registry(), "t", 6, &[2]), missing);
}

#[test]
fn bytes_that_only_begin_with_zero_stay_plain() {
    let registry = || of_topic([registered(1, "a-key", "\"string\""), registered(2, "R", &avro("R", "a"))]);
    let short_string = b"\0\0\0\0\x01\x04AB";
    assert_eq!(decode(registry(), "a", Part::Key, short_string), r#""AB""#);
    assert_eq!(decode(registry(), "b", Part::Value, b"\0\0\0\0\x02\x80\x80\x01"), r#"{"a":8192}"#);
    let window = [&5i32.to_be_bytes()[..], &1_772_366_400_000i64.to_be_bytes()].concat();
    assert_eq!(decode(registry(), "b", Part::Key, &window), "plain");
    for part in [Part::Key, Part::Value] {
        let longs = [5, 2 << 24, 1_772_366_400_000].map(i64::to_be_bytes);
        for bytes in
            longs.iter().map(|long| &long[..]).chain([&short_string[..], &[0, 0, 0, 5], b"\0\x7fdigest of 16!"])
        {
            assert_eq!(decode(registry(), "b", part, bytes), "plain", "{bytes:?}");
        }
    }
    assert_eq!(decode(registry(), "a", Part::Key, b"\0\0\0\0\x09\x04AB"), "schema 9 is not in _schemas-0");
    assert_eq!(value(registry(), "b", 9, &[2]), "schema 9 is not in _schemas-0");
}

#[test]
fn a_files_name_or_its_contents_give_its_id() {
    let schema = avro("R", "a");
    let (by_id, by_version) = (json!({"schema": schema}).to_string(), registered(12, "s", &schema).to_string());
    let forms = [
        ("12.avsc", schema.clone()),
        ("12", schema.clone()),
        ("ids/0012.JSON", format!("\u{feff}{schema}\r\n")),
        ("schema-12.txt", json!(schema).to_string()),
        ("12-orders-value-v3.avsc", schema.clone()),
        ("orders-value-v3-id12.avsc", schema.clone()),
        ("schemaId_12.json", by_id),
        ("versions/3.json", by_version.clone()),
        ("all.json", format!("[{by_version}]")),
        ("topic.txt", format!("{{\"keytype\":\"NOOP\"}}\tnull\n{{\"keytype\":\"SCHEMA\"}}\t{by_version}\n")),
    ];
    for (name, text) in forms {
        assert_eq!(value(of_files(&[(name, &text)]), "t", 12, &[2]), r#"{"a":1}"#, "{name}");
    }
    for name in ["orders-v12.avsc", "orders-value-12.avsc", "paid12.avsc", "12th.avsc"] {
        assert!(of_files(&[(name, &schema)]).is_empty(), "{name}");
    }
}

#[test]
fn a_files_contents_give_its_type() {
    assert_eq!(
        value(of_files(&[("1", "message A { optional int32 a = 1; }")]), "t", 1, &[0, 8, 1, 8, 1]),
        r#"{"a":1}"#
    );
    assert_eq!(value(of_files(&[("1.json", r#"{"type":"object"}"#)]), "t", 1, b"{}"), "{}");
    assert_eq!(value(of_files(&[("1.json", r#""long""#)]), "t", 1, &[2]), "1");
    assert!(
        value(of_files(&[("1.avsc", "{")]), "t", 1, &[2])
            .starts_with("schema 1 cannot be used: 1.avsc: it is not JSON")
    );
}

#[test]
fn files_find_each_other_by_type_name_and_import_path() {
    let middle = json!({"type": "record", "name": "M", "fields": [{"name": "m", "type": "R"}]}).to_string();
    let (inner, other) = (avro("R", "a"), avro("R", "b"));
    let files = [("1.avsc", r#"["R", "M"]"#), ("middle.avsc", &middle), ("7.avsc", &inner), ("8.avsc", &other)];
    assert_eq!(value(of_files(&files[..3]), "t", 1, &[2, 2]), r#"{"m":{"a":1}}"#);
    assert!(value(of_files(&files), "t", 1, &[2, 2]).ends_with("it does not define the type R"));

    let importing = ("1.proto", "import 'shop/b.proto'; message A { optional B b = 1; }");
    for path in ["src/shop/b.proto", "b.proto"] {
        assert_eq!(value(of_files(&[importing, (path, "message B {}")]), "t", 1, &[0, 10, 0, 10, 0]), r#"{"b":{}}"#);
    }
}
