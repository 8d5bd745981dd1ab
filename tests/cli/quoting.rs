//! After a power loss, any file can contain a stale block with records. No report shows them, nor a secret config.

use crate::forge::{self, Writer};
use crate::support::{Scratch, each};

const CARD: &str = "4111111111111111";
const COMMANDS: [&str; 9] =
    ["check --all", "offsets", "repair", "recover", "metadata", "groups", "producers", "stats", "timeline"];

#[test]
fn no_report_quotes_a_file_that_contains_records() {
    // Each is like the start of one of Kafka's files, or of kafsck's.
    let blocks = [
        format!("{{\"card\":\"{CARD}\"}}\n"),
        format!("card-{CARD} 12 7\ncard-{CARD} 13 -7\n"),
        format!("version: 0\ntopic_id: card {CARD}\nversion=1\nnode.id=card {CARD}\n"),
        format!("/cards/{CARD}"),
        format!("404 GET /cards/{CARD}"),
    ];
    // Under ZooKeeper, only the checkpoints tell which partitions a broker should have.
    let on_kraft = blocks.iter().map(|block| (block, ("kafka-4.4.0-state", "d1")));
    let trials: Vec<_> =
        on_kraft.chain([("kafka-4.4.0", "d1 d2"), ("kafka-2.8.2-upgraded", "d1")].map(|it| (&blocks[1], it))).collect();
    each(
        &trials,
        |trial| format!("{trial:?}"),
        |(block, (archive, paths))| {
            let node = Scratch::of(archive, "clean");
            let look = |paths: &str| {
                for words in COMMANDS.map(|command| format!("{command} {paths} --format json")) {
                    let ran = node.run(&words);
                    let shown = ran.stdout.lines().chain(ran.stderr.lines()).find(|line| line.contains(CARD));
                    assert_eq!(shown, None, "{words}");
                }
            };
            let is_small =
                |path: &String| !path.ends_with(".log") && !path.ends_with("index") && !path.ends_with(".lock");
            let files = node.tree().into_keys().map(|path| path.to_str().unwrap().to_owned());
            let files = files.filter(|path| node.path(path).is_file()).filter(is_small);
            // Without a meta.properties, the other files are not compared with each other.
            let (identities, others): (Vec<_>, Vec<_>) = files.partition(|path| path.ends_with("meta.properties"));
            for paths_to_spoil in [others, identities, vec!["d1/kafsck-unfinished".to_owned()]] {
                paths_to_spoil.iter().for_each(|path| node.write(path, block));
                look(paths);
            }
        },
    );
}

#[test]
fn a_plugins_config_is_secret_in_every_command() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    let compact = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    let config = |name, value| forge::metadata(4, 0, &[&[4], &compact("1"), &compact(name), &compact(value), &[0]]);
    let log = node.list("d1/__cluster_metadata-0", ".log").pop().unwrap();
    forge::append(&node, &log, Writer::Broker, &[config("audit.jdbc.url", CARD), config("log.retention.ms", "987654")]);
    for command in ["metadata", "metadata --format json", "dump --records", "dump --records --format json"] {
        let shown = |flag: &str| node.run(&format!("{command} d1/__cluster_metadata-0{flag}")).stdout;
        assert!(!shown("").contains(CARD) && shown("").contains("987654"), "{command}");
        assert!(shown(" --show-secrets").contains(CARD), "{command}");
    }
}
