//! Counts the known errors in what a broker or a client has logged. It keeps no text, which may contain secrets or records.

use std::io::{self, BufRead, Read};

use aho_corasick::AhoCorasick;

use crate::finding::known_errors::{KNOWN_ERRORS, KnownError};

/// A longer line is searched in pieces.
const PIECE_BYTES: u64 = 1 << 16;

pub struct BrokerLog {
    pub lines: u64,
    /// In the order of their first lines.
    pub errors: Vec<Logged>,
}

#[derive(serde::Serialize)]
pub struct Logged {
    #[serde(flatten)]
    pub error: &'static KnownError,
    /// Of lines. One with several errors counts for the most specific.
    pub count: u64,
    pub first_line: u64,
    pub last_line: u64,
}

impl BrokerLog {
    pub fn read(mut input: impl BufRead) -> io::Result<Self> {
        let texts = || KNOWN_ERRORS.iter().map(|error| error.text);
        let searcher = AhoCorasick::builder().ascii_case_insensitive(true).build(texts()).map_err(io::Error::other)?;
        let overlap_bytes = texts().map(str::len).max().unwrap_or_default();
        let (mut log, mut piece) = (Self { lines: 0, errors: Vec::new() }, Vec::new());
        while !input.fill_buf()?.is_empty() {
            let mut found = None;
            piece.clear();
            while piece.last() != Some(&b'\n') {
                piece.drain(..piece.len().saturating_sub(overlap_bytes));
                if input.by_ref().take(PIECE_BYTES).read_until(b'\n', &mut piece)? == 0 {
                    break;
                }
                let in_piece = searcher.find_overlapping_iter(&piece).map(|found| found.pattern().as_usize());
                found = in_piece.chain(found).min();
            }
            log.lines += 1;
            found.into_iter().for_each(|rank| log.count(&KNOWN_ERRORS[rank]));
        }
        Ok(log)
    }

    fn count(&mut self, error: &'static KnownError) {
        let line = self.lines;
        match self.errors.iter_mut().find(|logged| logged.error.text == error.text) {
            Some(logged) => (logged.count, logged.last_line) = (logged.count + 1, line),
            None => self.errors.push(Logged { error, count: 1, first_line: line, last_line: line }),
        }
    }
}
