//! Which raw bytes may be shown without `--show-secrets`: only those that are known not to be secret metadata.

use std::io;
use std::ops::Range;
use std::path::Path;

use super::input::Input;
use crate::format::Position;
use crate::format::names::{self, FileName};
use crate::scan::damage::Cause;
use crate::scan::discover::has_log_dir_files;
use crate::scan::recognise::{self, File, Search};
use crate::scan::walker::{Item, Walker};
use crate::store::Store;

pub struct Public {
    /// Where the first byte that must be withheld is, or the end of the range.
    pub end: Position,
    /// What looks like a header at the start of the range is one, or is public anyway.
    pub has_header: bool,
}

impl Public {
    pub fn of(store: &Store, input: &Input, is_metadata: bool, range: Range<Position>) -> io::Result<Self> {
        let Input::Batches(batches) = input else {
            let end = if is_small_file(store, input.path())? { range.end } else { range.start };
            return Ok(Self { end, has_header: false });
        };
        let is_topic = !is_metadata && recognise::is_listed_by_broker(store, &batches.partition_dir);
        batches.with_walker(store, |walker| Self::of_batches(walker, is_metadata, is_topic, &range))
    }

    /// Bytes that cannot be parsed are public only if `is_topic`.
    fn of_batches(mut walker: Walker, is_metadata: bool, is_topic: bool, range: &Range<Position>) -> Self {
        let mut public = Self { end: range.start, has_header: false };
        while public.end < range.end
            && let Some(item) = walker.next()
        {
            let end = walker.cursor().position;
            if end <= range.start {
                continue;
            }
            let (is_public, has_header) = match item {
                Item::Batch(batch) => {
                    let mut has_secret = is_metadata;
                    let parsed = walker.records(&batch, |record| has_secret |= recognise::has_secret(&record));
                    (!has_secret && (parsed.is_ok() || is_topic), true)
                }
                Item::Damage(damage) => {
                    let is_public = is_topic || damage.cause == Cause::Zeros;
                    let continues_log = Some(damage.claimed.base_offset) == damage.expected_offset
                        && damage.claimed.is_framed()
                        && damage.range.start == range.start;
                    (is_public, is_public || continues_log)
                }
            };
            public.has_header |= has_header && public.end == range.start;
            if !is_public {
                break;
            }
            public.end = end.min(range.end);
        }
        public
    }
}

/// A name alone does not show that, except in a broker's own directories.
fn is_small_file(store: &Store, path: &Path) -> io::Result<bool> {
    let File::Small { kind, .. } = recognise::file(store, path, Search::Everything)? else { return Ok(false) };
    let name = path.file_name().unwrap_or_default();
    let has_kafkas_name = names::is_log_dir_file(name) || FileName::parse(&name.to_string_lossy()).is_in_partition();
    let is_in_log_dir =
        store.canonical(path).is_ok_and(|real| real.ancestors().skip(1).take(2).any(|it| has_log_dir_files(store, it)));
    Ok((has_kafkas_name && is_in_log_dir) || recognise::is_well_formed(kind, &store.open(path)?))
}
