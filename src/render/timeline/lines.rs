//! The lines of a timeline, which the text and the HTML report both show.

use super::{phrases, sentence};
use crate::timeline::event::{Event, Proof, Span};
use crate::words;

/// A line says how long its events went on only if that is longer.
const LONGEST_MOMENT_MS: i64 = 5000;

pub struct Line<'a> {
    /// `None` if it is not known.
    pub time: Option<String>,
    /// Why that time cannot be trusted.
    pub doubt: Option<&'static str>,
    pub is_notable: bool,
    pub sentence: String,
    /// Of its first event.
    pub proof: &'a Proof,
}

impl<'a> Line<'a> {
    /// `events` are one line of [`crate::timeline::fold`], or one event.
    pub fn of(events: &[&'a Event]) -> Self {
        let span = events.iter().filter_map(|event| event.span).reduce(Span::with);
        let mut sentence = sentence::of(events);
        if let Some(span) = span.filter(|span| events.len() > 1 && span.end - span.start > LONGEST_MOMENT_MS) {
            sentence += &format!(" Until {}.", phrases::end_of(span));
        }
        Self {
            time: span.map(|span| words::time(span.start)),
            doubt: span.and_then(|span| phrases::doubt(span.clock)),
            is_notable: events.iter().any(|event| event.kind.is_notable()),
            sentence,
            proof: &events[0].proof,
        }
    }
}
