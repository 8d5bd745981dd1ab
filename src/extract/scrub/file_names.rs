//! Scrubs the name of a file or a directory. A broker and `check` go by how a name starts and ends, so those parts
//! remain where they are Kafka's.

use std::collections::HashSet;
use std::ffi::OsStr;

use super::alias;
use crate::format::names;
use crate::format::uuid::Uuid;

const SEPARATORS: [char; 4] = ['.', '-', '_', '+'];
/// Those in the names that Kafka, kafsck and common tools give.
const WORDS: &str = "DS MACOSX Store backup bak bootstrap cache checkpoint cleaned cleaner cleanshutdown committed copy \
    delete deleted do dump epoch found future git idea index journal kafka kafsck leader lock log lost meta metadata not \
    offset offsets old part partition point properties quorum recovery remote replication rlmm server snapshot start \
    state stray swap tierstate timeindex tmp txnindex unfinished vscode";
const ID_LETTERS: usize = 22;

/// One alias replaces everything from the first unknown word to the last. The names of `topics` remain.
pub fn scrubbed(name: &OsStr, topics: &HashSet<String>) -> String {
    let text = name.to_string_lossy();
    let (start, rest) = text.split_at(offset_bytes(&text).or_else(|| partition_bytes(&text, topics)).unwrap_or(0));
    let (start, rest) = match split_id(rest).filter(|_| !start.is_empty()) {
        Some((id, rest)) => (format!("{start}-{}", alias::id(id)), rest),
        None => (start.to_owned(), rest),
    };
    let pieces = Vec::from_iter(rest.split_inclusive(SEPARATORS));
    let is_unknown = |piece: &&str| {
        let word = piece.trim_end_matches(SEPARATORS);
        !word.is_empty() && !WORDS.split(' ').any(|known| known == word)
    };
    let (Some(first), Some(last)) = (pieces.iter().position(is_unknown), pieces.iter().rposition(is_unknown)) else {
        return start + rest;
    };
    let separator = &pieces[last][pieces[last].trim_end_matches(SEPARATORS).len()..];
    let (before, after) = (pieces[..first].concat(), pieces[last + 1..].concat());
    format!("{start}{before}{}{separator}{after}", alias::word(name.as_encoded_bytes()))
}

/// Of the base offset that starts `name`, with the epoch if it is a metadata snapshot's.
fn offset_bytes(name: &str) -> Option<usize> {
    const OFFSET_DIGITS: usize = 20;
    let rest = name.get(OFFSET_DIGITS..).filter(|_| names::starts_with_offset(name))?;
    // A snapshot that is being written has a random number after its epoch.
    let epoch = rest.strip_prefix('-').and_then(|rest| rest.split_once(".checkpoint")).map(|(epoch, _)| epoch);
    let is_epoch = |epoch: &&str| epoch.starts_with('0') && epoch.bytes().all(|digit| digit.is_ascii_digit());
    Some(OFFSET_DIGITS + epoch.filter(is_epoch).map_or(0, |epoch| 1 + epoch.len()))
}

/// Of the `TOPIC-PARTITION` that starts `name`, with the random number that a broker adds when it renames the directory.
fn partition_bytes(name: &str, topics: &HashSet<String>) -> Option<usize> {
    const RANDOM_DIGITS: usize = 32;
    name.rmatch_indices('-').find_map(|(hyphen, _)| {
        let number = name[hyphen + 1..].split(SEPARATORS).next()?;
        let end =
            (topics.contains(&name[..hyphen]) && number.parse::<i32>().is_ok()).then(|| hyphen + 1 + number.len())?;
        let random = name[end..].strip_prefix('.').and_then(|rest| rest.split_once('-'));
        let is_random = |(digits, _): (&str, _)| {
            digits.len() == RANDOM_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        };
        Some(if random.is_some_and(is_random) { end + 1 + RANDOM_DIGITS } else { end })
    })
}

/// Tiered storage plugins put an id after the offset, or after the partition.
fn split_id(rest: &str) -> Option<(Uuid, &str)> {
    let (id, rest) = rest.strip_prefix('-')?.split_at_checked(ID_LETTERS)?;
    Some((Uuid::parse(id).filter(|_| rest.is_empty() || rest.starts_with('.'))?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(name: &str) -> String {
        let new = scrubbed(name.as_ref(), &HashSet::from(["late.v2-eu-1".to_owned()]));
        new.replace(&alias::word(name.as_bytes()), "*")
    }

    #[test]
    fn kafkas_names_remain() {
        let checkpoints = names::CheckpointKind::ALL.map(names::CheckpointKind::file_name);
        let others = [
            names::META_PROPERTIES,
            names::LOCK,
            names::CLEAN_SHUTDOWN_FILE,
            names::BOOTSTRAP,
            names::REMOTE_INDEX_CACHE,
            names::EPOCHS,
            names::PARTITION_METADATA,
            names::QUORUM_STATE,
            names::DO_NOT_START,
            "lost+found",
            "00000000000000000344.timeindex.swap",
            "00000000000000000061-0000000001.checkpoint.deleted",
            "00000000000000000061-0000000001123456789.checkpoint.part",
            "late.v2-eu-1-0",
            "late.v2-eu-1-12.0123456789abcdef0123456789abcdef-delete",
        ];
        checkpoints.into_iter().chain(others).for_each(|name| assert_eq!(shape(name), name));
    }

    #[test]
    fn of_another_name_only_kafkas_parts_remain() {
        for (name, expected) in [
            ("alice passport.pdf", "*"),
            ("4111111111111111.log", "*.log"),
            ("alice-123456789", "*"),
            ("10.1.2.3", "*"),
            ("old-alice.log.smith.tmp", "old-*.tmp"),
            ("00000000000000000344.alice.log", "00000000000000000344.*.log"),
            ("late.v2-eu-1-0.alice", "late.v2-eu-1-0.*"),
            ("late.v2-eu-1-0.alice-stray", "late.v2-eu-1-0.*-stray"),
            ("late.v2-eu-1-4111111111111111", "*"),
        ] {
            assert_eq!(shape(name), expected);
        }
        let id = Uuid([7; 16]);
        let upload = |id: Uuid| format!("00000000000000000344-{id}.log");
        assert_eq!(shape(&upload(id)), upload(alias::id(id)));
    }
}
