//! Walks logs on all cores, with the results of one thread in the same order.
//!
//! A thread takes the next share of a segment, and guesses where its first batch starts. What it finds counts only if
//! the share before it ends in the very state that it assumed. Otherwise it walks its share again.

use std::iter::Peekable;
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::Scope;

use super::collector::Collector;
use super::log::{OpenLog, SelectedLog};
use super::search::Search;
use super::since::Shortcuts;
use super::turns::Turns;
use super::walk::{End, Output, Progress, SelectedSegment, Walk};
use crate::finding::Finding;
use crate::format::Position;
use crate::format::names::Part;
use crate::inspect::findings;
use crate::scan::walker::{Cursor, Walker};

/// The first shares are small, so that a seek or `--limit` reads little.
const SHARE_BYTES: Range<u64> = 64 << 10..16 << 20;
/// Shares are sized to give about this much.
const USUAL_RESULT_BYTES: u64 = 3 << 20;
/// With more than this, a thread waits for its turn.
const MOST_RESULT_BYTES: usize = 8 << 20;

/// Calls `deliver` with each collector in log order. Breaks only if `deliver` does.
pub fn collect<'a, C: Collector>(
    logs: &'a [SelectedLog<'a>],
    new_collector: impl Fn() -> C + Sync,
    mut deliver: impl FnMut(&mut C) -> ControlFlow<()> + Send,
) -> ControlFlow<()> {
    let Some(first) = logs.first() else { return Continue(()) };
    let queue =
        Queue { logs: logs.iter().peekable(), log: None, segment: None, turn: 0, share_bytes: SHARE_BYTES.start };
    let job = Job {
        queue: Mutex::new(queue),
        turns: Turns::new((0, NEW_LOG)),
        search: &first.open().selection.search,
        new_collector: &new_collector,
        deliver: Mutex::new(&mut deliver),
    };
    std::thread::scope(|scope| job.work(scope, rayon::current_num_threads() - 1));
    job.turns.latest().map_or(Break(()), |_| Continue(()))
}

const NEW_LOG: Progress = Progress {
    cursor: Cursor { position: 0, expected_offset: None, leader_epoch: None, after_damage: false },
    passed: 0,
    trusts_times: true,
    ended: None,
};

enum Task<'a> {
    Share(Share<'a>),
    Mark(&'a OpenLog<'a>, Occasion),
}

/// Where a log can have findings that no walk meets.
enum Occasion {
    Start,
    Unreadable(Box<Finding>),
    End,
}

struct Share<'a> {
    segment: Arc<SelectedSegment<'a>>,
    range: Range<Position>,
    /// For a segment's first share.
    start: Option<Cursor>,
    trusts_times: bool,
}

struct Queue<'a> {
    logs: Peekable<std::slice::Iter<'a, SelectedLog<'a>>>,
    log: Option<QueuedLog<'a>>,
    /// With the position of its next share, and the turn of its first.
    segment: Option<(Arc<SelectedSegment<'a>>, Position, u64)>,
    turn: u64,
    share_bytes: u64,
}

struct QueuedLog<'a> {
    log: &'a OpenLog<'a>,
    segments: Range<usize>,
    first_turn: u64,
}

