"""The part of the conformance run that needs the packages of requirements.txt."""

import argparse
import sys
import tempfile
from pathlib import Path

from conformance import fixtures
from conformance.kafsck import Kafsck
from conformance.registry import bench, recipes, record
from conformance.trials import run_trials


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.registry", description=__doc__)
    parser.add_argument("command", choices=["record", "recipes", "bench"])
    release_build = fixtures.ROOT / "target" / "release" / "kafsck"
    parser.add_argument("--binary", type=Path, default=release_build, help="default: target/release/kafsck")
    args = parser.parse_args()
    if args.command == "recipes":
        return 0 if run_trials("recipes", recipes.trials(Kafsck(args.binary.resolve())), ["*"]) else 1
    with tempfile.TemporaryDirectory(prefix="kafsck-registry-") as work:
        if args.command == "record":
            record.run(Path(work), fixtures.DIRECTORY / "registry")
        else:
            bench.run(Kafsck(args.binary.resolve()), Path(work))
    return 0


sys.exit(main())
