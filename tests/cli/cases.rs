//! The stored damage cases, with what a real broker did about each. `fixtures/README.md` has the fields.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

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
    stored_in("cases-4.4.0.json")
}

pub fn stored_in(fixture: &str) -> Vec<Case> {
    let Value::Object(stored) = fixture_json(fixture) else { panic!("{fixture} is no object") };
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

    /// The log directories as arguments, or the settings if the case wrote any. It adds `--deep` where the damage lies under a matching CRC.
    pub fn arguments(&self) -> &'static str {
        match () {
            _ if self.name.contains("resealed") => "--deep d1 d2",
            _ if self.paths.iter().any(|path| path == "server.properties") => "--config server.properties",
            _ => "d1 d2",
        }
    }
}

/// `started` has what clients saw after a start without damage, and `seen` what differed from that.
pub fn assert_foreseen(forecast: &Value, started: &Value, seen: &Value) {
    let outcome = if seen["outcome"] == "starts" { "starts" } else { "fails" };
    assert_eq!(forecast["outcome"], outcome, "{}", forecast["reason"]);
    if seen["outcome"] != "starts" {
        return;
    }
    assert_eq!(forecast["offline_dirs"], seen["offline_dirs"]);
    let rows = forecast["partitions"].as_array().unwrap();
    for (name, before) in started["partitions"].as_object().unwrap() {
        let changes = &seen["partitions"][name];
        let named = rows.iter().filter(|row| row["path"].as_str().unwrap().ends_with(&format!("/{name}")));
        let row = named.min_by_key(|row| row["becomes_stray"] == true);
        // The cluster has forgotten it, or does not serve it.
        if changes.is_string() {
            assert!(
                row.is_none_or(|row| row["readable"] == false),
                "{name} can be read, but the broker said {changes}"
            );
            continue;
        }
        let row = row.unwrap_or_else(|| panic!("no forecast for {name}"));
        let after = |key: &str| changes.get(key).map_or(&before[key], |change| &change[1]);
        assert_eq!(row["log_start_offset"], *after("start"), "the start of {name}");
        // A coordinator writes to its own topic as it starts, so an unchanged end proves nothing.
        let end = Some(after("appended_at")).filter(|end| !end.is_null()).or(changes.get("end").map(|end| &end[1]));
        end.into_iter().for_each(|end| assert_eq!(row["log_end_offset"], *end, "the end of {name}"));
        // Where a consumer silently skips records, either answer is fair.
        if !after("error").is_null() || changes.get("records").is_none() {
            assert_eq!(row["readable"], after("error").is_null(), "whether {name} can be read");
        }
    }
    let became_stray = |row: &Value| {
        let renamed = |suffix| format!("{}.*-{suffix}", row["path"].as_str().unwrap());
        ["stray", "delete"].map(renamed).iter().any(|path| seen["disk"][path] == "created")
    };
    // The end of a move also leaves a `-delete` directory.
    let has_moved = seen["disk"].as_object().is_some_and(|disk| disk.keys().any(|path| path.ends_with("-future")));
    for row in rows.iter().filter(|_| !has_moved && seen["offline_dirs"] == json!([])) {
        assert_eq!(row["becomes_stray"], became_stray(row), "whether {} becomes a stray", row["path"]);
    }
}
