//! Chooses the schema for a key or a value, and tells one that has an id from one that only looks so.

use std::sync::{Arc, OnceLock};

use super::registry::{Entry, Registry};
use super::topic;
use crate::format::record::Record;
use crate::format::schema::registered::SchemaType;
use crate::format::schema::wire::{PREFIX_BYTES, Part, Payload, SchemaId};
use crate::scan::partition_dir::PartitionDir;
use crate::store::Store;

/// How many schemas with one id are tried on a value.
const MOST_CANDIDATES: usize = 16;
/// An id this far above the highest one that is known was not given out by that registry.
const MOST_UNKNOWN_IDS: i32 = 1_000_000;
/// Many longs, doubles and UUIDs begin with a zero byte.
const LONG_BYTES: usize = 8;
const UUID_BYTES: usize = 16;

/// A registry that is read when a record first needs it.
pub struct LazyRegistry {
    store: Store,
    replicas: Vec<PartitionDir>,
    registry: OnceLock<Registry>,
}

impl LazyRegistry {
    pub(super) fn of_topic(store: &Store, replicas: Vec<PartitionDir>) -> Self {
        Self { store: store.clone(), replicas, registry: OnceLock::new() }
    }

    pub fn ready(registry: Registry) -> Self {
        Self { store: Store::default(), replicas: Vec::new(), registry: registry.into() }
    }

    #[inline]
    pub(super) fn get(&self) -> &Registry {
        self.registry.get_or_init(|| topic::read(&self.store, &self.replicas))
    }
}

/// Decodes the records of one partition.
#[derive(Clone)]
pub struct Decoder {
    /// From the nearest to the farthest. The first group that knows an id decides what it means.
    groups: Vec<Vec<Arc<LazyRegistry>>>,
    /// `TOPIC-key` and `TOPIC-value`, or just those endings for a copy whose topic is not known.
    subjects: [String; 2],
}

/// What became of a key or a value in the wire format.
#[derive(Debug)]
pub struct Outcome<'a> {
    pub id: SchemaId,
    /// `None` for an unknown id.
    pub schema_type: Option<SchemaType>,
    /// Of the Avro type or the Protobuf message, or the title of the JSON Schema.
    pub name: Option<&'a str>,
    /// JSON was appended. Otherwise there is a problem.
    pub has_json: bool,
    pub problem: Option<String>,
}

type Candidate<'a> = (&'a Registry, &'a Entry);

impl Decoder {
    pub fn new(groups: Vec<Vec<Arc<LazyRegistry>>>, topic: Option<&str>) -> Self {
        let subject = |part: Part| format!("{}-{}", topic.unwrap_or_default(), part.name());
        Self { groups, subjects: [Part::Key, Part::Value].map(subject) }
    }

