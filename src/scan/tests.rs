//! Damage, bad sectors and a split scan, on segments that brokers wrote.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::damage::Cause;
use super::index_check::{Indexes, RawIndex};
use super::pass::Job;
use super::summary::Fault;
use super::tally::Counting;
use super::walker::{Hints, Item, Walker};
use crate::facts::options::Options;
use crate::finding::Code;
use crate::forecast::Outcome;
use crate::format::Offset;
use crate::format::batch::Header;
use crate::format::checkpoint::{EpochEntry, parse_epochs};
use crate::format::index::{OffsetEntry, TimeEntry};
use crate::format::names::EPOCHS;
use crate::format::tests::seeded;
use crate::state::nodes;
use crate::store::Store;
use crate::store::content::{Content, Piece};
use crate::store::source::Source;

const SECTOR_BYTES: u64 = 512;

struct Recorded {
    path: PathBuf,
    epochs: Vec<EpochEntry>,
    base_offset: Offset,
    log: Vec<u8>,
    offset_index: RawIndex,
    time_index: RawIndex,
}

/// Every format and codec, and compacted, transactional and nested logs.
static SEGMENTS: LazyLock<Vec<Recorded>> = LazyLock::new(|| {
    let mut files: BTreeMap<PathBuf, Vec<u8>> = BTreeMap::new();
    for archive in ["kafka-4.4.0", "kafka-2.8.2-upgraded"] {
        let stream = zstd::Decoder::new(File::open(format!("fixtures/{archive}.tar.zst")).unwrap()).unwrap();
        for mut entry in tar::Archive::new(stream).entries().unwrap().map(Result::unwrap) {
            let path = entry.path().unwrap().into_owned();
            if path.starts_with("clean") && entry.size() < 100_000 {
                entry.read_to_end(files.entry(Path::new(archive).join(path)).or_default()).unwrap();
            }
        }
    }
    let index = |path: &Path, extension: &str, entry_bytes| {
        let bytes = files.get(&path.with_extension(extension)).cloned().unwrap_or_default();
        RawIndex::read(&source(bytes.into()), entry_bytes).unwrap()
    };
    let logs = files.iter().filter(|(path, log)| path.extension() == Some("log".as_ref()) && log.len() > 2000);
    let recorded = |(path, log): (&PathBuf, &Vec<u8>)| Recorded {
        path: path.clone(),
        epochs: files.get(&path.with_file_name(EPOCHS)).map_or(Vec::new(), |file| parse_epochs(file).entries),
        base_offset: path.file_stem().unwrap().to_str().unwrap().parse().unwrap(),
        log: log.clone(),
        offset_index: index(path, "index", OffsetEntry::BYTES),
        time_index: index(path, "timeindex", TimeEntry::BYTES),
    };
    logs.map(recorded).collect()
});

impl Recorded {
    fn of(partition: &str) -> impl Iterator<Item = &'static Self> {
        SEGMENTS.iter().filter(move |segment| segment.path.parent().unwrap().ends_with(partition))
    }

    /// The batches that a walk finds once the segment's bytes are `log`, with their positions.
    fn batches_in(&self, log: &[u8]) -> Vec<(usize, Header)> {
        let source = source(log.to_vec().into());
        let later = SEGMENTS.iter().find(|other| other.path > self.path && other.path.parent() == self.path.parent());
        let next_base_offset = later.map(|later| later.base_offset);
        let hints = Hints { epochs: &self.epochs, next_base_offset, ..self.job(&source, &[]).hints };
        let found = Walker::new(&source, hints).filter_map(|item| match item {
            Item::Batch(batch) => Some((batch.position as usize, batch.header)),
            Item::Damage(_) => None,
        });
        found.collect()
    }

    fn job<'a>(&'a self, source: &'a Source, snapshot_offsets: &'a [Offset]) -> Job<'a> {
        let hints =
            Hints { base_offset: Some(self.base_offset), offset_index: &self.offset_index.entries, ..Hints::default() };
        let indexes = Indexes::new(self.base_offset, &self.offset_index, &self.time_index);
        Job { source, hints, indexes, snapshot_offsets, deep: false, counting: Counting::Nothing }
    }
}

fn source(content: Content) -> Source {
    Source::of(content, Default::default())
}

