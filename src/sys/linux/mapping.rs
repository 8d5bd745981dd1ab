//! A mapped stretch of a file, of which one part at a time is in memory.
//!
//! Mapping and unmapping stop every other thread's page faults, so they are rare. Moving within a
//! mapping stops nobody.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memmap2::{Advice, Mmap, MmapOptions, UncheckedAdvice};

use super::bus_error::Guard;

pub struct Mapping {
    /// Before `map`, so that it is dropped before another thread can map the same address.
    _guard: Guard,
    map: Mmap,
    start: u64,
    /// Within `map`. Every page of it has been read in, so that a bad sector raises no SIGBUS.
    shown: Range<usize>,
}

impl Mapping {
    /// If the file shrinks while this lives, the process ends with a message.
    #[allow(unsafe_code)]
    pub(in crate::sys) fn new(file: &File, path: Arc<Path>, range: Range<u64>) -> Option<Self> {
        // SAFETY: files are mapped only where no broker holds the lock. The bytes are only ever
        // treated as untrusted input.
        let map = unsafe { MmapOptions::new().offset(range.start).len((range.end - range.start) as usize).map(file) };
        let map = map.ok()?;
        Some(Self { _guard: Guard::new(&map, path), map, start: range.start, shown: 0..0 })
    }

    #[inline(always)]
    pub fn shown(&self) -> &[u8] {
        &self.map[self.shown.clone()]
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        self.start <= range.start && range.end <= self.start + self.map.len() as u64
    }

    /// Shows a range that it covers in place of the last. `None` if the disk does not give all of it.
    #[allow(unsafe_code)]
    pub fn show(mut self, range: Range<u64>) -> Option<Self> {
        // SAFETY: nothing borrows the pages, and a read-only file mapping loses nothing with them.
        unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, self.shown.start, self.shown.len()) }
            .ok()?;
        self.shown = (range.start - self.start) as usize..(range.end - self.start) as usize;
        self.map.advise_range(Advice::PopulateRead, self.shown.start, self.shown.len()).ok()?;
        Some(self)
    }
}
