"""Finds files within a copy of a recorded node."""

import shutil
from pathlib import Path

from conformance.damage.batch import Batch
from conformance.damage.files import Checkpoint, File, Hit, Segment

RECOVERY_POINT = "recovery-point-offset-checkpoint"
HIGH_WATERMARK = "replication-offset-checkpoint"
LOG_START = "log-start-offset-checkpoint"
CLEANER = "cleaner-offset-checkpoint"
CLEAN_SHUTDOWN_FILE = ".kafka_cleanshutdown"
TOPIC_ID_FILE = "partition.metadata"
EPOCHS = "leader-epoch-checkpoint"
METADATA = "__cluster_metadata-0"
# A case may write this beside the log directories. kafsck is then given it, and the broker uses its log.dirs.
SETTINGS_FILE = "server.properties"


def write_topic_id(partition_dir: Path, topic_id: str) -> Hit:
    return File(partition_dir / TOPIC_ID_FILE, partition_dir.name).write(f"version: 0\ntopic_id: {topic_id}\n".encode())


def log_dirs_in(root: Path) -> list[Path]:
    if (root / SETTINGS_FILE).exists():
        return [root / name for name in File(root / SETTINGS_FILE).get_line("log.dirs=").split(",")]
    return sorted(root.glob("*/"))


class Node:
    """A copy of one node's log directories. The first also contains the metadata log."""

    def __init__(self, root: Path, names: tuple[str, ...] = ("d1", "d2")) -> None:
        self.log_dirs = [root / name for name in names]
        self.d1, self.d2 = self.log_dirs[0], self.log_dirs[-1]

    def partition_dir(self, partition: str) -> Path:
        return next(log_dir / partition for log_dir in self.log_dirs if (log_dir / partition).is_dir())

    def other_dir(self, partition: str) -> Path:
        return self.d2 if self.partition_dir(partition).parent == self.d1 else self.d1

    def file(self, partition: str, name: str) -> File:
        return File(self.partition_dir(partition) / name, partition)

    def files(self, partition: str, pattern: str) -> list[File]:
        return [File(path, partition) for path in sorted(self.partition_dir(partition).glob(pattern))]

    def checkpoint(self, name: str, partition: str) -> Checkpoint:
        """That checkpoint file, in the log directory that contains the partition."""
        return Checkpoint(self.partition_dir(partition).parent / name, partition)

    def segments(self, partition: str) -> list[Segment]:
        return [Segment(file.path, partition) for file in self.files(partition, "*.log")]

    def rolled(self, partition: str) -> Segment:
        """The second segment: neither the oldest nor the active one."""
        return self.segments(partition)[:-1][1]

    def active(self, partition: str) -> Segment:
        return self.segments(partition)[-1]

    def end_offset(self, partition: str) -> int:
        return self.active(partition).batches[-1].last + 1

    def around_recovery_point(self, partition: str) -> tuple[Segment, list[Batch], list[Batch]]:
        """The segment containing the recovery point, its batches below it, and the rest."""
        point = self.checkpoint(RECOVERY_POINT, partition).offset
        segment = [segment for segment in self.segments(partition) if segment.base_offset <= point][-1]
        return (
            segment,
            [b for b in segment.batches if b.first < point],
            [b for b in segment.batches if b.first >= point],
        )

    def metadata_snapshot(self) -> File:
        return self.files(METADATA, "*.checkpoint")[-1]

    @property
    def has_metadata_log(self) -> bool:
        return (self.d1 / METADATA).is_dir()

    def write_settings(self, log_dirs: list[Path], is_kraft: bool) -> Hit:
        kraft = ["process.roles=broker,controller", "node.id=1", "controller.quorum.voters=1@127.0.0.1:9093"]
        lines = kraft if is_kraft else ["broker.id=1", "zookeeper.connect=127.0.0.1:2181"]
        lines.append(f"log.dirs={','.join(log_dir.name for log_dir in log_dirs)}")
        return File(self.d1.parent / SETTINGS_FILE).write("".join(f"{line}\n" for line in lines).encode())

    def show_as_one_node(self) -> Hit:
        """Without a metadata log or a common id, only the settings show that two log directories belong together."""
        return Hit([]) if self.has_metadata_log else self.write_settings(self.log_dirs, is_kraft=False)

    def start_move(self, partition: str, future: Path) -> Hit:
        """Makes a -future directory that has the first segment."""
        future.mkdir()
        for path in [*self.segments(partition)[0].files(), *self.partition_dir(partition).glob(TOPIC_ID_FILE)]:
            shutil.copy2(path, future)
        return Hit([future], partition)

    def copy_partition(self, partition: str, to: Path) -> Hit:
        shutil.copytree(self.partition_dir(partition), to)
        return Hit([to], partition)
