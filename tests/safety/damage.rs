//! Random damage. It falls on one or two partitions and their log directories, so that the damages interact.

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::TestRng;

use crate::batch;
use crate::disk::Disk;
use crate::node::{
    self, CLEAN_SHUTDOWN_FILE, CLEANER_OFFSETS, EPOCHS, HIGH_WATERMARKS, LOG_STARTS, METADATA_LOG, RECOVERY_POINTS,
};
use crate::recording::{Outcome, Recording};

const PAGE_BYTES: usize = 4096;

pub fn pick<T: Clone>(rng: &mut impl Rng, items: &[T]) -> Option<T> {
    (!items.is_empty()).then(|| items[rng.random_range(0..items.len())].clone())
}

pub struct Damaged {
    pub disk: Disk,
    pub directories: Vec<String>,
    pub descriptions: Vec<String>,
}

pub fn damage(rng: &mut TestRng, recording: &Recording) -> Damaged {
    let directories = choose_directories(rng, recording);
    let count = rng.random_range(2..=6);
    damage_in(rng, recording, directories, count)
}

pub fn choose_directories(rng: &mut TestRng, recording: &Recording) -> Vec<String> {
    let mut candidates = Vec::new();
    for (directory, originals) in recording.originals.iter().filter(|(_, originals)| !originals.is_empty()) {
        let has_transactions = originals.values().any(|original| original.outcome != Outcome::NoTransaction);
        candidates.extend(std::iter::repeat_n(directory.clone(), if has_transactions { 4 } else { 1 }));
    }
    (0..rng.random_range(1..=2)).filter_map(|_| pick(rng, &candidates)).collect()
}

pub fn damage_in(rng: &mut TestRng, recording: &Recording, directories: Vec<String>, count: usize) -> Damaged {
    let (mut disk, mut descriptions) = (recording.node.disk.clone(), Vec::new());
    while descriptions.len() < count {
        let directory = pick(rng, &directories).unwrap();
        let mut damager = Damager { rng, disk: disk.clone(), recording, directory: &directory };
        if let Some(description) = damager.any().filter(|_| damager.disk != disk) {
            descriptions.push(description);
            disk = damager.disk;
        }
    }
    Damaged { disk, directories, descriptions }
}

/// Each method describes what it did, or gives `None` if it finds nothing to damage.
struct Damager<'a> {
    rng: &'a mut TestRng,
    disk: Disk,
    recording: &'a Recording,
    directory: &'a str,
}

