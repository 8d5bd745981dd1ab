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
