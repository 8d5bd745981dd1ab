//! The rules of start-up that differ between Kafka releases.

use crate::finding::Effect;
use crate::format::java::Exception;
use crate::format::names::REMOTE_INDEX_CACHE;

#[derive(Debug)]
pub struct Release {
    /// The versions whose brokers have confirmed the forecast.
    pub verified_on: &'static [&'static str],
    /// Directories in a log directory that are no partition, and that the loader accepts.
    pub ignored_directories: &'static [&'static str],
    /// What an I/O error in a partition's epoch file or `partition.metadata` does.
    pub partition_io_error: Effect,
    /// A metadata log that starts above offset 0 is refused without a snapshot that reaches it.
    pub needs_metadata_snapshot: bool,
}

impl Release {
    pub const KAFKA_4_4: Self = Self {
        verified_on: &["4.4.0"],
        ignored_directories: &[REMOTE_INDEX_CACHE],
        partition_io_error: Effect::Offline,
        needs_metadata_snapshot: true,
    };

    /// Of an exception while the broker reads a file at the top of a log directory.
    pub(super) fn effect_in_log_dir(&self, exception: Exception) -> Effect {
        match exception {
            Exception::Io => Effect::Offline,
            Exception::Runtime | Exception::OutOfMemory => Effect::Exits,
            Exception::Unknown => Effect::Unknown,
        }
    }

    pub(super) fn effect_in_partition(&self, exception: Exception) -> Effect {
        if exception == Exception::Io { self.partition_io_error } else { self.effect_in_log_dir(exception) }
    }
}
