//! What survives in any copy of the metadata is in the new snapshot.

use std::fs;

use serde_json::json;

use super::*;

#[test]
fn every_field_and_secret_is_kept_and_none_is_shown() {
    for (archive, paths) in [(STATE, "d1"), ("kafka-4.4.0-groups", "d1 d2"), ("kafka-3.9.2", "d1 d2")] {
        let node = Scratch::of(archive, "clean");
        let with_secrets = || {
            let lines = node.run("dump --records --show-secrets --format json d1/__cluster_metadata-0").stdout;
            let snapshots = node.list("d1/__cluster_metadata-0", ".checkpoint").into_iter();
            snapshots.fold(lines, |all, it| {
                all + &node.run(&format!("dump --records --show-secrets --format json {it}")).stdout
            })
        };
        let (before, records_before) = (metadata(&node, "d1"), with_secrets());
        let shown =
            ["text", "json"].map(|format| node.run(&format!("rescue --all --format {format} {NEW_ID} {paths}")).stdout);
        let account = rescue(&node, NEW_ID, paths);
        let after = metadata(&node, "d1");
        for part in ["configs", "acls", "quotas", "scram_users", "delegation_tokens", "features"] {
            assert_eq!(after[part], before[part], "{archive}: {part}");
        }
        let ids =
            |metadata: &Value| Vec::from_iter(metadata["topics"].as_array().unwrap().iter().map(|it| it["id"].clone()));
        assert_eq!((ids(&after), &after["cluster_id"]), (ids(&before), &json!("kafsckLabCluster00010A")));
        assert_eq!((&account["derived_topics"], &*not_recovered(&account, "access")), (&json!([]), ""), "{archive}");

        let records_after = with_secrets();
        let secrets = records_after.split("\"storedKey\":").skip(1).map(|rest| rest.split(',').next().unwrap());
        assert_eq!(secrets.clone().count(), after["scram_users"].as_array().unwrap().len());
        for secret in secrets.chain((archive == STATE).then_some("example-secret")) {
            assert!(records_before.contains(secret) && !shown.concat().contains(secret.trim_matches('"')), "{secret}");
        }
    }
}

#[test]
fn a_lost_majority_keeps_the_survivors_metadata() {
    let cluster = Scratch::of(INCIDENTS, "metadata-reformatted");
    let before = metadata(&cluster, "n1");
    rescue(&cluster, "", ALL);
    let after = metadata(&cluster, "n2");
    assert_eq!((&after["configs"], &after["acls"]), (&before["configs"], &before["acls"]));
    assert_eq!(after["next_producer_id"], 1_000_006_000);
    assert_eq!(after["quorum_state"]["leader_epoch"], 100_003);
    // Node 3 is behind.
    let partition = &named(&after["topics"], "orders")["partitions"][1];
    assert_eq!(
        (&partition["replicas"], &partition["isr"], &partition["leader"]),
        (&json!([3, 1, 2]), &json!([1]), &json!(1))
    );
    assert_eq!(partition["leader_epoch"], 1003);
}

#[test]
fn a_dynamic_quorum_gets_todays_directory_ids_and_addresses() {
    let cluster = incident("dynamic-majority-lost", DYNAMIC);
    wipe(&cluster, "n3/meta");
    rescue(&cluster, "", CONFIGS);
    for (voter, id) in metadata(&cluster, "n1")["voters"].as_array().unwrap().iter().zip(1..) {
        let identity = String::from_utf8(cluster.read(&format!("n{id}/meta/meta.properties"))).unwrap();
        assert!(identity.contains(&format!("directory.id={}", voter["directory_id"].as_str().unwrap())), "{voter}");
        assert_eq!(voter["endpoints"], json!([{"listener": "CONTROLLER", "host": format!("host{id}"), "port": 9093}]));
    }
}

#[test]
fn empty_volumes_are_a_lost_majority_too() {
    for (state, quorum) in [("metadata-reformatted", STATIC), ("dynamic-majority-lost", DYNAMIC)] {
        let cluster = incident(state, quorum);
        ["n2/meta", "n3/meta"].iter().for_each(|directory| wipe(&cluster, directory));
        assert_eq!(rescue(&cluster, "", CONFIGS)["derived_topics"], json!([]));
    }
}

