//! Sets of offsets.

use rangemap::RangeSet;

use crate::format::{Offset, OffsetRange};

/// Unlike `RangeSet`, it accepts an empty range, and ignores it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OffsetSet(RangeSet<Offset>);

impl OffsetSet {
    pub fn of(range: OffsetRange) -> Self {
        Self::from_iter([range])
    }

    /// Ascending, with adjacent ranges joined.
    pub fn iter(&self) -> impl Iterator<Item = OffsetRange> {
        self.0.iter().cloned()
    }

    pub fn offset_count(&self) -> u64 {
        self.iter().map(|range| (range.end - range.start) as u64).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// From its first offset to its last.
    pub fn span(&self) -> Option<OffsetRange> {
        Some(self.0.first()?.start..self.0.last()?.end)
    }

    pub fn with(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    pub fn shared_with(&self, other: &Self) -> Self {
        self.0.intersection(&other.0).collect()
    }

    pub fn overlaps(&self, range: &OffsetRange) -> bool {
        self.0.overlaps(range)
    }

    pub fn within(&self, range: OffsetRange) -> Self {
        self.shared_with(&Self::of(range))
    }

    pub fn without(&self, other: &Self) -> Self {
        self.0.iter().flat_map(|range| other.0.gaps(range)).collect()
    }
}

impl FromIterator<OffsetRange> for OffsetSet {
    fn from_iter<Any: IntoIterator<Item = OffsetRange>>(ranges: Any) -> Self {
        Self(ranges.into_iter().filter(|range| !range.is_empty()).collect())
    }
}
