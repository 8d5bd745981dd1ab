//! Decoded messages.

use std::borrow::Cow;

use super::schema::{Field, Kind, Literal, Schema};
use crate::format::uuid::Uuid;

#[derive(Clone, Debug, PartialEq)]
pub struct Message<'a> {
    pub schema: &'static Schema,
    pub version: i16,
    pub body: Struct<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// Of any width.
    Int(i64),
    Float(f64),
    Uuid(Uuid),
    /// What is not UTF-8 is replaced, as in Java.
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    List(Vec<Value<'a>>),
    Struct(Box<Struct<'a>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Struct<'a> {
    pub(super) fields: &'static [Field],
    pub(super) version: i16,
    /// One for each of `fields`.
    pub(super) values: Vec<Value<'a>>,
    /// Each tag that the table lacks, with its bytes.
    pub unknown_tags: Vec<(u32, &'a [u8])>,
}

/// A field of the message's version, with its value.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'s, 'a> {
    pub field: &'static Field,
    pub value: &'s Value<'a>,
    version: i16,
}

impl Entry<'_, '_> {
    /// Kafka neither writes nor prints such a field.
    pub fn is_tagged_default(&self) -> bool {
        self.field.tagged.contains(self.version) && *self.value == Value::default_of(self.field, self.version)
    }
}

impl<'a> Value<'a> {
    pub(super) fn default_of(field: &'static Field, version: i16) -> Self {
        match (&field.default, field.kind) {
            (Some(Literal::Null), _) => Self::Null,
            (Some(Literal::Bool(value)), _) => Self::Bool(*value),
            (Some(Literal::Int(value)), _) => Self::Int(*value),
            (Some(Literal::Float(value)), _) => Self::Float(*value),
            (Some(Literal::Text(value)), _) => Self::Text(value.into()),
            (None, _) if field.is_list => Self::List(Vec::new()),
            (None, Kind::Bool) => Self::Bool(false),
            (None, Kind::Int8 | Kind::Int16 | Kind::Uint16 | Kind::Int32 | Kind::Uint32 | Kind::Int64) => Self::Int(0),
            (None, Kind::Float64) => Self::Float(0.0),
            (None, Kind::Uuid) => Self::Uuid(Uuid::ZERO),
            (None, Kind::String) => Self::Text("".into()),
            (None, Kind::Bytes) => Self::Bytes(&[]),
            (None, Kind::Struct) => {
                let values = field.fields.iter().map(|field| Self::default_of(field, version)).collect();
                Self::Struct(Box::new(Struct { fields: &field.fields, version, values, unknown_tags: Vec::new() }))
            }
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_uuid(&self) -> Option<Uuid> {
        if let Self::Uuid(value) = self { Some(*value) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(value) = self { Some(value) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        if let Self::List(values) = self { Some(values) } else { None }
    }

    pub fn as_struct(&self) -> Option<&Struct<'a>> {
        if let Self::Struct(fields) = self { Some(fields) } else { None }
    }
}

/// Accessors that return an `Option` give `None` for null. The others give zero or empty.
impl<'a> Struct<'a> {
    /// In definition order.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_, 'a>> {
        let entries = self.fields.iter().zip(&self.values);
        entries.filter(|(field, _)| field.versions.contains(self.version)).map(|(field, value)| Entry {
            field,
            value,
            version: self.version,
        })
    }

    /// Null if this layout has no such field: one kept from an older release lacks the later fields.
    pub fn get(&self, name: &str) -> &Value<'a> {
        self.fields.iter().position(|field| field.name == name).map_or(&Value::Null, |index| &self.values[index])
    }

    pub fn bool(&self, name: &str) -> bool {
        matches!(self.get(name), Value::Bool(true))
    }

    pub fn i64(&self, name: &str) -> i64 {
        self.get(name).as_int().unwrap_or_default()
    }

    pub fn i32(&self, name: &str) -> i32 {
        self.i64(name) as i32
    }

    pub fn i16(&self, name: &str) -> i16 {
        self.i64(name) as i16
    }

    pub fn f64(&self, name: &str) -> f64 {
        if let Value::Float(value) = self.get(name) { *value } else { 0.0 }
    }

    pub fn uuid(&self, name: &str) -> Uuid {
        self.get(name).as_uuid().unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> &str {
        self.nullable_text(name).unwrap_or_default()
    }

    pub fn nullable_text(&self, name: &str) -> Option<&str> {
        self.get(name).as_text()
    }

    pub fn bytes(&self, name: &str) -> Option<&'a [u8]> {
        if let Value::Bytes(bytes) = self.get(name) { Some(bytes) } else { None }
    }

    pub fn i32s(&self, name: &str) -> Option<Vec<i32>> {
        Some(self.get(name).as_list()?.iter().map(|value| value.as_int().unwrap_or_default() as i32).collect())
    }

    pub fn uuids(&self, name: &str) -> Option<Vec<Uuid>> {
        Some(self.get(name).as_list()?.iter().map(|value| value.as_uuid().unwrap_or_default()).collect())
    }

    pub fn structs(&self, name: &str) -> impl Iterator<Item = &Self> + use<'_, 'a> {
        self.get(name).as_list().unwrap_or_default().iter().filter_map(Value::as_struct)
    }
}
