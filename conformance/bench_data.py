"""Large log directories for the benchmark, written by Kafka's own segment classes and cached."""

import shutil
import subprocess
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from conformance import kafka

MIB = 1 << 20


@dataclass(frozen=True)
class Shape:
    partitions: int
    segments: int
    segment_bytes: int
    records_per_batch: int
    codec: str = "none"

    def shrunk(self, divisor: int) -> "Shape":
        """Less of whatever makes this shape large."""
        if self.segment_bytes < MIB:
            return replace(self, partitions=max(2, self.partitions // divisor))
        return replace(self, segment_bytes=self.segment_bytes // divisor)


# 64 records make a batch of 15 KB.
SHAPES = {
    "bulk": Shape(8, 2, 128 * MIB, 64),
    "bulk-tenth": Shape(8, 2, 128 * MIB // 10, 64),
    "single": Shape(1, 1, 1024 * MIB, 64),
    "single-tenfold": Shape(1, 10, 1024 * MIB, 64),
    "chatty": Shape(8, 2, 64 * MIB, 1),
    "zstd": Shape(8, 2, 16 * MIB, 64, "zstd"),
    "wide": Shape(5000, 2, 8192, 4),
    "wide-tenfold": Shape(50_000, 2, 8192, 4),
}


def state_logs(writer: Path, divisor: int) -> Path:
    """Long metadata logs and offset logs, each in a directory of its own. `writer` is examples/large-state.rs."""
    out = kafka.CACHE / "bench" / f"state-by-{divisor}"
    if not out.exists():
        staging = out.with_suffix(".part")
        subprocess.run([writer, staging, str(divisor)], check=True, stdout=subprocess.DEVNULL)
        staging.rename(out)
    return out


def log_dir(name: str, divisor: int) -> Path:
    """It has no clean shutdown file and no producer snapshots."""
    out = kafka.CACHE / "bench" / (name if divisor == 1 else f"{name}-by-{divisor}")
    if not out.exists():
        staging = out.with_suffix(".part")
        shutil.rmtree(staging, ignore_errors=True)
        subprocess.run(kafka.java("BenchData", staging, *astuple(SHAPES[name].shrunk(divisor)), jvm=()), check=True)
        staging.rename(out)
    return out