#[test]
fn the_brokers_copies_serve_a_new_isolated_controller() {
    let (cluster, quorum) = (Scratch::of(CLUSTER, "lagging"), "controller.quorum.bootstrap.servers=host9:9093");
    let before = metadata(&cluster, "n1");
    (1..=3).for_each(|id| configure(&cluster, id, "broker", (&format!("n{id}/meta"), &format!("n{id}/d1")), quorum));
    configure(&cluster, 9, "controller", ("n9", "n9"), quorum);
    fs::create_dir(cluster.path("n9")).unwrap();
    let account = rescue(&cluster, "", &format!("{CONFIGS} --config n9.properties"));
    let after = metadata(&cluster, "n9");
    assert_eq!((&account["voters"], &after["configs"]), (&json!([9]), &before["configs"]));
    // It was deleted while node 3 was down.
    assert!(named(&after["topics"], "retired").is_null() && cluster.list("n3/d1", "-stray").len() == 1);
    assert_ne!(named(&after["topics"], "orders")["partitions"][0]["leader"], 3);
}

#[test]
fn a_stale_survivor_is_completed_from_the_directories() {
    let cluster = Scratch::of(INCIDENTS, "metadata-reformatted");
    cut(&cluster, "n1/meta", 174);
    let account = rescue(&cluster, "", ALL);
    let after = metadata(&cluster, "n1");
    assert_eq!(topic_config(&after, "users", "cleanup.policy"), "compact");
    assert_eq!(named(&account["derived_topics"], "late")["configs"]["retention.ms"], "-1");
    assert_eq!(named(&after["topics"], "late")["id"], "EE5_kj8uT_KEEWnHSX_eXg");
}

#[test]
fn a_stale_retention_deletes_nothing_that_had_outlived_it() {
    let cluster = Scratch::of(INCIDENTS, "metadata-reformatted");
    cut(&cluster, "n1/meta", 174);
    let changes = [config("odd", "retention.ms", "60000"), config("orders", "retention.ms", "86400000")];
    forge::append(&cluster, &format!("n1/meta/{FIRST_SEGMENT}"), Writer::Broker, &changes);
    // The records of `odd` are three years old, and those of `orders` a few minutes.
    rescue(&cluster, "", ALL);
    let after = metadata(&cluster, "n1");
    let retention = ["odd", "orders", "payments"].map(|topic| topic_config(&after, topic, "retention.ms"));
    assert_eq!(retention, ["-1", "86400000", "-1"]);
    assert!(topic_config(&after, "users", "retention.ms").is_null());
}

#[test]
fn records_that_the_voters_have_replaced_are_kept_and_the_voters_later_ones_win() {
    let cluster = Scratch::of(INCIDENTS, "metadata-reformatted");
    let changes = [config("odd", "retention.ms", "1"), config("odd", "retention.bytes", "5000000")];
    forge::append(&cluster, &format!("n1/meta/{FIRST_SEGMENT}"), Writer::Broker, &changes);
    // Two voters were restored from a backup, and elected a leader.
    for voter in ["n2/meta", "n3/meta"] {
        copy_metadata(&cluster, "n1/meta", voter);
        cut(&cluster, voter, 174);
        let later = forge::batch(174, 7, Writer::Broker, &[config("odd", "retention.ms", "-1")]);
        cluster.edit(&format!("{voter}/{FIRST_SEGMENT}"), |log| log.extend(later));
    }
    let account = rescue(&cluster, "", ALL);
    let after = metadata(&cluster, "n1");
    assert_eq!((&account["derived_topics"], &account["kept"]["topics"]), (&json!([]), &json!(7)));
    assert_eq!(named(&after["configs"], "odd")["values"], json!({"retention.ms": "-1", "retention.bytes": "5000000"}));
}

#[test]
fn a_replaced_end_keeps_its_reassignments_and_gives_a_new_topic_no_old_config() {
    let cluster = Scratch::of(INCIDENTS, "metadata-reformatted");
    append(&cluster, &[reassign_late(), forge::topic("again", 7), config("again", "segment.ms", "70000")]);
    for voter in ["n2/meta", "n3/meta"] {
        copy_metadata(&cluster, "n1/meta", voter);
        cut(&cluster, voter, 174);
        let later = forge::batch(174, 7, Writer::Broker, &[forge::topic("again", 888), forge::partition(888, 0)]);
        cluster.edit(&format!("{voter}/{FIRST_SEGMENT}"), |log| log.extend(later));
    }
    rescue(&cluster, "", ALL);
    let after = metadata(&cluster, "n1");
    assert_eq!(named(&after["topics"], "late")["partitions"][0]["replicas"], json!([1, 3]));
    assert_eq!(named(&after["topics"], "again")["id"], "AAAAAAAAAAAAAAAAAAADeA");
    assert!(topic_config(&after, "again", "segment.ms").is_null());
}

