#!/usr/bin/env python3
"""Builds a wheel with maturin, and an archive with the same binary, the manual, the completions and the schemas."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FILES = ["README.md", "CHANGELOG.md", "LICENSE", "NOTICE"]
DIRECTORIES = ["completions", "docs", "man", "schema"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the directory for both")
    parser.add_argument("platform", help="for the archive's name, such as aarch64-macos")
    parser.add_argument("options", nargs="*", help="for `maturin build`, after --")
    args = parser.parse_args()
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        subprocess.run([sys.executable, "-m", "maturin", "build", "--out", work, *args.options], cwd=ROOT, check=True)
        [wheel] = Path(work).glob("*.whl")
        top = Path(work) / f"kafsck-v{version}-{args.platform}"
        fill(top, wheel)
        form = "zip" if args.platform.endswith("windows") else "gztar"
        shutil.make_archive(str(args.out.resolve() / top.name), form, work, top.name)
        shutil.copy(wheel, args.out)


def fill(top: Path, wheel: Path) -> None:
    for name in DIRECTORIES:
        shutil.copytree(ROOT / name, top / name)
    for name in FILES:
        shutil.copy(ROOT / name, top)
    with zipfile.ZipFile(wheel) as members:
        [script] = (name for name in members.namelist() if ".data/scripts/" in name)
        binary = top / Path(script).name
        binary.write_bytes(members.read(script))
        binary.chmod(0o755)


if __name__ == "__main__":
    main()
