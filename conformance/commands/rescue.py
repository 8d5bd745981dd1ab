"""A cluster whose metadata is lost, or whose topics were deleted, is rescued and started again."""

import shutil
from functools import partial
from pathlib import Path

from conformance import fixtures, tiered
from conformance.client import Client, distinct_batches
from conformance.damage.node import METADATA
from conformance.deleted_topics import delete_topics
from conformance.kafsck import Kafsck
from conformance.probe import start_broker
from conformance.recorded_cluster import (
    BROKERS,
    COMBINED,
    GROUP,
    ISOLATED,
    PASSWORD,
    READABLE,
    USER,
    Cluster,
    Layout,
    forget_lost_candidacies,
    recorded,
    serves_acknowledged,
)
from conformance.server import STARTED, Server
from conformance.target import Target
from conformance.trials import Failure, Trials, need, same, wait_until

HOUR_MS = 3_600_000


def trials(kafsck: Kafsck) -> Trials:
    yield "majority-lost", partial(majority_lost, kafsck, COMBINED, (1, 3))
    yield "isolated-controllers-lost", partial(majority_lost, kafsck, ISOLATED, ISOLATED.controllers)
    yield "backup-found-later", partial(backup_found_later, kafsck)
    yield "nodes-gone", partial(nodes_gone, kafsck)
    yield "topics-deleted", partial(topics_deleted, kafsck)
    yield "zookeeper-volume", partial(zookeeper_volume, kafsck)
    yield "tiered", partial(tiered_topic, kafsck)


def rescue(kafsck: Kafsck, work: Path, given: list[str], *options: str) -> None:
    """The plan shows no secret. After it the gate is open, and nothing is left to rescue."""
    plan = kafsck.run(work, "rescue", "--apply", *options, *given)
    need(PASSWORD not in plan, "the plan shows a password")
    kafsck.run(work, "check", "--deep", "--gate", *given)
    kafsck.run(work, "rescue", *given)


def need_advice_to_rescue(kafsck: Kafsck, work: Path, given: list[str]) -> None:
    report = kafsck.run(work, "check", "--gate", *given, status=(1,))
    need("kafsck rescue" in report, f"check does not name rescue:\n{report[:2000]}")


def majority_lost(kafsck: Kafsck, layout: Layout, voters: tuple[int, ...], work: Path) -> None:
    """Where every controller is lost, the metadata survives in the brokers' copies alone."""
    cluster = recorded(layout).copied_to(work)
    for voter in voters:
        cluster.format_anew(voter)
    need_advice_to_rescue(kafsck, work, cluster.configs())
    rescue(kafsck, work, cluster.configs())

    with cluster.running() as client:
        cluster = is_as_recorded(cluster, client)
        client.create("fresh", list(BROKERS), {})
        cluster = cluster.with_records("fresh", client.send("fresh", distinct_batches("fresh", 2)))
    forget_lost_candidacies(cluster)
    kafsck.run(work, "check", "--deep", "--gate", *cluster.configs())
    with cluster.running() as client:
        serves_acknowledged(cluster, client)
        admits_only_the_user(cluster)


def is_as_recorded(cluster: Cluster, client: Client) -> Cluster:
    """Returns the cluster with the records that this adds."""
    written = serves_acknowledged(cluster, client)
    same(client.state(), cluster.state, "what the admin API reports")
    admits_only_the_user(written)
    return written


def admits_only_the_user(cluster: Cluster) -> None:
    def refuses(topic: str, password: str, error: str) -> None:
        try:
            client.read(topic, login=(USER, password))
        except Failure as failure:
            need(error in str(failure), f"wanted {error}, got {failure}")
        else:
            raise Failure(f"{USER} read {topic} with the password {password}")

    with Client(list(cluster.login_addresses.values())) as client:
        served = client.read(READABLE, login=(USER, PASSWORD))
        need(served.items() >= cluster.acknowledged[READABLE].items(), f"{USER} did not get all of {READABLE}")
        refuses("payments", PASSWORD, "TopicAuthorizationException")
        refuses(READABLE, "wrong", "SaslAuthenticationException")


def backup_found_later(kafsck: Kafsck, work: Path) -> None:
    """The cluster runs for a while under metadata that was derived from its directories."""
    cluster = recorded(COMBINED).copied_to(work)
    shutil.copytree(cluster.metadata_log(1), work / "backup")
    for voter in BROKERS:
        cluster.format_anew(voter)
    rescue(kafsck, work, cluster.configs())
    with cluster.running() as client:
        cluster = serves_acknowledged(cluster, client)
        client.configure(READABLE, {"retention.ms": str(HOUR_MS)})
    forget_lost_candidacies(cluster)
    rescue(kafsck, work, cluster.configs(), "--metadata=backup")

    with cluster.running() as client:
        cluster = serves_acknowledged(cluster, client)
        state = client.state()
        admits_only_the_user(cluster)
    configs, wanted = ({it["name"]: it["values"] for it in side["configs"]} for side in (state, cluster.state))
    unlimited = {"cleanup.policy": "delete", "retention.bytes": "-1", "retention.ms": "-1"}
    wanted["payments"] = unlimited | wanted["payments"]
    wanted[READABLE] = unlimited | wanted[READABLE] | {"retention.ms": str(HOUR_MS)}
    same(state | {"configs": configs}, cluster.state | {"configs": wanted}, "what the admin API reports")


