//! Batches that can be read, but that a leader would have refused or corrected. Another program has written them.

use crate::check::context::RuleContext;
use crate::facts::partition::PartitionFacts;
use crate::finding::{Code, Consequence, Finding, Symptom};
use crate::format::Offset;
use crate::format::batch::Header;
use crate::format::diagnosis::{self, Field};
use crate::format::names::{CheckpointKind, Part};
use crate::scan::append_check::{Rule, Violation, Violations};
use crate::scan::damage::Cause;
use crate::scan::segment::Segment;
use crate::scan::summary::{Fault, FaultKind};
use crate::words::{counted, grouped};

pub fn check(context: &mut RuleContext) {
    let facts = context.facts;
    for (rule, Violations { first, last, count }) in &facts.scan.producer_state.append_check.violations {
        let Some(violation) = [first, last].into_iter().find(|violation| !is_explained(facts, *rule, violation)) else {
            continue;
        };
        let batch = violation.batch;
        let Some(segment) = facts.segment(batch.segment) else { continue };
        let is_overlapped = || {
            let mut overlaps = segment.summary.faults.iter().filter_map(Overlap::of);
            overlaps.any(|overlap| overlap.follows(&Sparse::from(violation)))
        };
        let (code, fact, symptom) = describe(*rule, violation, is_overlapped);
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

/// A last offset delta that is too high makes the next batch's base offset look too low. Names it, where it may be
/// the cause of `fault`.
pub(super) fn cause_of_overlap(facts: &PartitionFacts, segment: &Segment, fault: &Fault) -> Option<String> {
    let overlap = Overlap::of(fault).filter(|_| !is_compacted(facts))?;
    let violations = &facts.scan.producer_state.append_check.violations;
    let seen =
        [Rule::TooFewRecords, Rule::TooFewRecordsUnlessCompacted].into_iter().filter_map(|rule| violations.get(&rule));
    let seen = seen.flat_map(|all| [&all.first, &all.last]).map(Sparse::from);
    // The scan does not keep every header, but a writer's mistake is the same in each.
    let is_repeated = |earlier: &Sparse| {
        earlier.unused_offsets() == Sparse::from(overlap.stored).unused_offsets()
            && segment.summary.faults.iter().filter_map(Overlap::of).any(|other| other.follows(earlier))
    };
    let mut candidates = seen.chain(segment.summary.first.as_ref().map(Sparse::from));
    let Sparse { last_offset, delta, count } =
        candidates.find(|earlier| overlap.follows(earlier) || is_repeated(earlier))?;
    let wrong = diagnosis::too_few_records(delta, count);
    Some(format!(
        "The batch at offset {} has {wrong}. Unless the topic was compacted, that mistake is the cause of this:",
        last_offset - delta
    ))
}

/// A batch that may have fewer records than offsets.
struct Sparse {
    last_offset: Offset,
    delta: i64,
    count: i64,
}

impl Sparse {
    fn unused_offsets(&self) -> i64 {
        self.delta + 1 - self.count
    }
}

impl From<&Header> for Sparse {
    fn from(header: &Header) -> Self {
        Self { last_offset: header.last_offset, delta: header.last_offset_delta().into(), count: header.count.into() }
    }
}

impl From<&Violation> for Sparse {
    fn from(too_few: &Violation) -> Self {
        Self { last_offset: too_few.batch.last_offset, delta: too_few.found, count: too_few.expected + 1 }
    }
}

/// An intact batch that does not start at the end of the one before it.
struct Overlap<'a> {
    stored: &'a Header,
    expected: Offset,
}

impl<'a> Overlap<'a> {
    fn of(fault: &'a Fault) -> Option<Self> {
        let (stored, expected) = match &fault.kind {
            FaultKind::Header { stored, header, .. } => (stored, header.base_offset),
            FaultKind::Damage(damage) if damage.cause == Cause::Stale => (&damage.claimed, damage.expected_offset?),
            _ => return None,
        };
        (stored.has_sane_offsets() && !stored.is_legacy() && stored.base_offset != expected)
            .then_some(Self { stored, expected })
    }

    /// Whether it starts just where `earlier` would end, with one offset for each record.
    fn follows(&self, earlier: &Sparse) -> bool {
        earlier.last_offset + 1 == self.expected
            && self.expected - self.stored.base_offset == earlier.unused_offsets()
            && earlier.count > 0
    }
}

fn is_compacted(facts: &PartitionFacts) -> bool {
    facts.config.compacts || facts.entry(CheckpointKind::Cleaner).is_some()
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
        Rule::TransactionWithoutProducer | Rule::NoProducerEpoch => false,
        Rule::TooFewRecordsUnlessCompacted => is_compacted(facts),
        // A leader checks the sequences of clients only.
        Rule::TransactionWithoutSequence => facts.config.is_coordinators,
        // Salvage may not have known the epoch for a marker that it replaced.
        Rule::CoordinatorEpochFalls => {
            is_misordered || is_forgotten || scan.producer_state.append_check.has_salvaged_gap
        }
        // Up to Kafka 3.9, the group coordinator gives every transactional batch the sequence 0.
        Rule::SequenceRepeats | Rule::SequenceSkips if facts.config.is_coordinators => true,
        Rule::ProducerEpochFalls | Rule::SequenceRepeats => is_misordered || is_forgotten,
        Rule::SequenceSkips | Rule::OutsideOpenTransaction => is_misordered || is_forgotten || lacks_batches,
    }
}

