"""Ways to damage one file."""

from __future__ import annotations

import random
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from conformance.damage.batch import ATTRIBUTES, BASE_OFFSET, CRC, LENGTH, Batch, crc32c, parse_batches

PAGE_BYTES = 4096


@dataclass(frozen=True)
class Hit:
    """What a case touched. `destroyed` is None unless batches were put at risk."""

    paths: list[Path]
    partition: str | None = None
    destroyed: list[Batch] | None = None

    def __add__(self, other: Hit) -> Hit:
        destroyed = other.destroyed if self.destroyed is None else self.destroyed
        return Hit(self.paths + other.paths, self.partition or other.partition, destroyed)


class File:
    """One file. Every change is written at once and returns a Hit."""

    def __init__(self, path: Path, partition: str | None = None) -> None:
        self.path, self.partition = path, partition

    @property
    def data(self) -> bytes:
        return self.path.read_bytes()

    def hit(self) -> Hit:
        return Hit([self.path], self.partition)

    def write(self, data: bytes) -> Hit:
        if self.path.exists():
            self.path.chmod(self.path.stat().st_mode | 0o200)  # metadata snapshots are read-only
        self.path.write_bytes(data)
        return self.hit()

    def delete(self) -> Hit:
        self.path.unlink()
        return self.hit()

    def cut(self, size: int) -> Hit:
        """Keeps `size` bytes; if negative, drops that many."""
        return self.write(self.data[:size])

    def append(self, data: bytes) -> Hit:
        return self.write(self.data + data)

    def overwrite(self, position: int, data: bytes) -> Hit:
        return self.write(self.data[:position] + data + self.data[position + len(data) :])

    def flip(self, position: int, mask: int = 0x01) -> Hit:
        return self.overwrite(position, bytes([self.data[position] ^ mask]))

    def zero_fill(self) -> Hit:
        return self.write(bytes(len(self.data)))

    def scramble(self) -> Hit:
        return self.write(noise(len(self.data)))

    def edit_lines(self, edit: Callable[[list[str]], list[str]]) -> Hit:
        return self.write("".join(f"{line}\n" for line in edit(self.data.decode().splitlines())).encode())

    def set_line(self, prefix: str, value: object) -> Hit:
        """Replaces what follows `prefix` on the line that starts with it."""
        return self.edit_lines(
            lambda lines: [f"{prefix}{value}" if line.startswith(prefix) else line for line in lines]
        )

    def get_line(self, prefix: str) -> str:
        return next(line.removeprefix(prefix) for line in self.data.decode().splitlines() if line.startswith(prefix))


class Checkpoint(File):
    """A version line, a count line and entries. `partition` selects the entry to read or set."""

    @property
    def key(self) -> str:
        assert self.partition
        return " ".join(self.partition.rsplit("-", 1)) + " "

    @property
    def offset(self) -> int:
        return int(self.get_line(self.key))

    def edit_entries(self, edit: Callable[[list[str]], list[str]]) -> Hit:
        entries = edit(self.data.decode().splitlines()[2:])
        return self.edit_lines(lambda _: ["0", str(len(entries)), *entries])

    def set_offset(self, offset: object) -> Hit:
        return self.edit_entries(
            lambda entries: [entry for entry in entries if not entry.startswith(self.key)] + [f"{self.key}{offset}"]
        )

    def drop_entry(self) -> Hit:
        return self.edit_entries(lambda entries: [entry for entry in entries if not entry.startswith(self.key)])


class Segment(File):
    """A file of batches. It remembers them as first seen, so a Hit can say which are gone."""

    def __init__(self, path: Path, partition: str) -> None:
        super().__init__(path, partition)
        self.batches = parse_batches(self.data)

    @property
    def base_offset(self) -> int:
        return int(self.path.name[:20])

    @property
    def middle(self) -> Batch:
        return self.batches[len(self.batches) // 2]

    def hit(self) -> Hit:
        data = self.data if self.path.exists() else b""
        return Hit([self.path], self.partition, [batch for batch in self.batches if batch.data[CRC:] not in data])

    def sibling(self, suffix: str) -> File:
        return File(self.path.with_suffix(suffix), self.partition)

    def files(self) -> list[Path]:
        """The segment and its indexes."""
        return [
            path
            for suffix in (".log", ".index", ".timeindex", ".txnindex")
            if (path := self.path.with_suffix(suffix)).exists()
        ]

    def delete_with_indexes(self) -> Hit:
        for path in self.files():
            path.unlink()
        return self.hit() + Hit([self.path.parent])

    def set_field(self, batch: Batch, at: int, layout: str, value: int) -> Hit:
        return self.overwrite(batch.position + at, struct.pack(layout, value))

    def flip_body(self, batch: Batch) -> Hit:
        return self.flip(batch.inside_records)

    def flip_offset_up(self, batch: Batch) -> Hit:
        return self.set_field(batch, BASE_OFFSET, ">q", batch.first | 1 << 20)

    def flip_offset_down(self, batch: Batch) -> Hit:
        return self.set_field(batch, BASE_OFFSET, ">q", without_top_bit(batch.first))

    def flip_length_huge(self, batch: Batch) -> Hit:
        return self.flip(batch.position + LENGTH, 0x40)

    def punch_hole(self, position: int) -> Hit:
        """Zeroes one page, from `position` rounded down to a sector."""
        return self.overwrite(position - position % 512, bytes(PAGE_BYTES))

    def update_crc(self, batch: Batch) -> Hit:
        """Makes the CRC match the batch as it now is."""
        return self.set_field(batch, CRC, ">I", crc32c(self.data[batch.position + ATTRIBUTES : batch.end]))


def noise(size: int) -> bytes:
    """Random-looking bytes, the same on every run."""
    return random.Random(7).randbytes(size)


def without_top_bit(number: int) -> int:
    return number ^ 1 << number.bit_length() - 1
