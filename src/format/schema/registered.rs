//! A schema as a registry describes it, in a value of the `_schemas` topic or in a REST response.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::wire::Guid;

/// Where Confluent Schema Registry and Karapace keep their state, unless they are told otherwise.
pub const SCHEMAS_TOPIC: &str = "_schemas";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaType {
    Avro,
    Protobuf,
    Json,
}

impl SchemaType {
    /// As the registry spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avro => "AVRO",
            Self::Protobuf => "PROTOBUF",
            Self::Json => "JSON",
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    pub id: Option<i32>,
    pub subject: Option<String>,
    pub version: Option<i32>,
    pub schema: String,
    /// Left out for Avro.
    pub schema_type: Option<SchemaType>,
    pub references: Option<Vec<Reference>>,
    pub guid: Option<String>,
    /// The GUID in base64.
    pub md5: Option<String>,
    pub metadata: Option<Box<Value>>,
    pub rule_set: Option<Box<Value>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Reference {
    /// An Avro type's full name, the path of a Protobuf import, or the URL in a `$ref`.
    pub name: String,
    pub subject: String,
    /// -1 for the latest.
    pub version: i32,
}

/// The context and the rest of a subject such as `:.staging:orders-value`. The default context is empty.
pub fn split_context(subject: &str) -> (&str, &str) {
    subject.strip_prefix(":.").and_then(|rest| rest.split_once(':')).unwrap_or(("", subject))
}

impl Registered {
    pub fn schema_type(&self) -> SchemaType {
        self.schema_type.unwrap_or(SchemaType::Avro)
    }

    pub fn references(&self) -> &[Reference] {
        self.references.as_deref().unwrap_or_default()
    }

    pub fn context(&self) -> &str {
        split_context(self.subject.as_deref().unwrap_or_default()).0
    }

    /// The registry need not store it, because it is the MD5 of the schema with its references, metadata and rules.
    pub fn guid(&self) -> Guid {
        let in_base64 = || Some(Guid(STANDARD.decode(self.md5.as_ref()?).ok()?.try_into().ok()?));
        self.guid.as_deref().and_then(Guid::parse).or_else(in_base64).unwrap_or_else(|| self.hash())
    }

    fn hash(&self) -> Guid {
        let mut bytes = self.schema.clone().into_bytes();
        for Reference { name, subject, version } in self.references() {
            bytes.extend([name.as_bytes(), subject.as_bytes(), &version.to_be_bytes()].concat());
        }
        if let Some(metadata) = &self.metadata {
            bytes.push(1);
            ["tags", "properties", "sensitive"].iter().for_each(|field| put_texts(&mut bytes, &metadata[field]));
        }
        if let Some(rule_set) = &self.rule_set {
            bytes.push(1);
            let lists = ["migrationRules", "domainRules", "encodingRules"].map(|list| rule_set[list].as_array());
            for rule in lists.into_iter().flatten().flatten() {
                let fields = "name doc kind mode type tags params expr onSuccess onFailure disabled";
                fields.split(' ').for_each(|field| put_texts(&mut bytes, &rule[field]));
            }
            put_texts(&mut bytes, &rule_set["enableAt"]);
        }
        Guid(md5::compute(bytes).0)
    }
}

/// The registry stores its sets and maps sorted, which is the order in which it hashes them.
fn put_texts(bytes: &mut Vec<u8>, value: &Value) {
    match value {
        Value::String(text) => bytes.extend(text.as_bytes()),
        Value::Bool(true) => bytes.push(1),
        Value::Array(items) => items.iter().for_each(|item| put_texts(bytes, item)),
        Value::Object(entries) => entries.iter().for_each(|(key, value)| {
            bytes.extend(key.as_bytes());
            put_texts(bytes, value);
        }),
        _ => {}
    }
}
