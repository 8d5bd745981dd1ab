"""Reads and writes fixtures/."""

import json
import subprocess
from pathlib import Path
from typing import Any

from conformance import kafka
from conformance.trials import Json

ROOT = Path(__file__).resolve().parent.parent
DIRECTORY = ROOT / "fixtures"
STATES = ("clean", "killed")
CASES_FILE = DIRECTORY / f"cases-{kafka.RELEASE}.json"
STARTED_FILE = DIRECTORY / f"started-{kafka.RELEASE}.json"


def unpack(state: str, to: Path, recording: str = f"kafka-{kafka.RELEASE}") -> Path:
    """Makes `to` a fresh copy of one state of a recording: a directory that contains its log directories."""
    to.mkdir(parents=True)
    archive = DIRECTORY / f"{recording}.tar.zst"
    subprocess.run(["tar", "-xf", archive, "-C", to, "--strip-components=1", state], check=True)
    return to


def pack(recording: Path, archive: Path) -> None:
    """Stores the states in `recording`, without GNU sparse entries or the name of the user who made them."""
    states = sorted(path.name for path in recording.iterdir())
    options = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--use-compress-program=zstd -19 --long"]
    subprocess.run(["tar", *options, "-cf", archive, "-C", recording, *states], check=True)


def copy(source: Path, to: Path) -> Path:
    """Keeps times and modes, and leaves index padding as holes."""
    subprocess.run(["cp", "-a", "--sparse=always", source, to], check=True)
    return to


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def write_json(path: Path, value: Json) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_json_by_line(path: Path, value: Json) -> None:
    """One key a line, sorted, so that a diff shows which entries changed."""
    lines = [f"{json.dumps(key)}: {json.dumps(value[key])}" for key in sorted(value)]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
