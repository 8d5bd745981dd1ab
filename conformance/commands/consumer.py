"""`dump --committed` gives the records that a real read_committed consumer gets, after damage and after a restart."""

import base64
import json
import zlib
from functools import partial
from pathlib import Path

from conformance import fixtures
from conformance.cases import CASES
from conformance.damage.node import Node
from conformance.kafsck import Kafsck
from conformance.probe import start_broker
from conformance.trials import Json, Trials, need, same

# A broker starts on these, and serves every intact record.
SERVED_AS_THEY_ARE = ("killed-torn-body", "killed-zero-tail", "producer-snapshots-missing-killed")
# On these, a consumer gets stuck or gets deleted records, until they are repaired.
SERVED_AFTER_REPAIR = ("rolled-zero-hole", "rolled-marker-destroyed", "log-start-missing")


def trials(kafsck: Kafsck) -> Trials:
    for name in (*SERVED_AS_THEY_ARE, *SERVED_AFTER_REPAIR):
        yield name, partial(exports_what_is_served, kafsck, name)


def exports_what_is_served(kafsck: Kafsck, case_name: str, work: Path) -> None:
    case = CASES[case_name]
    node = fixtures.unpack(case.base, work / "node")
    case.apply(Node(node))
    damaged = export(kafsck, node)
    if case_name in SERVED_AFTER_REPAIR:
        kafsck.run(node, "repair", "--apply", "--allow-data-loss", "d1", "d2")
    start = start_broker(node, work / "broker")
    start.need_all_online()
    restarted = export(kafsck, start.node)
    served = {name: seen for name, seen in start.seen["partitions"].items() if not name.startswith("__")}
    need(any(seen["committed_records"] for seen in served.values()), "the consumer got nothing")
    for name, seen in served.items():
        # The client appends a record once it has read the partition.
        after = [record for record in restarted.get(name, []) if record["offset"] < seen["committed_end"]]
        same((len(after), digest(after)), (seen["committed_records"], seen["committed_digest"]), f"{name}, restarted")
        same(digest(damaged.get(name, [])), seen["committed_digest"], f"{name}, damaged")


def export(kafsck: Kafsck, node: Path) -> dict[str, list[Json]]:
    by_partition: dict[str, list[Json]] = {}
    for line in kafsck.run(node, "dump", "--committed", "--format", "json", ".", status=(0, 1)).split("\n")[:-1]:
        record = json.loads(line)
        by_partition.setdefault(f"{record['topic']}-{record['partition']}", []).append(record)
    return by_partition


def digest(records: list[Json]) -> int:
    """As Probe.java computes it."""
    lines = (f"{record['offset']} {hash_code(record, 'key')} {hash_code(record, 'value')}" for record in records)
    return zlib.crc32("".join(lines).encode())


def hash_code(record: Json, field: str) -> int:
    """Java's, of a byte array."""
    text, encoded = record[field], record[f"{field}_base64"]
    if text is None and encoded is None:
        return 0
    code = 1
    for byte in memoryview(base64.b64decode(encoded) if text is None else text.encode()).cast("b"):
        code = (31 * code + byte + 2**31) % 2**32 - 2**31
    return code
