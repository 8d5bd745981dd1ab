//! What to export of one partition, as `--partition` spells it.

use std::fmt;
use std::str::FromStr;

use crate::facts::cluster::offset_set::OffsetSet;
use crate::format::batch::OFFSET_LIMIT;
use crate::format::names::{PartitionDirKind, PartitionDirName, TopicPartition};
use crate::format::{Offset, OffsetRange, first_and_last};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub name: TopicPartition,
    /// `None` for the complete log.
    pub offsets: Option<OffsetSet>,
}

impl Selection {
    /// One for each partition, in the order of their names.
    pub fn merged(mut selections: Vec<Self>) -> Vec<Self> {
        selections.sort_by(|a, b| a.name.cmp(&b.name));
        let merge = |same: &[Self]| {
            let sets: Option<Vec<_>> = same.iter().map(|selection| selection.offsets.as_ref()).collect();
            let offsets = sets.map(|sets| sets.into_iter().flat_map(OffsetSet::iter).collect());
            Self { name: same[0].name.clone(), offsets }
        };
        selections.chunk_by(|a, b| a.name == b.name).map(merge).collect()
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.name)?;
        for (number, range) in self.offsets.iter().flat_map(OffsetSet::iter).enumerate() {
            let [first, last] = first_and_last(&range);
            write!(out, "{}{first}-{last}", if number == 0 { ':' } else { ',' })?;
        }
        Ok(())
    }
}

impl FromStr for Selection {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write it as orders-0, or with first and last offsets as orders-0:470-531,900-950";
        let (name, ranges) = text.split_once(':').map_or((text, None), |(name, ranges)| (name, Some(ranges)));
        let name = PartitionDirName::parse(name).filter(|name| name.kind == PartitionDirKind::Live).ok_or(FORM)?;
        let offsets = ranges.map(|ranges| ranges.split(',').map(parse_range).collect::<Option<_>>().ok_or(FORM));
        Ok(Self { name: name.partition, offsets: offsets.transpose()? })
    }
}

fn parse_range(text: &str) -> Option<OffsetRange> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last): (Offset, Offset) = (first.parse().ok()?, last.parse().ok()?);
    (first <= last && last < OFFSET_LIMIT).then(|| first..last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selections_of_one_partition_merge_and_print_as_they_parse() {
        let typed = ["b-1:7,0-3", "a-b-0:5-9", "b-1:4-5", "a-b-0"];
        let merged = Selection::merged(typed.map(|text| text.parse().unwrap()).into());
        assert_eq!(Vec::from_iter(merged.iter().map(Selection::to_string)), ["a-b-0", "b-1:0-5,7-7"]);
        for text in ["orders", "orders-0:", "orders-0:9-5", "orders-0:-1-5", "orders-0:1-9223372036854775807"] {
            assert!(text.parse::<Selection>().is_err(), "{text}");
        }
    }
}
