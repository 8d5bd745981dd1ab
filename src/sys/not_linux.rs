//! What only Linux can do safely, and what stands for it on macOS and Windows.

/// Only Linux can read a mapping in and report a bad sector as an error. Elsewhere that ends the process, so no file is mapped.
pub mod mapping {
    use std::fs::File;
    use std::ops::Range;
    use std::path::Path;
    use std::sync::Arc;

    pub enum Mapping {}

    impl Mapping {
        pub(in crate::sys) fn new(_: &File, _: Arc<Path>, _: Range<u64>) -> Option<Self> {
            None
        }

        pub fn shown(&self) -> &[u8] {
            match *self {}
        }

        pub fn covers(&self, _: &Range<u64>) -> bool {
            match *self {}
        }

        pub fn show(self, _: Range<u64>) -> Option<Self> {
            match self {}
        }
    }
}

/// Without a mapping there is no SIGBUS.
pub mod bus_error {
    pub fn add_note(_: String) {}
}

/// Nothing tells which disks a directory is stored on, so none is read: the output might overwrite it.
pub mod device {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub(in crate::sys) fn size_bytes(file: &File) -> io::Result<Option<u64>> {
        if file.metadata().is_ok_and(|metadata| metadata.is_file() || metadata.is_dir()) {
            return Ok(None);
        }
        Err(io::Error::other("a device can be read only on Linux. Copy it to a file on another disk, and give that"))
    }

    /// `image` is a file, and a mounted one is not recognised.
    pub fn is_stored_on(_directory: &Path, _image: &Path) -> io::Result<bool> {
        Ok(false)
    }
}

pub mod file {
    use std::fs::File;
    use std::path::Path;

    /// Holes are read as zeros. APFS has been seen to report a hole where there is data.
    pub fn next_data(_: &File, _position: u64) -> Option<u64> {
        None
    }

    pub fn first_hole(_: &File) -> Option<u64> {
        None
    }

    /// The kernel does not say.
    pub fn is_open_for_writing(_: &Path) -> bool {
        false
    }
}
