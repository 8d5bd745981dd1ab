"""The commands. What a step keeps must be the same as on Linux, and what differs on purpose is asserted here."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from conformance import fixtures
from conformance.platforms.session import Session
from conformance.trials import need, same

SEGMENT = "orders-1/00000000000000000160.log"
NODES = "diverged/n1 diverged/n2 diverged/n3"
# Windows would take the first for a drive, and the second for three names.
AWKWARD_NAMES = ["C:", r"..\..\x"]


def prepare(work: Path) -> None:
    shutil.copytree(fixtures.DIRECTORY / "damaged" / "data", work / "data")
    shutil.copy(fixtures.DIRECTORY / "registry" / "kafka-4.4.0-registry.tar.zst", work / "registry.tar.zst")
    shutil.make_archive(str(work / "data"), "zip", work, "data")
    unpack("kafka-4.4.0-cluster", "diverged/", work)
    with min((work / "diverged").glob("n2/d1/payments-0/*.log")).open("r+b") as file:
        file.seek(200)
        file.write(bytes(300))
    unpack("kafka-4.4.0-state", "clean/", work / "state")
    unpack("kafka-4.4.0", "/codec-", work / "codecs")
    unpack("kafka-0.10.2.2", "clean/d1/v1-", work / "old")
    segments = sorted((work / "data").glob("orders-0/*.log"))
    image = (data + bytes(8192 - len(data) % 4096) for data in map(Path.read_bytes, segments))
    (work / "disk.img").write_bytes(b"".join(image))


def unpack(archive: str, part_of_name: str, to: Path) -> None:
    """Only the clean state's, unless `part_of_name` names another. Zeros that end a file become a hole."""
    command = ["zstd", "--decompress", "--stdout", "--long", str(fixtures.DIRECTORY / f"{archive}.tar.zst")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as zstd, tarfile.open(fileobj=zstd.stdout, mode="r|") as tar:
        for member in tar:
            is_wanted = part_of_name in member.name and not member.name.startswith("killed/")
            if is_wanted and (content := tar.extractfile(member)):
                path = to / member.name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read().rstrip(b"\0"))
                os.truncate(path, member.size)
                os.utime(path, (member.mtime, member.mtime))


def read(session: Session) -> None:
    before = session.files("data")
    for form in ("text", "json", "github", "html"):
        session.keep(f"check --deep --format {form} data")
    session.keep("check --direct --threads 1 data")
    session.keep("check --deep data.zip")
    session.keep("check -", (session.work / "data" / SEGMENT).read_bytes())
    session.keep("check --deep codecs old")
    session.keep(f"check --format json {NODES}")
    session.keep(f"compare --format json {NODES}")
    session.keep(f"timeline --format json {NODES}")
    session.keep("offsets --format json data")
    for command in ("metadata", "groups", "transactions", "producers"):
        session.keep(f"{command} --format json state")
    session.keep("stats --format json data.zip")
    session.keep(f"dump --records --format json data/{SEGMENT}")
    session.keep("dump --records --tail 3 codecs")
    session.keep("dump --records --format json --topic orders* --grep . registry.tar.zst")
    session.keep("dump-log --print-data-log --files data/orders-0/00000000000000000000.log")
    session.keep("explain batch-unreadable")
    session.keep("repair --format json data")
    session.keep("recover data")
    session.keep("rescue state")
    same(session.files("data"), before, "the files after reading")


def write_new_files(session: Session) -> None:
    session.keep("extract --topic orders-0 --offset 10..90 --out slice data")
    session.keep_files("slice")
    session.run("extract --scrub --out scrubbed data")
    need("batch-unreadable" in session.run("check scrubbed"), "the scrubbed copy has lost its damage")
    session.keep("carve --format json --out carved disk.img")
    session.keep_files("carved")
    session.run("compare --save n1.digest diverged/n1")
    session.keep("compare n1.digest diverged/n2")
    session.run("export --out orders.export --partition orders-0 data")


def change_log_directories(session: Session) -> None:
    for node, paths in (("data", "data"), ("diverged", NODES)):
        before, journal = session.files(node), f"{node}.journal"
        session.keep(f"repair --apply --broker-stopped --journal {journal} {paths}")
        session.keep_files(node)
        need(session.files(node) != before, "the repair changed nothing")
        session.keep(f"undo --broker-stopped {journal}")
        same(session.files(node), before, "the files after an undo")
    session.keep("recover --apply --broker-stopped --journal recover.journal diverged/n1")
    session.keep_files("diverged/n1")


def beside_a_broker(session: Session) -> None:
    path = session.work / "data" / ".lock"
    with path.open("wb") as file:
        # As Java's FileChannel.tryLock does. Wine's locks are those of Linux.
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.lockf(file, fcntl.LOCK_EX)
        need("a broker is running" in session.keep("check data"), "the broker's lock was not seen")
        session.refuses("repair --apply data", "on Windows" if session.system == "Windows" else "holds its lock")
    need("a broker is running" not in session.run("check data"), "a lock was seen that nobody has")
    if session.system == "Darwin":
        session.refuses("repair --apply data", "runs in a container")
    path.unlink()


def in_another_case(session: Session) -> None:
    """Two topics whose names differ only in case stay apart in an archive, and are never merged on a disk."""
    with tarfile.open(session.work / "cases.tar", "w") as tar:
        segments = sorted((session.work / "data").glob("orders-0/*.log"))
        for topic, segment in zip(["orders", "Orders"], segments, strict=False):
            tar.add(segment, f"d1/{topic}-0/{segment.name}")
        tar.addfile(tarfile.TarInfo("d1/recovery-point-offset-checkpoint"), io.BytesIO())
    session.keep("dump --format json cases.tar")
    if session.system == "Windows" or (session.work / "DATA").exists():
        session.refuses("extract --scrub --out cases cases.tar", "only in case")
        need(not (session.work / "cases").exists(), "a refused extract left files")
        same(session.run("check DATA/ORDERS-1"), session.run("check data/orders-1"), "a PATH in another case")


def on_windows(session: Session) -> None:
    before = session.files("data")
    for words in ("repair --apply data", "recover --apply data", "rescue --apply data", "undo any.journal"):
        session.refuses(words, "not changed on Windows")
    same(session.files("data"), before, "the files after a refusal")
    for words in (f"check --format json data/{SEGMENT}", f"dump-log --files data/orders-0/{0:020}.log"):
        same(session.run(words.replace("/", "\\")), session.run(words), "a PATH with backslashes")
    with tarfile.open(session.work / "names.tar", "w") as tar:
        for name in AWKWARD_NAMES:
            tar.add(session.work / "data" / SEGMENT, f"{name}/{SEGMENT}")
    report = session.run("check names.tar")
    need(all(f"names.tar/{name}/" in report for name in ("C%3A", "..%5C..%5Cx")), f"names were misread:\n{report}")
