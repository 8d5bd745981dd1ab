//! The files that real brokers wrote, from the archives in `fixtures/`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::format::batch::Header;

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path())
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

pub fn holds_batches(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "log" || extension == "checkpoint")
}

pub fn recorded_files(directory: &str) -> Files {
    let mut files = Files::new();
    for archive in entries(&project().join(directory)).filter(|path| name_of(path).ends_with(".tar.zst")) {
        let stream = zstd::Decoder::new(fs::File::open(&archive).unwrap()).unwrap();
        for entry in tar::Archive::new(stream).entries().unwrap() {
            let entry = entry.unwrap();
            let (path, mut bytes) = (Path::new(name_of(&archive)).join(entry.path().unwrap()), Vec::new());
            if !entry.header().entry_type().is_dir() {
                entry.take(if holds_batches(&path) { u64::MAX } else { 408 }).read_to_end(&mut bytes).unwrap();
                files.insert(path, bytes);
            }
        }
    }
    files
}

pub fn batches(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let header = Some(Header::parse(rest)).filter(Header::is_framed)?;
        rest.split_off(..header.size_bytes() as usize)
    })
}
