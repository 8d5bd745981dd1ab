//! Chooses the intact batches with which a log goes on after damage. A matching CRC is not enough: a
//! misdirected write leaves another log's batches, and a record's value can itself be a batch.

use super::damage::Undecided;
use super::walker::Walker;
use crate::format::batch::{HEADER_BYTES, Header};
use crate::format::checkpoint::epoch_at;
use crate::format::index::OffsetEntry;
use crate::format::{Offset, Position};

/// A run of so many batches and bytes is the log itself.
const LONG_RUN: (usize, u64) = (64, 16 << 10);
/// So is one of a few large batches.
const LONG_RUN_OF_LARGE_BATCHES: (usize, u64) = (2, 1 << 20);
/// How many runs are compared at a time.
const LOOKAHEAD_RUNS: usize = 4;
const PAGE_BYTES: u64 = 4096;
/// The weight of an objection that no undamaged log raises, and of one that some do.
const STRONG: usize = 2;
const WEAK: usize = 1;
/// Any one source may itself be damaged, so a run is rejected only if two object.
const REJECTED: usize = 2 * STRONG;
/// A run with so many objections is read, but salvage does not rely on it.
const DOUBTED: usize = STRONG + WEAK;

pub(super) struct OverBudget;

/// An intact batch, and where it lies.
pub(super) type Candidate = (Position, Header);

pub(super) struct Resumption {
    /// `None` when no batch of this log follows.
    pub next: Option<Candidate>,
    /// Intact batches of another log lie before it.
    pub skips_foreign_batches: bool,
}

/// Intact batches with no byte between them. It is followed only until it is proven.
struct Run {
    start: Position,
    end: Position,
    headers: Vec<Header>,
    /// Each batch's offset, less the offsets that the batches before it take. They are all equal unless
    /// the log has gaps or an offset is wrong.
    implied_starts: Vec<Offset>,
    offset_count: i64,
    /// It belongs to this file, whatever else speaks against it.
    is_proven: bool,
}

/// A sequence of runs whose offsets ascend. Runs are given by their ranks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Chain {
    weight: u64,
    last: usize,
    second: Option<usize>,
    /// To its first run.
    objections: usize,
}

impl Run {
    fn push(&mut self, header: Header) {
        let own = header.base_offset - self.offset_count;
        // A median outvotes one wrong offset, but not two in a row.
        let is_flipped = |start: Offset| {
            header.base_offset.differs_in_one_bit(start + self.offset_count)
                && header.base_offset != self.last().next_offset()
        };
        self.implied_starts.push(match self.implied_starts[..] {
            [.., earlier, latest] if earlier == latest && is_flipped(latest) => latest,
            _ => own,
        });
        self.offset_count += i64::from(header.last_offset_delta()) + 1;
        self.end += header.size_bytes();
        self.headers.push(header);
    }

    fn size_bytes(&self) -> u64 {
        self.end - self.start
    }

    fn last(&self) -> &Header {
        &self.headers[self.headers.len() - 1]
    }

    /// The median of three batches, so that one wrong offset does not condemn the run.
    fn first_offset(&self) -> Offset {
        let mut starts = self.implied_starts[..self.implied_starts.len().min(3)].to_vec();
        starts.sort_unstable();
        starts[starts.len() / 2]
    }

    /// Likewise.
    fn next_offset(&self) -> Offset {
        let mut starts = self.implied_starts[self.implied_starts.len().saturating_sub(3)..].to_vec();
        starts.sort_unstable();
        starts[(starts.len() - 1) / 2] + self.offset_count
    }

    fn is_long(&self) -> bool {
        is_long_run(self.headers.len(), self.size_bytes())
    }
}

