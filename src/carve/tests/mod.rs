mod disk;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use super::name::{Name, Proof};
use super::search::SHARE_BYTES;
use crate::format::batch::{Header, TRANSACTIONAL};
use crate::format::control::{Marker, Outcome};
use crate::format::tests::recordings::{batches, recorded_files};
use crate::format::{LeaderEpoch, Offset};
use crate::store::content::{Content, Piece};
use crate::store::source::Source;
use disk::{BLOCK, Batches, Dice, Workload, batch_of, carve, carve_twice, in_blocks, interleaved, logs_on};

fn sorted(mut logs: Vec<Batches>) -> Vec<Batches> {
    logs.sort();
    logs
}

fn end_of(batch: &[u8]) -> Offset {
    Header::parse(batch).next_offset()
}

/// Every batch that is `wanted` is there, and each log has only batches of one of the `true_logs`.
#[track_caller]
fn assert_unmixed(found: &[Batches], true_logs: &[Batches], wanted: &[Vec<u8>], case: &str) {
    let true_logs = Vec::from_iter(true_logs.iter().map(BTreeSet::from_iter));
    for log in found {
        let offsets = Vec::from_iter(log.iter().map(|batch| Header::parse(batch).last_offset));
        let is_pure = true_logs.iter().any(|true_log| log.iter().all(|batch| true_log.contains(batch)));
        assert!(is_pure && offsets.is_sorted_by(|a, b| a < b), "{case}: {offsets:?} is no part of one log");
    }
    let found = BTreeSet::from_iter(found.iter().flatten());
    assert_eq!(wanted.iter().filter(|batch| !found.contains(batch)).count(), 0, "{case}: batches are missing");
}

/// Every message format and codec, transactions, compaction, and values that are batches.
#[test]
fn recorded_nodes_come_back_from_small_extents() {
    let recorded = recorded_files("fixtures");
    for archive in ["kafka-4.4.0.tar.zst", "kafka-0.10.2.2.tar.zst", "kafka-2.8.2-upgraded.tar.zst"] {
        let (mut files, mut logs) = (Vec::new(), BTreeMap::<_, Batches>::new());
        let is_segment = |path: &std::path::Path| path.extension().is_some_and(|extension| extension == "log");
        for (path, bytes) in recorded.iter().filter(|(path, _)| path.starts_with(format!("{archive}/clean"))) {
            if is_segment(path) && bytes.len() < 200_000 {
                logs.entry(path.parent()).or_default().extend(batches(bytes).map(Vec::from));
                files.push(bytes.clone());
            }
        }
        let logs = Vec::from_iter(logs.into_values());
        for percent in [0, 15] {
            let (image, untouched) = interleaved(&files, 2..=6, percent, &mut Dice(1));
            let found = logs_on(&image);
            assert_unmixed(&found, &logs, &untouched, archive);
            assert!(found.len() <= 2 * logs.len(), "{archive}: {} logs for {}", found.len(), logs.len());
        }
    }
}

#[test]
fn a_batch_is_joined_wherever_a_block_ends_in_it() {
    let other = Workload { batches: 20, ..Workload::USUAL }.log(&mut Dice(2));
    for cut in (1..70).chain([200, 370]) {
        let first = batch_of(70_000, &[&vec![7; BLOCK - cut - 70]]);
        assert_eq!(first.len(), BLOCK - cut);
        let log = vec![first, batch_of(70_001, &[&Dice(3).bytes(300)]), batch_of(70_002, &[b"last"])];
        let file = log.concat();
        let image = in_blocks(&[&file[BLOCK..], &other.concat(), &file[..BLOCK], &Dice(4).bytes(BLOCK)]);
        assert!(logs_on(&image) == sorted(vec![log, other.clone()]), "cut after {cut} bytes");
    }
}

#[test]
fn a_batch_in_many_extents_is_joined_also_at_the_end_of_its_file() {
    let dice = &mut Dice(5);
    let workload = Workload { batches: 6, records: 100..=200, value_bytes: 100..=300, ..Workload::USUAL };
    let logs = vec![workload.log(dice), workload.log(dice)];
    let (image, _) = interleaved(&[logs[0].concat(), logs[1].concat()], 1..=2, 0, dice);
    assert!(logs_on(&image) == sorted(logs));
}

