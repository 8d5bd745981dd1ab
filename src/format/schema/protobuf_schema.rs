//! A Protobuf schema as a table of messages, with the JSON of every name prepared.

use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost_reflect::prost::Message as _;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, MessageOptions,
};
use prost_reflect::{DescriptorPool, Kind, MessageDescriptor};
use protox::file::File;

use super::output::literal;
use super::protobuf_imports;
use crate::format::Malformed;

/// No import has this name.
const ROOT: &str = "(schema)";
const MOST_IMPORT_LEVELS: usize = 100;
const MOST_NAME_BYTES: usize = 1024;

pub struct Messages {
    /// Messages and enums refer to each other by their place in these lists.
    pub messages: Vec<Message>,
    pub enums: Vec<Enum>,
    pub by_name: HashMap<String, usize>,
    /// What the first message index counts.
    pub top_level: Vec<usize>,
}

pub struct Message {
    pub name: String,
    pub form: Form,
    /// In the order of their numbers.
    pub fields: Vec<Field>,
    pub nested: Vec<usize>,
    /// It stands for a `map<,>` field, and is not in the schema's text.
    pub is_implicit: bool,
}

/// How a message looks in JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Object,
    MapEntry,
    /// A wrapper, `Struct`, `ListValue` or `Value`: the value of its one field.
    Unwrapped,
    Timestamp,
    Duration,
    FieldMask,
    Any,
    Decimal,
}

pub struct Field {
    pub number: u32,
    /// Its name as JSON, with the colon.
    pub prefix: Box<[u8]>,
    pub of_type: Type,
    pub is_repeated: bool,
    /// It can be unset, and is then left out. Any other field has a default, which is not written to the wire.
    pub has_presence: bool,
    /// The number of the first field in its `oneof`.
    pub oneof: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Bool,
    String,
    Bytes,
    Enum(usize),
    Message(usize),
}

/// Each value's number and its JSON, in the order of the numbers.
pub type Enum = Vec<(i32, Box<[u8]>)>;

pub fn parse<'a>(
    text: &'a str,
    references: &[(&'a str, &'a str)],
    find: &dyn Fn(&str) -> Option<&'a str>,
) -> Result<Messages, Malformed> {
    let references: HashMap<_, _> = references.iter().copied().collect();
    let find = &|name: &str| references.get(name).copied().or_else(|| find(name));
    let mut files = Files { find, pool: DescriptorPool::new(), implicit: HashSet::new(), missing: Vec::new() };
    let root = files.read(ROOT, text)?;
    // A schema with nothing but one public import stands for that import.
    let main_file = match (&root.message_type[..], &root.dependency[..], &root.public_dependency[..]) {
        ([], [import], [_]) => import.clone(),
        _ => ROOT.to_owned(),
    };
    files.add(root, 0).map_err(|error| match files.missing.first() {
        Some(import) => Malformed::new(format!("its import {import} is missing ({error})")),
        None => error,
    })?;
    Ok(table(&files.pool, &main_file, &files.implicit))
}

struct Files<'a, 'f> {
    find: &'f dyn Fn(&str) -> Option<&'a str>,
    pool: DescriptorPool,
    /// The full names of the entries of `map<,>` fields.
    implicit: HashSet<String>,
    missing: Vec<String>,
}