impl Walker<'_> {
    /// Where the log goes on, at or after `from`.
    pub(super) fn resumption(&mut self, mut from: Position) -> Result<Resumption, OverBudget> {
        let (damage_start, mut skips_foreign_batches) = (self.cursor.position, false);
        loop {
            let runs = self.runs_from(from)?;
            let Some(last) = runs.last() else { return Ok(Resumption { next: None, skips_foreign_batches }) };
            if let Some(rank) = self.first_of_best_chain(damage_start, &runs) {
                let next = Some((runs[rank].start, runs[rank].headers[0]));
                return Ok(Resumption { next, skips_foreign_batches: skips_foreign_batches || rank > 0 });
            }
            (from, skips_foreign_batches) = (last.end, true);
        }
    }

    /// Whether the intact batch at `position`, which follows no damage, begins a misdirected write.
    pub(super) fn is_foreign(&mut self, position: Position, header: &Header) -> bool {
        let is_possible = match self.cursor.expected_offset {
            _ if self.cursor.after_damage || !position.is_multiple_of(512) => false,
            // Every log begins with offset 0, so that one proves nothing.
            Some(expected) if position == 0 => header.base_offset != expected || expected == Offset::ZERO,
            Some(expected) => header.base_offset > expected && self.offsets_fit(header),
            None => false,
        };
        // A batch whose length was corrected is not among the runs, so they cannot judge it.
        if !is_possible
            || !header.has_sane_offsets()
            || self.peek(position).is_none_or(|stored| stored.length != header.length)
        {
            return false;
        }
        // A valid log passes here, on its headers alone.
        let run = self.follow(position, *header, false);
        let left = self.window.size_bytes() - run.end;
        if run.is_proven || left == 0 || (left >= 12 && self.window.skip_zeros(run.end) == self.window.size_bytes()) {
            return false;
        }
        self.resumption(position).is_ok_and(|found| found.next.is_none_or(|(start, _)| start > position))
    }

    /// Whether the batch could come next, by the batch before it and the next base offset.
    pub(super) fn offsets_fit(&self, header: &Header) -> bool {
        let expected = self.cursor.expected_offset;
        // A segment that has passed the next one's base offset has a wrong name.
        let limit = self.hints.next_base_offset.filter(|limit| expected <= Some(*limit));
        expected.is_none_or(|expected| (0..1 << 32).contains(&(header.base_offset - expected)))
            && limit.is_none_or(|limit| header.last_offset < limit)
    }

    /// Up to the first that is proven. Records' values are left out.
    fn runs_from(&mut self, mut from: Position) -> Result<Vec<Run>, OverBudget> {
        let mut runs: Vec<Run> = Vec::new();
        while runs.len() < LOOKAHEAD_RUNS && runs.last().is_none_or(|last| !last.is_proven) {
            // Before a segment's first batch, its name may be what is wrong.
            let Some((start, first)) = self.search(from..Position::MAX, self.cursor.is_before_first_batch())? else {
                break;
            };
            let run = self.follow(start, first, true);
            from = run.end;
            let is_value = [first.size_bytes(), run.size_bytes()].iter().any(|size| self.is_record_value(start, *size));
            if !is_value || run.is_long() || self.is_indexed(run.end - run.last().size_bytes(), run.last()) {
                runs.push(run);
            }
        }
        Ok(runs)
    }

    fn follow(&mut self, start: Position, first: Header, verifies_crc: bool) -> Run {
        let mut run = Run {
            start,
            end: start,
            headers: Vec::new(),
            implied_starts: Vec::new(),
            offset_count: 0,
            is_proven: false,
        };

        let mut header = first;
        loop {
            let position = run.end;
            run.push(header);
            let is_known_end =
                |end: Offset| self.hints.next_base_offset == Some(end) || self.hints.past_ends.contains(&end);
            run.is_proven = run.is_long()
                || self.is_indexed(position, &header)
                || (run.end == self.window.size_bytes() && is_known_end(header.next_offset()));
            let Some(next) = self.peek(run.end).filter(|_| !run.is_proven) else { return run };
            if self.starts_another_log(&run, &next) || (verifies_crc && !self.is_intact(run.end, &next)) {
                return run;
            }
            header = self.with_true_offset_delta(run.end, next, Some(header.next_offset())).unwrap_or(next);
        }
    }

    /// A misdirected write can end exactly where a batch starts. One batch that goes back is only a wrong
    /// offset, and batches that occur twice are only repeated.
    fn starts_another_log(&self, run: &Run, next: &Header) -> bool {
        let goes_back = |header: &Header| header.base_offset < run.next_offset();
        next.base_offset <= run.last().last_offset
            && run.headers.len() > 1
            && goes_back(next)
            && self.peek(run.end + next.size_bytes()).is_some_and(|second| goes_back(&second))
            && run.headers.iter().all(|earlier| earlier.crc != next.crc)
    }

    fn is_indexed(&self, position: Position, header: &Header) -> bool {
        self.indexed_offset(position).is_some_and(|offset| header.offsets().contains(&offset) || header.is_wrapper())
    }

    /// Of the runs that may be this log's, the heaviest sequence whose offsets ascend. Either all of them
    /// agree with the segment's name, or none does.
    fn first_of_best_chain(&mut self, damage_start: Position, runs: &[Run]) -> Option<usize> {
        let fits: Vec<_> = runs.iter().map(|run| run.headers.iter().any(|header| self.offsets_fit(header))).collect();
        let is_misnamed =
            runs.iter().zip(&fits).any(|(run, fits)| !fits && (run.is_proven || run.end == self.window.size_bytes()));
        // For each run that is not rejected, the best chain that it starts.
        let mut chains: Vec<Option<Chain>> = vec![None; runs.len()];
        for (rank, run) in runs.iter().enumerate().rev() {
            let later = (rank + 1..runs.len()).filter(|later| fits[*later] == fits[rank]);
            let heaviest = later.clone().filter_map(|later| chains[later]).max().map(|chain| &runs[chain.last]);
            let objections = if run.is_proven {
                0
            } else {
                let gaps = [
                    rank.checked_sub(1).map_or(damage_start, |earlier| runs[earlier].end),
                    runs.get(rank + 1).map_or(self.window.size_bytes(), |next| next.start),
                ];
                let (is_torn, page) = (self.is_torn_at_both_ends(run, gaps), run.start - run.start % PAGE_BYTES);
                let fills_one_page = gaps[0] <= page && (run.end..=gaps[1]).contains(&(page + PAGE_BYTES));
                // A page of this log between two foreign ones has the same shape, so the run after it must be certain.
                let is_misdirected = is_torn && fills_one_page && heaviest.is_some_and(|later| later.is_proven);
                let of_name = if fits[rank] {
                    self.objections_of_other_files(damage_start, run, heaviest)
                } else {
                    weigh([(!is_misnamed, STRONG)])
                };
                // Two runs that disagree speak against each other, so the later one needs more to its credit than its place.
                let is_credible = |later: &&Run| {
                    later.is_proven || later.end == self.window.size_bytes() || later.size_bytes() > run.size_bytes()
                };
                of_name
                    + self.objections_of_contents(run, heaviest.filter(is_credible))
                    + weigh([(self.has_no_room(damage_start, run, heaviest), REJECTED)])
                    + weigh([(is_torn, WEAK), (is_misdirected, WEAK)])
            };
            // Continuing the log or ending the file speaks for it.
            let ends_file = run.end == self.window.size_bytes();
            let is_at_an_end =
                ends_file || (rank == 0 && Some(run.headers[0].base_offset) == self.cursor.expected_offset);
            if objections < REJECTED + weigh([(is_at_an_end, STRONG)]) && (fits[rank] || is_misnamed || run.start == 0)
            {
                // Zeros that end within a lone batch's offset lower it, so that batch must not displace others.
                let may_be_lowered = run.headers.len() == 1 && self.window.peek(run.start.saturating_sub(8)) == [0; 8];
                let weight = match (run.is_proven, ends_file && !may_be_lowered) {
                    (true, _) => 1 << 40,
                    (_, true) => (run.size_bytes() + 2 * PAGE_BYTES) >> objections,
                    _ => run.size_bytes() >> objections,
                };
                let followers = later.filter(|later| self.can_precede(run, &runs[*later]));
                chains[rank] = Some(match followers.filter_map(|later| Some((chains[later]?, later))).max() {
                    Some((rest, second)) => {
                        Chain { weight: weight + rest.weight, last: rest.last, second: Some(second), objections }
                    }
                    None => Chain { weight, last: rank, second: None, objections },
                });
            }
        }
        let best = (0..runs.len()).rev().max_by_key(|rank| chains[*rank].map(|chain| chain.weight))?;
        chains[best]?;
        self.undecided = self.undecided.take().or_else(|| undecided(runs, &chains, best));
        Some(best)
    }

    /// Where one producer's sequences rise as much as the offsets, no other producer wrote in between.
    fn has_no_room(&self, damage_start: Position, run: &Run, later: Option<&Run>) -> bool {
        let (Some(before), Some(after)) = (self.peek(damage_start), later.map(|later| &later.headers[0])) else {
            return false;
        };
        (before.producer_id, before.producer_epoch) == (after.producer_id, after.producer_epoch)
            && before.base_sequence >= 0
            && Some(before.base_offset) == self.cursor.expected_offset
            && before.base_offset + (i64::from(after.base_sequence) - i64::from(before.base_sequence))
                == after.base_offset
            && run.headers.iter().all(|header| header.producer_id != after.producer_id)
    }

    /// The torn batch that ends a run may claim both bytes and offsets of a later run. Then they are of two logs.
    fn can_precede(&self, run: &Run, later: &Run) -> bool {
        let overlaps = |torn: Header| {
            torn.base_offset == run.next_offset()
                && torn.has_sane_contents()
                && run.end + torn.size_bytes() > later.start
                && torn.next_offset() > later.first_offset()
        };
        run.next_offset() <= later.first_offset()
            && !self.peek(run.end).filter(|_| run.end < later.start).is_some_and(overlaps)
    }

    fn contradicts_index(&self, base_offset: Offset, run: &Run) -> bool {
        let next = run.next_offset();
        let entries = self.hints.offset_index.as_chunks().0;
        let before = entries.partition_point(|entry| i64::from(OffsetEntry::parse(entry).position) < run.start as i64);
        let contradicts = |entry: OffsetEntry| match u64::try_from(entry.position) {
            Ok(0) | Err(_) => false,
            Ok(position) if position < run.start => entry.offset(base_offset) >= next,
            // An entry may name a later batch of the same append.
            Ok(position) if position < run.end => run
                .headers
                .iter()
                .scan(run.start, |at, header| Some(std::mem::replace(at, *at + header.size_bytes())))
                .all(|start| start != position),
            Ok(_) => entry.offset(base_offset) < next,
        };
        entries[before.saturating_sub(1)..].iter().take(2).map(OffsetEntry::parse).any(contradicts)
    }

    /// A log ends only between two batches. The torn batch after the run counts too, if it continues the run.
    fn spans_a_past_end(&self, run: &Run) -> bool {
        let torn = Header::parse(&self.window.peek::<HEADER_BYTES>(run.end));
        let continues = torn.is_framed() && torn.has_sane_contents() && torn.base_offset == run.next_offset();
        let spans = |header: &Header| {
            let inside = header.base_offset + 1..=header.last_offset;
            !header.is_legacy() && self.hints.past_ends.iter().any(|end| inside.contains(end))
        };
        let is_contiguous = run.implied_starts.iter().all(|start| *start == run.implied_starts[0]);
        is_contiguous && run.headers.iter().chain(continues.then_some(&torn)).any(spans)
    }

    /// How much the index, the log's past ends and the size of the damage speak against the run's offsets.
    fn objections_of_other_files(&self, damage_start: Position, run: &Run, later: Option<&Run>) -> usize {
        let (first, next) = (run.first_offset(), run.next_offset());
        let (Some(base_offset), Some(expected)) = (self.hints.base_offset, self.cursor.expected_offset) else {
            return 0;
        };
        // An index that contradicts a proven run too is another segment's.
        let is_own_index = later.is_none_or(|later| !later.is_proven || !self.contradicts_index(base_offset, later));
        let by_index = is_own_index && self.contradicts_index(base_offset, run);

        let is_active = self.hints.next_base_offset.is_none();
        let last_end = self.hints.past_ends.iter().max().filter(|end| is_active && **end > expected);
        let has_gaps = run.headers.iter().any(Header::shows_compaction) || first + run.offset_count != next;
        let is_dense = !has_gaps && (is_active || run.headers.len() > 2);
        let lost_too_many = is_dense && first - expected > (run.start - damage_start) as i64;
        // Records vary in size, but seldom by this much.
        let fitting = ((run.start - damage_start) as i64).saturating_mul(run.offset_count) / run.size_bytes() as i64;
        let lost_many = (first - expected) / 8 > fitting;
        // Only in the active segment is a gap unlikely to be the cleaner's.
        weigh([
            (by_index, STRONG),
            (self.spans_a_past_end(run), STRONG),
            (first < base_offset && !run.headers[0].is_wrapper(), STRONG),
            (last_end.is_some_and(|end| first >= *end), STRONG),
            (lost_too_many && is_active, WEAK),
            (lost_many && is_dense, WEAK),
        ])
    }

    /// How much the epoch file, the neighbours' epochs, their times and their format speak against the run.
    fn objections_of_contents(&self, run: &Run, later: Option<&Run>) -> usize {
        let (epochs, later) = (self.hints.epochs, later.map(|later| &later.headers[0]));
        let against_file = |header: &Header| match epoch_at(epochs, header.last_offset) {
            // The file may lack the latest epochs.
            Some(listed) if header.leader_epoch > listed => epochs.last().is_some_and(|last| last.epoch > listed),
            Some(listed) => header.leader_epoch < listed && (header.is_legacy() || header.leader_epoch.is_set()),
            None => false,
        };
        let against_neighbours = |header: &Header| {
            Some(header.leader_epoch) < self.cursor.leader_epoch
                || later.is_some_and(|later| later.leader_epoch < header.leader_epoch)
        };
        let format = |header: &Header| {
            (header.magic, header.has_log_append_time(), header.is_transactional(), header.producer_id >= 0)
        };
        let most = |objects: &dyn Fn(&Header) -> bool| {
            2 * run.headers.iter().filter(|header| objects(header)).count() > run.headers.len()
        };
        let all = |objects: &dyn Fn(&Header) -> bool| run.headers.iter().all(objects);
        weigh([
            (most(&against_file), STRONG),
            (most(&against_neighbours), STRONG),
            (
                later.is_some_and(|later| {
                    later.max_timestamp.is_set() && all(&|header| header.max_timestamp > later.max_timestamp)
                }),
                WEAK,
            ),
            (later.is_some_and(|later| all(&|header| format(header) != format(later))), WEAK),
        ])
    }

    /// One misdirected write explains both ends of a run. Zeros, or a batch that is only corrupt, explain their own.
    fn is_torn_at_both_ends(&mut self, run: &Run, [from, to]: [Position; 2]) -> bool {
        let is_one_bad_batch =
            |start: Position, end: Position| self.peek(start).is_some_and(|header| start + header.size_bytes() == end);
        let is_cut_short = to == self.window.size_bytes() && run.size_bytes() > PAGE_BYTES;
        run.end < to
            && !(is_cut_short || is_one_bad_batch(from, run.start) || is_one_bad_batch(run.end, to))
            && self.long_zeros(from..run.start).is_none()
            && self.long_zeros(run.end..to.min(run.end + PAGE_BYTES)).is_none()
    }
}

