"""The commands of docs/recipes.md, as they are written there, with DuckDB, kcat and a real broker."""

import json
import os
import re
import subprocess
from collections import Counter
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from conformance import fixtures
from conformance.kafsck import Kafsck
from conformance.registry.record import NAME
from conformance.server import Server
from conformance.trials import Trials, need, same

FIXTURES = fixtures.DIRECTORY / "registry"


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...] = ()


PLAIN = [
    Record(b"alice", 'text with "quotes", $HOME, Zürich\nand a second line\n'.encode()),
    Record(b"\0\0\0\0\x01\x02a", b"\0\0\0\0\x02valid UTF-8"),
    Record(bytes(range(256)), bytes(reversed(range(256))) * 40),
    Record(b"2026-03-01", b"<key: <end:"),
    Record(None, b"no key"),
    Record(b"alice", None),
    Record(None, None),
]
EMPTY = [Record(b"", b"empty key"), Record(b"empty value", b""), Record(b"", b"")]
HEADERS = (("trace", b"it's $(a) b=c\n"), ("trace", b"again"), ("null", None), ("empty", b""))
WITH_HEADERS = [Record(b"bob", b"\xff", HEADERS), Record(b"bob", None, HEADERS[:1])]


def trials(kafsck: Kafsck) -> Trials:
    yield "duckdb", partial(loads_into_duckdb, kafsck)
    yield "kcat", partial(produces_again, kafsck)


def blocks(language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", (fixtures.ROOT / "docs" / "recipes.md").read_text(), re.DOTALL)


def shell(kafsck: Kafsck, cwd: Path, script: str, broker: str = "") -> int:
    environment = os.environ | {"BROKER": broker, "PATH": f"{kafsck.binary.parent}:{os.environ['PATH']}"}
    return subprocess.run(["bash", "-o", "pipefail", "-c", script], cwd=cwd, env=environment, timeout=120).returncode


def load(cwd: Path) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute(f"SET file_search_path = '{cwd}'")
    database.execute(blocks("sql")[0])
    return database


def loads_into_duckdb(kafsck: Kafsck, work: Path) -> None:
    node = fixtures.extract(FIXTURES / f"{NAME}.tar.zst", "clean", work / "node")
    same(shell(kafsck, node, blocks("sh")[0]), 0, "the status of the dump")
    rows = map(json.loads, (FIXTURES / f"{NAME}.decoded.jsonl").read_text().splitlines())
    orders = [row["value"] for row in rows if row["topic"] == "orders" and "status" in (row["value"] or {})]
    wanted = [
        (status, count, sum(Decimal(order["total"]) for order in orders if order["status"] == status))
        for status, count in sorted(Counter(order["status"] for order in orders).items())
    ]
    same(load(node).execute(blocks("sql")[1]).fetchall(), wanted, "totals by status")


def produces_again(kafsck: Kafsck, work: Path) -> None:
    dump, all_at_once, one_by_one = blocks("sh")
    with Server.combined(work, [work / "d1"], {}) as server:
        server.format()
        server.start()
        settings = {"bootstrap.servers": server.address}
        admin, producer = AdminClient(settings), Producer(settings)
        for created in admin.create_topics([NewTopic(name, 1, 1) for name in ("orders", "orders-copy")]).values():
            created.result()
        written: list[Record] = []

        def replay(more: list[Record], recipe: str) -> tuple[int, list[Record]]:
            for key, value, headers in more:
                producer.produce("orders", key=key, value=value, headers=list(headers))
            need(producer.flush(60) == 0, "orders was not written")
            written.extend(more)
            same(shell(kafsck, work, dump), 0, "the status of the dump")
            loaded = load(work).execute('SELECT key, value FROM records ORDER BY "offset"').fetchall()
            same(loaded, [record[:2] for record in written], "the bytes in DuckDB")
            before = len(consume(server))
            return shell(kafsck, work, recipe, server.address), consume(server)[before:]

        same(replay(PLAIN, all_at_once), (0, PLAIN), "the copy without headers")
        same(replay(EMPTY + WITH_HEADERS, one_by_one), (0, written), "the copy with headers")
        status, sent = replay([Record(b"k", b"v", (("binary", b"\0\1"),))], one_by_one)
        need(status != 0 and not sent, "a binary header did not stop the recipe")


def consume(server: Server) -> list[Record]:
    consumer = Consumer({"bootstrap.servers": server.address, "group.id": "none", "enable.auto.commit": False})
    start = TopicPartition("orders-copy", 0, 0)
    _, end = consumer.get_watermark_offsets(start, timeout=30)
    consumer.assign([start])
    messages = consumer.consume(end, timeout=30) if end else []
    consumer.close()
    return [Record(message.key(), message.value(), tuple(message.headers() or ())) for message in messages]
