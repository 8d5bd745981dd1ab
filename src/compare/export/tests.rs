//! Whatever is exported from a log agrees with that log's digest, and with no other.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::read::Export;
use super::write::write;
use crate::compare::node;
use crate::facts::cluster::node::NodeSummary;
use crate::facts::options::Options;
use crate::format::batch::Header;
use crate::format::names::Part;
use crate::format::{LeaderEpoch, Offset};
use crate::scan::given::Node;
use crate::state::nodes;
use crate::store::Store;

const START: i64 = 1_000;

/// One partition in three segments, whose batches have one to seven offsets.
struct Bench {
    root: TempDir,
    end: i64,
}

impl Bench {
    fn new() -> Self {
        let mut bench = Self { root: TempDir::new().unwrap(), end: START };
        fs::create_dir_all(bench.root.path().join("data/orders-0")).unwrap();
        fs::write(bench.root.path().join("data/meta.properties"), "version=1\nnode.id=2\ncluster.id=c\n").unwrap();
        for epoch in 0..3 {
            let path = bench.segment(bench.end);
            let batches = (0..300).flat_map(|number| {
                let first = Header::empty(Offset(bench.end), LeaderEpoch(epoch));
                let count = 1 + number % 7;
                bench.end += i64::from(count);
                Header { last_offset: Offset(bench.end - 1), count, ..first }.encode(&[7; 40])
            });
            fs::write(path, Vec::from_iter(batches)).unwrap();
        }
        bench
    }

    fn segment(&self, base_offset: i64) -> PathBuf {
        self.root.path().join("data/orders-0").join(Part::Log.file_name(Offset(base_offset)))
    }

    fn node(&self) -> Node {
        nodes::find(&Store::default(), &[self.root.path().join("data")], None).unwrap().remove(0)
    }

    fn digest(&self) -> Vec<NodeSummary> {
        node::read(&Store::default(), &[("n2.digest".into(), self.node())], &[], &Options::default())
    }

    fn export(&self, selection: &str, digests: &[NodeSummary]) -> Result<Export, String> {
        let (mut bytes, path) = (Vec::new(), self.root.path().join("n2.export"));
        write(&Store::default(), &self.node(), &[selection.parse().unwrap()], &mut bytes, Path::new("")).unwrap();
        fs::write(&path, bytes).unwrap();
        Export::open(&Store::default(), &path, digests.iter()).map_err(|error| error.to_string())
    }
}

#[test]
fn any_range_agrees_with_the_digest_of_a_valid_or_a_damaged_log() {
    let bench = Bench::new();
    for is_damaged in [false, true] {
        if is_damaged {
            let mut bytes = fs::read(bench.segment(START)).unwrap();
            bytes[8_000..9_000].fill(0);
            fs::write(bench.segment(START), bytes).unwrap();
        }
        let digests = bench.digest();
        let near_end = (0..12).map(|power| bench.end - (1 << power));
        for first in (START - 9..bench.end + 9).step_by(131).chain(near_end) {
            for selection in [format!("orders-0:{first}"), format!("orders-0:{first}-{},{}", first + 40, first + 700)] {
                let export = bench.export(&selection, &digests).unwrap_or_else(|error| panic!("{selection}: {error}"));
                assert!(export.partitions.values().map(|it| it.selected.is_some()).eq([true]));
            }
        }
        assert!(bench.export("orders-0", &digests).unwrap().partitions.values().all(|it| it.selected.is_none()));
    }
}

#[test]
fn a_batch_that_has_changed_since_the_digest_is_noticed() {
    let bench = Bench::new();
    let digests = bench.digest();
    let mut bytes = fs::read(bench.segment(START)).unwrap();
    let other = Header::parse(&bytes).encode(&[8; 40]);
    bytes[..other.len()].copy_from_slice(&other);
    fs::write(bench.segment(START), bytes).unwrap();
    for selection in ["orders-0", "orders-0:1000-1009"] {
        assert!(bench.export(selection, &digests).unwrap_err().contains("its batches differ"), "{selection}");
    }
    bench.export(&format!("orders-0:{}", bench.end - 20), &digests).unwrap();
}
