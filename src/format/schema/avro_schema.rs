//! An Avro schema as a table of types, with the JSON of every name prepared.

use std::collections::HashMap;
use std::sync::Once;

use apache_avro::error::Details;
use apache_avro::schema::{FixedSchema, InnerDecimalSchema, Name, UuidSchema};
use apache_avro::{AvroResult, Schema, validator};
use serde_json::{Value, json};

use super::output::{Unit, literal};
use crate::format::Malformed;

/// Each schema that is found by its name costs one more parse.
const MOST_FOUND_BY_NAME: usize = 200;
/// A namespace is copied into every name below it.
const MOST_NAME_BYTES: usize = 1024;

pub struct Types {
    pub name: Option<String>,
    pub root: usize,
    pub types: Vec<Type>,
}

/// Types refer to each other by their place in [`Types::types`].
pub enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    Binary(Size, Meaning),
    Date,
    Time(Unit),
    Timestamp {
        unit: Unit,
        is_utc: bool,
    },
    /// Each symbol as JSON.
    Enum(Box<[Box<[u8]>]>),
    Array(usize),
    Map(usize),
    Union(Box<[usize]>),
    Record(Box<[Field]>),
}

pub struct Field {
    /// The JSON before its value: any comma, the name and the colon.
    pub prefix: Box<[u8]>,
    pub of_type: usize,
}

#[derive(Clone, Copy)]
pub enum Size {
    Prefixed,
    Fixed(usize),
}

/// The logical type of `bytes` or of a `fixed`.
#[derive(Clone, Copy)]
pub enum Meaning {
    Bytes,
    Decimal { scale: i64 },
    BigDecimal,
    Uuid,
    Duration,
}

pub fn parse<'a>(
    text: &'a str,
    references: &[(&'a str, &'a str)],
    find: &dyn Fn(&str) -> Option<&'a str>,
) -> Result<Types, Malformed> {
    let mut texts: Vec<_> = references.iter().map(|(_, text)| *text).chain([text]).collect();
    for _ in 0..MOST_FOUND_BY_NAME {
        let error = match Schema::parse(as_one_record(&texts)?) {
            Ok(schema) => return Table::default().finish(&schema),
            Err(error) => error,
        };
        let Details::ParsePrimitive(name) = error.details() else { return Err(Malformed::new(error)) };
        let Some(found) = find(name).filter(|found| *found != text && *found != texts[0]) else {
            return Err(Malformed::new(format!("it does not define the type {name}")));
        };
        texts.retain(|other| *other != found);
        texts.insert(0, found);
    }
    Err(Malformed::new("it uses too many other schemas, or they use each other"))
}

/// The full name of the type that `text` defines.
pub fn defined_name(text: &str) -> Option<String> {
    let schema: Value = serde_json::from_str(text).ok()?;
    let name = schema["name"].as_str()?;
    let namespace = schema["namespace"].as_str().filter(|namespace| !namespace.is_empty() && !name.contains('.'));
    Some(namespace.map_or(name.to_owned(), |namespace| format!("{namespace}.{name}")))
}

/// As the fields of one record, the schemas are parsed in order, and each can use the types of those before it.
fn as_one_record(texts: &[&str]) -> Result<Value, Malformed> {
    static ACCEPT_ANY_NAME: Once = Once::new();
    ACCEPT_ANY_NAME.call_once(|| {
        let _ = validator::set_schema_name_validator(Box::new(AnyName));
        let _ = validator::set_schema_namespace_validator(Box::new(AnyName));
        let _ = validator::set_record_field_name_validator(Box::new(AnyName));
        let _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
    });
    let field = |(number, text): (usize, &&str)| {
        let mut schema =
            serde_json::from_str(text).map_err(|cause| Malformed::new(format!("it is not JSON: {cause}")))?;
        remove_unused(&mut schema);
        Ok(json!({"name": number.to_string(), "type": schema}))
    };
    let fields = texts.iter().enumerate().map(field).collect::<Result<Vec<_>, Malformed>>()?;
    Ok(json!({"type": "record", "name": "all schemas", "fields": fields}))
}

/// Registries have accepted defaults of the wrong type. Reading with the writer's schema needs no default or alias.
fn remove_unused(schema: &mut Value) {
    match schema {
        Value::Object(attributes) => {
            attributes.retain(|name, _| !matches!(name.as_str(), "default" | "aliases" | "doc"));
            attributes.values_mut().for_each(remove_unused);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_unused),
        _ => {}
    }
}

/// Registries have accepted names that the specification forbids, such as namespaces with hyphens.
struct AnyName;

