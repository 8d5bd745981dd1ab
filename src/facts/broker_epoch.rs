//! The broker epoch in a node's clean shutdown files.

use crate::scan::directory::LogDirScan;

/// The epoch under which the node last shut down cleanly, by any of its log directories. It is -1 under ZooKeeper.
pub(super) fn last<'a>(log_dirs: impl Iterator<Item = &'a LogDirScan>) -> Option<i64> {
    log_dirs.filter_map(in_file).max()
}

/// The epoch that the broker reports when it registers. Every one of `log.dirs` must have the same. Kafka skips a -1
/// that comes before the others, and the order of `log.dirs` may not be known, so every -1 is skipped here.
pub fn reported<'a>(log_dirs: impl Iterator<Item = &'a LogDirScan>) -> Option<i64> {
    let mut epochs = log_dirs.map(in_file).filter(|epoch| *epoch != Some(-1));
    let first = epochs.next()?;
    first.filter(|_| epochs.all(|epoch| epoch == first))
}

fn in_file(log_dir: &LogDirScan) -> Option<i64> {
    log_dir.clean_shutdown_file.get()?.broker_epoch()
}
