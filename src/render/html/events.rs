//! The timeline on the page. Failures and losses stand out, and the routine between them is folded away.

use indexmap::IndexMap;

use super::allowance::Allowance;
use crate::format::Timestamp;
use crate::render::timeline::lines::Line;
use crate::render::timeline::{opening, sentence};
use crate::sys::path::Shown;
use crate::timeline::event::{BrokerChange, Event, Kind};
use crate::timeline::{Timeline, fold};

/// For the failures and losses, and again for the rest.
const MOST_BYTES: usize = 400_000;
/// Of the events that one line sums up.
const MOST_PARTS: usize = 40;
const LONGEST_STORY: usize = 6;
/// Brokers that fail this soon after each other are one entry of the story.
const ONE_FAILURE_MS: i64 = 60_000;

pub struct Events<'a> {
    pub history: Vec<String>,
    pub caveats: Vec<String>,
    /// In order.
    pub entries: Vec<Entry<'a>>,
    /// The latest failures and losses, for the top of the page.
    pub story: Vec<Entry<'a>>,
    pub has_longer_story: bool,
    pub left_out: usize,
}

pub struct Entry<'a> {
    pub number: usize,
    pub line: Line<'a>,
    pub event_count: usize,
    /// The first of those events, if there are several.
    pub parts: Vec<Line<'a>>,
}

impl<'a> Events<'a> {
    /// Where there is no room for all, the latest are kept.
    pub fn of(timeline: &'a Timeline, lists_all: bool) -> Self {
        let (folded, mut entries) = (fold(&timeline.events), Vec::new());
        let mut allowances = [(); 2].map(|()| Allowance::new(MOST_BYTES, lists_all));
        for (rank, events) in folded.iter().enumerate().rev() {
            let is_notable = is_notable(events);
            let allowance = &mut allowances[usize::from(is_notable)];
            if !allowance.is_spent() {
                let parts = events.iter().take(if is_notable && events.len() > 1 { MOST_PARTS } else { 0 });
                let parts: Vec<_> = parts.map(|event: &&Event| Line::of(&[event])).collect();
                let entry = Entry { number: rank + 1, line: Line::of(events), event_count: events.len(), parts };
                for line in entry.parts.iter().chain([&entry.line]) {
                    allowance.spend([line.sentence.as_str(), &line.proof.path.shown()]);
                }
                entries.push(entry);
            }
        }
        entries.reverse();
        let caveats = timeline.caveats.iter().map(|it| format!("{}: {}", it.path.shown(), it.message)).collect();
        let ((story, has_longer_story), left_out) = (story(&folded), folded.len() - entries.len());
        Self { history: opening::history(timeline), caveats, entries, story, has_longer_story, left_out }
    }

    /// Notable and routine entries in turn.
    pub fn runs(&self) -> impl Iterator<Item = &[Entry<'a>]> {
        self.entries.chunk_by(|one, next| one.line.is_notable == next.line.is_notable)
    }
}

/// All the losses are one entry here, and so are the divergences, the hanging transactions, and brokers that fail one
/// after another. Each has the number of its first line. Also tells whether earlier entries were left out.
fn story<'a>(folded: &[Vec<&'a Event>]) -> (Vec<Entry<'a>>, bool) {
    let (mut entries, mut failures) = (IndexMap::<_, Vec<_>>::new(), None::<(usize, Timestamp)>);
    for (rank, events) in folded.iter().enumerate().filter(|(_, events)| is_notable(events)) {
        let Event { kind, span, .. } = events[0];
        let earlier = failures.take();
        let key = match (kind, span) {
            (Kind::Loss(_) | Kind::Diverged(_) | Kind::OpenTransaction(_), _) => (kind.word(), 0),
            (Kind::Broker { change, .. }, Some(span)) if *change != BrokerChange::LogDirsFailed => {
                let earlier = earlier.filter(|(_, time)| span.start - *time <= ONE_FAILURE_MS);
                ("", failures.insert((earlier.map_or(rank, |(first, _)| first), span.start)).0)
            }
            _ => ("", rank),
        };
        entries.entry(key).or_default().push(rank);
    }
    let entry = |ranks: Vec<usize>| {
        let events = Vec::from_iter(ranks.iter().flat_map(|rank| &folded[*rank]).copied());
        let mut line = Line::of(&events);
        if ranks.len() > 1 && matches!(events[0].kind, Kind::Broker { .. }) {
            line.sentence = sentence::of_failures(&events);
        }
        Entry { number: ranks[0] + 1, line, event_count: events.len(), parts: Vec::new() }
    };
    let earlier = entries.len().saturating_sub(LONGEST_STORY);
    (entries.into_values().skip(earlier).map(entry).collect(), earlier > 0)
}

fn is_notable(events: &[&Event]) -> bool {
    events.iter().any(|event| event.kind.is_notable())
}
