"""The metadata log, its snapshots and quorum-state."""

import json

from conformance.damage.batch import parse_batches
from conformance.damage.files import Hit
from conformance.damage.node import (
    EPOCHS,
    METADATA,
    Node,
)
from conformance.damage.registry import case, kraft


@case("clean", on=kraft)
def quorum_state_missing(node: Node) -> Hit:
    """The quorum-state file is missing."""
    return node.file(METADATA, "quorum-state").delete() + Hit([node.partition_dir(METADATA)])


@case("clean", on=kraft)
def quorum_state_empty(node: Node) -> Hit:
    """The quorum-state file has zero length."""
    return node.file(METADATA, "quorum-state").cut(0)


@case("clean", on=kraft)
def quorum_state_epoch_behind(node: Node) -> Hit:
    """The quorum-state file contains a lower epoch than the metadata log."""
    file = node.file(METADATA, "quorum-state")
    return file.write(json.dumps(json.loads(file.data) | {"leaderEpoch": 1}, separators=(",", ":")).encode())


@case("killed", on=kraft)
def metadata_torn_tail(node: Node) -> Hit:
    """The metadata log ends inside its last batch."""
    segment = node.active(METADATA)
    return segment.cut(segment.batches[-1].inside_records)


@case("clean", on=kraft)
def metadata_flip_before_snapshot(node: Node) -> Hit:
    """After a clean stop, one bit is flipped in a metadata batch that the latest snapshot covers."""
    segment, snapshot_end = node.active(METADATA), int(node.metadata_snapshot().path.name[:20])
    covered = [batch for batch in segment.batches if batch.last < snapshot_end]
    return segment.flip_body(covered[len(covered) // 2])


@case("clean", on=kraft)
def metadata_flip_after_snapshot(node: Node) -> Hit:
    """After a clean stop, one bit is flipped in the second metadata batch after the latest snapshot."""
    segment, snapshot_end = node.active(METADATA), int(node.metadata_snapshot().path.name[:20])
    return segment.flip_body([batch for batch in segment.batches if batch.first >= snapshot_end][1])


@case("clean", on=kraft)
def metadata_snapshot_bad_crc(node: Node) -> Hit:
    """One bit is flipped among the records of the latest metadata snapshot."""
    snapshot = node.metadata_snapshot()
    return snapshot.flip(parse_batches(snapshot.data)[-2].inside_records)


@case("clean", on=kraft)
def metadata_snapshot_no_footer(node: Node) -> Hit:
    """The latest metadata snapshot has lost its footer batch."""
    snapshot = node.metadata_snapshot()
    return snapshot.cut(parse_batches(snapshot.data)[-1].position)


@case("clean", on=kraft)
def metadata_snapshot_cut(node: Node) -> Hit:
    """The latest metadata snapshot ends inside its last batch of records."""
    snapshot = node.metadata_snapshot()
    return snapshot.cut(parse_batches(snapshot.data)[-2].inside_records)


@case("clean", "benign", on=kraft)
def metadata_snapshot_missing(node: Node) -> Hit:
    """The latest metadata snapshot is gone, while the metadata log is complete from offset 0."""
    return node.metadata_snapshot().delete()


@case("killed", "benign", on=kraft)
def metadata_snapshot_part_leftover(node: Node) -> Hit:
    """A half-written .checkpoint.part lies beside the metadata log."""
    return node.file(METADATA, f"{node.end_offset(METADATA):020}-{4:010}123456789.checkpoint.part").write(
        node.metadata_snapshot().data[:500]
    )


@case("clean", on=kraft)
def metadata_epochs_garbage(node: Node) -> Hit:
    """The metadata log's leader-epoch file contains random bytes."""
    return node.file(METADATA, EPOCHS).scramble()