    /// Appends the compact JSON of the key or the value to `out`. `None` if it is not in the wire format.
    #[inline]
    pub fn decode(&self, record: &Record, part: Part, out: &mut Vec<u8>) -> Option<Outcome<'_>> {
        self.decode_payload(Payload::of(record, part)?, part, out)
    }

    pub fn decode_payload(&self, payload: Payload, part: Part, out: &mut Vec<u8>) -> Option<Outcome<'_>> {
        let subject = &*self.subjects[part as usize];
        let outcome = self.try_schemas(payload, subject, out)?;
        // Keys are often binary, like those of windowed stores, so a failure counts only where a schema is expected.
        let is_expected = |registry: &Registry| registry.has_subject(subject) || !registry.has_subjects();
        let may_be_plain = part == Part::Key && payload.rest_of_header.is_none() && !subject.starts_with('-');
        (outcome.has_json || !may_be_plain || self.registries().any(is_expected)).then_some(outcome)
    }

    fn registries(&self) -> impl Iterator<Item = &Registry> {
        self.groups.iter().flatten().map(|registry| registry.get())
    }

    #[inline]
    fn try_schemas(&self, payload: Payload, subject: &str, out: &mut Vec<u8>) -> Option<Outcome<'_>> {
        let size_bytes = payload.bytes.len() + PREFIX_BYTES;
        let has_plain_size = payload.rest_of_header.is_none() && [LONG_BYTES, UUID_BYTES].contains(&size_bytes);
        let found = self.groups.iter().find_map(|group| {
            let registries = group.iter().map(|registry| registry.get());
            let mut all = registries.flat_map(|registry| registry.with_id(payload.id).map(move |it| (registry, it)));
            all.next().map(|first| (first, all))
        });
        let Some((first, others)) = found else { return self.unknown(payload, subject, has_plain_size) };
        if !has_plain_size && others.clone().next().is_none() {
            return Some(decode_with(first, payload, out));
        }
        let all = [first].into_iter().chain(others);
        let own = all.clone().filter(|(_, entry)| entry.subjects.iter().any(|name| is_own(subject, name)));
        if own.clone().next().is_some() {
            return decode_with_any(own, payload, out);
        }
        if !has_plain_size {
            return decode_with_any(all, payload, out);
        }
        // Three bytes fit many schemas by chance, so a long is not read with those of other topics.
        let is_of_topic = |name: &String| name.ends_with("-key") || name.ends_with("-value");
        let is_foreign = |entry: &Entry| !entry.subjects.is_empty() && entry.subjects.iter().all(is_of_topic);
        let likely = all.filter(|(_, entry)| size_bytes != LONG_BYTES || !is_foreign(entry));
        decode_with_any(likely, payload, out).filter(|outcome| outcome.has_json)
    }

    #[cold]
    fn unknown(&self, payload: Payload, subject: &str, has_plain_size: bool) -> Option<Outcome<'_>> {
        let is_plausible = |registry: &Registry| match payload.id {
            SchemaId::Number(id) => id - registry.highest_id <= MOST_UNKNOWN_IDS && !has_plain_size,
            SchemaId::Guid(_) => true,
        };
        let is_expected = |registry: &Registry| payload.rest_of_header.is_some() || registry.has_subject(subject);
        self.registries().find(|registry| is_expected(registry) || is_plausible(registry))?;
        let place = |registry: &Registry| {
            format!("{}{}", registry.place, if registry.is_incomplete { ", part of which is unreadable" } else { "" })
        };
        let places: Vec<_> = self.registries().map(place).collect();
        Some(failed(payload.id, None, format!("schema {} is not in {}", payload.id, places.join(", or "))))
    }
}

/// Whether a schema with the subject `name` belongs to the topic with that `subject`.
fn is_own(subject: &str, name: &str) -> bool {
    // MirrorMaker puts the source cluster's name and a dot before the topic's.
    subject.strip_suffix(name).is_some_and(|source| source.is_empty() || source.ends_with('.'))
        || subject.starts_with('-') && name.ends_with(subject)
}

#[inline]
fn decode_with<'a>((registry, entry): Candidate<'a>, payload: Payload, out: &mut Vec<u8>) -> Outcome<'a> {
    let (id, schema_type) = (payload.id, Some(entry.registered.schema_type()));
    let does_not_fit = |cause: &dyn std::fmt::Display| format!("it does not fit schema {id}: {cause}");
    match registry.schema(entry).map(|schema| schema.decode(payload, out)) {
        Ok(Ok(decoded)) => {
            let problem = decoded.violation.map(|violation| does_not_fit(&violation));
            Outcome { id, schema_type, name: decoded.name, has_json: true, problem }
        }
        Ok(Err(cause)) => failed(id, schema_type, does_not_fit(&cause)),
        Err(cause) => failed(id, schema_type, format!("schema {id} cannot be used: {cause}")),
    }
}

/// Decodes the value only if every schema that it fits reads it the same way.
fn decode_with_any<'a>(
    mut candidates: impl Iterator<Item = Candidate<'a>>,
    payload: Payload,
    out: &mut Vec<u8>,
) -> Option<Outcome<'a>> {
    let start = out.len();
    let mut best = decode_with(candidates.next()?, payload, out);
    for (count, candidate) in candidates.enumerate() {
        let end = out.len();
        let other = decode_with(candidate, payload, out);
        let is_different = best.has_json && other.has_json && out[start..end] != out[end..];
        if is_different || count + 1 == MOST_CANDIDATES {
            out.truncate(start);
            let problem = format!("several schemas have the id {}. Choose one with --schemas", payload.id);
            return Some(failed(payload.id, None, problem));
        }
        if best.has_json {
            out.truncate(end);
        }
        if (other.has_json, other.problem.is_none()) > (best.has_json, best.problem.is_none()) {
            best = other;
        }
    }
    Some(best)
}

fn failed<'a>(id: SchemaId, schema_type: Option<SchemaType>, problem: String) -> Outcome<'a> {
    Outcome { id, schema_type, name: None, has_json: false, problem: Some(problem) }
}
