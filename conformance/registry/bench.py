"""Avro to JSON on one thread: all of `kafsck dump`, against fastavro on values that are already in memory."""

import io
import json
import struct
import time
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import fastavro

from conformance.commands.bench import best
from conformance.damage.batch import crc32c
from conformance.kafsck import Kafsck
from conformance.registry.workload import CITIES, START, logical, record, text
from conformance.trials import Json, same

BATCH_RECORDS, DIFFERENT_BATCHES, BATCHES, ROUNDS = 100, 10, 3000, 3
PLAIN = record(
    "Order",
    number="long",
    customer="string",
    note=["null", "string"],
    status={"type": "enum", "name": "Status", "symbols": ["NEW", "PAID", "SENT"]},
    is_gift="boolean",
    weight="double",
    address=record("Address", street="string", city="string", zip=["null", "int"]),
    lines={"type": "array", "items": record("Line", item="string", count="int", cents="long")},
)
LOGICAL_FIELDS = [
    {"name": "placed", "type": logical("timestamp-millis", "long")},
    {"name": "total", "type": logical("decimal", "bytes", precision=12, scale=2)},
]
SHAPES = {"plain": PLAIN, "logical": PLAIN | {"fields": PLAIN["fields"] + LOGICAL_FIELDS}}


def order(number: int) -> Json:
    return {
        "number": number * 7919,
        "customer": f"customer-{number * 31}",
        "note": None if number % 3 else "leave it at the door",
        "status": ("NEW", "PAID", "SENT")[number % 3],
        "is_gift": number % 5 == 0,
        "weight": number / 8,
        "address": {"street": f"{number} Long Street", "city": CITIES[number % 4], "zip": number},
        "lines": [{"item": f"item-{number + n}", "count": n + 1, "cents": number * 13} for n in range(1 + number % 4)],
        "placed": START + timedelta(milliseconds=number * 977),
        "total": Decimal(number * 37).scaleb(-2),
    }


def encoded(schema: object, value: object) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def batch_without_offset(values: list[bytes]) -> bytes:
    """Kafka's varints and its lengths of bytes are Avro's."""
    bodies = [b"\0\0" + encoded("int", n) + b"\x01" + encoded("bytes", value) + b"\0" for n, value in enumerate(values)]
    covered = struct.pack(">hiqqqhii", 0, len(values) - 1, 0, 0, -1, -1, -1, len(values))
    covered += b"".join(encoded("bytes", body) for body in bodies)
    return struct.pack(">iibI", 9 + len(covered), 0, 2, crc32c(covered)) + covered


def fastest(job: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return min(once() for _ in range(ROUNDS))


def measure(kafsck: Kafsck, work: Path, name: str, schema: Json) -> None:
    parsed = fastavro.parse_schema(schema)
    values = [encoded(parsed, order(number)) for number in range(BATCH_RECORDS * DIFFERENT_BATCHES)]
    framed = [b"\0\0\0\0\x01" + value for value in values]
    batches = [batch_without_offset(framed[n : n + BATCH_RECORDS]) for n in range(0, len(framed), BATCH_RECORDS)]
    partition = work / name / "orders-0"
    partition.mkdir(parents=True)
    (work / name / "1.avsc").write_text(text(schema))
    with (partition / f"{0:020}.log").open("wb") as segment:
        segment.writelines(struct.pack(">q", n * BATCH_RECORDS) + batches[n % len(batches)] for n in range(BATCHES))

    arguments = [
        "dump",
        "--records",
        "--format",
        "json",
        "--threads",
        1,
        "--schemas",
        work / name / "1.avsc",
        partition,
    ]
    first = json.loads(kafsck.run(work, *arguments, "--limit", 1))["decoded"]["value"]
    same(first["lines"], order(0)["lines"], "the first value's lines")
    [cost] = best([kafsck.binary, *arguments], rounds=ROUNDS)

    def with_fastavro(then: Callable[[object], object]) -> None:
        for _ in range(BATCHES // DIFFERENT_BATCHES):
            for value in values:
                then(fastavro.schemaless_reader(io.BytesIO(value), parsed, None))

    to_json = json.JSONEncoder(default=str, ensure_ascii=False, separators=(",", ":")).encode
    reading, converting = fastest(lambda: with_fastavro(id)), fastest(lambda: with_fastavro(to_json))
    print(
        f"avro/{name}: {BATCHES * BATCH_RECORDS / cost.seconds:,.0f} values a second,"
        f" {converting / cost.seconds:.1f}x as fast as fastavro with json,"
        f" {reading / cost.seconds:.1f}x as fast as fastavro's reader alone",
        flush=True,
    )


def run(kafsck: Kafsck, work: Path) -> None:
    for name, schema in SHAPES.items():
        measure(kafsck, work, name, schema)