impl Files<'_, '_> {
    /// Registries store a schema as text, or as a `FileDescriptorProto` in base64.
    fn read(&mut self, name: &str, text: &str) -> Result<FileDescriptorProto, Malformed> {
        let binary = STANDARD.decode(text.trim()).ok().and_then(|bytes| FileDescriptorProto::decode(&*bytes).ok());
        let is_text = binary.is_none();
        let invalid =
            |cause| Malformed::new(if name == ROOT { format!("{cause}") } else { format!("{name}: {cause}") });
        let mut file = binary.map_or_else(|| File::from_source(name, text).map(Into::into), Ok).map_err(invalid)?;
        // `prost-reflect` panics on any other.
        file.syntax.take_if(|syntax| syntax.is_empty());
        if let Some(syntax) = file.syntax.as_ref().filter(|syntax| !["proto2", "proto3"].contains(&syntax.as_str())) {
            return Err(Malformed::new(format!("the syntax {syntax:?} is not supported")));
        }
        (file.name, file.options, file.source_code_info) = (Some(name.to_owned()), None, None);
        file.service.clear();
        file.extension.iter_mut().for_each(simplify_field);
        let package = file.package().to_owned();
        package
            .split('.')
            .filter(|_| !package.is_empty())
            .try_fold(String::new(), |scope, name| full_name(&scope, name))?;
        file.enum_type.iter_mut().try_for_each(|choice| simplify_enum(&package, choice))?;
        file.message_type.iter_mut().try_for_each(|message| self.simplify(&package, message, is_text))?;
        Ok(file)
    }

    /// Removes what decoding does not use. Options may need imports that were never registered, and a registry
    /// accepts some that a compiler does not.
    fn simplify(&mut self, scope: &str, message: &mut DescriptorProto, is_text: bool) -> Result<(), Malformed> {
        let name = full_name(scope, message.name())?;
        let options = message.options.take().unwrap_or_default();
        // A registry that turns a descriptor into text spells each map entry out as a message.
        let is_spelled_out = options.uninterpreted_option.iter().any(|option| {
            option.identifier_value() == "true" && option.name.iter().map(|part| &part.name_part).eq(["map_entry"])
        });
        if options.map_entry() || is_spelled_out {
            message.options = Some(MessageOptions { map_entry: Some(true), ..Default::default() });
        }
        message.field.iter_mut().chain(&mut message.extension).for_each(simplify_field);
        message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
        message.extension_range.iter_mut().for_each(|range| range.options = None);
        message.enum_type.iter_mut().try_for_each(|choice| simplify_enum(&name, choice))?;
        message.nested_type.iter_mut().try_for_each(|nested| self.simplify(&name, nested, is_text))?;
        self.implicit.extend((is_text && options.map_entry()).then_some(name));
        Ok(())
    }

    fn add(&mut self, mut file: FileDescriptorProto, levels: usize) -> Result<(), Malformed> {
        if levels > MOST_IMPORT_LEVELS {
            return Err(Malformed::new("its imports form a cycle, or too long a chain"));
        }
        for import in &file.dependency {
            if self.pool.get_file_by_name(import).is_none()
                && let Some(imported) = self.import(import)?
            {
                self.add(imported, levels + 1)?;
            }
        }
        // `prost-reflect` does not follow a chain of public imports, so each file imports all that precede it.
        file.dependency = self.pool.files().map(|file| file.name().to_owned()).collect();
        (file.public_dependency, file.weak_dependency) = Default::default();
        self.pool.add_file_descriptor_proto(file).map_err(Malformed::new)
    }

    /// An import that only declares options, such as `confluent/meta.proto`, may be missing.
    fn import(&mut self, name: &str) -> Result<Option<FileDescriptorProto>, Malformed> {
        if let Some(well_known) = DescriptorPool::global().get_file_by_name(name) {
            return Ok(Some(well_known.file_descriptor_proto().clone()));
        }
        let text = (self.find)(name).map(str::to_owned).or_else(|| protobuf_imports::source(name));
        self.missing.extend((text.is_none() && name != "confluent/meta.proto").then(|| name.to_owned()));
        text.map(|text| self.read(name, &text)).transpose()
    }
}

fn simplify_field(field: &mut FieldDescriptorProto) {
    (field.options, field.default_value, field.json_name) = (None, None, field.name.clone());
}

fn simplify_enum(scope: &str, choice: &mut EnumDescriptorProto) -> Result<(), Malformed> {
    choice.options.insert(Default::default()).allow_alias = Some(true);
    choice.value.iter_mut().for_each(|value| value.options = None);
    full_name(scope, choice.name()).map(drop)
}

