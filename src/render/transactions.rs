//! Open transactions, each with the Kafka command that ends it.

use std::io::{self, Write};

use serde_json::json;

use super::caveats;
use super::text::inert;
use crate::finding::Finding;
use crate::format::release::{Release, Releases};
use crate::inspect::transactions::{Open, Transactions, Verdict};
use crate::state::coordinator::Status;
use crate::sys::path::Shown;
use crate::words::{self, counted, duration, grouped, shell_word};

const TOOL: &str = "kafka-transactions.sh --bootstrap-server \"$BROKER\"";
const HAS_TOOL: Release = Release(3, 0, 0);
const HAS_FORCE_TERMINATE: Release = Release(4, 1, 0);

pub fn text(out: &mut dyn Write, all: &Transactions) -> io::Result<()> {
    let count = |wanted: Option<bool>| all.open.iter().filter(|open| is_hanging(open) == wanted).count();
    let (found, searched) = (counted(all.open.len(), "open transaction"), counted(all.partitions_read, "partition"));
    let partial = caveats::opening(&all.caveats);
    write!(out, "{partial}{found} in the {searched} on these disks")?;
    match (count(Some(true)), count(None)) {
        _ if all.open.is_empty() => writeln!(out, ".")?,
        (0, 0) => writeln!(out, ". None is hanging.")?,
        (hanging, 0) => writeln!(out, ": {hanging} HANGING.")?,
        (0, unknown) => writeln!(out, ". Cannot tell whether {unknown} will end.")?,
        (hanging, unknown) => writeln!(out, ": {hanging} HANGING. Cannot tell whether {unknown} more will end.")?,
    }
    caveats::text(out, all_caveats(all))?;
    for open in &all.open {
        writeln!(out)?;
        describe(all, open).iter().try_for_each(|line| writeln!(out, "{}", inert(line)))?;
    }
    Ok(())
}

pub fn json(out: &mut dyn Write, all: &Transactions) -> io::Result<()> {
    let one = |open: &Open| {
        json!({
            "path": open.path.shown(),
            "topic": open.partition.topic,
            "partition": open.partition.partition,
            "producer_id": open.producer.producer_id,
            "producer_epoch": open.producer.producer_epoch,
            "first_offset": open.producer.first_offset,
            "first_timestamp": open.first_timestamp,
            "last_timestamp": open.producer.last_timestamp,
            "age_ms": all.age_ms(open),
            "records_held_back": open.unreadable_offsets,
            "transactional_id": open.transactional_id,
            "state": open.record.as_ref().map(|record| record.status.to_string()),
            "hanging": is_hanging(open),
            "reason": reason(open),
            "check_command": check_command(open, all.releases),
            "end_command": end_command(open, all.releases),
        })
    };
    let report = json!({
        "schema_version": super::SCHEMA_VERSION,
        "complete": all.caveats.is_complete(),
        "as_of_ms": all.as_of,
        "partitions_read": all.partitions_read,
        "coordinator_partitions": all.coverage.as_ref().map(caveats::coverage_json),
        "caveats": caveats::json(all_caveats(all)),
        "open": all.open.iter().map(one).collect::<Vec<_>>(),
    });
    super::json(out, &report)
}

fn describe(all: &Transactions, open: &Open) -> Vec<String> {
    let label = match is_hanging(open) {
        Some(true) => "hanging",
        Some(false) => "open",
        None => "open, perhaps hanging",
    };
    let producer = &open.producer;
    let id = open.transactional_id.as_ref().map(|id| format!(", transactional id {id:?}")).unwrap_or_default();
    let began = open.first_timestamp.map(|time| format!(" at {}", words::time(time))).unwrap_or_default();
    let age = all.age_ms(open).map(|age| format!(", {} before the last write on these disks", duration(age)));
    let mut lines = vec![
        format!("{label}: {}", open.path.shown()),
        format!("  Producer {}, epoch {}{id}.", producer.producer_id, producer.producer_epoch),
        format!("  Began with offset {}{began}{}.", producer.first_offset, age.unwrap_or_default()),
        format!("  read_committed consumers cannot read {} because of it.", counted(open.unreadable_offsets, "record")),
        format!("  {}", reason(open)),
    ];
    lines.extend(
        check_command(open, all.releases).map(|command| format!("  Once the cluster runs, check with: {command}")),
    );
    let when = match open.verdict {
        Verdict::Known => "To abort it sooner",
        Verdict::Hanging(_) => "Once the cluster runs, abort it",
        Verdict::CannotTell(_) if !all.releases.may_be_from(HAS_TOOL) => {
            "Only if it outlasts its timeout on the running cluster, abort it"
        }
        Verdict::CannotTell(_) => "Only if that lists it, abort it",
    };
    lines.extend(end_command(open, all.releases).map(|command| format!("  {when}: {command}")));
    lines.extend(without_command(open, all.releases).map(|advice| format!("  {advice}")));
    lines
}

