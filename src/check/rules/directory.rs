//! One log directory as a whole: its marker, its lock, what else lies in it, and who may write it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::assignment::missing_directories;
use super::unreadable;
use crate::check::catalogue::Code;
use crate::check::cluster::Replicas;
use crate::check::finding::{Effect, Finding, Fix};
use crate::check::forecast::load::Load;
use crate::check::subject::PartitionFacts;
use crate::check::survey::NodeFacts;
use crate::format::identity::{CleanShutdownFile, ServerConfig};
use crate::format::names::{self, CheckpointKind, FileName, PartitionDirKind, Stage};
use crate::scan::directory::LogDirScan;
use crate::scan::stored::{Owners, Stored};
use crate::store::source::Access;
use crate::store::{Entry, Kind};
use crate::words::{self, counted, shell_path};

type Loads<'a> = [&'a (PartitionFacts<'a>, Load)];

pub fn check(
    node_facts: &NodeFacts,
    loads: &[(PartitionFacts, Load)],
    earlier: &[Finding],
    findings: &mut Vec<Finding>,
) {
    for directory in node_facts.directories() {
        let loads: Vec<_> = loads.iter().filter(|(facts, _)| std::ptr::eq(facts.directory, directory)).collect();
        findings.extend(marker(directory, &loads));
        findings.extend(marker_after_loss(node_facts, directory, &loads, earlier.iter().chain(&*findings)));
        findings.extend(unfinished_repair(directory));
        if directory.is_live {
            findings.push(Finding::new(
                Code::BrokerRunning,
                &directory.dir.path,
                "A broker is running on it, so this view is moving.",
            ));
        }
        if directory.dir.is_complete {
            if !is_for_metadata_only(node_facts, directory) {
                findings.extend(foreign_directories(directory));
            }
            findings.extend(leftovers(directory, &loads));
            findings.extend(unwritable(directory, &loads));
        }
    }
    findings.extend(not_checked(node_facts));
}

fn marker(directory: &LogDirScan, loads: &Loads) -> Option<Finding> {
    let path = directory.dir.path.join(names::CLEAN_SHUTDOWN_FILE);
    let contradicting: Vec<_> = loads.iter().filter(|(facts, _)| facts.contradicts_clean_shutdown()).collect();
    Some(match &directory.clean_shutdown_file {
        _ if !contradicting.is_empty() => {
            let message = format!(
                "It claims a clean stop, but the active indexes of {} are padded, as only a crash leaves them.",
                counted(contradicting.len(), "partition")
            );
            let discarded: u64 = contradicting.iter().map(|(_, load)| load.discarded_records).sum();
            let next_start = format!(
                "nothing is recovered, segments look ancient, and retention deletes {} at once.",
                counted(discarded, "record")
            );
            Finding::new(Code::CleanMarkerFalse, path, message).next_start(next_start).fix(Fix::Remove)
        }
        Stored::Unreadable(failure) => unreadable(&path, failure),
        Stored::Read(CleanShutdownFile::Garbled) => {
            Finding::new(Code::CleanMarkerGarbled, path, "It is neither empty nor JSON.")
                .next_start("taken as a clean stop.")
                .fix(Fix::Write(Vec::new()))
        }
        Stored::Absent
            if directory.dir.is_complete
                && !directory.is_live
                && loads.iter().any(|(facts, _)| facts.name().is_checkpointed()) =>
        {
            let bytes = words::size(loads.iter().map(|(_, load)| load.recovery_bytes).sum());
            Finding::new(Code::UncleanStop, &directory.dir.path, "The broker did not stop cleanly.")
                .next_start(format!("its recovery reads {bytes}."))
        }
        _ => return None,
    })
}

fn marker_after_loss<'a>(
    node_facts: &NodeFacts,
    directory: &LogDirScan,
    loads: &Loads,
    findings: impl Iterator<Item = &'a Finding>,
) -> Option<Finding> {
    let is_loss = |finding: &&Finding| match finding.code {
        Code::BatchUnreadable | Code::TailLost | Code::OffsetsMissing | Code::TopicIdWrong => true,
        // A fixture that lost its metadata too is no replica of anything.
        Code::PartitionMissing | Code::SpoiledByGit => node_facts.cluster.image().is_some(),
        _ => false,
    };
    let lossy: HashSet<_> =
        findings.filter(is_loss).map(|finding| finding.partition_dir.as_ref().unwrap_or(&finding.path)).collect();
    let damaged = loads.iter().filter(|(facts, load)| {
        (load.discarded_records > 0 || lossy.contains(&facts.scan.partition_dir.path)) && facts.name().is_checkpointed()
    });
    let checkpoints = CheckpointKind::ALL.into_iter().filter_map(|kind| directory.checkpoint(kind).get());
    let gone = checkpoints.flat_map(|file| file.entries.keys()).filter(|name| {
        !lossy.is_empty()
            && (lossy.contains(&directory.dir.path) || lossy.contains(&directory.dir.path.join(name.to_string())))
    });
    let names = damaged.map(|(facts, _)| &facts.name().partition).chain(gone);
    let (name, replicas) = names
        .map(|name| (name, node_facts.cluster.replicas(name)))
        .find(|(_, replicas)| *replicas != Replicas::Sole)?;
    let message = format!(
        "{name} has lost or will lose records, but this marker says that the broker has them all. {}",
        replicas.sentence()
    );
    let finding =
        Finding::new(Code::CleanMarkerAfterLoss, directory.dir.path.join(names::CLEAN_SHUTDOWN_FILE), message);
    let finding = finding
        .next_start("this replica can be elected, and its peers then cut their logs to match.")
        .fix(Fix::Write(Vec::new()));
    matches!(directory.clean_shutdown_file, Stored::Read(CleanShutdownFile::BrokerEpoch(_))).then_some(finding)
}

