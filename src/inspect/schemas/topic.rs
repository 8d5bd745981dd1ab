//! Reads a registry from its topic.

use std::collections::HashSet;

use super::registry::{Origin, Registry};
use crate::format::crc::crc32c;
use crate::format::schema::registered::Registered;
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::Item;
use crate::store::Store;
use crate::sys::path::Shown;

/// Reads past damage, and takes from each replica what those before it lack. The log start offset and tombstones are
/// ignored: whatever is still on the disk may be the last copy of a schema.
///
/// Other threads wait for this, so it must not hand work to the thread pool.
pub fn read(store: &Store, replicas: &[PartitionDir]) -> Registry {
    let places: Vec<_> = replicas.iter().map(|replica| replica.path.shown().to_string()).collect();
    let mut registry = Registry::new(places.join(", "));
    let mut seen = HashSet::new();
    let mut has_complete_replica = false;
    for replica in replicas {
        let (log, mut is_complete) = (Log::open(store, replica), true);
        for files in &replica.segments {
            let Ok(segment) = log.segment(files) else {
                is_complete = false;
                continue;
            };
            let mut walker = segment.walker();
            while let Some(item) = walker.next() {
                let Item::Batch(batch) = item else {
                    is_complete = false;
                    continue;
                };
                let read = walker.records(&batch, |record| {
                    // Of the registry's records, only those with the key type SCHEMA have a schema in their value.
                    if let Some(value) = record.value
                        && seen.insert((record.offset, crc32c(value)))
                        && let Ok(registered @ Registered { id: Some(_), .. }) = serde_json::from_slice(value)
                    {
                        registry.add(registered, Origin::Record(record.offset));
                    }
                });
                is_complete &= read.is_ok();
            }
        }
        has_complete_replica |= is_complete;
    }
    registry.is_incomplete = !has_complete_replica;
    registry
}
