"""Offset, time and transaction indexes."""

import struct

from conformance.cases.targets import (
    ORDERS,
    PAYMENTS,
)
from conformance.damage.files import Hit
from conformance.damage.node import (
    Node,
)
from conformance.damage.registry import case


@case("clean")
def index_missing(node: Node) -> Hit:
    """A rolled segment has no .index."""
    segment = node.rolled(ORDERS)
    return segment.sibling(".index").delete() + Hit([segment.path])


@case("clean")
def index_missing_over_body_flip(node: Node) -> Hit:
    """A rolled segment has a flipped bit, and its .index was deleted."""
    segment = node.rolled(ORDERS)
    segment.sibling(".index").delete()
    return segment.flip_body(segment.middle)


@case("clean")
def index_odd_size(node: Node) -> Hit:
    """A rolled segment's .index ends inside an entry."""
    return node.rolled(ORDERS).sibling(".index").cut(-3)


@case("clean")
def index_zero_padded(node: Node) -> Hit:
    """A rolled segment's .index ends in zero entries."""
    return node.rolled(ORDERS).sibling(".index").append(bytes(8 * 1000))


@case("clean")
def index_entry_mid_batch(node: Node) -> Hit:
    """An entry of a rolled segment's .index points inside a batch."""
    index = node.rolled(ORDERS).sibling(".index")
    return index.overwrite(12, struct.pack(">i", struct.unpack_from(">i", index.data, 12)[0] + 20))


@case("clean")
def index_entry_past_end(node: Node) -> Hit:
    """The last entry of a rolled segment's .index points past the end of the .log."""
    index = node.rolled(ORDERS).sibling(".index")
    return index.flip(len(index.data) - 3, 0x10)


@case("clean")
def index_garbage(node: Node) -> Hit:
    """A rolled segment's .index contains random bytes."""
    return node.rolled(ORDERS).sibling(".index").scramble()


@case("clean")
def index_active_entry_past_end(node: Node) -> Hit:
    """After a clean stop, the last entry of the active segment's .index points past the end of the .log."""
    index = node.active(ORDERS).sibling(".index")
    return index.flip(len(index.data) - 3, 0x10)


@case("killed", "benign")
def index_active_garbage_killed(node: Node) -> Hit:
    """After a kill, the active segment's .index, which was never flushed, contains random bytes."""
    return node.active(ORDERS).sibling(".index").scramble()


@case("clean")
def index_orphan(node: Node) -> Hit:
    """An .index has no .log."""
    segment = node.rolled(ORDERS)
    return node.file(ORDERS, f"{segment.base_offset + 7:020}.index").write(segment.sibling(".index").data)


@case("clean")
def timeindex_missing(node: Node) -> Hit:
    """A rolled segment has no .timeindex."""
    segment = node.rolled(ORDERS)
    return segment.sibling(".timeindex").delete() + Hit([segment.path])


@case("clean")
def timeindex_odd_size(node: Node) -> Hit:
    """A rolled segment's .timeindex ends inside its last entry."""
    return node.rolled(ORDERS).sibling(".timeindex").cut(-5)


@case("clean")
def timeindex_zero_padded_oldest(node: Node) -> Hit:
    """The oldest segment's .timeindex ends in zero entries."""
    return node.segments(ORDERS)[0].sibling(".timeindex").append(bytes(12 * 1000))


@case("clean")
def timeindex_garbage(node: Node) -> Hit:
    """A rolled segment's .timeindex contains random bytes."""
    return node.rolled(ORDERS).sibling(".timeindex").scramble()


@case("clean")
def txnindex_missing(node: Node) -> Hit:
    """A rolled segment with aborted transactions has no .txnindex."""
    segment = node.rolled(PAYMENTS)
    return segment.sibling(".txnindex").delete() + Hit([segment.path])


@case("clean")
def txnindex_lacks_entry(node: Node) -> Hit:
    """A rolled segment's .txnindex has lost its last entry."""
    return node.rolled(PAYMENTS).sibling(".txnindex").cut(-34)


@case("clean")
def txnindex_zero_filled(node: Node) -> Hit:
    """A rolled segment's .txnindex contains only zero bytes."""
    return node.rolled(PAYMENTS).sibling(".txnindex").zero_fill()


@case("clean")
def txnindex_garbage(node: Node) -> Hit:
    """A rolled segment's .txnindex contains random bytes."""
    return node.rolled(PAYMENTS).sibling(".txnindex").scramble()
