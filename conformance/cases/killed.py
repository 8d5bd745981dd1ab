"""Segments after a kill."""

from conformance.cases.targets import (
    ORDERS,
    TRANSACTIONS,
)
from conformance.damage.batch import LEADER_EPOCH, MAGIC, RECORDS
from conformance.damage.files import PAGE_BYTES, File, Hit
from conformance.damage.node import (
    CLEAN_SHUTDOWN_FILE,
    RECOVERY_POINT,
    Node,
)
from conformance.damage.registry import case


def claim_clean_shutdown(node: Node) -> Hit:
    """Only a KRaft broker has an epoch to write."""
    contents = b'{"version":0,"brokerEpoch":177}' if node.has_metadata_log else b""
    return File(node.partition_dir(ORDERS).parent / CLEAN_SHUTDOWN_FILE).write(contents)


@case("killed")
def killed_rolled_body_flip(node: Node) -> Hit:
    """After a kill, one bit is flipped in a segment wholly below the recovery point."""
    segment = node.rolled(ORDERS)
    return segment.flip_body(segment.middle)


@case("killed")
def killed_rolled_body_flip_no_recovery_point(node: Node) -> Hit:
    """After a kill, one bit is flipped in an old segment and the recovery-point file is missing."""
    node.checkpoint(RECOVERY_POINT, ORDERS).delete()
    segment = node.rolled(ORDERS)
    return segment.flip_body(segment.middle)


@case("killed")
def killed_flip_before_recovery_point(node: Node) -> Hit:
    """After a kill, one bit is flipped below the recovery point, in the segment that contains it."""
    segment, flushed, _ = node.around_recovery_point(ORDERS)
    return segment.flip_body(flushed[len(flushed) // 2])


@case("killed")
def killed_flip_after_recovery_point(node: Node) -> Hit:
    """After a kill, one bit is flipped above the recovery point, in the segment that contains it."""
    segment, _, unflushed = node.around_recovery_point(ORDERS)
    return segment.flip_body(unflushed[len(unflushed) // 2])


@case("killed")
def killed_flip_recovery_point_above_end(node: Node) -> Hit:
    """After a kill, one bit is flipped in an unflushed rolled segment,
    and the recovery point lies above the log end."""
    segment, _, unflushed = node.around_recovery_point(ORDERS)
    node.checkpoint(RECOVERY_POINT, ORDERS).set_offset(node.end_offset(ORDERS) + 1000)
    return segment.flip_body(unflushed[len(unflushed) // 2])


@case("killed")
def killed_torn_header(node: Node) -> Hit:
    """After a kill, the active segment ends inside the header of its last batch."""
    segment = node.active(ORDERS)
    return segment.cut(segment.batches[-1].position + 30)


@case("killed")
def killed_torn_body(node: Node) -> Hit:
    """After a kill, the active segment ends inside the records of its last batch."""
    segment = node.active(ORDERS)
    return segment.cut(segment.batches[-1].inside_records)


@case("killed", "benign")
def killed_zero_tail(node: Node) -> Hit:
    """After a kill, the active segment has 4 KiB of zeros after its last batch."""
    return node.active(ORDERS).append(bytes(PAGE_BYTES))


@case("killed")
def killed_offset_up(node: Node) -> Hit:
    """After a kill, a flipped bit raises the base offset of the first batch above the recovery point."""
    segment, _, unflushed = node.around_recovery_point(ORDERS)
    return segment.flip_offset_up(unflushed[0])


@case("killed")
def killed_indexed_offset_up(node: Node) -> Hit:
    """After a kill, a flipped bit raises the base offset of the first indexed batch
    of the segment containing the recovery point."""
    segment = node.around_recovery_point(ORDERS)[0]
    return segment.flip_offset_up(next(batch for batch in segment.batches if batch.position > PAGE_BYTES))


@case("killed")
def killed_offset_down(node: Node) -> Hit:
    """After a kill, a flipped bit lowers the base offset of the first batch above the recovery point."""
    segment, _, unflushed = node.around_recovery_point(ORDERS)
    return segment.flip_offset_down(unflushed[0])


@case("killed")
def killed_length_huge(node: Node) -> Hit:
    """After a kill, a flipped bit adds 1 GiB to the length field of the first batch above the recovery point."""
    segment, _, unflushed = node.around_recovery_point(ORDERS)
    return segment.flip_length_huge(unflushed[0])


@case("killed")
def killed_magic_flip(node: Node) -> Hit:
    """After a kill, a flipped bit turns the magic of the first batch above the recovery point from 2 to 3."""
    segment, _, unflushed = node.around_recovery_point(ORDERS)
    return segment.flip(unflushed[0].position + MAGIC)


@case("killed")
def killed_leader_epoch_flip(node: Node) -> Hit:
    """After a kill, a flipped bit adds 65,536 to the leader epoch of the first batch above the recovery point."""
    segment, _, unflushed = node.around_recovery_point(ORDERS)
    return segment.flip(unflushed[0].position + LEADER_EPOCH + 1)


@case("killed")
def killed_zstd_payload_resealed(node: Node) -> Hit:
    """After a kill, a zstd payload in the active segment is damaged, under a CRC that matches."""
    segment = node.active("codec-zstd-0")
    segment.overwrite(segment.middle.position + RECORDS + 4, b"\xff" * 8)
    return segment.update_crc(segment.middle)


@case("killed")
def killed_transactions_body_flip(node: Node) -> Hit:
    """After a kill, one bit is flipped among the records of a long-flushed __transaction_state batch."""
    segment = node.active(TRANSACTIONS)
    return segment.flip_body(segment.middle)


@case("killed")
def false_clean_marker(node: Node) -> Hit:
    """A log directory has a clean shutdown file although the broker was killed."""
    shutdown_file = claim_clean_shutdown(node)
    return shutdown_file + Hit(
        [
            path
            for suffix in ("index", "timeindex")
            for directory in sorted(shutdown_file.paths[0].parent.glob("*-*/"))
            for path in sorted(directory.glob(f"*.{suffix}"))[-1:]
        ]
    )


@case("killed")
def false_clean_marker_torn_tail(node: Node) -> Hit:
    """A log directory has a clean shutdown file although the broker was killed and left a torn batch."""
    segment = node.active(ORDERS)
    shutdown_file = claim_clean_shutdown(node)
    return segment.cut(segment.batches[-1].inside_records) + shutdown_file
