//! A node with its forecast: as it is, or as a plan would leave it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::check::report::Report;
use crate::facts::node::NodeFacts;
use crate::forecast::Forecast;
use crate::format::Offset;
use crate::format::names::FileName;
use crate::store::overlay::Overlay;

pub struct Assessment {
    pub facts: NodeFacts,
    pub forecast: Arc<Forecast>,
    pub report: Report,
}

impl Assessment {
    /// Whether a file or directory is this node's.
    pub fn has(&self, path: &Path) -> bool {
        self.facts.given.dirs.iter().any(|dir| path.starts_with(&dir.path))
    }

    /// Whether the broker, or one of its log directories, would not come up.
    pub fn is_blocked(&self) -> bool {
        self.forecast.effects().any(|(_, effect)| effect.is_known())
    }

    pub(super) fn of(facts: NodeFacts) -> Self {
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
