//! A node's files in memory. Most of a recording is index padding, which is never stored or read.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::fs::{SeekFrom, seek};

/// Trailing zeros are dropped only from the indexes, so that every other file can be read as a slice.
#[derive(Clone, PartialEq, Eq)]
pub struct File {
    pub bytes: Arc<[u8]>,
    pub size: usize,
    pub mode: u32,
    pub modified: SystemTime,
}

/// By path, such as `d1/orders-0/leader-epoch-checkpoint`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Disk(pub BTreeMap<String, File>);

impl File {
    fn new(path: &str, mut bytes: &[u8], size: usize, mode: u32, modified: SystemTime) -> Self {
        if !is_padded(path) {
            return Self { bytes: [bytes, &vec![0; size - bytes.len()]].concat().into(), size, mode, modified };
        }
        for zeros in [&[0; 65536][..], &[0; 256], &[0]] {
            while let Some(rest) = bytes.strip_suffix(zeros) {
                bytes = rest;
            }
        }
        Self { bytes: bytes.into(), size, mode, modified }
    }

    /// The big-endian signed integer of `width` bytes, which may lie in the padding.
    pub fn int(&self, at: usize, width: usize) -> i64 {
        let mut field = self.bytes[at.min(self.bytes.len())..(at + width).min(self.bytes.len())].to_vec();
        field.resize(width, 0);
        int(&field, 0, width)
    }
}

pub fn int(bytes: &[u8], at: usize, width: usize) -> i64 {
    let mut field = [0; 8];
    field[..width].copy_from_slice(&bytes[at..at + width]);
    i64::from_be_bytes(field) >> (64 - 8 * width)
}

fn is_padded(path: &str) -> bool {
    path.ends_with(".index") || path.ends_with(".timeindex")
}

impl Disk {
    pub fn of_archive(path: &Path) -> Self {
        let (mut disk, stream) = (Self::default(), zstd::Decoder::new(fs::File::open(path).unwrap()).unwrap());
        for mut entry in tar::Archive::new(stream).entries().unwrap().map(Result::unwrap) {
            if !entry.header().entry_type().is_dir() {
                let (path, mut bytes) = (entry.path().unwrap().to_str().unwrap().to_owned(), Vec::new());
                entry.read_to_end(&mut bytes).unwrap();
                let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(entry.header().mtime().unwrap());
                let file = File::new(&path, &bytes, bytes.len(), entry.header().mode().unwrap() & 0o777, modified);
                disk.0.insert(path, file);
            }
        }
        disk
    }

    pub fn read(root: &Path) -> Self {
        let (mut disk, mut pending) = (Self::default(), vec![root.to_owned()]);
        while let Some(directory) = pending.pop() {
            for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
                let (path, stat) = (entry.path(), entry.metadata().unwrap());
                if stat.is_dir() {
                    pending.push(path);
                    continue;
                }
                let (file, mut data_end) = (fs::File::open(&path).unwrap(), 0);
                while let Ok(data) = seek(&file, SeekFrom::Data(data_end)) {
                    data_end = seek(&file, SeekFrom::Hole(data)).unwrap();
                }
                let mut bytes = vec![0; data_end as usize];
                file.read_exact_at(&mut bytes, 0).unwrap();
                let name = &path.to_str().unwrap()[root.as_os_str().len() + 1..];
                let file = File::new(name, &bytes, stat.len() as usize, stat.mode() & 0o777, stat.modified().unwrap());
                disk.0.insert(name.to_owned(), file);
            }
        }
        disk
    }

    pub fn write(&self, root: &Path) {
        for directory in self.directories() {
            fs::create_dir_all(root.join(directory)).unwrap();
        }
        for (path, content) in &self.0 {
            let mut file = fs::File::create(root.join(path)).unwrap();
            file.write_all(&content.bytes).unwrap();
            file.set_len(content.size as u64).unwrap();
            file.set_modified(content.modified).unwrap();
            file.set_permissions(fs::Permissions::from_mode(content.mode)).unwrap();
        }
    }

    /// Those that contain a file.
    pub fn directories(&self) -> Vec<&str> {
        let mut directories: Vec<_> = self.0.keys().filter_map(|path| Some(path.rsplit_once('/')?.0)).collect();
        directories.dedup();
        directories.sort_unstable();
        directories.dedup();
        directories
    }

    /// Everything below `directory`, by the rest of its path.
    pub fn below(&self, directory: &str) -> Self {
        let inside = self.0.range(format!("{directory}/")..format!("{directory}0"));
        Self(inside.map(|(path, file)| (path[directory.len() + 1..].to_owned(), file.clone())).collect())
    }

    pub fn bytes(&self, path: &str) -> Option<&[u8]> {
        self.0.get(path).map(|file| &*file.bytes)
    }

    /// The files named for an offset, such as `.log` for the segments.
    pub fn numbered(&self, suffix: &str) -> BTreeMap<i64, &File> {
        self.0.iter().filter_map(|(name, file)| Some((name.strip_suffix(suffix)?.parse().ok()?, file))).collect()
    }

    /// Creates the file if need be.
    pub fn edit(&mut self, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let (mut bytes, mode, modified) = match self.0.get(path) {
            Some(old) => ([&old.bytes[..], &vec![0; old.size - old.bytes.len()]].concat(), old.mode, old.modified),
            None => (Vec::new(), 0o644, SystemTime::now()),
        };
        change(&mut bytes);
        self.0.insert(path.to_owned(), File::new(path, &bytes, bytes.len(), mode, modified));
    }

    /// The paths whose files differ.
    pub fn changes<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let added = other.0.keys().filter(|path| !self.0.contains_key(*path));
        let changed = self.0.iter().filter(|(path, file)| other.0.get(*path) != Some(file)).map(|(path, _)| path);
        changed.chain(added).map(String::as_str).collect()
    }
}
