//! The commands in the Kubernetes manifests, the GitHub action and the pre-commit hook, run on the fixtures.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::cases;
use crate::support::{Ran, Scratch, each};

const KAFSCK: &str = env!("CARGO_BIN_EXE_kafsck");

pub fn text(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

pub fn yaml(name: &str) -> Value {
    serde_norway::from_str(&text(name)).unwrap()
}

pub fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap())
}

/// Runs a program inside `node`, with kafsck on the search path.
pub fn run(node: &Scratch, words: &[impl AsRef<str>], variables: &[(&str, &str)]) -> Ran {
    let path = format!("{}:{}", Path::new(KAFSCK).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(words[0].as_ref());
    command.args(words[1..].iter().map(AsRef::as_ref)).current_dir(&node.root);
    let output = command.env("PATH", path).envs(variables.iter().copied()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code().unwrap(), stdout, stderr }
}

/// Runs a container's command with the directory `data` in place of that volume.
fn run_container(node: &Scratch, container: &Value, data: &str) -> Ran {
    let mut words: Vec<_> =
        strings(&container["command"]).chain(strings(&container["args"])).map(str::to_owned).collect();
    for mount in container["volumeMounts"].as_array().unwrap() {
        let is_data = mount["name"] == "data";
        assert_eq!(mount["readOnly"] == true, is_data);
        let directory = if is_data { data } else { ".." };
        words.iter_mut().for_each(|word| *word = word.replace(mount["mountPath"].as_str().unwrap(), directory));
    }
    run(node, &words, &[])
}

fn gate(node: &Scratch, data: &str) -> Ran {
    run_container(node, &yaml("deploy/gate.yaml")["spec"]["template"]["spec"]["initContainers"][0], data)
}

#[test]
fn the_gate_blocks_only_a_start_that_would_fail_or_do_harm() {
    let verdicts = [
        ("killed-flip-after-recovery-point", 1, "DO NOT START"),
        ("log-start-missing", 1, "DO NOT START"),
        ("segment-missing-active", 1, "lost offsets again"),
        ("quorum-state-empty", 1, "WILL NOT START"),
        ("killed-torn-body", 0, "would start"),
        ("rolled-zero-hole", 0, "DAMAGED"),
    ];
    each(
        &verdicts,
        |(name, ..)| name.to_string(),
        |(name, status, verdict)| {
            let said = gate(&cases::named(name).damaged(), ".").exits(*status).stdout;
            assert!(said.lines().next().unwrap().contains(verdict), "{said}");
        },
    );
    for state in ["clean", "killed"] {
        gate(&Scratch::of(cases::ARCHIVE, state), ".").exits(0);
    }
}

#[test]
fn the_gate_opens_for_a_new_volume_but_not_for_a_wrong_one() {
    let node = Scratch::of("kafka-4.4.0-state", "clean");
    for directory in ["volume", "volume/lost+found", "volume/kafka"] {
        fs::create_dir(node.path(directory)).unwrap();
        gate(&node, "volume").exits(0);
    }
    node.write("volume/notes.txt", "");
    gate(&node, "volume").exits(2);
    gate(&node, "unmounted").exits(2);
    node.remove("volume/notes.txt");
    assert!(node.run("check --gate volume").exits(2).stderr.contains("no Kafka files"));
}

#[test]
fn an_empty_volume_beside_the_others_blocks_only_if_it_replaces_one() {
    let node = Scratch::of(cases::ARCHIVE, "clean");
    fs::create_dir_all(node.path("new/lost+found")).unwrap();
    let gate_with = |args: &[&str]| {
        let mut container = yaml("deploy/gate.yaml")["spec"]["template"]["spec"]["initContainers"][0].clone();
        container["args"] = args.into();
        run_container(&node, &container, ".")
    };
    assert!(gate_with(&["d1", "d2", "new"]).exits(0).stdout.contains("It has no file"));
    assert!(gate_with(&["d1", "new"]).exits(1).stderr.contains("--ignore not-checked"));
    gate_with(&["--ignore", "not-checked", "d1", "new"]).exits(0);
}

#[test]
fn the_image_for_strimzi_runs_the_start_script_only_past_the_gate() {
    let dockerfile = text("deploy/strimzi.Dockerfile").replace("/var/lib/kafka/", "");
    let entry_point = dockerfile.lines().find_map(|line| line.strip_prefix("ENTRYPOINT ")).unwrap();
    let mut words: Vec<String> = serde_json::from_str(entry_point).unwrap();
    words.extend(["echo", "the start script ran"].map(str::to_owned));
    let node = Scratch::of(cases::ARCHIVE, "clean");
    let starts = |options: &str| run(&node, &words, &[("KAFSCK_OPTIONS", options)]).stdout.contains("script ran");
    (0..3).for_each(|volume| fs::create_dir_all(node.path(&format!("data-{volume}/lost+found"))).unwrap());
    assert!(starts(""));
    fs::rename(node.path("d1"), node.path("data-0/kafka-log1")).unwrap();
    assert!(!starts("") && starts("--ignore not-checked"));
    fs::rename(node.path("d2"), node.path("data-1/kafka-log1")).unwrap();
    assert!(starts(""));
}

#[test]
fn the_gate_blocks_a_node_that_has_lost_a_directory() {
    for wiped in ["d1", "d2"] {
        let node = Scratch::of(cases::ARCHIVE, "clean");
        node.remove(wiped);
        fs::create_dir(node.path(wiped)).unwrap();
        assert!(gate(&node, ".").exits(1).stderr.contains("--ignore not-checked"));
        node.run("check --gate --ignore not-checked .").exits(0);
    }
    let formatted = Scratch::of("kafka-4.4.0-state", "clean");
    formatted
        .list("d1", "")
        .iter()
        .filter(|path| !path.ends_with(".properties"))
        .for_each(|path| formatted.remove(path));
    gate(&formatted, ".").exits(0);
}

#[test]
fn digests_from_the_jobs_logs_show_the_divergence() {
    let cluster = Scratch::of("kafka-4.4.0-cluster", "diverged");
    let (job, manual) = (yaml("deploy/digest-job.yaml"), text("docs/kubernetes.md"));
    let decode = manual.lines().find_map(|line| line.trim().strip_prefix("kubectl logs \"job/kafsck-digest-$pod\" |"));
    for pod in ["n1", "n2", "n3"] {
        let log = run_container(&cluster, &job["spec"]["template"]["spec"]["containers"][0], pod).exits(0);
        cluster.write("pod.log", log.stderr + &log.stdout);
        run(&cluster, &["sh", "-ec", &format!("<pod.log {}", decode.unwrap())], &[("pod", pod)]).exits(0);
    }
    let compared = cluster.run("compare --format json --topic orders-0 n1.digest n2.digest n3.digest").exits(1).json();
    assert_eq!(compared["partitions"][0]["first_difference"], 504);
}

/// Runs the action's steps as a runner would, with kafsck already built.
fn action(node: &Scratch, paths: &str, ignore: &str) -> Ran {
    action_expecting(node, paths, ignore, "")
}

fn action_expecting(node: &Scratch, paths: &str, ignore: &str, expect: &str) -> Ran {
    let temp = tempfile::tempdir().unwrap();
    fs::create_dir_all(temp.path().join("kafsck/bin")).unwrap();
    symlink(KAFSCK, temp.path().join("kafsck/bin/kafsck")).unwrap();
    let step = |step: &Value| {
        let script = step["run"].as_str().unwrap();
        assert!(!script.contains("${{"), "an expression is spliced into a script");
        let mut variables = vec![("RUNNER_TEMP", temp.path().to_str().unwrap())];
        for (name, expression) in step["env"].as_object().into_iter().flatten() {
            let inputs =
                [("${{ inputs.paths }}", paths), ("${{ inputs.ignore }}", ignore), ("${{ inputs.expect }}", expect)];
            if expression.as_str().unwrap().contains("inputs.") {
                variables.push((name, inputs.iter().find(|(input, _)| expression == input).unwrap().1));
            }
        }
        run(node, &["bash", "-eo", "pipefail", "-c", script], &variables)
    };
    let action = yaml("action.yml");
    step(&action["runs"]["steps"][0]).exits(0);
    step(&action["runs"]["steps"][1])
}

#[test]
fn the_action_annotates_files_and_fails_on_a_warning() {
    let node = cases::named("killed-torn-body").damaged();
    let said = action(&node, "d1\nd2\n", "").exits(1).stdout;
    assert!(said.starts_with("::warning file=d") && said.contains("title=kafsck torn-tail::"), "{said}");
    action(&node, "d1\n\nd2", "torn-tail, unclean-stop").exits(0);
    action(&node, "", "").exits(2);
    assert!(!action_expecting(&node, "d1\nd2", "", "torn-tail, unclean-stop").exits(0).stdout.contains("::warning"));
    action_expecting(&node, "d1\nd2", "", "torn-tail,index-wrong").exits(1);
}

#[test]
fn the_action_takes_its_inputs_as_text() {
    let (node, name) = (Scratch::of("kafka-4.4.0-state", "clean"), "--a $(touch ran) *");
    fs::rename(node.path("d1"), node.path(name)).unwrap();
    action(&node, name, "").exits(0);
    action(&node, name, "$(>ran)").exits(2);
    assert!(!node.path("ran").exists());
}

#[test]
fn the_hook_passes_valid_fixtures_and_fails_on_converted_line_ends() {
    let (node, hooks) = (Scratch::of("kafka-4.4.0-state", "clean"), yaml(".pre-commit-hooks.yaml"));
    fs::rename(node.path("d1"), node.path("fixtures")).unwrap();
    let words: Vec<_> = hooks[0]["entry"].as_str().unwrap().split(' ').chain(strings(&hooks[0]["args"])).collect();
    run(&node, &words, &[]).exits(0);
    node.edit("fixtures/__cluster_metadata-0/00000000000000000000.log", |bytes| {
        *bytes = bytes.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    });
    assert!(run(&node, &words, &[]).exits(1).stdout.contains("spoiled-by-git"));
    let codes = Vec::from_iter(
        crate::support::alarms(&node.json("check --deep fixtures"))
            .iter()
            .map(|it| it["code"].as_str().unwrap().to_owned()),
    );
    run(&node, &[&words[..], &["--expect", &codes.join(",")]].concat(), &[]).exits(0);
}

#[test]
fn the_image_the_release_and_the_manual_build_the_same_binary() {
    let dockerfile = text("Dockerfile");
    let build = dockerfile.lines().find_map(|line| line.strip_prefix("RUN ")).unwrap();
    assert!(dockerfile.contains(concat!("FROM rust:", env!("CARGO_PKG_RUST_VERSION"))));
    assert!(text("docs/kubernetes.md").contains(build));
    let (release, flags) = (text(".github/workflows/platforms.yml"), build.split('\'').nth(1).unwrap());
    assert!(release.contains(&format!("RUSTFLAGS: {flags}\n")));
    assert!(release.contains(concat!("rustup default ", env!("CARGO_PKG_RUST_VERSION"))));
    for name in ["gate.yaml", "digest-job.yaml", "pod.yaml", "strimzi.Dockerfile", "../docs/kubernetes.md"] {
        assert!(text(&format!("deploy/{name}")).contains(concat!("kafsck:", env!("CARGO_PKG_VERSION"))), "{name}");
    }
}
