"""The benchmark's log directories as archives, with the command that unpacks each."""

import subprocess
from pathlib import Path

PACKERS = {
    "tar": ["tar", "--sparse", "-cf"],
    "tar.gz": ["tar", "--use-compress-program=gzip -1", "-cf"],
    "tar.zst": ["tar", "--sparse", "--format=posix", "--zstd", "-cf"],
    "zip": ["zip", "-qr1"],
}


def pack(log_dir: Path, suffix: str, to: Path) -> Path:
    archive = to / f"{log_dir.name}.{suffix}"
    subprocess.run([*PACKERS[suffix], archive, log_dir.name], cwd=log_dir.parent, check=True)
    return archive


def unpacking(archive: Path, to: Path) -> list[object]:
    return ["unzip", "-q", archive, "-d", to] if archive.suffix == ".zip" else ["tar", "-xf", archive, "-C", to]
