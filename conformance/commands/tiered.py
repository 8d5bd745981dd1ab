"""A consumer stops at a remote segment that `check` calls missing, and misses none that it calls orphaned."""

from functools import partial
from pathlib import Path

from conformance import fixtures, tiered
from conformance.client import Client
from conformance.kafsck import Kafsck
from conformance.trials import Failure, Trials, need, same


def trials(kafsck: Kafsck) -> Trials:
    yield "missing-and-orphaned", partial(missing_and_orphaned, kafsck)


def missing_and_orphaned(kafsck: Kafsck, work: Path) -> None:
    node = fixtures.extract(fixtures.DIRECTORY / tiered.ARCHIVE, "clean", work / "node")
    sorted(node.glob("earlier/events-*/0/*.log"))[2].unlink()
    report = kafsck.check(node, "d1", "earlier")
    missing, *orphaned = report["findings"]
    same(missing["code"], "remote-segment-missing", "the first finding")
    same({finding["code"] for finding in orphaned}, {"remote-segment-orphaned"}, "the other findings")
    for finding in orphaned:
        for path in (finding["path"], *finding["related"]):
            (node / path).unlink()
    [row] = (row for row in report["partitions"] if row["path"] == "d1/trimmed-0")

    with tiered.server(work, node / "d1", node / "earlier") as broker:
        broker.start()
        with Client([broker.address]) as client:
            served = list(client.read("trimmed"))
            same(served, list(range(row["log_start_offset"], row["log_end_offset"])), "offsets without the orphans")
            try:
                client.read("events")
            except Failure as failure:
                need(str(failure).endswith(f"stuck at offset {missing['offsets'][0]}"), str(failure))
            else:
                raise Failure("a consumer read past the missing segment")
