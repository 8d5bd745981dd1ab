//! The parallel pass over one node's log directories, with every disk busy at once.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::directory::LogDirScan;
use super::given::PartitionPath;
use crate::sys::threads;

/// Calls `read` on every directory, in parallel, and gives the results by directory.
pub fn each_partition_dir<T: Send>(
    directories: &[LogDirScan],
    read: impl Fn(&LogDirScan, &PartitionPath) -> Option<T> + Sync,
) -> Vec<Vec<T>> {
    let read_directories = |numbers: &[usize]| -> Vec<(usize, Vec<T>)> {
        let read_one = |directory: &LogDirScan| {
            directory
                .dir
                .partition_dirs
                .par_iter()
                .with_max_len(1)
                .filter_map(|partition_dir| read(directory, partition_dir))
                .collect()
        };
        numbers.par_iter().map(|number| (*number, read_one(&directories[*number]))).collect()
    };
    let mut by_device: BTreeMap<Option<u64>, Vec<usize>> = BTreeMap::new();
    for (number, directory) in directories.iter().enumerate() {
        by_device.entry(directory.device).or_default().push(number);
    }
    // Each further disk gets threads of its own, so that none waits for another.
    let thread_count = rayon::current_num_threads();
    let read_in_own_pool = |numbers: &[usize]| threads::in_own_pool(thread_count, || read_directories(numbers));
    let mut results = std::thread::scope(|scope| {
        let (mut here, mut further) = (by_device.values().next().cloned().unwrap_or_default(), Vec::new());
        for numbers in by_device.values().skip(1) {
            match std::thread::Builder::new().spawn_scoped(scope, || read_in_own_pool(numbers)) {
                Ok(thread) => further.push(thread),
                Err(_) => here.extend(numbers),
            }
        }
        let mut results = read_directories(&here);
        results.extend(
            further.into_iter().flat_map(|disk| disk.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        );
        results
    });
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, results)| results).collect()
}
