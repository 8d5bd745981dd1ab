//! The README's commands give the output that it shows, and the manual's links lead somewhere.

use std::fs;
use std::path::Path;

use assert_cmd::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn each_command_prints_what_the_readme_shows() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let sessions: Vec<_> =
        readme.split("```console\n$ ").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert_eq!(sessions.len(), 2);
    for session in sessions {
        let (command, shown) = session.split_once('\n').unwrap();
        let arguments = command.strip_prefix("cargo run --release -- ").or(command.strip_prefix("kafsck ")).unwrap();
        let output =
            Command::new(env!("CARGO_BIN_EXE_kafsck")).current_dir(ROOT).args(arguments.split(' ')).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), shown);
    }
}

#[test]
fn every_page_is_listed_and_every_link_resolves() {
    let readme = Path::new(ROOT).join("README.md");
    let entries = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages: Vec<_> = entries.filter(|path| path.is_file()).collect();
    for page in &pages {
        assert!(
            fs::read_to_string(&readme).unwrap().contains(&format!("(docs/{})", page.file_name().unwrap().display())),
            "{page:?}"
        );
    }
    for page in pages.iter().chain([&readme]) {
        let text = fs::read_to_string(page).unwrap();
        let targets = text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{page:?} links to {target}");
        }
    }
}
