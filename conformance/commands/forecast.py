"""The forecast of `kafsck check` against what a real broker does with the same files."""

from functools import partial
from pathlib import Path

from conformance import fixtures
from conformance.cases import cases_for
from conformance.damage.node import SETTINGS_FILE, Node
from conformance.damage.registry import Case, with_topic_ids
from conformance.kafsck import Kafsck
from conformance.observation import observe, summary, undamaged
from conformance.target import Target
from conformance.trials import Json, Trials, need, same


def trials(kafsck: Kafsck, target: Target) -> Trials:
    for state in fixtures.STATES:
        yield state, partial(forecasts_healthy_start, kafsck, target, state)
    for case in cases_for(target).values():
        yield case.name, partial(forecasts_damaged_start, kafsck, target, case)


def forecasts_healthy_start(kafsck: Kafsck, target: Target, state: str, work: Path) -> None:
    node, base = fixtures.unpack(state, work / "node", target), undamaged(state, False, target)
    judge(kafsck.check(node, *target.check_options, "d1", "d2")["forecast"], base, summary(base, base))


def forecasts_damaged_start(kafsck: Kafsck, target: Target, case: Case, work: Path) -> None:
    node = fixtures.unpack(case.base, work / "node", target)
    hit = case.apply(Node(node))
    where = ["--config", SETTINGS_FILE] if (node / SETTINGS_FILE).exists() else ["d1", "d2"]
    forecast = kafsck.check(node, "--kafka", target.release, *case.check_options, *where)["forecast"]
    if target.uses_zookeeper and case.name == "partition-metadata-other-id" and with_topic_ids(target):
        same(forecast["outcome"], "unknown", "outcome")  # only ZooKeeper knows which of the topic's ids is right
        return
    judge(forecast, undamaged(case.base, False, target), observe(case, node, hit, work, target))


def judge(forecast: Json, base: Json, seen: Json) -> None:
    need(forecast, "there is no forecast")
    same(forecast["outcome"], "starts" if seen["outcome"] == "starts" else "fails", "outcome")
    if seen["outcome"] != "starts":
        return
    need("probe_error" not in seen, f"clients could not question the broker: {seen.get('probe_error')}")
    same(sorted(forecast["offline_dirs"]), seen["offline_dirs"], "offline directories")
    # Of two directories of one partition, the one that stays comes last.
    rows = {
        Path(row["path"]).name: row for row in sorted(forecast["partitions"], key=lambda row: not row["becomes_stray"])
    }
    for name, before in base["partitions"].items():
        changes = seen.get("partitions", {}).get(name, {})
        if isinstance(changes, str):  # forgotten by the cluster, or not served
            need(name not in rows or not rows[name]["readable"], f"{name} is called readable, but is {changes}")
            continue
        need(name in rows, f"no forecast for {name}")
        wanted = partition_after_start(before, changes)
        same({key: rows[name][key] for key in wanted}, wanted, name)


def partition_after_start(before: Json, changes: Json) -> Json:
    """The fields of a partition's forecast that clients can confirm."""
    after = before | {key: change[1] for key, change in changes.items()}
    wanted = {"log_start_offset": after["start"]}
    if after.get("appended_at") is not None:
        wanted["log_end_offset"] = after["appended_at"]
    elif "end" in changes:  # otherwise unknown: a coordinator writes to its own topic as it starts
        wanted["log_end_offset"] = after["end"]
    if "error" in after or "records" not in changes:  # where a consumer silently skips records, either answer is fair
        wanted["readable"] = "error" not in after
    return wanted
