//! `dump` on what Confluent's serializers wrote. `_schemas` lies in `d1`, and `orders-0` in `d2`.

use std::fs;

use serde_json::{Value, json};

use crate::forge::{Writer, append, spoil};
use crate::schema::validate;
use crate::support::{Ran, Scratch, fixture_path};

const ARCHIVE: &str = "registry/kafka-4.4.0-registry";
const SEGMENT: &str = "00000000000000000000.log";

fn node() -> Scratch {
    Scratch::of(ARCHIVE, "clean")
}

fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn dump(node: &Scratch, words: &str) -> Ran {
    node.run(&format!("dump --records --format json {words}"))
}

fn records(node: &Scratch, words: &str) -> Vec<Value> {
    parse(&dump(node, words).exits(0).stdout)
}

fn decoded(node: &Scratch, words: &str) -> Vec<Value> {
    records(node, words).into_iter().map(|mut row| row["decoded"].take()).collect()
}

fn offsets(node: &Scratch, words: &str) -> Vec<i64> {
    records(node, words).iter().map(|row| row["offset"].as_i64().unwrap()).collect()
}

fn copy(node: &Scratch, from: &str, to: &str) {
    fs::create_dir_all(node.path(to)).unwrap();
    for entry in fs::read_dir(node.path(from)).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        fs::copy(entry.path(), node.path(to).join(entry.file_name())).unwrap();
    }
}

fn write(node: &Scratch, path: &str, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(node.path(path).parent().unwrap()).unwrap();
    node.write(path, bytes);
}

fn rename(node: &Scratch, from: &str, to: &str) {
    fs::create_dir_all(node.path(to).parent().unwrap()).unwrap();
    fs::rename(node.path(from), node.path(to)).unwrap();
}

/// Protobuf's own JSON has 64-bit integers as strings.
fn is_same(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Number(found), Value::String(wanted)) => !found.is_f64() && found.to_string() == *wanted,
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| is_same(found, wanted))
        }
        (Value::Object(found), Value::Object(wanted)) => {
            found.len() == wanted.len()
                && wanted.iter().all(|(name, wanted)| found.get(name).is_some_and(|found| is_same(found, wanted)))
        }
        _ => found == wanted,
    }
}

#[test]
fn every_record_reads_as_in_confluents_deserializers() {
    let expected = parse(&fs::read_to_string(fixture_path(&format!("{ARCHIVE}.decoded.jsonl"))).unwrap());
    let rows = records(&node(), "d1 d2");
    for topic in rows.chunk_by(|a, b| a["topic"] == b["topic"]) {
        assert_eq!(validate("dump", &topic[0]), Ok(()));
    }
    for wanted in expected.chunk_by(|a, b| a["topic"] == b["topic"]) {
        let found: Vec<_> = rows.iter().filter(|row| row["topic"] == wanted[0]["topic"]).collect();
        assert_eq!(found.len(), wanted.len());
        for (row, wanted) in found.into_iter().zip(wanted) {
            let decoded = &row["decoded"];
            let is_right = ["key", "value"].iter().all(|part| is_same(&decoded[part], &wanted[part]));
            assert!(is_right && decoded["problem"].is_null(), "{decoded}\n{wanted}");
        }
    }
}

#[test]
fn json_names_the_schemas_and_keeps_the_bytes() {
    let node = node();
    let first = &records(&node, "--limit 1 d2/orders-0")[0];
    let wanted = json!({
        "type": "shop.Order", "version": null, "problem": null,
        "key": {"region": "eu", "number": 0}, "value": {"number": 0, "note": null},
        "key_schema": {"id": 3, "type": "AVRO"}, "value_schema": {"id": 4, "type": "AVRO"},
    });
    assert_eq!((&first["decoded"], &first["value"]), (&wanted, &json!("\0\0\0\0\x04\0\0")));
    assert!(decoded(&node, "d2/counters-0").iter().all(|it| it["key_schema"].is_null()));
    assert_eq!(decoded(&node, "d1/headers-0")[1]["value_schema"]["guid"].as_str().unwrap().len(), 36);
    assert!(decoded(&node, "--no-schemas d2/orders-0").iter().all(Value::is_null));
}