impl Damager<'_> {
    fn any(&mut self) -> Option<String> {
        let kind = self.rng.random_range(0..20);
        // What a node does with incomplete metadata is outside the model, so that log is only flipped and zeroed.
        if self.directory.ends_with(METADATA_LOG) {
            let path = self.file(&[".log", ".checkpoint"])?;
            return if kind < 16 { self.flip(&path) } else { self.zero_page(&path) };
        }
        let path = match self.rng.random_range(0..10) {
            0..5 => self.file(&[".log"])?,
            5..8 => self.file(&["index", ".snapshot"])?,
            8 => self.file(&[EPOCHS, node::PARTITION_METADATA])?,
            _ => self.checkpoint()?,
        };
        match kind {
            0..5 => self.flip(&path),
            5..9 => self.zero_page(&path),
            9..11 => self.foreign_page(&path),
            11..13 => self.cut(&path),
            13 => self.swap(&path),
            14..16 => self.disk.0.remove(&path).map(|_| format!("delete {path}")),
            16 => self.delete_segment(),
            17 => self.stale_epochs(),
            18 => self.stale_checkpoint(),
            _ => self.toggle_clean_shutdown_file(),
        }
    }

    fn paths(&self, suffixes: &[&str]) -> Vec<String> {
        let names = self.disk.below(self.directory).0.into_keys();
        let names = names.filter(|name| suffixes.iter().any(|suffix| name.ends_with(suffix)));
        names.map(|name| format!("{}/{name}", self.directory)).collect()
    }

    /// The end of the log is where a start looks, so it is chosen more often.
    fn file(&mut self, suffixes: &[&str]) -> Option<String> {
        let paths = self.paths(suffixes);
        let from = if self.rng.random_bool(0.3) { paths.len().saturating_sub(2 * suffixes.len() - 1) } else { 0 };
        pick(self.rng, &paths[from..])
    }

    fn checkpoint(&mut self) -> Option<String> {
        let name = pick(self.rng, &[RECOVERY_POINTS, HIGH_WATERMARKS, LOG_STARTS, CLEANER_OFFSETS])?;
        Some(format!("{}/{name}", node::split(self.directory).0)).filter(|path| self.disk.0.contains_key(path))
    }

    /// Never in an index's padding.
    fn position(&mut self, path: &str) -> Option<usize> {
        let size = self.disk.bytes(path)?.len();
        (size > 0).then(|| self.rng.random_range(0..size))
    }

    fn batch_start(&mut self, path: &str) -> Option<usize> {
        let (batches, _) = batch::read(self.disk.bytes(path).filter(|_| path.ends_with(".log"))?, 0);
        pick(self.rng, &batches).map(|batch| batch.position)
    }

    fn overwrite(&mut self, path: &str, at: usize, new: &[u8]) {
        self.disk.edit(path, |bytes| {
            let count = new.len().min(bytes.len() - at);
            bytes[at..at + count].copy_from_slice(&new[..count]);
        });
    }

    /// Half of a segment's flips hit the 17 bytes of a batch that its CRC does not cover.
    fn flip(&mut self, path: &str) -> Option<String> {
        let in_header =
            self.batch_start(path).filter(|_| self.rng.random()).map(|at| at + self.rng.random_range(0..17));
        let (at, mask) = (in_header.or(self.position(path))?, 1u8 << self.rng.random_range(0..8));
        self.disk.edit(path, |bytes| bytes[at] ^= mask);
        Some(format!("flip {path} at {at} by {mask}"))
    }

    fn zero_page(&mut self, path: &str) -> Option<String> {
        let size = pick(self.rng, &[512, PAGE_BYTES])?;
        let at = self.position(path)? / size * size;
        self.overwrite(path, at, &vec![0; size]);
        Some(format!("zero {size} bytes of {path} at {at}"))
    }

    /// A misdirected write: a page of another partition's segment.
    fn foreign_page(&mut self, path: &str) -> Option<String> {
        let recorded = &self.recording.node.disk;
        let is_foreign = |source: &&String| source.ends_with(".log") && !source.starts_with(self.directory);
        let source = pick(self.rng, &recorded.0.keys().filter(is_foreign).collect::<Vec<_>>())?;
        let pages: Vec<_> = recorded.bytes(source)?.chunks_exact(PAGE_BYTES).enumerate().collect();
        let ((number, page), at) = (pick(self.rng, &pages)?, self.position(path)? / PAGE_BYTES * PAGE_BYTES);
        self.overwrite(path, at, page);
        Some(format!("write page {number} of {source} into {path} at {at}"))
    }

    fn cut(&mut self, path: &str) -> Option<String> {
        let size = match self.rng.random_range(0..4) {
            0 => 0,
            1 => self.batch_start(path)?,
            _ => self.position(path)?,
        };
        self.disk.edit(path, |bytes| bytes.truncate(size));
        Some(format!("cut {path} to {size}"))
    }

    /// Two files of one kind exchange their names.
    fn swap(&mut self, path: &str) -> Option<String> {
        let others = self.paths(&[&path[path.rfind('.')?..]]);
        let other = pick(self.rng, &others).filter(|_| path.starts_with(self.directory))?;
        let second = self.disk.0.insert(other.clone(), self.disk.0[path].clone())?;
        self.disk.0.insert(path.to_owned(), second);
        Some(format!("swap {path} and {other}"))
    }

    fn delete_segment(&mut self) -> Option<String> {
        let log = self.file(&[".log"])?;
        let stem = log.strip_suffix("log")?;
        self.disk.0.retain(|path, _| !path.starts_with(stem) || path.ends_with(".snapshot"));
        Some(format!("delete {log} with its indexes"))
    }

    fn rewrite_entries(
        &mut self,
        path: &str,
        change: impl FnOnce(&mut TestRng, &mut Vec<String>) -> Option<()>,
    ) -> Option<String> {
        let mut entries: Vec<_> =
            str::from_utf8(self.disk.bytes(path)?).ok()?.lines().skip(2).map(str::to_owned).collect();
        let earlier = entries.clone();
        change(self.rng, &mut entries)?;
        let lines: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
        self.disk.edit(path, |bytes| *bytes = format!("0\n{}\n{lines}", entries.len()).into());
        let only_in = |these: &[String], others: &[String]| {
            Vec::from_iter(these.iter().filter(|entry| !others.contains(entry)).cloned())
        };
        Some(format!("in {path}, replace {:?} with {:?}", only_in(&earlier, &entries), only_in(&entries, &earlier)))
    }

    /// The file lacks its latest epochs.
    fn stale_epochs(&mut self) -> Option<String> {
        self.rewrite_entries(&format!("{}/{EPOCHS}", self.directory), |rng, entries| {
            entries.truncate(rng.random_range(0..entries.len().max(1)));
            Some(())
        })
    }

    /// The partition's entry has an earlier value, or is not there yet.
    fn stale_checkpoint(&mut self) -> Option<String> {
        let (path, (topic, partition)) = (self.checkpoint()?, node::split(self.directory).1.rsplit_once('-')?);
        let (key, originals) = (format!("{topic} {partition} "), &self.recording.originals[self.directory]);
        self.rewrite_entries(&path, |rng, entries| {
            let entry = entries.remove(entries.iter().position(|entry| entry.starts_with(&key))?);
            let now: i64 = entry[key.len()..].parse().ok()?;
            let earlier_ends: Vec<_> = originals.range(..now - 1).map(|(last, _)| last + 1).collect();
            entries.extend(pick(rng, &earlier_ends).filter(|_| rng.random_bool(0.7)).map(|end| format!("{key}{end}")));
            Some(())
        })
    }

    fn toggle_clean_shutdown_file(&mut self) -> Option<String> {
        let path = format!("{}/{CLEAN_SHUTDOWN_FILE}", node::split(self.directory).0);
        if self.disk.0.remove(&path).is_some() {
            return Some(format!("delete {path}"));
        }
        self.disk.edit(&path, |_| {});
        Some(format!("create {path}"))
    }
}
