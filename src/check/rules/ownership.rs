//! Whether the broker may write its files. It is taken to run as the log directory's owner.

use crate::check::context::NodeContext;
use crate::finding::{Code, Consequence, Finding, Fix, Remedy};
use crate::words::counted;

pub fn check(context: &mut NodeContext) {
    for log_dir in context.node.log_dirs.iter().filter(|log_dir| log_dir.scan.dir.is_complete) {
        if log_dir.is_read_only() {
            let message = "It is read-only, as a copy may be, so owners and modes were not checked.";
            context.report(Finding::new(Code::NotChecked, log_dir.path(), message).remedy(Remedy::Nothing));
        }
        let Some((unwritable, own)) = log_dir.unwritable.as_ref().zip(log_dir.scan.access) else { continue };
        let (access, files) = (unwritable.access, counted(unwritable.count, "file"));
        let message = format!(
            "It has owner {}:{} and mode {:04o}, so the log directory's owner, {}, cannot write it. That is true of {files}.",
            access.uid, access.gid, access.mode, own.uid,
        );
        let remedy = Remedy::ChangeOwner { log_dir: log_dir.path().to_owned(), uid: own.uid, gid: own.gid };
        let fix = Fix::CorrectOwners { log_dir: log_dir.path().to_owned() };
        let finding = Finding::new(Code::FileNotWritable, &unwritable.first, message);
        context.report(finding.next_start(Consequence::OfflineIfRunAsOwner).remedy(remedy).fix(fix));
    }
}
