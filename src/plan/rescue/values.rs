//! The values that a rescue writes in place of lost ones. A later rescue knows its work by them.

pub const CLEANUP_POLICY: &str = "cleanup.policy";
pub const RETENTION_BYTES: &str = "retention.bytes";
pub const RETENTION_MS: &str = "retention.ms";

/// A lost voter may have gone through many elections, and a node that remembers a higher epoch is refused for good.
pub const QUORUM_EPOCH_MARGIN: i32 = 100_000;

/// Under these, Kafka deletes nothing.
pub const UNLIMITED: [(&str, &str); 3] = [(CLEANUP_POLICY, "delete"), (RETENTION_BYTES, "-1"), (RETENTION_MS, "-1")];
/// As the coordinators create their topics, except that they also set `compression.type`.
pub const OF_COORDINATORS: [(&str, &str); 2] = [(CLEANUP_POLICY, "compact"), ("segment.bytes", "104857600")];