fn unfinished_repair(directory: &LogDirScan) -> Option<Finding> {
    let undo = match directory.unfinished_repair.get().filter(|journal| !journal.is_empty()) {
        Some(journal) => format!("`kafsck undo {}`", shell_path(journal.as_ref())),
        None => "undo its journal, by default the newest kafsck-N.journal".to_owned(),
    };
    let finding = Finding::new(
        Code::RepairUnfinished,
        directory.dir.path.join(names::UNFINISHED_REPAIR),
        "A change by kafsck was interrupted here.",
    );
    let finding = finding.remedy(format!("Run the same command again to finish it, or {undo}"));
    (!directory.unfinished_repair.is_absent()).then(|| finding.effect(Effect::Unknown))
}

/// The loader passes over a `metadata.log.dir` that is not among `log.dirs`. It leaves checkpoints
/// in every other directory at its first start.
fn is_for_metadata_only(node_facts: &NodeFacts, directory: &LogDirScan) -> bool {
    let dir = &directory.dir;
    let is_listed =
        |(_, config): &(_, ServerConfig)| config.log_dirs.iter().any(|listed| dir.path == Path::new(listed));
    let has_started = || node_facts.metadata_log().is_some_and(|log| !log.quorum_state.is_absent());
    dir.metadata_log().is_some()
        && dir.partition_dirs.len() == 1
        && CheckpointKind::ALL.iter().all(|kind| directory.checkpoint(*kind).is_absent())
        && !node_facts.node.config.as_ref().is_some_and(is_listed)
        && has_started()
}

fn is_foreign_directory(entry: &Entry) -> bool {
    entry.kind == Kind::Directory && entry.name != names::REMOTE_INDEX_CACHE
}

fn foreign_directories(directory: &LogDirScan) -> impl Iterator<Item = Finding> {
    let partition_dirs = directory.dir.others.iter().filter(|entry| is_foreign_directory(entry));
    partition_dirs.map(|entry| {
        let path = directory.dir.path.join(&entry.name);
        let cause = match entry.name.to_str() {
            Some("lost+found") => " The log directory is the root of a filesystem.",
            Some(".git" | ".idea" | ".vscode" | "__MACOSX") => " An editor, an archiver or git put it here.",
            _ if entry.is_link => " It is a link to a directory.",
            _ => "",
        };
        let remedy = format!("Move it out of the log directory: {}", words::move_away(&path));
        Finding::new(Code::ForeignDirectory, path, format!("Its name is not TOPIC-PARTITION.{cause}"))
            .effect(Effect::Exits)
            .remedy(remedy)
    })
}

