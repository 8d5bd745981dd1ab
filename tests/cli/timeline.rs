//! `timeline`: the events of recorded incidents, and of metadata that no recording has.

use serde_json::{Value, json};

use crate::forge::{self, Record, Writer};
use crate::schema::conforming;
use crate::support::{Scratch, archives, batch_ranges, each, fixture_path, update_crc};

const INCIDENTS: &str = "incidents/kafka-4.4.0";
const ALL: &str = "n1 n2 n3";
const METADATA: &str = "d1/__cluster_metadata-0";

fn events(node: &Scratch, words: &str) -> Vec<Value> {
    conforming("timeline", node, &format!("timeline {words}"))["events"].as_array().unwrap().clone()
}

/// For each event of that kind, the values at these JSON pointers.
fn picked(events: &[Value], kind: &str, pointers: &[&str]) -> Value {
    let values = |event: &Value| Value::from_iter(pointers.iter().map(|it| event.pointer(it).unwrap().clone()));
    events.iter().filter(|event| event["kind"] == kind).map(values).collect()
}

fn sorted(list: Value) -> Value {
    let mut items = list.as_array().unwrap().clone();
    items.sort_by_key(Value::to_string);
    items.into()
}

fn state() -> Scratch {
    Scratch::of("kafka-4.4.0-state", "clean")
}

fn append(node: &Scratch, records: &[Record]) {
    forge::append(node, &node.list(METADATA, ".log").pop().unwrap(), Writer::Broker, records);
}

/// A `PartitionChangeRecord` of topic 77. Tag 0 is the ISR, 1 the leader, 2 the replicas, 3 and 4 those being removed
/// and added, and 5 the leader's recovery state.
fn change(partition: i32, tags: &[(u8, Vec<u8>)]) -> Record {
    let tagged = Vec::from_iter(tags.iter().flat_map(|(tag, bytes)| [&[*tag, bytes.len() as u8][..], bytes].concat()));
    forge::metadata(5, 0, &[&partition.to_be_bytes(), &77u128.to_be_bytes(), &[tags.len() as u8], &tagged])
}

fn brokers(ids: &[i32]) -> Vec<u8> {
    [ids.len() as u8 + 1].into_iter().chain(ids.iter().flat_map(|id| id.to_be_bytes())).collect()
}

fn leader(id: i32) -> (u8, Vec<u8>) {
    (1, id.to_be_bytes().to_vec())
}

#[test]
fn a_power_cut_shows_each_loss_and_who_still_has_it() {
    let events = events(&Scratch::of(INCIDENTS, "power-cut"), ALL);
    let fields = ["/nodes/0", "/partition", "/details/offsets", "/details/surviving", "/details/other_nodes"];
    let expected = json!([
        [1, 1, [1456, 1475], 20, [3]],
        [1, 2, [1396, 1445], 30, [2, 3]],
        [2, 0, [1286, 1324], 39, [1, 3]],
        [2, 1, [1445, 1475], 31, [1, 3]],
        [2, 2, null, null, null],
        [3, 0, [1314, 1324], 11, [1]],
        [3, 1, [1407, 1408], 2, [1, 2]],
        [3, 2, [1416, 1445], 10, [2]],
    ]);
    assert_eq!(sorted(picked(&events, "loss", &fields)), expected);
    // Node 1 has the batches that node 2 lost, and with them their times.
    let loss = events.iter().find(|it| it["details"]["offsets"] == json!([1286, 1324])).unwrap();
    assert_eq!(json!([loss["time_ms"], loss["end_time_ms"]]), json!([1_798_303_087_113i64, 1_798_303_087_166i64]));
    assert_eq!(json!([loss["clock"], loss["details"]["written"]]), json!(["producer", "exact"]));
    assert_eq!(json!([loss["path"], loss["offset"]]), json!(["n2/data/orders-0/00000000000000000998.log", 1286]));

    assert_eq!(picked(&events, "unclean-shutdown", &["/nodes/0", "/offset"]), json!([[1, 685], [2, 685], [3, 685]]));
    let last_writes = picked(&events, "last-write", &["/nodes/0", "/partition", "/offset"]);
    assert_eq!(last_writes, json!([[2, 2, 1425], [1, 0, 1324], [3, 1, 1475]]));
    let quorum = picked(&events, "quorum-election", &["/details/leader", "/details/leader_epoch"]);
    assert_eq!(quorum, json!([[1, 1], [2, 2], [1, 3], [1, 5]]));
    let unclean = picked(&events, "unclean-election", &["/details/leader", "/cause_offset", "/notable"]);
    assert_eq!(unclean, json!(vec![json!([1, 600, true]); 12]));
    let commits = picked(&events, "last-commit", &["/details/group", "/details/committed_offset"]);
    assert_eq!(commits, json!([["audit", 21], ["billing", 1222]]));
}

