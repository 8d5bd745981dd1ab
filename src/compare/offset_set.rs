//! Sets of offsets.

use crate::format::OffsetRange;

/// Ascending ranges that do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<OffsetRange>);

impl Ranges {
    pub fn of(range: OffsetRange) -> Self {
        Self::from_iter([range])
    }

    pub fn iter(&self) -> impl Iterator<Item = OffsetRange> {
        self.0.iter().cloned()
    }

    pub fn offset_count(&self) -> u64 {
        self.iter().map(|range| (range.end - range.start) as u64).sum()
    }

    pub fn overlaps(&self, range: &OffsetRange) -> bool {
        self.reaching(range).next().is_some()
    }

    pub fn within(&self, range: OffsetRange) -> Self {
        self.reaching(&range).map(|own| own.start.max(range.start)..own.end.min(range.end)).collect()
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut kept = Vec::new();
        for range in &self.0 {
            let mut from = range.start;
            for hole in other.reaching(range) {
                kept.push(from..hole.start);
                from = hole.end;
            }
            kept.push(from..range.end);
        }
        kept.into_iter().collect()
    }

    fn reaching(&self, range: &OffsetRange) -> impl Iterator<Item = &OffsetRange> {
        self.0[self.0.partition_point(|own| own.end <= range.start)..].iter().take_while(|own| own.start < range.end)
    }
}

impl FromIterator<OffsetRange> for Ranges {
    fn from_iter<Any: IntoIterator<Item = OffsetRange>>(any: Any) -> Self {
        let mut ranges: Vec<_> = any.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }
}
