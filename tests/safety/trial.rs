//! One seed: damages a recording, runs the commands, judges each, and undoes them all.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::damage::{self, pick};
use crate::disk::Disk;
use crate::judge::{Step, Verdict, ensure};
use crate::node::{self, METADATA_LOG, Node};
use crate::recording::{ARCHIVES, Outcome, Recording};

pub struct Trial {
    rng: TestRng,
    binary: PathBuf,
    scratch: TempDir,
    pub recording: &'static Recording,
    damaged_directories: Vec<String>,
    /// The node after the damage, and after each command that changed it.
    states: Vec<Node>,
    /// The damages and the commands so far.
    pub story: Vec<String>,
    /// Whether the salvage left no error and no warning.
    pub is_repaired: bool,
    /// Whether it then serves batches that the judge cannot expect it to recognise as false.
    pub is_excused: bool,
}

impl Trial {
    pub fn new(seed: u64, binary: &Path) -> Self {
        let mut rng = seeded(seed);
        let recordings = ARCHIVES[seed as usize % ARCHIVES.len()].recordings();
        let recording = &recordings[rng.random_range(0..recordings.len())];
        let damaged = damage::damage(&mut rng, recording);
        let scratch = scratch_in_memory();
        damaged.disk.write(&scratch.path().join("node"));
        let states = vec![Node::start(damaged.disk, &recording.node.disk, Some(&recording.node))];
        let (story, damaged_directories) = (damaged.descriptions, damaged.directories);
        Self {
            rng,
            binary: binary.to_owned(),
            scratch,
            recording,
            damaged_directories,
            states,
            story,
            is_repaired: false,
            is_excused: false,
        }
    }

    /// Each command but the salvage is left out at times, so that the later ones also meet fresh damage.
    pub fn run(&mut self) -> Verdict {
        if self.rng.random_bool(0.5) {
            let options = [self.maybe(0.3, "--full"), self.topic(0.2)].concat();
            self.apply(&format!("recover{options}"), false)?;
        }
        if self.rng.random_bool(0.5) {
            let options = [self.only()?, self.topic(0.5)].concat();
            self.apply(&format!("repair{options}"), false)?;
        }
        if self.rng.random_bool(0.4) {
            self.apply("repair", false)?;
        }
        let salvage = self.with_outcomes("repair --allow-data-loss --last-copy")?;
        self.apply(&salvage, true)?;
        for number in (1..self.states.len()).rev() {
            let (status, said) = self.kafsck(&format!("undo ../journal-{number}"))?;
            ensure!(status == 0, "undo exits with {status}: {said}");
            let disk = self.disk();
            let left = disk.changes(&self.states[number - 1].disk);
            ensure!(left.is_empty(), "undo does not restore: {left:?}");
        }
        Ok(())
    }

    fn maybe(&mut self, chance: f64, option: &str) -> String {
        if self.rng.random_bool(chance) { format!(" {option}") } else { String::new() }
    }

    fn topic(&mut self, chance: f64) -> String {
        let directory = pick(&mut self.rng, &self.damaged_directories).unwrap();
        // kafsck does not take a directory without a segment or a topic id for a partition.
        let has_segment = !self.states[0].partitions[&directory].files.numbered(".log").is_empty();
        let option = self.maybe(chance, &format!("--topic {}", node::split(&directory).1));
        if has_segment { option } else { String::new() }
    }

    /// Some of the codes that `check` reports.
    fn only(&mut self) -> Result<String, String> {
        let report = self.report("check")?;
        let codes: BTreeSet<_> =
            report["findings"].as_array().unwrap().iter().filter_map(|finding| finding["code"].as_str()).collect();
        let codes: Vec<_> = codes.into_iter().filter(|_| self.rng.random()).collect();
        Ok(self.maybe(if codes.is_empty() { 0.0 } else { 0.8 }, &format!("--only {}", codes.join(","))))
    }

    /// Answers the plan's questions about transactions, as an operator who asked the application would.
    fn with_outcomes(&self, command: &str) -> Result<String, String> {
        let mut command = command.to_owned();
        loop {
            let report = self.report(&command)?;
            let answers =
                report["plan"]["untouched"].as_array().unwrap().iter().filter_map(|skipped| self.answer(skipped));
            let new: BTreeSet<_> = answers.filter(|answer| !command.contains(answer)).collect();
            if new.is_empty() {
                return Ok(command);
            }
            command.extend(new);
        }
    }

