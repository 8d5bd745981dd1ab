//! The layers of `docs/architecture.md` depend one way, and only `apply` changes a log directory.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

/// Each layer, from the top, with its files' code outside tests.
pub fn layers() -> Vec<(String, Vec<(PathBuf, String)>)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let map = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let names: Vec<_> = map.lines().find(|line| line.starts_with("cli -> ")).unwrap().split(" -> ").collect();
    let entries = fs::read_dir(root.join("src")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(names.len(), entries.filter(|path| path.is_dir() && !path.ends_with("fuzzing")).count());
    let code = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
        (path, product)
    };
    let files = |name: &str| {
        sources(&root.join("src").join(name))
            .into_iter()
            .filter(|path| !path.iter().rev().take(2).any(|name| name == "tests.rs" || name == "tests"))
            .map(code)
            .collect()
    };
    names.into_iter().map(|name| (name.to_owned(), files(name))).collect()
}

#[test]
fn a_layer_uses_only_those_below_it() {
    let layers = layers();
    for (rank, (name, files)) in layers.iter().enumerate() {
        let above = layers[..rank].iter().map(|(above, _)| above.as_str());
        for forbidden in above.chain(["dump_log"].into_iter().filter(|_| name != "cli" && name != "dump_log")) {
            for (path, code) in files {
                assert!(
                    !code.contains(&format!("crate::{forbidden}")) && !code.contains("use crate::{"),
                    "{} uses {forbidden}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn nothing_below_apply_opens_a_file_for_writing() {
    let writing =
        ["fs::write", "File::create", "File::options", "OpenOptions", "fs::rename", "fs::remove", "sys::write"];
    for (path, code) in layers()
        .iter()
        .skip_while(|(name, _)| name != "plan")
        .filter(|(name, _)| name != "sys")
        .flat_map(|(_, files)| files)
    {
        assert_eq!(writing.iter().find(|call| code.contains(**call)), None, "{}", path.display());
    }
}

/// The uses of `calls` outside the `allowed` layers. `File::` does not match `CleanShutdownFile::`.
fn uses_outside(allowed: &[&str], calls: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for (path, code) in layers().into_iter().filter(|(name, _)| !allowed.contains(&name.as_str())).flat_map(|it| it.1) {
        let is_used = |call: &&&str| {
            let starts_word = |at: usize| call.starts_with('.') || !code[..at].ends_with(char::is_alphanumeric);
            code.match_indices(**call).any(|(at, _)| starts_word(at))
        };
        found.extend(calls.iter().filter(is_used).map(|call| format!("{}: {call}", path.display())));
    }
    found
}

#[test]
fn only_sys_differs_by_operating_system() {
    let calls = [
        "os::unix",
        "os::linux",
        "os::macos",
        "os::windows",
        "os::fd",
        "rustix::",
        "libc::",
        "windows_sys::",
        "memmap2::",
    ];
    let others = ["target_os", "cfg(unix", "cfg(windows", "cfg!(unix", "cfg!(windows", "\"/proc", ".sync_all()"];
    assert_eq!(uses_outside(&["sys"], &[&calls[..], &others].concat()), [""; 0]);
}

/// `Shown::shown` has `/` between the names on Windows too, where `apply` never runs.
#[test]
fn a_path_is_shown_in_one_way() {
    assert_eq!(uses_outside(&["sys", "apply"], &[".display()"]), [""; 0]);
    let lossy = uses_outside(&[], &[".to_string_lossy()"]);
    assert_eq!(lossy.iter().find(|found| found.contains("/src/render/")), None);
}

/// `apply` inspects the files that it changes through their open descriptors.
#[test]
fn every_read_goes_through_the_store() {
    let functions =
        ["fs::read", "fs::metadata", "fs::symlink_metadata", "fs::canonicalize", "fs::exists", "File::open"];
    let methods = [".symlink_metadata()", ".canonicalize()", ".read_dir()", ".read_link()"];
    let tests = [".exists()", ".try_exists()", ".is_file()", ".is_dir()", ".is_symlink()"];
    assert_eq!(uses_outside(&["store", "sys"], &[&functions[..], &methods, &tests].concat()), [""; 0]);
    assert_eq!(uses_outside(&["store", "sys", "apply"], &[".metadata()"]), [""; 0]);
}
