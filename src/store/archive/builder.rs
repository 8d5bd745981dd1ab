//! Puts members into an archive's tree, within the limits.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::tree::{Archive, Body, Fault, Member, ROOT};
use crate::store::content::{Content, Piece};
use crate::store::source::Source;
use crate::sys::path::{Shown, foreign};
use crate::words::{self, counted};

/// 50,000 partitions with two segments each have about half as many files.
pub const MOST_MEMBERS: usize = 1_000_000;
/// Of what is decompressed, zeros included.
pub const MOST_BYTES: u64 = 1 << 40;
/// Of memory, for names and for where each file's bytes are.
const MOST_LISTING_BYTES: usize = 512 << 20;
/// Linux allows no longer path, and no longer name in one.
pub const MOST_PATH_BYTES: usize = 4096;
const MOST_NAME_BYTES: usize = 255;
const MOST_DEPTH: usize = 256;
const MOST_FAULTS: usize = 1000;
/// The largest segment. A header may claim any size, and a reader goes through every byte that is lost.
const MOST_LOST_BYTES: u64 = i32::MAX as u64;
/// An intact file of Kafka's seldom ends in so many, unless it is an index.
const TELLING_ZEROS: u64 = 16;

pub struct Builder {
    archive: Archive,
    members_met: usize,
    listing_bytes: usize,
    /// The member that was added last.
    last: Option<(usize, PathBuf)>,
    symbolic_links: Vec<PathBuf>,
}

impl Builder {
    pub fn new() -> Self {
        let archive = Archive { members: vec![directory()], ..Archive::default() };
        Self { archive, members_met: 0, listing_bytes: 0, last: None, symbolic_links: Vec::new() }
    }

    /// To be called for each member that is met, whether or not it is added.
    pub fn count_member(&mut self) -> io::Result<()> {
        self.members_met += 1;
        admit_members(self.members_met)
    }

    /// A later member replaces an earlier one of its name, as when `tar -r` has appended it.
    pub fn add(&mut self, name: &[u8], mut member: Member) -> io::Result<()> {
        self.last = None;
        let Some(path) = self.admit_name(name) else { return Ok(()) };
        // macOS keeps a file's attributes in these, and merges them again when it unpacks. A topic may have such a name.
        if member.content().is_some() && is_apple_double(&path) {
            self.archive.apple_double_files += 1;
            return Ok(());
        }
        match &member.body {
            Body::SymbolicLink(target) => {
                // Its fault, if it gets one, repeats both.
                self.take_memory(2 * (target.as_os_str().len() + name.len()))?;
                self.symbolic_links.push(path.clone());
            }
            Body::File(content) => self.take_memory(content.pieces().count() * size_of::<(u64, Piece)>())?,
            _ => {}
        }
        let number = match member.body {
            Body::Directory(_) => {
                let number = self.directory_at(&path)?;
                std::mem::swap(&mut member.body, &mut self.archive.members[number].body);
                self.archive.members[number] = member;
                number
            }
            _ => {
                self.archive.members.push(member);
                let number = self.archive.members.len() - 1;
                self.enter(&path, number)?;
                number
            }
        };
        self.last = Some((number, path));
        Ok(())
    }

    pub fn add_hard_link(&mut self, name: &[u8], target: &[u8]) -> io::Result<()> {
        let target = inside(target);
        let entry = |(parent, name)| self.archive.entries(parent).ok()?.get(name).copied();
        let number = target.parent().zip(target.file_name()).and_then(entry);
        let Some(number) = number.filter(|number| !matches!(self.archive.members[*number].body, Body::Directory(_)))
        else {
            self.add(name, Member::new(Body::File(lost())))?;
            self.fault_in_last("It is a hard link to a file that the archive does not have.".to_owned());
            return Ok(());
        };
        self.last = None;
        self.admit_name(name).map_or(Ok(()), |path| self.enter(&path, number))
    }

    /// For a fault through which any member may be missing.
    pub fn fault(&mut self, sentence: String) {
        self.push(Fault { path: PathBuf::new(), sentence, is_link: false });
    }

    pub fn fault_in_last(&mut self, sentence: String) {
        if let Some(path) = self.mark_last_damaged().map(Path::to_owned) {
            self.push(Fault { path, sentence, is_link: false });
        }
    }

    pub fn mark_last_damaged(&mut self) -> Option<&Path> {
        let (number, path) = self.last.as_ref()?;
        self.archive.members[*number].is_damaged = true;
        Some(path)
    }

    /// Gives its path if it is a file that ends in more zeros than a record does. It must be readable by now.
    pub fn mark_last_if_zero_ended(&mut self) -> Option<PathBuf> {
        let (number, path) = self.last.as_ref()?;
        let content = self.archive.members[*number].content()?;
        let (size_bytes, source) = (content.size_bytes(), Source::of(content.clone(), Default::default()));
        let mut end = vec![0; size_bytes.min(TELLING_ZEROS) as usize];
        source.read_exact_at(&mut end, size_bytes.saturating_sub(TELLING_ZEROS)).ok()?;
        self.archive.zero_ended = (size_bytes > 0 && end.iter().all(|byte| *byte == 0)).then(|| path.clone());
        self.archive.zero_ended.clone()
    }

