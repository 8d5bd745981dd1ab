"""Magic 2 batches, read without kafsck so that they can judge it."""

import struct
from dataclasses import dataclass

# Where each field starts within a batch. The CRC covers everything from ATTRIBUTES on.
BASE_OFFSET, LENGTH, LEADER_EPOCH, MAGIC, CRC = 0, 8, 12, 16, 17
ATTRIBUTES, LAST_OFFSET_DELTA, RECORD_COUNT, RECORDS = 21, 23, 57, 61
CONTROL_FLAG = 0x20


@dataclass(frozen=True)
class Batch:
    position: int
    data: bytes

    def field(self, at: int, layout: str) -> int:
        return int(struct.unpack_from(layout, self.data, at)[0])

    @property
    def first(self) -> int:
        return self.field(BASE_OFFSET, ">q")

    @property
    def last(self) -> int:
        return self.first + self.field(LAST_OFFSET_DELTA, ">i")

    @property
    def count(self) -> int:
        return self.field(RECORD_COUNT, ">i")

    @property
    def end(self) -> int:
        return self.position + len(self.data)

    @property
    def inside_records(self) -> int:
        """The file position halfway through the records."""
        return (self.position + RECORDS + self.end) // 2

    @property
    def is_control(self) -> bool:
        return bool(self.field(ATTRIBUTES, ">h") & CONTROL_FLAG)

    @property
    def is_abort_marker(self) -> bool:
        return self.is_control and self.field(RECORDS + 7, ">h") == 0


def parse_batches(data: bytes) -> list[Batch]:
    """The batches of an undamaged file."""
    batches, position = [], 0
    while position < len(data):
        size = LEADER_EPOCH + struct.unpack_from(">I", data, position + LENGTH)[0]
        batches.append(Batch(position, data[position : position + size]))
        position += size
    return batches


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF
