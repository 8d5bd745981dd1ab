"""Segments after a clean stop."""

from conformance.cases.targets import (
    NESTED,
    OFFSETS,
    ORDERS,
    PAYMENTS,
    TRANSACTIONS,
)
from conformance.damage.batch import LEADER_EPOCH, LENGTH, MAGIC, RECORDS
from conformance.damage.files import PAGE_BYTES, Hit, without_top_bit
from conformance.damage.node import (
    EPOCHS,
    HIGH_WATERMARK,
    RECOVERY_POINT,
    Node,
)
from conformance.damage.registry import case

# A rolled segment, after a clean stop


@case("clean")
def rolled_body_flip(node: Node) -> Hit:
    """One bit is flipped among the records of a batch in a rolled segment."""
    segment = node.rolled(ORDERS)
    return segment.flip_body(segment.middle)


@case("clean")
def rolled_offset_up(node: Node) -> Hit:
    """A flipped bit raises a batch's base offset in a rolled segment."""
    segment = node.rolled(ORDERS)
    return segment.flip_offset_up(segment.middle)


@case("clean")
def rolled_length_small(node: Node) -> Hit:
    """A flipped bit shortens a batch's length field in a rolled segment."""
    segment = node.rolled(ORDERS)
    return segment.set_field(segment.middle, LENGTH, ">i", without_top_bit(segment.middle.field(LENGTH, ">i")))


@case("clean")
def rolled_length_huge(node: Node) -> Hit:
    """A flipped bit adds 1 GiB to a batch's length field in a rolled segment."""
    segment = node.rolled(ORDERS)
    return segment.flip_length_huge(segment.middle)


@case("clean")
def rolled_magic_flip(node: Node) -> Hit:
    """A flipped bit turns a batch's magic from 2 to 3 in a rolled segment."""
    segment = node.rolled(ORDERS)
    return segment.flip(segment.middle.position + MAGIC)


@case("clean")
def rolled_leader_epoch_flip(node: Node) -> Hit:
    """A flipped bit adds 65,536 to a batch's leader epoch in a rolled segment."""
    segment = node.rolled(ORDERS)
    return segment.flip(segment.middle.position + LEADER_EPOCH + 1)


@case("clean")
def rolled_zero_hole(node: Node) -> Hit:
    """A rolled segment has 4 KiB of zeros with good batches after them."""
    return node.rolled(ORDERS).punch_hole(3 * PAGE_BYTES)


@case("clean")
def rolled_torn_body(node: Node) -> Hit:
    """A rolled segment ends inside the records of its last batch."""
    segment = node.rolled(ORDERS)
    return segment.cut(segment.batches[-1].inside_records)


@case("clean")
def rolled_zero_tail(node: Node) -> Hit:
    """A rolled segment has 4 KiB of zeros after its last batch."""
    return node.rolled(ORDERS).append(bytes(PAGE_BYTES))


@case("clean")
def rolled_gzip_payload_resealed(node: Node) -> Hit:
    """A gzip payload in a rolled segment is damaged, under a CRC that matches."""
    segment = node.segments("codec-gzip-0")[0]
    segment.overwrite(segment.middle.position + RECORDS + 10, b"\xff" * 8)
    return segment.update_crc(segment.middle)


@case("clean")
def rolled_marker_destroyed(node: Node) -> Hit:
    """The record of an abort marker in a rolled segment is zeroed."""
    segment = node.rolled(PAYMENTS)
    marker = next(batch for batch in segment.batches if batch.is_abort_marker)
    return segment.overwrite(marker.position + RECORDS, bytes(len(marker.data) - RECORDS))


# The active segment, after a clean stop


@case("clean")
def active_torn_body(node: Node) -> Hit:
    """After a clean stop, the active segment ends inside the records of its last batch."""
    segment = node.active(ORDERS)
    return segment.cut(segment.batches[-1].inside_records)


@case("clean")
def active_zero_tail(node: Node) -> Hit:
    """After a clean stop, the active segment has 4 KiB of zeros after its last batch."""
    return node.active(ORDERS).append(bytes(PAGE_BYTES))


@case("clean")
def active_body_flip(node: Node) -> Hit:
    """After a clean stop, one bit is flipped among the records of the last batch."""
    segment = node.active(ORDERS)
    return segment.flip_body(segment.batches[-1])


@case("clean")
def active_last_offset_up(node: Node) -> Hit:
    """After a clean stop, a flipped bit raises the base offset of the last batch."""
    segment = node.active(ORDERS)
    return segment.flip_offset_up(segment.batches[-1])


@case("clean")
def active_last_length_huge(node: Node) -> Hit:
    """After a clean stop, a flipped bit adds 1 GiB to the length field of the last batch."""
    segment = node.active(ORDERS)
    return segment.flip_length_huge(segment.batches[-1])


@case("clean")
def active_zero_hole(node: Node) -> Hit:
    """After a clean stop, the active segment has 4 KiB of zeros early on, with good batches after them."""
    return node.active(ORDERS).punch_hole(1024)


@case("clean")
def nested_zero_hole(node: Node) -> Hit:
    """A segment whose record values are valid batches has 4 KiB of zeros that end just before such a value."""
    segment = node.active(NESTED)
    return segment.overwrite(segment.batches[40].position + RECORDS - PAGE_BYTES, bytes(PAGE_BYTES))


@case("clean")
def offsets_body_flip(node: Node) -> Hit:
    """After a clean stop, one bit is flipped among the records of a __consumer_offsets batch."""
    segment = node.active(OFFSETS)
    return segment.flip_body(segment.middle)


@case("clean")
def transactions_body_flip(node: Node) -> Hit:
    """After a clean stop, one bit is flipped among the records of a __transaction_state batch."""
    segment = node.active(TRANSACTIONS)
    return segment.flip_body(segment.middle)


# Whole segments


@case("clean")
def segment_missing_middle(node: Node) -> Hit:
    """A middle segment and its indexes are gone."""
    first, lost, following = node.segments(ORDERS)[:3]
    return lost.delete_with_indexes() + Hit([first.path, following.path])


@case("clean")
def segment_missing_first(node: Node) -> Hit:
    """The oldest .log is gone, while its indexes and its leader epochs remain."""
    segment = node.segments(ORDERS)[0]
    return segment.delete() + Hit([*segment.files(), segment.path.parent, segment.path.with_name(EPOCHS)])


@case("clean")
def segment_missing_active(node: Node) -> Hit:
    """The active segment and its indexes are gone."""
    return (
        node.active(ORDERS).delete_with_indexes()
        + node.checkpoint(RECOVERY_POINT, ORDERS).hit()
        + node.checkpoint(HIGH_WATERMARK, ORDERS).hit()
    )


@case("clean")
def segment_misnamed(node: Node) -> Hit:
    """A rolled segment and its indexes are named 100 offsets above its first batch."""
    segment = node.rolled(ORDERS)
    return Hit(
        [path.rename(path.with_stem(f"{segment.base_offset + 100:020}")) for path in segment.files()], ORDERS, []
    )
