//! Scratch copies of the fixtures, and ways to run kafsck on them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use assert_cmd::Command;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use rustix::fs::{SeekFrom, seek};
use serde_json::Value;
use tempfile::TempDir;

pub fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

pub fn fixture_json(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture_path(name)).unwrap()).unwrap()
}

/// The names of the recorded archives, such as `kafka-4.4.0`.
pub fn archives() -> Vec<String> {
    let names = fs::read_dir(fixture_path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut archives: Vec<_> = names.filter_map(|name| Some(name.strip_suffix(".tar.zst")?.to_owned())).collect();
    archives.sort();
    archives
}

/// A file or directory of an archive. Most of a recording is index padding, which is not kept.
struct Member {
    path: PathBuf,
    unpadded: Option<Vec<u8>>,
    size: u64,
    mode: u32,
    modified: SystemTime,
}

/// Each archive is decompressed once for all tests.
fn members(archive: &str) -> Arc<[Member]> {
    type Slot = Arc<OnceLock<Arc<[Member]>>>;
    static ARCHIVES: Mutex<BTreeMap<String, Slot>> = Mutex::new(BTreeMap::new());
    let member = |mut entry: tar::Entry<_>| {
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        let header = entry.header();
        Member {
            path: entry.path().unwrap().into_owned(),
            unpadded: (!header.entry_type().is_dir()).then(|| unpadded(&bytes).to_vec()),
            size: bytes.len() as u64,
            mode: header.mode().unwrap(),
            modified: SystemTime::UNIX_EPOCH + Duration::from_secs(header.mtime().unwrap()),
        }
    };
    let slot = ARCHIVES.lock().unwrap().entry(archive.to_owned()).or_default().clone();
    let read = || {
        let stream = zstd::Decoder::new(fs::File::open(fixture_path(&format!("{archive}.tar.zst"))).unwrap()).unwrap();
        tar::Archive::new(stream).entries().unwrap().map(Result::unwrap).map(member).collect()
    };
    slot.get_or_init(read).clone()
}

fn unpadded(mut bytes: &[u8]) -> &[u8] {
    for zeros in [&[0; 65536][..], &[0; 256], &[0]] {
        while let Some(rest) = bytes.strip_suffix(zeros) {
            bytes = rest;
        }
    }
    bytes
}

/// A checksum of all but the trailing zeros, which are not read where they are a hole.
fn digest(path: &Path) -> u32 {
    let (file, mut data_end) = (fs::File::open(path).unwrap(), 0);
    while let Ok(data) = seek(&file, SeekFrom::Data(data_end)) {
        data_end = seek(&file, SeekFrom::Hole(data)).unwrap();
    }
    let mut bytes = vec![0; data_end as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    crc_fast::crc32_iscsi(unpadded(&bytes))
}

/// A directory of one recording, unpacked for one test. Commands run inside it.
pub struct Scratch {
    _temp: TempDir,
    pub root: PathBuf,
}

/// What a command printed, and its exit status.
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}{}", self.stdout, self.stderr))
    }

    pub fn of(output: &Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Self { status: output.status.code().unwrap_or_else(|| panic!("killed by a signal: {stderr}")), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }
}

