//! Ends the process with a message and status 2 when a mapped file shrinks or fails. The kernel reports that as SIGBUS.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};

/// By the address at which each mapping starts: where it ends, and its file.
type Mappings = BTreeMap<usize, (usize, Arc<Path>)>;

static MAPPINGS: Mutex<Mappings> = Mutex::new(BTreeMap::new());
static NOTE: OnceLock<String> = OnceLock::new();

/// Covers one mapping while it lives.
pub(super) struct Guard(usize);

impl Guard {
    pub(super) fn new(memory: &[u8], path: Arc<Path>) -> Self {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(|| set_handler(on_bus_error as *const () as libc::sighandler_t));
        let start = memory.as_ptr().addr();
        mappings().insert(start, (start + memory.len(), path));
        Self(start)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        mappings().remove(&self.0);
    }
}

/// A line that follows the message, for what the user must know even if the command does not finish.
pub fn add_note(line: String) {
    let _ = NOTE.set(line);
}

fn mappings() -> MutexGuard<'static, Mappings> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

#[allow(unsafe_code)]
fn set_handler(handler: libc::sighandler_t) {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

/// The signal comes from this thread's own read of a mapping, which is never made inside the allocator or under this
/// lock. So both can be used here.
#[allow(unsafe_code)]
extern "C" fn on_bus_error(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let address = unsafe { (*info).si_addr() }.addr();
    let mappings = mappings();
    let Some((_, (_, path))) = mappings.range(..=address).next_back().filter(|(_, (end, _))| address < *end) else {
        // It has another cause, and ends the process in the usual way.
        set_handler(libc::SIG_DFL);
        // SAFETY: `raise` has no preconditions.
        unsafe { libc::raise(libc::SIGBUS) };
        return;
    };
    let message = format!(
        "kafsck: {}: the file shrank, or its disk failed, while it was read. Stop what is writing to it, and try again\n{}",
        path.to_string_lossy().escape_debug(),
        NOTE.get().map_or("", String::as_str)
    );
    // SAFETY: the pointer and length are those of `message`. Both calls are allowed in a signal handler.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::_exit(2);
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use crate::sys::read::ReadOnlyFile;

    /// It runs itself in a second process, which is the one that ends.
    #[test]
    fn a_mapped_file_that_shrinks_ends_the_process_with_a_message() {
        if let Some(path) = std::env::var_os("KAFSCK_TEST_SHRINKS").map(PathBuf::from) {
            let file = ReadOnlyFile::open(&path, false).unwrap();
            let mapping = file.map(path.as_path().into(), 0..1 << 20).unwrap().show(0..1 << 20).unwrap();
            std::fs::write(path, "").unwrap();
            panic!("read {}", mapping.shown()[500_000]);
        }
        let file = tempfile::Builder::new().suffix("\x1b.log").tempfile().unwrap();
        std::fs::write(&file, vec![1; 1 << 20]).unwrap();
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        let output = test.arg("a_mapped_file_that_shrinks").env("KAFSCK_TEST_SHRINKS", file.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("\\u{1b}.log: the file shrank"), "{output:?}");
    }
}
