"""Finds files within a copy of a recorded node."""

import shutil
from pathlib import Path

from conformance.damage.batch import Batch
from conformance.damage.files import Checkpoint, File, Hit, Segment

RECOVERY_POINT = "recovery-point-offset-checkpoint"
HIGH_WATERMARK = "replication-offset-checkpoint"
LOG_START = "log-start-offset-checkpoint"
CLEANER = "cleaner-offset-checkpoint"
CLEAN_MARKER = ".kafka_cleanshutdown"
EPOCHS = "leader-epoch-checkpoint"
METADATA = "__cluster_metadata-0"


class Node:
    """A copy of one node's log directories. The first also holds the metadata log."""

    def __init__(self, root: Path, names: tuple[str, ...] = ("d1", "d2")) -> None:
        self.log_dirs = [root / name for name in names]
        self.d1, self.d2 = self.log_dirs[0], self.log_dirs[-1]

    def folder(self, partition: str) -> Path:
        return next(log_dir / partition for log_dir in self.log_dirs if (log_dir / partition).is_dir())

    def other_dir(self, partition: str) -> Path:
        return self.d2 if self.folder(partition).parent == self.d1 else self.d1

    def file(self, partition: str, name: str) -> File:
        return File(self.folder(partition) / name, partition)

    def files(self, partition: str, pattern: str) -> list[File]:
        return [File(path, partition) for path in sorted(self.folder(partition).glob(pattern))]

    def checkpoint(self, name: str, partition: str) -> Checkpoint:
        """That checkpoint file, in the log directory that holds the partition."""
        return Checkpoint(self.folder(partition).parent / name, partition)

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
        """The segment holding the recovery point, its batches below it, and the rest."""
        point = self.checkpoint(RECOVERY_POINT, partition).offset
        segment = [segment for segment in self.segments(partition) if segment.base_offset <= point][-1]
        return (
            segment,
            [b for b in segment.batches if b.first < point],
            [b for b in segment.batches if b.first >= point],
        )

    def metadata_snapshot(self) -> File:
        return self.files(METADATA, "*.checkpoint")[-1]

    def copy_folder(self, partition: str, to: Path) -> Hit:
        shutil.copytree(self.folder(partition), to)
        return Hit([to], partition)
