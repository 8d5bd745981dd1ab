"""Cases that test only the forecast: rules that differ by release, and changes that an operator makes."""

import shutil
import struct

from conformance.cases.loading import metadata_after_snapshot
from conformance.cases.targets import (
    COMPACTED,
    NESTED,
    OPEN_TRANSACTION,
    ORDERS,
    OTHER_ID,
    TRANSACTIONS,
    TRIMMED,
    UNIQUE,
)
from conformance.damage.batch import LEADER_EPOCH, Batch, crc32c
from conformance.damage.files import File, Hit, Segment
from conformance.damage.node import (
    EPOCHS,
    LOG_START,
    METADATA,
    RECOVERY_POINT,
    TOPIC_ID_FILE,
    Node,
    write_topic_id,
)
from conformance.damage.registry import kraft, start_case, with_topic_ids, zookeeper

FIRST_SNAPSHOT = f"{0:020}-{0:010}.checkpoint"


def add_unknown_partition(node: Node) -> Hit:
    node.copy_partition(NESTED, node.d2 / "visitor-0")
    return Hit([node.d2 / "visitor-0"]) + write_topic_id(node.d2 / "visitor-0", OTHER_ID)


def add_stale_copy(node: Node, partition: str) -> Hit:
    copy = node.other_dir(partition) / partition
    return node.copy_partition(partition, copy) + write_topic_id(copy, OTHER_ID)


def replace_batch(segment: Segment, batch: Batch, data: bytes) -> Hit:
    return segment.write(segment.data[: batch.position] + data + segment.data[batch.end :])


def empty_batch(offset: int, of_same_epoch: Batch) -> bytes:
    body = struct.pack(">hiqqqhii", 0, 0, -1, -1, -1, -1, -1, 0)
    return struct.pack(">qiibI", offset, len(body) + 9, of_same_epoch.field(LEADER_EPOCH, ">i"), 2, crc32c(body)) + body


# Partition directories and the metadata


@start_case("clean")
def partition_unknown_without_id(node: Node) -> Hit:
    """A partition directory of a topic that the cluster does not know has no partition.metadata."""
    return add_unknown_partition(node) + node.file("visitor-0", TOPIC_ID_FILE).delete()


@start_case("clean", on=with_topic_ids)
def partition_unknown_beside_one_without_id(node: Node) -> Hit:
    """One partition directory belongs to an unknown topic, and a known one has no partition.metadata."""
    return add_unknown_partition(node) + node.file(ORDERS, TOPIC_ID_FILE).delete()


@start_case("clean", on=kraft)
def partition_unknown_with_and_without_id(node: Node) -> Hit:
    """Two partition directories belong to unknown topics, and one of them has no partition.metadata."""
    other = node.copy_partition(NESTED, node.d2 / "guest-0") + node.file("guest-0", TOPIC_ID_FILE).delete()
    return add_unknown_partition(node) + other


@start_case("clean")
def partition_stale_copy_in_d1(node: Node) -> Hit:
    """A partition in d2 also has a directory in d1, with a topic id that the cluster does not know."""
    return add_stale_copy(node, ORDERS)


@start_case("clean")
def partition_stale_copy_in_d2(node: Node) -> Hit:
    """A partition in d1 also has a directory in d2, with a topic id that the cluster does not know."""
    return add_stale_copy(node, OPEN_TRANSACTION)


@start_case("clean")
def partition_moved(node: Node) -> Hit:
    """A partition directory with a raised log start offset was moved to the other log directory."""
    return Hit([node.partition_dir(TRIMMED).rename(node.other_dir(TRIMMED) / TRIMMED)], TRIMMED)


@start_case("clean")
def future_in_assigned_dir(node: Node) -> Hit:
    """A partition's recorded log directory has only a -future directory with the first segment. The complete log
    is in the other one."""
    future = node.start_move(ORDERS, node.d2 / f"{ORDERS}.{UNIQUE}-future")
    return future + Hit([node.partition_dir(ORDERS).rename(node.d1 / ORDERS)])


# Files that the loader reads


@start_case("killed")
def swap_body_flip(node: Node) -> Hit:
    """A .log.swap with a flipped bit lies beside the complete segment that it would replace."""
    segment = node.segments(COMPACTED)[0]
    swap = segment.sibling(".log.swap")
    return swap.write(segment.data) + swap.flip(segment.middle.inside_records)


@start_case("killed")
def swap_of_two_segments_body_flip(node: Node) -> Hit:
    """A .log.swap contains the two oldest segments, which are still there, and has a flipped bit in the first."""
    first, second = node.segments(ORDERS)[:2]
    swap = first.sibling(".log.swap")
    return swap.write(first.data + second.data) + swap.flip(first.middle.inside_records)


@start_case("killed")
def swap_of_two_segments_torn(node: Node) -> Hit:
    """A .log.swap contains the two oldest segments, which are still there, and ends inside a batch of the second."""
    first, second = node.segments(ORDERS)[:2]
    return first.sibling(".log.swap").write(first.data + second.data[: second.middle.inside_records])


@start_case("killed")
def swap_only_copy_body_flip(node: Node) -> Hit:
    """A segment exists only under .swap names, and has a flipped bit."""
    segment = node.rolled(ORDERS)
    segment.flip_body(segment.middle)
    return Hit([path.rename(f"{path}.swap") for path in segment.files()], ORDERS)