    /// A transaction that never ended has no true answer.
    fn answer(&self, skipped: &Value) -> Option<String> {
        let question = skipped["reason"].as_str()?.split("--outcome ").nth(1)?.split('=').next()?;
        let (producer_id, offset) = question.split_once('@')?;
        let originals = self.recording.originals.get(skipped["path"].as_str()?)?;
        let mut later = originals.range(offset.parse::<i64>().ok()?..).map(|(_, original)| original);
        match later.find(|original| original.batch().producer_id() == producer_id.parse().ok())?.outcome {
            Outcome::Committed(_) => Some(format!(" --outcome {question}=commit")),
            Outcome::Aborted(_) => Some(format!(" --outcome {question}=abort")),
            _ => None,
        }
    }

    fn apply(&mut self, command: &str, is_salvage: bool) -> Verdict {
        self.story.push(format!("kafsck {command} --apply"));
        let report = self.report(&format!("{command} --apply --journal ../journal-{}", self.states.len()))?;
        let second = self.report(command)?;
        let before = self.states.last().unwrap();
        let after = Node::start(self.disk(), &self.recording.node.disk, Some(before));
        let step = Step {
            recording: self.recording,
            damaged: &self.states[0],
            before,
            after: &after,
            is_salvage,
            report: &report,
        };
        let verdict = step.judge();
        self.is_repaired = step.claims_success();
        self.is_excused = self.is_repaired && step.serves_false_batches();
        if report["plan"]["applied"] == true {
            self.states.push(after);
        } else {
            ensure!(after.disk == before.disk, "files change with no journal: {:?}", after.disk.changes(&before.disk));
        }
        verdict?;
        let plan = &second["plan"];
        ensure!(
            plan["actions"] == json!([]) && plan["files"] == json!([]),
            "a second run plans more: {}",
            plan["actions"][0]
        );
        Ok(())
    }

    fn disk(&self) -> Disk {
        Disk::read(&self.scratch.path().join("node"))
    }

    fn report(&self, command: &str) -> Result<Value, String> {
        let directories = self.recording.node.disk.0.keys().filter_map(|path| path.strip_suffix("/meta.properties"));
        let (status, said) =
            self.kafsck(&format!("{command} --format json {}", Vec::from_iter(directories).join(" ")))?;
        ensure!(status < 2, "the command fails: `{command}` exits with {status}: {said}");
        serde_json::from_str(&said).map_err(|_| format!("the command prints no JSON: {said}"))
    }

    fn kafsck(&self, words: &str) -> Result<(i32, String), String> {
        let mut command = assert_cmd::Command::new(&self.binary);
        command.args(words.split(' ')).current_dir(self.scratch.path().join("node")).timeout(Duration::from_secs(60));
        let output = command.output().unwrap();
        let status = output.status.code().ok_or_else(|| format!("the command hangs or is killed: {words}"))?;
        Ok((status, String::from_utf8_lossy(if status < 2 { &output.stdout } else { &output.stderr }).into_owned()))
    }

    /// Writes the node as it was after the damage (`0`) and after each command, and what the last start serves.
    pub fn keep(&self, to: &Path) {
        if to.exists() {
            fs::remove_dir_all(to).unwrap();
        }
        self.states.iter().enumerate().for_each(|(number, state)| state.disk.write(&to.join(number.to_string())));
        let result = self.states.last().unwrap();
        let is_metadata_intact = |(directory, partition): (&String, &std::sync::Arc<node::Partition>)| {
            !directory.ends_with(METADATA_LOG)
                || partition.files.numbered(".log") == self.recording.node.partitions[directory].files.numbered(".log")
        };
        let is_certain = !result.is_uncertain() && result.partitions.iter().all(is_metadata_intact);
        let summary = json!({
            "recording": self.recording.name,
            "story": self.story,
            "result": (self.states.len() - 1).to_string(),
            "is_repaired": self.is_repaired,
            "expected": is_certain.then(|| result.as_clients_see_it()),
        });
        fs::write(to.join("trial.json"), format!("{summary:#}\n")).unwrap();
    }
}

pub fn seeded(seed: u64) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4))
}

/// Every command syncs what it writes, which would take most of the time on a real disk.
pub fn scratch_in_memory() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}
