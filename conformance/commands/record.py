"""Remakes fixtures by running workloads on a real broker."""

import json
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from conformance import fixtures, kafka, tiered
from conformance.cases.targets import PLACES
from conformance.damage.node import METADATA, Node
from conformance.deleted_topics import delete_topics
from conformance.observation import summary
from conformance.probe import start_broker
from conformance.server import AUTHORIZER, EAGER, ZOOKEEPER_AUTHORIZER, Server, Settings
from conformance.target import RECORDED, Target
from conformance.trials import need, select

# Time for the cleaner, retention and metadata snapshots to catch up.
SETTLE_S = 2
INDEX_ENTRY_BYTES = {".index": 8, ".timeindex": 12}


def run(patterns: list[str], out: Path) -> None:
    recorders: dict[str, Callable[[Path, Path], None]] = {
        **{f"kafka-{target.name}": partial(record_workload, target) for target in RECORDED},
        f"kafka-{kafka.RELEASE}-state": record_state,
        tiered.NAME: tiered.record,
        f"kafka-{kafka.RELEASE}-deleted": record_deleted,
        "damaged": record_damaged,
    }
    out.mkdir(parents=True, exist_ok=True)
    for name in select(recorders, patterns):
        work = Path(tempfile.mkdtemp(prefix="kafsck-record-"))  # kept on failure, for the broker's log
        recorders[name](work, out)
        shutil.rmtree(work)
        print(f"recorded {name}", flush=True)


def store(recording: Path, out: Path, name: str) -> None:
    fixtures.pack(recording, out / f"{name}.tar.zst")
    (out / f"{name}.expected.json").write_text(kafka.output_of("Expected", recording))


def record_workload(target: Target, work: Path, out: Path) -> None:
    """Three runs that end in SIGTERM give `clean`, and a fourth that ends in SIGKILL gives `killed`."""
    node, recording = work / "node", work / "recording"
    recording.mkdir()
    places = [node / log_dir / partition for log_dir, partitions in PLACES.items() for partition in partitions]
    arguments = [
        "segment.bytes" if target.is_before("4.1") else "internal.segment.bytes",
        "classic" if target.uses_zookeeper or target.is_before("3.9") else "classic,consumer",
        *(f"{place.name}={place.parent}" for place in places),
    ]
    settings = EAGER | (ZOOKEEPER_AUTHORIZER if target.uses_zookeeper else AUTHORIZER)
    settings["log.index.size.max.bytes"] = 4096
    with Server.combined(work, [node / "d1", node / "d2"], settings, target) as server:

        def start_and_write(phase: str) -> None:
            server.start()
            kafka.output_of("Workload", server.address, phase, 1, *arguments)

        def keep(state: str) -> None:
            fixtures.copy(node, recording / state)
            if target.uses_zookeeper:
                (recording / fixtures.ZOOKEEPER).mkdir(exist_ok=True)
                fixtures.copy(server.zookeeper_data, recording / fixtures.ZOOKEEPER / state)

        if not target.uses_zookeeper:
            server.format()
        for phase in ("create", "more", "last"):
            start_and_write(phase)
            time.sleep(SETTLE_S)
            server.stop()
        keep("clean")
        start_and_write("tail")
    keep("killed")
    need(all(place.is_dir() for place in places), f"a partition is not where the cases expect it: see {node}")
    archive = fixtures.archive_of(target, out)
    if archive.parent == out:
        store(recording, out, f"kafka-{target.name}")
    else:
        archive.parent.mkdir(exist_ok=True)
        fixtures.pack(recording, archive)


def record_state(work: Path, out: Path) -> None:
    name, recording = f"kafka-{kafka.RELEASE}-state", work / "recording"
    # Either transactions v2 or the verification would refuse the late batch that makes a transaction hang.
    settings = EAGER | AUTHORIZER | {"transaction.partition.verification.enable": "false", "broker.rack": "north"}
    with Server.combined(work, [recording / "clean" / "d1"], settings) as server:
        server.format("--feature", "transaction.version=1")
        server.start()
        kafka.output_of("StateWorkload", server.address)
        time.sleep(SETTLE_S)
        report = json.loads(kafka.output_of("AdminReport", server.address))
        server.stop()
    store(recording, out, name)
    fixtures.write_json(out / f"{name}.admin.json", report)


def record_deleted(work: Path, out: Path) -> None:
    recording = work / "recording"
    recording.mkdir()
    delete_topics(work / "cluster").copied_to(recording / "topics-deleted")
    (out / "incidents").mkdir(exist_ok=True)
    fixtures.pack(recording, out / "incidents" / f"kafka-{kafka.RELEASE}-deleted.tar.zst")


def record_damaged(work: Path, out: Path) -> None:
    node = work / "node"
    write_small_node(node / "data", work)
    healthy = start_broker(node, work / "healthy")
    healthy.need_all_online()

    segment, _, unflushed = Node(node, ("data",)).around_recovery_point("orders-1")
    batch = unflushed[len(unflushed) // 2]
    segment.flip_body(batch)
    damaged = start_broker(node, work / "damaged")
    seen = summary(healthy.seen, damaged.seen)
    end_before, end_after = seen["partitions"]["orders-1"]["end"]
    need(end_after == batch.first, f"the broker did not cut the log at the flipped bit: {seen}")

    shutil.rmtree(out / "damaged", ignore_errors=True)
    fixtures.copy(node, out / "damaged")
    description = {
        "path": str(segment.path.relative_to(node)),
        "flipped_byte": batch.inside_records,
        "flipped_mask": 1,
        "batch_position": batch.position,
        "batch_offsets": [batch.first, batch.last],
        "intact_records_discarded": end_before - batch.last - 1,
        "undamaged": healthy.seen["partitions"],
        "broker": seen,
    }
    fixtures.write_json(out / "damaged.json", description)


def write_small_node(log_dir: Path, home: Path) -> None:
    """The clean stop sets the recovery points, and everything after it is unflushed as far as they say."""
    settings: Settings = {"log.index.size.max.bytes": 240, "transaction.state.log.num.partitions": 1}
    with Server.combined(home, [log_dir], settings) as server:
        server.format()
        server.start()
        kafka.output_of("DemoWorkload", server.address, "create")
        server.stop()
        server.start()
        kafka.output_of("DemoWorkload", server.address, "more")
        time.sleep(6)  # high watermarks are checkpointed every five seconds
    # No setting shrinks the 10 MB of padding in the metadata log's indexes.
    for suffix, entry_bytes in INDEX_ENTRY_BYTES.items():
        for index in (log_dir / METADATA).glob(f"*{suffix}"):
            used = index.read_bytes().rstrip(b"\0")
            index.write_bytes(used + bytes(-len(used) % entry_bytes))
