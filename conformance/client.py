"""Kafka's Java clients, driven through java/Client.java. Every topic has one partition."""

import json
import subprocess
from typing import Any, Self

from conformance import kafka
from conformance.trials import Json, need, wait_until

# A key, and a value or a tombstone.
Record = tuple[str, str | None]


def distinct_batches(prefix: str, count: int) -> list[list[Record]]:
    """Batches of about 1 kB, in which no key occurs twice."""
    return [[(f"{prefix}-{batch}-{n}", f"{batch * n:080}") for n in range(10)] for batch in range(count)]


def latest_values(records: dict[int, Record]) -> dict[str, str]:
    latest = dict(records[offset] for offset in sorted(records))
    return {key: value for key, value in latest.items() if value is not None}


class Client:
    def __init__(self, addresses: list[str]) -> None:
        command = kafka.java("Client", ",".join(addresses), level="off")
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def create(self, topic: str, replicas: list[int], configs: dict[str, str]) -> None:
        self.ask("create", topic, replicas=replicas, configs=configs)

    def delete(self, topic: str) -> None:
        self.ask("delete", topic)

    def delete_records(self, topic: str, below: int) -> None:
        self.ask("delete-records", topic, offset=below)

    def commit(self, topic: str, group: str, offset: int) -> None:
        self.ask("commit", topic, group=group, offset=offset)

    def admit(self, topic: str, user: str, password: str) -> None:
        """Gives the user a SCRAM credential, a quota, and an ACL to read the topic."""
        self.ask("admit", topic, login=(user, password))

    def state(self) -> Json:
        """What the admin API reports and only a client changes: topic ids, configs, access, group offsets."""
        return dict(self.ask("state", ""))

    def configure(self, topic: str, configs: dict[str, str]) -> None:
        self.ask("configure", topic, configs=configs)

    def reassign(self, topic: str, replicas: list[int]) -> None:
        self.ask("reassign", topic, replicas=replicas)

    def send(self, topic: str, batches: list[list[Record]]) -> dict[int, Record]:
        """Returns the records by the offsets that were acknowledged, with acks=all."""
        records = [record for batch in batches for record in batch]
        return dict(zip(self.ask("send", topic, batches=batches), records, strict=True))

    def read(self, topic: str, login: tuple[str, str] | None = None) -> dict[int, Record]:
        """`login` is a SCRAM user and password, for addresses that need one."""
        return {offset: (key, value) for offset, key, value in self.ask("read", topic, login=login)}

    def await_in_sync(self, topic: str, brokers: list[int]) -> None:
        def in_sync() -> bool:
            state = self.ask("describe", topic)
            return sorted(state["isr"]) == brokers and state["leader"] in brokers

        wait_until(in_sync, f"the ISR of {topic} was {brokers}")

    def ask(self, operation: str, topic: str, **arguments: object) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps({"op": operation, "topic": topic, **arguments}), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        need("error" not in reply, f"{operation} {topic}: {reply.get('error')}")
        return reply["result"]
