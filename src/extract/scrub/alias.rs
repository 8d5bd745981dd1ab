//! Replacements that are equal where the originals are, so that records and files still refer to each other.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use super::filler::FILLER;
use crate::format::uuid::Uuid;

/// Random, and gone with the process. Without a key, anyone could test a guess of the original.
static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
/// As many as one hash has.
const MOST_DIGITS: usize = 12;
const DIGITS: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";

/// As many characters as `original` has.
pub fn text(original: &str) -> String {
    let length = original.chars().count();
    let filler = std::iter::repeat_n(char::from(FILLER), length.saturating_sub(MOST_DIGITS));
    filler.chain(digits(original.as_bytes())).take(length).collect()
}

/// A word for a file's name.
pub fn word(original: &[u8]) -> String {
    std::iter::once('x').chain(digits(original)).collect()
}

/// No CRC covers the ids in text files, so they may have stray bytes. An id is random and cannot be guessed, so its
/// alias needs no key, and nodes that are scrubbed on different machines still agree.
pub fn id(original: Uuid) -> Uuid {
    if original.is_reserved() { original } else { derived_id(&original.to_string()) }
}

pub fn cluster_id(original: &str) -> String {
    if original.is_empty() { String::new() } else { derived_id(original).to_string() }
}

/// The same text always gives the same id.
pub fn derived_id(text: &str) -> Uuid {
    let hash = Sha256::digest(text);
    // As text, an id that starts with a hyphen would pass for an option.
    Uuid(std::array::from_fn(|at| if at == 0 { hash[at] & 0x7f } else { hash[at] }))
}

fn digits(original: &[u8]) -> impl Iterator<Item = char> + use<> {
    let hash = KEY.hash_one(original);
    (0..MOST_DIGITS).map(move |at| char::from(DIGITS[(hash >> (5 * at)) as usize % DIGITS.len()]))
}
