"""`check --strict` raises no alarm beside a busy broker, nor on what killing one leaves."""

import random
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from conformance import fixtures, kafka
from conformance.kafsck import Kafsck
from conformance.server import EAGER, Server, Settings
from conformance.trials import Failure, Trials, need

# Checkpoints and the metadata log change under the reader too.
SETTINGS: Settings = EAGER | {
    "log.flush.offset.checkpoint.interval.ms": 700,
    "log.flush.start.offset.checkpoint.interval.ms": 900,
    "replica.high.watermark.checkpoint.interval.ms": 300,
    "metadata.max.idle.interval.ms": 100,
}
# What the broker logs when it does each thing that the trials are about.
ACTIVITIES = {
    "rolled a segment": "Rolled new log segment",
    "compacted": "Swapping in cleaned segment",
    "deleted by size": "due to log retention size",
    "deleted by age": "due to log retention time",
}
LONGEST_RUN_S = 6


def trials(kafsck: Kafsck, seconds: float, copies: int) -> Trials:
    yield "running", partial(checks_running_broker, kafsck, seconds)
    yield "killed", partial(checks_killed_copies, kafsck, copies)


def formatted_server(work: Path) -> Server:
    server = Server.combined(work, [work / "node" / "d1", work / "node" / "d2"], SETTINGS)
    server.format()
    return server


@contextmanager
def churning(server: Server) -> Iterator[None]:
    """Starts the broker and its traffic. At the end the broker is killed first, in the middle of that traffic."""
    server.start()
    command = kafka.java("Churn", server.address, random.getrandbits(32), level="off")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as churn:
        try:
            need(churn.stdout and churn.stdout.readline(), "the traffic did not start")
            yield
            need(churn.poll() is None, "the traffic stopped early")
        finally:
            server.kill()
            churn.kill()


def check_strictly(kafsck: Kafsck, node: Path) -> list[str]:
    return kafsck.alarms(node, "--strict", "--deep", "d1", "d2")


def checks_running_broker(kafsck: Kafsck, seconds: float, work: Path) -> None:
    checks = 0
    with formatted_server(work) as server, churning(server):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            checks += 1
            if alarms := check_strictly(kafsck, work / "node"):
                raise Failure("\n     ".join([f"check {checks} raised an alarm:", *alarms]))
    counts = {activity: server.log.count(words) for activity, words in ACTIVITIES.items()}
    need(all(counts.values()), f"the broker was not busy enough: {counts}")
    print(f"     {checks} checks while the broker: {counts}", flush=True)


def checks_killed_copies(kafsck: Kafsck, copies: int, work: Path) -> None:
    """Each start recovers from the kill before it, so the copies also contain what recovery leaves."""
    alarmed = []
    with formatted_server(work) as server:
        for number in range(1, copies + 1):
            with churning(server):
                time.sleep(random.uniform(0, LONGEST_RUN_S))
            copy = fixtures.copy(work / "node", work / f"copy-{number}")
            if alarms := check_strictly(kafsck, copy):
                alarmed.append(copy.name)
                print(f"     {copy}:", *alarms, sep="\n     ", flush=True)
            else:
                shutil.rmtree(copy)
    need(not alarmed, f"alarms on {alarmed}")
