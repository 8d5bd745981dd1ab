//! The clean shutdown file: whether it is true, and what it tells the controller.

use crate::check::context::NodeContext;
use crate::facts::log_dir::LogDirFacts;
use crate::facts::partition::Shutdown;
use crate::finding::{Code, Consequence, Finding, Fix};
use crate::forecast::election;
use crate::format::identity::CleanShutdownFile;
use crate::format::names::CLEAN_SHUTDOWN_FILE;
use crate::scan::stored::Stored;
use crate::words::counted;

pub fn check(context: &mut NodeContext) {
    for (number, log_dir) in context.node.log_dirs.iter().enumerate() {
        check_file(context, log_dir);
        if let Some((name, replicas)) = election::replica_lacking_records(context.node, context.forecast, number) {
            let message = format!(
                "{name} has lost or will lose records, but this file tells the controller that the broker has them all. {}",
                replicas.sentence()
            );
            let finding = Finding::new(Code::CleanMarkerAfterLoss, log_dir.path().join(CLEAN_SHUTDOWN_FILE), message);
            context.report(finding.next_start(Consequence::ElectedWithoutRecords).fix(Fix::EmptyCleanShutdownFile));
        }
    }
}

fn check_file(context: &mut NodeContext, log_dir: &LogDirFacts) {
    let (scan, path) = (&log_dir.scan, log_dir.path().join(CLEAN_SHUTDOWN_FILE));
    let partitions =
        || context.node.partitions_in(log_dir).iter().zip(&context.forecast.loads[log_dir.partitions.clone()]);
    let contradicting: Vec<_> = partitions().filter(|(facts, _)| facts.shutdown == Shutdown::Contradicted).collect();
    let finding = match &scan.clean_shutdown_file {
        _ if !contradicting.is_empty() => {
            let message = format!(
                "It claims a clean shutdown, but the active indexes of {} are padded, as only a crash leaves them.",
                counted(contradicting.len(), "partition")
            );
            let discarded_records = contradicting.iter().map(|(_, load)| load.discarded_records).sum();
            Finding::new(Code::CleanMarkerFalse, path, message)
                .next_start(Consequence::RecoverySkipped { discarded_records })
                .fix(Fix::RemoveCleanShutdownFile)
        }
        Stored::Unreadable(failure) => Finding::unreadable(path, failure),
        Stored::Read(CleanShutdownFile::Garbled) => {
            Finding::new(Code::CleanMarkerGarbled, path, "It is neither empty nor JSON.")
                .next_start(Consequence::TakenAsCleanShutdown)
                .fix(Fix::EmptyCleanShutdownFile)
        }
        Stored::Absent
            if scan.dir.is_complete
                && scan.dir.has_brokers_files()
                && !scan.is_live
                && partitions().any(|(facts, _)| facts.name().is_checkpointed()) =>
        {
            let bytes = partitions().map(|(_, load)| load.recovery_bytes).sum();
            Finding::new(Code::UncleanStop, log_dir.path(), "The broker did not shut down cleanly.")
                .next_start(Consequence::RecoveryReads { bytes })
        }
        _ => return,
    };
    context.report(finding);
}
