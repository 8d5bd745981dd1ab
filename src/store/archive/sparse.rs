//! Which ranges of a sparse member are stored, in each of GNU tar's four formats.

use std::io::{BufRead, Read};
use std::ops::Range;

use tar::{GnuExtSparseHeader, GnuHeader, GnuSparseHeader};

use crate::format::Position;

/// Two for each range. A padded index has two ranges.
const MOST_NUMBERS: usize = 2_000_000;
/// The digits of any `u64`, and a line feed.
const MOST_LINE_BYTES: u64 = 21;

#[derive(Debug, Default)]
pub struct Sparse {
    pub real_size_bytes: u64,
    /// In the PAX format 1.0, the map is the start of the member's data.
    pub has_map_in_data: bool,
    /// The position and the size of each stored range, in turn.
    map: Vec<u64>,
}

impl Sparse {
    /// The old GNU format: four ranges in the header, and more in the blocks that follow it.
    pub fn of_gnu(header: &GnuHeader, blocks: &[u8]) -> Option<Self> {
        let mut sparse = Self { real_size_bytes: header.real_size().ok()?, ..Self::default() };
        sparse.push_fields(&header.sparse)?;
        for bytes in blocks.as_chunks().0 {
            let mut block = GnuExtSparseHeader::new();
            *block.as_mut_bytes() = *bytes;
            sparse.push_fields(block.sparse())?;
        }
        Some(sparse)
    }

    /// `key` is what follows `GNU.sparse.` in a PAX record. `None` if the value is invalid.
    pub fn add_record(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        match key {
            b"size" | b"realsize" => self.real_size_bytes = decimal(value)?,
            b"major" => self.has_map_in_data = decimal(value).filter(|major| *major <= 1)? == 1,
            b"offset" | b"numbytes" | b"map" => {
                value.split(|byte| *byte == b',').try_for_each(|digits| self.push(decimal(digits)?))?
            }
            _ => {}
        }
        Some(())
    }

    /// A line with the number of ranges, and then a line for each number.
    pub fn read_map(&mut self, input: &mut impl BufRead) -> Option<()> {
        let mut line = Vec::new();
        let mut next_number = || {
            line.clear();
            input.by_ref().take(MOST_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
            decimal(line.strip_suffix(b"\n")?)
        };
        (0..next_number()?.checked_mul(2)?).try_for_each(|_| self.push(next_number()?))
    }

    /// `None` unless they ascend, lie within the file, and add up to what is stored.
    pub fn ranges(&self, stored_bytes: u64) -> Option<Vec<Range<Position>>> {
        let (pairs, []) = self.map.as_chunks() else { return None };
        let (mut ranges, mut end, mut left_bytes) = (Vec::new(), 0, stored_bytes);
        for &[start, size_bytes] in pairs {
            end = start.checked_add(size_bytes).filter(|next| start >= end && *next <= self.real_size_bytes)?;
            left_bytes = left_bytes.checked_sub(size_bytes)?;
            ranges.push(start..end);
        }
        (left_bytes == 0).then_some(ranges)
    }

    /// `None` if the map is full.
    fn push(&mut self, number: u64) -> Option<()> {
        (self.map.len() < MOST_NUMBERS).then(|| self.map.push(number))
    }

    fn push_fields(&mut self, fields: &[GnuSparseHeader]) -> Option<()> {
        let mut used = fields.iter().filter(|field| !field.is_empty());
        used.try_for_each(|field| self.push(field.offset().ok()?).and(self.push(field.length().ok()?)))
    }
}

fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_must_describe_exactly_what_is_stored() {
        let ranges = |lines: &str| {
            let mut sparse = Sparse { real_size_bytes: 100, ..Sparse::default() };
            sparse.read_map(&mut lines.as_bytes()).and_then(|()| sparse.ranges(30))
        };
        assert_eq!(ranges("3\n0\n10\n50\n20\n100\n0\n"), Some(vec![0..10, 50..70, 100..100]));
        for lines in [
            "2\n50\n20\n0\n10\n",
            "2\n0\n20\n10\n10\n",
            "1\n80\n30\n",
            "1\n0\n29\n",
            "1\n0\n31\n",
            "2\n0\n30\n",
            "1\n18446744073709551615\n30\n",
            "18446744073709551615\n",
        ] {
            assert_eq!(ranges(lines), None, "{lines:?}");
        }
    }
}