#[test]
fn a_replaced_end_that_no_directory_confirms_is_named_and_not_kept() {
    let cluster = Scratch::of(INCIDENTS, "metadata-reformatted");
    ["n2/meta", "n3/meta"].iter().for_each(|voter| copy_metadata(&cluster, "n1/meta", voter));
    let offset = append(&cluster, &[config("odd", "retention.ms", "1")]);
    let later = forge::batch(offset, 7, Writer::Broker, &[no_op()]);
    for voter in ["n2/meta", "n3/meta"] {
        cluster.edit(&format!("{voter}/{FIRST_SEGMENT}"), |log| log.extend(&later));
        cluster.remove(&format!("{voter}/__cluster_metadata-0/leader-epoch-checkpoint"));
    }
    let account = rescue(&cluster, NEW_ID, ALL);
    assert!(not_recovered(&account, "access").contains(&format!("from offset {offset} on in n1/")), "{account}");
    assert!(topic_config(&metadata(&cluster, "n1"), "odd", "retention.ms").is_null());
}

#[test]
fn a_stale_retention_deletes_nothing_that_had_outgrown_it() {
    let node = Scratch::of("kafka-4.4.0", "clean");
    let segment = node.list("d1/__cluster_metadata-0", ".log").pop().unwrap();
    let limits = [config("orders", "retention.bytes", "1000"), config("payments", "retention.bytes", "900000000")];
    forge::append(&node, &segment, Writer::Broker, &limits);
    crate::verdict::adopt_foreign_log(&node);
    node.run("rescue --apply d1 d2");
    let after = metadata(&node, "d1");
    assert_eq!(["orders", "payments"].map(|topic| topic_config(&after, topic, "retention.bytes")), ["-1", "900000000"]);
}

#[test]
fn the_replica_that_has_deleted_records_leads_those_that_missed_the_request() {
    let cluster = Scratch::of(CLUSTER, "clean");
    let first = named(&metadata(&cluster, "n1")["topics"], "orders")["partitions"][0]["replicas"][0].clone();
    let other = 1 + first.as_i64().unwrap() % 3;
    let dir = format!("n{other}/d1/orders-0");
    let segments = cluster.list(&dir, ".log");
    let start: i64 = segments[1][dir.len() + 1..][..20].parse().unwrap();
    cluster
        .list(&dir, "")
        .iter()
        .filter(|it| it.starts_with(&segments[0][..dir.len() + 21]))
        .for_each(|it| cluster.remove(it));
    // The broker moves the entry that has the new log start offset, and drops those before it.
    let epochs = String::from_utf8(cluster.read(&format!("{dir}/leader-epoch-checkpoint"))).unwrap();
    let entries = Vec::from_iter(epochs.lines().skip(2).map(|line| line.split_once(' ').unwrap()));
    let kept = &entries[entries.iter().rposition(|(_, offset)| offset.parse::<i64>().unwrap() <= start).unwrap()..];
    let lines = kept.iter().map(|(epoch, offset)| format!("{epoch} {}\n", start.max(offset.parse().unwrap())));
    cluster
        .write(&format!("{dir}/leader-epoch-checkpoint"), format!("0\n{}\n{}", kept.len(), String::from_iter(lines)));
    rescue(&cluster, NEW_ID, ALL);
    assert_eq!(named(&metadata(&cluster, "n1")["topics"], "orders")["partitions"][0]["isr"], json!([other]));
}

