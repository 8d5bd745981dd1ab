//! A tiered replica whose damaged segment the others have only in remote storage.

use super::*;

/// Makes `orders` tiered. Only node `keeper` still has the first segment of `orders-0`, and that is damaged.
fn tiered(keeper: &str) -> Scratch {
    let cluster = Scratch::of(CLUSTER, "clean");
    let compact = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    let config =
        forge::metadata(4, 0, &[&[2], &compact("orders"), &compact("remote.storage.enable"), &compact("true"), &[0]]);
    for node in ["n1", "n2", "n3"] {
        let segment = cluster.list(&format!("{node}/meta/__cluster_metadata-0"), ".log").pop().unwrap();
        forge::append(&cluster, &segment, Writer::Broker, std::slice::from_ref(&config));
        cluster.write(&format!("{node}/d1/log-start-offset-checkpoint"), "0\n3\norders 0 0\norders 1 0\norders 2 0\n");
        if node != keeper {
            remove_segment(&cluster, node, "orders-0", 0);
        }
    }
    assert!(verdict(&cluster, ALL).starts_with("OK"), "{}", verdict(&cluster, ALL));
    destroy(&cluster, keeper, "orders-0", 5000..6000);
    cluster
}

#[test]
fn is_refetched_with_consent() {
    // Only node 3 can be elected, so the plan itself fills it again.
    for (node, is_filled) in [("n1", false), ("n3", true)] {
        let cluster = tiered(node);
        let refused = reasons(&cluster.json("repair n1 n2 n3"));
        assert!(refused.contains("add --refetch"), "{refused}");
        let report = cluster.run("repair --apply --refetch --format json n1 n2 n3").exits(0).json();
        assert!(report["plan"]["actions"].to_string().contains("remote storage"));
        assert_eq!(log(&cluster, node, "orders-0") == log(&cluster, "n2", "orders-0"), is_filled);
        assert_eq!(row(&report, &format!("{node}/d1/orders-0"))["log_start_offset"], 0);
        assert_eq!(cluster.json("repair --refetch n1 n2 n3")["plan"]["files"], json!([]));
    }
}

#[test]
fn is_refetched_from_replicas_that_the_same_plan_restores() {
    let cluster = tiered("n3");
    for (node, position) in [("n1", 500), ("n2", 3000)] {
        cluster.overwrite(&last_segment(&cluster, node, "orders-0"), position, &[0; 200]);
    }
    cluster.run("repair --apply --refetch n1 n2 n3").exits(0);
    assert!(log(&cluster, "n3", "orders-0") == log(&cluster, "n1", "orders-0"));
}
