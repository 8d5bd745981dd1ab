//! A valid `__transaction_state` log that the coordinator of an older release cannot load.

use crate::check::context::RuleContext;
use crate::finding::{Code, Consequence, Finding};
use crate::format::names::Part;

pub fn check(context: &mut RuleContext) {
    let Some(number) = context.load.coordinator_hangs_in else { return };
    let segment = &context.facts.scan.segments[number];
    let message = format!(
        "It ends with an empty batch at offset {}, which the transaction coordinator of Kafka 3.9.1 or earlier never gets past.",
        segment.end_offset() - 1
    );
    let finding = Finding::new(Code::CoordinatorHangs, context.facts.path_of(segment, Part::Log), message);
    context.report(finding.next_start(Consequence::CoordinatorLosesState));
}