#[test]
fn a_node_that_has_only_some_of_the_lost_offsets_is_not_said_to_have_them() {
    let text = Scratch::of(INCIDENTS, "power-cut").run(&format!("timeline {ALL} --all")).stdout;
    let said = |offsets: &str| text.lines().find(|line| line.contains(&format!("lost offsets {offsets} "))).unwrap();
    // Node 1's log ends at 1456, and node 3's at 1314.
    assert!(said("1445-1475").contains("They survive on node 3."), "{text}");
    assert!(said("1286-1324").contains("They survive on node 1."), "{text}");
    assert!(said("1396-1445").contains("Only 30 survive, on node 2."), "{text}");
}

#[test]
fn after_two_voters_were_formatted_anew_a_second_history_replaces_the_first() {
    let cluster = Scratch::of(INCIDENTS, "all-stray");
    let events = events(&cluster, ALL);
    let story = events.iter().filter(|it| it["notable"] == true && it["kind"] != "stray");
    let expected = json!([
        ["formatted-anew", [2]],
        ["formatted-anew", [3]],
        ["metadata-diverged", [2, 3]],
        ["metadata-replaced", [1]],
        ["unclean-shutdown", [1]],
        ["unclean-shutdown", [2]],
        ["unclean-shutdown", [3]],
    ]);
    assert_eq!(sorted(story.map(|it| json!([it["kind"], it["nodes"]])).collect()), expected);
    let quorum = picked(&events, "quorum-election", &["/details/leader", "/only_on_nodes"]);
    assert_eq!(quorum, json!([[1, [1]], [2, [2, 3]], [2, null]]));
    assert_eq!(picked(&events, "stray", &["/clock"]), json!(vec![["file"]; 35]));
    let text = cluster.run(&format!("timeline {ALL}")).exits(0).stdout;
    assert!(text.contains("and 9 more), with 5,322 records still on disk. No deletion is on record."), "{text}");
}

#[test]
fn a_deletion_that_every_node_has_appears_once_with_what_it_left() {
    let cluster = Scratch::of(INCIDENTS, "topic-deleted");
    let events = events(&cluster, ALL);
    let deleted = picked(&events, "topic-deleted", &["/topic", "/offset", "/time_ms", "/details/partitions"]);
    assert_eq!(deleted, json!([["orders", 837, 1_798_303_193_268i64, 3]]));
    assert_eq!(
        picked(&events, "awaits-deletion", &["/topic", "/time_ms"]),
        json!(vec![json!(["orders", deleted[0][2]]); 9])
    );
    assert_eq!(sorted(picked(&events, "clean-shutdown", &["/nodes/0"])), json!([[1], [2], [3]]));
    let registered = picked(&events, "broker-registered", &["/nodes/0", "/details/previous_shutdown"]);
    assert_eq!(
        registered.as_array().unwrap()[9..],
        [json!([1, "uncontrolled"]), json!([3, "unclean"]), json!([2, "unclean"])]
    );

    let of_metadata = |events: &[Value]| {
        let is_record = |it: &&Value| {
            it["path"].as_str().unwrap().contains("__cluster_metadata") && it["offset"].as_i64() < Some(870)
        };
        Vec::from_iter(
            events.iter().filter(is_record).filter(|it| it["kind"] != "formatted").map(|it| it["message"].clone()),
        )
    };
    assert_eq!(of_metadata(&events), of_metadata(&self::events(&cluster, "n2")));
}

