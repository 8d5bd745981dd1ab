//! How to get a directory that can be changed from an archive.

use std::path::{Path, PathBuf};

use crate::store::STANDARD_INPUT;
use crate::store::archive::file::{ArchiveFile, Format};
use crate::words::shell_path;

/// As root, they keep owners, modes and times, and whatever holes the archive has. They leave out the `._` files of macOS.
pub fn steps(archive: &ArchiveFile) -> String {
    let (file, directory) = (saved_as(archive), shell_path(&directory(archive)));
    // GNU tar takes what precedes a colon for a host.
    let has_colon = file.as_os_str().as_encoded_bytes().contains(&b':');
    let file = shell_path(&if has_colon { Path::new(".").join(file) } else { file.to_owned() });
    let command = match archive.format {
        Format::Zip => format!("mkdir {directory} && unzip -qX {file} -x '._*' '*/._*' '__MACOSX/*' -d {directory}"),
        _ => format!("mkdir {directory} && tar --numeric-owner --exclude='._*' -xpSf {file} -C {directory}"),
    };
    if is_standard_input(archive) { format!("save it as {file}, and run `{command}`") } else { format!("`{command}`") }
}

/// Where `path` is once [`steps`] are taken, with its archive.
pub fn unpacked<'a>(archives: &'a [ArchiveFile], path: &Path) -> Option<(&'a ArchiveFile, PathBuf)> {
    let (archive, inner) =
        archives.iter().find_map(|archive| Some((archive, path.strip_prefix(&archive.path).ok()?)))?;
    Some((archive, directory(archive).iter().chain(inner).collect()))
}

pub fn is_standard_input(archive: &ArchiveFile) -> bool {
    archive.path == Path::new(STANDARD_INPUT)
}

fn saved_as(archive: &ArchiveFile) -> &Path {
    if is_standard_input(archive) { Path::new("input.archive") } else { &archive.path }
}

pub fn directory(archive: &ArchiveFile) -> PathBuf {
    saved_as(archive).with_added_extension("unpacked")
}