/// Whether so many valid batches in a row are more than a misdirected write leaves.
pub fn is_long_run(batches: usize, size_bytes: u64) -> bool {
    [LONG_RUN, LONG_RUN_OF_LARGE_BATCHES].iter().any(|(count, size)| batches >= *count && size_bytes >= *size)
}

/// A reader needs some answer, so the heaviest chain is always taken. But weight is no proof.
fn undecided(runs: &[Run], chains: &[Option<Chain>], best: usize) -> Option<Undecided> {
    let chain = chains[best]?;
    let members: Vec<_> = std::iter::successors(Some(best), |rank| chains[*rank]?.second).collect();
    let is_displaced =
        |rank: &usize| !members.contains(rank) && chains[*rank].is_some_and(|it| it.objections < DOUBTED);
    let (run, rival) = match (0..runs.len()).find(is_displaced).filter(|_| !runs[chain.last].is_proven) {
        Some(displaced) => (&runs[displaced], Some(runs[best].start)),
        None if chain.objections >= DOUBTED => (&runs[best], None),
        None => return None,
    };
    Some(Undecided { range: run.start..run.end, offsets: run.first_offset()..run.next_offset(), rival })
}

fn weigh<const N: usize>(objections: [(bool, usize); N]) -> usize {
    objections.iter().filter(|(is_raised, _)| *is_raised).map(|(_, weight)| weight).sum()
}
