//! The archives among a command's PATHs: reading commands open them, and writing commands refuse them.

use std::path::{Path, PathBuf};

use super::messages::say;
use super::progress;
use crate::error::{Error, Result};
use crate::render::unpacking;
use crate::scan::discover::split_list;
use crate::scan::given::Node;
use crate::state::archives::faults_of;
use crate::store::archive::file::Format;
use crate::store::archive::scratch;
use crate::store::{STANDARD_INPUT, Store};
use crate::sys::path::{Shown, TEMPORARY_VARIABLE};
use crate::words::{self, shell_path};

/// A smaller archive is unpacked without a word.
const ANNOUNCED_BYTES: u64 = 16 << 20;
const MOST_FAULTS_SAID: usize = 3;

/// Opens every archive that `paths` name or lead into, and says what is wrong with it.
pub fn open(store: &Store, paths: &[PathBuf]) -> Result<()> {
    for path in paths.iter().flat_map(|path| split_list(path)) {
        while let Some(file) = store.unopened_archive(&path) {
            let (path, size_bytes) = (file.path.clone(), store.size(&file.path).unwrap_or(0));
            if file.format != Format::Tar
                && size_bytes >= ANNOUNCED_BYTES
                && let Ok(room_bytes) = scratch::room_bytes()
            {
                say(&format!(
                    "unpacking {} ({}) in {}, which has room for {}. {TEMPORARY_VARIABLE} names another directory",
                    path.shown(),
                    words::size(size_bytes),
                    std::env::temp_dir().shown(),
                    words::size(room_bytes)
                ));
            }
            progress::showing(store, "Unpacking", || size_bytes, || store.open_archive(file))?;
            say_scratch(store, &path);
            say_faults(store, &path);
        }
    }
    Ok(())
}

/// Like [`open`], and `-` among the paths is standard input, which may be an archive too.
pub fn open_with_standard_input(store: Store, paths: &[PathBuf]) -> Result<Store> {
    let store = store.with_standard_input(paths).map_err(Error::new)?;
    say_scratch(&store, Path::new(STANDARD_INPUT));
    say_faults(&store, Path::new(STANDARD_INPUT));
    open(&store, paths)?;
    Ok(store)
}

/// For the paths that a command would change. It reads no more of an archive than its start.
pub fn refuse(store: &Store, paths: &[PathBuf]) -> Result<()> {
    let archive_in = |path: PathBuf| {
        let opened = store.archives.find(&path).map(|inside| inside.opened.file.clone());
        opened.or_else(|| store.unopened_archive(&path))
    };
    let Some(archive) = paths.iter().flat_map(|path| split_list(path)).find_map(archive_in) else { return Ok(()) };
    let directory = shell_path(&unpacking::directory(&archive));
    let advice = format!(
        "it is an archive, which kafsck does not change. Unpack it as root, which keeps owners and sparse files: {}. If it \
         was packed without holes, `find {directory} -name '*index' -exec fallocate -d {{}} ';'` makes the indexes sparse \
         again. To copy batches from it, give it to `kafsck repair` as --from-replica",
        unpacking::steps(&archive)
    );
    Err(Error::at(&archive.path, advice))
}

/// For a command that saves `what`, which will stand for the node where nothing shows the archive's faults.
pub fn ensure_intact(store: &Store, node: &Node, what: &str) -> Result<()> {
    let Some(fault) = faults_of(store, std::slice::from_ref(node)).into_iter().next() else { return Ok(()) };
    let cause = format!("{} In {what}, that would look like the node's own loss, so none is saved", fault.message());
    Err(Error::at(fault.path(), cause))
}

/// A compressed tar does not tell its size before it is unpacked.
fn say_scratch(store: &Store, archive: &Path) {
    let size_bytes = store.archives.find(archive).map_or(0, |inside| inside.opened.archive.scratch_bytes);
    if size_bytes >= ANNOUNCED_BYTES {
        let name = if archive == Path::new(STANDARD_INPUT) { Path::new("standard input") } else { archive };
        let (size, directory) = (words::size(size_bytes), std::env::temp_dir());
        say(&format!(
            "{} needs {size} in {} until kafsck ends, in a file without a name",
            name.shown(),
            directory.shown()
        ));
    }
}

/// Links that lead nowhere are common in the parts of a support bundle that are not read.
fn say_faults(store: &Store, archive: &Path) {
    let faults = store.archives.faults_at(archive);
    for fault in faults.iter().filter(|fault| !fault.is_link).take(MOST_FAULTS_SAID) {
        say(&format!("{}: {} The fault is in the archive, not in the broker", fault.path.shown(), fault.sentence));
    }
}
