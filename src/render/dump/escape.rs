//! Escapes a record's bytes. Values that are JSON have a quote every few bytes, which makes the libraries' search for
//! the next one slow. So each byte is looked up in a table of what they write for it.

use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
use super::quotes::append_printable;

/// An escape takes at most six bytes.
const PIECE_BYTES: usize = 16;

pub static JSON: LazyLock<Escapes> = LazyLock::new(|| {
    Escapes::new(|byte| {
        let quoted = serde_json::to_vec(&char::from(byte)).unwrap_or_default();
        quoted[1..quoted.len() - 1].to_vec()
    })
});

pub static TEXT: LazyLock<Escapes> =
    LazyLock::new(|| Escapes::new(|byte| if byte == b'\'' { vec![byte] } else { byte.escape_ascii().collect() }));

pub struct Escapes {
    bytes: [[u8; 8]; 256],
    sizes: [u8; 256],
}

impl Escapes {
    /// Bytes outside ASCII stay as they are.
    fn new(escape: impl Fn(u8) -> Vec<u8>) -> Self {
        let mut escapes = Self { bytes: [[0; 8]; 256], sizes: [0; 256] };
        for byte in 0..=u8::MAX {
            let escaped = if byte.is_ascii() { escape(byte) } else { vec![byte] };
            escapes.bytes[usize::from(byte)][..escaped.len()].copy_from_slice(&escaped);
            escapes.sizes[usize::from(byte)] = escaped.len() as u8;
        }
        escapes
    }

    pub fn append(&self, out: &mut Vec<u8>, text: &[u8]) {
        self.append_if(out, text, |_| true);
    }

    /// `accept` judges what follows the printable ASCII at the start. If it refuses, only some of `text` is appended.
    #[inline(always)]
    pub fn append_if(&self, out: &mut Vec<u8>, text: &[u8], accept: impl FnOnce(&[u8]) -> bool) -> bool {
        let rest = append_printable(out, text);
        rest.is_empty() || accept(rest).then(|| self.append_any(out, rest)).is_some()
    }

    fn append_any(&self, out: &mut Vec<u8>, mut text: &[u8]) {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.len().min(PIECE_BYTES));
            let (mut room, mut size) = ([0; 6 * PIECE_BYTES + 8], 0);
            for byte in piece.iter().map(|byte| usize::from(*byte)) {
                room[size..][..8].copy_from_slice(&self.bytes[byte]);
                size += usize::from(self.sizes[byte]);
            }
            out.extend_from_slice(&room[..size]);
            text = append_printable(out, rest);
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn append_printable<'a>(_: &mut Vec<u8>, text: &'a [u8]) -> &'a [u8] {
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn json_is_what_the_library_writes(text in "[\\x00-\\x7f\u{e9}\u{202e}]{0,200}|\\x01{0,100}|[ \"\\\\a~]{0,200}|\"{0,64}") {
            let mut escaped = b"\"".to_vec();
            JSON.append(&mut escaped, text.as_bytes());
            escaped.push(b'"');
            assert_eq!(escaped, serde_json::to_vec(&text).unwrap());
        }
    }
}
