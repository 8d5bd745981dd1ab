//! Batches that can be read, but that a leader would have refused or corrected. Another program has written them.

use crate::check::context::RuleContext;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Consequence, Finding, Symptom};
use crate::format::diagnosis::Field;
use crate::format::names::{CheckpointKind, Part};
use crate::scan::append_check::{Rule, Violation, Violations};
use crate::words::{counted, grouped};

pub fn check(context: &mut RuleContext) {
    let facts = context.facts;
    for (rule, Violations { first, last, count }) in &facts.scan.producer_state.append_check.violations {
        let Some(violation) = [first, last].into_iter().find(|violation| !is_explained(facts, *rule, violation)) else {
            continue;
        };
        let (batch, (code, fact, symptom)) = (violation.batch, describe(*rule, violation));
        let Some(segment) = facts.segment(batch.segment) else { continue };
        let more = match count - 1 {
            more if more == 0 || violation != first => String::new(),
            more => format!(" The partition has {} like it.", counted(more, "more batch")),
        };
        let message = format!("The batch at position {} has {fact}.{more}", grouped(batch.position));
        let finding = Finding::new(code, facts.path_of(segment, Part::Log), message)
            .at(batch.position)
            .offsets(batch.last_offset - i64::from(batch.offset_delta)..batch.last_offset + 1);
        context.report(match code {
            Code::NotChecked => finding.remedy(super::losses::confirm_compaction(facts)),
            _ => finding.next_start(Consequence::Unnoticed(symptom)),
        });
    }
}

/// Whether a broker could have left the log this way, or another finding covers it.
fn is_explained(facts: &PartitionFacts, rule: Rule, violation: &Violation) -> bool {
    let scan = &facts.scan;
    let is_misordered =
        facts.segments.iter().any(|segment| segment.overlap.is_some() || segment.true_base_offset.is_some());
    // Some releases forget a producer once its batches are below the log start offset.
    let is_forgotten = violation.previous.is_some() && violation.previous < facts.log_start.offset;
    let lacks_batches = facts.may_be_compacted
        || scan.producer_state.append_check.has_salvaged_gap
        || scan.segments.iter().any(|segment| {
            let summary = &segment.summary;
            let is_short = segment.files.next_base_offset > Some(segment.end_offset());
            segment.failure.is_some() || is_short || !summary.faults.is_empty() || !summary.gaps.is_empty()
        });
    match rule {
        Rule::MaxTimestampTooLow | Rule::MaxTimestampTooHigh | Rule::TooFewRecords | Rule::NoSequence => false,
        Rule::TooFewRecordsUnlessCompacted => facts.config.compacts || facts.entry(CheckpointKind::Cleaner).is_some(),
        // Up to Kafka 3.9, the group coordinator gives every transactional batch the sequence 0.
        Rule::SequenceRepeats | Rule::SequenceSkips if facts.config.is_coordinators => true,
        Rule::ProducerEpochFalls | Rule::SequenceRepeats => is_misordered || is_forgotten,
        Rule::SequenceSkips | Rule::OutsideOpenTransaction => is_misordered || is_forgotten || lacks_batches,
    }
}

fn describe(rule: Rule, violation: &Violation) -> (Code, String, Option<Symptom>) {
    let Violation { producer_id, found, expected, .. } = *violation;
    let after = || {
        format!("after producer {producer_id}'s batch that ends at offset {}", violation.previous.unwrap_or_default())
    };
    let too_few =
        || format!("{}, for a record count of {}", Field::LAST_OFFSET_DELTA.differs(found, expected), expected + 1);
    let (header, order) = (Code::BatchInconsistent, Code::ProducerOrderWrong);
    match rule {
        Rule::MaxTimestampTooLow | Rule::MaxTimestampTooHigh => (
            header,
            format!("{}, the largest of its records", Field::MAX_TIMESTAMP.differs(found, expected)),
            Some(Symptom::WrongLookupByTime),
        ),
        Rule::TooFewRecords => {
            (header, format!("{}. Compaction would have left no record without a key", too_few()), None)
        }
        Rule::TooFewRecordsUnlessCompacted => {
            (Code::NotChecked, format!("{}. That is right only if the topic was compacted", too_few()), None)
        }
        Rule::NoSequence => {
            (header, format!("{}, for producer {producer_id}", Field::BASE_SEQUENCE.differs(found, "at least 0")), None)
        }
        Rule::ProducerEpochFalls => (
            order,
            format!("{}, {}", Field::PRODUCER_EPOCH.differs(found, format!("at least {expected}")), after()),
            None,
        ),
        Rule::SequenceRepeats | Rule::SequenceSkips => {
            (order, format!("{}, {}", Field::BASE_SEQUENCE.differs(found, expected), after()), None)
        }
        Rule::OutsideOpenTransaction => (
            order,
            format!(
                "{}, {} and leaves a transaction open. A broker throws when it replays the two",
                Field::TRANSACTIONAL.differs(found, expected),
                after()
            ),
            None,
        ),
    }
}