#[test]
fn a_file_is_found_although_its_first_zero_completes_another_batch() {
    let log = vec![batch_of(0, &[&[7; BLOCK - 69]]), batch_of(1, &[b"next"])];
    let (file, other) = (log.concat(), Workload::USUAL.log(&mut Dice(17)));
    assert_eq!(log[0].len(), BLOCK + 1);
    assert!(logs_on(&in_blocks(&[&file[..BLOCK], &other.concat(), &file[BLOCK..]])) == sorted(vec![log, other]));
}

#[test]
fn one_flipped_bit_costs_its_batch() {
    let mut log = Workload::USUAL.log(&mut Dice(6));
    let mut image = in_blocks(&[&log.concat()]);
    image[log[..50].concat().len() + 65] ^= 1;
    let (carved, found) = carve(image.into(), SHARE_BYTES);
    let lost = Header::parse(&log.remove(50)).offsets();
    assert!(found == [log]);
    assert_eq!((Vec::from_iter(carved.logs[0].written.gaps()), carved.missed.incomplete), (vec![lost], 1));
}

#[test]
fn partitions_of_one_topic_are_never_mixed() {
    let in_step = Workload { batches: 500, records: 1..=1, value_bytes: 100..=100, ..Workload::USUAL };
    let workloads = [
        ("one producer", Workload::USUAL),
        ("no producer ids", Workload { producer_ids: -1..=-1, ..Workload::USUAL }),
        ("three producers", Workload { producer_ids: 5..=7, ..Workload::USUAL }),
        ("batches that end with their sectors", Workload { batches: 150, value_bytes: 442..=442, ..in_step.clone() }),
        ("equal values", Workload { value_bytes: 0..=0, ..in_step.clone() }),
        ("equal offsets and sizes", in_step),
    ];
    for ((name, workload), seed) in workloads.iter().flat_map(|workload| (0..4).map(move |seed| (workload, seed))) {
        let dice = &mut Dice(seed);
        let logs = Vec::from_iter((0..4).map(|_| workload.log(dice)));
        let files = Vec::from_iter(logs.iter().flat_map(|log| log.chunks(log.len() / 2)).map(<[_]>::concat));
        // Partitions in step cannot be told apart once one of them has lost the place where they look alike.
        let percent = if workload.records == (1..=1) { 0 } else { 5 * seed as usize };
        let (image, untouched) = interleaved(&files, 1..=4, percent, dice);
        let wanted = if workload.records == (1..=1) { &[] } else { &untouched[..] };
        let found = logs_on(&image);
        assert_unmixed(&found, &logs, wanted, &format!("{name}, seed {seed}"));
        assert!(100 * found.concat().len() >= 99 * untouched.len(), "{name}, seed {seed}");
    }
}

#[test]
fn a_gap_is_crossed_only_on_evidence() {
    let far_apart =
        |first: &[Vec<u8>], second: &[Vec<u8>]| logs_on(&in_blocks(&[&second.concat(), &first.concat()])).len();
    let dice = &mut Dice(7);
    let unkeyed = Workload::USUAL.log(dice);
    assert_eq!(far_apart(&unkeyed[..60], &unkeyed[60..]), 1);
    assert_eq!(far_apart(&unkeyed[..60], &unkeyed[70..]), 2);
    for hash in 0..2 {
        let [one, other] = [0, 1].map(|number| Workload { keys: Some((hash, number, 3)), ..Workload::USUAL }.log(dice));
        assert_eq!([far_apart(&one[..60], &one[70..]), far_apart(&one[..60], &other[70..])], [1, 2]);
    }
    let mut image = in_blocks(&[&unkeyed.concat()]);
    image[4 * BLOCK..7 * BLOCK].fill(0xaa);
    assert_eq!(logs_on(&image).len(), 1);
}

