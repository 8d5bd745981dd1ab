//! The stored damage cases, with what a real broker did about each. `fixtures/README.md` has the fields.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use crate::support::{self, Scratch, fixture_json};

pub const ARCHIVE: &str = "kafka-4.4.0";

#[derive(Deserialize)]
pub struct Case {
    #[serde(skip)]
    pub name: String,
    /// `clean` or `killed`.
    pub base: String,
    /// `damage` or `benign`.
    pub kind: String,
    pub paths: Vec<String>,
    pub partition: Option<String>,
    /// The first and last offset of each batch that is gone.
    pub destroyed: Option<Vec<[i64; 2]>>,
    pub broker: Value,
    edits: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Edit {
    Mkdir { path: String },
    Copy { from: String, path: String },
    Resize { path: String, size: u64 },
    Write { path: String, at: usize, base64: String },
    Remove { path: String },
}

pub fn all() -> Vec<Case> {
    let Value::Object(stored) = fixture_json("cases-4.4.0.json") else { panic!("the cases are no object") };
    stored.into_iter().map(|(name, case)| Case { name, ..serde_json::from_value(case).unwrap() }).collect()
}

pub fn named(name: &str) -> Case {
    all().into_iter().find(|case| case.name == name).unwrap_or_else(|| panic!("no case is named {name}"))
}

/// Runs `test` on every case, and names all that fail. `CASE=text` keeps those whose name has that text.
#[track_caller]
pub fn each(test: impl Fn(&Case) + Sync) {
    let wanted = std::env::var("CASE").unwrap_or_default();
    let cases: Vec<_> = all().into_iter().filter(|case| case.name.contains(&wanted)).collect();
    support::each(&cases, |case| case.name.clone(), test);
}

impl Case {
    /// A fresh copy of the recording, holding `d1` and `d2`, with the damage done.
    pub fn damaged(&self) -> Scratch {
        let node = Scratch::of(ARCHIVE, &self.base);
        self.apply(&node);
        node
    }

    pub fn apply(&self, node: &Scratch) {
        for edit in &self.edits {
            match edit {
                Edit::Mkdir { path } => fs::create_dir(node.path(path)).unwrap(),
                Edit::Copy { from, path } => node.write(path, node.read(from)),
                Edit::Resize { path, size } => node.resize(path, *size),
                Edit::Write { path, at, base64 } => node.overwrite(path, *at, &BASE64_STANDARD.decode(base64).unwrap()),
                Edit::Remove { path } => node.remove(path),
            }
        }
    }

    /// The log directories as arguments, with `--deep` where the damage lies under a matching CRC.
    pub fn arguments(&self) -> &'static str {
        if self.name.contains("resealed") { "--deep d1 d2" } else { "d1 d2" }
    }
}
