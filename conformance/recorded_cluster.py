"""A cluster of three brokers that is filled and killed once. Each drill damages and starts a copy of it."""

import atexit
import functools
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from conformance.client import Client, Record, distinct_batches, latest_values
from conformance.damage.node import CLEANER, HIGH_WATERMARK, METADATA, Node
from conformance.server import AUTHORIZER, EAGER, STARTED, Server, Settings, free_address
from conformance.trials import Json, need, same, wait_until

BROKERS = (1, 2, 3)
LOG_DIRS = ("d1", "d2")
METADATA_DIR = "meta"
# Each topic has one partition. The first replica is its leader.
REPLICAS = {"orders": [1, 2, 3], "payments": [2, 3, 1], "accounts": [3, 1, 2], "balances": [1, 3, 2]}
COMPACTED = ("accounts", "balances")
# The group has an offset in each topic, and the user may read one of them.
GROUP, USER, PASSWORD, READABLE = "billing", "auditor", "example-password", "orders"
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"
SETTINGS: Settings = {
    **EAGER,
    **AUTHORIZER,
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,LOGIN:SASL_PLAINTEXT",
    "listener.name.login.sasl.enabled.mechanisms": "SCRAM-SHA-256",
    "listener.name.login.scram-sha-256.sasl.jaas.config": f"{SCRAM_MODULE} required;",
    "offsets.topic.replication.factor": len(BROKERS),
    # Long enough that a busy machine fences no broker and deposes no controller.
    "broker.session.timeout.ms": 9000,
    "broker.heartbeat.interval.ms": 500,
    "controller.quorum.fetch.timeout.ms": 4000,
    "min.insync.replicas": 2,
    "replica.high.watermark.checkpoint.interval.ms": 200,
}


@dataclass(frozen=True)
class Layout:
    controllers: tuple[int, ...]
    is_dynamic: bool

    @property
    def nodes(self) -> list[int]:
        return sorted({*BROKERS, *self.controllers})


COMBINED = Layout(controllers=BROKERS, is_dynamic=False)
ISOLATED = Layout(controllers=(11, 12, 13), is_dynamic=True)


@dataclass(frozen=True)
class Cluster:
    """Node N's directories are in `root`/nN. Its settings and its output are in `root`/servers/nN."""

    root: Path
    layout: Layout
    broker_addresses: dict[int, str]
    # These listeners ask for a SCRAM login. On the others, everyone is a super user.
    login_addresses: dict[int, str]
    # A dynamic quorum stores them in its log, so every copy uses the same ones.
    controller_addresses: dict[int, str]
    # By topic and offset.
    acknowledged: dict[str, dict[int, Record]] = field(default_factory=dict)
    # What `Client.state` gave when the recording ended.
    state: Json = field(default_factory=dict)
    # They replace the usual ones.
    settings: Settings = field(default_factory=dict)

    def with_records(self, topic: str, records: dict[int, Record]) -> Self:
        return replace(self, acknowledged=self.acknowledged | {topic: self.acknowledged.get(topic, {}) | records})

    def copied_to(self, root: Path) -> Self:
        root.mkdir(exist_ok=True)
        subprocess.run(["cp", "-a", "--sparse=always", *map(self.home, self.layout.nodes), root], check=True)
        return replace(self, root=root)

    def home(self, node: int) -> Path:
        return self.root / f"n{node}"

    def disk(self, node: int) -> Node:
        return Node(self.home(node), LOG_DIRS)

    def metadata_log(self, node: int) -> Path:
        return self.home(node) / METADATA_DIR / METADATA

    def server(self, node: int) -> Server:
        roles = {"broker": self.broker_addresses.get(node), "controller": self.controller_addresses.get(node)}
        addresses = {
            "PLAINTEXT": roles["broker"],
            "LOGIN": self.login_addresses.get(node),
            "CONTROLLER": roles["controller"],
        }
        listeners = ",".join(f"{name}://{address}" for name, address in addresses.items() if address)
        settings: Settings = {
            "node.id": node,
            "process.roles": ",".join(role for role, address in roles.items() if address),
            "listeners": listeners,
            "advertised.listeners": listeners,
            "metadata.log.dir": self.home(node) / METADATA_DIR,
            "log.dirs": ",".join(
                str(self.home(node) / name) for name in (LOG_DIRS if node in BROKERS else [METADATA_DIR])
            ),
        }
        if self.layout.is_dynamic:
            settings["controller.quorum.bootstrap.servers"] = ",".join(self.controller_addresses.values())
        else:
            voters = (f"{voter}@{address}" for voter, address in self.controller_addresses.items())
            settings["controller.quorum.voters"] = ",".join(voters)
        address = roles["broker"] or self.controller_addresses[node]
        return Server(self.root / "servers" / f"n{node}", address, SETTINGS | settings | self.settings)

    def configs(self) -> list[str]:
        """The arguments that give kafsck the whole cluster."""
        return [f"--config={self.server(node).properties}" for node in self.layout.nodes]

    def format_anew(self, voter: int) -> None:
        """The voter's metadata volume is lost, and its start script formats a new one."""
        shutil.rmtree(self.home(voter) / METADATA_DIR)
        self.server(voter).format("--ignore-formatted", *(["--no-initial-controllers"] * self.layout.is_dynamic))

    @contextmanager
    def launched(self, nodes: Iterable[int]) -> Iterator[list[Server]]:
        """It does not wait for them. At the end they are killed together, so that none sees another go."""
        with ExitStack() as stack:
            servers = [stack.enter_context(self.server(node)) for node in nodes]
            for server in servers:
                server.log_path.unlink(missing_ok=True)
                server.launch()
            yield servers
            for server in servers:
                assert server.process
                server.process.kill()

    @contextmanager
    def running(self, last: tuple[int, ...] = ()) -> Iterator[Client]:
        """The nodes in `last` start once the others have."""
        with ExitStack() as stack:
            servers: list[Server] = []

            def have_started() -> bool:
                for server in servers:
                    need(server.is_running, f"Kafka exited: see {server.log_path}")
                return all(STARTED in server.log for server in servers)

            for nodes in ([node for node in self.layout.nodes if node not in last], last):
                servers += stack.enter_context(self.launched(nodes))
                wait_until(have_started, f"every node started: see {self.root / 'servers'}", timeout_s=240)
            with Client(list(self.broker_addresses.values())) as client:
                yield client


