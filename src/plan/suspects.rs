//! The short runs of batches that may be another partition's. No other replica gets those batches, or is truncated
//! because of them.
//!
//! Those that were found before a plan changed anything stay suspects, since its fixes rewrite the files that
//! contradict them.

use std::collections::HashMap;
use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use super::action::Reason;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::cluster::origin::{FirstBatch, ShortRun, Standing};
use crate::facts::partition::PartitionFacts;
use crate::format::OffsetRange;
use crate::format::batch::Header;
use crate::scan::log::Log;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::sys::path::Shown;
use crate::words;

/// By partition directory. That of a digest lies below the digest's own path.
#[derive(Default)]
pub struct Suspects(HashMap<PathBuf, Vec<Suspect>>);

pub struct Suspect {
    pub offsets: OffsetRange,
    /// Why it is no source.
    pub reason: Reason,
    first: FirstBatch,
}

impl Suspects {
    pub fn of(nodes: &[NodeSummary]) -> Self {
        let mut suspects = Self::default();
        for (node, replica) in nodes.iter().flat_map(|node| node.replicas.iter().map(move |replica| (node, replica))) {
            for run in &replica.summary.origins.short_runs {
                if let Standing::Suspect(sign) | Standing::Foreign(sign) = &run.standing {
                    let path = node.path_of(replica);
                    suspects.0.entry(path.clone()).or_default().push(Suspect::new(&path, run, sign));
                }
            }
        }
        suspects
    }

    pub fn at(&self, partition_dir: &Path) -> &[Suspect] {
        self.0.get(partition_dir).map_or(&[], Vec::as_slice)
    }

    /// Those that the plan has not replaced.
    pub fn still_in(&self, facts: &PartitionFacts) -> impl Iterator<Item = &Suspect> {
        let first_batches =
            || facts.scan.segments.iter().filter_map(|it| it.summary.first.as_ref()).map(FirstBatch::of);
        self.at(facts.path()).iter().filter(move |suspect| first_batches().any(|first| first == suspect.first))
    }
}

impl Suspect {
    fn new(partition_dir: &Path, run: &ShortRun, sign: &str) -> Self {
        let reason = format!(
            "{} may have another partition's batches at {}: {sign}. Read them with `kafsck dump --records`. If they are \
             this partition's, repair each node alone, with --from-replica for one that lacks them.",
            partition_dir.shown(),
            words::offsets(&run.offsets())
        );
        Self { offsets: run.offsets(), reason, first: run.first }
    }
}

/// The first wanted one of the valid batches that have any of `offsets`.
pub fn find_batch(
    store: &Store,
    facts: &PartitionFacts,
    offsets: &OffsetRange,
    mut is_wanted: impl FnMut(&Header) -> bool,
) -> Option<Header> {
    let mut found = None;
    let walked = Log::open(store, &facts.scan.partition_dir).walk(offsets.start, |_, _, item| match item {
        Item::Batch(batch) if batch.header.base_offset >= offsets.end => Break(()),
        Item::Batch(batch) if batch.header.last_offset >= offsets.start && is_wanted(&batch.header) => {
            found = Some(batch.header);
            Break(())
        }
        _ => Continue(()),
    });
    walked.ok().and(found)
}
