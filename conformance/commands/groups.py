"""The CSV of `kafsck groups` and the command printed with it restore offsets through the real kafka-consumer-groups."""

import json
import os
import shlex
import subprocess
from functools import partial
from pathlib import Path

from conformance import fixtures, kafka
from conformance.client import Client
from conformance.kafsck import TIMEOUT_S, Kafsck
from conformance.server import AUTHORIZER, EAGER, Server
from conformance.trials import Json, Trials, need, same, wait_until

TOOL = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
SCRIPT = "kafka-consumer-groups.sh"
# One of each protocol, and one that commits in transactions, the last of them aborted.
GROUPS = ("billing-classic", "billing-consumer", "relay")


def trials(kafsck: Kafsck) -> Trials:
    yield "reset-from-file", partial(restores_offsets, kafsck)
    yield "back-in-time", partial(goes_back, kafsck)


def restores_offsets(kafsck: Kafsck, work: Path) -> None:
    node = fixtures.unpack("clean", work / "node")
    commands = export(kafsck, node, work / "all.csv")
    same(len(commands), len(GROUPS), "commands printed")
    with Server.combined(work, [node / "d1", node / "d2"], AUTHORIZER) as server:
        server.start()
        committed = offsets(server)
        same(sorted({row["group"] for row in committed}), list(GROUPS), "groups in the recording")
        rewind(server, *GROUPS)
        need(
            not any(row in committed for row in offsets(server)),
            "the offsets did not move, so restoring proves nothing",
        )
        run_printed(server, commands[0], work / "all.csv")
        same(
            {row["group"] for row in offsets(server) if row in committed}, {GROUPS[0]}, "groups restored by one command"
        )
        for command in commands[1:]:
            run_printed(server, command, work / "all.csv")
        same(offsets(server), committed, "offsets after the reset")


def goes_back(kafsck: Kafsck, work: Path) -> None:
    """To a group's second commit. Once the real cleaner has run, that commit must be called erased."""
    node, group = fixtures.unpack("clean", work / "node"), GROUPS[0]
    commits = [event for event in report(kafsck, node, "--history", "--group", group)["history"] if event["status"]]
    at = sorted({commit["time_ms"] for commit in commits})[1]
    wanted = {commit["partition"]: commit["offset"] for commit in commits if commit["time_ms"] <= at}
    [command] = export(kafsck, node, work / "then.csv", "--group", group, "--at", at)
    with Server.combined(work, [node / "d1", node / "d2"], AUTHORIZER | EAGER) as server:
        server.start()
        with Client([server.address]) as client:
            client.configure("__consumer_offsets", {"segment.ms": "100", "min.cleanable.dirty.ratio": "0"})
        run_printed(server, command, work / "then.csv")
        same({row["partition"]: row["offset"] for row in offsets(server) if row["group"] == group}, wanted, "offsets")
        # The next commit rolls the segment of the last one, which the cleaner can then read.
        rewind(server, group)
        [log] = node.glob(f"d?/__consumer_offsets-{commits[0]['offsets_partition']}")
        active = max(int(segment.stem) for segment in log.glob("*.log"))
        entry = f"{log.name.replace('-', ' ')} {active}\n"
        wait_until(lambda: entry in (log.parent / "cleaner-offset-checkpoint").read_text(), "the cleaner had run")
        server.stop()
    then = report(kafsck, node, "--group", group, "--at", at)
    same([then["complete"], then["offsets"]], [False, []], "the offsets of that time, after compaction")
    same(sorted(row["partition"] for row in then["erased"]), sorted(wanted), "partitions that are called erased")
    kafsck.run(node, "groups", "--group", group, "--at", at, "--format", "csv", "d1", "d2", status=(1,))
    need(report(kafsck, node, "--group", group)["complete"], "compaction made the present offsets partial")


def report(kafsck: Kafsck, node: Path, *options: object) -> Json:
    return dict(json.loads(kafsck.run(node, "groups", *options, "--format", "json", "d1", "d2")))


def export(kafsck: Kafsck, node: Path, file: Path, *options: object) -> list[str]:
    """Writes the CSV, and returns the commands that were printed with it."""
    command = [str(word) for word in (kafsck.binary, "groups", *options, "--format", "csv", "d1", "d2")]
    done = subprocess.run(command, cwd=node, capture_output=True, text=True, timeout=TIMEOUT_S)
    same(done.returncode, 0, f"exit status of the export, which said {done.stderr!r}")
    file.write_text(done.stdout)
    return [line for line in done.stderr.splitlines() if SCRIPT in line]


def run_printed(server: Server, command: str, file: Path) -> None:
    """In a shell, as it stands. Kafka's jars come without its scripts, so this writes one."""
    script = file.parent / SCRIPT
    script.write_text(f'#!/bin/sh\nexec {shlex.join(kafka.java(TOOL))} "$@"\n')
    script.chmod(0o755)
    variables = {"PATH": f"{file.parent}:{os.environ['PATH']}", "BROKER": server.address, "CSV": str(file)}
    subprocess.run(["sh", "-c", command], env=os.environ | variables, check=True, stdout=subprocess.PIPE, timeout=300)


def rewind(server: Server, *groups: str) -> None:
    how = ["--reset-offsets", "--execute", "--all-topics", "--to-earliest"]
    kafka.output_of(TOOL, "--bootstrap-server", server.address, *(f"--group={group}" for group in groups), *how)


def offsets(server: Server) -> list[Json]:
    return list(json.loads(kafka.output_of("AdminReport", server.address))["group_offsets"])
