"""What a damaged node's start changed, compared with a start on the undamaged node."""

import functools
import json
import re
import tempfile
from pathlib import Path

from conformance import fixtures
from conformance.damage.files import Hit
from conformance.damage.node import CLEAN_SHUTDOWN_FILE
from conformance.damage.registry import Case
from conformance.probe import start_broker
from conformance.server import Settings
from conformance.target import MAIN, Target
from conformance.trials import Json, need

CLEANER_ON: Settings = {"log.cleaner.enable": "true", "log.cleaner.backoff.ms": 200}
SEGMENT_SUFFIXES = (".log", ".index", ".timeindex", ".txnindex")


def observe(case: Case, node: Path, hit: Hit, work: Path, target: Target) -> Json:
    """Starts a broker on a copy of the damaged `node`. docs/conformance.md describes the result."""
    with_cleaner = case.name.startswith("cleaner-")
    base = undamaged(case.base, with_cleaner, target)
    zookeeper = fixtures.unpack_zookeeper(case.base, work / "zookeeper", target)
    first = start_broker(node, work / "first", CLEANER_ON if with_cleaner else {}, target, zookeeper)
    log_dir = hit.paths[0].relative_to(node).parts[0]
    found = {"base": case.base, "log_dir": log_dir} | summary(base, first.seen)
    # A failed start can consume the clean shutdown file, so the next one may take another path.
    consumed = (node / log_dir / CLEAN_SHUTDOWN_FILE).exists() and not (
        first.node / log_dir / CLEAN_SHUTDOWN_FILE
    ).exists()
    if target == MAIN and first.seen["outcome"] == "exits" and hit.paths[0].suffix in SEGMENT_SUFFIXES and consumed:
        found["second_start"] = summary(base, start_broker(first.node, work / "second").seen)
    return found


@functools.cache
def undamaged(state: str, with_cleaner: bool, target: Target = MAIN) -> Json:
    """What clients see after a start on that state of the recording."""
    with tempfile.TemporaryDirectory() as scratch:
        node = fixtures.unpack(state, Path(scratch, state), target)
        zookeeper = fixtures.unpack_zookeeper(state, Path(scratch, "zookeeper"), target)
        start = start_broker(node, Path(scratch, "broker"), CLEANER_ON if with_cleaner else {}, target, zookeeper)
    if target.is_upgrade and start.seen["outcome"] != "starts":
        return start.seen  # the new release refuses the node, which the forecast must say
    start.need_all_online()
    need('error"' not in json.dumps(start.seen), f"the undamaged {state} recording is not healthy: {start.seen}")
    return start.seen


def changes(before: Json, after: Json) -> Json:
    return {
        key: [before.get(key), after.get(key)] for key in sorted(before | after) if before.get(key) != after.get(key)
    }


def partition_changes(before: Json, after: Json | None) -> Json | str:
    if after is None:
        return "unknown topic"
    if after.get("error") in ("no leader", "offline", "not served"):
        return str(after["error"])
    changed = changes(before, after)
    for key in [key for key in changed if key.startswith("committed_")]:
        if changed[key] == changed.get(key.removeprefix("committed_")) or "error" in after:
            del changed[key]  # the same at both isolation levels, or never read
    for prefix in ("", "committed_"):
        if f"{prefix}records" in changed:
            changed.pop(f"{prefix}digest", None)
    return changed


def telling(lines: list[str]) -> list[str]:
    """The first complaint, and its root cause or else the next complaint."""
    causes = [line for line in lines[1:] if line.startswith("Caused by")]
    return lines[:1] + (causes[-1:] or lines[1:2])


def summary(base: Json, result: Json) -> Json:
    found: Json = {key: result[key] for key in ("outcome", "when", "probe_error") if key in result}
    found["offline_dirs"] = result.get("offline_dirs", [])
    details: Json = {}
    if "partitions" in result:
        partitions = {
            name: partition_changes(seen, result["partitions"].get(name)) for name, seen in base["partitions"].items()
        }
        details["partitions"] = {name: change for name, change in partitions.items() if change}
        details |= {key: changes(base[key], result.get(key, {})) for key in ("groups", "transactions")}
    details["disk"] = {
        re.sub(r"\.[0-9a-f]{32}-", ".*-", path): change
        for path, change in result["disk"].items()
        if path not in base["disk"]
    }
    details["log"] = telling([line for line in result["log"] if line not in base["log"]])
    return found | {key: value for key, value in details.items() if value}
