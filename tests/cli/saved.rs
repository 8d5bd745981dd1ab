//! Text files as editors save them. `--config` reads them or names the cause; the rest is judged as the broker does.

use crate::cases::ARCHIVE;
use crate::support::{Scratch, alarms, brief};

#[test]
fn settings_read_alike_however_they_were_saved() {
    let node = Scratch::of(ARCHIVE, "clean");
    node.write("server.properties", "node.id=1\nlog.dirs=d1,d2\n");
    let clean = node.run("check --format json --config server.properties").exits(0).json();
    for saved in [
        &b"node.id=1\r\nlog.dirs=d1,d2\r\n"[..],
        b"node.id=1\rlog.dirs=d1,d2",
        b"\xef\xbb\xbf# Z\xc3\xbcrich\n\n! Z\xfcrich\n  node.id = 1 \n\tlog.dirs : d1 , d2 ,\t\n\n",
        b"node.id 1\nlog.dirs=d\\u0031,\\\r\n    d2\n",
        b"# from C:\\users\\me\nssl.key.password=\\ud83d\\ude00\nnode.id=1\nlog.dirs=d1,d2\\",
        b"log.dir=d9\nlog.dirs=d8\nlog.dirs=d1,d2\nbroker.id=1\n",
    ] {
        node.write("server.properties", saved);
        assert_eq!(node.json("check --config server.properties"), clean, "{}", saved.escape_ascii());
    }
    for (saved, cause) in [
        (&b"\xef\xbb\xbflog.dirs=d1,d2\n"[..], "byte order mark"),
        (b"\xff\xfel\0o\0g\0", "UTF-16"),
        (b"node.id=\"1\"\nlog.dirs=d1,d2\n", "node.id is"),
        (b"#log.dirs=d1,d2\n", "neither log.dirs nor log.dir"),
        (b"log.dirs=${env:DIRS}\n", "placeholder"),
        (b"log.dirs=d1,d2 # two disks\n", "d2 # two disks"),
    ] {
        node.write("server.properties", saved);
        let said = node.run("check --config server.properties").exits(2).stderr;
        assert!(said.contains("server.properties") && said.contains(cause), "{said}");
    }
}

#[test]
fn the_brokers_files_are_judged_as_the_broker_reads_them() {
    type Save = fn(&str) -> String;
    let (crlf, cr): (Save, Save) = (|text| text.replace('\n', "\r\n"), |text| text.replace('\n', "\r"));
    let (marked, blank): (Save, Save) = (|text| format!("\u{feff}{text}"), |text| format!("{text}\n"));
    let (spaced, commented): (Save, Save) = (|text| text.replace('\n', " \n"), |text| format!("# Zürich\n{text}"));
    let (meta, starts) = ("d2/meta.properties", "d2/log-start-offset-checkpoint");
    let (epochs, topic) = ("d2/orders-2/leader-epoch-checkpoint", "d2/orders-2/partition.metadata");
    let node = Scratch::of(ARCHIVE, "clean");
    let check_saved = |path: &str, save: Save| {
        let original = String::from_utf8(node.read(path)).unwrap();
        node.write(path, save(&original));
        let report = node.json("check d1 d2");
        node.write(path, original);
        report
    };
    let harmless = [meta, starts, epochs, topic].into_iter().flat_map(|path| [(path, crlf), (path, cr)]);
    // A broker begins meta.properties with a comment, which absorbs the mark.
    for (path, save) in harmless.chain([(meta, marked), (meta, blank), (meta, commented), (topic, blank)]) {
        assert_eq!(brief(&check_saved(path, save)), [""; 0], "{path}");
    }
    for (path, save, cause) in [
        (meta, spaced, "node.id is not a number, and ends in a space"),
        (starts, marked, "byte order mark"),
        (starts, blank, "line 4 is blank"),
        (starts, spaced, "line 1 is not the version"),
        (starts, commented, "line 1 is not the version"),
        (epochs, marked, "byte order mark"),
        (epochs, blank, "is blank"),
    ] {
        let report = check_saved(path, save);
        let [finding] = alarms(&report)[..] else { panic!("{path}: {:?}", brief(&report)) };
        assert!(finding["path"] == path && finding["message"].as_str().unwrap().contains(cause), "{finding}");
        assert_eq!(report["forecast"]["offline_dirs"][0], "d2");
    }
}
