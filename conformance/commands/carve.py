"""A broker on ext4 loses a topic and some segments. They are carved, and put back as the runbook says. Needs root."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from conformance import fixtures, kafka
from conformance.client import Client, Record, distinct_batches
from conformance.kafsck import TIMEOUT_S, Kafsck
from conformance.server import EAGER, Server
from conformance.trials import Trials, need, same, wait_until

DISK_BYTES = 96 << 20
SMALL_SEGMENTS = {"internal.segment.bytes": "32768"}
KEEP = {"retention.ms": "-1"}
Records = dict[int, Record]


def trials(kafsck: Kafsck) -> Trials:
    yield "deleted-and-expired", partial(served_again, kafsck)


@contextmanager
def mounted(image: Path, at: Path, options: str = "loop") -> Iterator[None]:
    at.mkdir(exist_ok=True)
    subprocess.run(["mount", "-o", options, image, at], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", at], check=True)


def served_again(kafsck: Kafsck, work: Path) -> None:
    need(os.geteuid() == 0, "mounting an image needs root")
    image, mount = work / "disk.img", work / "mnt"
    with image.open("wb") as file:
        file.truncate(DISK_BYTES)
    subprocess.run(["mkfs.ext4", "-q", "-b", "4096", image], check=True)
    server = Server.combined(work, [mount / "data"], EAGER | {"broker.session.timeout.ms": 9000})
    with mounted(image, mount), server:
        server.format()
        acknowledged = make_mistakes(server, mount / "data")
    # One batch is destroyed for certain.
    image.write_bytes(image.read_bytes().replace(b"orders-5-7-0", b"overwritten!"))
    with mounted(image, mount, "loop,ro"):
        report = kafsck.run(work, "carve", image, mount / "data", "--out", "carved", "--format", "json")
    carved = {topic: largest_log_of(kafsck, work, topic, json.loads(report)["logs"]) for topic in acknowledged}

    with mounted(image, mount), server, Client([server.address]) as client:
        server.start()
        client.create("orders", [1], KEEP)
        client.await_in_sync("orders", [1])
        server.stop()
        for topic, (path, _) in carved.items():
            said = follow_runbook(kafsck, work, CARVED=path, PARTITION=f"mnt/data/{topic}-0", LOG_DIRS="mnt/data")
            if "offsets-missing" in said:
                kafsck.run(work, "repair", "--apply", "--allow-data-loss", "--topic", topic, "mnt/data")
        kafsck.run(work, "check", "--deep", "--gate", "mnt/data")
        server.start()
        for topic, records in acknowledged.items():
            client.await_in_sync(topic, [1])
            served, offsets = client.read(topic), carved[topic][1]
            need(served.items() <= records.items(), f"{topic} serves a record that was never written")
            need(served.keys() >= offsets, f"{topic} does not serve every record that was carved")
            need(len(served) > len(records) / 2, f"{topic} serves {len(served)} of {len(records)} records")
            same([*client.send(topic, [[("next", "record")]])], [max(served) + 1], f"the next offset of {topic}")


def make_mistakes(server: Server, log_dir: Path) -> dict[str, Records]:
    """Slow appends with a sync between them put the two topics' extents in turn. Returns what each acknowledged."""
    acknowledged: dict[str, Records] = {"orders": {}, "payments": {}}
    server.start()
    with Client([server.address]) as client:
        for topic in acknowledged:
            client.create(topic, [1], SMALL_SEGMENTS)
        for turn in range(8):
            for topic, records in acknowledged.items():
                records |= client.send(topic, distinct_batches(f"{topic}-{turn}", 13 + len(topic)))
            subprocess.run(["sync", "-f", log_dir], check=True)
        client.configure("payments", {"retention.bytes": "40000"})
        delete = ["--bootstrap-server", server.address, "--delete", "--topic", "orders"]
        kafka.output_of("org.apache.kafka.tools.TopicCommand", *delete)
        lost = ("orders-*", "payments-0/00000000000000000000.log*")
        wait_until(lambda: not [path for name in lost for path in log_dir.glob(name)], "the files were deleted")
        client.configure("payments", KEEP | {"retention.bytes": "-1"})
    server.stop()
    return acknowledged


def largest_log_of(kafsck: Kafsck, work: Path, topic: str, logs: list[dict[str, str]]) -> tuple[str, set[int]]:
    """Its path and its offsets. Each key starts with its topic."""

    def offsets(path: str) -> set[int]:
        dump = kafsck.run(work, "dump", "--records", "--format", "json", path, status=(0, 1))
        rows = map(json.loads, dump.splitlines())
        return {row["offset"] for row in rows if str(row.get("key")).startswith(f"{topic}-")}

    return max(((log["path"], offsets(log["path"])) for log in logs), key=lambda log: len(log[1]))


def follow_runbook(kafsck: Kafsck, work: Path, **variables: str) -> str:
    runbook = (fixtures.ROOT / "docs" / "runbook.md").read_text()
    [steps] = [block for block in re.findall(r"(?s)```sh\n(.*?)```", runbook) if "$CARVED" in block]
    script = f'kafsck() {{ "$KAFSCK" "$@"; }}\n{steps}'
    environment = os.environ | variables | {"KAFSCK": str(kafsck.binary)}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=work, env=environment, capture_output=True, text=True, timeout=TIMEOUT_S
    )
    has_run = done.returncode == 0 or "offsets-missing" in done.stdout
    need(has_run, f"the runbook's steps failed:\n{done.stdout}{done.stderr}")
    return done.stdout
