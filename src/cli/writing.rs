//! What `recover`, `repair` and `rescue` share: plan, and with `--apply` lock, journal, write and check again.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::options::{BrokerUser, Format, Kafka, Paths, Reading, Stopped, Topics, look, say};
use super::output::{Status, print_after_change};
use super::remote::Remote;
use super::{archives, progress};
use crate::apply::interrupted::{Ended, Finished};
use crate::apply::session::Session;
use crate::check::report::Report;
use crate::compare::digest::Digest;
use crate::error::{Error, Result};
use crate::facts::options::{Options, Purpose, bytes_to_read};
use crate::finding::Severity;
use crate::plan::Plan;
use crate::plan::action::Grade;
use crate::plan::assessment::first_changed_offsets;
use crate::render::plan::{self as render, Interrupted, Outcome};
use crate::render::text::inert;
use crate::scan::given::Node;
use crate::store::{STANDARD_INPUT, Store};
use crate::sys::path::Shown;
use crate::sys::{bus_error, write};
use crate::words::{self, counted};

#[derive(clap::Args)]
pub struct Writing {
    #[command(flatten)]
    paths: Paths,
    /// Make the changes. Without this, only the plan is printed
    #[arg(long)]
    apply: bool,
    /// Where to keep the undo journal [default: kafsck-N.journal in the first log directory]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Give up an interrupted run that cannot be finished, as when its journal is lost
    #[arg(long, requires = "apply")]
    abandon: bool,
    #[command(flatten)]
    stopped: Stopped,
    #[command(flatten)]
    topics: Topics,
    #[command(flatten)]
    kafka: Kafka,
    #[command(flatten)]
    broker: BrokerUser,
    /// List every change and finding
    #[arg(long)]
    all: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[arg(skip)]
    remote: Remote,
    #[arg(skip)]
    has_resumed: AtomicBool,
}

/// Where the report after a change comes from.
#[derive(Clone, Copy)]
pub enum FinalCheck {
    /// The disk is read again.
    Disk,
    /// The gate's check of the planned files, which have the same bytes.
    PlannedFiles,
}

impl Writing {
    /// Lets digests and exports be among the PATHs, or among the `sources`. They are verified before anything is locked.
    pub fn admit_remote(&mut self, store: &Store, sources: &mut Vec<PathBuf>) -> Result<&Remote> {
        archives::open(store, sources)?;
        self.paths.paths.extend(sources.extract_if(.., |path| Remote::is_file(store, path)));
        self.remote = Remote::take_from(store, &mut self.paths.paths)?;
        if self.paths.is_empty() {
            return Err(Error::new(
                "a node cannot be repaired through its digest. Run this on its machine, with its log directories and the \
                 other nodes' digests",
            ));
        }
        self.paths.refuse_archives(store)?;
        if !self.remote.is_empty() {
            let nodes = self.find(store)?;
            self.remote.leave_out(&nodes);
            self.remote.ensure_in_cluster_of(&nodes)?;
        }
        Ok(&self.remote)
    }

    /// Takes every digest out of the PATHs, those of the nodes here too.
    pub fn take_digests(&mut self, store: &Store) -> Result<Vec<Digest>> {
        let Remote { digests, exports } = Remote::take_from(store, &mut self.paths.paths)?;
        match (self.paths.is_empty(), exports.first()) {
            (true, _) => {
                Err(Error::new("digests alone change nothing. Run this on each machine, with its node's --config too"))
            }
            (_, Some(export)) => Err(Error::at(&export.node.dirs[0].path, "only `kafsck repair` takes an export")),
            _ => Ok(digests),
        }
    }

    /// Whether `run` has finished an interrupted run before it plans.
    pub fn has_resumed(&self) -> bool {
        self.has_resumed.load(Relaxed)
    }

    pub fn run(
        &self,
        reading: &Reading,
        options: Options,
        final_check: FinalCheck,
        plan: impl Fn(&Store, &[Node], &Options) -> Result<Plan>,
    ) -> Result<Status> {
        let store = reading.store();
        self.paths.refuse_archives(&store)?;
        let mut session = self.apply.then(|| self.lock(&store)).transpose()?;
        let ended = session.as_mut().map(|session| session.end_interrupted_runs(self.journal.as_deref(), self.abandon));
        let ended = ended.transpose()?.unwrap_or_default();
        let unfinished = ended.iter().rev().find_map(|end| match end {
            Ended::Finished(_) => None,
            Ended::Undone(_) => Some(Interrupted::Undone),
            Ended::Abandoned { .. } => Some(Interrupted::Abandoned),
        });
        let (resumed, earlier_losses) = report_ends(ended);
        self.has_resumed.store(resumed.is_some(), Relaxed);
        let with_note = |note: &Option<String>, error: Error| match note {
            Some(note) => Error::new(format!("{error}. {note}")),
            None => error,
        };
        let note = resumed
            .as_ref()
            .map(|run| format!("The interrupted run was finished first. To take it back: {}", run.undo_command));
        let applied =
            self.plan_and_apply(store, session.as_ref(), options, plan).map_err(|error| with_note(&note, error))?;

        let note = applied.journal.as_deref().map(|journal| summary(&applied.plan, journal)).or(note);
        note.iter().for_each(|note| bus_error::add_note(format!("kafsck: {}\n", inert(note))));
        let after = applied.journal.as_ref().map(|_| match final_check {
            FinalCheck::Disk => self.check_again(&applied),
            FinalCheck::PlannedFiles => Ok(applied.plan.foreseen.clone()),
        });
        let after = after.transpose().map_err(|error| with_note(&note, error))?;
        let Applied { plan, journal, .. } = applied;
        let outcome = Outcome {
            plan: &plan,
            resumed: resumed.as_ref().map(|run| (run.journal.as_path(), run.undo_command.as_str())),
            unfinished,
            earlier_losses: &earlier_losses,
            exports: &self.remote.export_commands(&plan.wanted),
            applied: self.apply.then_some((journal, after.as_ref().unwrap_or(&plan.before))),
        };
        print_after_change(note.as_deref(), |out| match self.format {
            Format::Text => render::text(out, &outcome, look(self.all)),
            Format::Json => render::json(out, &outcome),
        })?;
        Ok(Status::errors_if(outcome.report().has(Severity::Error)))
    }

