//! Inspects and repairs Apache Kafka log directories, offline.
#![allow(dead_code)]

mod cli;
mod disk;
mod dump_log;
mod error;
mod format;
mod render;
mod scan;
mod state;
mod words;

#[doc(hidden)]
pub use cli::main as run_command_line;
pub use error::Error;
