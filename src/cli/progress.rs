//! A progress bar on standard error, when that is a terminal.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::store::Store;

const TICK: Duration = Duration::from_millis(100);

/// Runs `work`, showing what `store` has read against `total_bytes`. A quick job shows nothing.
pub fn showing<T>(
    store: &Store,
    verb: &'static str,
    total_bytes: impl FnOnce() -> u64 + Send,
    work: impl FnOnce() -> T,
) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (done, waiting) = mpsc::channel::<()>();
    let before = store.pacing.read_bytes();
    std::thread::scope(|scope| {
        // With no room for a thread, there is no bar.
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            let is_working = || waiting.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout);
            if !is_working() {
                return;
            }
            let total_bytes = total_bytes();
            let style = ProgressStyle::with_template(
                "{msg} [{wide_bar}] {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
            );
            let bar = ProgressBar::new(total_bytes)
                .with_message(verb)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
            while is_working() {
                bar.set_position((store.pacing.read_bytes() - before).min(total_bytes));
            }
            bar.finish_and_clear();
        });
        let result = work();
        drop(done);
        result
    })
}
