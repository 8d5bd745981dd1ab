//! The forecast of a check.

use std::path::PathBuf;

use crate::check::report::{NodeForecast, Report};
use crate::forecast::{Outcome, partition};

/// What one node's next start will do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Forecast {
    /// `None` without a valid `meta.properties`.
    pub node_id: Option<i32>,
    /// Each starts with the path that was checked.
    pub log_dirs: Vec<PathBuf>,
    /// Whether the broker comes up. It can start and still lose records: see `is_harmful`.
    pub outcome: Outcome,
    /// The start is known to fail, or to lose, hide or revive records. The report's findings say how.
    pub is_harmful: bool,
    /// The log directories that go offline.
    pub offline_dirs: Vec<PathBuf>,
    /// The partitions just after the start, before any replication.
    pub partitions: Vec<PartitionForecast>,
}

/// One partition just after the start.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionForecast {
    /// The partition directory.
    pub path: PathBuf,
    /// `None` if it is not known, or the partition is not loaded.
    pub log_start_offset: Option<i64>,
    /// `None` if it is not known, or the partition is not loaded.
    pub log_end_offset: Option<i64>,
    /// Whether a consumer can read from the one to the other.
    pub is_readable: bool,
    /// The intact records that the start removes.
    pub discarded_records: u64,
}

impl Report {
    /// One for each node whose log directories were checked. A partition directory or a file has none.
    ///
    /// ```
    /// let forecasts = kafsck::check(["fixtures/damaged/data"])?.forecasts();
    /// let node = &forecasts[0];
    /// assert_eq!(node.outcome, kafsck::Outcome::Starts);
    /// assert!(node.is_harmful);
    ///
    /// let orders = node.partition("orders-1").unwrap();
    /// assert_eq!((orders.log_end_offset, orders.discarded_records), (Some(294), 569));
    /// # Ok::<(), kafsck::Error>(())
    /// ```
    pub fn forecasts(&self) -> Vec<Forecast> {
        let forecast = |node: &NodeForecast| Forecast {
            node_id: node.node_id,
            log_dirs: node.dirs.clone(),
            outcome: node.forecast.outcome,
            is_harmful: self.is_in_danger(node),
            offline_dirs: node.forecast.offline_dirs.clone(),
            partitions: node.forecast.partitions.iter().map(PartitionForecast::of).collect(),
        };
        self.nodes.iter().map(forecast).collect()
    }
}

impl Forecast {
    /// The partition with this directory name, such as `orders-0`.
    pub fn partition(&self, name: &str) -> Option<&PartitionForecast> {
        self.partitions.iter().find(|partition| partition.path.ends_with(name))
    }
}

impl PartitionForecast {
    fn of(partition: &partition::PartitionForecast) -> Self {
        Self {
            path: partition.path.clone(),
            log_start_offset: partition.log_start_offset.map(|offset| offset.0),
            log_end_offset: partition.log_end_offset.map(|offset| offset.0),
            is_readable: partition.readable,
            discarded_records: partition.discarded_records,
        }
    }
}
