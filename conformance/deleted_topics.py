"""The recorded cluster, killed just after two topics were deleted by mistake."""

from dataclasses import replace
from pathlib import Path

from conformance.client import distinct_batches
from conformance.recorded_cluster import BROKERS, COMBINED, Cluster, forget_lost_candidacies, recorded
from conformance.server import Settings
from conformance.trials import wait_until

LOG_START_OFFSET = 25
# The -delete directories stay, and so do the records of the deleted topics' configs.
PATIENT: Settings = {
    "log.segment.delete.delay.ms": 3_600_000,
    "metadata.log.max.record.bytes.between.snapshots": 1 << 20,
}


def delete_topics(work: Path) -> Cluster:
    """`orders` is gone, and a new topic has taken the name of `accounts`.

    The result has the records that an undelete must bring back, those of the first `accounts` under `accounts-old`.
    """
    cluster = replace(recorded(COMBINED).copied_to(work), settings=PATIENT)
    with cluster.running() as client:
        for topic in cluster.acknowledged:
            client.await_in_sync(topic, list(BROKERS))
        client.delete_records("orders", LOG_START_OFFSET)
        for topic in ("orders", "accounts"):
            client.delete(topic)
        wait_until(lambda: len([*work.glob("n?/d?/*-delete")]) == 2 * len(BROKERS), "the brokers renamed both topics")
        wait_until(lambda: len(client.state()["group_offsets"]) == 2, "the group lost its offsets in both")
        client.create("accounts", list(BROKERS), {})
        new_accounts = client.send("accounts", distinct_batches("new", 2))
    forget_lost_candidacies(cluster)
    old = cluster.acknowledged
    orders = {offset: record for offset, record in old["orders"].items() if offset >= LOG_START_OFFSET}
    changed = {"orders": orders, "accounts": new_accounts, "accounts-old": old["accounts"]}
    return replace(cluster, acknowledged=old | changed)
