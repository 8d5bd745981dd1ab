//! `kafka-dump-log` 4.4.0, byte for byte. Its framing and every quirk stay in here, and only `cli/`
//! may use this module.

mod control;
mod decoder;
mod frames;
mod indexes;
mod java_file;
mod json;
mod messages;
pub mod options;
mod output;
mod producers;
mod remote;
mod reports;
mod segment;

use java_file::JavaFile;
use options::{Flag, Options};
use output::{Output, put};
use reports::Reports;

use crate::error::Result;

/// The release whose output this is.
pub const KAFKA_VERSION: &str = "4.4.0";

/// An error is where Kafka throws an exception: it may leave half a line, and skips the other files and the reports.
pub fn run(options: &Options) -> Result<()> {
    let mut out = Output::default();
    let dumped = dump_files(options, &mut out);
    out.flush()?;
    dumped
}

fn dump_files(options: &Options, out: &mut Output) -> Result<()> {
    let mut reports = Reports::default();
    for file in JavaFile::list(options.value(Flag::Files)?.unwrap_or_default()) {
        put!(out, "Dumping ", file.text(), "\n");
        match file.name().rsplit_once('.').map(|(_, suffix)| suffix) {
            Some("log" | "checkpoint") => segment::dump(&file, options, out, &mut reports)?,
            Some("index") => indexes::dump_offsets(&file, options, out, &mut reports)?,
            Some("timeindex") => indexes::dump_times(&file, options, out, &mut reports)?,
            Some("snapshot") => producers::dump_snapshot(&file, out)?,
            Some("txnindex") => producers::dump_aborted(&file, out)?,
            _ => out.warn(&format!("Ignoring unknown file {}", file.text()))?,
        }
    }
    out.flush()?;
    reports.print();
    Ok(())
}
