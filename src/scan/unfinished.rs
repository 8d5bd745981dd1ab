//! The text of `kafsck-unfinished`: `ID in PATH`, or `ID out PATH` for a journal outside the log directories.

use std::path::PathBuf;

use crate::store::Store;
use crate::sys::os_string;

#[derive(Clone, Debug)]
pub struct NamedJournal {
    pub path: PathBuf,
    /// The CRC of its manifest. `None` in release 0.1, which wrote the path alone.
    pub id: Option<u32>,
    /// It then moves with the log directories.
    pub is_in_log_dir: bool,
    pub exists: bool,
}

impl NamedJournal {
    /// `None` if the disk had no space for the text, or a power cut has left zeros or a stale block. Reports show the path,
    /// and such a block may have records.
    pub fn parse(store: &Store, text: &[u8]) -> Option<Self> {
        let (id, is_in_log_dir, path) = match text.splitn(3, |byte| *byte == b' ').collect::<Vec<_>>()[..] {
            [id @ [_, _, _, _, _, _, _, _], place @ (b"in" | b"out"), path]
                if let Ok(id) = u32::from_str_radix(&String::from_utf8_lossy(id), 16) =>
            {
                (Some(id), place == b"in", path)
            }
            _ => (None, true, text),
        };
        let path = Some(PathBuf::from(os_string(path))).filter(|path| path.has_root() && !text.contains(&0))?;
        let exists = store.is_file(&path);
        (id.is_some() || exists || text.ends_with(b"journal")).then_some(Self { exists, path, id, is_in_log_dir })
    }

    pub fn encode(&self) -> Vec<u8> {
        let place = if self.is_in_log_dir { "in" } else { "out" };
        let start = self.id.map_or(String::new(), |id| format!("{id:08x} {place} "));
        [start.as_bytes(), self.path.as_os_str().as_encoded_bytes()].concat()
    }
}
