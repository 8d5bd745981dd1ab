//! What Kafka says on standard error once every file has been dumped.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};

use super::java_file::JavaFile;

pub type Pairs = Vec<(i64, i64)>;

/// In the order of printing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Report {
    OffsetMismatch,
    TimestampMismatch,
    TimestampOutOfOrder,
    OffsetNotFound,
    NonConsecutive,
}

/// By [`Report`]: its heading, and the words before each number of a pair.
const WORDING: [(Report, &str, &str, &str); 5] = [
    (Report::OffsetMismatch, "Mismatches in :", "  Index offset: ", ", log offset: "),
    (Report::TimestampMismatch, "Found timestamp mismatch in :", "  Index timestamp: ", ", log timestamp: "),
    (
        Report::TimestampOutOfOrder,
        "Found out of order timestamp in :",
        "  Index timestamp: ",
        ", Previously indexed timestamp: ",
    ),
    (
        Report::OffsetNotFound,
        "The following indexed offsets are not found in :",
        "Indexed offset: ",
        ", found log offset: ",
    ),
    (Report::NonConsecutive, "Non-consecutive offsets in ", "  ", " is followed by "),
];

#[derive(Default)]
pub struct Reports([ByFile; 5]);

/// A `java.util.HashMap` that is filled through `computeIfAbsent`, one call for each pair.
#[derive(Default)]
struct ByFile {
    files: Vec<(String, Pairs)>,
    /// The table grows before an insertion, so it fits the keys that the last call found.
    keys_before_last_call: usize,
}

impl Reports {
    pub fn add(&mut self, report: Report, file: &JavaFile, pairs: Pairs) {
        if pairs.is_empty() {
            return;
        }
        let (map, path) = (&mut self.0[report as usize], file.absolute());
        map.keys_before_last_call = map.files.len();
        match map.files.iter_mut().find(|(known, _)| *known == path) {
            Some((_, earlier)) => earlier.extend(pairs),
            None => {
                map.keys_before_last_call += usize::from(pairs.len() > 1);
                map.files.push((path, pairs));
            }
        }
    }

    pub fn print(self) {
        let mut stderr = BufWriter::new(io::stderr().lock());
        for (map, (report, heading, before, between)) in self.0.into_iter().zip(WORDING) {
            for (path, mut pairs) in map.into_java_order() {
                if matches!(report, Report::OffsetMismatch | Report::NonConsecutive) {
                    // These two are sorted maps, where the last value of a key stays.
                    pairs.reverse();
                    pairs.sort_by_key(|(key, _)| if report == Report::OffsetMismatch { !*key } else { *key });
                    pairs.dedup_by_key(|(key, _)| *key);
                }
                let _ = writeln!(stderr, "{heading}{path}");
                for (first, second) in pairs {
                    let _ = writeln!(stderr, "{before}{first}{between}{second}");
                }
            }
        }
    }
}

impl ByFile {
    /// By bucket, and in a bucket the newest first.
    fn into_java_order(self) -> impl Iterator<Item = (String, Pairs)> {
        let buckets = (self.keys_before_last_call * 4).div_ceil(3).next_power_of_two().max(16);
        let mut files: Vec<_> = self.files.into_iter().enumerate().collect();
        files.sort_by_cached_key(|(age, (path, _))| {
            let hash = path.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
            ((hash ^ hash >> 16) as usize % buckets, Reverse(*age))
        });
        files.into_iter().map(|(_, file)| file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_come_by_bucket_and_then_newest_first() {
        // Their hash codes are 98, 2112, 97 and 2112.
        let files = ["b", "Aa", "a", "BB"].map(|path| (path.to_owned(), Pairs::new()));
        let order = ByFile { files: files.into(), keys_before_last_call: 3 }.into_java_order();
        assert_eq!(order.map(|(path, _)| path).collect::<Vec<_>>(), ["BB", "Aa", "a", "b"]);
    }
}
