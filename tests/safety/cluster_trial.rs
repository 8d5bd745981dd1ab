//! One seed: damages the replicas of a partition on three nodes, repairs them as one cluster, and undoes it all.

use std::path::{Path, PathBuf};
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster_judge::ClusterStep;
use crate::damage::{self, pick};
use crate::disk::Disk;
use crate::judge::{Verdict, ensure};
use crate::node::{self, Node};
use crate::recording::{ARCHIVES, Recording};
use crate::trial::{scratch_in_memory, seeded};

const NODES: [&str; 3] = ["n1", "n2", "n3"];

pub struct ClusterTrial {
    rng: TestRng,
    binary: PathBuf,
    scratch: TempDir,
    recordings: Vec<&'static Recording>,
    damaged_directories: Vec<String>,
    /// The nodes after the damage, and after each command that changed them.
    states: Vec<Vec<Node>>,
    /// The damages and the commands so far.
    pub story: Vec<String>,
    /// Whether the damage left every batch on some disk.
    pub is_complete_together: bool,
    /// Whether `repair` without a flag of consent left no error and no warning.
    pub is_repaired: bool,
}

impl ClusterTrial {
    pub fn new(seed: u64, binary: &Path) -> Self {
        let mut rng = seeded(seed);
        let state = ["clean", "lagging", "diverged"][seed as usize % 3];
        let archive = ARCHIVES.iter().find(|archive| archive.name == "kafka-4.4.0-cluster").unwrap();
        let of_node =
            |node| archive.recordings().iter().find(|it| it.name.ends_with(&format!("/{state}/{node}"))).unwrap();
        let recordings = Vec::from(NODES.map(of_node));
        let damaged_directories = damage::choose_directories(&mut rng, recordings[0]);
        let scratch = scratch_in_memory();
        let (mut nodes, mut story) = (Vec::new(), vec![format!("in {state}")]);
        for (name, recording) in NODES.iter().zip(&recordings) {
            let has_it = |directory: &&String| recording.originals.get(*directory).is_some_and(|log| !log.is_empty());
            let directories: Vec<_> = damaged_directories.iter().filter(has_it).cloned().collect();
            let count = if directories.is_empty() { 0 } else { rng.random_range(1..=3) };
            let damaged = damage::damage_in(&mut rng, recording, directories, count);
            damaged.disk.write(&scratch.path().join("cluster").join(name));
            story.extend(damaged.descriptions.iter().map(|description| format!("{name}: {description}")));
            nodes.push(Node::start(damaged.disk, &recording.node.disk, Some(&recording.node)));
        }
        let (binary, states) = (binary.to_owned(), vec![nodes]);
        let (is_complete_together, is_repaired) = (false, false);
        Self { rng, binary, scratch, recordings, damaged_directories, states, story, is_complete_together, is_repaired }
    }

    /// The commands before the plain `repair` are left out at times, so that it also meets fresh damage.
    pub fn run(&mut self) -> Verdict {
        let directory = pick(&mut self.rng, &self.damaged_directories).unwrap();
        match self.rng.random_range(0..8) {
            0 => self.apply("recover")?,
            1 => self.apply(&format!("repair --topic {}", node::split(&directory).1))?,
            2 => self.apply("repair --only checkpoint-malformed,batch-unreadable")?,
            3 | 4 => self.apply("repair --refetch")?,
            _ => false,
        };
        self.is_repaired = self.apply("repair")?;
        if !self.is_repaired {
            self.apply("repair --allow-data-loss")?;
        }
        for number in (1..self.states.len()).rev() {
            let (status, said) = self.kafsck(&format!("undo ../journal-{number}"))?;
            ensure!(status == 0, "undo exits with {status}: {said}");
            for (name, earlier) in NODES.iter().zip(&self.states[number - 1]) {
                let disk = self.disk(name);
                let left = disk.changes(&earlier.disk);
                ensure!(left.is_empty(), "undo does not restore, on {name}: {left:?}");
            }
        }
        Ok(())
    }

    /// Writes the cluster as it was after the damage (`0`) and after each command.
    pub fn keep(&self, to: &Path) {
        if to.exists() {
            std::fs::remove_dir_all(to).unwrap();
        }
        for (number, nodes) in self.states.iter().enumerate() {
            NODES.iter().zip(nodes).for_each(|(name, node)| node.disk.write(&to.join(number.to_string()).join(name)));
        }
    }

    /// Tells whether it left no error and no warning.
    fn apply(&mut self, command: &str) -> Result<bool, String> {
        self.story.push(format!("kafsck {command} --apply"));
        let report = self.report(&format!("{command} --apply --journal ../journal-{}", self.states.len()))?;
        let second = self.report(command)?;
        let before = self.states.last().unwrap();
        let start = |number: usize| {
            Node::start(self.disk(NODES[number]), &self.recordings[number].node.disk, Some(&before[number]))
        };
        let after: Vec<_> = (0..NODES.len()).map(start).collect();
        // These read only a part, so their reports do not speak for the rest.
        let is_partial = command.starts_with("recover") || command.contains("--topic");
        let step = ClusterStep {
            recordings: &self.recordings,
            before,
            after: &after,
            may_truncate: command.contains("--refetch"),
            may_salvage: command.contains("--allow-data-loss"),
            hides_records: report["plan"]["actions"].as_array().unwrap().iter().any(|action| {
                action["grade"] == "lossy" && action["path"].as_str().unwrap().ends_with(node::LOG_STARTS)
            }),
            claims_success: !is_partial
                && report["findings"].as_array().unwrap().iter().all(|it| it["severity"] == "note"),
        };
        if self.states.len() == 1 {
            self.is_complete_together = self.damaged_directories.iter().all(|it| step.is_complete_together(it));
        }
        let (verdict, claims_success) = (step.judge(&self.damaged_directories), step.claims_success);
        if report["plan"]["applied"] == true {
            self.states.push(after);
        } else {
            ensure!(after.iter().zip(before).all(|(new, old)| new.disk == old.disk), "files change with no journal");
        }
        verdict?;
        let plan = &second["plan"];
        ensure!(
            plan["actions"] == json!([]) && plan["files"] == json!([]),
            "a second run plans more: {}",
            plan["actions"][0]
        );
        Ok(claims_success)
    }

    fn disk(&self, node: &str) -> Disk {
        Disk::read(&self.scratch.path().join("cluster").join(node))
    }

    fn report(&self, command: &str) -> Result<Value, String> {
        let (status, said) = self.kafsck(&format!("{command} --format json {}", NODES.join(" ")))?;
        ensure!(status < 2, "the command fails: `{command}` exits with {status}: {said}");
        serde_json::from_str(&said).map_err(|_| format!("the command prints no JSON: {said}"))
    }

    fn kafsck(&self, words: &str) -> Result<(i32, String), String> {
        let mut command = assert_cmd::Command::new(&self.binary);
        command
            .args(words.split(' '))
            .current_dir(self.scratch.path().join("cluster"))
            .timeout(Duration::from_secs(60));
        let output = command.output().unwrap();
        let status = output.status.code().ok_or_else(|| format!("the command hangs or is killed: {words}"))?;
        Ok((status, String::from_utf8_lossy(if status < 2 { &output.stdout } else { &output.stderr }).into_owned()))
    }
}
