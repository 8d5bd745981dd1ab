//! What limits an answer about the cluster's state.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::text::inert;
use crate::finding::{Finding, Severity};
use crate::inspect::nodes::Coverage;
use crate::state::caveat::Caveats;
use crate::sys::path::Shown;

/// The first words of an answer. Empty if nothing limits it.
pub fn opening(caveats: &Caveats) -> &'static str {
    if caveats.is_complete() { "" } else { "PARTIAL ANSWER: " }
}

pub fn text<'a>(out: &mut dyn Write, caveats: impl IntoIterator<Item = &'a Finding>) -> io::Result<()> {
    for caveat in caveats {
        let line = format!("{}: {}: {}", caveat.severity, caveat.path.shown(), caveat.message);
        writeln!(out, "{}", inert(&line))?;
    }
    Ok(())
}

pub fn json<'a>(caveats: impl IntoIterator<Item = &'a Finding>) -> Value {
    let one = |caveat: &Finding| json!({"severity": caveat.severity, "path": caveat.path.shown(), "message": sentence(caveat)});
    caveats.into_iter().map(one).collect()
}

pub fn of_coverage(coverage: &Coverage) -> impl Iterator<Item = &Finding> {
    coverage.loaded_partitions.iter().flat_map(|loaded| loaded.caveats.iter())
}

pub fn coverage_json(coverage: &Coverage) -> Value {
    json!({
        "count": coverage.partition_count,
        "read": coverage.loaded_partitions.iter().map(|loaded| loaded.path.shown()).collect::<Vec<_>>(),
        "absent": coverage.absent,
        "damaged": coverage.with(Severity::Error),
        "doubtful": coverage.with(Severity::Warning),
    })
}

/// The message without its last full stop, as the JSON of these commands has it.
pub fn sentence(finding: &Finding) -> &str {
    finding.message.strip_suffix('.').unwrap_or(&finding.message)
}
