//! `carve`, on the disks of real brokers.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::schema::conforming;
use crate::support::{Scratch, batch_ranges, brief, each, fixture_path};

fn node() -> Scratch {
    Scratch::of("kafka-4.4.0", "clean")
}

/// The bytes of a directory's segments.
fn log_in(scratch: &Scratch, directory: &str) -> Vec<u8> {
    scratch.list(directory, ".log").iter().flat_map(|path| scratch.read(path)).collect()
}

/// Puts the segments of these directories into `disk.img`, each at the start of a block, and the last first.
fn write_image(scratch: &Scratch, directories: &[&str]) {
    let mut image = vec![0x55; 4096];
    for path in directories.iter().flat_map(|directory| scratch.list(directory, ".log")).rev() {
        image.extend(scratch.read(&path));
        image.resize(image.len().next_multiple_of(4096), 0);
    }
    scratch.write("disk.img", image);
}

fn logs(report: &Value) -> &[Value] {
    report["logs"].as_array().unwrap()
}

#[test]
fn what_a_broker_deleted_on_ext4_and_xfs_comes_back() {
    let disks = [("ext4", 0, 4), ("xfs", 14, 2)];
    each(
        &disks,
        |disk| disk.0.to_owned(),
        |(name, most_overwritten, least_named)| {
            let scratch = Scratch::of("kafka-4.4.0-state", "clean");
            let stream = zstd::Decoder::new(fs::File::open(fixture_path(&format!("disks/{name}.tar.zst"))).unwrap());
            tar::Archive::new(stream.unwrap()).unpack(&scratch.root).unwrap();
            let report = conforming("carve", &scratch, "carve disk.img --out out");
            let (mut overwritten, mut named) = (0, 0);
            for lost in scratch.list("lost", "") {
                let (original, name) = (log_in(&scratch, &lost), &lost["lost/".len()..]);
                let carved = |log: &Value| log_in(&scratch, log["path"].as_str().unwrap());
                let log = logs(&report).iter().find(|log| original.ends_with(&carved(log))).expect(name);
                overwritten += batch_ranges(&original).len() - log["batches"].as_u64().unwrap() as usize;
                assert_eq!(log["by_keys"]["partition"].to_string(), name[name.len() - 1..]);
                if log["topic"].is_null() {
                    assert_eq!(log["candidates"], json!([name]));
                } else {
                    assert_eq!(
                        (&log["path"], &log["named_by"]),
                        (&json!(format!("out/{name}")), &json!("checkpoints"))
                    );
                    named += 1;
                }
                scratch.run(&format!("check --deep --strict {}", log["path"].as_str().unwrap())).exits(0);
            }
            assert!(overwritten <= *most_overwritten && named >= *least_named, "{overwritten} missing, {named} named");
            scratch.run("check --deep out").exits(0);
        },
    );
}

#[test]
fn live_files_name_a_log_and_show_what_only_the_image_has() {
    let node = node();
    let directories = ["d1/orders-1", "d2/orders-2", "d2/accounts-0", "d1/codec-lz4-0"];
    write_image(&node, &directories);
    let (expired, deleted) = (node.list(directories[0], ".log"), log_in(&node, directories[3]));
    node.remove(&expired[0]);
    node.remove(directories[3]);
    let before = node.tree();
    let report = conforming("carve", &node, &format!("carve disk.img d1 d2 --out {}", node.outside("out")));
    assert_eq!(node.tree(), before);

    let of = |name: &str| logs(&report).iter().find(|log| log["path"] == node.outside(&format!("out/{name}"))).unwrap();
    let first_live: i64 = expired[1][directories[0].len() + 1..][..20].parse().unwrap();
    assert_eq!(
        of("orders-1")["live"],
        json!({"state": "some", "paths": [directories[0]], "lost_offsets": [[0, first_live - 1]]})
    );
    assert_eq!([&of("orders-2")["live"]["state"], &of("accounts-0")["live"]["state"]], ["all"; 2]);
    assert_eq!([&of("orders-2")["named_by"], &of("unnamed.1")["live"]["state"]], ["live-file", "none"]);
    assert!(log_in(&node, &node.outside("out/unnamed.1")) == deleted);
    insta::assert_snapshot!(node.run("carve disk.img d1 d2 --out out").exits(0).stdout);
}

