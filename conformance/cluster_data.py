"""A healthy cluster of any size, for the benchmark. Its three nodes were killed while all replicas were in sync."""

import base64
import struct
import subprocess
from pathlib import Path

from conformance import fixtures
from conformance.repair_data import RECORDS_PER_BATCH, Record, at, batch

NODES = (1, 2, 3)
METADATA = "meta/__cluster_metadata-0"
# Where the recording's metadata logs end.
END_OFFSET, EPOCH = 698, 1
CHECKPOINTS = ("recovery-point-offset-checkpoint", "replication-offset-checkpoint")
UNASSIGNED_DIRECTORY = (1).to_bytes(16)


def topic_record(name: str, topic_id: bytes) -> Record:
    return b"", bytes([1, 2, 0, len(name) + 1]) + name.encode() + topic_id + b"\0"


def partition_record(topic_id: bytes, partition: int) -> Record:
    brokers = bytes([len(NODES) + 1]) + struct.pack(">3i", *NODES)
    leader_and_epochs = struct.pack(">3i", NODES[partition % len(NODES)], 0, 0)
    directories = bytes([len(NODES) + 1]) + UNASSIGNED_DIRECTORY * len(NODES)
    fields = struct.pack(">i", partition) + topic_id + brokers * 2 + b"\1\1" + leader_and_epochs + directories
    return b"", bytes([1, 3, 1]) + fields + b"\0"


def metadata_batches(source: Path) -> bytes:
    """They create the topic that `source` has."""
    count = sum(1 for _ in source.glob("events-*"))
    topic_id = base64.urlsafe_b64decode((source / "events-0" / "partition.metadata").read_text().split()[-1] + "==")
    records = [topic_record("events", topic_id), *(partition_record(topic_id, number) for number in range(count))]
    batches = b""
    for first in range(0, len(records), RECORDS_PER_BATCH):
        encoded = batch(records[first : first + RECORDS_PER_BATCH])
        batches += at(END_OFFSET + first, encoded[:4] + struct.pack(">i", EPOCH) + encoded[8:])
    return batches


def replicated(source: Path, to: Path) -> Path:
    """The recorded cluster, with the partitions of the log directory `source` on each node."""
    cluster = fixtures.extract(fixtures.DIRECTORY / "kafka-4.4.0-cluster.tar.zst", "clean", to)
    batches = metadata_batches(source)
    # The full paths of 50,000 partitions would not fit a command line.
    names = [partition.name for partition in source.glob("events-*")]
    for node in (cluster.resolve() / f"n{number}" for number in NODES):
        subprocess.run(["cp", "-a", "--sparse=always", *names, node / "d1"], cwd=source, check=True)
        (node / "d1" / ".kafka_cleanshutdown").unlink()
        for name in CHECKPOINTS:
            entries = [line for root in (node / "d1", source) for line in (root / name).read_text().splitlines()[2:]]
            (node / "d1" / name).write_text("\n".join(["0", str(len(entries)), *entries, ""]))
        with max((node / METADATA).glob("*.log")).open("ab") as segment:
            segment.write(batches)
    return cluster
