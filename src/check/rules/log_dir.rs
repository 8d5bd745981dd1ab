//! One log directory as a whole: its lock, what else lies in it, and what could not be checked.

use std::path::PathBuf;

use crate::check::context::NodeContext;
use crate::facts::Fact;
use crate::facts::Unknown;
use crate::facts::log_dir::LogDirFacts;
use crate::finding::{Code, Consequence, Finding, Remedy};
use crate::format::names::{self, FileName, PartitionDirKind, Stage};
use crate::scan::unchecked::Reason;
use crate::state::unchecked;
use crate::store::Kind;
use crate::store::lock::LockState;
use crate::sys::path::Shown;
use crate::words;

pub fn check(context: &mut NodeContext) {
    for log_dir in &context.node.log_dirs {
        if log_dir.scan.is_live {
            let message = "A broker is running on it, so its files change while they are read.";
            context.report(Finding::new(Code::BrokerRunning, log_dir.path(), message).for_every_partition());
        }
        if let LockState::Unknown(reason) = &log_dir.scan.lock {
            let message = format!("Its lock cannot be tested, so a broker may be running on it: {reason}.");
            let finding = Finding::new(Code::NotChecked, log_dir.path(), message).for_every_partition();
            context.report(finding.remedy(Remedy::ConfirmBrokerStopped));
        }
        if log_dir.scan.dir.is_complete {
            foreign_directories(context, log_dir);
            leftovers(context, log_dir);
        }
    }
    not_checked(context);
    left_out(context);
}

fn left_out(context: &mut NodeContext) {
    let given = &context.node.given;

    for unchecked in given.unchecked() {
        let effect = context.forecast.effect_of(&unchecked.path).filter(|_| unchecked.reason == Reason::EmptyVolume);
        context.report(unchecked::finding(unchecked).next_start(effect.map(Consequence::Start)));
    }
}

fn foreign_directories(context: &mut NodeContext, log_dir: &LogDirFacts) {
    for entry in log_dir.scan.dir.others.iter().filter(|entry| entry.kind == Kind::Directory) {
        let path = log_dir.path().join(&entry.name);
        let cause = match entry.name.to_str() {
            _ if context.forecast.effect_of(&path).is_none() => continue,
            // The rule for an unfinished run explains it.
            Some(names::DO_NOT_START) => continue,
            Some("lost+found") => " The log directory is the root of a filesystem.",
            Some(".git" | ".idea" | ".vscode" | "__MACOSX") => " An editor, an archiver or git put it here.",
            _ if entry.is_link => " It is a link to a directory.",
            _ => "",
        };
        let finding = Finding::new(Code::ForeignDirectory, &path, format!("Its name is not TOPIC-PARTITION.{cause}"));
        context.report(finding.remedy(Remedy::MoveOut(path)));
    }
}

fn leftovers(context: &mut NodeContext, log_dir: &LogDirFacts) {
    let is_known = |name: &str| {
        [names::LOCK, names::UNFINISHED_REPAIR, names::REMOTE_OFFSETS].contains(&name)
            || names::is_log_dir_file(name.as_ref())
    };
    let is_left = |name: &FileName| {
        matches!(
            name,
            FileName::Discarded
                | FileName::Leftover
                | FileName::Foreign
                | FileName::Numbered { stage: Stage::Cleaned | Stage::Deleted, .. }
        )
    };
    let others = log_dir.scan.dir.others.iter();
    let files = others.filter(|entry| entry.kind != Kind::Directory && !is_known(&entry.name.to_string_lossy()));
    let mut paths: Vec<PathBuf> = files.map(|entry| log_dir.path().join(&entry.name)).collect();
    for directory in context.node.partitions_in(log_dir).iter().map(|facts| &facts.scan.partition_dir) {
        let left = directory.others.iter().filter(|(_, name)| is_left(name));
        if directory.name.kind == PartitionDirKind::Live {
            paths.extend(left.map(|(name, _)| directory.path.join(name)));
        }
    }
    if !paths.is_empty() {
        let listed = words::some_of(paths.iter().map(|path| path.strip_prefix(log_dir.path()).unwrap_or(path).shown()));
        let message = format!("These are no part of a current log: {listed}.");
        context.report(Finding::new(Code::Leftover, log_dir.path(), message).related(paths));
    }
}

fn not_checked(context: &mut NodeContext) {
    let node = context.node;
    let Some(first) = node.given.dirs.first().filter(|dir| dir.is_complete) else { return };
    let message = match node.metadata.complete_image() {
        Fact::Unknown(Unknown::NoKraftMetadata) if !node.lacks_log_dirs => return,
        _ if node.metadata_at_start.is_empty => return,
        Fact::Unknown(reason) => format!("Partitions were not checked against the KRaft metadata: {reason}."),
        _ if node.lacks_log_dirs => {
            "The broker has log directories that were not given, so missing partitions were not looked for.".to_owned()
        }
        _ => return,
    };
    let consequence = (node.lacks_metadata_log() || node.lacks_log_dirs).then_some(Consequence::LogDirsNotGiven);
    context.report(Finding::new(Code::NotChecked, &first.path, message).next_start(consequence));
}
