//! Joins batches of two parts, wherever on the image those lie. The second part ends at the next batch's header.
//!
//! For each sector at which it may be cut, a first part determines the CRC that the rest must have. So the parts are
//! matched through a hash table, and no pair is tried.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::parts::{Parts, first_cut, proven};
use super::stretch::{end_crcs, end_shifts};
use crate::carve::image::Image;
use crate::carve::run::{Run, SECTOR_BYTES};
use crate::format::batch::Header;
use crate::format::codec::Decompressor;
use crate::format::crc::shift::Shift;
use crate::format::{Offset, Position};

/// Of the batches that want the very same bytes, and of the places that have them.
const MOST_ALIKE: usize = 64;

/// The offset of the batch after a split one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Consecutive,
    /// As after compaction.
    AnyLater,
}

/// Where in its sector a batch ends, whether it is a legacy message, and the offset that must follow it.
type GroupKey = (u64, bool, Option<Offset>);

/// First parts whose batches end at the same place in a sector, and the headers at which they may end.
struct Group {
    headers: Vec<(Position, Header)>,
    successors: Vec<(Offset, Position)>,
    most_bytes: u64,
}

pub fn join(image: &Image, parts: &mut Parts, next: Next) {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (position, header) in parts.joinable() {
        let offset = (next == Next::Consecutive).then(|| header.next_offset());
        let place = (position + header.size_bytes()) % SECTOR_BYTES;
        alike.entry((place, header.is_legacy(), offset)).or_default().push((position, header));
    }
    let successors = parts.successors();
    let group = |((place, _, offset), headers): (GroupKey, Vec<(Position, Header)>)| {
        let lowest = headers.iter().map(|(_, header)| header.next_offset()).min()?;
        let fitting = successors.from(place, lowest).take_while(|(first, _)| offset.is_none_or(|next| next == *first));
        let most_bytes = headers.iter().map(|(_, header)| header.size_bytes()).max()?;
        Some(Group { headers, successors: fitting.collect(), most_bytes }).filter(|group| !group.successors.is_empty())
    };
    let mut groups = Vec::from_iter(alike.into_iter().filter_map(group));
    // Headers can claim any length. The reading stays in proportion to the image.
    groups.sort_by_key(Group::read_bytes);
    let mut allowance_bytes = (1 << 30) + 2 * image.source.size_bytes();
    groups.retain(|group| allowance_bytes.checked_sub(group.read_bytes()).map(|left| allowance_bytes = left).is_some());
    let joined = groups.par_iter().flat_map_iter(|group| group.join(image)).collect();
    parts.add(image, joined);
}

impl Group {
    fn read_bytes(&self) -> u64 {
        let first_parts: u64 = self.headers.iter().map(|(_, header)| header.size_bytes()).sum();
        first_parts + self.most_bytes * self.successors.len() as u64
    }

    fn join(&self, image: &Image) -> Vec<Run> {
        let (position, header) = self.headers[0];
        let checksum = header.crc_coverage().0;
        let shifts = end_shifts(checksum, position + header.size_bytes(), self.most_bytes);
        // By the number of full sectors in the rest, and its CRC.
        let mut wanted = FxHashMap::<(usize, u32), Vec<usize>>::default();
        for (number, (position, header)) in self.headers.iter().enumerate() {
            for rest in wanted_rests(image, *position, header, &shifts) {
                wanted.entry(rest).or_default().push(number);
            }
        }
        // For each header, the successors that fit, from the lowest offset up, and where the rest starts.
        let mut fitting = vec![Vec::new(); self.headers.len()];
        for (offset, end) in &self.successors {
            let rests = end_crcs(image, checksum, end.saturating_sub(self.most_bytes)..*end, &shifts);
            for (sectors, crc) in rests.into_iter().enumerate() {
                let start = (end - 1) / SECTOR_BYTES * SECTOR_BYTES - sectors as u64 * SECTOR_BYTES;
                for number in wanted.get(&(sectors, crc)).into_iter().flatten().take(MOST_ALIKE) {
                    if *offset >= self.headers[*number].1.next_offset() && fitting[*number].len() < MOST_ALIKE {
                        fitting[*number].push(start..*end);
                    }
                }
            }
        }
        let (mut used, mut decompressor) = (FxHashSet::default(), Decompressor::default());
        let choose = |((position, header), mut rests): (&(Position, Header), Vec<std::ops::Range<Position>>)| {
            // Where a file is on the image twice, each copy keeps a part of its own.
            rests.sort_by_key(|rest| used.contains(&rest.end));
            let run = rests.into_iter().take(2).find_map(|rest| {
                let first = *position..position + header.size_bytes() - (rest.end - rest.start);
                proven(image, vec![first, rest], &mut decompressor)
            })?;
            used.insert(run.end());
            Some(run)
        };
        self.headers.iter().zip(fitting).filter_map(choose).collect()
    }
}

/// For each place at which the batch may be cut, the number of full sectors in the rest, and the CRC that it must have.
fn wanted_rests(image: &Image, position: Position, header: &Header, shifts: &[Shift]) -> Vec<(usize, u32)> {
    let (checksum, from) = header.crc_coverage();
    let batch = image.read(position..position + header.size_bytes());
    let (first, later) = batch.split_at((first_cut(position) - position) as usize);
    let mut digest = checksum.digest();
    digest.update(&first[from..]);
    let sectors = later.chunks(SECTOR_BYTES as usize);
    let rest = |(left, sector): (usize, &[u8])| {
        let crc = shifts[left].apply(digest.finalize() as u32) ^ header.crc;
        digest.update(sector);
        (left, crc)
    };
    (0..sectors.len()).rev().zip(sectors).map(rest).collect()
}
