//! The table of layouts.

use std::sync::LazyLock;

use serde::Deserialize;

/// Sorted by family, type and version.
static TABLE: LazyLock<Vec<Schema>> = LazyLock::new(|| parse_table(include_str!("table.json")));

pub(super) fn parse_table(json: &'static str) -> Vec<Schema> {
    let mut table: Vec<Schema> = serde_json::from_str(json).expect("the table is generated");
    table.sort_by_key(|schema| (schema.family, schema.type_id, schema.versions.0));
    for layouts in table.chunk_by_mut(|a, b| (a.family, a.type_id) == (b.family, b.type_id)) {
        if let [older @ .., newest] = layouts {
            older.iter_mut().for_each(|schema| add_later_fields(&mut schema.fields, &newest.fields));
        }
    }
    table
}

/// A layout kept from an older release lacks the fields that came later. They join it in no version, so
/// they read as Kafka's defaults.
fn add_later_fields(fields: &mut Vec<Field>, newest: &[Field]) {
    for later in newest {
        match fields.iter_mut().find(|field| field.name == later.name) {
            Some(field) => add_later_fields(&mut field.fields, &later.fields),
            None => fields.push(Field { versions: Versions::default(), tagged: Versions::default(), ..later.clone() }),
        }
    }
}

/// Messages that share one numbering of types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Family {
    Metadata,
    RemoteLog,
    GroupKey,
    GroupValue,
    TransactionKey,
    TransactionValue,
    ShareKey,
    ShareValue,
    Control,
    Subscription,
    Assignment,
}

/// The layout of one type of message, over a range of versions.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Schema {
    pub family: Family,
    pub type_id: i16,
    /// Such as `TopicRecord` or `OffsetCommitKey`.
    pub name: &'static str,
    pub versions: Versions,
    #[serde(default)]
    pub flexible: Versions,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Field {
    pub name: &'static str,
    /// Of each element, in a list.
    pub kind: Kind,
    #[serde(default)]
    pub is_list: bool,
    pub versions: Versions,
    #[serde(default)]
    pub nullable: Versions,
    pub tag: Option<u32>,
    #[serde(default)]
    pub tagged: Versions,
    /// Without one, a field defaults to zero or empty.
    pub default: Option<Literal>,
    #[serde(default)]
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Bool,
    Int8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Int64,
    Float64,
    Uuid,
    String,
    Bytes,
    Struct,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
}

/// The first and the last. The default is the empty range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Versions(pub i16, pub i16);

impl Default for Versions {
    fn default() -> Self {
        Self(0, -1)
    }
}

impl Versions {
    pub fn contains(self, version: i16) -> bool {
        (self.0..=self.1).contains(&version)
    }
}

impl Schema {
    /// Every layout of one type, oldest first.
    pub fn all_of(family: Family, type_id: i16) -> &'static [Self] {
        let start = TABLE.partition_point(|schema| (schema.family, schema.type_id) < (family, type_id));
        let rest = &TABLE[start..];
        &rest[..rest.iter().take_while(|schema| (schema.family, schema.type_id) == (family, type_id)).count()]
    }

    pub fn named(name: &str, version: i16) -> Option<&'static Self> {
        TABLE.iter().find(|schema| schema.name == name && schema.versions.contains(version))
    }

    #[cfg(test)]
    pub fn all() -> &'static [Self] {
        &TABLE
    }
}
