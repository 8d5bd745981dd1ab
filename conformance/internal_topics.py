"""Where salvage writes something other than an empty batch, the broker needs it, and then loads the topic.

Each trial first starts a broker on a log that has the empty batch, to show that the special case is necessary.
"""

import json
import struct
import time
from functools import partial
from pathlib import Path

from conformance import fixtures, kafka
from conformance.damage.batch import CRC, LENGTH, Batch, crc32c
from conformance.damage.files import Segment
from conformance.damage.node import Node
from conformance.kafsck import Kafsck
from conformance.server import AUTHORIZER, Server, Settings
from conformance.target import Target
from conformance.trials import Json, Trials, need, same, wait_until

GROUP_TOOL = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
# Up to 3.9.1, the transaction coordinator hangs on an empty batch that ends a segment.
OLD_RELEASE = "3.6.2"
# A coordinator loads one of these small logs in well under a second.
HANG_S = 10


def trials(kafsck: Kafsck) -> Trials:
    yield "group-tombstone", partial(group_tombstone, kafsck)
    yield "transaction-tombstone", partial(transaction_tombstone, kafsck)
    yield "remote-metadata-truncated", partial(remote_metadata_truncated, kafsck)


def group_tombstone(kafsck: Kafsck, work: Path) -> None:
    """A group is deleted, and the batch in which its only member left is lost."""
    node, partition = fixtures.unpack("clean", work / "node"), "__consumer_offsets-0"
    leave = Node(node).active(partition).batches[-1]
    with server_on(node, work / "setup") as server:
        server.start()
        kafka.output_of(GROUP_TOOL, "--bootstrap-server", server.address, "--delete", "--group", "billing-consumer")
        committed = group_offsets(server)
        server.stop()
    same(sorted({row["group"] for row in committed}), ["billing-classic", "relay"], "groups after the deletion")

    control = with_empty_batch(node, work / "control", partition, leave)
    with server_on(control, work / "control-broker") as server:
        server.start()
        wait_until(lambda: f"Failed to load metadata from {partition}" in server.log, "the control failed to load", 30)

    need("forget the earlier members of group" in salvage(kafsck, node, partition, leave), "no tombstone was written")
    with server_on(node, work / "broker") as server:
        server.start()
        same(group_offsets(server), committed, "committed offsets")


def transaction_tombstone(kafsck: Kafsck, work: Path) -> None:
    """The last batch of a partition of `__transaction_state` is lost, under a release that hangs on an empty one."""
    node, partition = work / "node", "__transaction_state-0"
    record_transactions(node, work / "setup")
    last, loaded = Node(node).active(partition).batches[-1], f"transaction metadata from {partition} in"

    control = with_empty_batch(node, work / "control", partition, last)
    with server_on(control, work / "control-broker", release=OLD_RELEASE) as server:
        server.start()
        wait_until(lambda: f"Loading transaction metadata from {partition}" in server.log, "the control began to load")
        time.sleep(HANG_S)
        need(loaded not in server.log, "the control loaded a log that ends with an empty batch")

    need("kafsck-salvage" in salvage(kafsck, node, partition, last), "no tombstone was written")
    with server_on(node, work / "broker", release=OLD_RELEASE) as server:
        server.start()
        wait_until(lambda: loaded in server.log, f"{partition} was loaded", 30)
        tool = "org.apache.kafka.tools.TransactionsCommand"
        listed = kafka.output_of(tool, "--bootstrap-server", server.address, "list", release=OLD_RELEASE)
        same([line.split()[0] for line in listed.splitlines()[1:]], ["ledger"], "transactional ids")


def record_transactions(node: Path, home: Path) -> None:
    with server_on(node, home, release=OLD_RELEASE) as server:
        server.format()
        server.start()
        topic = ["--bootstrap-server", server.address, "--create", "--topic", "payments"]
        kafka.output_of("org.apache.kafka.tools.TopicCommand", *topic)
        load = ["--topic", "payments", "--num-records", 5, "--record-size", 10, "--throughput", -1]
        producer = ["--transactional-id", "ledger", "--transaction-duration-ms", 60_000]
        properties = ["--producer-props", f"bootstrap.servers={server.address}"]
        kafka.output_of(
            "org.apache.kafka.tools.ProducerPerformance", *load, *producer, *properties, release=OLD_RELEASE
        )
        server.stop()


def remote_metadata_truncated(kafsck: Kafsck, work: Path) -> None:
    """The last batch of a partition of `__remote_log_metadata` is lost."""
    node = fixtures.extract(fixtures.DIRECTORY / f"kafka-{kafka.RELEASE}-tiered.tar.zst", "clean", work / "node")
    partition, ready = "__remote_log_metadata-0", "Initialized for all the 4 assigned user-partitions"
    last = Node(node, ("d1",)).active(partition).batches[-1]
    tiered: Settings = {
        "remote.log.storage.system.enable": "true",
        "remote.log.storage.manager.class.name": "EmptyRemoteStorage",
        "remote.log.storage.manager.class.path": kafka.program_jar("EmptyRemoteStorage"),
        "remote.log.metadata.manager.listener.name": "PLAINTEXT",
        "rlmm.config.remote.log.metadata.topic.num.partitions": 2,
        "rlmm.config.remote.log.metadata.topic.replication.factor": 1,
        "rlmm.config.remote.log.metadata.topic.min.isr": 1,
    }

    control = with_empty_batch(node, work / "control", partition, last)
    with server_on(control, work / "control-broker", tiered) as server:
        server.start()
        wait_until(lambda: "Updating assignments for partitions added" in server.log, "the control began to load")
        time.sleep(HANG_S)
        need(ready not in server.log, "the control loaded a log that ends with an empty batch")

    need("Truncate the log" in salvage(kafsck, node, partition, last), "the log was not truncated")
    with server_on(node, work / "broker", tiered) as server:
        server.start()
        wait_until(lambda: ready in server.log, "tiered storage was ready", 60)


def server_on(node: Path, home: Path, settings: Settings | None = None, release: str = kafka.RELEASE) -> Server:
    log_dirs = sorted(node.glob("d?")) or [node / "d1", node / "d2"]
    own: Settings = {"transaction.state.log.num.partitions": 1} if release == OLD_RELEASE else AUTHORIZER
    return Server.combined(home, log_dirs, own | (settings or {}), Target.named(release))


def group_offsets(server: Server) -> list[Json]:
    return list(json.loads(kafka.output_of("AdminReport", server.address))["group_offsets"])


def only_segment(node: Path, partition: str) -> Segment:
    (path,) = node.glob(f"d?/{partition}/*.log")
    return Segment(path, partition)


def salvage(kafsck: Kafsck, node: Path, partition: str, lost: Batch) -> str:
    only_segment(node, partition).overwrite(lost.inside_records, b"\xff" * 8)
    return kafsck.run(node, "repair", "--apply", "--allow-data-loss", ".")


def with_empty_batch(node: Path, copy: Path, partition: str, lost: Batch) -> Path:
    """A copy of the node in which an empty batch has the last offset of `lost`, and takes its place."""
    segment = only_segment(fixtures.copy(node, copy), partition)
    fields = struct.pack(">hiqqqhii", 0, 0, -1, -1, -1, -1, -1, 0)
    epoch_and_magic = lost.data[LENGTH + 4 : CRC]
    empty = struct.pack(">qi", lost.last, 49) + epoch_and_magic + struct.pack(">I", crc32c(fields)) + fields
    segment.write(segment.data[: lost.position] + empty + segment.data[lost.end :])
    segment.sibling(".index").delete()
    return copy
