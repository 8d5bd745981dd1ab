//! JSON as a serializer wrote it, made compact.

use serde_json::Value;

use super::output::Output;
use crate::format::Malformed;

/// A tree takes up to forty times the memory of its text.
const MOST_BYTES: usize = 16 << 20;

/// Copies numbers as they are, since parsing would round them. Strings lose the escapes that they do not need, so
/// that a search finds `Zürich` in `Z\u00fcrich`.
pub fn decode(bytes: &[u8], out: &mut Output) -> Result<Value, Malformed> {
    if bytes.len() > MOST_BYTES {
        return Err(Malformed::new("it has more than 16 MiB of JSON"));
    }
    let not_json = |cause| Malformed::new(format!("it is not JSON: {cause}"));
    let value = serde_json::from_slice(bytes).map_err(not_json)?;
    let mut rest = bytes;
    while let Some(first) = rest.first() {
        let mut length = 1;
        if *first == b'"' {
            let mut strings = serde_json::Deserializer::from_slice(rest).into_iter::<String>();
            out.string(strings.next().transpose().map_err(not_json)?.unwrap_or_default().as_bytes())?;
            length = strings.byte_offset();
        } else if !first.is_ascii_whitespace() {
            out.put(&[*first]);
        }
        rest = &rest[length..];
    }
    Ok(value)
}
