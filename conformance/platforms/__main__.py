"""Records what a binary prints and writes, and compares such records. It needs only Python and zstd."""

import argparse
import difflib
import json
import platform
import sys
import tempfile
from pathlib import Path

from conformance.platforms import steps
from conformance.platforms.session import Session
from conformance.trials import Failure, Json

MOST_LINES_SHOWN = 30


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.platforms", description=__doc__)
    commands = parser.add_subparsers(dest="subcommand", required=True)
    recording = commands.add_parser("record", help="run every step, and save the results")
    recording.add_argument("--system", choices=["Linux", "Darwin", "Windows"], default=platform.system())
    recording.add_argument("--runner", help="the program that runs the binary, such as wine or qemu-aarch64")
    recording.add_argument("binary", type=Path)
    recording.add_argument("out", type=Path)
    comparing = commands.add_parser("compare", help="compare saved results with those of Linux")
    comparing.add_argument("linux", type=Path)
    comparing.add_argument("others", type=Path, nargs="+")
    args = parser.parse_args()
    if args.subcommand == "compare":
        are_same = [compare(read(args.linux), read(path), path.stem) for path in args.others]
        return 0 if all(are_same) else 1
    try:
        record([*filter(None, [args.runner]), str(args.binary.resolve())], args.system, args.out)
    except Failure as failure:
        print(f"platforms: {failure}", file=sys.stderr)
        return 1
    return 0


def record(command: list[str], system: str, out: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="kafsck-platforms-") as work:
        session = Session(command, system, Path(work).resolve())
        steps.prepare(session.work)
        steps.read(session)
        steps.write_new_files(session)
        steps.beside_a_broker(session)
        steps.in_another_case(session)
        if system == "Windows":
            steps.on_windows(session)
        reading = session.take_results()
        if system != "Windows":
            steps.change_log_directories(session)
        results = {"system": system, "reading": reading, "changing": session.take_results()}
    out.write_text(json.dumps(results, indent=1), encoding="utf-8")


def read(path: Path) -> Json:
    results: Json = json.loads(path.read_text(encoding="utf-8"))
    return results


def compare(linux: Json, other: Json, name: str) -> bool:
    wanted = linux["reading"] | ({} if other["system"] == "Windows" else linux["changing"])
    found = other["reading"] | other["changing"]
    different = [step for step in wanted if found.get(step) != wanted[step]]
    for step in different:
        lines = difflib.unified_diff(wanted[step], found.get(step, []), "Linux", name, n=1, lineterm="")
        print(f"FAIL {name}: {step}", *(ascii(line[:300]) for line in list(lines)[:MOST_LINES_SHOWN]), sep="\n")
    print(f"{name}: {len(wanted) - len(different)} passed, {len(different)} failed")
    return not different


sys.exit(main())
