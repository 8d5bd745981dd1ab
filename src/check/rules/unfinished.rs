//! A `repair`, `recover` or `undo` that was interrupted.

use crate::check::context::NodeContext;
use crate::finding::{Code, Finding, Remedy};
use crate::format::names::UNFINISHED_REPAIR;

pub fn check(context: &mut NodeContext) {
    for log_dir in context.node.log_dirs.iter().filter(|log_dir| !log_dir.scan.unfinished_repair.is_absent()) {
        let journal = log_dir.scan.unfinished_repair.get().filter(|journal| !journal.is_empty()).map(Into::into);
        let (path, message) = (log_dir.path().join(UNFINISHED_REPAIR), "A change by kafsck was interrupted here.");
        let finding = Finding::new(Code::RepairUnfinished, path, message).for_every_partition();
        context.report(finding.remedy(Remedy::FinishOrUndo(journal)));
    }
}
