//! Writing on hosts as they are: full disks, links, mounts that hide locks, ACLs, and users who are not root.

use std::fs::{self, File, FileTimes};
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::process::Command;
use std::time::{Duration, SystemTime};

use rustix::fs::{FlockOperation, XattrFlags, fcntl_lock, getxattr, listxattr, setxattr};

use crate::cases::{self, ARCHIVE};
use crate::support::Scratch;

const SEGMENT: &str = "d2/orders-2/00000000000000000353.log";
const INDEX: &str = "d2/orders-2/00000000000000000353.index";
const CHECKPOINT: &str = "d2/recovery-point-offset-checkpoint";

/// Its repair changes a segment in place, and replaces a checkpoint.
fn damaged() -> Scratch {
    let node = cases::named("rolled-body-flip").damaged();
    node.edit(CHECKPOINT, |file| file.extend(b"garbage\n"));
    node
}

pub fn tool(node: &Scratch, words: &[&str]) {
    assert!(Command::new(words[0]).args(&words[1..]).current_dir(&node.root).status().unwrap().success());
}

/// Runs a script as root of new user and mount namespaces, in which `$K` is kafsck. `None` if the host has none.
pub fn with_own_mounts(node: &Scratch, script: &str) -> Option<String> {
    let run = |script: &str| {
        let mut shell = Command::new("unshare");
        shell.args(["-rm", "bash", "-ec", &format!("exec 2>&1; {script}")]).env("K", env!("CARGO_BIN_EXE_kafsck"));
        shell.current_dir(&node.root).output().ok()
    };
    if !run("mount -t tmpfs tmpfs d1").is_some_and(|output| output.status.success()) {
        eprintln!("skipped: this host allows no mount namespace");
        return None;
    }
    let output = run(script).unwrap();
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{script}\n{said}");
    Some(said)
}

