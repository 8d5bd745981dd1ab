//! Reads a registry from files that somebody saved.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::registry::{Origin, Registry};
use crate::error::{At, Error, Result};
use crate::format::schema::registered::{Registered, SchemaType};
use crate::store::{Kind, Store};
use crate::sys::path::Shown;

const MOST_DIRECTORY_LEVELS: usize = 32;
const EXTENSIONS: [&str; 8] = ["", "avsc", "avro", "proto", "json", "jsonl", "ndjson", "txt"];

/// `path` is a file, or a directory with files at any depth.
pub fn read(store: &Store, path: &Path) -> Result<Registry> {
    let mut registry = Registry::new(path.shown().to_string());
    if store.is_directory(path) {
        add_directory(store, path, "", &mut registry)?;
    } else {
        add_file(&path.file_name().unwrap_or_default().to_string_lossy(), &store.read(path).at(path)?, &mut registry);
    }
    if registry.is_empty() {
        let wanted = "a copy of the _schemas topic, responses of the registry, or files such as 12.avsc and 13.proto";
        return Err(Error::at(path, format!("no schema with an id is there. --schemas takes {wanted}")));
    }
    Ok(registry)
}

fn add_directory(store: &Store, directory: &Path, prefix: &str, registry: &mut Registry) -> Result<()> {
    let entries = store.list(directory).at(directory)?;
    for entry in entries.into_iter().filter(|entry| !entry.name.as_encoded_bytes().starts_with(b".")) {
        let (path, name) = (directory.join(&entry.name), format!("{prefix}{}", entry.name.to_string_lossy()));
        if entry.kind == Kind::Directory {
            if !entry.is_link && name.matches('/').count() < MOST_DIRECTORY_LEVELS {
                add_directory(store, &path, &format!("{name}/"), registry)?;
            }
        } else if EXTENSIONS.contains(&&*extension(&name)) && store.is_file(&path) {
            add_file(&name, &store.read(&path).at(&path)?, registry);
        }
    }
    Ok(())
}

/// A file that is no schema is added all the same, so that a record with its id can say what is wrong with it.
pub fn add_file(name: &str, bytes: &[u8], registry: &mut Registry) {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    let id = id_in_name(name);
    // Several values, one after another, are what a consumer of `_schemas` prints.
    let values: Vec<Value> = serde_json::Deserializer::from_str(text).into_iter().map_while(|it| it.ok()).collect();
    let listed = values.iter().flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let responses: Vec<Registered> = listed
        .filter(|value| value["schema"].is_string())
        .filter_map(|value| serde::Deserialize::deserialize(value).ok())
        .collect();
    let (is_bare, origin) = (responses.is_empty(), || Origin::File(name.to_owned()));
    let id_of_only = id.filter(|_| responses.len() == 1);
    for response in responses {
        registry.add(Registered { id: response.id.or(id_of_only), ..response }, origin());
    }
    if is_bare {
        let schema = match &values[..] {
            // `jq .schema` without `-r` leaves the quotes on. The name of an Avro primitive needs them.
            [Value::String(quoted)] if !quoted.chars().all(|letter| letter.is_ascii_lowercase()) => quoted,
            _ => text,
        };
        let schema_type = Some(type_of(name, schema));
        registry.add(Registered { id, schema: schema.to_owned(), schema_type, ..Registered::default() }, origin());
    }
}

/// The number after `id`, or else at the start of the name or after `schema`. Other numbers are often versions.
fn id_in_name(path: &str) -> Option<i32> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        ["(?i)(?:^|[^a-z]|schema)id[-_=. ]?([0-9]+)", "(?i)^(?:schemas?[-_. ]?)?([0-9]+)(?:$|[-_. ])"]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let name = path.rsplit('/').next()?;
    PATTERNS.iter().find_map(|pattern| pattern.captures(name)?[1].parse().ok())
}

fn extension(name: &str) -> String {
    Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn type_of(name: &str, schema: &str) -> SchemaType {
    match (&*extension(name), serde_json::from_str::<Value>(schema)) {
        ("avsc" | "avro", _) => SchemaType::Avro,
        ("proto", _) => SchemaType::Protobuf,
        (_, Ok(Value::Object(keywords))) => {
            let has_avro_type = keywords.get("type").is_some_and(|name| name.is_string() && name != "object");
            if has_avro_type && !keywords.contains_key("$schema") { SchemaType::Avro } else { SchemaType::Json }
        }
        _ if schema.trim_start().starts_with(['{', '[', '"']) => SchemaType::Avro,
        _ => SchemaType::Protobuf,
    }
}