#[test]
fn each_incident_is_told_in_the_text() {
    let stories = [
        (
            "power-cut",
            "! Node 3 lost offsets 1407-1408 of orders-1 to damage. They were committed. They survive on nodes 1, 2.",
        ),
        (
            "power-cut-repaired-singly",
            "! Node 2 lost offsets 1286-1324 of orders-0, at the end of the log. They were committed.",
        ),
        (
            "metadata-reformatted",
            "! Nodes 2, 3 were formatted ANEW, having run before. The metadata log there is empty. [",
        ),
        (
            "all-stray",
            "! The metadata log of node 1 was truncated, and continues with the separate history of nodes 2, 3.",
        ),
        ("dynamic-majority-lost", "The metadata log there is empty. A new directory id has no vote in the quorum."),
        (
            "adopted-by-hand",
            "BEFORE the metadata created their topics. So the logs on nodes 1, 2, 3 come from an earlier cluster",
        ),
        ("topic-deleted", "! Topic orders was deleted, with 3 partitions."),
    ];
    each(
        &stories,
        |(name, _)| name.to_string(),
        |(name, sentence)| {
            let cluster = Scratch::of(INCIDENTS, name);
            let (before, text) = (cluster.tree(), cluster.run(&format!("timeline {ALL}")).stdout);
            assert!(text.contains(sentence), "{text}");
            events(&cluster, ALL);
            assert_eq!(cluster.tree(), before);
        },
    );
}

#[test]
fn healthy_recordings_have_no_loss_and_every_proof_exists() {
    each(&archives(), String::clone, |archive| {
        let node = Scratch::of(archive, "clean");
        node.run("timeline .").exits(0);
        for event in events(&node, ".") {
            let alarming = ["loss", "replica-diverged", "formatted-anew", "unclean-shutdown", "metadata-diverged"];
            assert!(!alarming.contains(&event["kind"].as_str().unwrap()), "{event}");
            assert!(node.path(event["path"].as_str().unwrap()).exists(), "{event}");
        }
    });
}

#[test]
fn a_divergence_has_its_span_and_the_history_says_where_it_begins() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "diverged");
    let fields = ["/nodes", "/details/offsets", "/details/leader_epoch", "/details/other_nodes", "/clock"];
    assert_eq!(
        picked(&events(&cluster, ALL), "replica-diverged", &fields),
        json!([[[1], [504, 531], 9, [2, 3], "producer"]])
    );
    let text = cluster.run(&format!("timeline {ALL}")).stdout;
    assert!(text.contains("with offset 587. Snapshots have erased the history before that."), "{text}");
    let line = text.lines().find(|line| line.contains("diverged in orders-0")).unwrap();
    assert!(line.starts_with("2026-12-25T18:02:16.155Z~ !"), "{line}");
    assert!(line.contains("until 18:02:16.248Z.") && line.ends_with("offset 504, producer's clock]"), "{line}");
}

#[test]
fn configs_acls_and_transactions_are_told_and_secrets_are_not() {
    let node = state();
    let events = events(&node, "d1 --since 2026-12-25T21:05:26");
    let expected = json!([
        ["orders", "retention.ms", "86400000", "-1"],
        ["orders", "max.message.bytes", "500000", null],
        ["", "log.cleaner.threads", null, "2"],
        ["1", "listener.name.plaintext.ssl.key.password", null, "[redacted]"],
    ]);
    let fields = ["/details/resource_name", "/details/key", "/details/old", "/details/new"];
    assert_eq!(picked(&events, "config-changed", &fields), expected);
    let removed = picked(&events, "acl-removed", &["/details/principal", "/details/operation"]);
    assert_eq!(removed, json!([["User:former", "WRITE"]]));
    let open = picked(&events, "open-transaction", &["/details/transactional_id", "/offset", "/details/hanging"]);
    assert_eq!(open, json!([["late", 5, true], ["abandoned", 0, false], ["abandoned", 12, false]]));

    let text = node.run("timeline d1 --all").stdout;
    assert!(!text.contains("example-secret") && !node.json("timeline d1").to_string().contains("example-secret"));
    assert!(text.contains("Feature metadata.version was set to 33."));
    assert!(text.find("Topic reborn was deleted").unwrap() < text.rfind("Topic reborn was created").unwrap());
}

