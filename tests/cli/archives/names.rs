//! Names and links that need care, and the limits.

use std::io::Write;

use super::{SEGMENT, assert_checks_the_same, node, shell};
use crate::support::{Scratch, alarms, brief};

#[test]
fn no_name_leads_out_of_the_archive() {
    let node = node();
    shell(&node, "tar --sparse -czPf ../a.tgz --transform='s,^d1,../../d1,;s,^d2,/x/../d2,' d1 d2");
    let before = node.tree();
    assert_checks_the_same(&node, "../a.tgz");
    assert!(node.tree() == before);
    assert!(node.run("check ../a.tgz/../killed/d1").exits(2).stderr.contains("leads out of the archive"));
}

#[test]
fn a_link_is_followed_only_inside_the_archive() {
    let node = node();
    shell(&node, "mv d1/orders-0 moved; ln -s ../moved d1/orders-0; tar --sparse -cf ../a.tar .");
    assert_checks_the_same(&node, "../a.tar");

    for target in [node.outside("killed/moved"), "../../killed/moved".into(), "orders-0".into()] {
        shell(&node, &format!("ln -sfn {target} d1/orders-0; tar --sparse -cf ../a.tar d1 d2"));
        let report = node.run("check --format json ../a.tar").exits(1).json();
        assert_eq!(brief(&report), ["archive-damaged ../a.tar/d1/orders-0"], "{target}");
        assert!(!report["partitions"].to_string().contains("orders-0"));
    }
}

#[test]
fn a_link_that_leads_nowhere_does_not_matter_outside_the_log_directories() {
    let node = node();
    shell(&node, "mkdir proc; ln -s $(seq -f /absent/%g 1500) proc; tar --sparse -cf ../a.tar .");
    assert_eq!(node.run("check --strict ../a.tar").exits(0).stderr, "");
}

#[test]
fn a_hard_link_without_its_file_is_the_fault_of_the_archive() {
    let node = node();
    shell(&node, &format!("ln {SEGMENT} first; tar -cf ../a.tar first d1 d2; tar --delete -f ../a.tar first"));
    let report = node.run("check --format json ../a.tar").exits(1).json();
    assert!(brief(&report).iter().all(|it| *it == format!("archive-damaged ../a.tar/{SEGMENT}")), "{report:#}");
}

#[test]
fn the_files_that_macos_adds_are_left_out() {
    let node = node();
    // A topic may have such a name too.
    shell(&node, "mkdir d2/._topic-0; cp -a d1/orders-0/. d2/._topic-0");
    let plain = node.json("check d1 d2");
    shell(&node, "mkdir -p __MACOSX/d1/orders-0");
    for directory in ["d1", "d1/orders-0", "__MACOSX/d1/orders-0"] {
        node.write(&format!("{directory}/._00000000000000000000.log"), b"\0\x05\x16\x07\0\x02\0\0Mac OS X        ");
    }
    // Its binary attributes have line feeds.
    let attributes = "--pax-option='SCHILY.xattr.com.apple.provenance:=\x01\n\x02'";
    shell(&node, &format!("tar --sparse --format=posix {attributes} -cf ../a.tar .; python3 -m zipfile -c ../a.zip *"));
    for archive in ["../a.tar", "../a.zip"] {
        let report = node.json(&format!("check {archive}"));
        assert_eq!(brief(&report).join("\n").replace(&format!("{archive}/"), ""), brief(&plain).join("\n"));
        assert_eq!(
            report["partitions"].to_string().replace(&format!("{archive}/"), ""),
            plain["partitions"].to_string()
        );
        assert!(report["findings"].to_string().contains("which macOS adds to archives"));
    }
}

#[test]
fn a_segment_with_an_archives_bytes_is_a_damaged_segment() {
    let node = node();
    node.overwrite(SEGMENT, 0, b"PK\x03\x04");
    assert!(alarms(&node.run(&format!("check --format json {SEGMENT}")).exits(1).json())[0]["path"] == SEGMENT);
}

#[test]
fn other_formats_and_encrypted_archives_say_what_to_do() {
    let node = node();
    node.write("../a.tar.xz", b"\xfd7zXZ\0\0\x04");
    assert!(node.run("check ../a.tar.xz").exits(2).stderr.contains("Unpack the archive first"));
    shell(&node, &format!("gzip -c {SEGMENT} > ../segment.gz; python3 -m zipfile -c ../a.zip {SEGMENT}"));
    assert!(node.run("check ../segment.gz").exits(2).stderr.contains("Unpack the archive first"));
    node.edit("../a.zip", |zip| {
        let directory = memchr::memmem::rfind(zip, b"PK\x01\x02").unwrap();
        (zip[6], zip[directory + 8]) = (1, 1);
    });
    assert!(node.run("check ../a.zip").exits(2).stderr.contains("is encrypted. Unpack"));
}

fn write_compressed(node: &Scratch, kind: tar::EntryType, size_bytes: u64, block: &[u8], repeats: usize) {
    let mut header = tar::Header::new_gnu();
    header.set_path("file").unwrap();
    header.set_entry_type(kind);
    header.set_size(size_bytes);
    header.set_cksum();
    let block = if block.is_empty() { header.as_bytes() } else { block };
    let mut archive = zstd::encode_all(&header.as_bytes()[..], 1).unwrap();
    let frame = zstd::encode_all(&block.repeat(1000)[..], 1).unwrap();
    (0..repeats / 1000).for_each(|_| archive.write_all(&frame).unwrap());
    node.write("../a.tar.zst", archive);
}

#[test]
fn an_archive_beyond_a_limit_is_refused() {
    let node = node();
    write_compressed(&node, tar::EntryType::Regular, 2 << 40, &[0; 512], 1000);
    assert!(node.run_capped("check ../a.tar.zst").exits(2).stderr.contains("may have 1.00 TiB of files"));
    write_compressed(&node, tar::EntryType::XGlobalHeader, 0, &[], 1_000_000);
    assert!(node.run_capped("check ../a.tar.zst").exits(2).stderr.contains("may have 1,000,000 members"));
}

#[test]
fn an_endless_name_takes_little_memory() {
    let node = node();
    write_compressed(&node, tar::EntryType::GNULongName, 4 << 30, &[b'x'; 1024], 1_100_000);
    assert!(node.run_capped("check ../a.tar.zst").exits(2).stderr.contains("no member that can be read"));
}
