//! What `recover` and `repair` share: plan, and with `--apply` lock, journal, write and check again.

use std::path::PathBuf;

use super::options::{Format, Paths, Reading, Topics, look};
use super::{Status, print, progress};
use crate::apply::Session;
use crate::check::catalogue::Severity;
use crate::check::survey::{Options, bytes_to_read};
use crate::error::Result;
use crate::plan::Plan;
use crate::render::plan::{self as render, Outcome};
use crate::scan::given::Node;
use crate::state::nodes;
use crate::store::Store;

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
    #[command(flatten)]
    topics: Topics,
    /// List every change and finding
    #[arg(long)]
    all: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

impl Writing {
    pub fn run(
        &self,
        reading: &Reading,
        options: Options,
        plan: impl Fn(&Store, &[Node], &Options) -> Result<Plan>,
    ) -> Result<Status> {
        let store = reading.store();
        let find = |store: &Store| nodes::find(store, &self.paths.paths, self.paths.config.as_deref());
        let session = self
            .apply
            .then(|| Session::lock(find(&store)?.into_iter().flat_map(|node| node.dirs).map(|dir| dir.path)))
            .transpose()?;
        let resumed = session.as_ref().map(|session| session.resume(self.journal.as_deref())).transpose()?.flatten();
        // Only what is read under the lock can be relied on.
        let (store, nodes) = match &session {
            Some(session) => (store.with_locks(session.locks()), find(&store)?),
            None => self.paths.open(store)?,
        };
        let options = Options { topics: self.topics.resolve(&nodes)?, for_plan: true, ..options };
        let plan = progress::showing(
            &store,
            "Reading",
            || bytes_to_read(&store, &nodes, &options),
            || plan(&store, &nodes, &options),
        )?;

        let journal =
            session.as_ref().map(|session| session.apply(&plan.overlay, self.journal.as_deref())).transpose()?;
        let again = Options { for_plan: false, reread: plan.first_changed_offsets(), ..options };
        let recheck = |_: &PathBuf| {
            let nodes = find(&store)?;
            Ok(progress::showing(
                &store,
                "Checking",
                || bytes_to_read(&store, &nodes, &again),
                || crate::check::check(&store, &nodes, &again),
            ))
        };
        let after = journal.as_ref().and_then(Option::as_ref).map(recheck).transpose()?;
        let outcome = Outcome {
            plan: &plan,
            resumed: resumed.as_deref(),
            applied: journal.map(|journal| (journal, after.as_ref().unwrap_or(&plan.before))),
        };
        print(|out| match self.format {
            Format::Text => render::text(out, &outcome, look(self.all)),
            Format::Json => render::json(out, &outcome),
        })?;
        Ok(Status::errors_if(outcome.report().has(Severity::Error)))
    }
}
