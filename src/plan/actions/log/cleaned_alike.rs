//! Proves that the cleaners of two replicas have left the same records.
//!
//! The cleaner offset decides which values are gone, and tombstones expire in the order of their offsets. So under one
//! cleaner offset, one replica has all the records that the other has, and where both take as many bytes they have the
//! same. A checkpoint can be wrong, so the logs must also be the same wherever both can be read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow::{Break, Continue};

use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::summarizer;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::names::CheckpointKind;
use crate::scan::log::Log;
use crate::scan::walker::Item;
use crate::store::Store;

pub fn are_cleaned_alike(replicas: [(&Store, &PartitionFacts); 2]) -> bool {
    let [ours, theirs] = replicas.map(|(_, facts)| facts.entry(CheckpointKind::Cleaner));
    if ours.is_none() || ours != theirs {
        return false;
    }
    let [ours, theirs] = replicas.map(|(_, facts)| summarizer::of_facts(facts).intact());
    let shared = ours.shared_with(&theirs);
    let [ours, theirs] = replicas.map(|(store, facts)| hash_records(store, facts, &shared));
    ours.is_some() && ours == theirs
}

/// Each cleaner writes its own delete horizon into a batch, so the CRCs of the same records differ.
fn hash_records(store: &Store, facts: &PartitionFacts, offsets: &OffsetSet) -> Option<u64> {
    let (mut hasher, mut parses) = (DefaultHasher::new(), true);
    let walked = Log::open(store, &facts.scan.partition_dir).walk(Offset::ZERO, |_, walker, item| {
        let Item::Batch(batch) = item else { return Continue(()) };
        let header = &batch.header;
        if offsets.overlaps(&header.offsets()) {
            (header.offsets(), header.leader_epoch, header.producer_id).hash(&mut hasher);
            parses =
                walker.records(&batch, |record| (record.offset, record.key, record.value).hash(&mut hasher)).is_ok();
        }
        if parses { Continue(()) } else { Break(()) }
    });
    (walked.is_ok() && parses).then(|| hasher.finish())
}
