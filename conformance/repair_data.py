"""Damaged nodes of any size, for the growth of `repair`. Each starts from the main recording."""

import struct
from pathlib import Path

from conformance import fixtures
from conformance.damage.batch import crc32c

TIME_MS = 1_798_000_000_000
TRANSACTIONAL, CONTROL = 0x10, 0x20
RECORDS_PER_BATCH = 100
# Above every offset and leader epoch in the recording's internal topics.
FIRST_OFFSET, EPOCH = 1000, 99
Record = tuple[bytes, bytes]


def varint(number: int) -> bytes:
    number, encoded = number << 1, b""
    while number > 0x7F:
        number, encoded = number >> 7, encoded + bytes([number & 0x7F | 0x80])
    return encoded + bytes([number])


def sized(data: bytes) -> bytes:
    return varint(len(data)) + data


def string(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


def batch(records: list[Record], attributes: int = 0, producer_id: int = -1, sequence: int = -1) -> bytes:
    """Without its offset, which the CRC does not cover: one batch can be written at many."""
    producer = (producer_id, -1 if producer_id < 0 else 0, sequence)
    covered = struct.pack(">hiqqqhii", attributes, len(records) - 1, TIME_MS, TIME_MS, *producer, len(records))
    for delta, (key, value) in enumerate(records):
        covered += sized(b"\0\0" + varint(delta) + sized(key) + sized(value) + b"\0")
    return struct.pack(">iibI", len(covered) + 9, EPOCH, 2, crc32c(covered)) + covered


def at(offset: int, encoded: bytes) -> bytes:
    return struct.pack(">q", offset) + encoded


def write_segment(directory: Path, base_offset: int, data: bytes) -> None:
    directory.mkdir(exist_ok=True)
    (directory / f"{base_offset:020}.log").write_bytes(data)


def with_hole(batches: list[bytes]) -> bytes:
    """One record in each batch. The second and third batches are zeroed."""
    placed = [at(offset, encoded) for offset, encoded in enumerate(batches)]
    return placed[0] + bytes(len(placed[1]) + len(placed[2])) + b"".join(placed[3:])


def extend(directory: Path, record: Record, count: int) -> None:
    encoded, offsets = batch([record] * RECORDS_PER_BATCH), range(0, count, RECORDS_PER_BATCH)
    write_segment(directory, FIRST_OFFSET, b"".join(at(FIRST_OFFSET + offset, encoded) for offset in offsets))


def segments(to: Path, count: int) -> Path:
    """One partition of that many segments, each with a wrong index."""
    node, encoded = fixtures.unpack("clean", to), batch([(b"key", b"value")])
    for offset in range(count):
        write_segment(node / "d1" / "long-0", offset, at(offset, encoded))
        (node / "d1" / "long-0" / f"{offset:020}.index").write_bytes(b"no index")
    return node


def partitions(to: Path, count: int) -> Path:
    """That many partitions with a hole, each read by a group of its own."""
    node, damaged = fixtures.unpack("clean", to), with_hole([batch([(b"key", b"value")])] * 5)
    for partition in range(count):
        write_segment(node / "d1" / f"wide-{partition}", 0, damaged)
    commits = (at(FIRST_OFFSET + partition, batch([commit(partition)])) for partition in range(count))
    write_segment(node / "d2" / "__consumer_offsets-0", FIRST_OFFSET, b"".join(commits))
    return node


def commit(partition: int) -> Record:
    key = b"\0\1" + string(f"group-{partition}") + string("wide") + struct.pack(">i", partition)
    return key, struct.pack(">hqi", 3, 0, 0) + string("") + struct.pack(">q", TIME_MS)


def consumer_offsets(to: Path, count: int) -> Path:
    """That many commits, and a partition with a hole for each 10,000 of them."""
    node = partitions(to, max(1, count // 10_000))
    extend(node / "d1" / "__consumer_offsets-1", commit(0), count)
    return node


def transaction_state(to: Path, count: int) -> Path:
    """That many coordinator records, and a partition with a hole in a transaction for each 10,000 of them."""
    node = fixtures.unpack("clean", to)
    for partition in range(max(1, count // 10_000)):
        producer_id = 10_000 + partition
        data = [batch([(b"key", b"value")], TRANSACTIONAL, producer_id, sequence) for sequence in range(5)]
        marker = batch([(b"\0\0\0\1", bytes(6))], TRANSACTIONAL | CONTROL, producer_id)
        write_segment(node / "d1" / f"ledger-{partition}", 0, with_hole([*data, marker]))
    # Producer 77 has completed a commit.
    record = (b"\0\0" + string("teller"), struct.pack(">hqhibiqq", 0, 77, 0, 60_000, 4, 0, TIME_MS, TIME_MS))
    extend(node / "d1" / "__transaction_state-0", record, count)
    return node