impl<'a> Queue<'a> {
    /// `latest` is where the task of `latest_turn` ended. It spares tasks that would find nothing to do.
    fn next(&mut self, (latest_turn, latest): (u64, Progress)) -> Option<Task<'a>> {
        let Some(queued) = &mut self.log else {
            let log = self.logs.next()?.open();
            self.log = Some(QueuedLog { log, segments: log.segments(), first_turn: self.turn });
            return Some(Task::Mark(log, Occasion::Start));
        };
        let (log, in_log) = (queued.log, if latest_turn > queued.first_turn { latest } else { NEW_LOG });
        if let Some((segment, position, first_turn)) = self.segment.take() {
            let in_segment = if latest_turn >= first_turn { latest } else { NEW_LOG };
            if in_segment.ended.is_none() {
                return Some(self.share(segment, position.max(in_segment.passed), None, first_turn, in_log));
            }
        }
        let Some(number) = queued.segments.next().filter(|_| in_log.ended != Some(End::Selection)) else {
            self.log = None;
            return Some(Task::Mark(log, Occasion::End));
        };
        let files = &log.log.partition_dir.segments[number];
        let path = log.log.partition_dir.path_of(files, Part::Log);
        let open = match log.log.segment(files) {
            Ok(open) => open,
            Err(cause) => {
                return Some(Task::Mark(log, Occasion::Unreadable(findings::unreadable(&path, &cause).into())));
            }
        };
        let shortcuts = Shortcuts::before(*log.selection.times.start(), &log.log, &open);
        let mut walker = open.walker();
        walker.read_ahead_to(0);
        walker.seek(log.selection.offsets.start);
        let start = walker.cursor();
        if number == log.segments().start {
            log.pass(number, start);
        }
        let segment = Arc::new(SelectedSegment { log, number, path, open, shortcuts });
        Some(self.share(segment, start.position, Some(start), self.turn, in_log))
    }

    fn share(
        &mut self,
        segment: Arc<SelectedSegment<'a>>,
        from: Position,
        start: Option<Cursor>,
        first_turn: u64,
        latest: Progress,
    ) -> Task<'a> {
        let end = Some(from + self.share_bytes).filter(|end| *end < segment.open.source.size_bytes());
        self.segment = end.map(|end| (segment.clone(), end, first_turn));
        Task::Share(Share {
            segment,
            range: from..end.unwrap_or(Position::MAX),
            start,
            trusts_times: latest.trusts_times,
        })
    }
}

type Deliver<'a, C> = &'a mut (dyn FnMut(&mut C) -> ControlFlow<()> + Send);

struct Job<'a, 'f, C> {
    queue: Mutex<Queue<'a>>,
    /// Each task passes on its own turn, and where it ended.
    turns: Turns<(u64, Progress)>,
    search: &'a Search,
    new_collector: &'f (dyn Fn() -> C + Sync),
    deliver: Mutex<Deliver<'f, C>>,
}

impl<'a, C: Collector> Job<'a, '_, C> {
    /// Starts up to `more_threads` others, one by one, if there is enough to do.
    fn work<'s>(&'s self, scope: &'s Scope<'s, '_>, mut more_threads: usize) {
        let mut worker = Worker { job: self, collector: (self.new_collector)(), search: self.search.clone() };
        let mut take = |last_share: Option<(u64, u64)>| {
            let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some((read_bytes, result_bytes)) = last_share {
                let fitting = read_bytes.saturating_mul(USUAL_RESULT_BYTES) / result_bytes.max(1);
                queue.share_bytes = fitting.min(2 * queue.share_bytes).clamp(SHARE_BYTES.start, SHARE_BYTES.end);
            }
            let task = queue.next(self.turns.latest()?)?;
            queue.turn += 1;
            if more_threads > 0 && (queue.share_bytes > 2 * SHARE_BYTES.start || queue.logs.peek().is_some()) {
                let more = std::mem::take(&mut more_threads) - 1;
                // Without another thread, the work only takes longer.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || self.work(scope, more));
            }
            Some((queue.turn - 1, task))
        };
        let mut next = take(None);
        while let Some((turn, task)) = next.take() {
            let mut share = match task {
                Task::Share(share) => share,
                Task::Mark(log, occasion) => {
                    next = worker.mark(turn, log, occasion).continue_value().and_then(|()| take(None));
                    continue;
                }
            };
            // One walker serves all of this thread's shares of a segment, and keeps its buffers.
            let (segment, mut turn) = (share.segment.clone(), turn);
            let mut walker = segment.open.walker();
            loop {
                next = worker.share(turn, &share, &mut walker).continue_value().and_then(|sizes| take(Some(sizes)));
                match next.take_if(|(_, task)| matches!(task, Task::Share(it) if Arc::ptr_eq(&it.segment, &segment))) {
                    Some((its_turn, Task::Share(its_share))) => (turn, share) = (its_turn, its_share),
                    _ => break,
                }
            }
        }
    }

    fn deliver(&self, collector: &mut C) -> ControlFlow<()> {
        let flow = (self.deliver.lock().unwrap_or_else(PoisonError::into_inner))(collector);
        flow.map_break(|()| self.turns.stop())
    }

    fn wait_for(&self, turn: u64) -> ControlFlow<(), Progress> {
        self.turns.wait_for(turn).map_or(Break(()), |(_, progress)| Continue(progress))
    }
}

struct Worker<'j, 'a, 'f, C> {
    job: &'j Job<'a, 'f, C>,
    collector: C,
    search: Search,
}

