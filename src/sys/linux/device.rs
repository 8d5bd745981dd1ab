//! Block devices, and which of them a directory is stored on.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, SeekFrom, StatxFlags, major, makedev, minor};

use crate::sys::os_string;
use crate::sys::stat::{FileId, Stat};

/// What a file system or a block device can be stored in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Storage {
    Device(u64),
    File(FileId),
}

/// `None` unless it is a block device, whose `stat` has no size.
pub(in crate::sys) fn size_bytes(file: &File) -> io::Result<Option<u64>> {
    let is_device = file.metadata()?.file_type().is_block_device();
    Ok(is_device.then(|| rustix::fs::seek(file, SeekFrom::End(0))).transpose()?)
}

/// Whether writing into `directory` changes `image`, which is a block device or a file. It may lie any number of
/// partitions, logical volumes, RAID arrays and loop devices below.
pub fn is_stored_on(directory: &Path, image: &Path) -> io::Result<bool> {
    let mut same_bytes = vec![Storage::at(image)?];
    same_bytes.extend(same_bytes[0].backing_file());
    let mut below = devices_of(directory)?;
    let mut next = 0;
    while let Some(storage) = below.get(next).copied() {
        let new = Vec::from_iter(storage.lower().into_iter().filter(|lower| !below.contains(lower)));
        below.extend(new);
        next += 1;
    }
    Ok(below.iter().any(|storage| same_bytes.contains(storage)))
}

/// Btrfs and FUSE give their files a made-up device. The mount's source is then the real one.
fn devices_of(directory: &Path) -> io::Result<Vec<Storage>> {
    let mount_id = rustix::fs::statx(CWD, directory, AtFlags::empty(), StatxFlags::MNT_ID).map(|stat| stat.stx_mnt_id);
    let mounts = String::from_utf8_lossy(&fs::read("/proc/self/mountinfo").unwrap_or_default()).into_owned();
    // In proc_pid_mountinfo(5), the id comes first. The type and the source follow a dash.
    let mount = mount_id.ok().and_then(|id| mounts.lines().find(|line| line.starts_with(&format!("{id} "))));
    let source =
        mount.and_then(|line| line.split(" - ").nth(1)?.split(' ').nth(1)).filter(|name| name.starts_with('/'));
    let source = source.and_then(|path| Storage::at(Path::new(path)).ok());
    Ok([Storage::Device(Stat::of(directory)?.id.device)].into_iter().chain(source).collect())
}

impl Storage {
    fn at(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        Ok(if metadata.file_type().is_block_device() {
            Self::Device(metadata.rdev())
        } else {
            Self::File(Stat::from(metadata).id)
        })
    }

    /// What it is stored in.
    fn lower(self) -> Vec<Self> {
        let Some(own) = self.in_sysfs() else {
            return Vec::from_iter(if let Self::File(id) = self { Some(Self::Device(id.device)) } else { None });
        };
        let disk = own.join("partition").exists().then(|| own.join(".."));
        let members = fs::read_dir(own.join("slaves")).into_iter().flatten().flatten().map(|entry| entry.path());
        let device = |directory: PathBuf| {
            let numbers = fs::read_to_string(directory.join("dev")).ok()?;
            let (major, minor) = numbers.trim().split_once(':')?;
            Some(Self::Device(makedev(major.parse().ok()?, minor.parse().ok()?)))
        };
        members.chain(disk).filter_map(device).chain(self.backing_file()).collect()
    }

    /// Of a loop device.
    fn backing_file(self) -> Option<Self> {
        let line = fs::read(self.in_sysfs()?.join("loop/backing_file")).ok()?;
        Self::at(Path::new(&os_string(line.strip_suffix(b"\n")?))).ok()
    }

    fn in_sysfs(self) -> Option<PathBuf> {
        let Self::Device(device) = self else { return None };
        Some(format!("/sys/dev/block/{}:{}", major(device), minor(device)).into())
    }
}
