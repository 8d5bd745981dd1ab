"""The four offset checkpoints of a log directory."""

from conformance.cases.targets import (
    COMPACTED,
    ORDERS,
    TRIMMED,
)
from conformance.damage.files import Checkpoint, File, Hit
from conformance.damage.node import (
    CLEANER,
    EPOCHS,
    HIGH_WATERMARK,
    LOG_START,
    RECOVERY_POINT,
    Node,
)
from conformance.damage.registry import case

# recovery-point-offset-checkpoint


@case("clean", "benign")
def recovery_point_empty(node: Node) -> Hit:
    """The recovery-point file has zero length after a clean stop."""
    return File(node.d2 / RECOVERY_POINT).cut(0)


@case("killed", "benign")
def recovery_point_empty_killed(node: Node) -> Hit:
    """The recovery-point file beside the metadata log has zero length after a kill."""
    return File(node.d1 / RECOVERY_POINT).cut(0)


@case("clean", "benign")
def recovery_point_missing(node: Node) -> Hit:
    """The recovery-point file is missing after a clean stop."""
    return File(node.d2 / RECOVERY_POINT).delete()


@case("clean")
def recovery_point_version_only(node: Node) -> Hit:
    """The recovery-point file ends after its version line."""
    return File(node.d2 / RECOVERY_POINT).cut(2)


@case("clean")
def recovery_point_cut_mid_line(node: Node) -> Hit:
    """The recovery-point file ends inside the topic name of its last entry."""
    file = File(node.d2 / RECOVERY_POINT)
    return file.cut(file.data.rindex(b"\n", 0, -1) + 4)


@case("killed")
def recovery_point_cut_mid_line_killed_d1(node: Node) -> Hit:
    """After a kill, the recovery-point file beside the metadata log ends inside a topic name."""
    file = File(node.d1 / RECOVERY_POINT)
    return file.cut(file.data.rindex(b"\n", 0, -1) + 4)


@case("killed")
def recovery_point_cut_mid_number(node: Node) -> Hit:
    """The recovery-point file ends inside its last offset, which still reads as a smaller number."""
    file = node.checkpoint(RECOVERY_POINT, ORDERS)
    file.set_offset(file.offset)
    return file.cut(-2)


@case("clean")
def recovery_point_cut_at_line_end(node: Node) -> Hit:
    """The recovery-point file has lost its last line, so its count is too high."""
    return File(node.d2 / RECOVERY_POINT).edit_lines(lambda lines: lines[:-1])


@case("clean")
def recovery_point_zero_filled(node: Node) -> Hit:
    """The recovery-point file contains only zero bytes."""
    return File(node.d2 / RECOVERY_POINT).zero_fill()


@case("clean")
def recovery_point_zero_filled_d1(node: Node) -> Hit:
    """The recovery-point file beside the metadata log contains only zero bytes."""
    return File(node.d1 / RECOVERY_POINT).zero_fill()


@case("killed")
def recovery_point_random(node: Node) -> Hit:
    """The recovery-point file contains random bytes after a kill."""
    return File(node.d2 / RECOVERY_POINT).scramble()


@case("clean", "benign")
def recovery_point_crlf(node: Node) -> Hit:
    """The recovery-point file has Windows line ends."""
    file = File(node.d2 / RECOVERY_POINT)
    return file.write(file.data.replace(b"\n", b"\r\n"))


@case("clean")
def recovery_point_trailing_blank_line(node: Node) -> Hit:
    """The recovery-point file ends with a blank line."""
    return File(node.d2 / RECOVERY_POINT).append(b"\n")


@case("killed")
def recovery_point_not_a_number(node: Node) -> Hit:
    """One offset in the recovery-point file contains a letter."""
    return node.checkpoint(RECOVERY_POINT, ORDERS).set_offset("1x59")


@case("killed", "benign")
def recovery_point_entry_missing(node: Node) -> Hit:
    """The recovery-point file is well formed but lacks one partition."""
    return node.checkpoint(RECOVERY_POINT, ORDERS).drop_entry()


@case("clean", "benign")
def recovery_point_stale_entry(node: Node) -> Hit:
    """The recovery-point file lists a partition that has no directory."""
    return Checkpoint(node.d2 / RECOVERY_POINT, "dropped-0").set_offset(9)