/// The others would wait for ever for a thread that has panicked.
impl<C> Drop for Worker<'_, '_, '_, C> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.job.turns.stop();
        }
    }
}

impl<C: Collector> Worker<'_, '_, '_, C> {
    fn mark(&mut self, turn: u64, log: &OpenLog, occasion: Occasion) -> ControlFlow<()> {
        let at_start = if let Occasion::Start = occasion { log.findings_at_start() } else { Vec::new() };
        let before = self.job.wait_for(turn)?;
        let is_selected = before.ended != Some(End::Selection);
        let (findings, progress) = match occasion {
            Occasion::Start => (at_start, NEW_LOG),
            Occasion::Unreadable(finding) => (Vec::from_iter(is_selected.then_some(*finding)), before),
            Occasion::End => (log.findings_at_end(is_selected), before),
        };
        if !findings.is_empty() {
            self.collector.start(&log.origin(&log.batches.path));
            findings.into_iter().for_each(|finding| self.collector.mark(finding.into()));
            self.job.deliver(&mut self.collector)?;
        }
        self.job.turns.pass_on((turn, progress));
        Continue(())
    }

    /// Returns how many bytes it read, and how many it collected.
    fn share(&mut self, turn: u64, share: &Share, walker: &mut Walker) -> ControlFlow<(), (u64, u64)> {
        let segment = &*share.segment;
        let guess = match share.start {
            Some(cursor) => Some((cursor.position, cursor)),
            None => walker.guess_cursor_after(share.range.start),
        };
        let assumed =
            guess.map(|(passed, cursor)| Progress { cursor, passed, trusts_times: share.trusts_times, ended: None });
        let mut output =
            Attempt { job: self.job, collector: &mut self.collector, turn, share, assumed, delivered_bytes: 0 };

        let end = loop {
            output.collector.start(&segment.log.origin(&segment.path));
            let walked = match output.assumed {
                Some(progress) => {
                    Walk { segment, search: &self.search, output: &mut output, progress }.run(walker, share.range.end)
                }
                None => Continue(NEW_LOG),
            };
            match (walked, output.wait_for_turn()) {
                (Break(Stop::Work), _) | (_, Break(Stop::Work)) => return Break(()),
                (Continue(end), Continue(())) => break end,
                _ => {}
            }
        };
        let result_bytes = output.delivered_bytes + output.collector.size_bytes() as u64;
        self.job.deliver(output.collector)?;
        if end.ended != Some(End::Selection) {
            segment.log.pass(segment.number, end.cursor);
        }
        self.job.turns.pass_on((turn, end));
        Continue((end.cursor.position.saturating_sub(share.range.start), result_bytes))
    }
}

enum Stop {
    Work,
    WrongGuess,
}

/// One thread's walk through one share.
struct Attempt<'w, 'a, 'f, C> {
    job: &'w Job<'a, 'f, C>,
    collector: &'w mut C,
    turn: u64,
    share: &'w Share<'w>,
    assumed: Option<Progress>,
    delivered_bytes: u64,
}

impl<C: Collector> Output for Attempt<'_, '_, '_, C> {
    type Collector = C;
    type Stop = Stop;

    #[inline(always)]
    fn collector(&mut self) -> &mut C {
        self.collector
    }

    #[inline(always)]
    fn make_room(&mut self) -> ControlFlow<Stop> {
        if self.collector.size_bytes() < MOST_RESULT_BYTES { Continue(()) } else { self.deliver_early() }
    }

    fn wait_for_turn(&mut self) -> ControlFlow<Stop> {
        let before = self.job.wait_for(self.turn).map_break(|()| Stop::Work)?;
        let start = match self.share.start.filter(|_| before.ended != Some(End::Selection)) {
            Some(cursor) => Progress { cursor, passed: cursor.position, ended: None, ..before },
            None => before,
        };
        if self.assumed.replace(start) == Some(start) { Continue(()) } else { Break(Stop::WrongGuess) }
    }
}

impl<C: Collector> Attempt<'_, '_, '_, C> {
    #[cold]
    fn deliver_early(&mut self) -> ControlFlow<Stop> {
        self.wait_for_turn()?;
        self.delivered_bytes += self.collector.size_bytes() as u64;
        self.job.deliver(self.collector).map_break(|()| Stop::Work)?;
        self.collector.start(&self.share.segment.log.origin(&self.share.segment.path));
        Continue(())
    }
}
