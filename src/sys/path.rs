//! Names and paths: their bytes, their separators and their case.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// Whether the usual file systems take `ORDERS-0` for `orders-0`.
pub const MAY_IGNORE_CASE: bool = !cfg!(target_os = "linux");
/// The environment variable that names the directory for temporary files.
pub const TEMPORARY_VARIABLE: &str = if cfg!(windows) { "TMP" } else { "TMPDIR" };

/// A path as every message and report has it.
pub trait Shown {
    /// With `/` between its names on every system, and U+FFFD for what is not Unicode.
    fn shown(&self) -> Cow<'_, str>;
}

impl Shown for Path {
    fn shown(&self) -> Cow<'_, str> {
        let text = self.as_os_str().to_string_lossy();
        if cfg!(windows) { with_slashes(&text).into() } else { text }
    }
}

impl Shown for OsStr {
    fn shown(&self) -> Cow<'_, str> {
        Path::new(self).shown()
    }
}

/// The bytes of a path, with `/` between its names on every system.
pub fn bytes(path: &Path) -> Cow<'_, [u8]> {
    if cfg!(windows) {
        path.shown().into_owned().into_bytes().into()
    } else {
        path.as_os_str().as_encoded_bytes().into()
    }
}

/// A name or a path from its bytes. The reverse is `OsStr::as_encoded_bytes`.
#[cfg(unix)]
pub fn os_string(bytes: &[u8]) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes.to_owned())
}

/// A name or a path from its bytes, with U+FFFD for what is not UTF-8.
#[cfg(windows)]
pub fn os_string(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// A path from another system, in which only `/` has a meaning. On Windows, `\` and `C:` would lead elsewhere.
pub fn foreign(bytes: &[u8]) -> OsString {
    if cfg!(windows) { escaped_for_windows(bytes).into() } else { os_string(bytes) }
}

/// The parent of a bare name is the empty path, which the kernel does not take.
pub fn or_here(directory: &Path) -> &Path {
    if directory.as_os_str().is_empty() { Path::new(".") } else { directory }
}

/// A canonical path starts with `\\?\`, after which `/` would be no separator.
fn with_slashes(path: &str) -> String {
    let plain = match path.strip_prefix(r"\\?\") {
        Some(rest) if let Some(share) = rest.strip_prefix(r"UNC\") => &format!(r"\\{share}"),
        Some(rest) if rest.get(1..2) == Some(":") => rest,
        _ => path,
    };
    plain.replace('\\', "/")
}

fn escaped_for_windows(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += &chunk.valid().replace('\\', "%5C").replace(':', "%3A");
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_path_is_shown_with_slashes() {
        let paths =
            [r"data/d1\orders-0", r"\\?\C:\data\d1", r"\\?\UNC\host\share\d1", r"\\host\share", r"\\?\Volume{1}\d1"];
        let shown = ["data/d1/orders-0", "C:/data/d1", "//host/share/d1", "//host/share", "//?/Volume{1}/d1"];
        assert_eq!(paths.map(with_slashes), shown);
    }

    #[test]
    fn a_foreign_name_stays_one_name_on_windows() {
        let names = [&b"C:"[..], br"..\..\x", b"a\xff", "Zürich".as_bytes()];
        assert_eq!(names.map(escaped_for_windows), ["C%3A", "..%5C..%5Cx", "a%FF", "Zürich"]);
    }
}
