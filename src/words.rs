//! Numbers, sizes and times as people read them. Every layer's messages use these.

use std::fmt::Display;
use std::path::Path;

use crate::format::{OffsetRange, Timestamp, first_and_last};

/// `1234567` as `1,234,567`.
pub fn grouped(number: impl Display) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (at, digit) in digits.char_indices() {
        if text.ends_with(|last: char| last.is_ascii_digit()) && (digits.len() - at).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 batch`, `1,200 batches`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = grouped(count);
    match noun {
        _ if count == "1" => format!("1 {noun}"),
        _ if noun.ends_with("ch") || noun.ends_with('x') => format!("{count} {noun}es"),
        _ if let Some(stem) = noun.strip_suffix('y').filter(|stem| !stem.ends_with('e')) => {
            format!("{count} {stem}ies")
        }
        _ => format!("{count} {noun}s"),
    }
}

/// `offset 7`, `offsets 7-12`.
pub fn offsets(offsets: &OffsetRange) -> String {
    let [first, last] = first_and_last(offsets);
    if first == last { format!("offset {first}") } else { format!("offsets {first}-{last}") }
}

/// `512 B`, `31.20 KiB`.
pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

/// ISO 8601 in UTC, or the bare number where it is no time.
pub fn time(Timestamp(milliseconds): Timestamp) -> String {
    match jiff::Timestamp::from_millisecond(milliseconds) {
        Ok(time) if milliseconds >= 0 => format!("{time:.3}"),
        _ => milliseconds.to_string(),
    }
}

/// The first few of a list, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(3).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", grouped(more)),
    }
}

/// One word of a suggested command, safe to paste into bash or zsh.
pub fn shell_word(word: impl AsRef<std::ffi::OsStr>) -> String {
    let bytes = word.as_ref().as_encoded_bytes();
    if !bytes.is_empty() && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-+.,/:=@".contains(byte)) {
        return bytes.escape_ascii().to_string();
    }
    format!("$'{}'", bytes.escape_ascii().to_string().replace('`', "\\x60").replace('!', "\\x21"))
}

/// A path as one word of a suggested command, which no program takes for an option.
pub fn shell_path(path: &Path) -> String {
    if path.as_os_str().as_encoded_bytes().starts_with(b"-") {
        shell_word(Path::new(".").join(path))
    } else {
        shell_word(path)
    }
}

/// JSON has no way to write a name that is not UTF-8.
pub fn lossy_path<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!([grouped(-123), grouped(-1234), grouped(1_234_567)], ["-123", "-1,234", "1,234,567"]);
        assert_eq!(
            [counted(1, "batch"), counted(1200, "batch"), counted(0, "entry")],
            ["1 batch", "1,200 batches", "0 entries"]
        );
    }

    #[test]
    fn a_shell_reads_back_any_word() {
        for word in ["d1/orders-0", "a b", "it's", "$(id)`id`!x", "line\nbreak\x1b[2J", "Zürich", "\\", ""] {
            let script = format!("printf %s {}", shell_word(word));
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, word.as_bytes());
        }
    }
}
