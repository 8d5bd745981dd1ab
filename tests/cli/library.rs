//! The Rust API gives the command line's answers.

use serde_json::{Value, json};

use crate::cases;
use crate::support::{Scratch, archives, each, fixture_path};

fn text(bytes: &Option<Vec<u8>>) -> Option<&str> {
    str::from_utf8(bytes.as_deref()?).ok()
}

#[test]
fn the_records_are_those_that_dump_shows() {
    each(&archives(), String::clone, |archive| {
        let node = Scratch::of(archive, "clean");
        let report = node.json("check .");
        let rows = report["partitions"].as_array().unwrap().iter();
        let fullest = rows.filter(|row| !row["topic"].as_str().unwrap().starts_with("__"));
        let path = fullest.max_by_key(|row| row["records"].as_u64()).unwrap()["path"].as_str().unwrap();
        let dumped = node.run(&format!("dump --records --no-schemas --format json {path}")).exits(0).stdout;
        let lines = dumped.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let expected = Vec::from_iter(lines.filter(|line| line["kind"] == "record").map(|it| {
            let headers = Vec::from_iter(it["headers"].as_array().unwrap().iter().map(|it| [&it["key"], &it["value"]]));
            json!([it["offset"], it["timestamp"].as_i64().unwrap_or(-1), it["key"], it["value"], headers, it["status"]])
        }));
        let read = Vec::from_iter(kafsck::records(node.path(path)).unwrap().map(Result::unwrap).map(|it| {
            let headers = Vec::from_iter(it.headers.iter().map(|it| [str::from_utf8(&it.key).ok(), text(&it.value)]));
            json!([it.offset, it.timestamp_ms, text(&it.key), text(&it.value), headers, it.status.name()])
        }));
        assert!(!read.is_empty() && read == expected, "{path}");
    });
}

#[test]
fn damage_is_an_error_among_the_records_and_the_later_ones_follow() {
    let items = Vec::from_iter(kafsck::records(fixture_path("damaged/data/orders-1")).unwrap());
    let errors = Vec::from_iter(items.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref().err()?))));
    let [(294, error)] = errors[..] else { panic!("{errors:?}") };
    assert!(error.to_string().contains("00000000000000000160.log: batch-unreadable: "), "{error}");
    assert_eq!(items[295].as_ref().unwrap().offset, 303);
}

#[test]
fn only_one_log_is_read_also_from_an_archive() {
    for path in ["damaged/data", "damaged/data/meta.properties"] {
        let error = kafsck::records(fixture_path(path)).unwrap_err().to_string();
        assert!(error.ends_with("it is not one partition directory or one segment"), "{error}");
    }
    assert!(kafsck::records(fixture_path("damaged/data/absent-0")).is_err());
    let (node, partition) = (Scratch::of("kafka-4.4.0", "clean"), "d2/orders-2");
    let read = |path| Vec::from_iter(kafsck::records(path).unwrap().map(Result::unwrap));
    assert_eq!(read(fixture_path("kafka-4.4.0.tar.zst/clean").join(partition)), read(node.path(partition)));
}

#[test]
fn the_forecast_is_that_of_the_json_report() {
    for (name, is_harmful) in [("killed-flip-after-recovery-point", true), ("rolled-zero-hole", false)] {
        let node = cases::named(name).damaged();
        let [one, two] = ["d1", "d2"].map(|dir| node.path(dir));
        let report = node.json(&format!("check --deep {} {}", one.display(), two.display()));
        let [forecast] = &kafsck::check([one, two]).unwrap().forecasts()[..] else { panic!("not one node") };
        assert_eq!((forecast.outcome, forecast.is_harmful), (kafsck::Outcome::Starts, is_harmful), "{name}");
        let expected = report["forecast"]["partitions"].as_array().unwrap().iter().map(|it| {
            json!([it["path"], it["log_start_offset"], it["log_end_offset"], it["readable"], it["discarded_records"]])
        });
        let given = forecast
            .partitions
            .iter()
            .map(|it| json!([it.path, it.log_start_offset, it.log_end_offset, it.is_readable, it.discarded_records]));
        assert_eq!(Vec::from_iter(given), Vec::from_iter(expected));
    }
    assert_eq!(kafsck::check([fixture_path("damaged/data/orders-0")]).unwrap().forecasts(), []);
}
