//! `kafsck dump-log`, and the binary under the name `kafka-dump-log`. Clap only describes this
//! command: its words are read as Kafka reads them.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::dump_log::options::{FLAGS, Flag, Options, Takes};
use crate::dump_log::{self, KAFKA_VERSION};
use crate::error::Result;
use crate::render::text::inert;

const ABOUT: &str = "Print what kafka-dump-log prints, byte for byte, for scripts that read it";
const EXAMPLES: &str = "\
Examples:
  kafsck dump-log --files orders-0/00000000000000000000.log --print-data-log
  kafsck dump-log --files __consumer_offsets-7/00000000000000000000.log --offsets-decoder
  ln -s \"$(command -v kafsck)\" ~/bin/kafka-dump-log.sh

As in Kafka, record data is printed raw and damage ends the run. `kafsck dump` is safe in a terminal
and reads on.";

/// The command's entry in the help and in completions.
pub struct DumpLog;

/// Runs the command if this process was started as it.
pub fn run_if_named() -> Option<ExitCode> {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let program = words.next()?;
    let name = match Path::new(&program).file_name()?.to_str()? {
        linked @ ("kafka-dump-log" | "kafka-dump-log.sh" | "kafka-dump-log.exe") => linked,
        _ => words.next().filter(|word| word == "dump-log").and(Some("kafsck dump-log"))?,
    };
    Some(match run(name, words) {
        Ok(status) => status,
        Err(error) if error.is_closed_pipe() => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "{name}: {}", inert(&error.to_string()));
            ExitCode::FAILURE
        }
    })
}

fn run(name: &str, words: impl Iterator<Item = String>) -> Result<ExitCode> {
    let options = Options::parse(words)?;
    if options.has(Flag::Help) || !(options.has(Flag::Version) || options.has(Flag::Files)) {
        let mut command = DumpLog::augment_args(Command::new("dump-log").bin_name(name).max_term_width(100));
        let _ = write!(std::io::stderr(), "{}", command.render_help());
        return Ok(ExitCode::FAILURE);
    }
    if options.has(Flag::Version) {
        super::output::print(|out| writeln!(out, "{KAFKA_VERSION}"))?;
    } else {
        dump_log::run(&options)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args for DumpLog {
    fn augment_args(command: Command) -> Command {
        let arguments = FLAGS.map(|(flag, name, takes, help)| {
            let argument = Arg::new(name).long(name).help(help).required(flag == Flag::Files);
            match takes {
                Takes::Nothing => argument.action(ArgAction::SetTrue),
                Takes::Value(value) => argument.value_name(value),
                Takes::OptionalValue(value) => argument.value_name(value).num_args(0..=1),
            }
        });
        command.about(ABOUT).after_help(EXAMPLES).disable_help_flag(true).args(arguments)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for DumpLog {
    fn from_arg_matches(_: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        Ok(Self)
    }

    fn update_from_arg_matches(&mut self, _: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Ok(())
    }
}
