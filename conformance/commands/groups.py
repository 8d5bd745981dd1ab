"""The CSV of `kafsck groups` restores a group's offsets through the real kafka-consumer-groups."""

import json
from functools import partial
from pathlib import Path

from conformance import fixtures, kafka
from conformance.kafsck import Kafsck
from conformance.server import AUTHORIZER, Server
from conformance.trials import Json, Trials, need, same

TOOL = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
# One of each protocol, and one that commits in transactions, the last of them aborted.
GROUPS = ("billing-classic", "billing-consumer", "relay")


def trials(kafsck: Kafsck) -> Trials:
    yield "reset-from-file", partial(restores_offsets, kafsck)


def restores_offsets(kafsck: Kafsck, work: Path) -> None:
    node = fixtures.unpack("clean", work / "node")
    for group in GROUPS:
        (work / f"{group}.csv").write_text(kafsck.run(node, "groups", "--group", group, "--format", "csv", "d1", "d2"))
    with Server.combined(work, [node / "d1", node / "d2"], AUTHORIZER) as server:
        server.start()
        committed = offsets(server)
        same(sorted({row["group"] for row in committed}), list(GROUPS), "groups in the recording")
        for group in GROUPS:
            reset(server, group, "--all-topics", "--to-earliest")
        need(
            not any(row in committed for row in offsets(server)),
            "the offsets did not move, so restoring proves nothing",
        )
        for group in GROUPS:
            reset(server, group, "--from-file", work / f"{group}.csv")
        same(offsets(server), committed, "offsets after the reset")


def reset(server: Server, group: str, *how: object) -> None:
    kafka.output_of(TOOL, "--bootstrap-server", server.address, "--group", group, "--reset-offsets", "--execute", *how)


def offsets(server: Server) -> list[Json]:
    return list(json.loads(kafka.output_of("AdminReport", server.address))["group_offsets"])
