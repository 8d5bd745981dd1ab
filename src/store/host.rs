//! What the host allows at a path: free space, who may use it, and whether case counts.

use std::path::{Path, PathBuf};

use super::Store;
use super::content::Piece;
use super::overlay::Location;
use super::source::PAGE_BYTES;
use crate::sys::mount::Mount;
use crate::sys::path::MAY_IGNORE_CASE;
use crate::sys::permission::{self, Permission};
use crate::sys::stat::Stat;
use crate::sys::user::User;

impl Store {
    /// The file system as it is now, whatever is planned. An archive does not tell what its files were on.
    pub fn mount(&self, path: &Path) -> Option<Mount> {
        Mount::at(path).ok().filter(|_| !self.archives.contain(path))
    }

    /// `None` if the file is absent, or its owner is not known.
    pub fn permission(&self, user: &User, path: &Path, rights: u32) -> Option<Permission> {
        Some(permission::of(user, path, self.access(path)?, rights))
    }

    /// `path` with its last names in the case that they have on disk, if the file system has accepted another.
    pub fn other_spelling(&self, path: &Path) -> Option<PathBuf> {
        let real = MAY_IGNORE_CASE.then(|| self.canonical(path).ok())??;
        let spelled = in_case_of(path, &real);
        // A link may lead to a name that differs only in case.
        (spelled != path && self.canonical(&spelled).ok()? == real).then_some(spelled)
    }

    /// What the file takes on its disk, without sparse holes. Its size, where it is on none.
    pub fn allocated_bytes(&self, path: &Path) -> u64 {
        if self.archives.contain(path) {
            let content = self.content(path).unwrap_or_default();
            let data = content.pieces().filter(|piece| !matches!(piece, Piece::Zeros(_)));
            return data.map(|piece| piece.size_bytes().next_multiple_of(PAGE_BYTES)).sum();
        }
        self.stat(path, |stat| stat.allocated_bytes, |item| item.content.size_bytes()).unwrap_or(0)
    }

    /// What removing the file would free. A second hard link keeps its blocks.
    pub fn freed_bytes(&self, path: &Path) -> u64 {
        let Location::Disk(path) = self.overlay.locate(path) else { return 0 };
        Stat::of_name(&path).ok().flatten().filter(|stat| stat.links == 1).map_or(0, |stat| stat.allocated_bytes)
    }
}

fn in_case_of(path: &Path, real: &Path) -> PathBuf {
    match (path.parent().zip(path.file_name()), real.parent().zip(real.file_name())) {
        (Some((parent, name)), Some((real_parent, real_name))) if name.eq_ignore_ascii_case(real_name) => {
            in_case_of(parent, real_parent).join(real_name)
        }
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_differ_in_case_are_respelled() {
        let real = Path::new("/srv/data/orders-0");
        let spelled =
            ["DATA/Orders-0", "LINK/ORDERS-0", "../Data/orders-0/", "."].map(|path| in_case_of(path.as_ref(), real));
        assert_eq!(spelled, ["data/orders-0", "LINK/orders-0", "../data/orders-0", "."].map(PathBuf::from));
    }
}