fn leftovers(directory: &LogDirScan, loads: &Loads) -> Option<Finding> {
    let is_known = |name: &str| {
        [
            names::META_PROPERTIES,
            names::LOCK,
            names::CLEAN_SHUTDOWN_FILE,
            names::BOOTSTRAP,
            names::UNFINISHED_REPAIR,
            "_rlmm_committed_offsets",
        ]
        .contains(&name)
            || CheckpointKind::of(name).is_some()
    };
    let files = directory
        .dir
        .others
        .iter()
        .filter(|entry| entry.kind != Kind::Directory && !is_known(&entry.name.to_string_lossy()));
    let mut paths: Vec<PathBuf> = files.map(|entry| directory.dir.path.join(&entry.name)).collect();
    for partition_dir in loads.iter().map(|(facts, _)| &facts.scan.partition_dir) {
        let is_left = |name: &FileName| {
            matches!(
                name,
                FileName::Leftover
                    | FileName::Foreign
                    | FileName::Numbered { stage: Stage::Cleaned | Stage::Deleted, .. }
            )
        };
        match partition_dir.name.kind {
            PartitionDirKind::Live => paths.extend(
                partition_dir
                    .others
                    .iter()
                    .filter(|(_, name)| is_left(name))
                    .map(|(name, _)| partition_dir.path.join(name)),
            ),
            _ => paths.push(partition_dir.path.clone()),
        }
    }
    let listed =
        words::some_of(paths.iter().map(|path| path.strip_prefix(&directory.dir.path).unwrap_or(path).display()));
    (!paths.is_empty()).then(|| {
        Finding::new(Code::Leftover, &directory.dir.path, format!("The broker passes over: {listed}.")).related(paths)
    })
}

/// The broker is taken to run as the directory's owner, in the directory's group.
fn unwritable(directory: &LogDirScan, loads: &Loads) -> Option<Finding> {
    let own = directory.access.filter(|own| own.uid != 0)?;
    if own.mode & 0o200 == 0 {
        return Some(
            Finding::new(
                Code::NotChecked,
                &directory.dir.path,
                "It is read-only, as a copy may be, so owners and modes were not judged.",
            )
            .remedy("Nothing is needed"),
        );
    }
    let rights = |file: &Access| {
        file.mode
            >> if file.uid == own.uid {
                6
            } else if file.gid == own.gid {
                3
            } else {
                0
            }
    };
    let mut owners = Owners::default();
    loads.iter().for_each(|(facts, _)| owners.absorb(facts.scan.owners.clone()));
    // Checkpoints are replaced by renaming, so reading them is enough.
    let checkpoints = directory.owners.0.iter().filter(|(access, _)| rights(access) & 0o4 == 0);
    let denied: Vec<_> = owners.0.iter().filter(|(access, _)| rights(access) & 0o6 != 0o6).chain(checkpoints).collect();
    let (access, (path, _)) = denied.first()?;
    let count: u64 = denied.iter().map(|(_, (_, count))| count).sum();
    let message = format!(
        "It has owner {}:{} and mode {:04o}, so the directory's owner, {}, cannot write it. That holds for {}.",
        access.uid,
        access.gid,
        access.mode,
        own.uid,
        counted(count, "file")
    );
    let dir = shell_path(&directory.dir.path);
    let remedy = format!(
        "`chown -R {}:{} {dir}`, then `find {dir} ! -name '*.checkpoint' -exec chmod u+rw {{}} +`",
        own.uid, own.gid
    );
    let finding = Finding::new(Code::FileNotWritable, path, message).effect(Effect::Unknown).remedy(remedy);
    Some(
        finding
            .next_start("if the broker runs as that owner, the log directory goes offline once it opens such a file."),
    )
}

fn not_checked(node_facts: &NodeFacts) -> Option<Finding> {
    let first = node_facts.node.dirs.first().filter(|dir| dir.is_complete)?;
    let is_kraft = first.meta().is_some_and(|meta| meta.version == 1);
    let message = match &node_facts.cluster.replay {
        None if is_kraft => {
            "The node's metadata log was not given, so the directories were not held against the cluster's topics."
        }
        Some(replay) if !replay.is_complete => {
            "The metadata could not be replayed to its end, so the directories were not held against the cluster's topics."
        }
        Some(_) if missing_directories(node_facts) => {
            "The broker has log directories that were not given, so missing partitions were not looked for."
        }
        _ => return None,
    };
    let finding = Finding::new(Code::NotChecked, &first.path, message);
    // A node that has never run has no metadata log yet.
    let lacks_metadata = node_facts.cluster.replay.is_none() && node_facts.node.partition_dirs().next().is_some();
    Some(if lacks_metadata || missing_directories(node_facts) { finding.effect(Effect::Unknown) } else { finding })
}
