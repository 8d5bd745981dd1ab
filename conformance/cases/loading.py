"""Damage that the loader meets outside recovery's CRC check: in replays, lookups, swaps and names."""

from conformance.cases.targets import COMPACTED, OPEN_TRANSACTION, ORDERS, PAYMENTS, TRIMMED, UNIQUE
from conformance.damage.batch import ATTRIBUTES, LEADER_EPOCH, RECORDS, Batch
from conformance.damage.files import PAGE_BYTES, File, Hit, Segment
from conformance.damage.node import METADATA, RECOVERY_POINT, Node
from conformance.damage.registry import case, kraft


def zero_header(segment: Segment, batch: Batch) -> Hit:
    return segment.overwrite(batch.position, bytes(RECORDS))


def roll(node: Node, partition: str) -> Segment:
    """Closes the active segment, and gives it."""
    segment, end = node.active(partition), node.end_offset(partition)
    for suffix in ("log", "index", "timeindex"):
        node.file(partition, f"{end:020}.{suffix}").write(b"")
    return segment


def misplace_last_entry(segment: Segment) -> Hit:
    index = segment.sibling(".index")
    return index.overwrite(len(index.data) - 4, (int.from_bytes(index.data[-4:]) - 8).to_bytes(4))


def forget_producers(node: Node, partition: str) -> None:
    for snapshot in node.files(partition, "*.snapshot"):
        snapshot.delete()


def metadata_after_snapshot(node: Node) -> tuple[Segment, list[Batch]]:
    segment, snapshot_end = node.active(METADATA), int(node.metadata_snapshot().path.name[:20])
    return segment, [batch for batch in segment.batches if batch.first >= snapshot_end]


@case("killed")
def swap_zero_tail(node: Node) -> Hit:
    """A .log.swap that ends in zeros lies beside the complete segment that it would replace."""
    segment = node.segments(COMPACTED)[0]
    return segment.sibling(".log.swap").write(segment.data[: segment.middle.position] + bytes(PAGE_BYTES))


@case("killed")
def killed_abort_marker_offset_up(node: Node) -> Hit:
    """After a kill, a flipped bit raises the base offset of an abort marker, and another follows before any
    index entry."""
    segment = node.active(PAYMENTS)
    return segment.flip_offset_up(next(batch for batch in segment.batches if batch.is_abort_marker))


@case("killed")
def killed_replayed_marker_flip(node: Node) -> Hit:
    """After a kill, the producer snapshots are missing, and the key length of a long-flushed marker has a
    flipped bit."""
    forget_producers(node, PAYMENTS)
    segment = node.rolled(PAYMENTS)
    return segment.flip(next(batch for batch in segment.batches if batch.is_control).position + RECORDS + 4, 0x40)


@case("killed")
def killed_replayed_control_flag(node: Node) -> Hit:
    """After a kill, the producer snapshots are missing, and a flipped bit makes a long-flushed batch a
    control batch."""
    forget_producers(node, PAYMENTS)
    segment = node.rolled(PAYMENTS)
    return segment.flip(
        next(batch for batch in segment.batches if not batch.is_control).position + ATTRIBUTES + 1, 0x20
    )


@case("killed")
def killed_replayed_zero_header(node: Node) -> Hit:
    """After a kill, the producer snapshots are missing, and a long-flushed batch has a header of zeros."""
    forget_producers(node, ORDERS)
    segment = node.rolled(ORDERS)
    return zero_header(segment, segment.middle)


@case("clean")
def active_first_header_zeroed(node: Node) -> Hit:
    """After a clean stop, the first batch of an active segment with index entries has a header of zeros."""
    segment = node.active(ORDERS)
    return zero_header(segment, segment.batches[0])


@case("clean")
def index_active_entry_mid_batch(node: Node) -> Hit:
    """After a clean stop, the last entry of the active .index points into a batch's header."""
    segments = map(node.active, (TRIMMED, ORDERS))
    return misplace_last_entry(next(segment for segment in segments if segment.sibling(".index").data))


@case("clean")
def open_transaction_index_entry_mid_batch(node: Node) -> Hit:
    """After a clean stop, the .index entry that leads to an unfinished transaction points into a batch,
    and the log has rolled since."""
    return misplace_last_entry(roll(node, OPEN_TRANSACTION))


@case("clean")
def open_transaction_header_zeroed(node: Node) -> Hit:
    """After a clean stop, the batch that opens an unfinished transaction has a header of zeros, and the log
    has rolled since."""
    segment = roll(node, OPEN_TRANSACTION)
    last_marker = max(number for number, batch in enumerate(segment.batches) if batch.is_control)
    return zero_header(segment, segment.batches[last_marker + 1])


@case("clean")
def recovery_point_count_huge(node: Node) -> Hit:
    """The recovery-point file declares two billion entries."""
    return node.checkpoint(RECOVERY_POINT, ORDERS).edit_lines(lambda lines: [lines[0], "2000000000", *lines[2:]])


@case("clean", on=kraft)
def metadata_snapshot_misnamed(node: Node) -> Hit:
    """A copy of a metadata snapshot is kept beside it as backup.checkpoint."""
    return node.file(METADATA, "backup.checkpoint").write(node.metadata_snapshot().data)


@case("clean", on=kraft)
def metadata_offset_up(node: Node) -> Hit:
    """After a clean stop, a flipped bit raises the base offset of the third metadata batch from the end."""
    segment, batches = metadata_after_snapshot(node)
    return segment.flip_offset_up(batches[-3])


@case("clean", on=kraft)
def metadata_leader_epoch_flip(node: Node) -> Hit:
    """After a clean stop, a flipped bit adds 65,536 to the leader epoch of a metadata batch after the latest
    snapshot."""
    segment, batches = metadata_after_snapshot(node)
    return segment.flip(batches[1].position + LEADER_EPOCH + 1)


@case("clean")
def stray_folder_zero_tail(node: Node) -> Hit:
    """After a clean stop, the last segment of a -stray directory has 4 KiB of zeros after its last batch."""
    stray = node.d2 / f"{TRIMMED}.{UNIQUE}-stray"
    node.copy_partition(TRIMMED, stray)
    return File(max(stray.glob("*.log"))).append(bytes(PAGE_BYTES))


@case("killed")
def killed_batches_repeated(node: Node) -> Hit:
    """After a kill, the last twelve batches of a transactional log are there twice."""
    segment = node.active(PAYMENTS)
    return segment.append(segment.data[segment.batches[-12].position :])


@case("clean", on=kraft)
def metadata_log_emptied(node: Node) -> Hit:
    """After a clean stop, the metadata log's only segment has zero length."""
    return node.active(METADATA).cut(0)