fn with_bad_sector(content: &Content, sector: u64) -> Content {
    let range = sector * SECTOR_BYTES..content.size_bytes().min((sector + 1) * SECTOR_BYTES);
    content.spliced([(range.clone(), Content::from_iter([Piece::Failing(range.end - range.start)]))])
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_scan_split_at_any_points_equals_one_walk(
        which: Index,
        splits in vec(any::<Index>(), 1..6),
        damage in vec((any::<Index>(), 0..900usize, 0..8u8), 0..3),
        snapshot in 0..400i64,
    ) {
        let segment = which.get(&SEGMENTS);
        let mut log = segment.log.clone();
        for (at, zeros, bit) in damage {
            let rest = &mut log[at.index(segment.log.len())..];
            rest[0] ^= 1u8 << bit;
            rest.iter_mut().take(zeros.saturating_sub(300)).for_each(|byte| *byte = 0);
        }
        let mut splits = Vec::from_iter(splits.iter().map(|split| 1 + split.index(log.len() - 1) as u64));
        splits.sort();
        let (source, snapshots) = (source(log.into()), [segment.base_offset + snapshot]);
        let job = segment.job(&source, &snapshots);
        prop_assert_eq!(job.run_split(&splits), job.run_split(&[]));
        let deep = Job { deep: true, counting: Counting::Records, ..job };
        prop_assert_eq!(deep.run_split(&splits), deep.run_split(&[]));
    }

    #[test]
    fn a_misdirected_page_costs_only_the_batches_on_it(victim: Index, other: Index, to: Index, from: Index) {
        let (victim, other) = (victim.get(&SEGMENTS), other.get(&SEGMENTS));
        let pages = other.log.as_chunks::<4096>().0;
        prop_assume!(victim.path.parent() != other.path.parent() && !pages.is_empty() && victim.log.len() > 4096);
        let (mut log, at) = (victim.log.clone(), to.index(victim.log.len() / 4096) * 4096);
        log[at..at + 4096].copy_from_slice(from.get::<[u8; 4096]>(pages));
        let found = victim.batches_in(&log);
        let is_spared = |(position, header): &(usize, Header)| position + header.size_bytes() as usize <= at || at + 4096 <= *position;
        let lost = victim.batches_in(&victim.log).into_iter().filter(is_spared).find(|batch| !found.contains(batch));
        prop_assert_eq!(lost, None, "{:?} at {}, from {:?}", victim.path, at, other.path);
    }
}

#[test]
fn another_logs_batches_do_not_pass_for_this_ones() {
    for victim in Recorded::of("orders-2") {
        let originals = victim.batches_in(&victim.log);
        for (other, at) in Recorded::of("payments-0").flat_map(|other| [(other, 0), (other, 4096), (other, 8192)]) {
            let (mut log, Some(page)) = (victim.log.clone(), other.log.get(at..at + 4096)) else { continue };
            log[at..at + 4096].copy_from_slice(page);
            let foreign = victim.batches_in(&log).into_iter().find(|batch| !originals.contains(batch));
            assert_eq!(foreign, None, "{:?} at {at}, from {:?}", victim.path, other.path);
        }
    }
}

#[test]
fn a_wrong_length_is_corrected_where_the_values_are_batches() {
    let segment = Recorded::of("nested-0").next().unwrap();
    let originals = segment.batches_in(&segment.log);
    for (position, header) in &originals {
        // Some of these lead exactly to a batch inside a value.
        for length in (0..2 * header.length).step_by(if *position == 0 { 1 } else { 37 }).chain([-1, i32::MAX]) {
            let mut log = segment.log.clone();
            log[position + 8..position + 12].copy_from_slice(&length.to_be_bytes());
            // With the next batch gone, only this one's own records show where it ends.
            let end = position + header.size_bytes() as usize;
            log.iter_mut().skip(end).take(30 * (length % 2 == 0) as usize).for_each(|byte| *byte = 0);
            let mut expected = originals.clone();
            expected.retain(|(other, _)| *other != end || length % 2 != 0);
            assert_eq!(segment.batches_in(&log), expected, "length {length} at {position}");
        }
    }
}

