//! Numbers, sizes and times as people read them. Every layer's messages use these.

use std::borrow::Borrow;
use std::fmt::Display;
use std::path::Path;

use crate::format::{OffsetRange, Timestamp, first_and_last};
use crate::sys::os_string;
use crate::sys::path::{self, Shown};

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

/// `offsets 7-12, offset 20`, for the first few ranges.
pub fn offset_ranges(ranges: impl IntoIterator<Item = impl Borrow<OffsetRange>>) -> String {
    some_of(ranges.into_iter().map(|range| offsets(range.borrow())))
}

/// `0-3, 7`, from ascending numbers.
pub fn runs(numbers: &[i32]) -> String {
    let run = |run: &[i32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(run).collect::<Vec<_>>().join(", ")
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

/// `1m 5s`, in whole seconds.
pub fn duration(milliseconds: i64) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(milliseconds / 1000))
}

/// Rounded down to a unit of which there are at least two, such as `36 h`.
pub fn rough_duration(milliseconds: i64) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")];
    let (length, unit) = units.into_iter().find(|(length, _)| milliseconds >= 2 * length).unwrap_or((1, "ms"));
    format!("{} {unit}", grouped(milliseconds / length))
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

/// One word of a suggested command, which any POSIX shell reads back. It has no control character and no backtick.
pub fn shell_word(word: impl AsRef<std::ffi::OsStr>) -> String {
    let bytes = word.as_ref().as_encoded_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+.,/:=@".contains(byte);
    // zsh expands a word that starts with `=`.
    if bytes.first().is_some_and(|first| *first != b'=') && bytes.iter().all(is_plain) {
        return bytes.escape_ascii().to_string();
    }
    let is_visible = |letter: char| letter.is_alphanumeric() || (matches!(letter, ' '..='~') && letter != '`');
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| text.chars().all(is_visible)) {
        return format!("'{}'", text.replace('\'', r"'\''"));
    }
    // A command substitution drops its last newlines. The third character of IFS is one.
    let newlines = bytes.iter().rev().take_while(|byte| **byte == b'\n').count();
    let spell = |(at, byte): (usize, &u8)| match byte {
        _ if is_plain(byte) && (at, *byte) != (0, b'-') => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let spelled: String = bytes[..bytes.len() - newlines].iter().enumerate().map(spell).collect();
    format!("\"$(printf '{spelled}'){}\"", "${IFS#??}".repeat(newlines))
}

/// A path as one word of a suggested command, which no program takes for an option.
pub fn shell_path(path: &Path) -> String {
    let bytes = path::bytes(path);
    shell_word(os_string(&[if bytes.starts_with(b"-") { &b"./"[..] } else { b"" }, &bytes].concat()))
}

/// JSON has no way to write a name that is not UTF-8.
pub fn lossy_path<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.shown())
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
        let texts = ["d1/orders-0", "a b", "it's", "$(id)`id`!x", "line\nbreak\x1b[2J", "Zürich", "\\", "", "=ls", "~"];
        let words = texts.map(str::as_bytes).into_iter().chain([&b"-\xff%s\\n7"[..], b"ends\n\n", b"\n"]);
        for (word, shell) in words.flat_map(|word| [(word, "sh"), (word, "bash")]) {
            let quoted = shell_word(os_string(word));
            assert!(!quoted.contains(char::is_control) && !quoted.contains('`') && !quoted.contains("$'"), "{quoted}");
            let script = format!("printf '%s|' {quoted}");
            let output = std::process::Command::new(shell).args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, [word, b"|"].concat(), "{shell}: {quoted}");
        }
        assert_eq!([shell_word("my data"), shell_word("Zürich")], ["'my data'", "'Zürich'"]);
    }
}
