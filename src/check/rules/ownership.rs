//! Whether the broker's user may use its files, and whether they are mounted for writing.

use crate::check::context::NodeContext;
use crate::facts::log_dir::LogDirFacts;
use crate::facts::permissions::{Files, Permissions, UserSource};
use crate::finding::{Code, Consequence, Finding, Fix, Remedy, Severity};
use crate::sys::permission::READ;
use crate::words::counted;

pub fn check(context: &mut NodeContext) {
    for log_dir in &context.node.log_dirs {
        let Some(permissions) = &log_dir.permissions else { continue };
        let note = |code, message: &str| {
            Finding::new(code, log_dir.path(), message).severity_of(Severity::Note).remedy(Remedy::Nothing)
        };
        if log_dir.mount.is_some_and(|mount| mount.is_read_only) {
            let message = "It is on a read-only mount. Whether the broker's own mount is writable was not checked.";
            context.report(note(Code::NotChecked, message));
        }
        if permissions.is_read_only_copy {
            context.report(note(
                Code::NotChecked,
                "It is read-only, as a copy may be, so owners and modes were not checked.",
            ));
        }
        if let Some(caller) = permissions.denied_caller {
            let message = format!(
                "User {caller}, who runs kafsck, cannot write it. The broker was assumed to run as its owner, user {}. If \
                 it does not, add --broker-user.",
                permissions.user.uid
            );
            context.report(note(Code::FileNotWritable, &message));
        }
        if let Some(files) = &permissions.denied {
            let finding = denied(context, log_dir, permissions, files);
            context.report(finding);
        }
        if let Some(files) = &permissions.unknown {
            let message = describe(permissions, files, "needs a group or an ACL that kafsck does not know of to");
            let severity = if permissions.are_the_brokers { Severity::Warning } else { Severity::Note };
            let finding = Finding::new(Code::FileNotWritable, &files.first.path, message);
            context.report(finding.severity_of(severity).remedy(Remedy::GiveBrokerUser));
        }
    }
}

fn denied(context: &NodeContext, log_dir: &LogDirFacts, permissions: &Permissions, files: &Files) -> Finding {
    let (path, message) = (&files.first.path, describe(permissions, files, "cannot"));
    if !permissions.are_the_brokers {
        let message =
            format!("{message} In a copy this does not matter. For the broker's own disk, add --broker-user.");
        return Finding::new(Code::FileNotWritable, path, message)
            .severity_of(Severity::Note)
            .remedy(Remedy::GiveBrokerUser);
    }
    let consequence = match context.forecast.effect_of(path) {
        Some(effect) if effect.is_known() => Consequence::Start(effect),
        _ => Consequence::OfflineIfRunAsOwner,
    };
    // A journal can name only what is in a log directory, so `repair` does not change the directory itself.
    let is_repairable = path != log_dir.path();
    let (log_dir, user) = (log_dir.path().to_owned(), &permissions.user);
    let remedy = Remedy::ChangeOwner {
        log_dir: log_dir.clone(),
        uid: user.uid,
        is_named: permissions.source != UserSource::Owner,
    };
    let finding = Finding::new(Code::FileNotWritable, path, message).next_start(consequence);
    finding.remedy(remedy).fix(is_repairable.then_some(Fix::CorrectOwners { log_dir }))
}

fn describe(permissions: &Permissions, files: &Files, cannot: &str) -> String {
    let (access, uid) = (files.access, permissions.user.uid);
    let user = match permissions.source {
        UserSource::Option => format!("The broker's user, {uid},"),
        UserSource::Caller => format!("User {uid}, who runs the gate and is assumed to run the broker,"),
        UserSource::Owner => format!("User {uid}, who owns the log directory and is assumed to run the broker,"),
    };
    let verb = if files.first.rights == READ { "read" } else { "write" };
    let others = match files.count - 1 {
        0 => String::new(),
        others => format!(" The same goes for {}.", counted(others, "other file")),
    };
    format!(
        "It has owner {}:{} and mode {:04o}. {user} {cannot} {verb} it.{others}",
        access.uid, access.gid, access.mode
    )
}
