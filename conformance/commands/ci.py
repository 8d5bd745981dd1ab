"""A selection of every kind of trial that takes a few minutes on two cores."""

from conformance.commands import cluster, consumer, drills, forecast, groups, live, recover, repair, rescue
from conformance.kafsck import Kafsck
from conformance.target import MAIN, Target
from conformance.trials import run_trials

# One for each way in which a start can go wrong.
FORECASTS = [
    "killed",
    "recovery-point-zero-filled",
    "recovery-point-zero-filled-d1",
    "killed-flip-before-recovery-point",
    "rolled-zero-hole",
    "timeindex-zero-padded-oldest",
    "log-start-missing",
]
# Mostly cases that go differently on 4.4.0.
FORECASTS_ON_OTHER_RELEASES = {
    "2.8.2-zookeeper": ["swap-zero-tail", "recovery-point-not-a-number", "remote-log-index-cache"],
    "3.6.2": ["epochs-garbage", "partition-metadata-missing", "partition-stale-copy-in-d1"],
    "3.9.2-zookeeper": ["meta-properties-empty", "partition-unknown", "future-in-assigned-dir"],
    "3.9.2": ["killed-torn-body", "epochs-garbage-d1", "metadata-formatted-anew"],
    "3.9.2-to-4.4.0": ["clean"],
}
# A rebuilt file, a corrected bit, a salvaged hole and a replaced marker.
REPAIRS = ["recovery-point-random", "killed-flip-after-recovery-point", "rolled-zero-hole", "rolled-marker-destroyed"]


def run(kafsck: Kafsck) -> bool:
    results = [
        run_trials("forecast", forecast.trials(kafsck, MAIN), FORECASTS),
        *(
            run_trials(f"forecast-{target}", forecast.trials(kafsck, Target.named(target)), cases)
            for target, cases in FORECASTS_ON_OTHER_RELEASES.items()
        ),
        run_trials("recover", recover.trials(kafsck), ["killed-torn-body", "just-killed"]),
        run_trials("repair", repair.trials(kafsck), REPAIRS),
        run_trials("consumer", consumer.trials(kafsck), ["killed-torn-body", "log-start-missing"]),
        run_trials("groups", groups.trials(kafsck), ["*"]),
        run_trials("live", live.trials(kafsck, seconds=15, copies=2), ["*"]),
        run_trials("cluster", cluster.trials(kafsck), ["refetch", "peer-not-cut", "salvage-last-copy"]),
        run_trials("drills", drills.trials(kafsck), ["power-cut"]),
        run_trials("rescue", rescue.trials(kafsck), ["majority-lost"]),
    ]
    return all(results)