#[test]
fn the_next_offset_is_not_enough_against_epochs_sequences_or_times() {
    let log = Workload { records: 4..=4, ..Workload::USUAL }.log(&mut Dice(8));
    let count_with = |change: fn(Header) -> Header| {
        let later = log[60..].iter().map(|batch| change(Header::parse(batch)).encode(&batch[61..]));
        let earlier = log[..60]
            .iter()
            .map(|batch| Header { leader_epoch: LeaderEpoch(3), ..Header::parse(batch) }.encode(&batch[61..]));
        logs_on(&in_blocks(&[&Vec::from_iter(earlier).concat(), &Vec::from_iter(later).concat()])).len()
    };
    const LATER: LeaderEpoch = LeaderEpoch(4);
    assert_eq!(count_with(|batch| Header { leader_epoch: LATER, ..batch }), 1);
    assert_eq!(count_with(|batch| batch), 2);
    assert_eq!(count_with(|batch| Header { leader_epoch: LATER, base_sequence: batch.base_sequence + 1, ..batch }), 2);
    assert_eq!(count_with(|batch| Header { leader_epoch: LATER, producer_id: 6, ..batch }), 2);
    assert_eq!(
        count_with(|batch| Header { leader_epoch: LATER, max_timestamp: batch.max_timestamp - 60_000, ..batch }),
        2
    );
}

#[test]
fn segments_between_other_bytes_need_no_alignment() {
    let dice = &mut Dice(9);
    let log = Workload::USUAL.log(dice);
    let image = Vec::from_iter(log.chunks(40).rev().flat_map(|segment| [dice.bytes(777), segment.concat()])).concat();
    assert!(logs_on(&image) == [log]);
}

#[test]
fn another_files_header_after_a_split_one_is_no_next_record() {
    let log = vec![batch_of(0, &[&[7; BLOCK - 73]])];
    let (rest, next) = (batch_of(900, &[b"of another log"]), batch_of(1, &[b"lost"]));
    assert!(logs_on(&in_blocks(&[&[&log[0][..], &next[..3]].concat(), &rest[2..]])).contains(&log));
}

#[test]
fn copies_are_written_once_and_two_histories_twice() {
    let log = Workload::USUAL.log(&mut Dice(13));
    let parts = [&log[..80], &log[20..30], &log[..80], &log[60..120], &log[110..]].map(<[_]>::concat);
    assert!(logs_on(&in_blocks(&parts.each_ref().map(|part| &part[..]))) == [log.clone()]);

    let next = end_of(&log[99]).0;
    let diverged = [&log[..100], &[batch_of(next, &[b"written after a truncation"])]].concat();
    assert!(logs_on(&in_blocks(&[&log.concat(), &diverged.concat()])) == sorted(vec![log, diverged]));
}

#[test]
fn the_threads_shares_change_nothing() {
    let dice = &mut Dice(14);
    let logs = vec![Workload::USUAL.log(dice), Workload { producer_ids: 8..=9, ..Workload::USUAL }.log(dice)];
    let (image, _) = interleaved(&[logs[0].concat(), logs[1].concat()], 1..=5, 0, dice);
    for share_bytes in [512, 1536, 20_480] {
        assert!(sorted(carve(image.clone().into(), share_bytes).1) == sorted(logs.clone()), "{share_bytes}");
    }
}

fn with_bad_sector(image: &[u8], position: u64) -> Content {
    Content::from(image.to_vec()).spliced([(position..position + 512, Content::from_iter([Piece::Failing(512)]))])
}

#[test]
fn a_bad_sector_is_reported_and_costs_only_its_batches() {
    let log = Workload::USUAL.log(&mut Dice(15));
    let image = in_blocks(&[&log.concat()]);
    let [good, bad] =
        [image.clone().into(), with_bad_sector(&image, 20_480)].map(|it| Source::of(it, Default::default()));
    let (carved, found) = carve_twice(&bad, &bad, SHARE_BYTES);
    assert_eq!(
        Vec::from_iter(carved.missed.unread.iter().map(|it| (it.range.start, it.range.end))),
        [(20_480, 20_992)]
    );
    assert!(!carved.is_complete() && found.concat().len() >= log.len() - 3);
    assert_unmixed(&found, std::slice::from_ref(&log), &[], "bad at once");

    let (carved, found) = carve_twice(&good, &bad, SHARE_BYTES);
    assert!(!carved.is_complete());
    assert_eq!(carved.missed.failed + found.concat().len() as u64, log.len() as u64);
    assert_unmixed(&found, &[log], &[], "bad after the search");
}

