//! The schemas of one registry. Each is parsed when a record first uses it.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::format::Offset;
use crate::format::schema::registered::{Reference, Registered, SchemaType, split_context};
use crate::format::schema::wire::{Guid, SchemaId};
use crate::format::schema::{Schema, defined_name};

const MOST_REFERENCES: usize = 1000;
const MOST_REFERENCE_LEVELS: usize = 100;

/// Deleting a subject changes nothing here, because old records still use its ids.
#[derive(Default)]
pub struct Registry {
    /// Where it was read from, for messages.
    pub place: String,
    /// Some of that could not be read.
    pub is_incomplete: bool,
    pub highest_id: i32,
    entries: Vec<Entry>,
    /// An id has several schemas if it is used in several contexts, or was used again after a deletion.
    by_id: FxHashMap<i32, Vec<usize>>,
    /// By the subject without its context.
    by_subject: HashMap<String, Vec<Version>>,
    by_guid: OnceLock<HashMap<Guid, usize>>,
    by_name: OnceLock<HashMap<String, Option<usize>>>,
    /// A schema is written again for each subject that has it, for a soft delete, and to each replica.
    by_content: HashMap<u64, usize>,
    hasher: RandomState,
}

pub struct Entry {
    pub registered: Registered,
    /// Without their context.
    pub subjects: Vec<String>,
    origin: Origin,
    schema: OnceLock<Result<Schema, String>>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Record(Offset),
    /// The path within the directory that was given.
    File(String),
}

struct Version {
    number: i32,
    offset: Offset,
    entry: usize,
}

impl Origin {
    fn offset(&self) -> Offset {
        if let Self::Record(offset) = self { *offset } else { Offset::ZERO }
    }
}

impl Registry {
    pub fn new(place: String) -> Self {
        Self { place, ..Self::default() }
    }

    pub fn add(&mut self, registered: Registered, origin: Origin) {
        let subject = registered.subject.as_deref().map(|subject| split_context(subject).1.to_owned());
        let (number, offset) = (registered.version.unwrap_or_default(), origin.offset());
        let entry = self.entry_for(registered, origin);
        if let Some(subject) = subject {
            let subjects = &mut self.entries[entry].subjects;
            subjects.extend((subjects.last() != Some(&subject)).then(|| subject.clone()));
            self.by_subject.entry(subject).or_default().push(Version { number, offset, entry });
        }
    }

    fn entry_for(&mut self, registered: Registered, origin: Origin) -> usize {
        fn content(it: &Registered) -> impl std::hash::Hash + Eq {
            (it.id, it.context(), it.schema_type(), &it.schema, it.references())
        }
        let (hash, place) = (self.hasher.hash_one(content(&registered)), self.entries.len());
        // A file without an id is known by its path.
        if let Some(id) = registered.id {
            let known = *self.by_content.entry(hash).or_insert(place);
            if self.entries.get(known).is_some_and(|known| content(&known.registered) == content(&registered)) {
                return known;
            }
            self.by_id.entry(id).or_default().push(place);
            self.highest_id = self.highest_id.max(id);
        }
        self.entries.push(Entry { registered, subjects: Vec::new(), origin, schema: OnceLock::new() });
        place
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Files that are named by id have none.
    pub fn has_subjects(&self) -> bool {
        !self.by_subject.is_empty()
    }

    pub fn has_subject(&self, subject: &str) -> bool {
        self.by_subject.contains_key(subject)
    }

    #[inline]
    pub fn with_id(&self, id: SchemaId) -> impl Iterator<Item = &Entry> + Clone {
        let places = match id {
            SchemaId::Number(id) => self.by_id.get(&id).map(Vec::as_slice),
            SchemaId::Guid(guid) => {
                let all = || self.entries.iter().map(|entry| entry.registered.guid()).zip(0..).collect();
                self.by_guid.get_or_init(all).get(&guid).map(std::slice::from_ref)
            }
        };
        places.unwrap_or_default().iter().map(|place| &self.entries[*place])
    }

    /// Or why it cannot be used.
    #[inline]
    pub fn schema<'a>(&self, entry: &'a Entry) -> Result<&'a Schema, &'a str> {
        entry.schema.get_or_init(|| self.parse(entry)).as_ref().map_err(String::as_str)
    }