#[test]
fn a_broker_that_fails_with_5000_leaders_is_one_line_which_all_expands() {
    let node = state();
    let each = |record: &dyn Fn(i32) -> Record| Vec::from_iter((0..5000).map(record));
    append(&node, &[vec![forge::topic("wide", 77)], each(&|index| forge::partition(77, index))].concat());
    append(&node, &each(&|index| forge::leader_change(77, index, 2)));
    let fence = forge::metadata(7, 0, &[&2i32.to_be_bytes(), &0i64.to_be_bytes(), &[0]]);
    append(&node, &[each(&|index| change(index, &[(0, brokers(&[1, 3])), leader(3)])), vec![fence]].concat());

    let text = node.run("timeline d1 --topic wide").stdout;
    let lines = Vec::from_iter(text.lines().filter(|line| line.starts_with("2026-")));
    assert_eq!(lines.len(), 3, "{text}");
    let expected = "! Broker 2 was fenced without a controlled shutdown. Broker 3 took over as leader of 5,000 partitions \
                    (wide-0, wide-1, wide-2 and 4,997 more). Broker 2 left the ISR of 5,000 partitions.";
    assert!(lines[2].contains(expected), "{text}");
    let all = node.run("timeline d1 --topic wide --all").stdout;
    assert_eq!(
        all.matches(": broker 3 was elected after broker 2 in epoch 2; the ISR is 1, 3 (broker 2 left).").count(),
        5000
    );
}

#[test]
fn reassignments_isr_changes_and_unclean_elections_are_told_apart() {
    let node = state();
    append(&node, &[forge::topic("moved", 77), forge::partition(77, 0)]);
    let changes = [
        vec![(2, brokers(&[1, 2, 4, 3])), (3, brokers(&[3])), (4, brokers(&[4]))],
        vec![(0, brokers(&[1, 2, 4])), (2, brokers(&[1, 2, 4])), (3, brokers(&[])), (4, brokers(&[]))],
        vec![(0, brokers(&[1]))],
        vec![leader(-1)],
        vec![(0, brokers(&[4])), leader(4), (5, vec![1])],
        vec![(5, vec![0])],
        vec![(0, brokers(&[4, 2]))],
        vec![leader(2)],
    ];
    append(&node, &changes.map(|tags| change(0, &tags)));
    let events = events(&node, "d1 --topic moved-0");
    let expected = [
        "topic-created",
        "reassignment",
        "reassignment",
        "isr-shrank",
        "leader-lost",
        "unclean-election",
        "leader-recovered",
        "isr-expanded",
        "election",
    ];
    assert_eq!(Vec::from_iter(events.iter().map(|it| it["kind"].as_str().unwrap())), expected);
    let stages = picked(&events, "reassignment", &["/details/reassignment", "/details/replicas"]);
    assert_eq!(stages, json!([["began", [1, 2, 4]], ["completed", [1, 2, 4]]]));
    assert_eq!(
        events[5]["message"],
        "moved-0: UNCLEAN election of broker 4 in epoch 2; the ISR is 4 (broker 1 left, broker 4 joined)."
    );
}

#[test]
fn the_options_select_by_time_topic_and_node() {
    let cluster = Scratch::of(INCIDENTS, "topic-deleted");
    let kinds = |options: &str| {
        let mut kinds =
            Vec::from_iter(events(&cluster, &format!("{ALL} {options}")).iter().map(|it| it["kind"].clone()));
        kinds.dedup();
        json!(kinds)
    };
    // Both ends count.
    assert_eq!(
        kinds("--since 1798303193268 --until 2026-12-26T16:39:53.268"),
        json!(["topic-deleted", "awaits-deletion"])
    );
    assert_eq!(kinds("--topic orders-1 --since 2026-12-26T16:39:50"), json!(["topic-deleted", "awaits-deletion"]));
    assert_eq!(kinds("--topic absent"), json!([]));
    let of_node = events(&cluster, &format!("{ALL} --node 3"));
    assert_eq!(picked(&of_node, "last-write", &["/nodes"]), json!([[[3]]]));
    assert_eq!(picked(&of_node, "controller-registered", &["/nodes"]), json!(vec![[[3]]; 4]));
    let said = cluster.run("timeline n1 --since 2026-02-01 --until 2026-01-01").exits(2).stderr;
    assert!(said.contains("--since is later than --until"), "{said}");
}

#[test]
fn a_hole_in_one_metadata_log_is_said_and_the_other_nodes_fill_it() {
    let cluster = Scratch::of(INCIDENTS, "topic-deleted");
    forge::spoil(&cluster, "n1/meta/__cluster_metadata-0/00000000000000000000.log", 38);
    let text = cluster.run("timeline n1").exits(1).stdout;
    assert!(text.starts_with("PARTIAL ANSWER") && text.contains("This metadata log was read only in part"), "{text}");
    assert!(!text.contains("Topic orders was created") && text.contains("offset 837]"), "{text}");
    let events = events(&cluster, ALL);
    assert_eq!(picked(&events, "topic-created", &["/topic"])[0], json!(["orders"]));
    assert_eq!(picked(&events, "topic-deleted", &["/topic", "/details/partitions"]), json!([["orders", 3]]));
    assert_eq!(picked(&events, "metadata-diverged", &[]), json!([]));
}