@start_case("clean")
def log_start_not_a_number(node: Node) -> Hit:
    """One offset in the log-start file contains a letter."""
    return node.checkpoint(LOG_START, TRIMMED).set_offset("5x5")


@start_case("clean")
def epochs_garbage_d1(node: Node) -> Hit:
    """The leader-epoch file of a partition in the first log directory contains random bytes."""
    return node.file(OPEN_TRANSACTION, EPOCHS).scramble()


@start_case("clean")
def recovery_point_zero_filled_everywhere(node: Node) -> Hit:
    """The recovery-point files of both log directories contain only zero bytes."""
    return File(node.d1 / RECOVERY_POINT).zero_fill() + File(node.d2 / RECOVERY_POINT).zero_fill()


@start_case("clean")
def recovery_point_zero_filled_beside_open_transaction(node: Node) -> Hit:
    """The second log directory has a partition with an open transaction, and only zeros in its recovery-point file."""
    node.partition_dir(OPEN_TRANSACTION).rename(node.d2 / OPEN_TRANSACTION)
    return File(node.d2 / RECOVERY_POINT).zero_fill()


@start_case("killed")
def transactions_end_with_empty_batch(node: Node) -> Hit:
    """A __transaction_state log ends with a batch without records, as the cleaner can leave one."""
    segment = node.active(TRANSACTIONS)
    return segment.append(empty_batch(node.end_offset(TRANSACTIONS), segment.batches[-1]))


# Identity and settings


@start_case("clean", on=zookeeper)
def meta_properties_all_missing(node: Node) -> Hit:
    """Neither log directory has a meta.properties."""
    deleted = File(node.d1 / "meta.properties").delete() + File(node.d2 / "meta.properties").delete()
    return deleted + node.show_as_one_node()


@start_case("clean")
def meta_properties_zero_filled(node: Node) -> Hit:
    """A meta.properties contains only zero bytes."""
    return File(node.d2 / "meta.properties").zero_fill()


@start_case("clean")
def meta_properties_other_node(node: Node) -> Hit:
    """The two log directories name different nodes."""
    file = File(node.d2 / "meta.properties")
    return file.set_line("node.id=", 2) + file.set_line("broker.id=", 2) + node.show_as_one_node()


@start_case("clean", on=kraft)
def log_dir_dropped(node: Node) -> Hit:
    """The second log directory was taken out of log.dirs."""
    return Hit([node.d2]) + node.write_settings([node.d1], is_kraft=True)


@start_case("clean", on=kraft)
def zookeeper_volumes_under_kraft(node: Node) -> Hit:
    """The log directories have a ZooKeeper broker's meta.properties and no metadata log. The settings are KRaft's."""
    shutil.rmtree(node.d1 / METADATA)
    for log_dir in node.log_dirs:
        file = File(log_dir / "meta.properties")
        file.write(f"version=0\nbroker.id=1\ncluster.id={file.get_line('cluster.id=')}\n".encode())
        (log_dir / "bootstrap.checkpoint").unlink(missing_ok=True)
    return Hit([node.d1 / "meta.properties"]) + node.write_settings(node.log_dirs, is_kraft=True)


# The metadata log


@start_case("clean", on=zookeeper)
def metadata_dir_under_zookeeper(node: Node) -> Hit:
    """A ZooKeeper broker has an empty __cluster_metadata-0 directory."""
    (node.d1 / METADATA).mkdir()
    return Hit([node.d1 / METADATA]) + node.write_settings(node.log_dirs, is_kraft=False)


@start_case("clean", on=kraft)
def metadata_dir_in_both_dirs(node: Node) -> Hit:
    """The second log directory has an empty __cluster_metadata-0 directory."""
    (node.d2 / METADATA).mkdir()
    return Hit([node.d2 / METADATA])


@start_case("clean", on=kraft)
def quorum_state_key_flip(node: Node) -> Hit:
    """A flipped bit changes the name of a field in quorum-state."""
    file = node.file(METADATA, "quorum-state")
    return file.flip(file.data.index(b"leaderEpoch"))


@start_case("clean", on=kraft)
def metadata_formatted_anew(node: Node) -> Hit:
    """The metadata directory contains only what formatting writes. The settings show the node as the only voter."""
    directory = node.d1 / METADATA
    for path in directory.iterdir():
        if path.name != FIRST_SNAPSHOT:
            path.unlink()
    if not any(directory.iterdir()):
        directory.rmdir()
    return Hit([directory]) + node.write_settings(node.log_dirs, is_kraft=True)


@start_case("clean", on=kraft)
def metadata_empty_batch(node: Node) -> Hit:
    """The second metadata batch after the latest snapshot was replaced by a batch without records."""
    segment, batches = metadata_after_snapshot(node)
    return replace_batch(segment, batches[1], empty_batch(batches[1].last, batches[1]))


@start_case("clean", on=kraft)
def metadata_gap_at_leader_change(node: Node) -> Hit:
    """The metadata log has no snapshot, and lacks its first batch, which is a leader change."""
    for snapshot in node.files(METADATA, "*.checkpoint"):
        snapshot.delete()
    segment = node.active(METADATA)
    return replace_batch(segment, segment.batches[0], b"")
