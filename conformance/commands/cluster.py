"""Repaired replicas in a cluster of one controller and two brokers. Broker 1 is the one that gets damaged."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from conformance.client import Client, distinct_batches, latest_values
from conformance.damage.files import PAGE_BYTES
from conformance.damage.node import Node
from conformance.kafsck import Kafsck
from conformance.server import EAGER, Server, Settings, free_address
from conformance.survivors import batches
from conformance.trials import Trials, need, same, wait_until

CONTROLLER_ID = 9
SMALL_SEGMENTS = {"internal.segment.bytes": "16384"}


@dataclass(frozen=True)
class Cluster:
    work: Path
    brokers: dict[int, Server]
    client: Client

    def disk(self, broker: int) -> Node:
        return Node(self.work / f"n{broker}", ("data",))

    def repair(self, kafsck: Kafsck, *options: str) -> None:
        kafsck.run(self.work / "n1", "repair", "--apply", *options, "data")

    def hand_over(self, to: int, *topics: str) -> None:
        """Once both brokers are in sync, stops the other one, so that reads show what `to` contains."""
        for topic in topics:
            self.client.await_in_sync(topic, [1, 2])
        self.brokers[2 if to == 1 else 1].stop()
        for topic in topics:
            self.client.await_in_sync(topic, [to])


def trials(kafsck: Kafsck) -> Trials:
    yield "refetch", partial(refetches_every_record, kafsck)
    yield "peer-not-cut", partial(never_cuts_its_peer, kafsck)
    yield "salvage-sole-replica", partial(salvaged_leader_is_replicated, kafsck, [1])
    yield "salvage-last-copy", partial(salvaged_leader_is_replicated, kafsck, [1, 2])


@contextmanager
def running_cluster(work: Path) -> Iterator[Cluster]:
    quorum = free_address()

    def server(node_id: int, role: str, listener: str, address: str) -> Server:
        home = work / f"n{node_id}"
        settings: Settings = {
            "process.roles": role,
            "node.id": node_id,
            "listeners": f"{listener}://{address}",
            "controller.quorum.voters": f"{CONTROLLER_ID}@{quorum}",
            "log.dirs": home / "data",
            # Long enough that a busy machine fences no broker.
            "broker.session.timeout.ms": 9000,
        }
        return Server(home, address, EAGER | settings)

    controller = server(CONTROLLER_ID, "controller", "CONTROLLER", quorum)
    brokers = {node_id: server(node_id, "broker", "PLAINTEXT", free_address()) for node_id in (1, 2)}
    with ExitStack() as stack:
        for node in (controller, *brokers.values()):
            stack.enter_context(node).format()
            node.start()
        yield Cluster(work, brokers, stack.enter_context(Client([broker.address for broker in brokers.values()])))


def refetches_every_record(kafsck: Kafsck, work: Path) -> None:
    """On the compacted topic the hole lies between a value and its tombstone, which the leader then cleans away."""
    with running_cluster(work) as cluster:
        client = cluster.client
        client.create("orders", [1, 2], SMALL_SEGMENTS)
        uncleaned = {"cleanup.policy": "compact", "min.compaction.lag.ms": "86400000"}
        client.create("accounts", [1, 2], SMALL_SEGMENTS | uncleaned)
        orders = client.send("orders", distinct_batches("early", 60))
        accounts = client.send("accounts", [[("closed", "old")], *distinct_batches("early", 60), [("closed", None)]])
        cluster.hand_over(2, "orders", "accounts")
        for partition in ("orders-0", "accounts-0"):
            cluster.disk(1).rolled(partition).punch_hole(PAGE_BYTES)

        orders |= client.send("orders", distinct_batches("late", 20))
        eager = {"min.compaction.lag.ms": "0", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
        client.configure("accounts", eager)

        def tombstone_is_gone() -> bool:
            # The cleaner needs a new segment to run again.
            accounts.update(client.send("accounts", distinct_batches("late", 20)))
            return all(key != "closed" for key, _ in client.read("accounts").values())

        wait_until(tombstone_is_gone, "the leader cleaned the tombstone")

        cluster.repair(kafsck, "--refetch")
        cluster.brokers[1].start()
        cluster.hand_over(1, "orders", "accounts")
        same(client.read("orders"), orders, "orders on the refetched replica")
        same(latest_values(client.read("accounts")), latest_values(accounts), "accounts on the refetched replica")


def never_cuts_its_peer(kafsck: Kafsck, work: Path) -> None:
    """Both brokers stop as eligible leaders, and the repaired one returns first. If elected, it would cut the other."""
    with running_cluster(work) as cluster:
        client = cluster.client
        client.create("orders", [1, 2], SMALL_SEGMENTS | {"min.insync.replicas": "2"})
        orders = client.send("orders", distinct_batches("early", 60))
        cluster.hand_over(2, "orders")
        cluster.brokers[2].stop()
        peer = cluster.disk(2).partition_dir("orders-0")
        healthy = batches(peer)
        cluster.disk(1).rolled("orders-0").punch_hole(PAGE_BYTES)

        cluster.repair(kafsck, "--refetch")
        cluster.brokers[1].start()
        cluster.brokers[2].start()
        client.await_in_sync("orders", [1, 2])
        need(batches(peer) == healthy, f"broker 2 has {len(batches(peer))} of its {len(healthy)} batches")
        same(client.read("orders"), orders, "orders once both are back")
        # A follower's high watermark may trail, and below min.insync.replicas it cannot advance once that broker leads.
        client.configure("orders", {"min.insync.replicas": "1"})
        cluster.hand_over(1, "orders")
        same(client.read("orders"), orders, "orders on the repaired replica")


def salvaged_leader_is_replicated(kafsck: Kafsck, replicas: list[int], work: Path) -> None:
    """The leader has one gap in the middle and one at the end, and its follower starts from nothing."""
    with running_cluster(work) as cluster:
        client = cluster.client
        client.create("orders", replicas, SMALL_SEGMENTS)
        orders = client.send("orders", distinct_batches("early", 66))
        cluster.brokers[2].stop()
        client.await_in_sync("orders", [1])
        cluster.brokers[1].stop()
        if 2 in replicas:
            shutil.rmtree(cluster.disk(2).partition_dir("orders-0"))
        active = cluster.disk(1).active("orders-0")
        hits = cluster.disk(1).rolled("orders-0").punch_hole(PAGE_BYTES), active.cut(active.batches[-1].inside_records)
        lost = {
            offset for hit in hits for batch in hit.destroyed or [] for offset in range(batch.first, batch.last + 1)
        }
        intact = {offset: record for offset, record in orders.items() if offset not in lost}

        cluster.repair(kafsck, "--allow-data-loss", *(["--last-copy"] if 2 in replicas else []))
        cluster.brokers[1].start()
        client.await_in_sync("orders", [1])
        cluster.brokers[2].start()
        client.reassign("orders", [1, 2])
        cluster.hand_over(2, "orders")
        same(client.read("orders"), intact, "orders on the new follower")
        same(list(client.send("orders", [[("next", "record")]])), [max(orders) + 1], "the offset of the next record")
