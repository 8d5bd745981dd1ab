"""Kafka servers on loopback: their settings and their processes."""

import socket
import subprocess
from pathlib import Path
from typing import Self

from conformance import kafka
from conformance.trials import need, wait_until

CLUSTER_ID = "kafsckLabCluster00001A"
TWENTY_YEARS_MS = 20 * 365 * 86_400_000
Settings = dict[str, object]

# A server that starts quickly and lets nothing recorded expire.
COMMON: Settings = {
    "controller.listener.names": "CONTROLLER",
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


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Server:
    """One Kafka process, with its settings and log in `home`. Leaving its `with` block kills it."""

    def __init__(self, home: Path, address: str, settings: Settings, release: str = kafka.RELEASE) -> None:
        self.address, self.release = address, release
        self.properties, self.log_path = home / "server.properties", home / "server.log"
        self.process: subprocess.Popen[bytes] | None = None
        home.mkdir(parents=True, exist_ok=True)
        self.properties.write_text("".join(f"{key}={value}\n" for key, value in (COMMON | settings).items()))

    @classmethod
    def combined(cls, home: Path, log_dirs: list[Path], settings: Settings, release: str = kafka.RELEASE) -> Self:
        """Node 1, as both broker and controller."""
        address, controller = free_address(), free_address()
        listeners = f"PLAINTEXT://{address},CONTROLLER://{controller}"
        own: Settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": listeners,
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": ",".join(map(str, log_dirs)),
        }
        if kafka.is_before_4_1(release):
            own["group.coordinator.rebalance.protocols"] = "classic,consumer"
        else:
            own["advertised.listeners"] = listeners
        return cls(home, address, own | settings, release)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def log(self) -> str:
        """What every run so far has logged."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def format(self, *options: str) -> None:
        arguments = ["format", "-c", self.properties, "-t", CLUSTER_ID, *options]
        kafka.output_of("kafka.tools.StorageTool", *arguments, release=self.release)

    def start(self) -> None:
        """Returns once the server is serving."""
        earlier = len(self.log)
        with self.log_path.open("a") as log:
            command = kafka.java("kafka.Kafka", self.properties, release=self.release, level="info")
            process = self.process = subprocess.Popen(command, stdout=log, stderr=log)

        def started() -> bool:
            need(process.poll() is None, f"Kafka exited: see {self.log_path}")
            return "Kafka Server started" in self.log[earlier:]

        wait_until(started, f"Kafka started: see {self.log_path}")

    def stop(self) -> None:
        """A clean shutdown, by SIGTERM."""
        if process := self.process:
            process.terminate()
            wait_until(lambda: process.poll() is not None, f"Kafka stopped: see {self.log_path}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
