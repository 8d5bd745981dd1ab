//! What a user expects of any command: examples, completions, and help with a wrong path.

use std::fs;

use crate::support::{Scratch, each};

fn node() -> Scratch {
    Scratch::of("kafka-4.4.0-state", "clean")
}

fn commands(node: &Scratch) -> Vec<String> {
    let help = node.run("--help").exits(0).stdout;
    let listed = help.split_once("Options:").unwrap().0.lines().filter_map(|line| line.strip_prefix("  "));
    listed.filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect()
}

#[test]
fn the_help_lists_each_command_once_under_its_job() {
    let node = node();
    let help = node.run("--help").stdout;
    assert!(help.contains("\nRepair it:\n  repair  ") && help.contains("\nOther commands:\n  completions  "), "{help}");
    assert!(help.lines().all(|line| line.len() <= 100), "{help}");
    let mut listed = Vec::from_iter(commands(&node).iter().map(|name| format!("kafsck-{name}.1")));
    let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/man")).unwrap();
    let mut pages = Vec::from_iter(pages.map(|page| page.unwrap().file_name().into_string().unwrap()));
    pages.retain(|page| page != "kafsck.1");
    pages.sort();
    listed.sort();
    assert_eq!(listed, pages);
}

#[test]
fn every_help_has_examples_whose_flags_exist() {
    let node = node();
    assert!(node.run("--help").stdout.contains("Examples:\n  kafsck "));
    each(&commands(&node), String::clone, |command| {
        let ran = node.run(&format!("{command} --help"));
        let help = ran.stdout + &ran.stderr;
        let (options, examples) = help.split_once("Examples:\n").expect("no examples");
        let start = format!("  kafsck {command} ");
        let examples: Vec<_> = examples.lines().filter_map(|line| line.strip_prefix(&start)).collect();
        assert!(!examples.is_empty());
        let words = examples.iter().flat_map(|example| example.split("  ").next().unwrap().split(' '));
        for flag in words.filter(|word| word.starts_with("--")) {
            assert!(options.split_whitespace().any(|word| word == flag), "{flag} is no option");
        }
    });
}

#[test]
fn the_manual_has_every_command() {
    let manual = include_str!("../../docs/commands.md");
    for command in commands(&node()) {
        assert!(manual.contains(&format!("| `{command} ")), "{command}");
    }
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let complete = |line: &str| {
        let script = r#"source <("$0" completions bash); COMP_WORDS=(kafsck "$@"); COMP_CWORD=$#
            _kafsck kafsck "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
        let mut bash = std::process::Command::new("bash");
        let output = bash.args(["-c", script, env!("CARGO_BIN_EXE_kafsck")]).args(line.split(' ')).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(complete("rep"), "repair\n");
    assert_eq!(complete("repair --allow"), "--allow-data-loss\n");
    assert_eq!(complete("check --format g"), "github\n");
}

#[test]
fn a_wrong_path_says_what_is_there_and_what_was_meant() {
    let node = node();
    for directory in ["empty", "logs", "new/lost+found"] {
        fs::create_dir_all(node.path(directory)).unwrap();
    }
    for file in ["logs/server.log", "server.properties", "disk.tar"] {
        node.write(file, "");
    }
    for (path, advice) in [
        ("d1/ordres-0", "Did you mean d1/orders-0?"),
        ("empty", "Is the volume mounted?"),
        ("new", "new or wiped filesystem"),
        ("logs", "Its data is where log.dirs points"),
        ("server.properties", "--config server.properties"),
        ("disk.tar", "The archive is cut short"),
    ] {
        let said = node.run(&format!("check {path}")).exits(2).stderr;
        assert!(said.contains(path) && said.contains(advice), "{said}");
    }
}
