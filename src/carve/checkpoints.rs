//! The entries of offset checkpoints, old and new, that lie on the image. A broker writes one every few seconds.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use crate::format::names::TopicPartition;
use crate::format::{Offset, checkpoint};

/// Of one file.
pub const MOST_BYTES: usize = 256 << 10;
/// Kafka's limit for a topic's name.
const MOST_TOPIC_BYTES: usize = 249;
/// Later entries are ignored.
const MOST_ENTRIES: usize = 1_000_000;

/// Which of the four files an entry came from is not known.
#[derive(Default)]
pub struct Checkpoints {
    pub offsets: BTreeMap<TopicPartition, BTreeSet<Offset>>,
    entries: usize,
}

/// Whether a sector starts with the version and a count.
#[inline]
pub fn may_start(sector: &[u8]) -> bool {
    matches!(sector, [b'0', b'\n', b'1'..=b'9', ..])
}

impl Checkpoints {
    /// Takes the complete lines at the start of `bytes`, and returns their size.
    pub fn read(&mut self, bytes: &[u8]) -> u64 {
        let is_text = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._- \n".contains(byte);
        let text = &bytes[..bytes.iter().take(MOST_BYTES).take_while(is_text).count()];
        let lines = &text[..memchr::memrchr(b'\n', text).map_or(0, |last| last + 1)];
        let parsed = checkpoint::parse_offsets(lines);
        // If it goes on in another extent, a line that crosses into the next block may be half of another file's.
        if parsed.rejection.is_none() || lines.len() < 4096 {
            self.extend(parsed.entries);
        } else {
            let first_block = memchr::memrchr(b'\n', &lines[..4096]).map_or(0, |last| last + 1);
            self.extend(checkpoint::parse_offsets(&lines[..first_block]).entries);
        }
        text.len() as u64
    }

    pub fn all_offsets(&self) -> FxHashSet<Offset> {
        self.offsets.values().flatten().copied().collect()
    }

    pub fn append(&mut self, other: Self) {
        for (name, offsets) in other.offsets {
            self.extend(offsets.into_iter().map(|offset| (name.clone(), offset)));
        }
    }

    fn extend(&mut self, entries: impl IntoIterator<Item = (TopicPartition, Offset)>) {
        for (name, offset) in entries {
            if self.entries < MOST_ENTRIES
                && name.topic.len() <= MOST_TOPIC_BYTES
                && name.partition >= 0
                && offset.0 > 0
            {
                self.entries += usize::from(self.offsets.entry(name).or_default().insert(offset));
            }
        }
    }
}
