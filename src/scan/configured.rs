//! The log directories that `server.properties` names.

use std::path::{Path, PathBuf};

use super::given::LogDir;
use crate::error::{Error, Result};
use crate::format::settings::{DEFAULT_LOG_DIR, ServerConfig};
use crate::store::Store;
use crate::sys::path::{Shown, foreign};

/// For `--config` without a PATH.
pub fn configured_dirs(store: &Store, file: &Path, config: &ServerConfig) -> Result<Vec<LogDir>> {
    let names_directories = |key: &&&str| key.contains("log.dir");
    let unset = match config.hidden.iter().find(names_directories) {
        Some(key) => format!("has a byte order mark or a no-break space at {key}, which hides it from the broker"),
        None => "sets neither log.dirs nor log.dir".to_owned(),
    };
    let Some(paths) = config.directories() else {
        let reason =
            config.placeholders.iter().find(names_directories).map(|key| format!("has a placeholder in {key}"));
        return Err(Error::at(file, format!("it {}. Give the log directories as PATHs too", reason.unwrap_or(unset))));
    };
    let read = |path: &str| {
        let source = if config.log_dirs.is_empty() && path == DEFAULT_LOG_DIR {
            format!("It is Kafka's default, and {} {unset}", file.shown())
        } else {
            format!("{} names it", file.shown())
        };
        let path = place_of(store, file, Path::new(path));
        let advice = |cause| Error::at(&path, format!("{cause}. {source}. For a copy, give its PATHs too"));
        LogDir::read(store, &path).map_err(advice)
    };
    paths.into_iter().map(read).collect()
}

/// Settings in an archive are another machine's. Their directories are in that archive, below the file's directory or
/// one above it, and never on this machine.
fn place_of(store: &Store, file: &Path, named: &Path) -> PathBuf {
    let tops = file.ancestors().skip(1).take_while(|top| store.archives.contain(top));
    let below = PathBuf::from(foreign(named.as_os_str().as_encoded_bytes()));
    let places = Vec::from_iter(tops.map(|top| top.join(below.strip_prefix("/").unwrap_or(&below))));
    places.iter().find(|place| store.is_directory(place)).or(places.last()).map_or(named, PathBuf::as_path).to_owned()
}
