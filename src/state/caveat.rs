//! The findings that limit an answer about the cluster's state.

use std::fmt::Display;
use std::path::Path;

use crate::finding::{Code, Finding, Severity};

/// A log that is damaged throughout must not fill the memory, or the screen.
const MOST_KEPT: usize = 20;

/// The first few of each severity. An error means that records are lost or unread, a warning that the
/// answer may be incomplete, and a note that it is not affected.
#[derive(Clone, Debug, Default)]
pub struct Caveats {
    kept: Vec<Finding>,
    counts: [usize; 3],
}

/// A finding of a command that only reads. Its severity depends on what was asked, and not on its code.
/// `sentence` comes without a full stop.
pub fn finding(severity: Severity, code: Code, path: &Path, sentence: impl Display) -> Finding {
    Finding { severity, ..Finding::new(code, path, format!("{sentence}.")) }
}

impl Caveats {
    pub fn add(&mut self, severity: Severity, code: Code, path: &Path, sentence: impl Display) {
        self.push(finding(severity, code, path, sentence));
    }

    pub fn push(&mut self, mut finding: Finding) {
        let count = &mut self.counts[finding.severity as usize];
        *count += 1;
        if *count == MOST_KEPT {
            finding.message.push_str(" Any more of this kind are left out.");
        }
        if *count <= MOST_KEPT {
            self.kept.push(finding);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.kept.iter()
    }

    pub fn has(&self, severity: Severity) -> bool {
        self.counts[severity as usize] > 0
    }

    pub fn is_complete(&self) -> bool {
        !self.has(Severity::Warning) && !self.has(Severity::Error)
    }
}
