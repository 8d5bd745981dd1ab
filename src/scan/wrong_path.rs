//! Advice for a PATH at which there is nothing of Kafka's.

use std::ffi::OsStr;
use std::path::Path;

use crate::store::archive::file::Format;
use crate::store::{Entry, Store, or_here};
use crate::sys::path::Shown;
use crate::words;

pub fn unknown_file(path: &Path) -> String {
    let advice = match path.extension().and_then(OsStr::to_str) {
        Some("properties") => format!("For a broker's settings, use --config {}", words::shell_path(path)),
        _ => "Give a log directory, as in log.dirs".to_owned(),
    };
    format!("neither its name nor its contents show that it is one of Kafka's files. {advice}")
}

pub fn nothing_here(entries: &[Entry]) -> String {
    let has = |name: &str| entries.iter().any(|entry| entry.name == name);
    let advice = match entries {
        [] => return "no Kafka files: the directory is empty. Is the volume mounted?".to_owned(),
        [_] if has("lost+found") => "This is a new or wiped filesystem",
        _ if has("server.log") || has("controller.log") => {
            "These are the broker's own logs. Its data is where log.dirs points"
        }
        _ if has("server.properties") || has("config") => {
            "To read log.dirs from the broker's settings, use --config server.properties"
        }
        _ if entries.iter().any(|entry| Format::of_name(entry.name.as_ref()).is_some()) => {
            "To read an archive, name it"
        }
        _ => "A log directory holds meta.properties and directories such as orders-0",
    };
    format!(
        "no Kafka files in it or below it, only {}. {advice}",
        words::some_of(entries.iter().map(|entry| entry.name.shown()))
    )
}

/// The log directories and partitions near a path that does not exist.
pub fn probably_meant(store: &Store, path: &Path) -> String {
    let Some(existing) = path.ancestors().skip(1).find(|ancestor| store.is_directory(ancestor)) else {
        return String::new();
    };
    let wanted =
        path.strip_prefix(existing).ok().and_then(|rest| rest.iter().next()).unwrap_or_default().to_string_lossy();
    let likeness = |entry: &Entry| strsim::jaro(&wanted, &entry.name.to_string_lossy());
    let entries = store.list(existing).unwrap_or_default();
    match entries.iter().filter(|entry| likeness(entry) > 0.65).max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(entry) => format!(". Did you mean {}?", existing.join(&entry.name).shown()),
        None if entries.is_empty() => format!(". {} is empty. Is the volume mounted?", or_here(existing).shown()),
        None => format!(
            ". The directory {} holds {}",
            or_here(existing).shown(),
            words::some_of(entries.iter().map(|entry| entry.name.shown()))
        ),
    }
}
