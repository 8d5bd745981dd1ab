"""Records what Confluent's serializers write through a real broker, and what its deserializers read from that.

No registry runs. The serializers use Confluent's mock client, and this writes its schemas to `_schemas` in the layout
of Confluent Schema Registry.
"""

import base64
import importlib
import json
import struct
import subprocess
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.common.protobuf import protobuf_to_decimal
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from conformance import fixtures, kafka
from conformance.registry import workload
from conformance.registry.workload import text
from conformance.server import Server
from conformance.trials import Json, need

NAME = f"kafka-{kafka.RELEASE}-registry"
PROTO = Path(__file__).parent / "proto"
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}
# A serializer, and the deserializer that gives its data back.
Serde = tuple[Callable[..., Any], Callable[..., Any]]


@dataclass
class Recording:
    client: Any = field(default_factory=lambda: SchemaRegistryClient.new_client({"url": "mock://"}))
    # By topic: each record's key, value and headers, and what they decode to.
    records: dict[str, list[tuple[bytes | None, bytes | None, Any]]] = field(default_factory=dict)
    expected: dict[str, list[Json]] = field(default_factory=dict)

    def add(self, topic: str, key: object, value: object, of_key: Serde | None, of_value: Serde) -> None:
        headers: list[tuple[str, bytes]] = []
        written: list[Any] = []
        read = {}
        for part, data, serde in ((MessageField.KEY, key, of_key), (MessageField.VALUE, value, of_value)):
            context = SerializationContext(topic, part, headers)
            written.append(serde[0](data, context) if serde else data)
            read[part.value] = as_json(serde[1](written[-1], context)) if serde else None
        self.records.setdefault(topic, []).append((written[0], written[1], headers))
        self.expected.setdefault(topic, []).append(read)

    def reference(self, name: str, subject: str, schema: Any) -> Any:
        self.client.register_schema(subject, schema)
        return SchemaReference(name, subject, 1)

    def avro(self, schema: object, *references: Any, conf: Json | None = None) -> Serde:
        parsed = Schema(text(schema), "AVRO", list(references)) if references else text(schema)
        return AvroSerializer(self.client, parsed, conf=conf), AvroDeserializer(self.client)

    def protobuf(self, topic: str, name: str, values: list[Json], conf: Json | None = None) -> None:
        of_type = message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName(name))
        serde = ProtobufSerializer(of_type, self.client, conf), ProtobufDeserializer(of_type)
        for number, value in enumerate(values):
            self.add(topic, f"key-{number}".encode(), json_format.ParseDict(value, of_type()), None, serde)


def as_json(data: Any) -> Any:
    """What a deserializer gave, in the forms of docs/schemas.md."""
    match data:
        case dict():
            return {key: as_json(value) for key, value in data.items()}
        case list():
            return [as_json(item) for item in data]
        case datetime() | time():
            return data.isoformat(timespec="microseconds" if data.microsecond % 1000 else "milliseconds").replace(
                "+00:00", "Z"
            )
        case date() | uuid.UUID():
            return str(data)
        case Decimal():
            return f"{data:f}"
        case bytes():
            return base64.b64encode(data).decode()
        case _ if hasattr(data, "DESCRIPTOR"):
            options = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
            fields = json_format.MessageToDict(data, **options)
            return fields | ({"weight": as_json(protobuf_to_decimal(data.weight))} if "weight" in fields else {})
    return data


def compile_protos(work: Path) -> None:
    """Adds proto/ to the default pool."""
    known = [meta_pb2, decimal_pb2, *(importlib.import_module(f"google.type.{name}_pb2") for name in ("date", "money"))]
    files = [module.DESCRIPTOR for module in known]
    for name in ("any", "descriptor", "duration", "field_mask", "struct", "timestamp", "wrappers"):
        files.append(importlib.import_module(f"google.protobuf.{name}_pb2").DESCRIPTOR)
    imports = descriptor_pb2.FileDescriptorSet()
    for file in files:
        file.CopyToProto(imports.file.add())
    (work / "imports").write_bytes(imports.SerializeToString())
    sources = sorted(path.relative_to(PROTO) for path in PROTO.rglob("*.proto"))
    options = [f"--descriptor_set_in={work / 'imports'}", f"--descriptor_set_out={work / 'compiled'}", "-I."]
    subprocess.run(["protoc", *options, *sources], cwd=PROTO, check=True)
    for file in descriptor_pb2.FileDescriptorSet.FromString((work / "compiled").read_bytes()).file:
        descriptor_pool.Default().AddSerializedFile(file.SerializeToString())


