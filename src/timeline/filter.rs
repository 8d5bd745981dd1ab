//! Selects events by time, topic and node.

use std::collections::HashSet;
use std::sync::Arc;

use globset::GlobSet;

use super::event::{Event, Kind};
use crate::format::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Both are inclusive.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Topics, or partitions as `topic-N`.
    pub topics: Option<GlobSet>,
    /// Empty for all.
    pub nodes: Vec<i32>,
}

impl Filter {
    /// A broker's event stays if it caused a change that stays. So does an event without a time.
    pub(super) fn apply(&self, events: &mut Vec<Event>) {
        let is_named = |event: &Event| {
            let Some((globs, topic)) = self.topics.as_ref().zip(event.topic.as_deref()) else { return false };
            let is_partition_named = |partition: i32| globs.is_match(format!("{topic}-{partition}"));
            globs.is_match(topic)
                || event.partition.is_some_and(is_partition_named)
                || matches!(&event.kind, Kind::TopicCreated(it) | Kind::TopicDeleted(it)
                    if (0..it.partitions as i32).any(is_partition_named))
        };
        // What happens to a topic happens to each of its partitions.
        let topics: HashSet<Arc<str>> =
            events.iter().filter(|it| is_named(it)).flat_map(|it| it.topic.clone()).collect();
        let is_of_topic = |event: &Event| match (&event.topic, event.partition) {
            (Some(topic), None) => topics.contains(topic),
            _ => is_named(event),
        };
        let is_in_time = |event: &Event| {
            event.span.is_none_or(|span| self.since <= Some(span.end) && self.until.is_none_or(|it| span.start <= it))
        };
        let is_wanted = |event: &Event| {
            is_in_time(event)
                && (self.topics.is_none() || is_of_topic(event))
                && (self.nodes.is_empty() || event.nodes().iter().any(|node| self.nodes.contains(node)))
        };
        let causes: HashSet<_> = events.iter().filter_map(|event| event.cause.filter(|_| is_wanted(event))).collect();
        events.retain(|event| is_wanted(event) || event.id().is_some_and(|id| causes.contains(&id)));
    }
}
