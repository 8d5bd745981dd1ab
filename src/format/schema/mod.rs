//! Keys and values that a Schema Registry serializer wrote, as JSON.

mod avro;
mod avro_schema;
mod json;
mod json_schema;
mod output;
mod protobuf;
mod protobuf_imports;
mod protobuf_schema;
pub mod registered;
#[cfg(test)]
mod tests;
pub mod wire;

pub use avro_schema::defined_name;
use output::Output;
use registered::SchemaType;
use wire::Payload;

use super::Malformed;

/// A schema with everything that it refers to, ready to decode values.
pub enum Schema {
    Avro(avro_schema::Types),
    Protobuf(protobuf_schema::Messages),
    Json(json_schema::Documents),
}

/// What is known of a value that was written out as JSON.
#[derive(Debug)]
pub struct Decoded<'a> {
    /// Of the Avro type or the Protobuf message, or the title of the JSON Schema.
    pub name: Option<&'a str>,
    /// JSON can be read without its schema, so it may be readable and still break the schema's rules.
    pub violation: Option<String>,
}

impl Schema {
    /// `references` has names and texts, each after those that it uses. `find` gives the text for any other name.
    pub fn parse<'a>(
        schema_type: SchemaType,
        text: &'a str,
        references: &[(&'a str, &'a str)],
        find: &dyn Fn(&str) -> Option<&'a str>,
    ) -> Result<Self, Malformed> {
        match schema_type {
            SchemaType::Avro => avro_schema::parse(text, references, find).map(Self::Avro),
            SchemaType::Protobuf => protobuf_schema::parse(text, references, find).map(Self::Protobuf),
            SchemaType::Json => json_schema::parse(text, references).map(Self::Json),
        }
    }

    /// Appends compact JSON to `out`, or nothing if it fails.
    pub fn decode(&self, payload: Payload, out: &mut Vec<u8>) -> Result<Decoded<'_>, Malformed> {
        let start = out.len();
        let output = &mut Output::new(out, payload.bytes.len());
        let named = |name| Decoded { name, violation: None };
        let decoded = match self {
            Self::Avro(types) => avro::decode(types, payload.bytes, output).map(|()| named(types.name.as_deref())),
            Self::Protobuf(messages) => protobuf::decode(messages, payload, output).map(|name| named(Some(name))),
            Self::Json(documents) => json::decode(payload.bytes, output).map(|value| Decoded {
                name: documents.title(),
                violation: documents.violation(&value, payload.bytes.len()),
            }),
        };
        decoded.inspect_err(|_| out.truncate(start))
    }
}
