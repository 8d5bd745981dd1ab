"""Starts a real broker on a copy of a node, and reports what clients then see and what became of the files."""

import functools
import json
import os
import re
import select
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from conformance import fixtures, kafka
from conformance.cases.targets import ORDERS
from conformance.damage.node import METADATA, log_dirs_in
from conformance.server import STARTED, Server, Settings
from conformance.target import MAIN, Target
from conformance.trials import Json, need

TIMEOUT_S, POLL_S = 90, 0.05
PROBE_BATCH_END, PROBE_BATCH_BYTES = b"\nprobe\nprobe\0", 78
DIRECTORY_SIZE = -1
NOTABLE = re.compile(
    r"(?m)^(?:\[.*?\] (?:WARN|ERROR) (?!org.apache.kafka.clients)|Caused by: |Exception in "
    r"|\S+(?:Exception|Error)(?::|$)).*"
)
ROUTINE = re.compile(
    r"controller activation|log\.cleaner\.enable|rebalance protocol|CONTROLLER_REGISTRATION|NotControllerException"
    r"|zookeeper\.server\.|RequestSendThread|Connection to 127\.0\.0\.1"
)
# LogLoader's words when it recovers an unflushed segment, or one whose index is missing or corrupt.
RECOVERING = re.compile(r"\[LogLoader partition=(\S+), .*(?:Recovering unflushed segment|recovering segment and)")
SETTINGS: Settings = {
    "log.cleaner.enable": "false",
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 200,
    "num.io.threads": 2,
    "num.network.threads": 1,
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


def start_broker(
    source: Path, home: Path, settings: Settings | None = None, target: Target = MAIN, zookeeper: Path | None = None
) -> Start:
    """`source` contains the log directories, and the first by name has the metadata log. `home` must be new."""
    home.mkdir(parents=True)
    node = fixtures.copy(source, home / "node")
    before = segment_sizes(node)
    with Server.combined(home, log_dirs_in(node), SETTINGS | (settings or {}), target) as server:
        if zookeeper:
            fixtures.copy(zookeeper, server.zookeeper_data)
        report, outcome = run_probe(server)
    log = server.log.replace(f"{node}/", "")
    if report and not is_stuck(json.loads(report)):
        seen: Json = {"outcome": "starts", **json.loads(report.replace(f"{node}/", ""))}
    else:
        seen = {"outcome": outcome, "when": "after startup" if STARTED in log else "during startup"}
    return Start(node, seen | {"disk": disk_changes(before, segment_sizes(node)), "log": notable_lines(log)}, log)


def is_stuck(report: Json) -> bool:
    """Whether the broker leads several partitions that it does not serve. One alone can be that partition's fault."""
    return sum(seen.get("error") == "not served" for seen in report.get("partitions", {}).values()) > 1


@functools.cache
def probe() -> subprocess.Popen[str]:
    """One client JVM questions broker after broker. It ends with its standard input."""
    command = kafka.java("Probe", ORDERS, level="off")
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run_probe(server: Server) -> tuple[str | None, str]:
    """The probe's report, if it made one, and whether the broker otherwise `exits` or `hangs`."""
    client, deadline = probe(), time.monotonic() + TIMEOUT_S
    assert client.stdin and client.stdout
    fresh_cache = server.class_cache.with_suffix(f".{os.getpid()}")
    server.launch(*([] if server.class_cache.exists() else [f"-XX:ArchiveClassesAtExit={fresh_cache}"]))

    def is_worth_waiting() -> bool:
        return server.is_running and time.monotonic() < deadline

    while is_worth_waiting() and STARTED not in server.log:
        time.sleep(POLL_S)
    report = None
    if is_worth_waiting():
        print(server.address, file=client.stdin, flush=True)
        while is_worth_waiting() and not report:
            if select.select([client.stdout], [], [], POLL_S)[0]:
                report = client.stdout.readline()
                need(report, "the probe exited")
        if not report:
            client.kill()
            client.wait()
            probe.cache_clear()
    if not server.is_running:
        fresh_cache.unlink(missing_ok=True)
        return None, "exits"
    if report and not server.class_cache.exists():
        server.halt()
        if fresh_cache.exists():
            fresh_cache.rename(server.class_cache)
    return report, "hangs"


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