#[test]
fn a_carved_log_has_the_same_records_and_transactions() {
    let node = node();
    let original = node.list("d1", "payments-0").into_iter().chain(node.list("d2", "payments-0")).next().unwrap();
    write_image(&node, &[&original]);
    node.run("carve disk.img --out out").exits(0);
    let dump =
        |path: &str| node.run(&format!("dump --committed --format json --fields offset,value {path}")).exits(0).stdout;
    assert_eq!(dump("out/unnamed.1"), dump(&original));
    assert!(node.run("dump --records --format json out/unnamed.1").stdout.contains(r#""status":"aborted""#));
    assert_eq!(brief(&node.json("check --deep out")), [""; 0]);
}

#[test]
fn an_image_without_batches_leaves_nothing_and_names_a_cause() {
    let node = node();
    write_image(&node, &["d1/orders-1"]);
    node.write("disk.img.zst", zstd::encode_all(&node.read("disk.img")[..], 3).unwrap());
    node.write("empty\x1b[2J", "");
    assert!(node.run("carve disk.img.zst --out out").exits(1).stdout.contains("starts like a zstd file"));
    let said = node.run("carve empty\x1b[2J --out out").exits(1).stdout;
    assert!(said.starts_with(r"No record batch is in empty\u{1b}[2J (0 B)."), "{said}");
    conforming("carve", &node, "carve disk.img.zst --out out");
    assert!(!node.path("out").exists());
}

#[test]
fn wrong_paths_are_refused_before_anything_is_written() {
    let node = node();
    write_image(&node, &["d1/orders-1"]);
    let before = node.tree();
    for (words, cause) in [
        ("absent.img --out out", "absent.img: No such file"),
        ("d1 --out out", "d1: it is neither a block device nor a regular file"),
        ("disk.img absent --out out", "absent"),
        ("disk.img --out .", "it is not empty"),
        ("disk.img --out d1/out", "d1, which is only read"),
        ("disk.img --out disk.img", "disk.img: "),
        ("disk.img --out absent/out", "absent: No such file"),
    ] {
        let said = node.run(&format!("carve {words}")).exits(2).stderr;
        assert!(said.contains(cause), "{words}: {said}");
    }
    assert_eq!(node.tree(), before);
}

/// An image with ext4 on a loop device, mounted.
struct Mounted<'a> {
    scratch: &'a Scratch,
    device: String,
}

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        tool(self.scratch, "umount mnt");
        tool(self.scratch, &format!("losetup --detach {}", self.device));
    }
}

fn tool(scratch: &Scratch, line: &str) -> Option<String> {
    let words = Vec::from_iter(line.split(' '));
    let output = Command::new(words[0]).args(&words[1..]).current_dir(&scratch.root).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[test]
#[ignore = "needs root, and a free loop device"]
fn a_block_device_is_read_and_never_written_to() {
    let node = node();
    node.resize("disk.img", 32 << 20);
    tool(&node, "mkfs.ext4 -q disk.img").unwrap();
    let mounted = Mounted { scratch: &node, device: tool(&node, "losetup --find --show disk.img").unwrap() };
    let device = &mounted.device;
    for line in [
        "mkdir mnt",
        &format!("mount {device} mnt"),
        "cp -r d1/orders-1 mnt",
        "sync -f mnt",
        "rm -r mnt/orders-1",
        "ln -s mnt link",
    ] {
        tool(&node, line).expect(line);
    }
    for words in [&format!("{device} --out mnt/out"), &format!("{device} --out link"), "disk.img --out mnt/out"] {
        assert!(node.run(&format!("carve {words}")).exits(2).stderr.contains("would destroy deleted records"));
    }
    assert_eq!(BTreeSet::from_iter(node.list("mnt", "")), BTreeSet::from(["mnt/lost+found".to_owned()]));
    for (out, options) in [("cached", ""), ("direct", " --direct")] {
        assert_eq!(node.json(&format!("carve {device} --out {out}{options}"))["size_bytes"], 32 << 20);
        assert!(log_in(&node, &format!("{out}/unnamed.1")) == log_in(&node, "d1/orders-1"));
    }
}
