use base64::prelude::{BASE64_STANDARD as STANDARD, Engine};
use proptest::prelude::*;
use prost_reflect::DynamicMessage;
use serde_json::{Value, json};

use super::registered::{Registered, SchemaType};
use super::wire::{Payload, SchemaId};
use super::{Schema, protobuf_imports};
use crate::format::bytes::put_varint;

fn parse(schema_type: SchemaType, text: &str, references: &[(&str, &str)]) -> Result<Schema, String> {
    Schema::parse(schema_type, text, references, &|_| None).map_err(|error| error.to_string())
}

/// The JSON, or the problem.
fn decode(schema: &Schema, bytes: &[u8]) -> String {
    let mut out = b"kept".to_vec();
    let decoded = schema.decode(Payload { id: SchemaId::Number(1), rest_of_header: None, bytes }, &mut out);
    let json = String::from_utf8(out).unwrap().strip_prefix("kept").unwrap().to_owned();
    match decoded {
        Ok(decoded) => decoded.violation.unwrap_or(json),
        Err(problem) => json + problem.reason(),
    }
}

fn avro(schema: Value, bytes: &[u8]) -> String {
    decode(&parse(SchemaType::Avro, &schema.to_string(), &[]).unwrap(), bytes)
}

fn record(name: &str, fields: impl IntoIterator<Item = Value>) -> Value {
    let fields = fields.into_iter().zip('a'..).map(|(of_type, name)| json!({"name": name, "type": of_type}));
    json!({"type": "record", "name": name, "fields": fields.collect::<Vec<_>>()})
}

