//! Volumes on which nothing is stored yet.

use std::path::Path;

use crate::store::{Kind, Store};

/// A new volume has `lost+found`, and perhaps the directories that lead to its log directory.
const MOST_DIRECTORIES: usize = 100;

/// Whether it is a directory with no file in it or below it. One that cannot be listed is not known to be empty.
pub fn is_empty_volume(store: &Store, path: &Path) -> bool {
    let mut pending = vec![path.to_owned()];
    for _ in 0..=MOST_DIRECTORIES {
        let Some(directory) = pending.pop() else { return true };
        let Ok(entries) = store.list(&directory) else { return false };
        for entry in entries.iter().filter(|entry| entry.name != "lost+found") {
            if entry.kind != Kind::Directory || entry.is_link {
                return false;
            }
            pending.push(directory.join(&entry.name));
        }
    }
    false
}
