"""After `kafsck repair`, a broker starts and serves every record that the damage left intact."""

from functools import partial
from pathlib import Path

from conformance import fixtures, internal_topics
from conformance.cases import CASES
from conformance.damage.batch import Batch
from conformance.damage.edits import read_tree
from conformance.damage.node import Node
from conformance.damage.registry import Case
from conformance.kafsck import Kafsck
from conformance.observation import undamaged
from conformance.probe import start_broker
from conformance.survivors import keeps_every_intact_batch, serves_the_same
from conformance.trials import Json, Trials, matches, need, same

# A person must decide these. `repair` must change nothing, and leave exactly the finding that is named here.
MANUAL = {
    "foreign-folder": "error[foreign-folder]",
    "foreign-log-file": "error[file-misnamed]",
    "lost-and-found": "error[foreign-folder]",
    "meta-properties-duplicate-directory-id": "error[identity-conflict]",
    "meta-properties-empty": "error[identity-malformed]",
    "meta-properties-missing": "error[identity-missing]",
    "meta-properties-other-cluster": "error[identity-conflict]",
    "metadata-log-emptied": "error[tail-lost]",
    "metadata-snapshot-cut": "error[metadata-snapshot-damaged]",
    "metadata-snapshot-misnamed": "error[file-misnamed]",
    "metadata-snapshot-no-footer": "error[metadata-snapshot-damaged]",
    "metadata-torn-tail": "warning[torn-tail]",
    "partition-folder-gone": "error[partition-missing]",
    "partition-in-both-dirs": "error[partition-repeated]",
    "partition-metadata-other-id": "error[topic-id-wrong]",
    "partition-unknown": "warning[partition-unknown]",
    "quorum-state-empty": "error[quorum-state-malformed]",
    "quorum-state-epoch-behind": "warning[quorum-state-behind]",
    "quorum-state-missing": "warning[quorum-state-behind]",
}
# These destroy no batch, yet their repair may be graded as lossy: raising a log start hides records.
MAY_NEED_CONSENT = ("log-start-*", "partition-folder-*")
# The offsets of a tail that was never flushed may be issued again.
CRASH_TAILS = ("killed-torn-*", "false-clean-marker-torn-tail")


def trials(kafsck: Kafsck) -> Trials:
    for case in CASES.values():
        yield case.name, partial(repairs, kafsck, case)
    yield from internal_topics.trials(kafsck)


def repairs(kafsck: Kafsck, case: Case, work: Path) -> None:
    base = fixtures.unpack(case.base, work / "base")
    node = fixtures.copy(base, work / "node")
    hit = case.apply(Node(node))
    lost = [] if "flip" in case.name else hit.destroyed or []  # one flipped bit can be corrected
    where = [*case.check_options, "d1", "d2"]
    consent = ["--allow-data-loss"] if lost or matches(case.name, MAY_NEED_CONSENT) else []

    damaged = read_tree(node)
    kafsck.run(node, "repair", "--apply", *consent, *where, status=(0, 1))
    left = kafsck.alarms(node, *where)
    if finding := MANUAL.get(case.name):
        same({alarm.split()[0] for alarm in left}, {finding}, "findings left for a person")
        need(read_tree(node) == damaged, "files were changed, although a person must decide")
        if finding.startswith("error"):
            return  # the `forecast` trial of this case starts the broker
    else:
        same(left, [], "findings after the repair")
        keeps_every_intact_batch(base, node, hit.partition, lost)

    start, before = start_broker(node, work / "broker"), undamaged(case.base, False)
    start.need_all_online()
    serves_the_same(start.seen, before, except_in=hit.partition if lost else None)
    if lost and hit.partition and not hit.partition.startswith("__"):
        found, wanted = (seen["partitions"][hit.partition] for seen in (start.seen, before))
        loses_no_more_than(lost, found, wanted)
        if not matches(case.name, CRASH_TAILS):
            same(found["appended_at"], wanted["appended_at"], "the offset of the next record")


def loses_no_more_than(lost: list[Batch], found: Json, wanted: Json) -> None:
    most_lost = sum(batch.count for batch in lost)
    for key in ("records", "committed_records"):
        need(
            wanted[key] - most_lost <= found[key] <= wanted[key], f"{found[key]} {key}, where there were {wanted[key]}"
        )