    fn find(&self, store: &Store) -> Result<Vec<Node>> {
        self.paths.find(store)
    }

    fn lock(&self, store: &Store) -> Result<Session<'static>> {
        write::ensure_supported().map_err(Error::new)?;
        if self.paths.paths.iter().any(|path| path == Path::new(STANDARD_INPUT)) {
            return Err(Error::new(
                "--apply cannot change standard input. Give the partition directory or the log directory",
            ));
        }
        let nodes = self.find(store)?;
        let log_dirs = nodes.iter().flat_map(|node| &node.dirs).map(|dir| dir.path.as_path());
        let partition_dirs = nodes.iter().flat_map(Node::partition_dirs).map(|partition| partition.path.as_path());
        Session::lock(log_dirs, partition_dirs, self.stopped.broker_stopped)
    }

    fn plan_and_apply(
        &self,
        store: Store,
        session: Option<&Session>,
        options: Options,
        plan: impl Fn(&Store, &[Node], &Options) -> Result<Plan>,
    ) -> Result<Applied> {
        // Only what is read under the lock can be relied on.
        let (store, nodes) = match session {
            Some(session) => (store.with_locks(session.locks()), self.find(&store)?),
            None => self.paths.open(store)?,
        };
        // Standard input shows only now what it is.
        self.paths.refuse_archives(&store)?;
        let options = Options {
            topics: self.topics.resolve(&nodes)?,
            kafka: self.kafka.releases,
            purpose: Purpose::Repair,
            broker_user: self.broker.user.clone(),
            for_plan: true,
            ..options
        };
        let plan = progress::showing(
            &store,
            "Reading",
            || bytes_to_read(&store, &nodes, &options),
            || plan(&store, &nodes, &options),
        )?;
        let journal = session.map(|session| session.apply(&plan.approved, self.journal.as_deref())).transpose()?;
        Ok(Applied { store, options, plan, journal: journal.flatten() })
    }

    fn check_again(&self, Applied { store, options, plan, .. }: &Applied) -> Result<Report> {
        let options =
            Options { for_plan: false, reread: first_changed_offsets(plan.approved.overlay()), ..options.clone() };
        let nodes = self.find(store)?;
        Ok(progress::showing(
            store,
            "Checking",
            || bytes_to_read(store, &nodes, &options),
            || crate::check::check_with(store, &nodes, &self.remote.summaries(&options), &options),
        ))
    }
}

/// A plan, with its journal if it has changed any file.
struct Applied {
    store: Store,
    options: Options,
    plan: Plan,
    journal: Option<PathBuf>,
}

/// Says what the report has no place for. Gives the last run that was finished, and what the runs gave up.
fn report_ends(ended: Vec<Ended>) -> (Option<Finished>, Vec<String>) {
    let (mut finished, mut all_losses) = (None, Vec::new());
    for end in ended {
        match end {
            Ended::Finished(run) => {
                all_losses.extend(run.losses.clone());
                if let Some(earlier) = finished.replace(run) {
                    say(&format!("an interrupted run was finished. To take it back: {}", earlier.undo_command));
                }
            }
            Ended::Undone(journal) => say(&format!("the interrupted undo of {} was finished", journal.shown())),
            Ended::Abandoned { changed, stranded, losses } => {
                all_losses.extend(losses);
                let cause =
                    changed.map_or(String::new(), |path| format!(", because {} has changed since", path.shown()));
                say(&format!(
                    "the interrupted run was abandoned{cause}. What it had changed stays, and is checked now"
                ));
                for path in stranded {
                    say(&format!(
                        "{} was being renamed, and both of its names are taken now. It is left as it is",
                        path.shown()
                    ));
                }
            }
        }
    }
    all_losses.iter().for_each(|loss| say(&format!("the interrupted run's plan had this change: {loss}")));
    (finished, all_losses)
}

/// What the user must learn even if the report is lost.
fn summary(plan: &Plan, journal: &Path) -> String {
    let paths: Vec<_> = plan.approved.overlay().changes().map(|change| change.path.shown()).collect();
    let lossy = plan.approved.steps().iter().filter(|step| step.grade != Grade::Safe).count();
    let loss =
        if lossy == 0 { String::new() } else { format!(" Records were removed by {}.", counted(lossy, "change")) };
    format!("The plan was applied, and changed {}.{loss} {}", words::some_of(paths), way_back(journal))
}

fn way_back(journal: &Path) -> String {
    format!("To take it back: kafsck undo {}", words::shell_path(journal))
}
