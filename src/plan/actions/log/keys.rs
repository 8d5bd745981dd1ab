//! Tells a compacted copy that was cleaned further from one that has lost records, by its keys.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;

use super::source_replica::SourceReplica;
use crate::error::Result;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::control::Outcome;
use crate::scan::log::Log;
use crate::scan::partition_dir::PartitionDir;
use crate::scan::walker::Item;
use crate::store::Store;

/// A committed record with a key. Only the key's hash is kept, which bounds the memory for each.
#[derive(Clone, Copy)]
struct Update {
    key_hash: u64,
    offset: Offset,
    is_tombstone: bool,
}

/// How many keys have a value in `ours` that `theirs` neither has nor supersedes, or a tombstone whose
/// older value `theirs` would bring back.
pub fn only_in(store: &Store, ours: &PartitionFacts, theirs: &SourceReplica) -> Result<usize> {
    let (hasher, mut latest) = (RandomState::new(), HashMap::new());
    each_update(store, &ours.scan.partition_dir, &hasher, |update| {
        let known = latest.entry(update.key_hash).or_insert(update);
        *known = std::cmp::max_by_key(*known, update, |update| update.offset);
    })?;
    let mut with_older_value = HashSet::new();
    each_update(theirs.store, &theirs.partition_dir, &hasher, |update| {
        if latest.get(&update.key_hash).is_some_and(|own| own.offset <= update.offset) {
            latest.remove(&update.key_hash);
        } else if update.is_tombstone {
            with_older_value.remove(&update.key_hash);
        } else if latest.contains_key(&update.key_hash) {
            with_older_value.insert(update.key_hash);
        }
    })?;
    let differs = |own: &Update| !own.is_tombstone || with_older_value.contains(&own.key_hash);
    Ok(latest.values().filter(|own| differs(own) && Some(own.offset) >= ours.log_start.offset).count())
}

/// A transaction's records come at its commit.
fn each_update(
    store: &Store,
    partition_dir: &PartitionDir,
    hasher: &RandomState,
    mut visit: impl FnMut(Update),
) -> Result<()> {
    let mut open: HashMap<i64, Vec<Update>> = HashMap::new();
    Log::open(store, partition_dir).walk(Offset::ZERO, |_, walker, item| {
        let Item::Batch(batch) = item else { return ControlFlow::Continue(()) };
        let header = batch.header;
        if header.is_control() {
            let marker = walker.marker(batch.position, &header).ok().flatten();
            let is_commit = marker.is_some_and(|marker| marker.outcome == Outcome::Commit);
            open.remove(&header.producer_id).filter(|_| is_commit).into_iter().flatten().for_each(&mut visit);
            return ControlFlow::Continue(());
        }
        // Records that do not parse are no key's value.
        let _ = walker.records(&batch, |record| {
            let Some(key) = record.key else { return };
            let update =
                Update { key_hash: hasher.hash_one(key), offset: record.offset, is_tombstone: record.value.is_none() };
            if header.is_transactional() {
                open.entry(header.producer_id).or_default().push(update)
            } else {
                visit(update)
            }
        });
        ControlFlow::Continue(())
    })
}
