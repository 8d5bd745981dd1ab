//! No two files of `src/` depend on each other, directly or through others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::layers::layers;

/// A module's path from the crate's root, such as `["scan", "walker"]`.
type Module = Vec<String>;
type Graph = BTreeMap<Module, BTreeSet<Module>>;

/// Words, `::` and single marks, without comments.
fn tokens(code: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    for line in code.lines() {
        let mut rest = line.split("//").next().unwrap().trim_start();
        while let Some(first) = rest.chars().next() {
            let word = rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(rest.len());
            let (token, after) = rest.split_at(if rest.starts_with("::") { 2 } else { word.max(first.len_utf8()) });
            tokens.push(token);
            rest = after.trim_start();
        }
    }
    tokens
}

/// Takes one path, or a tree such as `a::{b, c::d}`, from the start of `tokens`.
fn take_paths<'a>(tokens: &mut &[&'a str]) -> Vec<Vec<&'a str>> {
    let Some(&first) = tokens.split_off_first() else { return Vec::new() };
    if first == "{" {
        let mut paths = Vec::new();
        while tokens.first().is_some_and(|token| *token != "}") {
            match *tokens {
                [",", rest @ ..] | ["as", _, rest @ ..] => *tokens = rest,
                _ => paths.extend(take_paths(tokens)),
            }
        }
        tokens.split_off_first();
        return paths;
    }
    let Some(rest) = tokens.strip_prefix(&["::"]) else { return vec![vec![first]] };
    *tokens = rest;
    take_paths(tokens).into_iter().map(|path| [&[first][..], &path].concat()).collect()
}

/// Each path in `code`, and whether it is re-exported.
fn paths(code: &str) -> Vec<(Vec<&str>, bool)> {
    let (tokens, mut paths) = (tokens(code), Vec::new());
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        let is_exported = rest.starts_with(&["pub", "use"]);
        if is_exported || rest.get(1) == Some(&"::") {
            rest = &rest[if is_exported { 2 } else { 0 }..];
            paths.extend(take_paths(&mut rest).into_iter().map(|path| (path, is_exported)));
        } else {
            rest = &rest[1..];
        }
    }
    paths
}

/// The module that defines the item at `path`, as `from` writes it. A re-export leads on to the definition.
fn resolve(files: &BTreeMap<Module, String>, from: &Module, path: &[&str]) -> Module {
    let mut module = from.clone();
    for (at, name) in path.iter().enumerate() {
        let child = [&module[..], &[name.to_string()]].concat();
        match *name {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            _ if files.contains_key(&child) => module = child,
            _ => {
                let listed = files.get(&module).filter(|_| at > 0).map_or(Vec::new(), |code| paths(code));
                let export = listed.iter().find(|(path, is_exported)| *is_exported && path.last() == Some(name));
                return export.map_or(module.clone(), |(path, _)| resolve(files, &module, path));
            }
        }
    }
    module
}

/// The modules that are on a cycle, or between two.
fn cycles(files: &BTreeMap<Module, String>) -> Graph {
    let uses = |(module, code): (&Module, &String)| {
        let used = paths(code).into_iter().map(|(path, _)| resolve(files, module, &path));
        (module.clone(), used.filter(|used| used != module).collect())
    };
    let mut graph: Graph = files.iter().map(uses).collect();
    loop {
        let before = graph.clone();
        graph.values_mut().for_each(|used| used.retain(|module| before.contains_key(module)));
        graph.retain(|module, used| !used.is_empty() && before.values().any(|used| used.contains(module)));
        if graph == before {
            return graph;
        }
    }
}

fn module_of(path: &Path) -> Module {
    let path = path.with_extension("");
    path.iter().map(|name| name.to_str().unwrap().to_owned()).filter(|name| name != "mod").collect()
}

#[test]
fn no_files_import_each_other() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = layers().into_iter().flat_map(|(_, files)| files);
    let files = files.map(|(path, code)| (module_of(path.strip_prefix(&source).unwrap()), code)).collect();
    assert_eq!(cycles(&files), Graph::new());
}

#[test]
fn a_cycle_is_found_through_nested_paths_and_re_exports() {
    let count = |last: &str| {
        let files = [
            ("a/mod.rs", "pub use one::One;"),
            ("a/one.rs", "use crate::{b::{self, Two}};"),
            ("b.rs", "fn f() { super::c::g() }"),
            ("c.rs", last),
        ];
        cycles(&files.map(|(path, code)| (module_of(Path::new(path)), code.to_owned())).into()).len()
    };
    assert_eq!([count("use crate::a::One;"), count("// use crate::a::One;")], [3, 0]);
}
