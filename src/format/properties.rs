//! Java's properties files, as `Properties.load` reads them from bytes.
//!
//! The `java-properties` crate refuses files that Java accepts: it unescapes comments, and takes no surrogate pair.

use std::collections::HashMap;

use super::{Malformed, java};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Property {
    pub value: String,
    /// The line on which it begins.
    pub line: usize,
    /// A stray backslash at the end of a line has made the next setting part of this value.
    pub has_absorbed_setting: bool,
}

/// The last value of each key. No error quotes the file, which may contain passwords.
pub fn parse(file: &[u8]) -> Result<HashMap<String, Property>, Malformed> {
    // Java reads ISO 8859-1, so a byte order mark becomes part of the first key.
    let text: String = file.iter().copied().map(char::from).collect();
    let mut lines = java::lines(&text).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut properties = HashMap::new();
    while let Some((first, line)) = lines.next() {
        if ["", "\\"].contains(&first) || first.starts_with(['#', '!']) {
            continue;
        }
        let (mut joined, mut last, mut has_absorbed_setting) = (first.to_owned(), first, false);
        while (last.len() - last.trim_end_matches('\\').len()) % 2 == 1 {
            joined.pop();
            last = lines.next().map_or("", |(next, _)| next);
            has_absorbed_setting |= is_setting(last);
            joined.push_str(last);
        }
        let (key, value) = split(&joined);
        let Some((key, value)) = unescape(key).zip(unescape(value)) else {
            return Err(Malformed::new(format!("line {line} has a \\u that four hexadecimal digits do not follow")));
        };
        properties.insert(key, Property { value, line, has_absorbed_setting });
    }
    Ok(properties)
}

/// A value as it must be written for [`parse`] to give it back.
pub fn escape(value: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(plain @ b'!'..=b'~') if plain != b'\\' => char::from(plain).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    value.encode_utf16().map(unit).collect()
}

/// Whether it begins like `ssl.key.password=`.
fn is_setting(line: &str) -> bool {
    let key = line.split_once('=').map_or("", |(key, _)| key.trim_end());
    key.contains('.') && key.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

/// The key ends at the first `=`, `:` or blank that is not escaped.
fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let end = line.find(|letter: char| {
        let ends_key = !is_escaped && (BLANKS.contains(&letter) || ['=', ':'].contains(&letter));
        is_escaped = !is_escaped && letter == '\\';
        ends_key
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    let (mut letters, mut utf16) = (text.chars(), Vec::new());
    while let Some(letter) = letters.next() {
        utf16.push(match letter {
            '\\' => match letters.next()? {
                'u' => (0..4).try_fold(0, |unit, _| Some((unit << 4) | letters.next()?.to_digit(16)? as u16))?,
                't' => 0x09,
                'n' => 0x0a,
                'f' => 0x0c,
                'r' => 0x0d,
                other => other as u16,
            },
            other => other as u16,
        });
    }
    Some(String::from_utf16_lossy(&utf16))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: &[u8]) -> Vec<String> {
        let mut pairs: Vec<_> = parse(file).unwrap().iter().map(|(key, it)| format!("{key}|{}", it.value)).collect();
        pairs.sort();
        pairs
    }

    #[test]
    fn files_read_as_in_java() {
        for (file, pairs) in [
            (&b"# C:\\users\\me \\\na=1\n! \\u12\n"[..], &["a|1"][..]),
            (b"a=\\ud83d\\ude00\nb=\\ud83d", &["a|\u{1f600}", "b|\u{fffd}"]),
            (b"a=Z\xfcrich\x80\nb=x\\\n\xa0y", &["a|Z\u{fc}rich\u{80}", "b|x\u{a0}y"]),
            (b"a=1\\", &["a|1"]),
            (b"a=1,\\\r\n  #2\\\\\rb : = c \n", &["a|1,#2\\", "b|= c "]),
            (b"a=1\\\n\nb=2", &["a|1", "b|2"]),
            (b"a\\=\\ b c\nd\n=e", &["a= b|c", "d|", "|e"]),
            (b"a=\\u00\\\n  31\\t\\x\na2=1\na2=2", &["a2|2", "a|1\tx"]),
        ] {
            assert_eq!(read(file), pairs, "{}", file.escape_ascii());
        }
    }

    #[test]
    fn a_bad_escape_is_named_by_its_line_alone() {
        for file in [&b"a=1\npassword=se\\ucret"[..], b"a=1\npassword=se\\u+123", b"a=1\npassword=se\\u12"] {
            let error = parse(file).unwrap_err().to_string();
            assert!(error.starts_with("line 2 ") && !error.contains("cret"), "{error}");
        }
    }
}
