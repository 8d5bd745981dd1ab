//! An archive's members as directories, files and links, and what is wrong with the archive.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use crate::format::Timestamp;
use crate::store::content::Content;
use crate::sys::stat::{Access, Kind};

pub(super) const ROOT: usize = 0;
/// Ends a loop of links. It is four times the depth that a member may have.
const MOST_STEPS: usize = 1024;

#[derive(Debug, Default)]
pub struct Archive {
    /// Hard links to one file share its number.
    pub(super) members: Vec<Member>,
    /// By path.
    pub faults: Vec<Fault>,
    /// The compressed stream is corrupt, and that can change bytes long before the decoder notices.
    pub is_corrupt_throughout: bool,
    /// The `._` files that were left out.
    pub apple_double_files: usize,
    /// The last member of a plain tar, if it ends in zeros. Nothing shows whether they were packed, or the copy ends there.
    pub zero_ended: Option<PathBuf>,
    pub scratch_bytes: u64,
}

#[derive(Debug)]
pub struct Member {
    pub body: Body,
    /// `None` in a zip, and for a directory that only its files' names imply.
    pub access: Option<Access>,
    pub modified: Option<Timestamp>,
    /// Its bytes may not be those that were packed.
    pub is_damaged: bool,
}

#[derive(Debug)]
pub enum Body {
    Directory(BTreeMap<Box<OsStr>, usize>),
    File(Content),
    SymbolicLink(PathBuf),
    /// A pipe or a device.
    Special,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The member, or empty if any member may be missing.
    pub path: PathBuf,
    pub sentence: String,
    /// The archive is intact, but has only a link here.
    pub is_link: bool,
}

impl Archive {
    /// The member that `path` leads to through any links, and its path without them. A link's absolute target starts
    /// at the top of the archive.
    pub fn resolve(&self, path: &Path) -> io::Result<(&Member, PathBuf)> {
        let (mut trail, mut pending) = (Vec::<(&OsStr, usize)>::new(), vec![path.components()]);
        let outside = || io::Error::new(ErrorKind::NotFound, "it leads out of the archive");
        for _ in 0..MOST_STEPS {
            let current = &self.members[trail.last().map_or(ROOT, |(_, number)| *number)];
            let Some(rest) = pending.last_mut() else { return Ok((current, trail.iter().map(|it| it.0).collect())) };
            match (rest.next(), &current.body) {
                (None, _) => drop(pending.pop()),
                (Some(Component::Normal(name)), Body::Directory(entries)) => {
                    let absent = || io::Error::new(ErrorKind::NotFound, "it is not in the archive");
                    let number = *entries.get(name).ok_or_else(absent)?;
                    match &self.members[number].body {
                        Body::SymbolicLink(target) => pending.push(target.components()),
                        _ => trail.push((name, number)),
                    }
                }
                (Some(Component::ParentDir), Body::Directory(_)) => drop(trail.pop().ok_or_else(outside)?),
                (Some(Component::CurDir), Body::Directory(_)) => {}
                (Some(_), Body::Directory(_)) => trail.clear(),
                (Some(_), _) => return Err(ErrorKind::NotADirectory.into()),
            }
        }
        Err(io::Error::other("it leads through too many links"))
    }

    /// It does not follow a link in the last component.
    pub fn named(&self, path: &Path) -> Option<&Member> {
        match path.parent().zip(path.file_name()) {
            Some((parent, name)) => Some(&self.members[*self.entries(parent).ok()?.get(name)?]),
            None => Some(self.resolve(path).ok()?.0),
        }
    }

    /// Those above `path`, at it and below it.
    pub fn faults_at(&self, path: &Path) -> Vec<&Fault> {
        let from = |path: &Path| self.faults[self.faults.partition_point(|fault| fault.path < path)..].iter();
        let above = path.ancestors().skip(1).flat_map(|above| from(above).take_while(move |fault| fault.path == above));
        above.chain(from(path).take_while(|fault| fault.path.starts_with(path))).collect()
    }

    /// By name.
    pub fn list(&self, directory: &Path) -> io::Result<impl Iterator<Item = (&OsStr, &Member)> + use<'_>> {
        Ok(self.entries(directory)?.iter().map(|(name, number)| (&**name, &self.members[*number])))
    }

    pub(super) fn entries(&self, directory: &Path) -> io::Result<&BTreeMap<Box<OsStr>, usize>> {
        match &self.resolve(directory)?.0.body {
            Body::Directory(entries) => Ok(entries),
            _ => Err(ErrorKind::NotADirectory.into()),
        }
    }
}

impl Member {
    pub(super) fn new(body: Body) -> Self {
        Self { body, access: None, modified: None, is_damaged: false }
    }

    pub fn kind(&self) -> Kind {
        match self.body {
            Body::Directory(_) => Kind::Directory,
            Body::File(_) => Kind::File,
            Body::SymbolicLink(_) | Body::Special => Kind::Other,
        }
    }

    pub fn content(&self) -> Option<&Content> {
        if let Body::File(content) = &self.body { Some(content) } else { None }
    }
}
