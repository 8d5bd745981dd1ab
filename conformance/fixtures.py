"""Reads and writes fixtures/."""

import json
import subprocess
from pathlib import Path
from typing import Any

from conformance.target import MAIN, Target
from conformance.trials import Json

ROOT = Path(__file__).resolve().parent.parent
DIRECTORY = ROOT / "fixtures"
RELEASES = DIRECTORY / "releases"
STATES = ("clean", "killed")
# Many tests read every archive at the top of fixtures/. Those in releases/ serve only the forecast's tests.
TOP_RECORDINGS = (MAIN.recording, "3.9.2")
# Beside the states in an archive, with a directory for each.
ZOOKEEPER = "zookeeper"


def archive_of(target: Target, directory: Path = DIRECTORY) -> Path:
    parent = directory if target.recording in TOP_RECORDINGS else directory / RELEASES.name
    return parent / f"kafka-{target.recording}.tar.zst"


def started_file(target: Target) -> Path:
    return (DIRECTORY if target == MAIN else RELEASES) / f"started-{target.name}.json"


def cases_file(target: Target, is_for_forecast_only: bool) -> Path:
    return (DIRECTORY if target == MAIN and not is_for_forecast_only else RELEASES) / f"cases-{target.name}.json"


def extract(archive: Path, member: str, to: Path) -> Path:
    """Makes `to` a fresh copy of one directory of an archive."""
    to.mkdir(parents=True)
    subprocess.run(["tar", "-xf", archive, "-C", to, f"--strip-components={member.count('/') + 1}", member], check=True)
    return to


def unpack(state: str, to: Path, target: Target = MAIN) -> Path:
    """One state of a recording of the workload: a directory that contains d1 and d2."""
    return extract(archive_of(target), state, to)


def unpack_zookeeper(state: str, to: Path, target: Target) -> Path | None:
    return extract(archive_of(target), f"{ZOOKEEPER}/{state}", to) if target.uses_zookeeper else None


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
