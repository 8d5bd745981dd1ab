//! `--key`, `--header` and `--grep`.

use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};

use super::decoded::{Decoded, Decoder};
use crate::format::batch::Header;
use crate::format::record::Record;
use crate::format::schema::wire::{Part, Payload};
use crate::inspect::schemas;

/// The default matches every record. A regular expression is fastest with a clone for each thread.
#[derive(Clone, Debug, Default)]
pub struct Search {
    key: Option<Finder<'static>>,
    /// Each name, and its value unless any will do.
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pattern: Option<Regex>,
    /// It has no anchor and no word boundary, so a match in a field is also one in the bytes around that field.
    ignores_surroundings: bool,
}

impl Search {
    pub fn new(key: Option<&[u8]>, headers: Vec<(Vec<u8>, Option<Vec<u8>>)>) -> Self {
        Self { key: key.map(|key| Finder::new(key).into_owned()), headers, ..Self::default() }
    }

    pub fn with_pattern(self, pattern: &str, ignores_case: bool) -> Result<Self, regex::Error> {
        let parsed = regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern);
        Ok(Self {
            pattern: Some(RegexBuilder::new(pattern).case_insensitive(ignores_case).build()?),
            ignores_surroundings: parsed.is_ok_and(|parsed| parsed.properties().look_set().is_empty()),
            ..self
        })
    }

    /// One of the options that were given.
    pub fn option(&self) -> Option<&'static str> {
        let given =
            [("--key", self.key.is_some()), ("--header", !self.headers.is_empty()), ("--grep", self.pattern.is_some())];
        given.into_iter().find_map(|(option, is_given)| is_given.then_some(option))
    }

    /// The same search for the key alone.
    pub(super) fn of_key(&self) -> Self {
        Self { key: self.key.clone(), ..Self::default() }
    }

    /// False if no record in these uncompressed bytes matches, unless it is decoded.
    #[inline]
    pub(super) fn may_match_in(&self, batch: &[u8]) -> bool {
        self.key.as_ref().is_none_or(|key| key.find(batch).is_some())
            && self.pattern.as_ref().is_none_or(|pattern| !self.ignores_surroundings || pattern.is_match(batch))
    }

    /// Whether a record that does not match as it is stored may match once its schema has decoded it.
    #[inline(always)]
    pub(super) fn may_match_decoded(&self, record: &Record) -> bool {
        Payload::of(record, Part::Key).is_some() || self.pattern.is_some() && Payload::of(record, Part::Value).is_some()
    }

    #[inline(always)]
    pub(super) fn matches(&self, header: &Header, record: &Record, decoder: &Decoder, json: &mut Vec<u8>) -> bool {
        let has_header = |(name, value): &(Vec<u8>, Option<Vec<u8>>)| {
            { record.headers }.any(|found| found.0 == name && (value.is_none() || found.1 == value.as_deref()))
        };
        self.headers.iter().all(has_header)
            && ((self.key.is_none() && self.pattern.is_none()) || self.matches_contents(header, record, decoder, json))
    }

    fn matches_contents(&self, header: &Header, record: &Record, decoder: &Decoder, json: &mut Vec<u8>) -> bool {
        let decoded = decoder.decode(header, record);
        let schemas = decoder.schemas.as_ref().filter(|_| decoded.is_none());
        let mut as_json = |part, matches: &dyn Fn(&[u8]) -> bool| {
            json.clear();
            schemas
                .and_then(|schemas| schemas.decode(record, part, json))
                .is_some_and(|it| it.has_json && matches(json))
        };
        let is_key = |key: &[u8]| record.key == Some(key) || decoded.as_ref().is_some_and(|it| it.has_key(key));
        self.key
            .as_ref()
            .map(Finder::needle)
            .is_none_or(|key| is_key(key) || as_json(Part::Key, &|it| schemas::is_key(it, key)))
            && self.pattern.as_ref().is_none_or(|pattern| {
                is_in(pattern, record, decoded.as_ref())
                    || [Part::Key, Part::Value].into_iter().any(|part| as_json(part, &|it| pattern.is_match(it)))
            })
    }
}

fn is_in(pattern: &Regex, record: &Record, decoded: Option<&Decoded>) -> bool {
    let value = record.value.filter(|_| !decoded.is_some_and(|decoded| decoded.is_redacted));
    let headers = record.headers.flat_map(|(name, value)| [Some(name), value]);
    [record.key, value].into_iter().chain(headers).flatten().any(|bytes| pattern.is_match(bytes))
        || decoded.is_some_and(|decoded| decoded.texts().any(|text| pattern.is_match(text.as_bytes())))
}
