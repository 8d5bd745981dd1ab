//! The fields of a record that was decoded with Schema Registry's schemas.

use super::row::Row;
use crate::format::record::Record;
use crate::format::schema::wire::SchemaId;
use crate::inspect::schemas::{DecodedPart, DecodedRecord};

/// The field `decoded`.
pub fn for_programs(row: &mut Row, decoded: &DecodedRecord) {
    row.field("decoded", |row| {
        row.put("{\"type\":").put_string(decoded.name()).put(",\"version\":null");
        row.put(",\"key\":").put_json(decoded.key.json.unwrap_or(b"null"));
        row.put(",\"value\":").put_json(decoded.value.json.unwrap_or(b"null"));
        row.put(",\"problem\":").put_string(decoded.problem().as_deref());
        put_schema(row.put(",\"key_schema\":"), &decoded.key);
        put_schema(row.put(",\"value_schema\":"), &decoded.value).put("}")
    });
}

fn put_schema<'r>(row: &'r mut Row, part: &DecodedPart) -> &'r mut Row {
    let Some(outcome) = &part.outcome else { return row.put("null") };
    match outcome.id {
        SchemaId::Number(id) => row.put("{\"id\":").put(itoa::Buffer::new().format(id)),
        SchemaId::Guid(guid) => row.put("{\"guid\":\"").put_json(&guid.hyphenated()).put("\""),
    };
    row.put(",\"type\":").put_string(outcome.schema_type.map(|it| it.name())).put("}")
}

/// All from the type to the value.
pub fn for_people(row: &mut Row, decoded: &DecodedRecord, record: &Record) {
    row.string("type", decoded.name());
    for (name, part) in [("key_schema", &decoded.key), ("value_schema", &decoded.value)] {
        match part.outcome.as_ref().map(|outcome| outcome.id) {
            Some(SchemaId::Number(id)) => row.number(name, id),
            Some(guid) => row.word(name, &guid.to_string()),
            None => row,
        };
    }
    row.string("problem", decoded.problem().as_deref());
    for (name, part, stored) in [("key", &decoded.key, record.key), ("value", &decoded.value, record.value)] {
        match part.json {
            Some(json) => row.field(name, |row| row.put_json(json)),
            None => row.bytes(name, stored),
        };
    }
}
