"""Kafka servers on loopback: their settings and their processes."""

import socket
import subprocess
from pathlib import Path
from typing import Self

from conformance import kafka
from conformance.target import MAIN, Target
from conformance.trials import need, wait_until

CLUSTER_ID = "kafsckLabCluster00001A"
TWENTY_YEARS_MS = 20 * 365 * 86_400_000
STARTED = "BROKER: startup finished"
Settings = dict[str, object]

# A server that starts quickly and lets nothing recorded expire.
COMMON: Settings = {
    "auto.create.topics.enable": "false",
    "broker.session.timeout.ms": 2000,
    "broker.heartbeat.interval.ms": 100,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 65536,
    "log.retention.ms": TWENTY_YEARS_MS,
    "log.roll.ms": TWENTY_YEARS_MS,
    "metadata.max.retention.ms": TWENTY_YEARS_MS,
    "metadata.max.idle.interval.ms": 0,
    "offsets.retention.minutes": TWENTY_YEARS_MS // 60_000,
    "producer.id.expiration.ms": 2**31 - 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 2_000_000_000,
    "offsets.topic.num.partitions": 2,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}
# Compaction, retention and metadata snapshots happen within a second or so.
EAGER: Settings = {
    "log.cleaner.backoff.ms": 200,
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 500,
    "log.segment.delete.delay.ms": 100,
    "metadata.log.max.record.bytes.between.snapshots": 4096,
}
AUTHORIZER: Settings = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}
ZOOKEEPER_AUTHORIZER = AUTHORIZER | {"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer"}


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Server:
    """One Kafka process, with its settings, its log and any ZooKeeper data in `home`.

    Leaving its `with` block kills it.
    """

    def __init__(self, home: Path, address: str, settings: Settings, target: Target = MAIN) -> None:
        self.address, self.target = address, target
        self.properties, self.log_path = home / "server.properties", home / "server.log"
        self.zookeeper_data = home / "zookeeper"
        self.process: subprocess.Popen[bytes] | None = None
        self.settings = COMMON | ({} if target.uses_zookeeper else {"controller.listener.names": "CONTROLLER"})
        self.settings |= settings
        home.mkdir(parents=True, exist_ok=True)
        self.properties.write_text("".join(f"{key}={value}\n" for key, value in self.settings.items()))

    @classmethod
    def combined(cls, home: Path, log_dirs: list[Path], settings: Settings, target: Target = MAIN) -> Self:
        """Node 1, as both broker and controller."""
        address, controller = free_address(), free_address()
        own: Settings = {"log.dirs": ",".join(map(str, log_dirs))}
        if target.uses_zookeeper:
            own |= {"broker.id": 1, "listeners": f"PLAINTEXT://{address}", "zookeeper.connect": controller}
            return cls(home, address, own | settings, target)
        own |= {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{address},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
        }
        if not target.is_before("4.1"):
            own["advertised.listeners"] = own["listeners"]
        elif not target.is_before("3.9"):
            own["group.coordinator.rebalance.protocols"] = "classic,consumer"
        return cls(home, address, own | settings, target)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def log(self) -> str:
        """What every run so far has logged."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def program(self) -> str:
        return "BrokerWithZooKeeper" if self.target.uses_zookeeper else "Broker"

    @property
    def class_cache(self) -> Path:
        """A class data sharing archive, which makes a start cheaper. The first probe writes it."""
        return kafka.program_jar(self.program, self.target.release).with_suffix(".jsa")

    def format(self, *options: str) -> None:
        arguments = ["format", "-c", self.properties, "-t", CLUSTER_ID, *options]
        kafka.output_of("kafka.tools.StorageTool", *arguments, release=self.target.release)

    def launch(self, *jvm_options: str) -> None:
        """Starts the process, and does not wait for it."""
        jvm = [*kafka.QUICK_JVM, "-Xlog:disable", *(jvm_options or [f"-XX:SharedArchiveFile={self.class_cache}"])]
        if self.target.is_before("3.8") and self.settings.get("log.initial.task.delay.ms") == 0:
            jvm.append("-Dretention.at.once=true")
        arguments = [self.properties, self.zookeeper_data]
        command = kafka.java(self.program, *arguments, release=self.target.release, level="info", jvm=tuple(jvm))
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def start(self) -> None:
        """Returns once the server is serving."""
        earlier = len(self.log)
        self.launch()

        def started() -> bool:
            need(self.is_running, f"Kafka exited: see {self.log_path}")
            return STARTED in self.log[earlier:]

        wait_until(started, f"Kafka started: see {self.log_path}")

    def halt(self) -> None:
        """Ends it without a shutdown. Unlike a kill, this lets the JVM write a class cache."""
        if self.process:
            self.process.communicate()

    def stop(self) -> None:
        """A clean shutdown, by SIGTERM."""
        if process := self.process:
            process.terminate()
            wait_until(lambda: process.poll() is not None, f"Kafka stopped: see {self.log_path}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
