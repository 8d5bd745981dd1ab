//! The names that remain in a scrubbed output. Whatever writes text of the source there notes it here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

/// Of each kind.
const MOST_LISTED: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameKind {
    Topic,
    Group,
    TransactionalId,
    Listener,
    /// Of a config, a quota or a feature.
    Setting,
    /// The path of a log directory within the output.
    Directory,
}

#[derive(Default)]
pub struct Names(Mutex<BTreeMap<NameKind, Listed>>);

#[derive(Clone, Default)]
pub struct Listed {
    /// The first in alphabetical order, if there are too many.
    pub names: BTreeSet<String>,
    pub has_more: bool,
}

impl NameKind {
    pub const ALL: [Self; 6] =
        [Self::Topic, Self::Group, Self::TransactionalId, Self::Listener, Self::Setting, Self::Directory];
}

impl Names {
    pub fn note(&self, kind: NameKind, name: &str) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let listed = all.entry(kind).or_default();
        if !name.is_empty() && !listed.names.contains(name) {
            listed.names.insert(name.to_owned());
            listed.has_more |= listed.names.len() > MOST_LISTED && listed.names.pop_last().is_some();
        }
    }

    pub fn of(&self, kind: NameKind) -> Listed {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&kind).cloned().unwrap_or_default()
    }
}
