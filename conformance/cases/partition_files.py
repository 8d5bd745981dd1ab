"""Producer snapshots, leader-epoch-checkpoint and partition.metadata."""

from conformance.cases.targets import (
    OPEN_TRANSACTION,
    ORDERS,
    OTHER_ID,
)
from conformance.damage.files import Hit
from conformance.damage.node import (
    EPOCHS,
    TOPIC_ID_FILE,
    Node,
    write_topic_id,
)
from conformance.damage.registry import case, with_topic_ids

# Producer snapshots


@case("clean")
def producer_snapshot_bad_crc(node: Node) -> Hit:
    """One bit is flipped in the latest producer snapshot of a partition with an open transaction."""
    return node.files(OPEN_TRANSACTION, "*.snapshot")[-1].flip(20)


@case("clean")
def producer_snapshot_beyond_end(node: Node) -> Hit:
    """The latest producer snapshot is named for an offset above the log end."""
    latest = node.files(OPEN_TRANSACTION, "*.snapshot")[-1].path
    return Hit([latest.rename(latest.with_stem(f"{node.end_offset(OPEN_TRANSACTION) + 1000:020}"))], OPEN_TRANSACTION)


@case("clean")
def producer_snapshots_missing(node: Node) -> Hit:
    """After a clean stop, a partition with an open transaction has no producer snapshot."""
    return sum(
        (file.delete() for file in node.files(OPEN_TRANSACTION, "*.snapshot")),
        Hit([node.partition_dir(OPEN_TRANSACTION)]),
    )


@case("killed", "benign")
def producer_snapshots_missing_killed(node: Node) -> Hit:
    """After a kill, a partition with an open transaction has no producer snapshot."""
    return sum(
        (file.delete() for file in node.files(OPEN_TRANSACTION, "*.snapshot")),
        Hit([node.partition_dir(OPEN_TRANSACTION)]),
    )


# leader-epoch-checkpoint and partition.metadata


@case("clean")
def epochs_empty(node: Node) -> Hit:
    """A partition's leader-epoch file has zero length."""
    return node.file(ORDERS, EPOCHS).cut(0)


@case("clean")
def epochs_missing(node: Node) -> Hit:
    """A partition's leader-epoch file is missing."""
    return node.file(ORDERS, EPOCHS).delete() + Hit([node.partition_dir(ORDERS)])


@case("killed")
def epochs_garbage(node: Node) -> Hit:
    """A partition's leader-epoch file contains random bytes."""
    return node.file(ORDERS, EPOCHS).scramble()


@case("clean")
def epochs_not_a_number(node: Node) -> Hit:
    """One offset in a partition's leader-epoch file contains a letter."""
    return node.file(ORDERS, EPOCHS).set_line("0 ", "x")


@case("clean")
def epochs_disagree(node: Node) -> Hit:
    """A partition's leader-epoch file starts its last epoch 100 offsets later than the batches do."""
    file = node.file(ORDERS, EPOCHS)
    epoch, start = file.data.decode().split()[-2:]
    return file.edit_lines(lambda lines: [*lines[:-1], f"{epoch} {int(start) + 100}"])


@case("clean", on=with_topic_ids)
def partition_metadata_missing(node: Node) -> Hit:
    """A partition with records has no partition.metadata."""
    return node.file(ORDERS, TOPIC_ID_FILE).delete() + Hit([node.partition_dir(ORDERS)])


@case("clean")
def partition_metadata_empty(node: Node) -> Hit:
    """A partition.metadata has zero length."""
    return node.file(ORDERS, TOPIC_ID_FILE).write(b"")


@case("clean")
def partition_metadata_zero_filled(node: Node) -> Hit:
    """A partition.metadata contains only zero bytes."""
    return node.file(ORDERS, TOPIC_ID_FILE).write(bytes(43))


@case("clean")
def partition_metadata_other_id(node: Node) -> Hit:
    """A partition.metadata names a topic id that the metadata does not know."""
    return write_topic_id(node.partition_dir(ORDERS), OTHER_ID) + Hit([node.partition_dir(ORDERS)])
