//! The file system that a path is on: its free space, and how it treats locks.

use std::io;
use std::path::Path;

use rustix::fs::StatFs;

use crate::sys::mount::{Mount, Space};
use crate::sys::or_here;
use crate::sys::stat::Stat;

impl Mount {
    pub fn at(path: &Path) -> io::Result<Self> {
        // The counts of `statvfs` have only 32 bits.
        let stat = rustix::fs::statfs(or_here(path))?;
        let (block_bytes, kind) = (u64::from(stat.f_bsize).max(512), kind(&stat));
        // A file system without a fixed size, or without inodes, reports a total of 0.
        let space = |blocks: u64| Space {
            block_bytes,
            free_bytes: if stat.f_blocks == 0 { u64::MAX } else { blocks.saturating_mul(block_bytes) },
            free_inodes: if stat.f_files == 0 { u64::MAX } else { stat.f_ffree },
            is_copy_on_write: kind == "apfs",
        };
        let is_read_only = has_flag(&stat, libc::MNT_RDONLY);
        Ok(Self {
            is_read_only,
            is_image: is_read_only && (kind.contains("fuse") || ["cd9660", "udf"].contains(&&*kind)),
            for_root: space(stat.f_bfree),
            for_others: space(stat.f_bavail),
        })
    }

    /// Names the kind of mount, if a process that reaches the same files by another way may not see locks taken here.
    pub fn with_local_locks(path: &Path) -> io::Result<Option<String>> {
        let stat = rustix::fs::statfs(or_here(path))?;
        Ok(match kind(&stat) {
            kind if kind.contains("fuse") => Some("a FUSE mount".to_owned()),
            kind => (!has_flag(&stat, libc::MNT_LOCAL)).then(|| format!("a network mount ({kind})")),
        })
    }

    /// Whether something is mounted on this directory.
    pub fn is_at(path: &Path) -> bool {
        let device = |path: &Path| Stat::of(path).ok().map(|stat| stat.id.device);
        device(path) != device(&path.join(".."))
    }
}

fn kind(stat: &StatFs) -> String {
    stat.f_fstypename.iter().take_while(|letter| **letter != 0).map(|letter| char::from(*letter as u8)).collect()
}

fn has_flag(stat: &StatFs, flag: libc::c_int) -> bool {
    stat.f_flags & flag as u32 != 0
}