fn is_hanging(open: &Open) -> Option<bool> {
    match open.verdict {
        Verdict::Known => Some(false),
        Verdict::Hanging(_) => Some(true),
        Verdict::CannotTell(_) => None,
    }
}

fn reason(open: &Open) -> String {
    match (&open.verdict, &open.record) {
        (Verdict::Hanging(discrepancy), _) => format!("Nothing will end it: {discrepancy}."),
        (Verdict::CannotTell(why), _) => format!("Cannot tell: {why}."),
        (Verdict::Known, Some(record)) if record.status != Status::Ongoing => {
            format!("Its coordinator has the state {}, and writes the marker when it next runs.", record.status)
        }
        // Kafka gives this timeout to a transaction of a two-phase commit, and never expires it.
        (Verdict::Known, Some(record)) if record.timeout_ms != i32::MAX => format!(
            "Its coordinator has the state Ongoing, and aborts it after a timeout of {} ms.",
            grouped(record.timeout_ms)
        ),
        (Verdict::Known, _) => "Its coordinator has the state Ongoing, with no timeout.".to_owned(),
    }
}

fn check_command(open: &Open, releases: Releases) -> Option<String> {
    let is_useful = matches!(open.verdict, Verdict::CannotTell(_)) && releases.may_be_from(HAS_TOOL);
    is_useful.then(|| format!("{TOOL} find-hanging {}", partition_options(open)))
}

/// An abort by offset would leave a coordinator that knows the transaction in `Ongoing`, free to commit the rest.
fn end_command(open: &Open, releases: Releases) -> Option<String> {
    let (abort, producer) = (format!("{TOOL} abort {}", partition_options(open)), &open.producer);
    match &open.verdict {
        Verdict::Known => {
            let id = ongoing_id(open).filter(|_| releases.are_from(HAS_FORCE_TERMINATE))?;
            Some(format!("{TOOL} forceTerminateTransaction --transactionalId={}", shell_word(id)))
        }
        _ if releases.are_from(HAS_TOOL) => Some(format!("{abort} --start-offset {}", producer.first_offset)),
        // An older broker cannot look the producer up. Every release accepts this form.
        _ => Some(format!(
            "{abort} --producer-id {} --producer-epoch {} --coordinator-epoch {}",
            producer.producer_id,
            producer.producer_epoch,
            producer.coordinator_epoch.unwrap_or(0).max(0)
        )),
    }
}

/// What to do where the release may lack a command.
fn without_command(open: &Open, releases: Releases) -> Option<&'static str> {
    match open.verdict {
        Verdict::Known => ongoing_id(open).filter(|_| !releases.are_from(HAS_FORCE_TERMINATE)).map(|_| {
            "To abort it sooner, start a producer with that transactional id, and call initTransactions(). Kafka has a command for that only from 4.1."
        }),
        _ => (!releases.are_from(HAS_TOOL)).then_some(
            "Kafka has kafka-transactions.sh from 3.0. On an older broker, a later release's abort works, but its find-hanging does not.",
        ),
    }
}

fn ongoing_id(open: &Open) -> Option<&str> {
    open.record.as_ref().filter(|record| record.status == Status::Ongoing).map(|record| &*record.transactional_id)
}

/// With `=`, a name that starts with a dash is still a value.
fn partition_options(open: &Open) -> String {
    format!("--topic={} --partition {}", shell_word(&open.partition.topic), open.partition.partition)
}

fn all_caveats(all: &Transactions) -> impl Iterator<Item = &Finding> {
    all.caveats.iter().chain(all.coverage.iter().flat_map(caveats::of_coverage))
}
