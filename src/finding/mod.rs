//! The one diagnostic type. A finding has a sentence, and values for its consequence and its remedy,
//! which `render/` puts into words.

pub mod catalogue;
mod consequence;
mod fix;
mod harm;
pub mod known_errors;
mod remedy;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use catalogue::{Code, Severity};
pub use consequence::{Consequence, Effect, Symptom};
pub use fix::{Fix, SmallFile};
pub use harm::Harm;
pub use remedy::Remedy;

use crate::format::{OffsetRange, Position};
use crate::scan::stored::Unreadable;
use crate::store::archive::file::ArchiveFile;

/// Something wrong or worth knowing about a file or a directory.
#[derive(Clone, Debug)]
pub struct Finding {
    pub(crate) code: Code,
    pub(crate) severity: Severity,
    pub(crate) path: PathBuf,
    pub(crate) related: Vec<PathBuf>,
    /// Empty where only a position is known.
    pub(crate) bytes: Option<Range<Position>>,
    pub(crate) offsets: Option<OffsetRange>,
    pub(crate) message: String,
    pub(crate) consequence: Option<Consequence>,
    pub(crate) remedy: Remedy,
    /// `None` where a person must decide.
    pub(crate) fix: Option<Fix>,
    /// The partition directory that it is about.
    pub(crate) partition_dir: Option<PathBuf>,
    /// It is about a log directory, and is reported also where only a partition in it was given.
    pub(crate) qualifies_every_partition: bool,
    /// It is about the machine or the settings, and the files are intact.
    pub(crate) is_about_host: bool,
    /// The node's log directories, which a suggested command names.
    pub(crate) log_dirs: Option<Arc<[PathBuf]>>,
    /// The archives that were read. A suggested command cannot change what is in them.
    pub(crate) archives: Option<Arc<[ArchiveFile]>>,
}

impl Finding {
    /// The stable code, such as `batch-unreadable`. `kafsck explain` describes each.
    pub fn code(&self) -> &'static str {
        self.code.entry().code
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// The file or directory, starting with the path that was checked.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The facts, for a person. The wording may change between releases.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn new(code: Code, path: impl Into<PathBuf>, message: impl Into<String>) -> Self {
        Self {
            code,
            severity: code.entry().severity,
            path: path.into(),
            related: Vec::new(),
            bytes: None,
            offsets: None,
            message: message.into(),
            consequence: None,
            remedy: Remedy::Usual,
            fix: None,
            partition_dir: None,
            qualifies_every_partition: false,
            is_about_host: false,
            log_dirs: None,
            archives: None,
        }
    }

    pub(crate) fn unreadable(path: impl Into<PathBuf>, failure: &Unreadable) -> Self {
        let code = if failure.is_too_large { Code::LimitExceeded } else { Code::FileUnreadable };
        Self::new(code, path, format!("It was not read: {}.", failure.reason))
    }

    /// Its partition directory, or else its own file.
    pub(crate) fn owner(&self) -> &Path {
        self.partition_dir.as_deref().unwrap_or(&self.path)
    }

    /// An error or a warning.
    pub(crate) fn is_alarm(&self) -> bool {
        self.severity != Severity::Note
    }

    pub(crate) fn position(&self) -> Option<Position> {
        self.bytes.as_ref().map(|bytes| bytes.start)
    }

    /// What it does to the start as a whole.
    pub(crate) fn effect(&self) -> Option<Effect> {
        self.consequence.as_ref()?.effect()
    }

    /// The lasting harm that the start does about it. A note does none.
    pub(crate) fn harm(&self) -> Option<Harm> {
        Harm::of(self.consequence.as_ref().filter(|_| self.is_alarm())?)
    }

    pub(crate) fn severity_of(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// For metadata that the other voters may correct.
    pub(crate) fn depending_on_voters(self) -> Self {
        self.severity_of(Severity::Warning).next_start(Consequence::DependsOnVoters).remedy(Remedy::GiveVoters)
    }

    /// For metadata that the node replaces with the quorum's.
    pub(crate) fn fetched_again(self) -> Self {
        self.severity_of(Severity::Note).next_start(Consequence::MetadataFetchedAgain).remedy(Remedy::Nothing)
    }

    pub(crate) fn related(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.related.extend(paths);
        self
    }

    pub(crate) fn at(self, position: impl Into<Option<Position>>) -> Self {
        Self { bytes: position.into().map(|position| position..position), ..self }
    }

    pub(crate) fn offsets(self, offsets: impl Into<Option<OffsetRange>>) -> Self {
        Self { offsets: offsets.into(), ..self }
    }

    pub(crate) fn next_start(self, consequence: impl Into<Option<Consequence>>) -> Self {
        Self { consequence: consequence.into(), ..self }
    }

    pub(crate) fn remedy(self, remedy: Remedy) -> Self {
        Self { remedy, ..self }
    }

    pub(crate) fn fix(self, fix: impl Into<Option<Fix>>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    pub(crate) fn for_every_partition(self) -> Self {
        Self { qualifies_every_partition: true, ..self }
    }

    pub(crate) fn in_partition(self, partition_dir: &Path) -> Self {
        Self { partition_dir: Some(partition_dir.to_owned()), ..self }
    }
}