#[test]
fn text_shows_the_decoded_form_and_stays_text() {
    let node = node();
    let text = node.run("dump --records d2/orders-0").exits(0).stdout;
    let first = r#"type="shop.Order" key_schema=3 value_schema=4 key={"region":"eu","number":0} value={"number":0,"#;
    assert!(text.contains(first) && text.contains("Zürich"), "{text}");
    for text in [text, node.run("dump --records --fields decoded d2/orders-0").exits(0).stdout] {
        assert!(text.contains(r#"say \"hi\"\n\u001b[31m\u{9b}\u{202e}"#), "{text}");
    }
}

#[test]
fn searches_look_at_the_decoded_form() {
    let node = node();
    assert_eq!(offsets(&node, r#"--grep "total":"-3\.43" d2/orders-0"#), [3, 14, 25, 36]);
    assert_eq!(offsets(&node, "-i --grep ZÜRICH d2/reviews-0"), [0]);
    assert_eq!(offsets(&node, "--grep ^key-12$ d2/shipments-0"), [12]);
    assert_eq!(offsets(&node, "--grep north.*1 d1/headers-0"), [0]);
    assert_eq!(offsets(&node, r#"--key {"region":"eu","number":7} d2/orders-0"#), [7]);
    assert_eq!(offsets(&node, "--key 12 d2/orders-0"), [12]);
    assert_eq!(offsets(&node, "--key alice d1/primitives-0"), [0, 1, 2]);
    assert_eq!(offsets(&node, "--latest --key alice d1/primitives-0"), [2]);
    assert_eq!(offsets(&node, "--key ali d1/primitives-0"), [0; 0]);
}

#[test]
fn a_problem_is_not_damage() {
    let node = node();
    let values = [&b"\0\0\0\0\x63\x02"[..], b"\0\0\0\0\x04\x02", b"\0\0\0\0\x12{\"stars\":6}", b"plain"];
    append(&node, &format!("d2/orders-0/{SEGMENT}"), Writer::Broker, &values.map(|it| (None, Some(it.to_vec()))));
    let rows = records(&node, "--offset 44.. d2/orders-0");
    let problems = Vec::from_iter(rows.iter().map(|row| row["decoded"]["problem"].as_str().unwrap_or_default()));
    assert!(problems[0].starts_with("value: schema 99 is not in ") && problems[0].ends_with("d1/_schemas-0"));
    assert_eq!(problems[1], "value: it does not fit schema 4: a field runs past the end, at byte 1 of the Avro data");
    assert_eq!(problems[2], "value: it does not fit schema 18: /stars breaks its maximum of 5");
    assert_eq!(rows[2]["decoded"]["value"], json!({"stars": 6}));
    assert!(
        rows[3]["decoded"].is_null()
            && rows.iter().zip(values).all(|(row, it)| row["value"].as_str().unwrap().as_bytes() == it)
    );
    let text = node.run("dump --records --offset 45 d2/orders-0").exits(0).stdout;
    assert!(text.contains(r#"value="\x00\x00\x00\x00\x04\x02""#), "{text}");
}

#[test]
fn the_topic_is_found_in_the_nodes_other_log_directories() {
    let node = node();
    let wanted = decoded(&node, "d1 d2 --topic orders");
    assert_eq!(decoded(&node, &format!("d2/orders-0/{SEGMENT}")), wanted);
    rename(&node, "d1", "disk1/kafka/data");
    rename(&node, "d2", "disk2/kafka/data");
    assert_eq!(decoded(&node, "disk2/kafka/data/orders-0"), wanted);

    let other_cluster =
        |bytes: &mut Vec<u8>| *bytes = String::from_utf8_lossy(bytes).replace("00001A", "00002A").into();
    node.edit("disk1/kafka/data/meta.properties", other_cluster);
    assert!(decoded(&node, "disk2/kafka/data/orders-0").iter().all(Value::is_null));
    assert_eq!(decoded(&node, "disk1 disk2 --topic orders"), wanted);
}

#[test]
fn copies_are_decoded() {
    let node = node();
    let wanted = decoded(&node, "d2/orders-0");
    copy(&node, "d2/orders-0", "one/orders-0");
    copy(&node, "d1/_schemas-0", "two/_schemas-0");
    copy(&node, "d1/_schemas-0", "three/registry-0");
    assert!(decoded(&node, "one/orders-0").iter().all(Value::is_null));
    assert_eq!(decoded(&node, "one two --topic orders"), wanted);
    for path in ["d1", "two", "three/registry-0", &format!("three/registry-0/{SEGMENT}")] {
        assert_eq!(decoded(&node, &format!("--schemas {path} one/orders-0")), wanted, "{path}");
    }
    rename(&node, "two/_schemas-0", "one/_schemas-0");
    assert_eq!(decoded(&node, "one/orders-0"), wanted);
}

#[test]
fn replicas_make_up_for_each_others_damage() {
    let node = node();
    let wanted = decoded(&node, "d2/orders-0");
    copy(&node, "d1", "other/d1");
    copy(&node, "d1/_schemas-0", "other/d1/_schemas-0");
    // The first batch has the schemas that the order refers to, and the second has the order's.
    spoil(&node, &format!("d1/_schemas-0/{SEGMENT}"), 0);
    spoil(&node, &format!("other/d1/_schemas-0/{SEGMENT}"), 4);
    let problem = |words| decoded(&node, words)[2]["problem"].as_str().unwrap().to_owned();
    assert!(problem("d2/orders-0").contains("it refers to version 1 of subject customer, which is not in"));
    let unknown = "value: schema 5 is not in other/d1/_schemas-0, part of which is unreadable";
    assert!(problem("--schemas other/d1 d2/orders-0").ends_with(unknown));
    assert_eq!(decoded(&node, "d1 d2 other/d1 --topic orders"), wanted);
}

#[test]
fn of_two_registries_a_nodes_own_decides() {
    let node = node();
    let wanted = decoded(&node, "d2/orders-0");
    let schema = json!({"type": "fixed", "name": "Other", "size": 2}).to_string();
    let other = json!({"subject": "orders-value", "version": 1, "id": 4, "schema": schema}).to_string();
    write(
        &node,
        &format!("other/_schemas-0/{SEGMENT}"),
        crate::forge::batch(0, 0, Writer::Broker, &[(None, Some(other.into()))]),
    );
    assert_eq!(decoded(&node, "other d2 --topic orders"), wanted);
    assert_eq!(decoded(&node, "--schemas other d2/orders-0")[0]["value"], "AAA=");
    let both = &decoded(&node, "--schemas other --schemas d1 d2/orders-0")[0];
    assert_eq!(both["problem"], "value: several schemas have the id 4. Choose one with --schemas");
}

#[test]
fn saved_schemas_decode_like_the_topic() {
    let node = node();
    let topics = "d2/orders-0 d2/counters-0 d2/shipments-0 d1/shipments-text-0 d2/reviews-0";
    let values = records(&node, "d1/_schemas-0").into_iter().filter_map(|row| row["value"].as_str()?.parse().ok());
    let values: Vec<Value> = values.filter(|value: &Value| value["id"].is_number()).collect();
    write(&node, "all.json", serde_json::to_string_pretty(&values).unwrap());
    assert_eq!(decoded(&node, &format!("--schemas all.json {topics}")), decoded(&node, topics));

    for value in &values {
        let name = match value["schemaType"].as_str() {
            _ if value["subject"] == "shop/common.proto" => "shop/common.proto".to_owned(),
            Some("PROTOBUF") => format!("{}.proto", value["id"]),
            Some(_) => format!("{}.json", value["id"]),
            None => format!("{}.avsc", value["id"]),
        };
        write(&node, &format!("saved/{name}"), value["schema"].as_str().unwrap());
    }
    let topics = topics.replace(" d2/counters-0", "");
    assert_eq!(decoded(&node, &format!("--schemas saved {topics}")), decoded(&node, &topics));
}

#[test]
fn a_path_without_schemas_is_refused() {
    let node = node();
    write(&node, "saved/order.avsc", "\"string\"");
    for (path, cause) in [("saved", "no schema with an id"), ("d2", "no schema with an id"), ("none", "No such file")] {
        let ran = dump(&node, &format!("--schemas {path} d2/orders-0")).exits(2);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(&format!("{path}: {cause}")), "{}", ran.stderr);
    }
}
