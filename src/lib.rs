//! Inspects and repairs Apache Kafka log directories, offline.
//!
//! Most of kafsck is its command line. This library is for tests that keep log directories as
//! fixtures:
//!
//! ```
//! let sound = kafsck::check(["fixtures/damaged/data/orders-0"])?;
//! assert!(sound.is_sound(), "{:?}", sound.findings());
//!
//! let damaged = kafsck::check(["fixtures/damaged/data"])?;
//! assert_eq!(damaged.findings()[0].code(), "batch-unreadable");
//! # Ok::<(), kafsck::Error>(())
//! ```
#![warn(missing_docs)]

mod apply;
mod carve;
mod check;
mod cli;
mod compare;
mod dump_log;
mod error;
mod extract;
mod facts;
mod finding;
mod forecast;
mod format;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
mod inspect;
mod output;
mod overview;
mod plan;
mod render;
mod scan;
mod state;
mod store;
mod sys;
mod timeline;
mod words;

pub use check::report::Report;
#[doc(hidden)]
pub use cli::main as run_command_line;
pub use error::Error;
pub use finding::{Finding, Severity};

/// Does what `kafsck check --deep PATH...` does. It never writes.
///
/// # Errors
///
/// If a path does not exist or holds no Kafka files. Damage is not an error, but a finding.
pub fn check(paths: impl IntoIterator<Item = impl AsRef<std::path::Path>>) -> Result<Report, Error> {
    let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
    sys::threads::start(None);
    let store = store::Store::default();
    let options = facts::options::Options { deep: true, ..Default::default() };
    Ok(check::check(&store, &state::nodes::find(&store, &paths, None)?, &options))
}
