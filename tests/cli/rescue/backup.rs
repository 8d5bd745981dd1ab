//! `--metadata` with a backup.

use super::*;
use crate::verdict::format_metadata;

fn with_backup() -> Scratch {
    let cluster = incident("metadata-reformatted", STATIC);
    copy_metadata(&cluster, "n1/meta", "backup");
    cluster
}

/// The rescued quorum elects a leader, which writes these.
fn run_on(cluster: &Scratch, account: &Value, records: &[Record]) {
    let name = account["snapshot"].as_str().unwrap();
    let batch =
        forge::batch(name[..20].parse().unwrap(), name[21..31].parse::<i32>().unwrap() + 1, Writer::Broker, records);
    (1..=3).for_each(|id| cluster.write(&format!("n{id}/meta/__cluster_metadata-0/{}.log", &name[..20]), &batch));
}

#[test]
fn a_backup_completes_a_rescue_from_the_directories_and_later_changes_win() {
    let cluster = with_backup();
    let before = metadata(&cluster, "n1");
    format_metadata(&cluster, "n1/meta");
    let first = rescue(&cluster, "", CONFIGS);
    run_on(
        &cluster,
        &first,
        &[config("orders", "segment.bytes", "2000000"), forge::topic("new", 888), forge::partition(888, 0)],
    );

    let account = rescue(&cluster, "--metadata backup", CONFIGS);
    assert!(account["reasons"][0].as_str().unwrap().starts_with("An earlier rescue lacked"), "{account}");
    assert!(not_recovered(&account, "access").contains("lets its owner in again"));
    let after = metadata(&cluster, "n2");
    assert_eq!((&after["acls"], &after["features"]), (&before["acls"], &before["features"]));
    for topic in ["users", "__consumer_offsets", "__transaction_state"] {
        assert_eq!(named(&after["configs"], topic), named(&before["configs"], topic));
    }
    assert_eq!(topic_config(&after, "orders", "segment.bytes"), "2000000");
    // The broker's default would delete its records, which are three years old.
    assert_eq!(topic_config(&after, "odd", "retention.ms"), "-1");
    assert!(named(&after["topics"], "new").is_object() && named(&after["configs"], "new").is_null());
}

#[test]
fn users_quotas_and_secret_configs_return_from_a_log_or_a_snapshot() {
    for is_snapshot in [false, true] {
        let node = Scratch::of(STATE, "clean");
        configure(&node, 1, "broker,controller", ("d1", "d1"), SOLE);
        let before = metadata(&node, if is_snapshot { "d1 --at 61" } else { "d1" });
        copy_metadata(&node, "d1", "backup");
        node.remove("d1/__cluster_metadata-0");
        rescue(&node, "", "--config n1.properties");
        assert_eq!(metadata(&node, "d1")["scram_users"], json!([]));

        let log = "backup/__cluster_metadata-0";
        let backup = if is_snapshot { node.list(log, ".checkpoint").pop().unwrap() } else { log.to_owned() };
        rescue(&node, &format!("--metadata {backup}"), "--config n1.properties");
        let after = metadata(&node, "d1");
        for part in ["acls", "quotas", "scram_users"] {
            assert!(after[part] == before[part] && after[part] != json!([]), "{part}: {}", after[part]);
        }
        assert_eq!(named(&after["configs"], "1"), named(&before["configs"], "1"));
    }
}

#[test]
fn a_backup_brings_back_nothing_that_was_removed_under_metadata_that_was_kept() {
    let cluster = with_backup();
    append(&cluster, &[remove_acl(), config("odd", "retention.bytes", "-1")]);
    let first = rescue(&cluster, "--metadata backup", CONFIGS);
    assert!(not_recovered(&first, "metadata").contains("backup/__cluster_metadata-0 is not used"), "{first}");
    rescue(&cluster, &format!("--metadata backup {NEW_ID}"), CONFIGS);
    assert_eq!(metadata(&cluster, "n1")["acls"], json!([]));
}

/// For `User:billing` on `orders`.
fn acl(id: u8, operation: u8) -> Record {
    forge::metadata(18, 0, &[&[id; 16], &[2, 7], b"orders", &[3, 13], b"User:billing", &[2], b"*", &[operation, 3, 0]])
}

fn without_acl(id: u8) -> Record {
    forge::metadata(19, 0, &[&[id; 16], &[0]])
}

#[test]
fn what_was_added_again_and_removed_since_does_not_return() {
    let cluster = incident("metadata-reformatted", STATIC);
    let user = forge::metadata(11, 0, &[&[4], b"eve", &[1, 2, 1, 2, 1, 2, 1], &4096i32.to_be_bytes(), &[0]]);
    append(&cluster, &[remove_acl(), acl(1, 3), acl(2, 4), user.clone()]);
    copy_metadata(&cluster, "n1/meta", "backup");
    format_metadata(&cluster, "n1/meta");
    let first = rescue(&cluster, "", CONFIGS);
    run_on(&cluster, &first, &[acl(3, 4), user, without_acl(3), forge::metadata(22, 0, &[&[4], b"eve", &[1, 0]])]);
    rescue(&cluster, "--metadata backup", CONFIGS);
    let after = metadata(&cluster, "n1");
    assert_eq!((after["acls"].as_array().unwrap().len(), &after["scram_users"]), (1, &json!([])));
}

#[test]
fn a_backup_of_derived_metadata_is_only_an_older_copy() {
    let cluster = incident("metadata-reformatted", STATIC);
    format_metadata(&cluster, "n1/meta");
    let first = rescue(&cluster, "", CONFIGS);
    run_on(&cluster, &first, &[acl(1, 3)]);
    copy_metadata(&cluster, "n1/meta", "backup");
    run_on(&cluster, &first, &[acl(1, 3), without_acl(1), config("orders", "retention.ms", "86400000")]);
    let second = rescue(&cluster, NEW_ID, CONFIGS);
    run_on(&cluster, &second, &[no_op()]);
    // The nodes' records are later than the backup's.
    for path in (1..=3).flat_map(|id| cluster.list(&format!("n{id}/meta/__cluster_metadata-0"), ".log")) {
        cluster.edit(&path, |batch| {
            [27, 35].into_iter().for_each(|at| batch[at..at + 8].copy_from_slice(&1_800_000_000_000i64.to_be_bytes()));
            crate::support::update_crc(batch);
        });
    }
    assert_eq!(cluster.json(&format!("rescue --metadata backup {CONFIGS}"))["plan"]["rescue"], Value::Null);
}

#[test]
fn the_voters_of_an_older_log_count_beside_a_controller_that_went_on_alone() {
    let cluster = incident("dynamic-majority-lost", DYNAMIC);
    let before = metadata(&cluster, "n1");
    rescue(&cluster, "--gone 1,3", "--config n2.properties");
    assert_eq!(rescue(&cluster, "", ALL)["voters"], json!([1, 2, 3]));
    assert_eq!(metadata(&cluster, "n2")["acls"], before["acls"]);
}

#[test]
fn what_is_no_backup_of_this_cluster_is_refused() {
    let (cluster, other) = (with_backup(), Scratch::of(STATE, "clean"));
    let said = |path: &str| refusal(&cluster, &format!("--metadata {path} {CONFIGS}"));
    assert!(said(&other.path("d1").display().to_string()).contains("another cluster"));
    assert!(said("n1").contains("no segment and no snapshot"));
    assert!(said("nowhere").contains("nowhere"));
    cluster.write("renamed", other.read(&other.list("d1/__cluster_metadata-0", ".checkpoint").pop().unwrap()));
    assert!(said("renamed").contains("OFFSET-EPOCH.checkpoint"));
}
