"""Starts a real broker on a copy of a node, and reports what clients then see and what became of the files."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from conformance import fixtures, kafka
from conformance.cases.targets import ORDERS
from conformance.damage.node import METADATA
from conformance.server import Server, Settings
from conformance.trials import Json, need

TIMEOUT_S = 90
PROBE_BATCH_END, PROBE_BATCH_BYTES = b"\nprobe\nprobe\0", 78
DIRECTORY_SIZE = -1
NOTABLE = re.compile(
    r"(?m)^(?:\[.*?\] (?:WARN|ERROR) (?!org.apache.kafka.clients)|Caused by: |Exception in "
    r"|\S+(?:Exception|Error)(?::|$)).*"
)
ROUTINE = re.compile(
    r"controller activation|log\.cleaner\.enable|rebalance protocol|CONTROLLER_REGISTRATION|NotControllerException"
)
# LogLoader's words when it recovers an unflushed segment, or one whose index is missing or corrupt.
RECOVERING = re.compile(r"\[LogLoader partition=(\S+), .*(?:Recovering unflushed segment|recovering segment and)")
SETTINGS: Settings = {
    "log.cleaner.enable": "false",
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 200,
}


@dataclass(frozen=True)
class Start:
    """One start of a broker. `node` contains the log directories as it left them."""

    node: Path
    seen: Json
    log: str

    @property
    def recovered_partitions(self) -> list[str]:
        """Those with a segment that the broker recovered, but for the metadata log, which it always recovers."""
        return sorted(set(RECOVERING.findall(self.log)) - {METADATA})

    def need_all_online(self) -> None:
        came_up = self.seen["outcome"] == "starts" and self.seen.get("offline_dirs") == []
        cause = self.seen.get("probe_error") or self.seen["log"][:2]
        need(came_up, f"the broker did not start with every log directory online: {cause}")


def start_broker(source: Path, home: Path, settings: Settings | None = None) -> Start:
    """`source` contains the log directories, and the first by name has the metadata log. `home` must be new."""
    home.mkdir(parents=True)
    node = fixtures.copy(source, home / "node")
    before = segment_sizes(node)
    server = Server.combined(home, sorted(node.glob("*/")), SETTINGS | (settings or {}))
    report = home / "report.json"
    ended = run_probe(server, report)
    log = server.log.replace(f"{node}/", "")
    if report.exists():
        seen: Json = {"outcome": "starts", **json.loads(report.read_text().replace(f"{node}/", ""))}
    else:
        when = "after startup" if "PROBE: startup finished" in log else "during startup"
        seen = {"outcome": "exits" if ended else "hangs", "when": when}
    return Start(node, seen | {"disk": disk_changes(before, segment_sizes(node)), "log": notable_lines(log)}, log)


def run_probe(server: Server, report: Path) -> bool:
    """False if it had to be killed. The first good run leaves a class cache, which speeds up later ones."""
    cache = kafka.program_jar("Probe").with_suffix(".jsa")
    fresh_cache = cache.with_suffix(f".{os.getpid()}")
    caching = f"-XX:SharedArchiveFile={cache}" if cache.exists() else f"-XX:ArchiveClassesAtExit={fresh_cache}"
    jvm = (*kafka.QUICK_JVM, "-Xlog:disable", caching)
    command = kafka.java("Probe", server.properties, server.address, report, ORDERS, level="info", jvm=jvm)
    with server.log_path.open("w") as log:
        try:
            done = subprocess.run(command, stdout=log, stderr=log, timeout=TIMEOUT_S, check=False)
            if done.returncode == 0 and fresh_cache.exists():
                fresh_cache.rename(cache)
        except subprocess.TimeoutExpired:
            return False
        finally:
            fresh_cache.unlink(missing_ok=True)
    return True


def segment_sizes(node: Path) -> dict[str, int]:
    """The size of every .log, less the probe's own record, and DIRECTORY_SIZE for every directory."""
    sizes = {str(directory.relative_to(node)): DIRECTORY_SIZE for directory in node.glob("*/*/")}
    for segment in node.glob("*/*/*.log"):
        data = segment.read_bytes()
        sizes[str(segment.relative_to(node))] = len(data) - PROBE_BATCH_BYTES * data.endswith(PROBE_BATCH_END)
    return sizes


def disk_changes(before: dict[str, int], after: dict[str, int]) -> dict[str, str]:
    """Directories that came or went, and segments that went or shrank."""
    changes = {path: "created" for path, size in after.items() if size == DIRECTORY_SIZE and path not in before}
    for path, size in before.items():
        if path not in after:
            if size == DIRECTORY_SIZE or str(Path(path).parent) in after:
                changes[path] = "gone"
        elif after[path] < size:
            changes[path] = f"cut from {size} to {after[path]} bytes"
    return dict(sorted(changes.items()))


def notable_lines(log: str) -> list[str]:
    """Warnings, errors and exceptions, without thread and package names."""
    lines = [re.sub(r"^\[.*?\] ", "", line) for line in NOTABLE.findall(log) if not ROUTINE.search(line)]
    return list(dict.fromkeys(re.sub(r"\b(?:[a-z]+\.){2,}(?=[A-Z])", "", line)[:300] for line in lines))[:12]
