//! What the operator has asked for and allowed.

use std::collections::BTreeMap;

use super::action::{Action, Grade, Reason};
use crate::compare::export::read::Export;
use crate::finding::Code;
use crate::format::Offset;
use crate::format::control::Outcome;
use crate::scan::given::Node;

/// How transactions ended, by producer and, if it was given, first offset.
pub type Outcomes = BTreeMap<(i64, Option<Offset>), Outcome>;

#[derive(Default)]
pub struct Consent {
    pub allow_data_loss: bool,
    pub last_copy: bool,
    pub refetch: bool,
    pub replicas: Vec<Node>,
    pub exports: Vec<Export>,
    pub outcomes: Outcomes,
    /// Empty stands for every code.
    pub only: Vec<Code>,
}

impl Consent {
    pub fn allows(&self, grade: Grade) -> bool {
        match grade {
            Grade::Lossy => self.allow_data_loss,
            Grade::Refetch => self.refetch,
            Grade::Safe => true,
        }
    }

    /// Whether `--only` lets findings of this code be fixed.
    pub fn selects(&self, code: Code) -> bool {
        self.only.is_empty() || self.only.contains(&code)
    }

    /// For choosing among several ways to repair. The gate has the last word.
    pub(super) fn permit(&self, action: Action) -> Result<Action, Reason> {
        match action.steps.iter().find(|step| !self.allows(step.grade)) {
            Some(step) => Err(step.needs_consent()),
            None => Ok(action),
        }
    }
}
