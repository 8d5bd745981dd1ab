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
//!
//! [`Report::forecasts`] tells what a broker's start would do, and [`records`] reads a partition's contents.
#![warn(missing_docs)]

mod api;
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

pub use api::{Forecast, Header, PartitionForecast, Record, Records, check, records};
pub use check::report::Report;
#[doc(hidden)]
pub use cli::main as run_command_line;
pub use error::Error;
pub use finding::{Finding, Severity};
pub use forecast::Outcome;
pub use inspect::records::Status;
