//! Keeps `completions/` and `man/` in step with the commands.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::{Command, CommandFactory};
use clap_complete::{Generator, Shell};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::Cli;
use super::completions::script;

#[test]
fn completions_and_man_pages_are_current() {
    let (root, wanted) = (Path::new(env!("CARGO_MANIFEST_DIR")), generated());
    let stored = ["completions", "man"].into_iter().flat_map(|directory| {
        fs::read_dir(root.join(directory))
            .unwrap()
            .map(move |file| Path::new(directory).join(file.unwrap().file_name()))
    });
    let mut stale: BTreeSet<_> = stored.chain(wanted.keys().cloned()).collect();
    stale.retain(|path| fs::read(root.join(path)).ok().as_ref() != wanted.get(path));
    if std::env::var_os("REFRESH").is_none() {
        return assert!(stale.is_empty(), "{stale:?} are stale. Run `REFRESH=1 cargo test --lib completions`");
    }
    for path in stale {
        match wanted.get(&path) {
            Some(bytes) => fs::write(root.join(path), bytes).unwrap(),
            None => fs::remove_file(root.join(path)).unwrap(),
        }
    }
}

fn generated() -> BTreeMap<PathBuf, Vec<u8>> {
    let mut top = Cli::command().disable_help_subcommand(true);
    top.build();
    let scripts = [Shell::Bash, Shell::Zsh, Shell::Fish]
        .map(|shell| (Path::new("completions").join(shell.file_name("kafsck")), script(shell, Cli::command())));
    let pages = top.get_subcommands().chain([&top]).map(|command| {
        let man = Man::new(command.clone()).source("kafsck");
        (Path::new("man").join(man.get_filename()), page(&man, command).unwrap())
    });
    pages.chain(scripts).collect()
}

/// `Man::render` would reflow the examples into one paragraph.
fn page(man: &Man, command: &Command) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    let help = command.get_after_help().expect("every command has examples").to_string();
    let mut roff = Roff::new();
    for paragraph in help.split("\n\n") {
        match paragraph.strip_prefix("Examples:\n") {
            Some(examples) => roff.control("SH", ["EXAMPLES"]).control("nf", []).text([roman(examples)]),
            None if paragraph.starts_with(' ') => roff.control("PP", []).text([roman(paragraph)]),
            None => roff.control("fi", []).control("PP", []).text([roman(paragraph)]),
        };
    }
    roff.to_writer(&mut page)?;
    Ok(page)
}
