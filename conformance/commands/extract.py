"""A real broker serves a slice at its old offsets, and starts on a scrubbed copy as it does on the source."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from conformance import fixtures
from conformance.cases import CASES
from conformance.commands.consumer import digest, export
from conformance.damage.node import Node
from conformance.kafsck import Kafsck
from conformance.probe import start_broker
from conformance.target import MAIN, Target
from conformance.trials import Json, Trials, need, same


@dataclass(frozen=True)
class Slice:
    archive: str
    state: str
    first: int
    last: int
    target: Target = MAIN


SLICES = {
    "4.4.0": Slice("kafka-4.4.0", "killed", 7, 130),
    "3.9.2": Slice("kafka-3.9.2", "killed", 333, 561, Target.named("3.9.2")),
    "legacy": Slice("kafka-2.8.2-upgraded", "clean", 7, 430),
    "tiered": Slice("kafka-4.4.0-tiered", "clean", 7, 100_000),
}
# A tail that the broker cuts, intact records that it discards, and damage that it does not notice.
SCRUBBED = ("killed-torn-body", "killed-flip-after-recovery-point", "rolled-zero-hole")
KEPT = ("start", "end", "records", "committed_end", "committed_records", "error")


def trials(kafsck: Kafsck) -> Trials:
    for name, wanted in SLICES.items():
        yield f"slice-{name}", partial(serves_slice, kafsck, wanted)
    for name in SCRUBBED:
        yield f"scrub-{name}", partial(starts_as_on_source, kafsck, name)


def serves_slice(kafsck: Kafsck, wanted: Slice, work: Path) -> None:
    node = fixtures.extract(fixtures.DIRECTORY / f"{wanted.archive}.tar.zst", wanted.state, work / "node")
    out = work / "out"
    kafsck.run(node, "extract", "--out", out, "--offset", f"{wanted.first}..{wanted.last}", ".")
    start = start_broker(out, work / "broker", {"log.cleaner.enable": "true"}, wanted.target)
    start.need_all_online()
    same(start.recovered_partitions, [], "the partitions that the broker recovered")
    source = export(kafsck, node)
    served = {name: seen for name, seen in start.seen["partitions"].items() if not name.startswith("__")}
    need(any(seen.get("committed_records") for seen in served.values()), "the consumer got nothing")
    for name, seen in served.items():
        records = [record for record in source.get(name, []) if wanted.first <= record["offset"] <= wanted.last]
        found = (seen.get("error"), seen.get("committed_records"), seen.get("committed_digest"))
        same(found, (None, len(records), digest(records)), name)


def starts_as_on_source(kafsck: Kafsck, case_name: str, work: Path) -> None:
    case = CASES[case_name]
    node = fixtures.unpack(case.base, work / "node")
    case.apply(Node(node))
    out = work / "out"
    kafsck.run(node, "extract", "--out", out, "--scrub", ".")
    before, after = (start_broker(source, work / f"broker-{source.name}") for source in (node, out))
    after.need_all_online()
    same(offsets(after.seen), offsets(before.seen), "what a consumer gets")
    same(after.seen["groups"], before.seen["groups"], "the groups' offsets")


def offsets(seen: Json) -> Json:
    """An error's text may quote a CRC."""
    partitions = {name: one for name, one in seen["partitions"].items() if not name.startswith("__")}
    return {name: [key in one if key == "error" else one.get(key) for key in KEPT] for name, one in partitions.items()}
