//! The commits and rebalances that survive in `__consumer_offsets`.

use super::nodes::{Coverage, GivenNodes};
use crate::format::names::OFFSETS_TOPIC;
use crate::state::caveat::Caveats;
use crate::state::compacted::CoordinatorLog;
use crate::state::group_events::{self, Event, Lookahead, Query};
use crate::store::Store;

pub struct GroupHistory<'a> {
    pub query: Query<'a>,
    pub coverage: Coverage,
    /// The faults of the archives that the nodes are in.
    pub caveats: Caveats,
    store: &'a Store,
    /// In the order of the partitions in `coverage`.
    logs: Vec<(CoordinatorLog, Lookahead)>,
}

impl<'a> GroupHistory<'a> {
    pub fn read(given: &GivenNodes<'a>, query: Query<'a>) -> Self {
        let only = given.partitions_for(OFFSETS_TOPIC, query.groups);
        let logs = given.coordinator_logs(OFFSETS_TOPIC, only.as_ref());
        let (loaded, lookaheads): (_, Vec<_>) = group_events::look_ahead(given.store, &logs, query).into_iter().unzip();
        let coverage = given.coverage(OFFSETS_TOPIC, only.as_ref(), loaded);
        let logs = logs.into_iter().zip(lookaheads).collect();
        Self { query, coverage, caveats: given.caveats.clone(), store: given.store, logs }
    }

    /// Those that have an event.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.logs.iter().flat_map(|(_, lookahead)| &lookahead.groups).map(String::as_str)
    }

    /// Reads the logs again, one after the other. A group's events are all in one, and so come in order.
    pub fn for_each<E>(&self, mut visit: impl FnMut(&Event) -> Result<(), E>) -> Result<(), E> {
        let logs = self.logs.iter().zip(&self.coverage.loaded_partitions);
        logs.filter(|((_, lookahead), _)| !lookahead.groups.is_empty()).try_for_each(|((log, lookahead), loaded)| {
            group_events::for_each(self.store, log, (loaded, lookahead), self.query, &mut visit)
        })
    }

    /// Whether every record that was ever written to these partitions was read.
    pub fn is_complete(&self) -> bool {
        self.coverage.is_complete()
            && self.caveats.is_complete()
            && self.coverage.loaded_partitions.iter().all(|loaded| loaded.absent_offsets == 0)
    }
}