@functools.cache
def recorded(layout: Layout) -> Cluster:
    root = Path(tempfile.mkdtemp(prefix="kafsck-recorded-cluster-"))
    with_listener = (BROKERS, BROKERS, layout.controllers)
    brokers, logins, controllers = ({node: free_address() for node in nodes} for nodes in with_listener)
    cluster = Cluster(root, layout, brokers, logins, controllers)
    voters = ",".join(f"{node}@{address}:DirectoryIdNode{node}0000A" for node, address in controllers.items())
    for node in layout.nodes:
        quorum = ["--initial-controllers", voters] if node in controllers else ["--no-initial-controllers"]
        cluster.server(node).format(*(quorum if layout.is_dynamic else []))
    with cluster.running() as client:
        fill(cluster, client)
    forget_lost_candidacies(cluster)
    # The logs of a recording that failed are kept.
    atexit.register(shutil.rmtree, root)
    return cluster


def forget_lost_candidacies(cluster: Cluster) -> None:
    """Kafka 4.4.0 restarts a voter that lost the last election as a candidate of that same epoch. It then exits if a
    peer rejects its vote request in time, whatever is on the disks. So it is made a voter that never voted."""
    for voter in cluster.layout.controllers:
        file = cluster.metadata_log(voter) / "quorum-state"
        state = json.loads(file.read_text())
        if state["votedId"] == voter != state["leaderId"]:
            no_vote = {"votedId": -1} | ({"votedDirectoryId": "A" * 22} if cluster.layout.is_dynamic else {})
            file.write_text(json.dumps(state | no_vote, separators=(",", ":")))


def fill(cluster: Cluster, client: Client) -> None:
    """Each log gets several small segments, and then 30 kB in its active one, which the cleaner leaves alone."""
    for topic, replicas in REPLICAS.items():
        compacted = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"} if topic in COMPACTED else {}
        client.create(topic, replicas, {"internal.segment.bytes": "16384"} | compacted)
        batches: list[list[Record]] = [[("closed", "old")], *distinct_batches("early", 30), [("closed", None)]]
        batches += distinct_batches("early", 10) + distinct_batches("middle", 20)
        cluster.acknowledged[topic] = client.send(topic, batches)
        client.configure(topic, {"internal.segment.bytes": "1048576"})
    for topic in REPLICAS:
        cluster.acknowledged[topic] |= client.send(topic, distinct_batches("late", 30))
        client.await_in_sync(topic, list(BROKERS))
    client.admit(READABLE, USER, PASSWORD)
    for offset, topic in enumerate(REPLICAS, start=100):
        client.commit(topic, GROUP, offset)

    def is_checkpointed(node: Node, topic: str) -> bool:
        partition = f"{topic}-0"
        wanted = {HIGH_WATERMARK: max(cluster.acknowledged[topic]) + 1}
        if topic in COMPACTED:
            wanted[CLEANER] = int(node.files(partition, "*.log")[-1].path.stem)
        return all(
            f"{topic} 0 {offset}\n".encode() in node.checkpoint(name, partition).data for name, offset in wanted.items()
        )

    wait_until(
        lambda: all(is_checkpointed(cluster.disk(node), topic) for node in BROKERS for topic in REPLICAS),
        f"every replica was compacted and had its high watermark checkpointed: see {cluster.root}",
    )
    cluster.state.update(client.state())


def serves_acknowledged(cluster: Cluster, client: Client) -> Cluster:
    """Every ISR fills, and each topic takes one more record and serves them all. Returns the cluster with those."""
    for topic, acknowledged in cluster.acknowledged.items():
        client.await_in_sync(topic, list(BROKERS))
        sent = client.send(topic, [[("next", "record")]])
        same(list(sent), [max(acknowledged) + 1], f"the offset of the next record of {topic}")
        cluster = cluster.with_records(topic, sent)
        served, wanted = client.read(topic), cluster.acknowledged[topic]
        if topic.startswith(COMPACTED):
            need(served.items() <= wanted.items(), f"{topic} serves a record that was never written")
            same(latest_values(served), latest_values(wanted), topic)
        else:
            same(served, wanted, topic)
    return cluster