def serialize() -> Recording:
    it = Recording()
    address = it.reference("shop.Address", "address", Schema(text(workload.ADDRESS), "AVRO"))
    customer = it.reference("shop.Customer", "customer", Schema(text(workload.CUSTOMER), "AVRO", [address]))
    of_key, first, order = it.avro(workload.ORDER_KEY), it.avro(workload.FIRST_ORDER), it.avro(workload.ORDER, customer)
    for number in range(44):
        value, of_value = ({"number": number, "note": None}, first) if number < 2 else (workload.order(number), order)
        it.add("orders", {"region": "eu", "number": number}, None if number == 43 else value, of_key, of_value)

    for schema, primitive in (("string", "héllo"), ("bytes", b"\0\xff"), (["null", "long"], 2**63 - 1)):
        it.add("primitives", "alice", primitive, it.avro("string"), it.avro(schema))
    # Each of these longs begins with a zero byte, and all but the first with what could be a schema id.
    for key in (7, 20_000_000, 0x6_044142, 1_772_366_400_000):
        it.add("counters", struct.pack(">q", key), {"number": key, "note": "long key"}, None, first)
    it.add("retired", None, {"city": "Lima", "zip": 1}, None, it.avro(workload.ADDRESS | {"name": "OldAddress"}))

    for topic in ("shipments", "shipments-text"):
        it.protobuf(topic, "shop.Shipment", [workload.shipment(number) for number in range(13)])
        it.protobuf(topic, "shop.Numbers", [workload.numbers(1), workload.numbers(-1), {}])
        it.protobuf(topic, "shop.Shipment.Parcel", [{"length": 1.5}])
        it.protobuf(topic, "shop.Legacy", [{"id": 0}, {"id": 1, "line": [{"count": 2}, {}], "[shop.note]": "old"}])

    json_address = it.reference("address.json", "json-address", Schema(text(workload.JSON_ADDRESS), "JSON"))
    review = Schema(text(workload.JSON_REVIEW), "JSON", [json_address])
    reviews = JSONSerializer(review, it.client), JSONDeserializer(None, schema_registry_client=it.client)
    for number, city in enumerate(workload.CITIES):
        it.add("reviews", None, {"stars": number, "from": {"city": city}}, None, reviews)

    key_in_header, in_header = it.avro(workload.ORDER_KEY, conf=IN_HEADER), it.avro(workload.ADDRESS, conf=IN_HEADER)
    it.add("headers", {"region": "north", "number": 1}, {"city": "Lagos", "zip": None}, key_in_header, in_header)
    it.protobuf("headers", "shop.Numbers", [workload.numbers(1)], IN_HEADER)
    return it


def registry_records(client: Any) -> list[tuple[bytes | None, bytes | None, Any]]:
    """The subject of `retired` ends with a soft and a hard delete. `shipments-text` has its schemas as text."""
    entries: list[tuple[Json, Json | None]] = [({"keytype": "NOOP", "magic": 0}, None)]
    entries.append(({"keytype": "CONFIG", "subject": None, "magic": 0}, {"compatibilityLevel": "NONE"}))
    versions = [
        client.get_version(name, number) for name in client.get_subjects() for number in client.get_versions(name)
    ]
    for it in sorted(versions, key=lambda version: int(version.schema_id)):
        key = {"keytype": "SCHEMA", "subject": it.subject, "version": it.version, "magic": 1}
        value = {"subject": it.subject, "version": it.version, "id": it.schema_id, "guid": it.guid}
        value |= {} if it.schema.schema_type == "AVRO" else {"schemaType": it.schema.schema_type}
        value |= {"references": [ref.to_dict() for ref in it.schema.references]} if it.schema.references else {}
        value |= {"schema": it.schema.schema_str, "deleted": False}
        if it.subject in ("shipments-text-value", "shop/common.proto"):
            name = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(it.schema.schema_str)).name
            value["schema"] = (PROTO / name).read_text()
        entries.append((key, value))
        if it.subject == "retired-value":
            entries += [(key, value | {"deleted": True}), (key, None)]
    return [(text(key).encode(), text(value).encode() if value else None, []) for key, value in entries]


def run(work: Path, out: Path) -> None:
    compile_protos(work)
    recording, node = serialize(), work / "recording" / "clean"
    topics = {"_schemas": registry_records(recording.client)} | recording.records
    with Server.combined(work, [node / "d1", node / "d2"], {"log.index.size.max.bytes": 4096}) as server:
        server.format()
        server.start()
        admin = AdminClient({"bootstrap.servers": server.address})
        producer = Producer({"bootstrap.servers": server.address, "batch.num.messages": 4})
        for topic, records in topics.items():
            admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
            for key, value, headers in records:
                producer.produce(topic, key=key, value=value, headers=headers)
            need(producer.flush(60) == 0, f"{topic} was not written")
        del admin, producer
        server.stop()
    out.mkdir(parents=True, exist_ok=True)
    fixtures.pack(node.parent, out / f"{NAME}.tar.zst")
    lines = [json.dumps({"topic": topic, **row}) for topic, rows in recording.expected.items() for row in rows]
    (out / f"{NAME}.decoded.jsonl").write_text("\n".join(lines) + "\n")
    print(f"recorded {NAME}", file=sys.stderr)