    pub fn mark_corrupt_throughout(&mut self) {
        self.archive.is_corrupt_throughout = true;
    }

    pub fn finish(mut self, scratch_bytes: u64) -> io::Result<Archive> {
        // These are not capped: a support bundle with a copy of /proc has thousands, which touch no log directory.
        for path in std::mem::take(&mut self.symbolic_links) {
            if let Some(Member { body: Body::SymbolicLink(target), .. }) = self.archive.named(&path)
                && self.archive.resolve(&path).is_err()
            {
                let sentence = format!("It is a link to {}, which the archive does not have.", target.shown());
                self.archive.faults.push(Fault { path, sentence, is_link: true });
            }
        }
        if self.archive.members.len() == 1 {
            let cause = self.archive.faults.last().map_or("", |fault| fault.sentence.trim_end_matches('.'));
            let reason = format!("it has no member that can be read. {cause}");
            return Err(io::Error::new(ErrorKind::InvalidData, reason.trim_end_matches(". ")));
        }
        self.archive.faults.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Archive { scratch_bytes, ..self.archive })
    }

    /// `None` for a member that is left out.
    fn admit_name(&mut self, name: &[u8]) -> Option<PathBuf> {
        let path = inside(&name[..name.len().min(MOST_PATH_BYTES + 1)]);
        if name.len() > MOST_PATH_BYTES
            || path.iter().count() > MOST_DEPTH
            || path.iter().any(|name| name.len() > MOST_NAME_BYTES)
        {
            let start = String::from_utf8_lossy(&name[..name.len().min(60)]);
            self.fault(format!("A member was left out, since its name is too long: {start}..."));
            return None;
        }
        // Here a zip from macOS has the `._` files of all its directories.
        (!path.starts_with("__MACOSX")).then_some(path)
    }

    fn enter(&mut self, path: &Path, number: usize) -> io::Result<()> {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
        let parent = self.directory_at(parent)?;
        self.enter_in(parent, name, number)
    }

    fn enter_in(&mut self, directory: usize, name: &std::ffi::OsStr, number: usize) -> io::Result<()> {
        if let Body::Directory(entries) = &mut self.archive.members[directory].body {
            entries.insert(name.into(), number);
        }
        admit_members(self.archive.members.len() - 1)?;
        self.take_memory(name.len())
    }

    /// A name is never followed through a link: a directory replaces whatever is in its way.
    fn directory_at(&mut self, path: &Path) -> io::Result<usize> {
        path.iter().try_fold(ROOT, |parent, name| {
            let members = &mut self.archive.members;
            if let Body::Directory(entries) = &members[parent].body
                && let Some(&number) = entries.get(name)
                && let Body::Directory(_) = members[number].body
            {
                return Ok(number);
            }
            members.push(directory());
            let number = members.len() - 1;
            self.enter_in(parent, name, number).map(|()| number)
        })
    }

    fn take_memory(&mut self, size_bytes: usize) -> io::Result<()> {
        self.listing_bytes += size_bytes;
        let most = || format!("{} of names and sparse maps", words::size(MOST_LISTING_BYTES as u64));
        if self.listing_bytes <= MOST_LISTING_BYTES { Ok(()) } else { Err(beyond_limit(most())) }
    }

    fn push(&mut self, fault: Fault) {
        let more = || format!("It has more than {}, and the rest are not listed.", counted(MOST_FAULTS, "fault"));
        match self.archive.faults.len() {
            ..MOST_FAULTS => self.archive.faults.push(fault),
            MOST_FAULTS => self.archive.faults.push(Fault { path: PathBuf::new(), sentence: more(), is_link: false }),
            _ => {}
        }
    }
}

pub fn admit_members(count: usize) -> io::Result<()> {
    if count <= MOST_MEMBERS { Ok(()) } else { Err(beyond_limit(counted(MOST_MEMBERS, "member"))) }
}

pub fn admit_bytes(unpacked_bytes: u64) -> io::Result<()> {
    if unpacked_bytes <= MOST_BYTES {
        Ok(())
    } else {
        Err(beyond_limit(format!("{} of files", words::size(MOST_BYTES))))
    }
}

/// A file of `size_bytes`, of which the archive has only this much. Reading the rest fails, as on a bad disk.
pub fn with_lost_end(mut content: Content, size_bytes: u64) -> Content {
    content.extend([Piece::Lost(size_bytes.min(MOST_LOST_BYTES).saturating_sub(content.size_bytes()))]);
    content
}

/// A file of which not even the size is known.
pub fn lost() -> Content {
    with_lost_end(Content::default(), 1)
}

pub fn directory() -> Member {
    Member::new(Body::Directory(Default::default()))
}

fn is_apple_double(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"))
}

/// A member's name as a path below the top of the archive, which `/` and `..` cannot leave.
fn inside(name: &[u8]) -> PathBuf {
    let mut path = PathBuf::new();
    for part in name.split(|byte| *byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." => drop(path.pop()),
            _ => path.push(foreign(part)),
        }
    }
    path
}

fn beyond_limit(limit: String) -> io::Error {
    let reason = format!("an archive may have {limit}, and this one has more. Unpack it, and give the directory");
    io::Error::new(ErrorKind::FileTooLarge, reason)
}
