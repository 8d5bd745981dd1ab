//! What limits an answer about the cluster's state.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::text::inert;
use crate::state::caveat::{Caveat, Weight};
use crate::state::cluster::Coverage;

pub fn text<'a>(out: &mut dyn Write, caveats: impl IntoIterator<Item = &'a Caveat>) -> io::Result<()> {
    for caveat in caveats {
        let line = format!("{}: {}: {}.", severity(caveat), caveat.path.display(), caveat.message);
        writeln!(out, "{}", inert(&line))?;
    }
    Ok(())
}

pub fn json<'a>(caveats: impl IntoIterator<Item = &'a Caveat>) -> Value {
    let one = |caveat: &Caveat| json!({"severity": severity(caveat), "path": caveat.path.to_string_lossy(), "message": caveat.message});
    caveats.into_iter().map(one).collect()
}

pub fn of_coverage(coverage: &Coverage) -> impl Iterator<Item = &Caveat> {
    coverage.loaded_partitions.iter().flat_map(|loaded| loaded.caveats.iter())
}

pub fn coverage_json(coverage: &Coverage) -> Value {
    json!({
        "count": coverage.partition_count,
        "read": coverage.loaded_partitions.iter().map(|loaded| loaded.path.to_string_lossy()).collect::<Vec<_>>(),
        "absent": coverage.absent,
        "damaged": coverage.with(Weight::Damage),
        "doubtful": coverage.with(Weight::Doubt),
    })
}

/// `0-3, 7`, from ascending numbers.
pub fn runs(numbers: &[i32]) -> String {
    let run = |run: &[i32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(run).collect::<Vec<_>>().join(", ")
}

/// A value for a table, or a dash.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

fn severity(caveat: &Caveat) -> &'static str {
    match caveat.weight {
        Weight::Note => "note",
        Weight::Doubt => "warning",
        Weight::Damage => "error",
    }
}
