//! Rebuilds an offset checkpoint: every entry that still parses is kept, and the logs give the rest.

use super::donor::Donor;
use super::draft::{Edits, Reason};
use super::{Action, Lost};
use crate::check::cluster::Copies;
use crate::check::subject::Subject;
use crate::disk::Disk;
use crate::disk::nodes::Node;
use crate::format::Offset;
use crate::format::checkpoint::encode_offsets;
use crate::format::names::CheckpointKind;
use crate::scan::directory::Directory;
use crate::words::{self, counted};

/// `subjects` are all of the directory's partitions.
pub fn rebuild(
    disk: &Disk,
    replicas: &[Node],
    directory: &Directory,
    subjects: &[Subject],
    kind: CheckpointKind,
) -> Result<Edits, Reason> {
    let path = directory.dir.path.join(kind.file_name());
    let mut entries = directory.checkpoint(kind).get().map(|file| file.entries.clone()).unwrap_or_default();
    let is_topic = |topic: &str| topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    entries.retain(|name, offset| *offset >= 0 && is_topic(&name.topic));
    let (mut derived, mut hidden, mut doubted) = (0, Vec::new(), Vec::new());
    for subject in subjects.iter().filter(|subject| subject.name().is_checkpointed()) {
        let name = &subject.name().partition;
        let kept = entries.get(name).copied();
        let offset = match kind {
            // A recovery point at the short end would vouch for it, and the lost offsets would be issued again.
            CheckpointKind::RecoveryPoint if subject.lost_end_offset().is_some() => kept,
            CheckpointKind::RecoveryPoint => kept.or_else(|| verified_end(subject)),
            CheckpointKind::HighWatermark if kept.is_none() && subject.copies() != Copies::Sole => {
                doubted.push(name);
                subject.log_start_offset()
            }
            CheckpointKind::HighWatermark => kept.or(subject.scan.end_offset()),
            CheckpointKind::LogStart if kept.is_none() && subject.is_tiered() => {
                let from_replica =
                    Donor::ask(disk, replicas, subject, |donor| donor.log_start_offset().ok_or_else(Reason::new)).ok();
                // The broker would have raised the first epoch with the log start.
                let untrimmed =
                    subject.scan.epoch_entries().first().map(|first| first.start_offset).filter(|start| *start == 0);
                Some(from_replica.or(untrimmed).ok_or_else(|| format!("{name} is tiered, so its log start must come from a replica (--from-replica DIR). Without one, list it by hand, from `kafsck dump --records` on __remote_log_metadata."))?)
            }
            CheckpointKind::LogStart if kept.is_none() && subject.scan.has_unknown_bytes() => {
                return Err(format!("{name} could not be read, so its log start is not known."));
            }
            CheckpointKind::LogStart => {
                let (first, proven) = (subject.scan.first_offset().unwrap_or(0), subject.log_start_in_epochs());
                hidden.extend(
                    proven
                        .filter(|start| Some(*start) > kept)
                        .map(|start| (name, [kept.unwrap_or(0).max(first), start - 1])),
                );
                let first_epoch_start = subject.scan.epoch_entries().first().map(|entry| entry.start_offset);
                doubted.extend(
                    (kept.or(proven).is_none()
                        && first_epoch_start.is_none_or(|start| start > first)
                        && subject.scan.size_bytes() > 0)
                        .then_some(name),
                );
                kept.max(proven)
            }
            CheckpointKind::Cleaner => kept,
        };
        derived += usize::from(offset != kept);
        entries.extend(offset.map(|offset| (name.clone(), offset)));
    }
    let doubt = match kind {
        CheckpointKind::HighWatermark => {
            "Other replicas may lack their records, so these get their log start, and reads wait until enough replicas are in sync"
        }
        _ => "If records of these were deleted on request, nothing here proves it, and they return",
    };
    let description = format!(
        "Rewrite it with {} kept and {derived} taken from the logs.",
        counted(entries.len() - derived, "entry")
    );
    let mut edits = Edits::default();
    edits.say(
        Action::safe(&path, description)
            .caution((!doubted.is_empty()).then(|| format!("{doubt}: {}.", words::some_of(doubted)))),
    );
    for (name, offsets) in hidden {
        edits.say(Action::safe(
            &path,
            format!("Keep {} of {name} deleted, as its leader epochs show.", words::offsets(offsets)),
        ));
    }
    edits.write(path, encode_offsets(&entries));
    Ok(edits)
}

pub fn lost(offsets: [Offset; 2]) -> Option<Lost> {
    Some(Lost { offsets, ..Lost::default() })
}

/// The end of what was read and found sound. Applying syncs it before any checkpoint changes.
fn verified_end(subject: &Subject) -> Option<Offset> {
    let faulty =
        subject.scan.segments.iter().find(|segment| segment.failure.is_some() || !segment.tally.faults.is_empty());
    faulty.map(|segment| segment.files.base_offset).or(subject.scan.end_offset())
}