impl validator::SchemaNameValidator for AnyName {
    fn validate(&self, name: &str) -> AvroResult<usize> {
        validator::SchemaNamespaceValidator::validate(self, name).map(|()| name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl validator::SchemaNamespaceValidator for AnyName {
    fn validate(&self, name: &str) -> AvroResult<()> {
        if name.len() > MOST_NAME_BYTES {
            return Err(Details::InvalidSchemaName(name.chars().take(40).collect(), ".{0,1024}").into());
        }
        Ok(())
    }
}

impl validator::RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl validator::EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Table {
    types: Vec<Type>,
    named: HashMap<Name, usize>,
}

impl Table {
    fn finish(mut self, all: &Schema) -> Result<Types, Malformed> {
        let (mut root, mut name) = (0, None);
        if let Schema::Record(all) = all {
            for field in &all.fields {
                (root, name) = (self.add(&field.schema)?, field.schema.name().map(|name| name.fullname(None)));
            }
        }
        Ok(Types { name, root, types: self.types })
    }

    fn add(&mut self, schema: &Schema) -> Result<usize, Malformed> {
        let place = self.types.len();
        if let Schema::Ref { name } = schema {
            let unknown = || Malformed::new(format!("it does not define the type {}", name.fullname(None)));
            return self.named.get(name).copied().ok_or_else(unknown);
        }
        // A record may contain itself, so its name is known before its fields are.
        self.types.push(Type::Null);
        self.named.extend(schema.name().map(|name| (name.clone(), place)));
        self.types[place] = self.convert(schema)?;
        Ok(place)
    }

    fn convert(&mut self, schema: &Schema) -> Result<Type, Malformed> {
        let size = |fixed: &FixedSchema| Size::Fixed(fixed.size);
        let timestamp = |unit, is_utc| Type::Timestamp { unit, is_utc };
        Ok(match schema {
            Schema::Null | Schema::Ref { .. } => Type::Null,
            Schema::Boolean => Type::Boolean,
            Schema::Int => Type::Int,
            Schema::Long => Type::Long,
            Schema::Float => Type::Float,
            Schema::Double => Type::Double,
            Schema::String | Schema::Uuid(UuidSchema::String) => Type::String,
            Schema::Bytes => Type::Binary(Size::Prefixed, Meaning::Bytes),
            Schema::Fixed(fixed) => Type::Binary(size(fixed), Meaning::Bytes),
            Schema::Uuid(UuidSchema::Bytes) => Type::Binary(Size::Prefixed, Meaning::Uuid),
            Schema::Uuid(UuidSchema::Fixed(fixed)) => Type::Binary(size(fixed), Meaning::Uuid),
            Schema::Duration(fixed) => Type::Binary(size(fixed), Meaning::Duration),
            Schema::BigDecimal => Type::Binary(Size::Prefixed, Meaning::BigDecimal),
            Schema::Decimal(decimal) => {
                let size =
                    if let InnerDecimalSchema::Fixed(fixed) = &decimal.inner { size(fixed) } else { Size::Prefixed };
                Type::Binary(size, Meaning::Decimal { scale: decimal.scale.try_into().unwrap_or(i64::MAX) })
            }
            Schema::Date => Type::Date,
            Schema::TimeMillis => Type::Time(Unit::Millis),
            Schema::TimeMicros => Type::Time(Unit::Micros),
            Schema::TimestampMillis => timestamp(Unit::Millis, true),
            Schema::TimestampMicros => timestamp(Unit::Micros, true),
            Schema::TimestampNanos => timestamp(Unit::Nanos, true),
            Schema::LocalTimestampMillis => timestamp(Unit::Millis, false),
            Schema::LocalTimestampMicros => timestamp(Unit::Micros, false),
            Schema::LocalTimestampNanos => timestamp(Unit::Nanos, false),
            Schema::Enum(choice) => Type::Enum(choice.symbols.iter().map(|symbol| literal(symbol, "")).collect()),
            Schema::Array(array) => Type::Array(self.add(&array.items)?),
            Schema::Map(map) => Type::Map(self.add(&map.types)?),
            Schema::Union(union) => {
                Type::Union(union.variants().iter().map(|branch| self.add(branch)).collect::<Result<_, _>>()?)
            }
            Schema::Record(record) => {
                let mut fields = Vec::new();
                for field in &record.fields {
                    let comma: &[u8] = if fields.is_empty() { b"" } else { b"," };
                    let prefix = [comma, &literal(&field.name, ":")].concat().into();
                    fields.push(Field { prefix, of_type: self.add(&field.schema)? });
                }
                Type::Record(fields.into())
            }
        })
    }
}
