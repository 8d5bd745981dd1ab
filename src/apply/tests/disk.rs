//! A model of a disk that forgets whatever was not synced, file by file and directory by directory.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Files and directories, by their paths below some root.
pub type Tree = BTreeMap<PathBuf, Inode>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inode {
    /// `None` for a directory.
    pub bytes: Option<Vec<u8>>,
    pub mode: u32,
    pub modified: SystemTime,
}

type Entries = BTreeMap<OsString, u64>;

/// By inode number, since a disk can remember a name and forget its contents, or the reverse.
#[derive(Default)]
pub struct Disk {
    root: u64,
    inodes: HashMap<u64, (Inode, Entries)>,
    /// Keeps inode numbers from being used again.
    open: HashMap<u64, File>,
}

impl Disk {
    /// With everything synced.
    pub fn of(root: &Path) -> Self {
        let (mut disk, mut pending) =
            (Self { root: root.metadata().unwrap().ino(), ..Self::default() }, vec![root.to_owned()]);
        while let Some(path) = pending.pop() {
            pending.extend(disk.sync(&path));
        }
        disk
    }

    /// Gives a directory's entries.
    pub fn sync(&mut self, path: &Path) -> Vec<PathBuf> {
        let Ok(stat) = path.metadata() else { return Vec::new() };
        let listed = fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
        let children: Vec<_> = listed.filter(|child| !child.ends_with(".lock")).collect();
        let mut number = |path: &Path| {
            let number = path.metadata().unwrap().ino();
            self.open.entry(number).or_insert_with(|| File::open(path).unwrap());
            number
        };
        let entries = children.iter().map(|child| (child.file_name().unwrap().to_owned(), number(child))).collect();
        let modified = if stat.is_dir() { SystemTime::UNIX_EPOCH } else { stat.modified().unwrap() };
        let inode = Inode { bytes: stat.is_file().then(|| fs::read(path).unwrap()), mode: stat.mode(), modified };
        self.inodes.insert(number(path), (inode, entries));
        children
    }

    pub fn tree(&self) -> Tree {
        self.after_power_cut(self, &mut || 0)
    }

    /// What is left when `self` was synced and `latest` was written. For each inode, `choose` says 0 if nothing new
    /// reached the disk, 1 if all did, and 2 if a file's size and the first half of its bytes did.
    pub fn after_power_cut(&self, latest: &Self, choose: &mut dyn FnMut() -> u64) -> Tree {
        let (mut tree, mut pending) = (Tree::new(), vec![(PathBuf::new(), self.root)]);
        while let Some((path, number)) = pending.pop() {
            let (synced, written) = (self.inodes.get(&number), latest.inodes.get(&number));
            let (inode, entries) = match (synced, written, choose()) {
                (Some(synced), None, _) | (Some(synced), _, 0) => synced.clone(),
                (_, Some((written @ Inode { bytes: Some(new), .. }, _)), 0 | 2)
                    if synced.is_none_or(|synced| synced.0 != *written) =>
                {
                    let mut bytes = synced.and_then(|synced| synced.0.bytes.clone()).unwrap_or_default();
                    bytes.resize(new.len(), 0);
                    bytes[..new.len() / 2].copy_from_slice(&new[..new.len() / 2]);
                    (Inode { bytes: Some(bytes), ..written.clone() }, Entries::new())
                }
                (_, Some(written), _) => written.clone(),
                // Its name was synced, it never was, and it is gone by now.
                (None, None, _) if self.open[&number].metadata().unwrap().is_dir() => {
                    (Inode { bytes: None, mode: 0o40700, modified: SystemTime::UNIX_EPOCH }, Entries::new())
                }
                (None, None, _) => (
                    Inode { bytes: Some(Vec::new()), mode: 0o100600, modified: SystemTime::UNIX_EPOCH },
                    Entries::new(),
                ),
            };
            pending.extend(entries.into_iter().map(|(name, number)| (path.join(name), number)));
            tree.insert(path, inode);
        }
        tree.remove(Path::new(""));
        tree
    }
}

/// Makes `root` hold exactly `tree`.
pub fn lay_out(root: &Path, tree: &Tree) {
    let present = Disk::of(root).tree();
    for (path, inode) in present.iter().rev() {
        match (&inode.bytes, tree.get(path)) {
            (None, Some(Inode { bytes: None, .. })) => {}
            (None, _) => fs::remove_dir_all(root.join(path)).unwrap(),
            (_, wanted) if wanted == Some(inode) => {}
            _ => fs::remove_file(root.join(path)).unwrap(),
        }
    }
    for (path, inode) in tree.iter().filter(|(path, inode)| present.get(*path) != Some(inode)) {
        let path = root.join(path);
        match &inode.bytes {
            None => fs::create_dir_all(&path).unwrap(),
            Some(bytes) => {
                fs::write(&path, bytes).unwrap();
                File::open(&path).unwrap().set_modified(inode.modified).unwrap();
            }
        }
        fs::set_permissions(&path, fs::Permissions::from_mode(inode.mode)).unwrap();
    }
}
