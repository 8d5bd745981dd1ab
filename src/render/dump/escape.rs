//! Escapes a record's bytes. Values that are JSON have a quote every few bytes, which makes a search for the next one
//! slow. So each byte is looked up in a table of what the libraries write for it.

use std::sync::LazyLock;

/// An escape takes at most six bytes, so those of one piece have positions that fit in a byte.
const PIECE_BYTES: usize = 32;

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

    #[inline]
    pub fn append(&self, out: &mut Vec<u8>, text: &[u8]) {
        let (pieces, rest) = text.as_chunks::<PIECE_BYTES>();
        let mut room = [0; 256 + 8];
        for piece in pieces {
            let size = self.fill(&mut room, piece);
            out.extend_from_slice(&room[..size]);
        }
        let size = self.fill(&mut room, rest);
        out.extend_from_slice(&room[..size]);
    }

    #[inline(always)]
    fn fill(&self, room: &mut [u8; 256 + 8], piece: &[u8]) -> usize {
        let mut size = 0u8;
        for byte in piece.iter().map(|byte| usize::from(*byte)) {
            room[usize::from(size)..][..8].copy_from_slice(&self.bytes[byte]);
            size = size.wrapping_add(self.sizes[byte]);
        }
        size.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn json_is_what_the_library_writes(text in "[\\x00-\\x7f\u{e9}\u{202e}]{0,200}|\\x01{0,100}") {
            let mut escaped = b"\"".to_vec();
            JSON.append(&mut escaped, text.as_bytes());
            escaped.push(b'"');
            assert_eq!(escaped, serde_json::to_vec(&text).unwrap());
        }
    }
}
