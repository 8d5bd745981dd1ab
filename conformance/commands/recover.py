"""After `kafsck recover`, a broker recovers nothing, and serves what it would have after its own recovery."""

from functools import partial
from pathlib import Path

from conformance import fixtures, kafka
from conformance.cases import CASES
from conformance.damage.node import Node
from conformance.kafsck import Kafsck
from conformance.probe import start_broker
from conformance.server import Server
from conformance.survivors import serves_the_same
from conformance.trials import Trials, need, same

# What a crash can leave, as opposed to what a bad disk can.
CRASH_CASES = (
    "killed-torn-header",
    "killed-torn-body",
    "killed-zero-tail",
    "recovery-point-empty-killed",
    "recovery-point-entry-missing",
    "index-active-garbage-killed",
    "producer-snapshots-missing-killed",
)


def trials(kafsck: Kafsck) -> Trials:
    yield "killed", partial(recovers_recording, kafsck, None)
    yield "just-killed", partial(recovers_fresh_kill, kafsck)
    for name in CRASH_CASES:
        yield name, partial(recovers_recording, kafsck, name)


def recovers_recording(kafsck: Kafsck, case_name: str | None, work: Path) -> None:
    node = fixtures.unpack("killed", work / "node")
    if case_name:
        CASES[case_name].apply(Node(node))
    recovers_like_the_broker(kafsck, node, work)


def recovers_fresh_kill(kafsck: Kafsck, work: Path) -> None:
    """A broker forgets the producers of an old recording, so only a new one tests all of the producer state."""
    node = work / "node"
    with Server.combined(work / "writer", [node / "d1", node / "d2"], {}) as server:
        server.format()
        server.start()
        kafka.output_of("DemoWorkload", server.address, "create")
        server.stop()
        server.start()
        kafka.output_of("DemoWorkload", server.address, "more")
    recovers_like_the_broker(kafsck, node, work)


def recovers_like_the_broker(kafsck: Kafsck, node: Path, work: Path) -> None:
    alone = start_broker(node, work / "alone")
    alone.need_all_online()
    need(alone.recovered_partitions, "left alone, the broker logged no recovery, so its log proves nothing")
    need("error" not in alone.seen["producers"], f"no producer state to compare: {alone.seen['producers']}")

    kafsck.run(node, "recover", "--apply", "d1", "d2")
    same(kafsck.alarms(node, "--deep", "d1", "d2"), [], "findings after recovery")
    helped = start_broker(node, work / "helped")
    helped.need_all_online()
    same(helped.recovered_partitions, [], "partitions that the broker still recovered")
    serves_the_same(helped.seen, alone.seen)
    same(helped.seen["producers"], alone.seen["producers"], "producer state")
