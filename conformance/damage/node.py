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
EPOCHS = "leader-epoch-checkpoint"
METADATA = "__cluster_metadata-0"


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

    def copy_partition(self, partition: str, to: Path) -> Hit:
        shutil.copytree(self.partition_dir(partition), to)
        return Hit([to], partition)
