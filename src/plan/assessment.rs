//! A node with its forecast: as it is, or as a plan would leave it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::check::report::Report;
use crate::facts::node::NodeFacts;
use crate::facts::options::Options;
use crate::forecast::Forecast;
use crate::format::Offset;
use crate::format::names::FileName;
use crate::scan::given::Node;
use crate::store::Store;
use crate::store::overlay::Overlay;

pub struct Assessment {
    pub facts: NodeFacts,
    pub forecast: Arc<Forecast>,
    pub report: Report,
}

impl Assessment {
    pub fn read(store: &Store, node: &Node, options: &Options) -> Self {
        Self::of(NodeFacts::read(store, node, options))
    }

    /// The same node in `store`, whose overlay has changed only these partition directories since.
    pub fn read_again(&self, store: &Store, options: &Options, changed: &HashSet<PathBuf>) -> Self {
        let options = Options { reread: first_changed_offsets(store.planned()), ..options.clone() };
        Self::of(self.facts.read_again(store, &options, |partition_dir| changed.contains(partition_dir)))
    }

    fn of(facts: NodeFacts) -> Self {
        let forecast = Arc::new(Forecast::of(&facts));
        Self { report: crate::check::report_with(&facts, forecast.clone()), facts, forecast }
    }
}

/// For each partition directory, the base offset of its first segment or snapshot that changes.
pub fn first_changed_offsets(overlay: &Overlay) -> HashMap<PathBuf, Offset> {
    let numbered = |path: &Path| match FileName::parse(path.file_name()?.to_str()?) {
        FileName::Numbered { offset, .. } => Some((path.parent()?.to_owned(), offset)),
        _ => None,
    };
    overlay.changes().rev().map(|change| change.path).filter_map(numbered).collect()
}
