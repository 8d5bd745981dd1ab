//! Where a timeline's history begins, and why there is none before.

use std::collections::BTreeMap;

use super::phrases::named;
use crate::format::Offset;
use crate::timeline::Timeline;
use crate::words::{self, counted};

/// Each node of a large cluster can have deleted other segments.
const MOST_BEGINNINGS: usize = 4;

/// Sentences, the oldest metadata log's first.
pub fn history(timeline: &Timeline) -> Vec<String> {
    if timeline.metadata_logs.is_empty() {
        return vec![
            "No KRaft metadata log was given, so only the partitions and the nodes' files tell of events.".into(),
        ];
    }
    let mut by_beginning = BTreeMap::<_, Vec<_>>::new();
    for log in &timeline.metadata_logs {
        let beginning = log.first.as_ref().map(|first| (first.time, first.offset)).ok_or(log.snapshot_end);
        by_beginning.entry(beginning).or_default().extend(log.node);
    }
    let more = by_beginning.len().saturating_sub(MOST_BEGINNINGS);
    let sentence = |(beginning, nodes): (Result<_, _>, Vec<i32>)| {
        let log = format!("On {}, the metadata log", named("node", nodes));
        match beginning {
            Ok((time, Offset::ZERO)) => format!("{log} begins at {}, with offset 0.", words::time(time)),
            Ok((time, offset)) => format!(
                "{log} begins at {}, with offset {offset}. Snapshots have erased the history before that.",
                words::time(time)
            ),
            Err(Offset::ZERO) => format!("{log} has no record."),
            Err(_) => format!("{log} has only a snapshot, which keeps no history."),
        }
    };
    let rest = (more > 0).then(|| format!("The other logs have {}.", counted(more, "later beginning")));
    by_beginning.into_iter().take(MOST_BEGINNINGS).map(sentence).chain(rest).collect()
}
