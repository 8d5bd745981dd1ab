"""A raw image for the benchmark of `carve`, cached."""

import itertools
import random
import subprocess
from pathlib import Path

from conformance import bench_data, fixtures, kafka
from conformance.bench_data import MIB

IMAGE_BYTES = 4096 * MIB


def image(program: Path, divisor: int) -> Path:
    """The recorded ext4 disk, then extents of 1 MiB. One in 19 is of a segment. The others are random bytes, text,
    zeros and parts of `program` in turn. It has no sparse hole."""
    out = kafka.CACHE / "bench" / f"disk-by-{divisor}.img"
    if out.exists():
        return out
    segments = [path.read_bytes() for path in sorted(bench_data.log_dir("bulk-tenth", divisor).glob("*/*.log"))]
    starts = range(0, max(map(len, segments)), MIB)
    extents = (data[at : at + MIB] for at in starts for data in segments if at < len(data))
    text = b"".join(path.read_bytes() for path in sorted(fixtures.ROOT.glob("src/**/*.rs")))
    kinds = [random.Random(1).randbytes(16 * MIB), text, bytes(MIB), program.read_bytes()]
    others = [itertools.cycle([data[at : at + MIB] for at in range(0, len(data), MIB)]) for data in kinds]
    staging = out.with_suffix(".part")
    with staging.open("wb") as file:
        subprocess.run(["tar", "-xOf", fixtures.DIRECTORY / "disks/ext4.tar.zst", "disk.img"], stdout=file, check=True)
        for number in range(IMAGE_BYTES // MIB // divisor - file.seek(0, 2) // MIB):
            extent = next(others[number % len(others)] if number % 19 else extents, b"")
            file.write(extent.ljust(MIB, b"\0"))
    staging.rename(out)
    return out