#[test]
fn an_archive_tells_the_same_story() {
    let (node, archive) = (state(), fixture_path("kafka-4.4.0-state.tar.zst"));
    let told = |path: &str| Vec::from_iter(events(&node, path).iter().map(|it| json!([it["time_ms"], it["message"]])));
    assert_eq!(told(archive.to_str().unwrap()), told("d1"));
}

#[test]
fn a_name_cannot_act_on_the_terminal() {
    let node = state();
    append(&node, &[forge::topic("a\x1b[2J\nforged line", 77), forge::partition(77, 0)]);
    let text = node.run("timeline d1 --all").stdout;
    assert!(text.contains(r"Topic a\u{1b}[2J\nforged line was created") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_failed_log_directory_and_each_step_of_a_migration_are_told() {
    let node = state();
    // Tag 2 of a `BrokerRegistrationChangeRecord` lists the log directories that are left.
    let failure = forge::metadata(17, 2, &[&1i32.to_be_bytes(), &0i64.to_be_bytes(), &[1, 2, 17, 2], &[7; 16]]);
    append(&node, &[failure]);
    append(&node, &[0, 2, 1, 3].map(|state| forge::metadata(21, 0, &[&[state, 0]])));
    let events = events(&node, "d1");
    assert_eq!(picked(&events, "log-dir-failed", &["/nodes", "/notable"]), json!([[[1], true]]));
    let expected = json!([
        ["The controllers began to wait for the migration from ZooKeeper."],
        ["The migration from ZooKeeper began to write to both."],
        ["The migration from ZooKeeper was finalized."],
    ]);
    assert_eq!(picked(&events, "migration", &["/message"]), expected);
}

#[test]
fn the_records_of_an_aborted_metadata_transaction_never_took_effect() {
    let node = state();
    let [begin, end, abort] = [23, 24, 25].map(|type_id| forge::metadata(type_id, 0, &[&[0]]));
    append(&node, &[begin.clone(), forge::topic("aborted", 76), forge::partition(76, 0), abort]);
    append(&node, &[begin, forge::topic("ended", 77), forge::partition(77, 0), end]);
    let events = events(&node, "d1");
    let aborted = picked(&events, "metadata-transaction-aborted", &["/message"]);
    assert_eq!(aborted, json!([["A metadata transaction of 2 records was aborted."]]));
    let created = picked(&events, "topic-created", &["/topic"]).to_string();
    assert!(created.contains("ended") && !created.contains("aborted"), "{created}");
}

#[test]
fn where_the_clock_went_back_the_offsets_keep_the_order() {
    let node = state();
    append(&node, &[forge::topic("first", 76), forge::partition(76, 0)]);
    append(&node, &[forge::topic("second", 77), forge::partition(77, 0)]);
    node.edit(&node.list(METADATA, ".log").pop().unwrap(), |bytes| {
        let last = batch_ranges(bytes).pop().unwrap();
        let batch = &mut bytes[last];
        let earlier = i64::from_be_bytes(batch[27..35].try_into().unwrap()) - 90_000;
        batch[27..43].copy_from_slice(&earlier.to_be_bytes().repeat(2));
        update_crc(batch);
    });
    let text = node.run("timeline d1 --all").stdout;
    let places = ["Topic first was", "time goes back by 1m 30s", "Topic second was"].map(|words| text.find(words));
    assert!(places[0].is_some() && places.is_sorted(), "{text}");
}

#[test]
fn a_running_broker_has_not_shut_down() {
    let node = state();
    node.remove("d1/.kafka_cleanshutdown");
    let lock = node.open("d1/.lock");
    rustix::fs::fcntl_lock(&lock, rustix::fs::FlockOperation::NonBlockingLockExclusive).unwrap();
    let events = events(&node, "d1");
    assert_eq!(picked(&events, "running", &["/nodes"]), json!([[[1]]]));
    assert_eq!(picked(&events, "unclean-shutdown", &[]), json!([]));
}
