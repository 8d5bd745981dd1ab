//! A `repair`, `recover` or `undo` that was interrupted.

use std::path::Path;

use crate::check::context::NodeContext;
use crate::finding::{Code, Finding, Remedy};
use crate::format::names::{DO_NOT_START, UNFINISHED_REPAIR};

pub fn check(context: &mut NodeContext) {
    let node = context.node;
    // The volume may have been moved or copied, with the journal on it.
    let in_log_dir = |journal: &Path| {
        let name = journal.file_name()?;
        let dir = node.given.dirs.iter().find(|dir| dir.others.iter().any(|entry| entry.name == name))?;
        Some(dir.path.join(name))
    };
    for log_dir in node
        .log_dirs
        .iter()
        .filter(|log_dir| log_dir.scan.dir.has(UNFINISHED_REPAIR) || log_dir.scan.dir.has(DO_NOT_START))
    {
        let remedy = match log_dir.scan.unfinished_repair.get().and_then(Option::as_ref) {
            Some(journal) => match in_log_dir(&journal.path)
                .filter(|_| journal.is_in_log_dir)
                .or(journal.exists.then(|| journal.path.clone()))
            {
                Some(path) => Remedy::FinishOrUndo(path),
                None => Remedy::GiveJournalOrAbandon(Some(journal.path.clone())),
            },
            None => Remedy::GiveJournalOrAbandon(None),
        };
        let path = log_dir.path().join(UNFINISHED_REPAIR);
        let message = match log_dir.scan.dir.has(DO_NOT_START) {
            true => format!(
                "A change by kafsck was interrupted here. Until it is ended, {DO_NOT_START} keeps the broker from starting."
            ),
            false => "A change by kafsck was interrupted here.".to_owned(),
        };
        context.report(Finding::new(Code::RepairUnfinished, path, message).for_every_partition().remedy(remedy));
    }
}
