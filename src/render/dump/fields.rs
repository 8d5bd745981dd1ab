//! `--fields`.

use std::collections::BTreeSet;

use serde_json::Value;

const SCHEMA: &str = include_str!("../../../schema/dump.json");

#[derive(Clone, Debug)]
pub struct Fields(Vec<String>);

impl Fields {
    /// A name that no line has is refused, since the export would silently lack it.
    pub fn parse(list: &str) -> Result<Self, String> {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap_or_default();
        let kinds =
            schema["$defs"].as_object().into_iter().flatten().filter(|(_, it)| it["properties"]["kind"].is_object());
        let known: BTreeSet<_> =
            kinds.flat_map(|(_, it)| it["properties"].as_object()).flatten().map(|(name, _)| name).collect();
        let names: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
        let Some(unknown) = names.iter().find(|name| !known.contains(name)) else { return Ok(Self(names)) };
        let nearest = known.iter().min_by_key(|name| strsim::levenshtein(name, unknown));
        Err(format!("no line has the field {unknown:?}. The nearest is {}", nearest.map_or("", |name| name)))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|wanted| wanted == name)
    }
}
