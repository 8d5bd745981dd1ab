//! What a replica that has lost the end of its log does to the partition.

use super::profile::Profile;
use crate::facts::Fact;
use crate::facts::metadata::Replicas;
use crate::finding::Harm;
use crate::format::identity::CleanShutdownFile;
use crate::scan::directory::LogDirScan;

/// With a broker epoch in its clean shutdown file, the broker stays an eligible leader.
pub fn claims_every_record(log_dir: &LogDirScan) -> bool {
    matches!(log_dir.clean_shutdown_file.get(), Some(CleanShutdownFile::BrokerEpoch(_)))
}

/// A replica may be the only one, unless the metadata shows others.
pub(super) fn harm_of_lost_end(replicas: &Fact<Replicas>, log_dir: &LogDirScan, profile: &Profile) -> Option<Harm> {
    let Some(others) = replicas.known().filter(|_| !replicas.is_sole()) else { return Some(Harm::ReissuesOffsets) };
    let stays_eligible = others.may_elect_this_broker && profile.has_eligible_leaders && claims_every_record(log_dir);
    (others.await_this_broker || stays_eligible).then_some(Harm::TruncatesPeers)
}