#[test]
fn a_transaction_that_is_open_at_a_gap_is_reported() {
    let data = |offset: i64| {
        let batch = batch_of(offset, &[&[1; 100]]);
        let header = Header { attributes: TRANSACTIONAL, producer_id: 5, producer_epoch: 0, ..Header::parse(&batch) };
        Header { base_sequence: offset as i32 / 2, ..header }.encode(&batch[61..])
    };
    let marker = |offset: i64, outcome| {
        let time = Header::parse(&data(offset)).max_timestamp;
        Marker { outcome, coordinator_epoch: 0 }.encode_batch(Offset(offset), LeaderEpoch(0), (5, 0), time)
    };
    let mut log =
        [data(0), marker(1, Outcome::Commit), data(2), marker(3, Outcome::Abort), data(4), marker(5, Outcome::Commit)];
    assert_eq!(carve(in_blocks(&[&log.concat()]).into(), SHARE_BYTES).0.logs[0].written.open_at_gaps, []);
    log[3][70] ^= 1;
    assert_eq!(carve(in_blocks(&[&log.concat()]).into(), SHARE_BYTES).0.logs[0].written.open_at_gaps, [Offset(2)]);
}

#[test]
fn checkpoints_name_a_log_only_beyond_doubt() {
    let name_by = |log: &Batches, entries: &dyn Fn(Offset) -> String, batches: &[usize]| {
        let files = batches.iter().map(|number| entries(end_of(&log[*number])));
        let files = Vec::from_iter(files.map(|lines| format!("0\n{}\n{lines}", lines.lines().count()).into_bytes()));
        let parts = Vec::from_iter(files.iter().map(|file| &file[..]));
        let image = [in_blocks(&parts), in_blocks(&[&log.concat()])].concat();
        match carve(image.into(), SHARE_BYTES).0.logs.remove(0).name {
            Name::Proven(name, Proof::Checkpoints) => name.to_string(),
            Name::Unknown(names) => format!("one of {}", names.len()),
            other => panic!("{other:?}"),
        }
    };
    let (dice, several) = (&mut Dice(16), [10, 30, 50, 70, 90, 110]);
    let log = Workload { records: 10..=30, ..Workload::USUAL }.log(dice);
    let one_fits = |end: Offset| format!("a 0 {end}\nb 0 {}\n", end + 1);
    assert_eq!(name_by(&log, &one_fits, &several), "a-0");
    assert_eq!(name_by(&log, &one_fits, &[30]), "one of 1");
    assert_eq!(name_by(&log, &|end| format!("a 0 {end}\nb 0 {end}\n"), &several), "one of 2");
    let regular = Workload { records: 20..=20, ..Workload::USUAL }.log(dice);
    assert_eq!(name_by(&regular, &one_fits, &several), "one of 0");
    let keyed = Workload { records: 10..=30, keys: Some((0, 1, 2)), ..Workload::USUAL }.log(dice);
    assert_eq!(name_by(&keyed, &|end| format!("a 0 {end}\na 1 {end}\n"), &several), "a-1");
}

/// Each header claims a megabyte, so verifying or joining them all would read the image thousands of times.
#[test]
fn an_image_full_of_headers_is_read_a_limited_number_of_times() {
    let header = |offset: i64| {
        let mut header = batch_of(offset, &[b"abc"])[..64].to_vec();
        header[8..12].copy_from_slice(&(1i32 << 20).to_be_bytes());
        header
    };
    let pacing = std::sync::Arc::<crate::store::source::Pacing>::default();
    let source = Source::of(Vec::from_iter((1..32_000).flat_map(header)).into(), pacing.clone());
    assert!(carve_twice(&source, &source, SHARE_BYTES).1.is_empty());
    assert!(pacing.read_bytes() < 4 << 30, "{}", pacing.read_bytes());
}
