//! Adapts a finding to a log that was given without the files that a broker keeps around it.

use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Finding, Remedy};
use crate::format::names;
use crate::scan::given::Layout;
use crate::words;

/// `None` for a finding about a file that such a copy does not have.
pub fn adapt(facts: &PartitionFacts, finding: Finding) -> Option<Finding> {
    let log = &facts.scan.partition_dir;
    let needs_repair = finding.fix.is_some() || matches!(finding.remedy, Remedy::RejoinQuorum(_));
    if log.layout != Layout::Broker {
        let is_upload = finding.path.file_name().and_then(names::upload_base_offset).is_some();
        // No broker starts on these files.
        let finding = Some(finding.next_start(None)).filter(|finding| finding.path == log.path || is_upload)?;
        return Some(if needs_repair && finding.remedy != Remedy::CorrectWriter {
            finding.remedy(Remedy::ReplaceCopy)
        } else {
            finding
        });
    }
    Some(match &finding.offsets {
        Some(deleted) if finding.code == Code::LogStartLost && log.log_dir.is_none() => {
            let message = format!(
                "Its leader epochs show that DeleteRecords removed {}. The copy has no log start checkpoint to hide them.",
                words::offsets(deleted)
            );
            let note = Finding::new(Code::NotChecked, &log.path, message);
            note.offsets(deleted.clone()).remedy(Remedy::Nothing).in_partition(&log.path)
        }
        _ if facts.is_one_file() && needs_repair => finding.remedy(Remedy::CheckPartition(log.path.clone())),
        _ => finding,
    })
}
