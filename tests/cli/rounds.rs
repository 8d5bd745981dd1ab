//! The manual's rounds over nodes on other machines, run as they are printed. Stand-ins for `ssh` and `kubectl` give
//! each node a directory of its own.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::fleets::{run, strings, text, yaml};
use crate::remote::{CLUSTER, damage_every_replica, orders};
use crate::support::Scratch;

/// `within DIRECTORY NODE COMMAND` runs a command in that directory, with the node's volume in place of the mount point.
const WITHIN: &str = r#"
within() (
  mkdir -p "$ROOT/$1" && cd "$ROOT/$1" || exit
  sh -c "$(printf '%s\n' "$3" | sed "s,/var/lib/kafka/data,$ROOT/volumes/$2,g; s,/scratch/,,g")"
)"#;

const SSH: &str = r#"
ssh() { within "homes/$1" "$1" "$2"; }"#;

/// It knows an object only by the name and the claim in the manifest that created it.
const KUBECTL: &str = r#"
kubectl() (
  claimed() { sed -n 's/.*claimName: data-//p' "$ROOT/objects/${1#*/}"; }
  case "$1 $2" in
  "create -f") mkdir -p "$ROOT/objects" && manifest=$(cat) &&
    echo "$manifest" > "$ROOT/objects/$(echo "$manifest" | sed -n 's/^  name: //p')" ;;
  wait*) for object; do :; done; test -f "$ROOT/objects/${object#*/}" ;;
  logs*) within "$2" "$(claimed "$2")" "$JOB" 2>&1 ;;
  "exec -i") test "$4 $5 $6" = "-- sh -c" && within "homes/$3" "$(claimed "$3")" "$7" ;;
  "delete pod") rm -r "$ROOT/objects/$3" "$ROOT/homes/$3" ;;
  delete*) rm "$ROOT/objects/${2#*/}" ;;
  *) echo "kubectl $*: unknown to the stand-in" >&2; exit 1 ;;
  esac
)"#;

/// The shell blocks under a heading.
fn blocks(page: &str, heading: &str) -> Vec<String> {
    let page = text(page);
    let section = page.split_once(&format!("\n## {heading}\n")).unwrap().1.split("\n## ").next().unwrap();
    section.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

/// Runs `blocks` on a cluster with no complete replica, and demands that all of them end up complete.
fn repairs_the_cluster(stand_in: &str, blocks: &[String], job: &str) {
    let cluster = Scratch::of(CLUSTER, "clean");
    let intact = orders(&cluster);
    damage_every_replica(&cluster);
    for directory in ["volumes", "operator"] {
        fs::create_dir(cluster.path(directory)).unwrap();
    }
    for (pod, node) in [("kafka-0", "n1"), ("kafka-1", "n2"), ("kafka-2", "n3")] {
        symlink(cluster.path(node), cluster.path(&format!("volumes/{pod}"))).unwrap();
    }
    symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy"), cluster.path("operator/deploy")).unwrap();
    let with_status = blocks.iter().map(|block| format!("{block}echo \"status $?\"\n"));
    let script = format!("{WITHIN}{stand_in}\ncd operator\n{}", String::from_iter(with_status));
    let ran = run(&cluster, &["sh", "-c", &script], &[("ROOT", cluster.root.to_str().unwrap()), ("JOB", job)]);
    let said = format!("{}{}", ran.stdout, ran.stderr);
    let statuses = ran.stdout.lines().filter_map(|line| line.strip_prefix("status "));
    // Only the first check fails.
    let wanted = blocks.iter().map(|block| if block.ends_with("check ./*.digest\n") { "1" } else { "0" });
    assert!(statuses.eq(wanted), "{said}");
    assert!(orders(&cluster) == intact, "{said}");
    assert!(!cluster.tree().keys().any(|path| path.extension().is_some_and(|it| it == "export")), "records are left");
    cluster.run("check --deep --gate n1 n2 n3").exits(0);
}

#[test]
fn the_round_with_ssh_restores_every_replica() {
    repairs_the_cluster(SSH, &blocks("docs/remote.md", "The round with `ssh`"), "");
}

#[test]
fn the_round_with_the_job_and_the_pod_restores_every_replica() {
    let container = &yaml("deploy/digest-job.yaml")["spec"]["template"]["spec"]["containers"][0];
    let words = strings(&container["command"]).chain(strings(&container["args"]));
    let job = Vec::from_iter(words.map(|word| format!("'{}'", word.replace('\'', r"'\''")))).join(" ");
    let mut round = blocks("docs/kubernetes.md", "Checking and repairing a cluster");
    round.splice(2..2, blocks("docs/remote.md", "The round with `ssh`").split_off(2));
    repairs_the_cluster(KUBECTL, &round, &job);

    let pod = &yaml("deploy/pod.yaml")["spec"]["containers"][0];
    let is_working_directory = |mount: &Value| mount["mountPath"] == pod["workingDir"] && mount["name"] == "scratch";
    assert!(pod["volumeMounts"].as_array().unwrap().iter().any(is_working_directory));
}
