//! Words for nodes, partitions and times, which several events' sentences share.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use crate::timeline::event::{Clock, Event, Span};
use crate::words::{self, counted};

/// `1, 2, 3`, or `1-40` for many. In the given order.
pub fn ids(ids: &[i32]) -> String {
    match ids.len() {
        0 => "none".to_owned(),
        1..=5 => Vec::from_iter(ids.iter().map(i32::to_string)).join(", "),
        _ => words::runs(ids),
    }
}

/// `node 1`, `brokers 2, 3`. Where no node is named, `a copy`.
pub fn named(noun: &str, numbers: impl IntoIterator<Item = i32>) -> String {
    match Vec::from_iter(BTreeSet::from_iter(numbers))[..] {
        [] => "a copy".to_owned(),
        [id] => format!("{noun} {id}"),
        ref several => format!("{noun}s {}", ids(several)),
    }
}

pub fn capitalized(mut text: String) -> String {
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

/// `orders-0`, or `orders` for an event of the whole topic.
pub fn name(event: &Event) -> String {
    let topic = event.topic.as_deref().unwrap_or_default();
    event.partition.map_or_else(|| topic.to_owned(), |partition| format!("{topic}-{partition}"))
}

/// `orders-0`, or `12 partitions (a-0, a-1, a-2 and 9 more)`.
pub fn partitions<'a>(events: impl IntoIterator<Item = &'a Event>) -> String {
    listed("partition", events.into_iter().filter(|event| event.topic.is_some()).map(name))
}

/// Each name counts once.
pub fn listed(noun: &str, names: impl IntoIterator<Item = String>) -> String {
    let names = IndexSet::<_>::from_iter(names);
    match names.len() {
        ..=3 => words::some_of(&names),
        count => format!("{} ({})", counted(count, noun), words::some_of(&names)),
    }
}

/// The end of a span, without the date if it began on the same day.
pub fn end_of(span: Span) -> String {
    let [start, end] = [span.start, span.end].map(words::time);
    match end.split_once('T') {
        Some((date, time)) if start.starts_with(date) => time.to_owned(),
        _ => end,
    }
}

/// For a time that cannot be trusted.
pub fn doubt(clock: Clock) -> Option<&'static str> {
    match clock {
        Clock::Node => None,
        Clock::Producer => Some("producer's clock"),
        Clock::File => Some("file's time"),
    }
}