def nodes_gone(kafsck: Kafsck, work: Path) -> None:
    """One controller of a dynamic quorum is left, and two brokers."""
    cluster, left = recorded(ISOLATED).copied_to(work), (1, 2, 11)
    rescue(kafsck, work, [f"--config={cluster.server(node).properties}" for node in left], "--gone=3,12,13")

    with cluster.launched(left) as servers:
        wait_until(lambda: all(STARTED in server.log for server in servers), "every node started", timeout_s=240)
        with Client([cluster.broker_addresses[1]]) as client:
            for topic in ("orders", "payments"):
                client.await_in_sync(topic, [1, 2])
                sent = client.send(topic, [[("next", "record")]])
                same(client.read(topic), cluster.acknowledged[topic] | sent, topic)
            same(client.state(), cluster.state, "what the admin API reports")


def topics_deleted(kafsck: Kafsck, work: Path) -> None:
    """One topic gets its name back. The other's has been taken by a new topic, which must keep its own records."""
    before, cluster = recorded(COMBINED), delete_topics(work)
    need("--undelete" in kafsck.run(work, "check", "--all", *cluster.configs()), "check does not name --undelete")
    options = ["--undelete=orders", "--as=orders", "--undelete=accounts", "--as=accounts-old"]
    rescue(kafsck, work, cluster.configs(), *options)

    with cluster.running() as client:
        serves_acknowledged(cluster, client)
        state = client.state()
    configs, old_configs = ({it["name"]: it["values"] for it in side["configs"]} for side in (state, before.state))
    same(configs, old_configs | {"accounts": {}, "accounts-old": old_configs["accounts"]}, "configs")
    offsets, old_offsets = (
        {it["topic"]: it["offset"] for it in side["group_offsets"]} for side in (state, before.state)
    )
    old_offsets["accounts-old"] = old_offsets.pop("accounts")
    same(offsets, old_offsets, f"the offsets of {GROUP}")


def zookeeper_volume(kafsck: Kafsck, work: Path) -> None:
    """Two log directories of a killed 2.8 broker, without topic ids, are given the settings of a KRaft node."""
    old = Target.named("2.8.2-zookeeper")
    node = fixtures.unpack("killed", work / "node", old)
    given = [f"--config={Server.combined(work / 'settings', [node / 'd1', node / 'd2'], {}).properties}"]
    need_advice_to_rescue(kafsck, work, given)
    rescue(kafsck, work, given, "--journal", "journal")

    start = start_broker(node, work / "broker", {"broker.session.timeout.ms": 9000})
    start.need_all_online()
    wanted = fixtures.read_json(fixtures.started_file(old))["killed"]
    same(start.seen["groups"], wanted["groups"], "the groups' offsets")
    served, recorded_partitions = (
        {name: seen for name, seen in side["partitions"].items() if not name.startswith("__")}
        for side in (start.seen, wanted)
    )
    same(served, recorded_partitions, "what clients read and append")


def tiered_topic(kafsck: Kafsck, work: Path) -> None:
    """No copy of the metadata is left to say that the topic's first segments are remote."""
    log_dir = work / "d1"
    with tiered.server(work, log_dir, work / "bucket") as server, Client([server.address]) as client:
        server.format()
        server.start()
        configs = {"remote.storage.enable": "true", "internal.segment.bytes": "16384", "local.retention.ms": "1"}
        client.create("archive", [1], configs)
        records = client.send("archive", distinct_batches("early", 60))
        wait_until(lambda: len([*log_dir.glob("archive-0/*.log")]) == 1, "only the active segment was local")
        client.configure("archive", {"local.retention.ms": str(HOUR_MS)})
        records |= client.send("archive", distinct_batches("late", 5))
        server.stop()

        shutil.rmtree(log_dir / METADATA)
        (log_dir / "meta.properties").unlink()
        server.format()
        given = [f"--config={server.properties}"]
        need_advice_to_rescue(kafsck, work, given)
        rescue(kafsck, work, given)

        for _ in range(2):
            server.start()
            client.await_in_sync("archive", [1])
            records |= client.send("archive", [[("next", "record")]])
            same(client.read("archive"), records, "archive, from both tiers")
            server.stop()
