"""A broker whose tiered storage is a directory, and the recording of both."""

import time
from pathlib import Path

from conformance import fixtures, kafka
from conformance.server import EAGER, Server, Settings
from conformance.trials import wait_until

NAME = f"kafka-{kafka.RELEASE}-remote"
ARCHIVE = f"remote/{NAME}.tar.zst"
# Copies and deletions follow each other within a fraction of this.
QUIET_S = 4


def server(home: Path, log_dir: Path, bucket: Path) -> Server:
    settings: Settings = {
        "remote.log.storage.system.enable": "true",
        "remote.log.storage.manager.class.name": "DirectoryRemoteStorage",
        "remote.log.storage.manager.class.path": kafka.program_jar("DirectoryRemoteStorage"),
        "remote.log.metadata.manager.listener.name": "PLAINTEXT",
        "remote.log.manager.task.interval.ms": 300,
        "rlmm.config.remote.log.metadata.topic.num.partitions": 5,
        "rlmm.config.remote.log.metadata.topic.replication.factor": 1,
        "rlmm.config.remote.log.metadata.topic.min.isr": 1,
        "rsm.config.directory": bucket,
    }
    return Server.combined(home, [log_dir], EAGER | settings)


def record(work: Path, out: Path) -> None:
    """`clean/d1` and `clean/bucket` belong together. `clean/earlier` is the bucket before the deletions."""
    state = work / "recording" / "clean"
    bucket = state / "bucket"

    def segments(topic: str = "*") -> set[Path]:
        return set(bucket.glob(f"{topic}-*/*/*.log"))

    def is_quiet() -> bool:
        before = segments()
        time.sleep(QUIET_S)
        return segments() == before

    with server(work, state / "d1", bucket) as broker:
        broker.format()
        broker.start()
        kafka.output_of("TieredWorkload", broker.address, "write")
        wait_until(lambda: len({path.parent for path in segments()}) == 6 and is_quiet(), "all was copied", 180)
        fixtures.copy(bucket, state / "earlier")
        untrimmed = segments("trimmed")
        kafka.output_of("TieredWorkload", broker.address, "delete")
        wait_until(lambda: segments("trimmed") != untrimmed and is_quiet(), "segments were deleted", 180)
        broker.stop()
    (out / ARCHIVE).parent.mkdir(exist_ok=True)
    fixtures.pack(state.parent, out / ARCHIVE)
