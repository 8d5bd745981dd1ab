"""The forecast of `kafsck check` against what a real broker does with the same files."""

from functools import partial
from pathlib import Path

from conformance import fixtures
from conformance.cases import CASES
from conformance.damage.node import Node
from conformance.damage.registry import Case
from conformance.kafsck import Kafsck
from conformance.observation import observe, summary, undamaged
from conformance.trials import Json, Trials, need, same


def trials(kafsck: Kafsck) -> Trials:
    for state in fixtures.STATES:
        yield state, partial(forecasts_healthy_start, kafsck, state)
    for case in CASES.values():
        yield case.name, partial(forecasts_damaged_start, kafsck, case)


def forecasts_healthy_start(kafsck: Kafsck, state: str, work: Path) -> None:
    node, base = fixtures.unpack(state, work / "node"), undamaged(state, False)
    judge(kafsck.check(node, "d1", "d2")["forecast"], node, base, summary(base, base))


def forecasts_damaged_start(kafsck: Kafsck, case: Case, work: Path) -> None:
    node = fixtures.unpack(case.base, work / "node")
    hit = case.apply(Node(node))
    forecast = kafsck.check(node, *case.check_options, "d1", "d2")["forecast"]
    judge(forecast, node, undamaged(case.base, False), observe(case, node, hit, work))


def judge(forecast: Json, node: Path, base: Json, seen: Json) -> None:
    need(forecast, "there is no forecast")
    same(forecast["outcome"], "starts" if seen["outcome"] == "starts" else "fails", "outcome")
    if seen["outcome"] != "starts":
        return
    need("probe_error" not in seen, f"clients could not question the broker: {seen.get('probe_error')}")
    same(sorted(forecast["offline_dirs"]), seen["offline_dirs"], "offline directories")
    rows = {Path(row["path"]).name: row for row in forecast["partitions"]}
    for name, before in base["partitions"].items():
        changes = seen.get("partitions", {}).get(name, {})
        if isinstance(changes, str) or any((node / log_dir / name).exists() for log_dir in seen["offline_dirs"]):
            continue  # forgotten by the cluster, or offline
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
