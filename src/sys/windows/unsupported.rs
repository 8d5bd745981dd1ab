//! Windows has no user ids, modes or POSIX ACLs, and its own ACLs are not read.

pub mod acl {
    use std::io;
    use std::path::Path;

    pub fn posix(_: &Path) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Only the files in an archive have a mode to ask about.
    pub fn has_other_kind(_: &Path) -> bool {
        false
    }
}

pub mod attributes {
    use std::io;
    use std::path::Path;

    pub fn read(_: &Path) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        Ok(Vec::new())
    }
}

pub mod user {
    use std::io;
    use std::path::Path;

    /// Root's, whom no mode concerns.
    pub fn ids() -> (u32, Vec<u32>) {
        (0, vec![0])
    }

    pub fn ensure_writable(_: &Path) -> io::Result<()> {
        crate::sys::write::ensure_supported()
    }
}
