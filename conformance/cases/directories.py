"""Directories, leftovers, meta.properties and the clean shutdown file."""

import shutil
from pathlib import Path

from conformance.cases.targets import (
    COMPACTED,
    NESTED,
    ORDERS,
    OTHER_ID,
    UNIQUE,
)
from conformance.damage.files import File, Hit, noise
from conformance.damage.node import (
    CLEAN_SHUTDOWN_FILE,
    HIGH_WATERMARK,
    RECOVERY_POINT,
    Node,
    write_topic_id,
)
from conformance.damage.registry import case, with_directory_ids


@case("clean")
def lost_and_found(node: Node) -> Hit:
    """A log directory contains lost+found."""
    (node.d2 / "lost+found").mkdir()
    return Hit([node.d2 / "lost+found"])


@case("clean")
def foreign_folder(node: Node) -> Hit:
    """A log directory contains a directory named old-backup."""
    (node.d2 / "old-backup").mkdir()
    return Hit([node.d2 / "old-backup"])


@case("clean", "benign")
def foreign_files(node: Node) -> Hit:
    """A log directory and a partition directory each contain a .DS_Store."""
    return File(node.d2 / ".DS_Store").write(noise(64)) + node.file(ORDERS, ".DS_Store").write(noise(64))


@case("clean")
def foreign_log_file(node: Node) -> Hit:
    """A partition directory contains a text file named dump.log."""
    return node.file(ORDERS, "dump.log").write(b"notes\n")


@case("clean", "benign")
def remote_log_index_cache(node: Node) -> Hit:
    """A log directory contains the tiered-storage index cache directory."""
    (node.d1 / "remote-log-index-cache").mkdir()
    return Hit([node.d1 / "remote-log-index-cache"])


@case("clean")
def partition_in_both_dirs(node: Node) -> Hit:
    """One partition has a directory in both log directories."""
    return Hit([node.partition_dir(ORDERS)]) + node.copy_partition(ORDERS, node.other_dir(ORDERS) / ORDERS)


@case("clean", "benign")
def delete_folder(node: Node) -> Hit:
    """A -delete directory awaits removal."""
    return node.copy_partition(ORDERS, node.d2 / f"dropped-0.{UNIQUE}-delete")


@case("clean", "benign")
def stray_folder(node: Node) -> Hit:
    """A -stray directory lies beside the live partition."""
    return node.copy_partition(ORDERS, node.d2 / f"{ORDERS}.{UNIQUE}-stray")


@case("clean", "benign")
def future_folder(node: Node) -> Hit:
    """A move to the other log directory was interrupted, leaving a -future directory with the first segment."""
    return node.start_move(ORDERS, node.other_dir(ORDERS) / f"{ORDERS}.{UNIQUE}-future")


@case("killed", "benign")
def deleted_leftovers(node: Node) -> Hit:
    """Files ending in .deleted await removal."""
    return Hit(
        [Path(shutil.copy2(path, f"{path}.deleted")) for path in node.segments(COMPACTED)[0].files()],
        COMPACTED,
    )


@case("killed", "benign")
def cleaned_leftovers(node: Node) -> Hit:
    """A compaction was interrupted, leaving a half-written .cleaned segment."""
    segment = node.segments(COMPACTED)[0]
    return segment.sibling(".log.cleaned").write(segment.data[: segment.middle.inside_records])


@case("killed", "benign")
def swap_only_copy(node: Node) -> Hit:
    """A compaction was interrupted at its last step: a segment exists only under .swap names."""
    return Hit([path.rename(f"{path}.swap") for path in node.segments(COMPACTED)[0].files()], COMPACTED)


@case("killed")
def swap_torn(node: Node) -> Hit:
    """A torn .log.swap lies beside the complete segment that it would replace."""
    segment = node.segments(COMPACTED)[0]
    return segment.sibling(".log.swap").write(segment.data[: segment.middle.inside_records])


@case("clean")
def meta_properties_missing(node: Node) -> Hit:
    """A log directory with partitions has no meta.properties."""
    return File(node.d2 / "meta.properties").delete() + Hit([node.d2])


@case("clean")
def meta_properties_empty(node: Node) -> Hit:
    """A meta.properties has zero length."""
    return File(node.d2 / "meta.properties").cut(0)


@case("clean")
def meta_properties_other_cluster(node: Node) -> Hit:
    """The two log directories name different clusters."""
    changed = File(node.d2 / "meta.properties").set_line("cluster.id=", OTHER_ID)
    return changed + Hit([node.d1 / "meta.properties"]) + node.show_as_one_node()


@case("clean", on=with_directory_ids)
def meta_properties_duplicate_directory_id(node: Node) -> Hit:
    """The two log directories have the same directory.id."""
    first = File(node.d1 / "meta.properties")
    return File(node.d2 / "meta.properties").set_line("directory.id=", first.get_line("directory.id=")) + first.hit()


@case("clean")
def partition_folder_gone(node: Node) -> Hit:
    """The directory of a partition that the metadata assigns to this node is gone."""
    directory = node.partition_dir(ORDERS)
    shutil.rmtree(directory)
    return Hit(
        [directory, directory.parent, directory.parent / RECOVERY_POINT, directory.parent / HIGH_WATERMARK], ORDERS
    )


@case("clean")
def partition_unknown(node: Node) -> Hit:
    """A well-formed partition directory belongs to a topic that the metadata does not know."""
    node.copy_partition(NESTED, node.d2 / "visitor-0")
    return Hit([node.d2 / "visitor-0"]) + write_topic_id(node.d2 / "visitor-0", OTHER_ID)


@case("clean")
def clean_marker_garbage(node: Node) -> Hit:
    """The clean shutdown file contains random bytes."""
    return File(node.d2 / CLEAN_SHUTDOWN_FILE).write(noise(31))


@case("clean", "benign")
def clean_marker_missing(node: Node) -> Hit:
    """One log directory has no clean shutdown file."""
    return File(node.d2 / CLEAN_SHUTDOWN_FILE).delete()
