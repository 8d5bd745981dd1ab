//! The SHA-256 of each file that was written and of each that was read, as `sha256sum -c` reads them.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::error::{At, Error, Result};
use crate::format::index::unpadded_bytes;
use crate::format::names::Part;
use crate::output::{OutDir, ensure_outside};
use crate::store::source::Source;
use crate::store::window::Window;
use crate::store::{Kind, STANDARD_INPUT, Store, or_here};

/// In the output.
const NAME: &str = "SHA256SUMS";

/// A file or directory of the source that could not be read in full, and why.
pub type Unread = (PathBuf, String);

pub struct Manifest {
    /// The output directory, as an absolute path.
    out: PathBuf,
    path: PathBuf,
    /// Where the manifest with the source's hashes lies outside the output.
    separate: Option<NamedTempFile>,
}

pub struct Written {
    pub files: usize,
    pub size_bytes: u64,
}

impl Manifest {
    /// Who knows all of a file but one short value can find that value from the file's hash. So the hashes of a source
    /// that is scrubbed never go into `out`.
    pub fn create(
        store: &Store,
        sources: &[PathBuf],
        out: &Path,
        wanted: Option<&Path>,
        is_scrubbed: bool,
    ) -> Result<Self> {
        let real_out = store.canonical(out).at(out)?;
        let beside = || {
            let stem = if out.file_name().is_some() { out.components().as_path() } else { &real_out };
            let numbers = [String::new()].into_iter().chain((2..).map(|number: u64| format!(".{number}")));
            let with =
                |number| PathBuf::from([stem.as_os_str(), format!("{number}.sha256").as_ref()].join("".as_ref()));
            numbers.map(with).find(|path| !store.exists(path))
        };
        let Some(path) = wanted.map(Path::to_owned).or_else(|| is_scrubbed.then(beside)?) else {
            return Ok(Self { out: real_out, path: out.join(NAME), separate: None });
        };
        ensure_outside(store, sources, &path)?;
        let directory = path.parent().map_or(Path::new("."), or_here);
        if store.exists(&path) {
            return Err(Error::at(&path, "it exists, and nothing is overwritten"));
        }
        if store.canonical(directory).at(directory)?.starts_with(&real_out) {
            return Err(Error::at(
                &path,
                "it lies in the output, and --manifest is for keeping the source's hashes out of that",
            ));
        }
        let file = NamedTempFile::with_prefix_in("kafsck-unfinished-", directory)
            .map_err(|cause| Error::at(&path, format!("{}. --manifest names another place for it", cause.kind())))?;
        Ok(Self { out: real_out, path, separate: Some(file) })
    }

    /// The files that were read are those that `store` has recorded. Any that cannot be read to its end joins `unread`.
    pub fn write(&self, store: &Store, output: &OutDir, unread: &mut Vec<Unread>) -> Result<Written> {
        let (own_store, root) = (Store::default(), output.root());
        let hasher = Hasher::default();
        let hash_written =
            |path: PathBuf| hasher.hash(&own_store, &root.join(&path)).at(&path).map(|hashed| (path, hashed));
        let written: Vec<_> =
            files_in(&own_store, root, Path::new(""))?.into_par_iter().map(hash_written).collect::<Result<_>>()?;
        let lines_in = |directory: &Path| -> Vec<u8> {
            written.iter().flat_map(|(path, (hash, _))| line(hash, &directory.join(path))).collect()
        };
        let hash_read = |path: &PathBuf| Ok(line(&hasher.hash(store, path)?.0, &store.canonical(path)?));
        let (opened, mut of_source) = (files_read(store), Vec::new());
        for (path, hashed) in opened.iter().zip(opened.par_iter().map(hash_read).collect::<Vec<io::Result<_>>>()) {
            match hashed {
                Ok(line) => of_source.extend(line),
                Err(cause) => unread.push((path.clone(), cause.to_string())),
            }
        }
        let mut in_output = lines_in(Path::new(""));
        match &self.separate {
            Some(file) => file.as_file().write_all(&[lines_in(&self.out), of_source].concat()).at(&self.path)?,
            None => in_output.extend(of_source),
        }
        output.write(Path::new(NAME), &in_output)?;
        Ok(Written { files: written.len(), size_bytes: written.iter().map(|(_, (_, size_bytes))| size_bytes).sum() })
    }

    /// Gives the path of the manifest that lists both the output and the source.
    pub fn keep(self) -> Result<PathBuf> {
        if let Some(file) = self.separate {
            file.persist_noclobber(&self.path).map_err(|failure| failure.error).at(&self.path)?;
        }
        Ok(self.path)
    }
}

/// An archive stands for its members. Standard input has no name to list.
fn files_read(store: &Store) -> Vec<PathBuf> {
    let outermost = |path: PathBuf| {
        path.ancestors().filter(|above| store.archives.contain(above)).last().unwrap_or(&path).to_owned()
    };
    let files = BTreeSet::from_iter(store.opened().into_iter().map(outermost));
    files.into_iter().filter(|path| path != Path::new(STANDARD_INPUT)).collect()
}

/// Within `root`.
fn files_in(store: &Store, root: &Path, directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in store.list(&root.join(directory)).at(directory)? {
        match entry.kind {
            Kind::Directory => files.extend(files_in(store, root, &directory.join(entry.name))?),
            _ => files.push(directory.join(entry.name)),
        }
    }
    Ok(files)
}

/// An active index is 10 MB of zeros after a few entries, and most have the same entries as another: none, or the source's.
#[derive(Default)]
struct Hasher {
    /// By the size, and the hash of the bytes before the zeros.
    padded: Mutex<HashMap<(u64, [u8; 32]), String>>,
}

impl Hasher {
    /// In hexadecimal, with the file's size.
    fn hash(&self, store: &Store, path: &Path) -> io::Result<(String, u64)> {
        let source = store.open(path)?;
        let is_index = [Part::OffsetIndex, Part::TimeIndex].iter().any(|part| part.names(path));
        let Some(index) = is_index.then(|| source.read_without_final_hole().ok()).flatten() else {
            return Ok((hash_all(&source)?, source.size_bytes()));
        };
        let key = (source.size_bytes(), Sha256::digest(&index[..unpadded_bytes(&index, 1)]).into());
        let padded = || self.padded.lock().unwrap_or_else(PoisonError::into_inner);
        let known = padded().get(&key).cloned();
        let hash = known.map_or_else(|| hash_all(&source), Ok)?;
        padded().insert(key, hash.clone());
        Ok((hash, source.size_bytes()))
    }
}

fn hash_all(source: &Source) -> io::Result<String> {
    let (mut window, mut digest) = (Window::new(source), Sha256::new());
    window.stream(0..source.size_bytes(), |piece| digest.update(piece));
    match window.unread().first() {
        Some(unread) => Err(io::Error::other(unread.reason.clone())),
        None => Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
    }
}

/// A backslash before the hash says that the name has escapes.
fn line(hash: &str, path: &Path) -> Vec<u8> {
    let (name, mut escaped) = (crate::sys::path::bytes(path), Vec::new());
    for byte in &*name {
        match byte {
            b'\\' | b'\n' | b'\r' => escaped.extend(byte.escape_ascii()),
            _ => escaped.push(*byte),
        }
    }
    [if escaped == *name { &b""[..] } else { b"\\" }, hash.as_bytes(), b"  ", &escaped, b"\n"].concat()
}
