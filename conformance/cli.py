"""The arguments of conformance/run."""

import argparse
import signal
import subprocess
import sys
from pathlib import Path
from types import ModuleType

from conformance import fixtures
from conformance.commands import (
    bench,
    carve,
    ci,
    cluster,
    consumer,
    drills,
    extract,
    forecast,
    groups,
    live,
    observe,
    record,
    recover,
    repair,
    rescue,
    safety,
    tiered,
)
from conformance.kafsck import Kafsck
from conformance.target import MAIN, Target
from conformance.trials import Failure, need, run_trials

SUITES = {
    "carve": carve.trials,
    "recover": recover.trials,
    "repair": repair.trials,
    "cluster": cluster.trials,
    "consumer": consumer.trials,
    "drills": drills.trials,
    "rescue": rescue.trials,
    "extract": extract.trials,
    "groups": groups.trials,
    "tiered": tiered.trials,
}


def main() -> int:
    args = parser().parse_args()
    # Leaving by an exception stops the brokers that were started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return 0 if dispatch(args) else 1
    except (Failure, subprocess.SubprocessError) as failure:
        print(f"conformance: {failure}", file=sys.stderr)
        return 2


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="conformance/run", description="Compares kafsck with real Kafka, on loopback.")
    commands = top.add_subparsers(dest="command", required=True, metavar="SUBCOMMAND")

    def add(module: ModuleType) -> argparse.ArgumentParser:
        command = commands.add_parser(
            module.__name__.rpartition(".")[2], help=module.__doc__, description=module.__doc__
        )
        if module is record:
            command.add_argument("names", nargs="+", metavar="GLOB", help="which fixtures")
        elif module is not ci:
            command.add_argument("names", nargs="*", default=["*"], metavar="GLOB", help="which ones (default: all)")
        if module in (forecast, observe):
            kinds = "such as 3.6.2, 2.8.2-zookeeper or 3.6.2-to-4.4.0"
            command.add_argument("--target", default=MAIN.name, help=f"{kinds} (default: {MAIN.name})")
        if module not in (record, observe):
            release_build = fixtures.ROOT / "target" / "release" / "kafsck"
            command.add_argument("--binary", type=Path, default=release_build, help="default: target/release/kafsck")
        return command

    add(record).add_argument("--out", type=Path, default=fixtures.DIRECTORY, help="default: fixtures")
    observe_options = add(observe).add_mutually_exclusive_group()
    observe_options.add_argument("--edits-only", action="store_true", help="start no broker, and keep the results")
    observe_options.add_argument("--new-only", action="store_true", help="skip the cases that have a stored result")
    for module in (forecast, recover, repair, cluster, consumer, drills, rescue, extract, groups, tiered, carve, ci):
        add(module)
    live_options = add(live)
    live_options.add_argument("--seconds", type=float, default=60, help="how long to check the broker (default: 60)")
    live_options.add_argument("--copies", type=int, default=20, help="how often to kill it (default: 20)")
    safety_options = add(safety)
    safety_options.add_argument("--count", type=int, default=100, help="how many results to start (default: 100)")
    safety_options.add_argument("--first-seed", type=int, default=0, help="default: 0")
    add(bench).add_argument("--shrink", type=int, default=1, metavar="N", help="use 1/N of the data, for a smoke test")
    return top


def dispatch(args: argparse.Namespace) -> bool:
    match args.command:
        case "record":
            record.run(args.names, args.out.resolve())
        case "observe":
            observe.run(Target.named(args.target), args.names, args.edits_only, args.new_only)
        case "forecast":
            target = Target.named(args.target)
            return run_trials(f"forecast-{target.name}", forecast.trials(under_test(args), target), args.names)
        case "bench":
            bench.run(under_test(args).binary, args.names, args.shrink)
        case "ci":
            return ci.run(under_test(args))
        case "live":
            return run_trials("live", live.trials(under_test(args), args.seconds, args.copies), args.names)
        case "safety":
            return safety.run(under_test(args), args.first_seed, args.count, args.names)
        case suite:
            return run_trials(suite, SUITES[suite](under_test(args)), args.names)
    return True


def under_test(args: argparse.Namespace) -> Kafsck:
    need(args.binary.is_file(), f"no binary at {args.binary}: run `cargo build --release`")
    return Kafsck(args.binary.resolve())
