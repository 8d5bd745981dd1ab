//! Copies of the metadata log that are damaged in different places.

use super::*;

fn survivor() -> Scratch {
    Scratch::of(INCIDENTS, "metadata-reformatted")
}

/// Gives the first nodes the log of node 1, each without the batches at its offsets.
fn damage(cluster: &Scratch, offsets: &[&[i64]]) {
    for (number, offsets) in offsets.iter().enumerate().rev() {
        let log_dir = format!("n{}/meta", number + 1);
        if number > 0 {
            copy_metadata(cluster, "n1/meta", &log_dir);
        }
        offsets.iter().for_each(|offset| forge::spoil(cluster, &format!("{log_dir}/{FIRST_SEGMENT}"), *offset));
    }
}

#[test]
fn an_acl_stays_removed_whichever_copy_has_its_removal() {
    for holder in 0..3 {
        let cluster = survivor();
        let (before, removal) = (metadata(&cluster, "n1"), append(&cluster, &[remove_acl()]));
        append(&cluster, &[no_op()]);
        let mut offsets = [vec![38, 300], vec![100, 300], vec![38, 519]];
        offsets.iter_mut().enumerate().filter(|(number, _)| *number != holder).for_each(|(_, it)| it.push(removal));
        damage(&cluster, &offsets.each_ref().map(Vec::as_slice));
        let account = rescue(&cluster, "", ALL);
        let after = metadata(&cluster, "n1");
        assert_eq!((&after["acls"], &after["configs"]), (&json!([]), &before["configs"]), "{holder}");
        assert_eq!(account["derived_topics"], json!([]));
    }
}

#[test]
fn a_transaction_begins_in_one_copy_and_ends_in_another() {
    for (end, wanted) in [(24, json!("70000")), (25, Value::Null)] {
        for first in [100, 0] {
            let cluster = survivor();
            let begin = append(&cluster, &[forge::metadata(23, 0, &[&[0]]), config("odd", "segment.ms", "70000")]);
            let end = append(&cluster, &[forge::metadata(end, 0, &[&[0]])]);
            append(&cluster, &[no_op()]);
            damage(&cluster, &[&[if first > 0 { first } else { end }, end], &[200, begin]]);
            rescue(&cluster, "", ALL);
            assert_eq!(topic_config(&metadata(&cluster, "n1"), "odd", "segment.ms"), &wanted, "{first}");
        }
    }
}

/// Node 2 ends with a config that the leader of epoch 7 has replaced on node 1. Gives the offset of both.
fn depose(cluster: &Scratch) -> i64 {
    copy_metadata(cluster, "n1/meta", "earlier");
    let offset = append(cluster, &[config("odd", "segment.ms", "70000")]);
    copy_metadata(cluster, "n1/meta", "n2/meta");
    copy_metadata(cluster, "earlier", "n1/meta");
    let epochs = "n1/meta/__cluster_metadata-0/leader-epoch-checkpoint";
    let old = String::from_utf8(cluster.read(epochs)).unwrap();
    let entries = Vec::from_iter(old.lines().skip(2));
    cluster.write(epochs, format!("0\n{}\n{}\n7 {offset}\n", entries.len() + 1, entries.join("\n")));
    cluster.edit(&format!("n1/meta/{FIRST_SEGMENT}"), |log| {
        log.extend(forge::batch(offset, 7, Writer::Broker, &[remove_acl()]));
        log.extend(forge::batch(offset + 1, 7, Writer::Broker, &[no_op()]));
    });
    offset
}

#[test]
fn a_deposed_leaders_copy_counts_up_to_where_it_was_replaced() {
    let cluster = survivor();
    depose(&cluster);
    damage(&cluster, &[&[100]]);
    rescue(&cluster, "", ALL);
    let after = metadata(&cluster, "n1");
    assert_eq!((&after["acls"], topic_config(&after, "odd", "segment.ms")), (&json!([]), &Value::Null));
}

#[test]
fn a_deposed_leaders_record_fills_no_gap() {
    let cluster = survivor();
    let offset = depose(&cluster);
    damage(&cluster, &[&[offset]]);
    let account = rescue(&cluster, "--allow-data-loss", ALL);
    assert!(not_recovered(&account, "metadata").contains(&format!("No copy has offset {offset} of")), "{account}");
    assert!(topic_config(&metadata(&cluster, "n1"), "odd", "segment.ms").is_null());
}

#[test]
fn an_end_that_no_copy_has_needs_consent() {
    let cluster = survivor();
    let last = append(&cluster, &[remove_acl()]);
    damage(&cluster, &[&[100, last], &[200, last]]);
    ["n1", "n2"].iter().for_each(|node| cluster.write(&format!("{node}/meta/.kafka_cleanshutdown"), ""));
    assert!(refusal(&cluster, ALL).contains("lack the metadata that is damaged here"));
    let account = &cluster.json(&format!("rescue --allow-data-loss {ALL}"))["plan"]["rescue"];
    assert!(not_recovered(account, "metadata").contains("no other copy has it"), "{account}");
}

#[test]
fn a_wrong_offset_in_the_last_batch_makes_no_stale_copy_the_furthest() {
    let cluster = survivor();
    append(&cluster, &[config("odd", "segment.ms", "70000")]);
    copy_metadata(&cluster, "n1/meta", "n2/meta");
    append(&cluster, &[config("odd", "segment.ms", "80000")]);
    cluster.edit(&format!("n2/meta/{FIRST_SEGMENT}"), |log| {
        let last = batch_ranges(log).pop().unwrap();
        log[last.start + 7] ^= 64;
    });
    rescue(&cluster, "", ALL);
    assert_eq!(topic_config(&metadata(&cluster, "n1"), "odd", "segment.ms"), "80000");
}

#[test]
fn a_reassignment_after_a_gap_counts() {
    let cluster = survivor();
    append(&cluster, &[reassign_late()]);
    damage(&cluster, &[&[100]]);
    rescue(&cluster, "--allow-data-loss", ALL);
    assert_eq!(named(&metadata(&cluster, "n1")["topics"], "late")["partitions"][0]["replicas"], json!([1, 3]));
    assert_eq!(cluster.list("n2/data", "-stray").len(), 1);
}

#[test]
fn a_broker_that_registered_after_a_gap_must_be_given() {
    let cluster = survivor();
    append(&cluster, &[forge::metadata(0, 0, &[&9i32.to_be_bytes(), &[9; 16], &[0; 8], &[1, 1, 0, 0, 0]])]);
    damage(&cluster, &[&[100]]);
    assert!(refusal(&cluster, &format!("--allow-data-loss {ALL}")).contains("node 9 was not given"));
}
