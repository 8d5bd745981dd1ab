"""On the results of the safety test, a real broker serves what that test's judge expects."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from conformance import fixtures
from conformance.kafsck import Kafsck
from conformance.probe import start_broker
from conformance.trials import Json, Trial, need, run_trials, same

# The others need ZooKeeper, two more nodes, a remote tier, or settings that this release refuses.
STARTABLE = ("kafka-4.4.0", "kafka-4.4.0-state", "kafka-4.4.0-groups")
# Over a third of the seeds give a result that can be started.
SEEDS_PER_RESULT = 4
# A broker changes these as it starts: their retention is short.
EXPIRING = ("expired-0",)


def run(kafsck: Kafsck, first_seed: int, count: int, patterns: list[str]) -> bool:
    seeds = range(first_seed, first_seed + SEEDS_PER_RESULT * count)
    with tempfile.TemporaryDirectory(prefix="kafsck-safety-") as kept:
        settings = {"SAFETY_SEEDS": f"{seeds.start}..{seeds.stop}", "SAFETY_BINARY": kafsck.binary, "SAFETY_KEEP": kept}
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        test = ["cargo", "test", "--quiet", "--test", "safety"]
        is_safe = subprocess.run(test, cwd=fixtures.ROOT, env=environment, check=False).returncode == 0
        trials = [trial for seed in seeds if (trial := trial_of(Path(kept, str(seed))))]
        need(len(trials) >= count, f"only {len(trials)} of {len(seeds)} seeds gave a result that can be started")
        return run_trials("safety", trials[:count], patterns) and is_safe


def trial_of(kept: Path) -> Trial | None:
    need(kept.is_dir(), f"the safety test did not get to seed {kept.name}")
    summary = fixtures.read_json(kept / "trial.json")
    if summary["recording"].split("/")[0] not in STARTABLE or summary["expected"] is None:
        return None
    return f"seed-{kept.name}", partial(serves_as_expected, kept / summary["result"], summary)


def serves_as_expected(node: Path, summary: Json, work: Path) -> None:
    fixtures.write_json(work / "trial.json", summary)
    seen, expected = start_broker(node, work / "broker").seen, summary["expected"]
    serves = seen["outcome"] == "starts" and "probe_error" not in seen
    same(serves, expected["starts"], f"whether the broker serves ({seen['log'][:2]})")
    if not serves:
        return
    same(seen["offline_dirs"], expected["offline_dirs"], "offline directories")
    # A coordinator that has lost a transaction's last record writes its markers again.
    may_repeat_markers = any("__transaction_state" in damage for damage in summary["story"])
    for name, wanted in expected["partitions"].items():
        found = seen["partitions"].get(name, {"error": "unknown topic"})
        if name not in EXPIRING:
            same("error" not in found, wanted["readable"], f"whether {name} can be read ({found.get('error')})")
        # The coordinators write to their own topics as they start.
        if name not in EXPIRING and not name.startswith("__") and wanted["readable"]:
            has_more_markers = may_repeat_markers and found["end"] > wanted["end"]
            keys = ("start", "records", "committed_records", *(() if has_more_markers else ("end",)))
            same({key: found[key] for key in keys}, {key: wanted[key] for key in keys}, name)
    if summary["is_repaired"]:
        for coordinator in ("groups", "transactions"):
            need("error" not in seen[coordinator], f"the coordinator of {coordinator} fails: {seen[coordinator]}")
        for name, found in seen["partitions"].items():
            # A transaction that is open from a lost offset looks like a stuck consumer.
            need(not any("error" in key and key != "committed_error" for key in found), f"{name}: {found}")
