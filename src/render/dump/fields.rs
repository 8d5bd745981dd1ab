//! `--fields`.

use std::collections::BTreeSet;

use serde_json::Value;

const SCHEMA: &str = include_str!("../../../schema/dump.json");

#[derive(Clone, Debug)]
pub struct Fields {
    names: Vec<String>,
    /// A record has one of them, and a batch does not.
    pub are_about_records: bool,
}

impl Fields {
    /// A name that no line has is refused, since the export would silently lack it.
    pub fn parse(list: &str) -> Result<Self, String> {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap_or_default();
        let kinds =
            schema["$defs"].as_object().into_iter().flatten().filter(|(_, it)| it["properties"]["kind"].is_object());
        let known: BTreeSet<_> =
            kinds.flat_map(|(_, it)| it["properties"].as_object()).flatten().map(|(name, _)| name).collect();
        let names: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
        let Some(unknown) = names.iter().find(|name| !known.contains(name)) else {
            let has = |kind: &str, name: &str| schema["$defs"][kind]["properties"][name].is_object();
            let are_about_records = names.iter().any(|name| has("record", name) && !has("batch", name));
            return Ok(Self { names, are_about_records });
        };
        let nearest = known.iter().min_by_key(|name| strsim::levenshtein(name, unknown));
        Err(format!("no line has the field {unknown:?}. The nearest is {}", nearest.map_or("", |name| name)))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.iter().any(|wanted| wanted == name)
    }
}
