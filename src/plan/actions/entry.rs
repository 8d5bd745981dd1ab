//! Sets or removes one entry of an offset checkpoint.

use std::path::Path;

use super::context::Context;
use super::lost_tail;
use crate::facts::loss::TailSign;
use crate::format::names::{CheckpointKind, TopicPartition};
use crate::format::{Offset, OffsetRange};
use crate::plan::action::{Action, Grade, Step};
use crate::words;

pub fn set(
    context: &Context,
    path: &Path,
    (kind, partition, offset): (CheckpointKind, &TopicPartition, Option<Offset>),
    hides: Option<OffsetRange>,
) -> Action {
    let change = match offset {
        Some(offset) => format!("Set the {} of {partition} to {offset}", kind.noun()),
        None => format!("Remove the entry of {partition}"),
    };
    let lowered = context.partition.filter(|_| kind == CheckpointKind::HighWatermark);
    let step = match hides {
        Some(hidden) => Step::new(Grade::Lossy, path, format!("{change}, which hides {}.", words::offsets(&hidden)))
            .losing(hidden.clone())
            .giving_up(hidden),
        None => lowered
            .and_then(|facts| lost_tail::state(facts, TailSign::HighWatermark, context.shared))
            .unwrap_or_else(|| Step::safe(path, format!("{change}."))),
    };
    let mut action = Action::of(step);
    action.set_entry(path.to_owned(), partition, offset);
    action
}