/// A descriptor may have any name, and `prost-reflect` relies on valid ones.
fn full_name(scope: &str, name: &str) -> Result<String, Malformed> {
    if name.is_empty() || name.contains('.') || scope.len() + name.len() > MOST_NAME_BYTES {
        return Err(Malformed::new("it has an invalid name"));
    }
    Ok(if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") })
}

fn table(pool: &DescriptorPool, main_file: &str, implicit: &HashSet<String>) -> Messages {
    let by_name: HashMap<_, _> = pool.all_messages().map(|message| message.full_name().to_owned()).zip(0..).collect();
    let enum_places: HashMap<_, _> = pool.all_enums().map(|choice| choice.full_name().to_owned()).zip(0..).collect();
    let place = |message: MessageDescriptor| by_name[message.full_name()];
    let of_kind = |kind| match kind {
        Kind::Double => Type::Double,
        Kind::Float => Type::Float,
        Kind::Int32 => Type::Int32,
        Kind::Int64 => Type::Int64,
        Kind::Uint32 => Type::Uint32,
        Kind::Uint64 => Type::Uint64,
        Kind::Sint32 => Type::Sint32,
        Kind::Sint64 => Type::Sint64,
        Kind::Fixed32 => Type::Fixed32,
        Kind::Fixed64 => Type::Fixed64,
        Kind::Sfixed32 => Type::Sfixed32,
        Kind::Sfixed64 => Type::Sfixed64,
        Kind::Bool => Type::Bool,
        Kind::String => Type::String,
        Kind::Bytes => Type::Bytes,
        Kind::Enum(choice) => Type::Enum(enum_places[choice.full_name()]),
        Kind::Message(message) => Type::Message(place(message)),
    };
    let messages = pool.all_messages().map(|message| {
        let declared = message.fields().map(|field| Field {
            number: field.number(),
            prefix: literal(field.name(), ":"),
            of_type: of_kind(field.kind()),
            is_repeated: field.is_list() || field.is_map(),
            has_presence: field.supports_presence(),
            oneof: field.containing_oneof().and_then(|oneof| Some(oneof.fields().next()?.number())),
        });
        let extensions = message.extensions().map(|field| Field {
            number: field.number(),
            prefix: literal(field.json_name(), ":"),
            of_type: of_kind(field.kind()),
            is_repeated: field.is_list() || field.is_map(),
            has_presence: true,
            oneof: None,
        });
        let mut fields: Vec<_> = declared.chain(extensions).collect();
        fields.sort_by_key(|field| field.number);
        Message {
            name: message.full_name().to_owned(),
            form: form(&message),
            fields,
            nested: message.child_messages().map(place).collect(),
            is_implicit: implicit.contains(message.full_name()),
        }
    });
    let enums = pool.all_enums().map(|choice| {
        let is_null = choice.full_name() == "google.protobuf.NullValue";
        let json = |name: &str| if is_null { b"null"[..].into() } else { literal(name, "") };
        // Of aliases, the first one in the schema is shown.
        let values = choice.enum_descriptor_proto().value.iter();
        let mut values: Enum = values.map(|value| (value.number(), json(value.name()))).collect();
        values.sort_by_key(|(number, _)| *number);
        values.dedup_by_key(|(number, _)| *number);
        values
    });
    let top_level = pool.get_file_by_name(main_file).iter().flat_map(|file| file.messages()).map(place).collect();
    Messages { messages: messages.collect(), enums: enums.collect(), top_level, by_name }
}

fn form(message: &MessageDescriptor) -> Form {
    match (message.package_name(), message.name()) {
        _ if message.is_map_entry() && message.fields().map(|field| field.number()).eq([1, 2]) => Form::MapEntry,
        ("confluent.type", "Decimal") => Form::Decimal,
        ("google.protobuf", "Timestamp") => Form::Timestamp,
        ("google.protobuf", "Duration") => Form::Duration,
        ("google.protobuf", "FieldMask") => Form::FieldMask,
        ("google.protobuf", "Any") => Form::Any,
        ("google.protobuf", "Struct" | "ListValue" | "Value") => Form::Unwrapped,
        _ if message.parent_file().name() == "google/protobuf/wrappers.proto" => Form::Unwrapped,
        _ => Form::Object,
    }
}
