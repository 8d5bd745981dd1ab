//! `check --format html`, as far as it can be tested without a browser. `conformance/page/` does the rest.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::cases;
use crate::support::{Scratch, archives, each};

/// The map, and then the parts with the pictures.
fn data(page: &str) -> Vec<Value> {
    let unpacked = |rest: &str| {
        let (packed, mut text) = (BASE64_STANDARD.decode(rest.split('<').next().unwrap()).unwrap(), String::new());
        flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
        serde_json::from_str(&text).unwrap()
    };
    page.split("type=\"application/gzip\">").skip(1).map(unpacked).collect()
}

/// The replicas of a partition among the first 250.
fn picture(page: &str, name: &str) -> Value {
    let data = data(page);
    data[1][data[0][2].as_array().unwrap().iter().position(|row| row[0] == name).unwrap()].clone()
}

#[test]
fn a_page_has_the_reports_verdict_findings_and_exit_status() {
    let names =
        ["killed-flip-after-recovery-point", "log-start-missing", "meta-properties-missing", "rolled-zero-hole"];
    each(&names, ToString::to_string, |name| {
        let node = cases::named(name).damaged();
        let (before, report) = (node.tree(), node.run("check d1 d2 --format json"));
        let page = node.run("check d1 d2 --format html").exits(report.status).stdout;
        let report = report.json();
        let (headline, _) = report["verdict"].as_str().unwrap().split_once(": ").unwrap();
        assert!(page.contains(&format!("<h1>{headline}</h1>")));
        let findings = report["findings"].as_array().unwrap();
        assert_eq!(page.matches("class=\"finding\"").count(), findings.len());
        for code in findings.iter().map(|finding| finding["code"].as_str().unwrap()) {
            assert!(page.contains(&format!("href=\"#code-{code}\"")) && page.contains(&format!("id=\"code-{code}\"")));
        }
        assert_eq!(node.tree(), before);
    });
}

#[test]
fn healthy_recordings_are_drawn_with_the_offsets_that_check_reports() {
    each(&archives(), String::clone, |archive| {
        let node = Scratch::of(archive, "clean");
        let (page, report) = (node.run("check . --format html").exits(0).stdout, node.json("check ."));
        assert!(page.len() < 150_000);
        let data = data(&page);
        for replica in data[1].as_array().unwrap().iter().flat_map(|it| it.as_array().unwrap()) {
            let row = crate::support::row(&report, replica["path"].as_str().unwrap());
            let drawn = [1, 2, 4].map(|at| json!(replica["points"][at].as_str().map(|it| it.parse::<i64>().unwrap())));
            assert_eq!(drawn, ["recovery_point", "high_watermark", "log_end_offset"].map(|key| row[key].clone()));
            assert!(replica["condition"].as_u64() > Some(2), "{replica}");
        }
    });
}

#[test]
fn a_picture_has_the_holes_and_what_the_start_and_an_election_cut() {
    let cluster = Scratch::of("incidents/kafka-4.4.0", "power-cut");
    let replicas = picture(&cluster.run("check n1 n2 n3 --format html").exits(1).stdout, "orders-1");
    assert_eq!(replicas[0]["points"], json!(["0", "1250", "1476", "1456", "1456"]));
    assert_eq!(replicas[0]["segments"], json!(["0", "1000"]));
    assert_eq!(replicas[0]["ranges"], json!([["missing", "1456", "1476"], ["cut-by-election", "1407", "1456"]]));
    assert_eq!(replicas[1]["ranges"], json!([["missing", "1445", "1476"], ["cut-by-election", "1407", "1445"]]));
    assert_eq!(replicas[2]["ranges"], json!([["damaged", "1407", "1409"], ["cut", "1407", "1476"]]));
    assert_eq!(json!([replicas[2]["role"], replicas[2]["endAtStart"]]), json!(["leader", "1407"]));
}

#[test]
fn a_digest_is_drawn_beside_the_nodes_and_a_divergence_is_marked() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "diverged");
    let digest = cluster.outside("n1.digest");
    cluster.run(&format!("compare --save {digest} n1"));
    for paths in ["n1 n2 n3".to_owned(), format!("n2 n3 {digest}")] {
        let replicas = picture(&cluster.run(&format!("check {paths} --format html")).exits(0).stdout, "orders-0");
        assert_eq!(replicas[0]["ranges"], json!([["lacking", "532", "557"], ["diverged", "504", "532"]]), "{paths}");
        assert_eq!(replicas[1]["epochs"].as_array().unwrap().last(), Some(&json!([10, "504", "557"])));
    }
}

#[test]
fn a_page_has_no_record_and_no_secret() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    let segment = node.list("d1/orders-0", ".log").pop().unwrap();
    let record = (Some(b"card-holder".to_vec()), Some(b"4111111111111111".to_vec()));
    (0..2).for_each(|_| {
        crate::forge::append(&node, &segment, crate::forge::Writer::Broker, std::slice::from_ref(&record))
    });
    node.edit(&segment, |bytes| *bytes.last_mut().unwrap() ^= 0xff);
    let page = node.run("check d1 --deep --all --format html").exits(1).stdout;
    let everything = format!("{page}{}", json!(data(&page)));
    assert!(everything.contains("ssl.key.password of broker 1 was set to [redacted]"));
    for secret in ["card-holder", "4111111111111111", "example-secret"] {
        assert!(!everything.contains(secret), "{secret}");
    }
}

#[test]
fn single_files_and_copies_get_a_page_too() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    node.write("saved.bin", node.read(&node.list("d1/orders-0", ".log")[0]));
    for paths in ["saved.bin", "d1/orders-0", "d1/meta.properties", "d1/__cluster_metadata-0", "d1 --topic orders"] {
        let page = node.run(&format!("check {paths} --format html")).exits(0).stdout;
        assert!(page.ends_with("</html>") && !page.contains("id=\"fixes\""), "{paths}");
    }
}

#[test]
fn the_command_that_undeletes_a_topic_stands_with_the_verdict() {
    let cluster = Scratch::of("incidents/kafka-4.4.0", "topic-deleted");
    let page = cluster.run("check n1 n2 n3 --format html").exits(0).stdout;
    let (summary, _) = page.split_once("id=\"partitions\"").unwrap();
    assert_eq!(summary.matches("kafsck rescue --undelete=orders ").count(), 1, "{summary}");
    let (_, banner) = summary.split_once("banner warning").unwrap();
    assert!(banner.contains("would start. The start erases the records of deleted topic orders."), "{banner}");
}