    fn parse(&self, entry: &Entry) -> Result<Schema, String> {
        let mut references = References { registry: self, texts: Vec::new(), seen: HashSet::new(), missing: None };
        references.add(entry, 0)?;
        let (schema_type, text) = (entry.registered.schema_type(), &entry.registered.schema);
        Schema::parse(schema_type, text, &references.texts, &|name| self.named(name)).map_err(|cause| {
            match (references.missing, &entry.origin) {
                (Some(Reference { subject, version, .. }), _) => {
                    format!("it refers to version {version} of subject {subject}, which is not in {}", self.place)
                }
                (None, Origin::File(path)) => format!("{path}: {cause}"),
                (None, Origin::Record(_)) => cause.to_string(),
            }
        })
    }

    fn referenced(&self, from: &Entry, reference: &Reference) -> Option<&Entry> {
        let (context, subject) = split_context(&reference.subject);
        let context = if context.is_empty() { from.registered.context() } else { context };
        let versions = self.by_subject.get(subject)?.iter().filter(|version| {
            [version.number, -1].contains(&reference.version)
                && self.entries[version.entry].registered.context() == context
        });
        // After a hard delete, a subject's versions start from 1 again. Compaction may have left only a later record.
        let earlier = versions.clone().filter(|version| version.offset <= from.origin.offset());
        let version = earlier.max_by_key(|it| (it.number, it.offset)).or_else(|| versions.min_by_key(|it| it.offset));
        Some(&self.entries[version?.entry])
    }

    /// Files have no references. An Avro type is found by its name and an import by the end of its path, unless
    /// several files differ.
    fn named(&self, name: &str) -> Option<&str> {
        let text = |place: usize| &*self.entries[place].registered.schema;
        let index = || {
            let mut by_name = HashMap::new();
            for (place, entry) in self.entries.iter().enumerate() {
                for name in entry.names() {
                    by_name.entry(name).or_insert(Some(place)).take_if(|known| text(*known) != text(place));
                }
            }
            by_name
        };
        let by_name = self.by_name.get_or_init(index);
        path_endings(name).find_map(|name| by_name.get(name))?.map(text)
    }
}

impl Entry {
    fn names(&self) -> Vec<String> {
        match (&self.origin, self.registered.schema_type()) {
            (Origin::File(_), SchemaType::Avro) => Vec::from_iter(defined_name(&self.registered.schema)),
            (Origin::File(path), SchemaType::Protobuf) => {
                path_endings(path).map(str::to_owned).chain(self.subjects.clone()).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// `a/b/c`, `b/c` and `c`.
fn path_endings(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.split_once('/')?.1))
}

/// What a schema refers to, directly or not. Of two references with one name the first counts, as in the registry.
struct References<'a> {
    registry: &'a Registry,
    texts: Vec<(&'a str, &'a str)>,
    seen: HashSet<&'a str>,
    /// The schema may do without it.
    missing: Option<&'a Reference>,
}

impl<'a> References<'a> {
    fn add(&mut self, from: &'a Entry, levels: usize) -> Result<(), &'static str> {
        for reference in from.registered.references() {
            if !self.seen.insert(&reference.name) {
                continue;
            }
            if levels == MOST_REFERENCE_LEVELS || self.seen.len() > MOST_REFERENCES {
                return Err("it has too many references");
            }
            match self.registry.referenced(from, reference) {
                Some(entry) => {
                    self.add(entry, levels + 1)?;
                    self.texts.push((&reference.name, &entry.registered.schema));
                }
                None => self.missing = self.missing.or(Some(reference)),
            }
        }
        Ok(())
    }
}
