//! Scratch copies of the fixtures, and ways to run kafsck on them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

pub fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

pub fn fixture_json(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture_path(name)).unwrap()).unwrap()
}

/// The names of the recorded archives, such as `kafka-4.4.0`.
pub fn archives() -> Vec<String> {
    let names = fs::read_dir(fixture_path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut archives: Vec<_> = names.filter_map(|name| Some(name.strip_suffix(".tar.zst")?.to_owned())).collect();
    archives.sort();
    archives
}

/// A folder of one recording, unpacked for one test. Commands run inside it.
pub struct Scratch {
    _temp: TempDir,
    pub root: PathBuf,
}

/// What a command printed, and its exit status.
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }
}

impl Scratch {
    /// For instance `Scratch::of("kafka-4.4.0", "killed")`, which holds `d1` and `d2`.
    pub fn of(archive: &str, state: &str) -> Self {
        let temp = TempDir::new().unwrap();
        let stream = zstd::Decoder::new(fs::File::open(fixture_path(&format!("{archive}.tar.zst"))).unwrap()).unwrap();
        for entry in tar::Archive::new(stream).entries().unwrap() {
            let mut entry = entry.unwrap();
            if entry.path().unwrap().starts_with(state) {
                entry.unpack_in(temp.path()).unwrap();
            }
        }
        Self { root: temp.path().join(state), _temp: temp }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// A path beside the recording, for journals and digests.
    pub fn outside(&self, name: &str) -> String {
        self._temp.path().join(name).into_os_string().into_string().unwrap()
    }

    pub fn read(&self, relative: &str) -> Vec<u8> {
        fs::read(self.path(relative)).unwrap()
    }

    pub fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(relative);
        if fs::write(&path, &bytes).is_err() {
            // Metadata snapshots are read-only.
            fs::remove_file(&path).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }

    pub fn edit(&self, relative: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(relative);
        change(&mut bytes);
        self.write(relative, bytes);
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kafsck"));
        command.current_dir(&self.root);
        command
    }

    /// `words` are split at spaces.
    pub fn run(&self, words: &str) -> Ran {
        let output = self.command().args(words.split(' ')).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            status: output.status.code().expect("killed by a signal"),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    pub fn json(&self, words: &str) -> Value {
        self.run(&format!("{words} --format json")).json()
    }

    /// Everything that a reader must leave alone and an undo must restore.
    pub fn tree(&self) -> BTreeMap<PathBuf, [i64; 7]> {
        let (mut tree, mut pending) = (BTreeMap::new(), vec![self.root.clone()]);
        while let Some(folder) = pending.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let stat = path.symlink_metadata().unwrap();
                let mut facts = [stat.mode().into(), stat.uid().into(), stat.gid().into(), 0, 0, 0, 0];
                if stat.is_file() {
                    let crc = crc_fast::crc32_iscsi(&fs::read(&path).unwrap());
                    facts[3..].copy_from_slice(&[stat.size() as i64, stat.mtime(), stat.mtime_nsec(), crc.into()]);
                } else if stat.is_dir() {
                    pending.push(path.clone());
                }
                tree.insert(path.strip_prefix(&self.root).unwrap().to_owned(), facts);
            }
        }
        tree
    }
}

/// The byte ranges of the batches in an undamaged segment.
pub fn batch_ranges(segment: &[u8]) -> Vec<std::ops::Range<usize>> {
    let (mut ranges, mut at) = (Vec::new(), 0);
    while at < segment.len() {
        let end = at + 12 + u32::from_be_bytes(segment[at + 8..at + 12].try_into().unwrap()) as usize;
        ranges.push(at..end);
        at = end;
    }
    ranges
}
