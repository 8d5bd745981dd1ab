//! Writes or removes a file of a partition, where the rule has said how.

use std::path::Path;

use crate::finding::{Finding, SmallFile};
use crate::plan::action::{Action, Step};

pub fn write(path: &Path, file: SmallFile, bytes: &[u8]) -> Action {
    let description = match file {
        SmallFile::TopicId => "Write it again, with the topic id that the metadata log gives.",
        SmallFile::Epochs | SmallFile::TxnIndex | SmallFile::ProducerSnapshot => {
            "Write it again, from the partition's batches."
        }
    };
    let mut action = Action::of(Step::safe(path, description));
    action.write(path, bytes.to_vec());
    action
}

pub fn remove(finding: &Finding) -> Action {
    let mut action = Action::default();
    for path in [&finding.path].into_iter().chain(&finding.related) {
        action.say(Step::safe(path, "Remove it."));
        action.remove(path);
    }
    action
}