/// `is_overlapped` says whether the next batch starts among this one's unused offsets.
fn describe(rule: Rule, violation: &Violation, is_overlapped: impl Fn() -> bool) -> (Code, String, Option<Symptom>) {
    const NO_REWRITE: &str = "Kafka's own writer refuses that, so the cleaner cannot rewrite the batch";
    let Violation { producer_id, found, expected, .. } = *violation;
    let after = || {
        format!("after producer {producer_id}'s batch that ends at offset {}", violation.previous.unwrap_or_default())
    };
    let too_few = || diagnosis::too_few_records(found, expected + 1);
    let (header, order) = (Code::BatchInconsistent, Code::ProducerOrderWrong);
    match rule {
        Rule::MaxTimestampTooLow | Rule::MaxTimestampTooHigh if expected < 0 => (
            header,
            format!("{}, since no record has a timestamp of 0 or more", Field::MAX_TIMESTAMP.differs(found, expected)),
            (found >= 0).then_some(Symptom::WrongLookupByTime),
        ),
        Rule::MaxTimestampTooLow | Rule::MaxTimestampTooHigh => (
            header,
            format!("{}, the largest of its records", Field::MAX_TIMESTAMP.differs(found, expected)),
            Some(Symptom::WrongLookupByTime),
        ),
        Rule::TooFewRecords => {
            (header, format!("{}. Compaction would have left no record without a key", too_few()), None)
        }
        Rule::TooFewRecordsUnlessCompacted if is_overlapped() => {
            (header, format!("{}. The next batch's base offset agrees with the count", too_few()), None)
        }
        Rule::TooFewRecordsUnlessCompacted => {
            (Code::NotChecked, format!("{}. That is right only if the topic was compacted", too_few()), None)
        }
        Rule::TransactionWithoutProducer => {
            let wrong = Field::PRODUCER_ID.differs(found, "at least 0");
            (header, format!("{wrong}, though it is part of a transaction. No broker counts it as part of one"), None)
        }
        Rule::NoProducerEpoch => {
            let wrong = Field::PRODUCER_EPOCH.differs(found, "at least 0");
            (header, format!("{wrong}, for producer {producer_id}. {NO_REWRITE}"), None)
        }
        Rule::CoordinatorEpochFalls => (
            order,
            format!(
                "coordinator epoch {found} (byte 2 of the marker's value) instead of at least {expected}, {}",
                after()
            ),
            None,
        ),
        Rule::NoSequence | Rule::TransactionWithoutSequence => {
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