#[test]
fn a_flipped_offset_in_a_compacted_log_costs_no_other_batch() {
    let segment = Recorded::of("accounts-0").next().unwrap();
    let originals = segment.batches_in(&segment.log);
    // Between two gaps, nothing may show which of two batches has the wrong offset.
    let touches_next = |rank: &usize| {
        originals[*rank].1.next_offset() == originals[rank + 1].1.base_offset
            && originals[rank + 1].1.next_offset() == originals[rank + 2].1.base_offset
    };
    for rank in (0..originals.len() - 2).filter(touches_next) {
        let (position, header) = &originals[rank];
        for bit in 0..12 {
            let mut log = segment.log.clone();
            log[*position..position + 8].copy_from_slice(&(header.base_offset.0 ^ (1 << bit)).to_be_bytes());
            let found = segment.batches_in(&log);
            let is_kept = |(other, _): &(usize, Header)| found.iter().any(|(position, _)| position == other);
            let lost = originals.iter().enumerate().find(|(other, batch)| *other != rank && !is_kept(batch));
            assert_eq!(lost, None, "bit {bit} of the batch at {position}");
        }
    }
}

#[test]
fn a_batch_whose_frame_is_zeroed_gets_its_epoch_from_the_epoch_file() {
    for segment in Recorded::of("orders-2") {
        let originals = segment.batches_in(&segment.log);
        for [_, (hole, _), spared @ (position, _), _] in originals.array_windows() {
            let mut log = segment.log.clone();
            log[*hole..position + 17].fill(0);
            assert!(segment.batches_in(&log).contains(spared), "{spared:?}");
        }
    }
}

#[test]
fn a_bad_sector_costs_only_the_batches_on_it_and_is_not_called_corrupt() {
    for segment in SEGMENTS.iter().step_by(5) {
        let content = Content::from(segment.log.clone());
        let whole = source(content.clone());
        let batches = Vec::from_iter(Walker::new(&whole, segment.job(&whole, &[]).hints).map(|item| match item {
            Item::Batch(batch) => batch.position..batch.end(),
            Item::Damage(damage) => panic!("{damage}"),
        }));
        for sector in 0..content.size_bytes().div_ceil(SECTOR_BYTES).min(16) {
            let (from, to) = (sector * SECTOR_BYTES, (sector + 1) * SECTOR_BYTES);
            let spared = batches.iter().filter(|batch| batch.end <= from || to <= batch.start).count() as u64;
            let (summary, _) = segment.job(&source(with_bad_sector(&content, sector)), &[]).run();
            let is_unread =
                |fault: &Fault| fault.damage().is_some_and(|damage| matches!(damage.cause, Cause::Unread(_)));
            let place = format!("sector {sector} of segment {}: {:?}", segment.base_offset, summary.faults);
            assert!(
                summary.faults.iter().all(is_unread) && (!summary.faults.is_empty() || summary.read_error.is_some()),
                "{place}"
            );
            assert!(summary.batches >= spared, "{} of {spared} batches with {place}", summary.batches);
        }
    }
}

#[test]
fn a_bad_sector_gives_one_finding_and_no_forecast() {
    let dir = Path::new("fixtures/damaged/data");
    let logs = ["orders-0", "payments-0", "__cluster_metadata-0"]
        .into_iter()
        .flat_map(|partition_dir| dir.join(partition_dir).read_dir().unwrap());
    let check = |store: &Store| {
        crate::check::check(store, &nodes::find(store, &[dir.into()], None).unwrap(), &Options::default())
    };
    let known = check(&Store::default());
    for path in logs
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "log" || end == "checkpoint"))
    {
        let size = path.metadata().unwrap().len();
        for sector in [0, (size - 1) / SECTOR_BYTES] {
            let content = with_bad_sector(&Content::stored(&path, 0..size), sector);
            let report = check(&Store::with_file(&path, content));
            let new = report
                .findings()
                .iter()
                .filter(|new| new.is_alarm() && known.findings().iter().all(|old| old.path != new.path));
            assert_eq!(Vec::from_iter(new.map(|new| (new.code, &new.path))), [(Code::FileUnreadable, &path)]);
            let (forecast, before) = (report.forecast().unwrap(), known.forecast().unwrap());
            assert_eq!(forecast.discarded_records(), before.discarded_records(), "{path:?}");
            assert_eq!(forecast.outcome, Outcome::Unknown, "{path:?}");
        }
    }
}
