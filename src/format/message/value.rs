//! Messages as values.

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
            (None, Kind::Struct) => Self::Struct(Box::new(Struct::of_defaults(&field.fields, version))),
        }
    }

    pub fn as_struct(&self) -> Option<&Struct<'a>> {
        if let Self::Struct(fields) = self { Some(fields) } else { None }
    }
}

impl<'a> Struct<'a> {
    pub(super) fn of_defaults(fields: &'static [Field], version: i16) -> Self {
        let values = fields.iter().map(|field| Value::default_of(field, version)).collect();
        Self { fields, version, values, unknown_tags: Vec::new() }
    }

    /// The fields of the message's version, to be changed.
    pub fn entries_mut(&mut self) -> impl Iterator<Item = (&'static Field, &mut Value<'a>)> {
        self.fields.iter().zip(&mut self.values).filter(|(field, _)| field.versions.contains(self.version))
    }

    /// In definition order.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_, 'a>> {
        let entries = self.fields.iter().zip(&self.values);
        entries.filter(|(field, _)| field.versions.contains(self.version)).map(|(field, value)| Entry {
            field,
            value,
            version: self.version,
        })
    }
}
