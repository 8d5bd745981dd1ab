"""What must be true of a node after `recover` or `repair`, judged without kafsck."""

import itertools
import struct
from pathlib import Path

from conformance.damage.batch import ATTRIBUTES, CRC, Batch, crc32c, parse_batches
from conformance.trials import Failure, Json, need, same


def batches(directory: Path) -> list[Batch]:
    """A .log.swap counts as the .log it will become."""
    files = {path.name[:20]: path for suffix in (".log.swap", ".log") for path in directory.glob("[0-9]" * 20 + suffix)}
    try:
        return [batch for _, path in sorted(files.items()) for batch in parse_batches(path.read_bytes())]
    except struct.error:
        raise Failure(f"{directory.name} ends in a broken batch") from None


def keeps_every_intact_batch(base: Path, node: Path, partition: str | None, lost: list[Batch]) -> None:
    """Each original batch not in `lost` is there, byte for byte. Only empty batches and markers are new."""
    for directory in base.glob("*/*/"):
        name, places = directory.name, list(node.glob(f"*/{directory.name}"))
        need(places, f"{name} is gone")
        originals, found = {batch.data for batch in batches(directory)}, batches(places[0])
        excused = {batch.data for batch in lost} if name == partition else set()
        missing = originals - {batch.data for batch in found} - excused
        need(not missing, f"{name} lacks {len(missing)} batches that could be kept")
        need(all(a.last < b.first for a, b in itertools.pairwise(found)), f"{name}: offsets do not ascend")
        for batch in found:
            if batch.data not in originals:
                need(batch.field(CRC, ">I") == crc32c(batch.data[ATTRIBUTES:]), f"{name}: bad CRC at {batch.first}")
                need(batch.count == 0 or batch.is_control, f"{name}: invented records at offset {batch.first}")


def serves_the_same(found: Json, wanted: Json, except_in: str | None = None) -> None:
    """Compares two starts. Internal topics need only be readable, since coordinators write to them as they start."""
    for name, before in wanted["partitions"].items():
        after = found["partitions"].get(name, {"error": "unknown topic"})
        need(not any("error" in key for key in after), f"{name}: {after}")
        if name != except_in and not name.startswith("__"):
            same(after, before, name)
    if not (except_in or "").startswith("__"):
        same(found["groups"], wanted["groups"], "group offsets")
        same(found["transactions"], wanted["transactions"], "transactions")