#[test]
fn a_stale_retention_deletes_no_remote_segment() {
    let node = Scratch::of("kafka-4.4.0-tiered", "killed");
    let segment = node.list("d1/__cluster_metadata-0", ".log").pop().unwrap();
    forge::append(
        &node,
        &segment,
        Writer::Broker,
        &[config("archive", "retention.ms", "31536000000"), config("archive", "remote.storage.enable", "false")],
    );
    fs::create_dir(node.path("d1/later-0")).unwrap();
    node.write("d1/later-0/00000000000000000000.log", forge::batch(0, 0, Writer::Broker, &[(None, None)]));
    rescue(&node, "", "d1");
    let after = metadata(&node, "d1");
    assert_eq!(
        ["retention.ms", "remote.storage.enable"].map(|key| topic_config(&after, "archive", key)),
        ["-1", "true"]
    );
}

#[test]
fn the_old_log_counts_although_a_new_one_has_gone_further() {
    let (cluster, old) = (Scratch::of(INCIDENTS, "all-stray"), Scratch::of(INCIDENTS, "metadata-reformatted"));
    let before = metadata(&old, "n1");
    let backup = format!("--metadata {}", old.path("n1/meta/__cluster_metadata-0").display());
    assert_eq!(rescue(&cluster, &backup, ALL)["derived_topics"], json!([]));
    let after = metadata(&cluster, "n3");
    assert_eq!((&after["configs"], &after["acls"]), (&before["configs"], &before["acls"]));
}

#[test]
fn a_gap_needs_consent_unless_another_copy_covers_it() {
    let cluster = Scratch::of(INCIDENTS, "metadata-reformatted");
    let segment = format!("n1/meta/{FIRST_SEGMENT}");
    forge::append(&cluster, &segment, Writer::Broker, &[config("odd", "segment.ms", "70000")]);
    copy_metadata(&cluster, "n1/meta", "n2/meta");
    cut(&cluster, "n2/meta", 268);
    forge::spoil(&cluster, &segment, 200);
    let covered = &cluster.json(&format!("rescue {ALL}"))["plan"]["rescue"];
    assert_eq!((&covered["derived_topics"], &covered["kept"]["configs"]), (&json!([]), &json!(15)));

    cut(&cluster, "n2/meta", 100);
    assert!(refusal(&cluster, ALL).contains("lack the metadata that is damaged here"));
    let account = rescue(&cluster, "--allow-data-loss", ALL);
    assert!(not_recovered(&account, "metadata").contains("No copy has offset"), "{account}");
    let after = metadata(&cluster, "n1");
    assert_eq!(
        [topic_config(&after, "odd", "segment.ms"), topic_config(&after, "odd", "retention.ms")],
        ["70000", "-1"]
    );
    assert_eq!(topic_config(&after, "users", "cleanup.policy"), "compact");
}

#[test]
fn a_sole_voter_whose_log_is_destroyed_keeps_its_snapshot() {
    let node = Scratch::of(STATE, "clean");
    let before = metadata(&node, "d1 --at 61");
    node.write(&format!("d1/{FIRST_SEGMENT}"), [7; 5000]);
    assert!(refusal(&node, "d1").contains("--allow-data-loss"));
    assert!(not_recovered(&rescue(&node, "--allow-data-loss", "d1"), "metadata").contains("is damaged"));
    assert_eq!(metadata(&node, "d1")["acls"], before["acls"]);
}

#[test]
fn an_unknown_type_or_tag_is_kept_and_an_unknown_version_refused() {
    let (node, segment) = (Scratch::of(STATE, "clean"), format!("d1/{FIRST_SEGMENT}"));
    let tagged = forge::metadata(2, 0, &[&[2], b"t", &[9; 16], &[1, 99, 4], b"tag!"]);
    let records = [forge::metadata(120, 0, &[b"vendor"]), tagged];
    forge::append(&node, &segment, Writer::Broker, &records);
    let account = &node.json(&format!("rescue --apply {NEW_ID} d1"))["plan"]["rescue"];
    let snapshot = node.read(&format!("d1/__cluster_metadata-0/{}", account["snapshot"].as_str().unwrap()));
    for value in records.iter().flat_map(|(_, value)| value) {
        assert!(snapshot.windows(value.len()).any(|bytes| bytes == value));
    }
    node.run("undo d1/kafsck-1.journal").exits(0);
    forge::append(&node, &segment, Writer::Broker, &[forge::metadata(2, 9, &[&[2], b"u", &[8; 16], &[0]])]);
    assert!(refusal(&node, &format!("{NEW_ID} d1")).contains("unknown version 9 of TopicRecord"));
}
