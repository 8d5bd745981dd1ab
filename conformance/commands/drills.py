"""Three brokers and three controllers are damaged, checked and repaired as one cluster, and started again."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from conformance.damage.files import PAGE_BYTES
from conformance.kafsck import TIMEOUT_S, Kafsck
from conformance.recorded_cluster import (
    BROKERS,
    COMBINED,
    COMPACTED,
    ISOLATED,
    REPLICAS,
    Cluster,
    Layout,
    recorded,
    serves_acknowledged,
)
from conformance.survivors import batches
from conformance.trials import Trials, need, wait_until

BECAME_LEADER = "Completed transition to Leader("
STOOD_FOR_ELECTION = "Completed transition to Prospective"
# An election that can succeed takes about a second.
ELECTION_PATIENCE_S = 10


def trials(kafsck: Kafsck) -> Trials:
    yield "power-cut", partial(repaired_as_one, kafsck, COMBINED, cut_power)
    yield "holes", partial(repaired_as_one, kafsck, COMBINED, punch_holes)
    yield "power-cut-isolated-controllers", partial(repaired_as_one, kafsck, ISOLATED, cut_power)
    yield "digests", partial(repaired_through_digests, kafsck)
    yield "one-voter-formatted", partial(quorum_outlives_one_voter, kafsck)
    yield "dynamic-majority-formatted", partial(no_quorum_forms, kafsck)
    yield "static-majority-formatted", partial(empty_voters_win, kafsck)


def cut_power(cluster: Cluster) -> None:
    """Each partition's last batches reached only one disk, which is not its leader's."""
    for topic, (leader, _, follower) in REPLICAS.items():
        for node in (leader, follower):
            cluster.disk(node).active(f"{topic}-0").cut(-1501 * node)


def punch_holes(cluster: Cluster) -> None:
    """No replica of three topics is complete. One replica of the fourth has a hole where it has been compacted."""
    for node in BROKERS:
        for partition in ("orders-0", "payments-0", "accounts-0"):
            cluster.disk(node).active(partition).punch_hole((2 * node - 2) * PAGE_BYTES + 1024)
        cluster.disk(node).segments("orders-0")[node - 1].punch_hole(PAGE_BYTES)
    cluster.disk(2).segments("balances-0")[0].punch_hole(1024)


def repaired_as_one(kafsck: Kafsck, layout: Layout, damage: Callable[[Cluster], None], work: Path) -> None:
    cluster = recorded(layout).copied_to(work)
    damage(cluster)
    kafsck.run(work, "check", *cluster.configs(), status=(1,))
    kafsck.run(work, "repair", "--apply", *cluster.configs())
    serves_every_record(kafsck, cluster)


def repaired_through_digests(kafsck: Kafsck, work: Path) -> None:
    """No command is given the directories of two nodes. Every node has also lost something that another has."""
    cluster = recorded(COMBINED).copied_to(work)
    cut_power(cluster)
    punch_holes(cluster)
    for snapshot in cluster.metadata_log(3).glob("*.checkpoint"):
        snapshot.write_bytes(bytes(snapshot.stat().st_size))

    def save_digest(node: int) -> None:
        kafsck.run(work, "compare", "--save", f"n{node}.digest", f"n{node}")

    for node in BROKERS:
        save_digest(node)
    kafsck.run(work, "check", "--gate", *(f"n{node}.digest" for node in BROKERS), status=(1,))
    for node in BROKERS:
        given = [f"n{node}", *(f"n{peer}.digest" for peer in BROKERS if peer != node)]
        exports = json.loads(kafsck.run(work, "repair", "--format=json", *given, status=(1,)))["plan"]["exports"]
        need(exports, f"the plan for node {node} asks for no export")
        for export in exports:
            script = f'kafsck() {{ "$KAFSCK" "$@"; }}; {export["command"]}'
            variables = os.environ | {"KAFSCK": str(kafsck.binary)}
            subprocess.run(
                ["sh", "-ec", script], cwd=work, env=variables, check=True, capture_output=True, timeout=TIMEOUT_S
            )
        # The nodes that are still to be repaired keep the status at 1.
        kafsck.run(work, "repair", "--apply", *given, *(export["file"] for export in exports), status=(0, 1))
        save_digest(node)
    kafsck.run(work, "check", "--gate", *(f"n{node}.digest" for node in BROKERS))
    serves_every_record(kafsck, cluster)


def quorum_outlives_one_voter(kafsck: Kafsck, work: Path) -> None:
    """It starts last. Before it knows the voters, it exits if the former leader tells it that it resigns."""
    cluster = recorded(ISOLATED).copied_to(work)
    cluster.format_anew(13)
    serves_every_record(kafsck, cluster, last=(13,))


def no_quorum_forms(kafsck: Kafsck, work: Path) -> None:
    """A dynamic quorum knows a voter by its directory id, so two that were formatted anew have no vote."""
    cluster = recorded(ISOLATED).copied_to(work)
    for voter in (12, 13):
        cluster.format_anew(voter)
    blocks_for_the_quorum(kafsck, cluster)
    with cluster.copied_to(work / "started-anyway").launched(ISOLATED.controllers) as controllers:
        wait_until(lambda: STOOD_FOR_ELECTION in controllers[0].log, "the remaining voter asked for votes")
        time.sleep(ELECTION_PATIENCE_S)
        need(all(BECAME_LEADER not in controller.log for controller in controllers), "a leader was elected")

    kafsck.run(work, "rescue", "--apply", *cluster.configs())
    serves_every_record(kafsck, cluster)


def empty_voters_win(kafsck: Kafsck, work: Path) -> None:
    """In a static quorum, two empty voters elect each other. Their brokers then take every partition out of service."""
    cluster = recorded(COMBINED).copied_to(work)
    for voter in (2, 3):
        cluster.format_anew(voter)
    blocks_for_the_quorum(kafsck, cluster)
    anyway = cluster.copied_to(work / "started-anyway")
    with anyway.launched((2, 3)):
        wait_until(lambda: any(anyway.home(2).glob("*/orders-0.*-stray")), "node 2 renamed orders-0 to -stray", 240)

    kafsck.run(work, "rescue", "--apply", *cluster.configs())
    serves_every_record(kafsck, cluster)


def blocks_for_the_quorum(kafsck: Kafsck, cluster: Cluster) -> None:
    verdict = kafsck.run(cluster.root, "check", "--gate", *cluster.configs(), status=(1,)).splitlines()[0]
    need("quorum" in verdict or "voter" in verdict, f"the verdict does not mention the quorum: {verdict}")


def serves_every_record(kafsck: Kafsck, cluster: Cluster, last: tuple[int, ...] = ()) -> None:
    """The gate is open, any replica may be elected, and a consumer gets all that was acknowledged."""
    kafsck.run(cluster.root, "check", "--deep", "--gate", *cluster.configs())
    for topic in REPLICAS.keys() - COMPACTED:
        for node in BROKERS:
            found, wanted = (
                batches(it.disk(node).partition_dir(f"{topic}-0")) for it in (cluster, recorded(cluster.layout))
            )
            need(found == wanted, f"node {node} has {len(found)} of the {len(wanted)} batches of {topic}")
    with cluster.running(last) as client:
        need(
            any(BECAME_LEADER in cluster.server(node).log for node in cluster.layout.controllers), "no leader is logged"
        )
        serves_acknowledged(cluster, client)