/// `squeeze` fills the disk. `command` must then finish, though it reports the full disk, or refuse with the files as they were.
fn on_a_small_disk(node: &Scratch, squeeze: &str, command: &str) -> Option<String> {
    let script = format!(
        "mkdir -p ../disk; rm -f ../journal; mount -t tmpfs -o size=8m tmpfs ../disk; cp -r --sparse=always d? ../disk
        cd ../disk; fill() {{ cat /dev/zero >> filler 2>/dev/null || truncate -s -$1K filler; }}; {squeeze}
        files() {{ find d? -type f -printf '%p %s %T@\\n' | sort; }}; before=$(files)
        if $K {command} >/dev/null || [ $? = 1 ]; then echo finished; else [ \"$before\" = \"$(files)\" ]; fi
        [ -z \"$(find d? -name '*unfinished' -o -name '*.tmp')\" ]"
    );
    with_own_mounts(node, &script)
}

#[test]
fn a_full_disk_is_refused_before_the_first_write_or_the_run_finishes() {
    let (node, outside) = (damaged(), "repair --apply --journal ../journal d1 d2");
    let Some(said) = on_a_small_disk(&node, "fill 0", "repair --apply d1 d2") else { return };
    assert!(
        said.contains("free, and needs") && said.contains("--journal FILE") && said.contains("Nothing was"),
        "{said}"
    );
    // The clean shutdown file is emptied and written again, and the block that this frees may not come back.
    for free_kib in [0, 4, 8, 12, 16] {
        let said = on_a_small_disk(&node, &format!("fill {free_kib}"), outside).unwrap();
        assert!(
            if free_kib == 0 { said.contains("free, and needs") } else { said == "finished\n" },
            "{free_kib}: {said}"
        );
        let squeeze = format!("$K {outside} >/dev/null; fill {free_kib}");
        let said = on_a_small_disk(&node, &squeeze, "undo ../journal").unwrap();
        assert!(said == "finished\n" || (free_kib < 8 && said.contains("free, and needs")), "{free_kib}: {said}");
    }
    let squeeze = "mount -o remount,nr_inodes=$(($(df --output=iused . | tail -1) + 6)) .";
    let said = on_a_small_disk(&Scratch::of(ARCHIVE, "killed"), squeeze, "recover --apply --journal ../journal d1 d2");
    assert!(said.as_ref().unwrap().contains("inodes free, and needs"), "{said:?}");
}

#[test]
fn the_lock_is_that_of_the_real_log_directory() {
    let node = damaged();
    fs::create_dir(node.path("links")).unwrap();
    symlink("../d2/orders-2", node.path("links/orders-2")).unwrap();
    let lock = node.open("d2/.lock");
    let before = node.tree();
    fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap();
    for path in ["links/orders-2", "links/orders-2/", "links/orders-2/00000000000000000353.log", "links"] {
        let said = node.run(&format!("repair --apply --broker-stopped {path}")).exits(2).stderr;
        assert!(said.contains("holds its lock"), "{path}: {said}");
    }
    assert!(node.run("check links/orders-2").stderr.contains("a broker is running"));
    assert!(node.tree() == before);
    drop(lock);
    node.run("repair --apply links/orders-2");
    assert!(node.read(SEGMENT) == Scratch::of(ARCHIVE, "clean").read(SEGMENT));
}

#[test]
fn a_partition_outside_its_log_directory_is_not_changed_while_a_segment_is_open() {
    let node = damaged();
    fs::create_dir(node.path("other-disk")).unwrap();
    fs::rename(node.path("d2/orders-2"), node.path("other-disk/orders-2")).unwrap();
    symlink("../other-disk/orders-2", node.path("d2/orders-2")).unwrap();
    let segment = node.open(SEGMENT);
    assert!(node.run("repair --apply other-disk/orders-2").exits(2).stderr.contains("has it open for writing"));
    // A copy of the log directory keeps the link.
    tool(&node, &["cp", "-a", "d2", "copy"]);
    assert!(node.run("repair --apply copy").exits(2).stderr.contains("has it open for writing"));
    drop(segment);
    let script =
        "mkdir -p view/orders-2; mount --bind other-disk/orders-2 view/orders-2; ! $K repair --apply view/orders-2";
    assert!(with_own_mounts(&node, script).is_none_or(|said| said.contains("add --broker-stopped")));
}

#[test]
fn a_fuse_mount_needs_a_flag_and_gets_its_syncs() {
    let node = damaged();
    let has_fuse = || Command::new("bindfs").arg("-V").output().is_ok() && File::open("/dev/fuse").is_ok();
    if !rustix::process::geteuid().is_root() || !has_fuse() {
        return eprintln!("skipped: this needs root and bindfs");
    }
    let script = "mkdir ../view; bindfs -d . ../view > ../requests 2>&1 & trap 'umount ../view; wait' EXIT
        for _ in $(seq 100); do mountpoint -q ../view && break; sleep 0.1; done
        $K repair --apply ../view && exit 1; $K repair --apply --broker-stopped ../view";
    let Some(said) = with_own_mounts(&node, script) else { return };
    assert!(said.contains("it is on a FUSE mount") && said.contains("APPLIED"), "{said}");
    let requests = fs::read_to_string(node.outside("requests")).unwrap();
    assert!(requests.contains("opcode: FSYNC ") && requests.contains("opcode: FSYNCDIR"));
}

#[test]
fn a_lock_that_cannot_be_tested_is_not_taken_for_free() {
    let node = Scratch::of(ARCHIVE, "clean");
    symlink(".lock", node.path("d2/.lock")).unwrap();
    assert!(node.run("offsets d1 d2").stderr.contains("the lock of d2 cannot be tested"));
    let report = node.json("check d1 d2");
    assert!(
        report["forecast"]["outcome"] == "unknown" && report["verdict"].as_str().unwrap().contains("may be running")
    );
    assert!(node.run("repair --apply d1 d2").exits(2).stderr.contains("Nothing was changed"));
}

#[test]
fn a_hard_linked_backup_is_changed_by_neither_repair_nor_undo() {
    let (node, backup) = (damaged(), Scratch::of(ARCHIVE, "clean"));
    for command in ["repair --apply d1 d2", "undo d1/kafsck-1.journal"] {
        ["d1", "d2"].iter().for_each(|dir| backup.remove(dir));
        tool(&node, &["cp", "-al", "d1", "d2", backup.root.to_str().unwrap()]);
        let (before, segment) = (backup.tree(), node.read(SEGMENT));
        node.run(command).exits(0);
        assert!(backup.tree() == before && node.read(SEGMENT) != segment, "{command}");
    }
}

#[test]
fn acls_and_extended_attributes_survive_repair_and_undo() {
    let node = damaged();
    let acl = |user: u32| {
        let entries = [(1u16, 6u16, u32::MAX), (2, 6, user), (4, 0, u32::MAX), (16, 6, u32::MAX), (32, 0, u32::MAX)];
        let entries = entries
            .map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
        [&2u32.to_le_bytes()[..], &entries.concat()].concat()
    };
    let set =
        |path: &str, name: &str, value: &[u8]| setxattr(node.path(path), name, value, XattrFlags::empty()).unwrap();
    let attributes = |path: &str| {
        let (mut names, mut value) = ([0; 512], [0; 512]);
        let size = listxattr(node.path(path), &mut names).unwrap();
        let mut names: Vec<_> = names[..size].split(|byte| *byte == 0).filter(|name| !name.is_empty()).collect();
        names.sort();
        let read =
            |name: &[u8]| getxattr(node.path(path), name, &mut value).map(|size| value[..size].to_vec()).unwrap();
        (names.into_iter().map(read).collect::<Vec<_>>(), node.path(path).metadata().unwrap().mode())
    };
    let orphan = "d2/orders-2/00000000000000009999.snapshot";
    node.write(orphan, "damaged");
    node.edit(INDEX, |index| index[5] ^= 0x40);
    for path in [CHECKPOINT, orphan] {
        set(path, "user.backup", b"nightly");
        set(path, "system.posix_acl_access", &acl(1000));
    }
    // A replaced file must not inherit this.
    set("d2/orders-2", "system.posix_acl_default", &acl(2000));
    let before = [CHECKPOINT, INDEX, orphan].map(attributes);
    node.run("repair --apply d1 d2").exits(0);
    assert!(!node.path(orphan).exists());
    assert_eq!([CHECKPOINT, INDEX].map(attributes), before[..2]);
    node.run("undo d1/kafsck-1.journal").exits(0);
    assert_eq!([CHECKPOINT, INDEX, orphan].map(attributes), before);
}

#[test]
fn the_owner_repairs_without_being_in_the_group_and_the_group_is_kept() {
    let node = damaged();
    node.remove(INDEX);
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: this needs root");
    }
    node.run_unprivileged("--version").exits(0);
    ["d1", "d2", CHECKPOINT].iter().for_each(|path| chown(node.path(path), None, Some(0)).unwrap());
    node.set_mode(CHECKPOINT, 0o660);
    let run = |words: &str| {
        use std::os::unix::process::CommandExt;
        let mut command = Command::new(node.outside("kafsck"));
        let output = command.args(words.split(' ')).current_dir(&node.root).uid(65534).gid(65534).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let before = node.tree();
    run("repair --apply d1 d2");
    assert_eq!(node.path(CHECKPOINT).metadata().unwrap().gid(), 0);
    run("undo d1/kafsck-1.journal");
    node.remove("d1/kafsck-1.journal");
    assert!(node.tree() == before);
}

#[test]
fn a_directory_that_cannot_be_written_is_refused_before_the_first_write() {
    let node = damaged();
    node.remove(INDEX);
    node.set_mode("d2/orders-2", 0o555);
    node.run_unprivileged("--version").exits(0);
    let before = node.tree();
    let said = node.run_unprivileged("repair --apply d2/orders-2").exits(2).stderr;
    assert!(said.contains("orders-2: Permission denied") && node.tree() == before, "{said}");
    // Given the log directory, the plan corrects the mode first.
    node.run_unprivileged("repair --apply d1 d2").exits(0);
}

#[test]
fn a_report_that_cannot_be_written_leaves_the_journal_on_standard_error() {
    let node = damaged();
    for (words, expected) in
        [("repair --apply d1 d2", "kafsck undo d1/kafsck-1.journal"), ("undo d1/kafsck-1.journal", "undo is done")]
    {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kafsck"));
        let full = File::options().write(true).open("/dev/full").unwrap();
        let output = command.args(words.split(' ')).current_dir(&node.root).stdout(full).output().unwrap();
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(expected),
            "{output:?}"
        );
    }
}

#[test]
fn files_with_the_names_of_temporary_files_are_left_alone() {
    let node = damaged();
    let bystanders = ["journal.part", "journal.kafsck.tmp", "d2/recovery-point-offset-checkpoint.kafsck.tmp"];
    bystanders.iter().for_each(|path| node.write(path, "mine"));
    node.run("repair --apply --journal journal d1 d2").exits(0);
    node.run("undo journal").exits(0);
    assert!(bystanders.iter().all(|path| node.read(path) == b"mine"));
}

#[test]
fn a_plan_keeps_access_times_and_a_time_before_1970_is_kept() {
    let node = cases::named("rolled-zero-hole").damaged();
    let (old, files) = (SystemTime::UNIX_EPOCH - Duration::new(86_400, 5), node.list("d2/orders-2", ""));
    files
        .iter()
        .for_each(|path| node.open(path).set_times(FileTimes::new().set_accessed(old).set_modified(old)).unwrap());
    assert!(node.run("repair --allow-data-loss d1 d2").stdout.starts_with("PLAN"));
    assert!(files.iter().all(|path| node.path(path).metadata().unwrap().accessed().unwrap() == old));
    let before = node.tree();
    node.run("repair --apply --allow-data-loss --journal ../journal d1 d2").exits(0);
    assert_eq!(node.path(SEGMENT).metadata().unwrap().modified().unwrap(), old);
    node.run("undo ../journal").exits(0);
    assert!(node.tree() == before);
}

#[test]
fn with_no_room_for_a_thread_every_command_runs_on_one() {
    let node = damaged();
    let before = node.read(SEGMENT);
    for command in
        ["repair --apply d1 d2", "check d1 d2", "groups d1 d2", "dump d2/orders-2", "undo d1/kafsck-1.journal"]
    {
        // No thread can get a stack of this size.
        node.command().env("RUST_MIN_STACK", (1u64 << 60).to_string()).args(command.split(' ')).assert().success();
    }
    assert!(node.read(SEGMENT) == before);
}

#[test]
fn root_gives_files_back_to_the_owner_but_not_through_a_link() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: this needs root");
    }
    let node = Scratch::of(ARCHIVE, "clean");
    node.write("d2/.lock", "");
    tool(&node, &["chown", "-R", "1000:1000", "."]);
    let healthy = node.tree();
    for paths in [&["d2/.lock"][..], &["d2/orders-2"], &["-R", "d2/orders-2", "d1/orders-0"]] {
        tool(&node, &[&["chown", "0:0"], paths].concat());
        let before = node.tree();
        assert_eq!(node.json("check --gate d1 d2")["findings"][0]["code"], "file-not-writable");
        node.run("repair --apply --journal ../journal d1 d2").exits(0);
        assert!(node.tree() == healthy, "{paths:?}");
        node.run("undo ../journal").exits(0);
        assert!(node.tree() == before, "{paths:?}");
        node.remove("../journal");
        tool(&node, &["chown", "-R", "1000:1000", "."]);
    }
    let outside = node.outside("outside");
    fs::rename(node.path(INDEX), &outside).unwrap();
    chown(&outside, Some(0), Some(0)).unwrap();
    for link in [&["ln"][..], &["ln", "-s"]] {
        tool(&node, &[link, &[&outside, INDEX]].concat());
        assert!(node.run("repair --apply d1 d2").exits(1).stdout.contains("is a symbolic or hard link"));
        assert_eq!(fs::metadata(&outside).unwrap().uid(), 0);
        node.remove(INDEX);
    }
}

