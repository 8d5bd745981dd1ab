//! The layout of `kafsck --help`, which groups the commands by job.

use std::fmt::Write;

use clap::Command;

/// Commands in no group come last.
const GROUPS: [(&str, &[&str]); 5] = [
    ("Find what is wrong", &["check", "offsets", "compare", "timeline", "explain"]),
    ("Repair it", &["repair", "recover", "rescue", "export", "undo"]),
    ("Read records", &["dump", "dump-log", "producers", "stats"]),
    ("Read the cluster's state", &["metadata", "groups", "transactions"]),
    ("Copy data out", &["extract", "carve"]),
];

/// clap has one heading for all subcommands.
pub fn template(top: &Command) -> String {
    let (header, literal) = (top.get_styles().get_header(), top.get_styles().get_literal());
    let names = || top.get_subcommands().map(Command::get_name);
    let width = names().map(str::len).max().unwrap_or(0);
    let others = Vec::from_iter(names().filter(|name| GROUPS.iter().all(|(_, group)| !group.contains(name))));
    let mut text = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (heading, group) in GROUPS.into_iter().chain([("Other commands", &others[..])]) {
        let _ = writeln!(text, "\n{header}{heading}:{header:#}");
        for command in group.iter().filter_map(|name| top.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
            let _ = writeln!(text, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    text + &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}")
}
