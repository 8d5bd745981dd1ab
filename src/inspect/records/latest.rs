//! `--latest`: the record of each key that compaction would keep.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::collector::{Collector, Found, Mark, Origin};
use super::log::SelectedLog;
use super::selection::{Selection, key_hash};
use super::shares::collect;

use crate::format::batch::Header;
use crate::format::{Offset, Position};
use crate::inspect::batches::Batches;
use crate::store::Store;

/// `logs` are of one partition. The selected offsets and times decide which record is a key's last. The other filters
/// then choose among those records.
pub fn latest_records(store: &Store, logs: &[&Batches], selection: &Selection) -> Arc<[(Offset, u64)]> {
    // The cleaner too ignores aborted records, and stops at the first open transaction.
    let selection = Selection {
        search: selection.search.of_key(),
        producer_id: None,
        control: false,
        committed: true,
        // Such a record is then withheld, and no older value takes its place.
        with_doubtful: true,
        ..selection.clone()
    };
    let mut latest: HashMap<Box<[u8]>, Offset> = HashMap::new();
    for batches in logs {
        let log = SelectedLog::new(store, batches, selection.clone());
        let _ = collect(std::slice::from_ref(&log), Keys::default, |keys| {
            let mut start = 0;
            for (end, offset) in &keys.ends {
                let key = &keys.bytes[std::mem::replace(&mut start, *end)..*end];
                match latest.get_mut(key) {
                    Some(latest) => *latest = (*latest).max(*offset),
                    None => drop(latest.insert(key.into(), *offset)),
                }
            }
            ControlFlow::Continue(())
        });
    }
    let mut records: Vec<_> = latest.into_iter().map(|(key, offset)| (offset, key_hash(&key))).collect();
    records.sort_unstable();
    records.into()
}

#[derive(Default)]
struct Keys {
    bytes: Vec<u8>,
    /// Where each key ends, and its record's offset.
    ends: Vec<(usize, Offset)>,
}

impl Collector for Keys {
    fn start(&mut self, _: &Origin) {
        self.bytes.clear();
        self.ends.clear();
    }

    fn batch(&mut self, _: Position, _: &Header, _: bool) {}

    fn record(&mut self, found: &Found) {
        if let Some(key) = found.record.key {
            self.bytes.extend_from_slice(key);
            self.ends.push((self.bytes.len(), found.record.offset));
        }
    }

    /// The walk that shows the records meets the same damage.
    fn mark(&mut self, _: Mark) {}

    fn size_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }
}