#[test]
fn owners_are_not_corrected_where_the_start_would_then_discard_records() {
    let node = cases::named("killed-flip-after-recovery-point").damaged();
    node.set_mode("d1/orders-0/00000000000000000000.log", 0o444);
    node.set_mode(SEGMENT, 0o444);
    let said = node.run_unprivileged("repair --apply --only file-not-writable d1 d2").exits(1).stdout;
    assert!(said.contains("the next start would discard"), "{said}");
    node.run_unprivileged("repair --apply d1 d2").exits(0);
}

#[test]
fn the_journal_belongs_to_the_owner_of_the_files_where_root_owns_the_directory() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: this needs root");
    }
    let node = damaged();
    tool(&node, &["chown", "-R", "1000:1000", "."]);
    tool(&node, &["chown", "0", "d1", "d2"]);
    node.run("repair --apply d1 d2").exits(0);
    assert_eq!(node.path("d1/kafsck-1.journal").metadata().unwrap().uid(), 1000);
}

#[test]
fn a_segment_that_is_a_link_is_left_untouched_and_the_rest_is_repaired() {
    let node = damaged();
    fs::rename(node.path(SEGMENT), node.outside("segment")).unwrap();
    symlink(node.outside("segment"), node.path(SEGMENT)).unwrap();
    assert!(node.run("repair d1 d2").stdout.contains("353.log is a symbolic link"));
    assert!(node.run("repair --apply d1 d2").exits(1).stdout.contains("1 left untouched"));
}
