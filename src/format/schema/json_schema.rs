//! Finds where a value breaks its JSON Schema.
//!
//! A complete validator can take exponential time on a small schema, and cannot be stopped. This one counts its steps,
//! and checks only the keywords that describe the data's shape and range. What it reports is always a violation.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::format::Malformed;

const ALLOWED_STEPS: usize = 10_000;
const STEPS_PER_BYTE: usize = 64;
const MOST_LEVELS: u32 = 200;

pub struct Documents {
    root: Value,
    references: HashMap<String, Value>,
}

pub fn parse(text: &str, references: &[(&str, &str)]) -> Result<Documents, Malformed> {
    let parse = |text| serde_json::from_str(text).map_err(|cause| Malformed::new(format!("it is not JSON: {cause}")));
    let references = references.iter().map(|(name, text)| Ok((name.to_string(), parse(text)?)));
    Ok(Documents { root: parse(text)?, references: references.collect::<Result<_, Malformed>>()? })
}

impl Documents {
    pub fn title(&self) -> Option<&str> {
        self.root["title"].as_str()
    }

    pub fn violation(&self, value: &Value, size_bytes: usize) -> Option<String> {
        let mut check = Check { documents: self, steps_left: ALLOWED_STEPS + size_bytes * STEPS_PER_BYTE, levels: 0 };
        let Violation { path, rule } = check.value(&self.root, &self.root, value).err()?;
        Some(format!("{} {rule}", if path.is_empty() { "the document" } else { &path }))
    }
}

struct Violation {
    /// A JSON pointer.
    path: String,
    rule: String,
}

type Checked = Result<(), Violation>;

fn require(is_met: bool, rule: impl FnOnce() -> String) -> Checked {
    if is_met { Ok(()) } else { Err(Violation { path: String::new(), rule: rule() }) }
}

fn inside(name: impl std::fmt::Display, checked: Checked) -> Checked {
    checked.map_err(|Violation { path, rule }| Violation { path: format!("/{name}{path}"), rule })
}

struct Check<'a> {
    documents: &'a Documents,
    steps_left: usize,
    levels: u32,
}

impl<'a> Check<'a> {
    /// `document` is what `#` means in `schema`.
    fn value(&mut self, document: &'a Value, schema: &'a Value, value: &Value) -> Checked {
        let Value::Object(keywords) = schema else { return require(*schema != false, || "is not allowed".into()) };
        if self.levels == MOST_LEVELS || !self.spend(keywords.len()) {
            return Ok(());
        }
        let is_document = schema["$id"].as_str().is_some_and(|id| !id.starts_with('#'));
        let document = if is_document { schema } else { document };
        self.levels += 1;
        // Up to draft 7, a `$ref` hides the keywords beside it.
        let checked = match schema["$ref"].as_str() {
            Some(url) => self.resolve(document, url).map_or(Ok(()), |(document, to)| self.value(document, to, value)),
            None => keywords.iter().try_for_each(|keyword| self.keyword(document, keywords, keyword, value)),
        };
        self.levels -= 1;
        checked
    }

    fn resolve(&mut self, document: &'a Value, url: &str) -> Option<(&'a Value, &'a Value)> {
        let (name, pointer) = self.spend(url.len() / 16).then(|| url.split_once('#').unwrap_or((url, "")))?;
        let document = if name.is_empty() { document } else { self.documents.references.get(name)? };
        Some((document, document.pointer(pointer)?))
    }

    fn keyword(
        &mut self,
        document: &'a Value,
        beside: &Map<String, Value>,
        (keyword, argument): (&String, &'a Value),
        value: &Value,
    ) -> Checked {
        let listed = argument.as_array().map_or(std::slice::from_ref(argument), Vec::as_slice);
        if !self.spend(listed.len() + size(argument).max(size(value))) {
            return Ok(());
        }
        let mut listed = listed.iter();
        match (keyword.as_str(), value) {
            ("type", _) => require(listed.any(|name| has_type(value, name)), || format!("is not of type {argument}")),
            ("enum", _) => require(listed.any(|it| may_equal(it, value)), || "is not in its enum".into()),
            ("const", _) => require(may_equal(argument, value), || "differs from its const".into()),
            ("allOf", _) => listed.try_for_each(|schema| self.value(document, schema, value)),
            // Several branches may seem to match where not all of their keywords are checked.
            ("anyOf" | "oneOf", _) => require(listed.any(|schema| self.value(document, schema, value).is_ok()), || {
                format!("matches no branch of its {keyword}")
            }),
            ("required", Value::Object(properties)) => listed
                .filter_map(Value::as_str)
                .try_for_each(|name| require(properties.contains_key(name), || format!("has no property {name:?}"))),
            ("properties", Value::Object(properties)) => properties
                .iter()
                .try_for_each(|(name, property)| inside(name, self.value(document, &argument[name], property))),
            ("additionalProperties", Value::Object(properties)) if !beside.contains_key("patternProperties") => {
                let is_declared = |name| beside.get("properties").is_some_and(|declared| declared.get(name).is_some());
                let mut others = properties.iter().filter(|(name, _)| !is_declared(*name));
                others.try_for_each(|(name, property)| inside(name, self.value(document, argument, property)))
            }
            ("items", Value::Array(items)) if !beside.contains_key("prefixItems") => {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    let schema = if argument.is_array() { &argument[index] } else { argument };
                    inside(index, self.value(document, schema, item))
                })
            }
            _ => require(is_in_range(keyword, argument, value) != Some(false), || {
                format!("breaks its {keyword} of {argument}")
            }),
        }
    }

    fn spend(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps + 1);
        self.steps_left > 0
    }
}

/// About how many steps it takes to go through `value`, without what is nested in it.
fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() / 16,
        Value::Array(items) => items.len(),
        Value::Object(properties) => properties.len(),
        _ => 0,
    }
}

fn has_type(value: &Value, name: &Value) -> bool {
    match name.as_str().unwrap_or_default() {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "string" => value.is_string(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => true,
    }
}

/// To JSON Schema, 1 equals 1.0, however deep it lies.
fn may_equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => true,
        _ => a == b,
    }
}

/// `None` if the keyword sets no limit on such a value.
fn is_in_range(keyword: &str, limit: &Value, value: &Value) -> Option<bool> {
    let limit = limit.as_f64()?;
    let measure = match (keyword, value) {
        ("minimum" | "maximum", Value::Number(number)) => number.as_f64()?,
        ("minLength" | "maxLength", Value::String(text)) => text.chars().count() as f64,
        ("minItems" | "maxItems", Value::Array(items)) => items.len() as f64,
        _ => return None,
    };
    Some(if keyword.starts_with("min") { measure >= limit } else { measure <= limit })
}
