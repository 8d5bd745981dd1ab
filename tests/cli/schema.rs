//! Real output against the published schemas, which admit no undeclared field.

use std::path::Path;

use boon::{Compiler, Schemas};
use serde_json::{Value, json};

use crate::cases;
use crate::support::{Scratch, archives, each};

pub fn validate(schema: &str, output: &Value) -> Result<(), String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("schema/{schema}.json"));
    let mut schemas = Schemas::new();
    let index = Compiler::new().compile(path.to_str().unwrap(), &mut schemas).unwrap();
    schemas.validate(output, index).map_err(|error| format!("{error:#}"))
}

#[track_caller]
pub fn conforming(schema: &str, node: &Scratch, words: &str) -> Value {
    let output = node.json(words);
    validate(schema, &output).unwrap_or_else(|error| panic!("{words}: {error}"));
    output
}

fn reports_conform(node: &Scratch, paths: &str) {
    for (schema, command) in [("report", "check"), ("report", "offsets"), ("plan", "recover"), ("plan", "repair")] {
        conforming(schema, node, &format!("{command} {paths}"));
    }
}

#[test]
fn reports_on_healthy_recordings_conform() {
    each(&archives(), String::clone, |archive| reports_conform(&Scratch::of(archive, "clean"), "."));
    let killed = Scratch::of(cases::ARCHIVE, "killed");
    for paths in ["d1 d2", "d2", "d1/__cluster_metadata-0", "d1/meta.properties"] {
        reports_conform(&killed, paths);
    }
}

#[test]
fn reports_on_damage_conform() {
    let names = [
        "killed-flip-after-recovery-point",
        "log-start-missing",
        "meta-properties-missing",
        "partition-metadata-other-id",
        "recovery-point-zero-filled",
        "rolled-zero-hole",
    ];
    each(&names, ToString::to_string, |name| reports_conform(&cases::named(name).damaged(), "d1 d2"));
}

#[test]
fn a_lossy_repair_and_its_undo_conform() {
    let node = cases::named("rolled-zero-hole").damaged();
    let applied = conforming("plan", &node, "repair --apply --allow-data-loss d1 d2");
    assert!(applied["plan"]["actions"][0]["lost"].is_object());
    conforming("undo", &node, &format!("undo {}", applied["plan"]["journal"].as_str().unwrap()));
    conforming("explain", &node, "explain");
}

#[test]
fn an_undeclared_or_missing_field_is_refused_at_any_depth() {
    let node = cases::named("rolled-zero-hole").damaged();
    let (report, plan) = (node.json("check d1 d2"), node.json("repair --allow-data-loss d1 d2"));
    let in_report = ["", "/partitions/0", "/findings/0", "/forecast", "/forecast/partitions/0", "/nodes/0"];
    let in_plan = ["", "/plan", "/plan/actions/0", "/plan/actions/0/lost", "/plan/files/0", "/plan/foreseen"];
    for (schema, output, pointers) in [("report", report, in_report), ("plan", plan, in_plan)] {
        validate(schema, &output).unwrap();
        for pointer in pointers {
            let (mut more, mut less) = (output.clone(), output.clone());
            more.pointer_mut(pointer).unwrap()["undeclared"] = json!(1);
            let object = less.pointer_mut(pointer).unwrap().as_object_mut().unwrap();
            object.remove(&object.keys().next_back().unwrap().clone());
            assert!(validate(schema, &more).is_err() && validate(schema, &less).is_err(), "{schema} {pointer}");
        }
    }
}