impl Scratch {
    /// For instance `Scratch::of("kafka-4.4.0", "killed")`, which contains `d1` and `d2`.
    pub fn of(archive: &str, state: &str) -> Self {
        let temp = TempDir::new().unwrap();
        for member in members(archive).iter().filter(|member| member.path.starts_with(state)) {
            let path = temp.path().join(&member.path);
            let Some(bytes) = &member.unpadded else {
                fs::create_dir_all(path).unwrap();
                continue;
            };
            let mut file = fs::File::create(path).unwrap();
            file.write_all(bytes).unwrap();
            file.set_len(member.size).unwrap();
            file.set_modified(member.modified).unwrap();
            file.set_permissions(fs::Permissions::from_mode(member.mode)).unwrap();
        }
        Self { root: temp.path().join(state), _temp: temp }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// A path beside the recording, for journals and digests.
    pub fn outside(&self, name: &str) -> String {
        self._temp.path().join(name).into_os_string().into_string().unwrap()
    }

    pub fn read(&self, relative: &str) -> Vec<u8> {
        fs::read(self.path(relative)).unwrap()
    }

    pub fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(relative);
        if fs::write(&path, &bytes).is_err() {
            // Metadata snapshots are read-only.
            fs::remove_file(&path).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }

    pub fn edit(&self, relative: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(relative);
        change(&mut bytes);
        self.write(relative, bytes);
    }

    /// Creates the file if need be. Unlike `edit`, this leaves a padded file sparse.
    pub fn open(&self, relative: &str) -> fs::File {
        let path = self.path(relative);
        if let Ok(stat) = path.metadata() {
            fs::set_permissions(&path, fs::Permissions::from_mode(stat.mode() | 0o200)).unwrap();
        }
        fs::File::options().create(true).truncate(false).write(true).open(path).unwrap()
    }

    pub fn overwrite(&self, relative: &str, position: usize, bytes: &[u8]) {
        self.open(relative).write_all_at(bytes, position as u64).unwrap();
    }

    pub fn resize(&self, relative: &str, size: u64) {
        self.open(relative).set_len(size).unwrap();
    }

    /// Removes a file or a whole directory.
    pub fn remove(&self, relative: &str) {
        let path = self.path(relative);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kafsck"));
        command.current_dir(&self.root);
        command
    }

    /// `words` are split at spaces.
    pub fn run(&self, words: &str) -> Ran {
        Ran::of(&self.command().args(words.split(' ')).output().unwrap())
    }

    /// With 1 GiB of address space.
    pub fn run_capped(&self, words: &str) -> Ran {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", "ulimit -v 1048576 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_kafsck")]);
        Ran::of(&shell.args(words.split(' ')).current_dir(&self.root).output().unwrap())
    }

    /// As the files' owner, who is not root: no mode stops root.
    pub fn run_unprivileged(&self, words: &str) -> Ran {
        const NOBODY: u32 = 65534;
        if !rustix::process::geteuid().is_root() {
            return self.run(words);
        }
        // The build may lie where only root can go.
        let (binary, owner) = (self.outside("kafsck"), format!("{NOBODY}:{NOBODY}"));
        let tool = |name: &str, words: &[&str]| std::process::Command::new(name).args(words).status().unwrap();
        assert!(tool("cp", &[env!("CARGO_BIN_EXE_kafsck"), &binary]).success());
        assert!(tool("chown", &["-hR", &owner, &self.outside("")]).success());
        let mut command = std::process::Command::new(binary);
        Ran::of(&command.args(words.split(' ')).current_dir(&self.root).uid(NOBODY).gid(NOBODY).output().unwrap())
    }

    pub fn set_mode(&self, relative: &str, mode: u32) {
        fs::set_permissions(self.path(relative), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// The paths in a directory whose names end so, in order.
    pub fn list(&self, directory: &str, suffix: &str) -> Vec<String> {
        let names = fs::read_dir(self.path(directory)).unwrap().map(|entry| entry.unwrap().file_name());
        let mut paths: Vec<_> =
            names.map(|name| format!("{directory}/{}", name.display())).filter(|path| path.ends_with(suffix)).collect();
        paths.sort();
        paths
    }

    pub fn json(&self, words: &str) -> Value {
        self.run(&format!("{words} --format json")).json()
    }

    /// Everything that a reader must leave alone and an undo must restore.
    pub fn tree(&self) -> BTreeMap<PathBuf, [i64; 7]> {
        let (mut tree, mut pending) = (BTreeMap::new(), vec![self.root.clone()]);
        while let Some(directory) = pending.pop() {
            for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
                let stat = path.symlink_metadata().unwrap();
                let mut facts = [stat.mode().into(), stat.uid().into(), stat.gid().into(), 0, 0, 0, 0];
                if stat.is_file() {
                    let crc = digest(&path);
                    facts[3..].copy_from_slice(&[stat.size() as i64, stat.mtime(), stat.mtime_nsec(), crc.into()]);
                } else if stat.is_dir() {
                    pending.push(path.clone());
                }
                tree.insert(path.strip_prefix(&self.root).unwrap().to_owned(), facts);
            }
        }
        tree
    }
}

/// A report's errors and warnings.
pub fn alarms(report: &Value) -> Vec<&Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "note").collect()
}

/// Each error and warning as `code path`.
pub fn brief(report: &Value) -> Vec<String> {
    let text = |finding: &Value, key: &str| finding[key].as_str().unwrap().to_owned();
    alarms(report).into_iter().map(|finding| format!("{} {}", text(finding, "code"), text(finding, "path"))).collect()
}

/// The entry with this `path` among the `partitions` of a report or a forecast.
#[track_caller]
pub fn row<'a>(report: &'a Value, path: &str) -> &'a Value {
    let found = report["partitions"].as_array().unwrap().iter().find(|row| row["path"] == path);
    found.unwrap_or_else(|| panic!("no row for {path}"))
}

/// Makes a magic 2 batch's length and CRC match its bytes.
pub fn update_crc(batch: &mut [u8]) {
    let (length, crc) = (batch.len() as u32 - 12, crc_fast::crc32_iscsi(&batch[21..]));
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
}

/// A magic 2 batch of epoch 0 with no producer or time. `count` is 0 or 1, and `codec` its id.
pub fn batch(offset: i64, codec: u8, count: u8, payload: &[u8]) -> Vec<u8> {
    let fields: [&[u8]; 6] =
        [&offset.to_be_bytes(), &[0; 8], &[2, 0, 0, 0, 0, 0, codec], &[0; 4], &[0xff; 30], &[0, 0, 0, count]];
    let mut batch = [&fields.concat(), payload].concat();
    update_crc(&mut batch);
    batch
}

/// Values of a strategy, the same ones in every run.
pub fn samples<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// Runs `test` on every item, a few at a time, and names all that fail.
#[track_caller]
pub fn each<T: Sync>(items: &[T], name: impl Fn(&T) -> String + Sync, test: impl Fn(&T) + Sync) {
    assert!(!items.is_empty());
    let (pending, failed) = (Mutex::new(items.iter()), Mutex::new(Vec::new()));
    let next = || pending.lock().unwrap().next();
    let work = || {
        while let Some(item) = next() {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| test(item))) {
                let why = panic.downcast_ref::<String>().map_or("see above", String::as_str);
                failed.lock().unwrap().push(format!("{}: {why}", name(item)));
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
    let mut failed = failed.into_inner().unwrap();
    failed.sort();
    assert!(failed.is_empty(), "{} of {} failed:\n{}", failed.len(), items.len(), failed.join("\n"));
}

/// The byte ranges of the batches in an undamaged segment.
pub fn batch_ranges(segment: &[u8]) -> Vec<std::ops::Range<usize>> {
    let (mut ranges, mut at) = (Vec::new(), 0);
    // A preallocated segment ends in zeros.
    while segment.get(at + 8..at + 12).is_some_and(|length| length != [0; 4]) {
        let end = at + 12 + u32::from_be_bytes(segment[at + 8..at + 12].try_into().unwrap()) as usize;
        ranges.push(at..end);
        at = end;
    }
    ranges
}