@case("clean")
def recovery_point_above_end(node: Node) -> Hit:
    """A recovery point lies above the log end after a clean stop."""
    return node.checkpoint(RECOVERY_POINT, ORDERS).set_offset(node.end_offset(ORDERS) + 1000)


@case("killed")
def recovery_point_above_end_killed(node: Node) -> Hit:
    """A recovery point lies above the log end after a kill."""
    return node.checkpoint(RECOVERY_POINT, ORDERS).set_offset(node.end_offset(ORDERS) + 1000)


@case("killed")
def recovery_point_negative(node: Node) -> Hit:
    """A recovery point is negative after a kill."""
    return node.checkpoint(RECOVERY_POINT, ORDERS).set_offset(-5)


@case("killed", "benign")
def recovery_point_tmp_leftover(node: Node) -> Hit:
    """A half-written .tmp lies beside a valid recovery-point file."""
    return File(node.d2 / f"{RECOVERY_POINT}.tmp").write(File(node.d2 / RECOVERY_POINT).data[:30])


# replication-offset-checkpoint


@case("clean", "benign")
def high_watermark_empty(node: Node) -> Hit:
    """The high-watermark file has zero length."""
    return File(node.d2 / HIGH_WATERMARK).cut(0)


@case("killed", "benign")
def high_watermark_missing(node: Node) -> Hit:
    """The high-watermark file is missing."""
    return File(node.d2 / HIGH_WATERMARK).delete()


@case("clean")
def high_watermark_cut_mid_line(node: Node) -> Hit:
    """The high-watermark file ends inside the topic name of its last entry."""
    file = File(node.d2 / HIGH_WATERMARK)
    return file.cut(file.data.rindex(b"\n", 0, -1) + 4)


@case("clean")
def high_watermark_not_a_number(node: Node) -> Hit:
    """One offset in the high-watermark file contains a letter."""
    return node.checkpoint(HIGH_WATERMARK, ORDERS).set_offset("1x59")


@case("clean")
def high_watermark_above_end(node: Node) -> Hit:
    """A high watermark lies above the log end."""
    return node.checkpoint(HIGH_WATERMARK, ORDERS).set_offset(node.end_offset(ORDERS) + 1000)


# log-start-offset-checkpoint


@case("clean")
def log_start_missing(node: Node) -> Hit:
    """The log-start file is missing, though records of trimmed-0 were deleted on request."""
    return node.checkpoint(LOG_START, TRIMMED).delete() + node.file(TRIMMED, EPOCHS).hit()


@case("killed")
def log_start_empty(node: Node) -> Hit:
    """The log-start file has zero length, though records of trimmed-0 were deleted on request."""
    return node.checkpoint(LOG_START, TRIMMED).cut(0) + node.file(TRIMMED, EPOCHS).hit()


@case("clean")
def log_start_random(node: Node) -> Hit:
    """The log-start file contains random bytes."""
    return File(node.d2 / LOG_START).scramble()


@case("clean")
def log_start_above_end(node: Node) -> Hit:
    """A log start offset lies above the log end."""
    return node.checkpoint(LOG_START, TRIMMED).set_offset(node.end_offset(TRIMMED) + 1000)


# cleaner-offset-checkpoint


@case("clean", "benign")
def cleaner_missing(node: Node) -> Hit:
    """The cleaner's file is missing."""
    return File(node.d2 / CLEANER).delete()


@case("clean")
def cleaner_random(node: Node) -> Hit:
    """The cleaner's file contains random bytes."""
    return File(node.d2 / CLEANER).scramble()


@case("clean")
def cleaner_above_end(node: Node) -> Hit:
    """A cleaner offset lies above the log end."""
    return node.checkpoint(CLEANER, COMPACTED).set_offset(node.end_offset(COMPACTED) + 1000)


@case("clean")
def cleaner_entry_in_both_dirs(node: Node) -> Hit:
    """The cleaner's files of both log directories list the same partition."""
    own = node.checkpoint(CLEANER, COMPACTED)
    return Checkpoint(node.other_dir(COMPACTED) / CLEANER, COMPACTED).set_offset(own.offset) + own.hit()
