//! The file system that a path is on: its free space, and how it treats locks.

use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags};

use crate::sys::mount::{Mount, Space};
use crate::sys::or_here;
use crate::sys::stat::Stat;

// From statfs(2).
const FUSE: u32 = 0x6573_5546;
const NFS: u32 = 0x6969;
const SMB: [u32; 2] = [0xFF53_4D42, 0xFE53_4D42];
/// 9p and VirtualBox, which share a host's directory with a virtual machine.
const HOST_SHARES: [u32; 2] = [0x0102_1997, 0x786F_4256];
/// Btrfs, ZFS and bcachefs.
const COPY_ON_WRITE: [u32; 3] = [0x9123_683E, 0x2FC1_2FC1, 0xCA45_1A4E];
/// SquashFS, EROFS, ISO 9660, UDF and cramfs.
const IMAGES: [u32; 5] = [0x7371_7368, 0xE0F5_E1E2, 0x9660, 0x1501_3346, 0x28CD_3D45];

impl Mount {
    pub fn at(path: &Path) -> io::Result<Self> {
        let (stat, magic) = (rustix::fs::statvfs(or_here(path))?, magic(path)?);
        let block_bytes = stat.f_frsize.max(512);
        // A file system without a fixed size, or without inodes, reports a total of 0.
        let space = |blocks: u64, inodes| Space {
            block_bytes,
            free_bytes: if stat.f_blocks == 0 { u64::MAX } else { blocks.saturating_mul(block_bytes) },
            free_inodes: if stat.f_files == 0 { u64::MAX } else { inodes },
            is_copy_on_write: COPY_ON_WRITE.contains(&magic),
        };
        let is_read_only = stat.f_flag.contains(StatVfsMountFlags::RDONLY);
        Ok(Self {
            is_read_only,
            is_image: is_read_only && (magic == FUSE || IMAGES.contains(&magic)),
            for_root: space(stat.f_bfree, stat.f_ffree),
            for_others: space(stat.f_bavail, stat.f_favail),
        })
    }

    /// Names the kind of mount, if a process that reaches the same files by another way may not see locks taken here.
    pub fn with_local_locks(path: &Path) -> io::Result<Option<String>> {
        Ok(match magic(path)? {
            FUSE => Some("a FUSE mount".to_owned()),
            magic if HOST_SHARES.contains(&magic) => Some("a directory shared with a virtual machine".to_owned()),
            magic if magic == NFS || SMB.contains(&magic) => {
                let device = Stat::of(path)?.id.device;
                let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
                let mounts = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
                local_lock_option(&String::from_utf8_lossy(&mounts), &device)
                    .map(|option| format!("a network mount with {option}"))
            }
            _ => None,
        })
    }

    /// Whether something is mounted on this directory.
    pub fn is_at(path: &Path) -> bool {
        rustix::fs::statx(CWD, or_here(path), AtFlags::empty(), StatxFlags::empty())
            .is_ok_and(|stat| stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }
}

pub(super) fn is_remote(path: &Path) -> bool {
    magic(path).is_ok_and(|magic| magic == NFS || SMB.contains(&magic))
}

fn magic(path: &Path) -> io::Result<u32> {
    Ok(rustix::fs::statfs(or_here(path))?.f_type as u32)
}

/// In proc_pid_mountinfo(5), the third field is the device, and the last has the file system's options.
fn local_lock_option<'a>(mountinfo: &'a str, device: &str) -> Option<&'a str> {
    let Some(mount) = mountinfo.lines().find(|line| line.split(' ').nth(2) == Some(device)) else {
        return Some("unknown options");
    };
    let mut options = mount.rsplit(' ').next()?.split(',');
    options.find(|option| ["nolock", "local_lock=all", "local_lock=posix", "nobrl"].contains(option))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_options_that_keep_fcntl_locks_local_count() {
        let mountinfo = "\
40 1 0:51 / /a rw shared:1 - nfs4 host:/a rw,vers=4.2,hard,local_lock=none,addr=192.0.2.1
41 1 0:52 / /b rw - nfs host:/b rw,vers=3,nolock,local_lock=all
42 1 0:53 / /c\\040d rw - nfs host:/c rw,vers=3,local_lock=flock
43 1 0:54 / /e rw - nfs host:/e rw,vers=3,local_lock=posix";
        let found = ["0:51", "0:52", "0:53", "0:54", "0:5"].map(|device| local_lock_option(mountinfo, device));
        assert_eq!(found, [None, Some("nolock"), None, Some("local_lock=posix"), Some("unknown options")]);
    }
}
