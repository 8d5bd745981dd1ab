//! Reads the copies of one metadata log as one, since copies that are damaged in different places are complete together.
//!
//! Which offsets come from which copy follows from what a digest has, so every machine asks for the same files.

use std::cmp::Reverse;

use super::source::Source;
use crate::error::Result;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::format::Offset;
use crate::format::message::typed::{AbortTransactionRecord, BeginTransactionRecord, EndTransactionRecord, Named};
use crate::state::metadata_copy::Logged;
use crate::store::Store;

pub struct JoinedLog<'s, 'a> {
    /// The furthest first. Each with the offset up to which it has the history of that one.
    copies: Vec<(&'s Source<'a>, Offset)>,
}

/// The log from some offset to its end.
#[derive(Default)]
pub struct Tail<'s, 'a> {
    /// Without those of a copy that this machine lacks, and of a transaction that was aborted or never ended.
    pub records: Vec<Logged>,
    pub sources: Vec<&'s Source<'a>>,
    pub missing: OffsetSet,
    /// It may have a record that an administrator asked for.
    pub has_changes: bool,
}

impl<'s, 'a> JoinedLog<'s, 'a> {
    /// `sorted` has the furthest copy first.
    pub fn of(sorted: &[&'s Source<'a>]) -> Self {
        let mut copies: Vec<(&Source, Offset)> = Vec::new();
        for source in sorted {
            let diverges =
                |(further, end): &(&Source, _)| source.copy.diverges_from(further.copy).filter(|at| at < end);
            let end = copies.iter().filter_map(diverges).fold(sorted[0].copy.reached.1, Offset::min);
            copies.push((source, end.min(source.copy.reached.1)));
        }
        Self { copies }
    }

    /// The copy that replays furthest by itself, and the offset up to which its records count.
    pub fn base(&self) -> (&'s Source<'a>, Offset) {
        let usable = self.copies.iter().filter(|(source, end)| source.copy.snapshot_end <= *end);
        let ends = usable.map(|(source, end)| (*source, source.copy.intact.1.min(*end)));
        let best = ends.min_by_key(|(it, end)| Reverse((*end, *end == it.copy.intact.1, it.copy.is_complete)));
        best.unwrap_or((self.copies[0].0, self.copies[0].0.copy.intact.1))
    }

    /// Otherwise the log may have gone further than any copy shows.
    pub fn has_intact_end(&self) -> bool {
        let reached = self.copies[0].0.copy.reached;
        let mut furthest = self.copies.iter().map(|(source, _)| source.copy).filter(|copy| copy.reached == reached);
        furthest.any(|copy| copy.is_complete || copy.has_intact_end)
    }

    pub fn tail(&self, store: &Store, from: Offset) -> Result<Tail<'s, 'a>> {
        let mut tail = Tail { missing: OffsetSet::of(from..self.copies[0].1), ..Tail::default() };
        for (source, end) in &self.copies {
            let intact = OffsetSet::from_iter(source.copy.offsets.iter().cloned()).within(from..*end);
            let offsets = Vec::from_iter(intact.shared_with(&tail.missing).iter());
            let Some(first) = offsets.first() else { continue };
            tail.missing = tail.missing.without(&intact);
            tail.has_changes |= source.copy.last_change >= Some(first.start);
            tail.sources.push(source);
            if let Some(path) = &source.local_path {
                tail.records.extend(Logged::in_log(store, path, &offsets)?);
            }
        }
        tail.records.sort_by_key(|record| record.offset);
        tail.end_transactions();
        // What is intact of a damaged snapshot makes up for a part of a gap.
        let Some(gap) = tail.missing.span() else { return Ok(tail) };
        for (source, _) in self.copies.iter().filter(|(it, end)| (gap.start + 1..=*end).contains(&it.copy.snapshot_end))
        {
            tail.sources.push(source);
            if let Some(path) = &source.local_path {
                tail.records.extend(Logged::in_snapshots(store, path, gap.start)?);
            }
        }
        tail.records.sort_by_key(|record| record.offset);
        Ok(tail)
    }
}

impl Tail<'_, '_> {
    /// A gap may hide the end of one transaction, and the start of the next.
    fn end_transactions(&mut self) {
        let (mut kept, mut gaps) = (Vec::new(), self.missing.iter().peekable());
        // How many records stay if an abort follows, and whether a transaction is known to be open.
        let (mut settled, mut is_open) = (0, false);
        for record in std::mem::take(&mut self.records) {
            while gaps.next_if(|gap| gap.start < record.offset).is_some() {
                (settled, is_open) = (kept.len(), false);
            }
            match record.frame().and_then(|frame| frame.name()) {
                Some(BeginTransactionRecord::NAME) => (settled, is_open) = (kept.len(), true),
                Some(EndTransactionRecord::NAME) => (settled, is_open) = (kept.len(), false),
                Some(AbortTransactionRecord::NAME) => {
                    kept.truncate(settled);
                    is_open = false;
                }
                _ => kept.push(record),
            }
        }
        if is_open && gaps.next().is_none() {
            kept.truncate(settled);
        }
        self.records = kept;
    }
}