fn longs(numbers: &[i64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.iter().for_each(|number| put_varint(&mut bytes, *number));
    bytes
}

#[test]
fn avro_times_read_as_iso_8601_or_stay_numbers() {
    for (name, of_type, count, wanted) in [
        ("timestamp-nanos", "long", -1, r#""1969-12-31T23:59:59.999999999Z""#),
        ("local-timestamp-nanos", "long", 1, r#""1970-01-01T00:00:00.000000001""#),
        ("local-timestamp-micros", "long", 1_000_000, r#""1970-01-01T00:00:01.000000""#),
        ("timestamp-millis", "long", 253_402_300_799_999, r#""9999-12-31T23:59:59.999Z""#),
        ("timestamp-millis", "long", 253_402_300_800_000, "253402300800000"),
        ("timestamp-millis", "long", i64::MIN, "-9223372036854775808"),
        ("date", "int", -719_162, r#""0001-01-01""#),
        ("date", "int", -719_163, "-719163"),
        ("time-millis", "int", 86_400_000, "86400000"),
        ("time-micros", "long", -1, "-1"),
        ("no-such-type", "long", 5, "5"),
        ("date", "long", 5, "5"),
    ] {
        assert_eq!(avro(json!({"type": of_type, "logicalType": name}), &longs(&[count])), wanted, "{name}");
    }
}

#[test]
fn avro_binary_types_read_as_text() {
    let fixed = |name, size| json!({"type": "fixed", "name": "F", "size": size, "logicalType": name});
    let uuid = Vec::from_iter(0xf0..=0xff);
    assert_eq!(avro(fixed("uuid", 16), &uuid), r#""f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff""#);
    assert_eq!(avro(fixed("duration", 12), &[14, 0, 0, 0, 2, 0, 0, 0, 0xed, 3, 0, 0]), r#""P14M2DT1.005S""#);
    let decimal = |scale| json!({"type": "bytes", "logicalType": "decimal", "precision": 9999, "scale": scale});
    assert_eq!(avro(decimal(3), &[0xfb]), r#""-0.005""#);
    assert_eq!(avro(decimal(0), &[]), r#""0""#);
    assert_eq!(avro(decimal(5000), &[7]), r#""7E-5000""#);
    assert_eq!(avro(decimal(0), &[1; 1025]), "a decimal has more than 1024 bytes");
    let big = record("R", [json!({"type": "bytes", "logicalType": "big-decimal"})]);
    assert_eq!(avro(big, &[6, 2, 12, 5]), r#"{"a":"12E3"}"#);
    assert_eq!(avro(json!("float"), &0.1f32.to_le_bytes()), "0.1");
    assert_eq!(avro(json!("double"), &f64::NAN.to_le_bytes()), r#""NaN""#);
}

#[test]
fn avro_blocks_may_state_their_size() {
    let bytes = longs(&[-2, 2, 7, 8, 1, 9, 0]);
    assert_eq!(avro(json!({"type": "array", "items": "int"}), &bytes), "[7,8,9]");
}

#[test]
fn avro_data_that_does_not_fit_is_refused() {
    for (schema, bytes, wanted) in [
        (json!("string"), longs(&[i64::MAX]), "a field runs past the end"),
        (json!("string"), longs(&[-1]), "a length is negative"),
        (json!("string"), vec![2, 0xff], "a string is not UTF-8"),
        (json!("int"), longs(&[1 << 31]), "an int is too large"),
        (json!("int"), longs(&[1, 1]), "more bytes follow its end"),
        (json!("boolean"), vec![2], "a boolean is neither 0 nor 1"),
        (json!(["null"]), longs(&[1]), "a union has no such branch"),
        (json!({"type": "enum", "name": "E", "symbols": ["A"]}), longs(&[-1]), "an enum has no such symbol"),
        (json!({"type": "array", "items": "null"}), longs(&[i64::MAX, 0]), "its JSON would be too large"),
        (record("R", [json!("R")]), vec![], "it is nested more than 100 levels deep"),
        (record("R", [json!(["null", "R"])]), vec![2; 1 << 20], "it is nested more than 100 levels deep"),
    ] {
        assert_eq!(avro(schema, &bytes), wanted);
    }
}

#[test]
fn an_avro_schema_that_doubles_at_each_level_is_bounded() {
    let level =
        |n: u32| record(&format!("L{n}"), vec![json!(if n == 0 { "null".into() } else { format!("L{}", n - 1) }); 2]);
    assert_eq!(avro(record("All", (0..60).map(level)), &[]), "its JSON would be too large");
}

#[test]
fn avro_schemas_that_only_a_registry_accepts_are_read() {
    let field = json!({"name": "first name", "type": "string", "default": null});
    let schema = json!({"type": "record", "name": "Value", "namespace": "db-1.2024", "fields": [field]});
    assert_eq!(avro(schema, b"\x02x"), r#"{"first name":"x"}"#);
}

#[test]
fn an_avro_schema_uses_types_nested_in_its_references() {
    let outer = record("Outer", [record("Inner", [json!("int")])]).to_string();
    let schema = parse(SchemaType::Avro, r#"["Outer", "Inner"]"#, &[("Outer", &outer)]).unwrap();
    assert_eq!(decode(&schema, &longs(&[1, 5])), r#"{"a":5}"#);
    assert_eq!(parse(SchemaType::Avro, r#"["Outer"]"#, &[]).err().unwrap(), "it does not define the type Outer");
}

fn protobuf(body: &str, bytes: &[u8]) -> String {
    decode(&parse(SchemaType::Protobuf, &format!("syntax = 'proto3'; {body}"), &[]).unwrap(), bytes)
}

/// A field with a length.
fn nested(number: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    prost_reflect::prost::encoding::encode_varint(bytes.len() as u64, &mut field);
    [&field, bytes].concat()
}

#[test]
fn message_indexes_count_the_messages_in_the_text() {
    let with_map = "message A { map<string, int32> m = 1; message B { int32 b = 1; } }";
    assert_eq!(protobuf(with_map, &longs(&[2, 0, 0])), r#"{"b":0}"#);
    let spelled_out = "message A { repeated MEntry m = 1;
        message MEntry { option map_entry = true; string key = 1; int32 value = 2; }
        message B { int32 b = 1; } message C { int32 c = 1; } }";
    assert_eq!(protobuf(spelled_out, &longs(&[2, 0, 1])), r#"{"b":0}"#);
    assert_eq!(protobuf(spelled_out, &[&[0], &*nested(1, b"\x0a\x01k\x10\x05")].concat()), r#"{"m":{"k":5}}"#);
    for indexes in [&[1, 1][..], &[-1], &[1, -1], &[i32::MAX.into(), 0, 0, 0]] {
        assert_eq!(protobuf(with_map, &longs(indexes)), "its message indexes name no message");
    }
}

#[test]
fn a_schema_of_one_public_import_stands_for_it() {
    let wrapper = "import public 'google/protobuf/timestamp.proto';";
    assert_eq!(protobuf(wrapper, &[0, 8, 1]), r#""1970-01-01T00:00:01Z""#);
}

#[test]
fn public_imports_pass_along_a_chain() {
    let references = [("d", "message D {}"), ("c", "import public 'd';"), ("b", "import public 'c';")];
    let schema = parse(SchemaType::Protobuf, "import 'b'; message A { optional D d = 1; }", &references).unwrap();
    assert_eq!(decode(&schema, &[0, 10, 0]), r#"{"d":{}}"#);
}

#[test]
fn protobuf_shows_what_its_schema_does_not_explain() {
    assert_eq!(protobuf("message A {}", b"\0\x38\x01\x42\x01x\x38\x02"), r#"{"7":[1,2],"8":["eA=="]}"#);
    let any = "import 'google/protobuf/any.proto'; message A { google.protobuf.Any a = 1; }";
    let bytes = [&[0], &*nested(1, &[nested(1, b"x/B"), nested(2, &[1])].concat())].concat();
    assert_eq!(protobuf(any, &bytes), r#"{"a":{"type_url":"x/B","value":"AQ=="}}"#);
    let time = "import 'google/protobuf/timestamp.proto'; message A { google.protobuf.Timestamp a = 1; }";
    let bytes = [&[0], &*nested(1, b"\x08\x80\x80\x80\x80\x80\x80\x01")].concat();
    assert_eq!(protobuf(time, &bytes), r#"{"a":{"seconds":4398046511104,"nanos":0}}"#);
}

#[test]
fn protobuf_nesting_is_bounded() {
    let schema = "import 'google/protobuf/any.proto'; message A { A a = 1; google.protobuf.Any any = 2; }";
    let messages = (0..500).fold(Vec::new(), |inner, _| nested(1, &inner));
    let anys = (0..500).fold(Vec::new(), |inner, _| nested(2, &[nested(1, b"x/A"), nested(2, &inner)].concat()));
    for bytes in [messages, anys, vec![3 << 3 | 3; 1 << 20]] {
        assert_eq!(protobuf(schema, &[&[0], &*bytes].concat()), "it is nested more than 100 levels deep");
    }
}

#[test]
fn only_imports_that_fields_use_are_needed() {
    let validated = "import 'validate.proto'; message A { int32 a = 1 [(validate.rules).int32.gt = 0]; }";
    assert_eq!(protobuf(validated, &[0]), r#"{"a":0}"#);
    let problem = |text, references| parse(SchemaType::Protobuf, text, references).err().unwrap();
    assert!(
        problem("import 'b.proto'; message A { optional B b = 1; }", &[]).starts_with("its import b.proto is missing")
    );
    assert!(problem("import 'b';", &[("b", "import 'b';")]).contains("cycle"));
}

#[test]
fn descriptors_that_no_compiler_writes_are_refused() {
    for (descriptor, wanted) in [
        (nested(12, b"editions"), r#"the syntax "editions" is not supported"#),
        (nested(2, b".shop"), "it has an invalid name"),
        (nested(4, &nested(1, b"")), "it has an invalid name"),
    ] {
        assert_eq!(parse(SchemaType::Protobuf, &STANDARD.encode(descriptor), &[]).err().unwrap(), wanted);
    }
}

#[test]
fn every_known_import_compiles() {
    let google = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng money month \
        phone_number postal_address quaternion timeofday";
    let names = google.split(' ').map(|name| format!("google/type/{name}.proto"));
    for name in names.chain(["decimal", "variant"].map(|name| format!("confluent/type/{name}.proto"))) {
        assert_eq!(parse(SchemaType::Protobuf, &protobuf_imports::source(&name).unwrap(), &[]).err(), None, "{name}");
    }
}

const MERGED: &str = "syntax = 'proto3'; message A {
    int32 a = 1; repeated sint32 b = 2; A c = 3; repeated A d = 4;
    oneof first { uint32 e = 5; A f = 6; } oneof second { bool g = 7; A h = 8; } }";

/// Fields of [`MERGED`] in any order and number, which no serializer would write.
fn any_fields() -> impl Strategy<Value = Vec<u8>> {
    let varint =
        (prop::sample::select(&[1u8, 2, 5, 7][..]), 0..128u8).prop_map(|(number, byte)| vec![number << 3, byte]);
    let packed = prop::collection::vec(0..128u8, 0..3).prop_map(|bytes| nested(2, &bytes));
    let field = prop_oneof![varint, packed].prop_recursive(3, 30, 5, |inner| {
        (prop::sample::select(&[3u8, 4, 6, 8][..]), prop::collection::vec(inner, 0..5))
            .prop_map(|(number, fields)| nested(number, &fields.concat()))
    });
    prop::collection::vec(field, 0..10).prop_map(|fields| fields.concat())
}

#[test]
fn repeated_occurrences_merge_as_in_prost_reflect() {
    let file = protox::file::File::from_source("a", MERGED).unwrap();
    let mut pool = prost_reflect::DescriptorPool::new();
    pool.add_file_descriptor_proto(file.into()).unwrap();
    let schema = parse(SchemaType::Protobuf, MERGED, &[]).unwrap();
    proptest!(|(bytes in any_fields())| {
        let merged = DynamicMessage::decode(pool.get_message_by_name("A").unwrap(), &*bytes).unwrap();
        let canonical = prost_reflect::prost::Message::encode_to_vec(&merged);
        prop_assert_eq!(decode(&schema, &[&[0], &*bytes].concat()), decode(&schema, &[&[0], &*canonical].concat()));
    });
}

fn json_schema(schema: Value, text: &str) -> String {
    let address = json!({"$defs": {"city": {"type": "string"}}}).to_string();
    decode(&parse(SchemaType::Json, &schema.to_string(), &[("address.json", &address)]).unwrap(), text.as_bytes())
}

#[test]
fn json_is_made_compact_and_keeps_its_digits() {
    let text = r#" { "a b" : [ 12345678901234567890123.10, "Z\u00fcrich \" \u001b" ] }"#;
    assert_eq!(json_schema(json!({}), text), r#"{"a b":[12345678901234567890123.10,"Zürich \" \u001b"]}"#);
    assert!(json_schema(json!({}), "{} {}").starts_with("it is not JSON"));
    assert!(json_schema(json!({}), &"[".repeat(1 << 20)).starts_with("it is not JSON"));
}

#[test]
fn json_that_breaks_its_schema_is_reported() {
    let city = json!({"$ref": "address.json#/$defs/city"});
    for (schema, text, wanted) in [
        (json!({"items": {"properties": {"c": city}}}), r#"[{},{"c":1}]"#, r#"/1/c is not of type "string""#),
        (json!({"required": ["a"]}), "{}", r#"the document has no property "a""#),
        (json!({"properties": {"a": {}}, "additionalProperties": false}), r#"{"a":1,"b":2}"#, "/b is not allowed"),
        (json!({"oneOf": [{"type": "null"}, {"enum": [1]}]}), "2", "the document matches no branch of its oneOf"),
        (json!({"allOf": [{"maximum": 5}]}), "6", "the document breaks its maximum of 5"),
        (json!({"type": "integer", "enum": [1], "const": 1, "minLength": 9}), "1.0", "1.0"),
        (json!({"patternProperties": {"^a": {}}, "additionalProperties": false}), r#"{"a":1}"#, r#"{"a":1}"#),
        (json!({"$ref": "elsewhere.json"}), "1", "1"),
    ] {
        assert_eq!(json_schema(schema, text), wanted);
    }
}

#[test]
fn checking_json_ends_whatever_the_schema() {
    assert_eq!(json_schema(json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}]}), "1"), "1");
}

#[test]
fn a_guid_is_the_md5_of_what_was_registered() {
    let registered = json!({
        "schema": "s",
        "references": [{"name": "n", "subject": "u", "version": 2}],
        "metadata": {"properties": {"k": "v"}, "tags": {"f": ["PII"]}},
        "ruleSet": {"domainRules": [{"type": "CEL", "name": "r", "kind": "CONDITION", "disabled": false}]},
    });
    let guid = serde_json::from_value::<Registered>(registered).unwrap().guid();
    assert_eq!(guid.0, md5::compute(b"snu\0\0\0\x02\x01fPIIkv\x01rCONDITIONCEL").0);
}
