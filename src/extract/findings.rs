//! Compares what `check` finds in the source with what it finds in the output.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::places::Places;
use super::slice::Slice;
use crate::check::report::Report;
use crate::finding::{Code, Finding};

/// It has no message, which may quote a CRC of the source.
pub struct Difference {
    pub change: Change,
    pub code: Code,
    /// Within the output.
    pub path: PathBuf,
    /// An error or a warning.
    pub is_alarm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    OnlyInSource,
    OnlyInOutput,
    /// Both have it, with another severity, position, range of offsets or effect on the next start.
    Differs,
}

type ByPlace<'a> = BTreeMap<(PathBuf, Code), [Vec<&'a Finding>; 2]>;

/// `root` is where the output is.
pub(super) fn of_copy(source: &Report, output: &Report, places: &Places, root: &Path) -> Vec<Difference> {
    let mut found = ByPlace::new();
    for (side, report) in [source, output].into_iter().enumerate() {
        for finding in report.findings() {
            let path = if side == 0 { places.target_of(&finding.path) } else { within(root, &finding.path) };
            found.entry((path, finding.code)).or_default()[side].push(finding);
        }
    }
    let details = |it: &&Finding| (it.severity, it.position(), it.offsets.clone(), it.consequence.clone());
    differences(found, |before, after| before.iter().map(details).eq(after.iter().map(details)))
}

/// A slice has other segments and new small files, so only errors and warnings are compared, and only by partition.
pub(super) fn of_slice(
    source: &Report,
    output: &Report,
    slice: &Slice,
    places: &Places,
    root: &Path,
) -> Vec<Difference> {
    let selected: HashMap<_, _> = slice.partitions.iter().map(|it| (&it.path, &it.selected)).collect();
    let place = |finding: &'_ Finding| finding.partition_dir.clone().unwrap_or_else(|| finding.path.clone());
    let mut found = ByPlace::new();
    for finding in source.findings().iter().filter(|finding| finding.is_alarm()) {
        let path = places.target_of(&place(finding));
        let is_selected = selected.get(&path).is_some_and(|selected| {
            finding.offsets.as_ref().is_none_or(|offsets| offsets.start < selected.end && selected.start < offsets.end)
        });
        if is_selected {
            found.entry((path, finding.code)).or_default()[0].push(finding);
        }
    }
    for finding in output.findings().iter().filter(|finding| finding.is_alarm()) {
        found.entry((within(root, &place(finding)), finding.code)).or_default()[1].push(finding);
    }
    differences(found, |_, _| true)
}

fn within(root: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(root).unwrap_or(path).to_owned()
}

fn differences(found: ByPlace, are_same: impl Fn(&[&Finding], &[&Finding]) -> bool) -> Vec<Difference> {
    let difference = |((path, code), [before, after]): (_, [Vec<&Finding>; 2])| {
        let change = match (before.is_empty(), after.is_empty()) {
            (_, true) => Change::OnlyInSource,
            (true, _) => Change::OnlyInOutput,
            _ if are_same(&before, &after) => return None,
            _ => Change::Differs,
        };
        Some(Difference { change, code, path, is_alarm: before.iter().chain(&after).any(|it| it.is_alarm()) })
    };
    found.into_iter().filter_map(difference).collect()
}
