//! The judge's model against what a real broker did with the stored damage cases.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::disk::Disk;
use crate::node::{METADATA_LOG, Node};
use crate::recording::{ARCHIVES, fixture};

fn stored(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(fixture(name)).unwrap()).unwrap()
}

/// `None` for damage of a kind that no trial does, and that the model therefore does not know.
fn damaged(recorded: &Disk, edits: &[Value]) -> Option<Disk> {
    let mut disk = recorded.clone();
    for edit in edits {
        let (path, number) = (edit["path"].as_str()?, |key: &str| edit[key].as_u64().unwrap() as usize);
        let is_known = recorded.0.contains_key(path) || path.ends_with(crate::node::CLEAN_SHUTDOWN_FILE);
        if !is_known || path.contains(METADATA_LOG) || path.ends_with("meta.properties") {
            return None;
        }
        match edit["op"].as_str()? {
            "copy" => drop(disk.0.insert(path.to_owned(), recorded.0[edit["from"].as_str()?].clone())),
            "resize" => disk.edit(path, |bytes| bytes.resize(number("size"), 0)),
            "write" => {
                let new = BASE64_STANDARD.decode(edit["base64"].as_str()?).unwrap();
                disk.edit(path, |bytes| bytes[number("at")..][..new.len()].copy_from_slice(&new));
            }
            _ => drop(disk.0.remove(path)),
        }
    }
    Some(disk)
}

#[test]
fn the_model_agrees_with_a_real_broker() {
    let (cases, started) = (stored("cases-4.4.0.json"), stored("started-4.4.0.json"));
    let recordings = ARCHIVES.iter().find(|archive| archive.name == "kafka-4.4.0").unwrap().recordings();
    let (mut compared, mut wrong) = (0, Vec::new());
    // The model parses no records, so it cannot see damage under a matching CRC. Nor does it follow a high
    // watermark that lands on a batch with a wrong offset.
    let is_modelled = |name: &str| !name.contains("resealed") && name != "killed-offset-up";
    for (name, case) in cases.as_object().unwrap().iter().filter(|(name, _)| is_modelled(name)) {
        let (base, broker) = (case["base"].as_str().unwrap(), &case["broker"]);
        let recorded = &recordings.iter().find(|recording| recording.name.ends_with(base)).unwrap().node;
        let Some(disk) = damaged(&recorded.disk, case["edits"].as_array().unwrap()) else { continue };
        let node = Node::start(disk, &recorded.disk, Some(recorded));
        if node.is_uncertain() {
            continue;
        }
        compared += 1;
        let mut compare = |what: &str, model: &Value, real: &Value| {
            wrong.extend((model != real).then(|| format!("{name}: {what} is {model}, but was {real}")));
        };
        let model = node.as_clients_see_it();
        compare("starts", &model["starts"], &(broker["outcome"] == "starts" && broker["probe_error"].is_null()).into());
        if node.failure.is_none() {
            compare("offline_dirs", &model["offline_dirs"], &broker["offline_dirs"]);
        }
        for (partition, seen) in
            model["partitions"].as_object().unwrap().iter().filter(|(name, _)| !name.starts_with("__"))
        {
            let real = |key: &str| {
                broker["partitions"][partition][key].get(1).unwrap_or(&started[base]["partitions"][partition][key])
            };
            compare(partition, &seen["readable"], &real("error").is_null().into());
            ["start", "end", "records"]
                .iter()
                .for_each(|key| compare(&format!("{partition} {key}"), &seen[key], real(key)));
            if broker["partitions"][partition]["records"].is_null() {
                compare(&format!("{partition} committed"), &seen["committed_records"], real("committed_records"));
            }
        }
    }
    assert!(wrong.is_empty() && compared > 90, "of {compared} cases:\n{}", wrong.join("\n"));
}
