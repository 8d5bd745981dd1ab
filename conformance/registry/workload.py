"""Invented schemas and data."""

import json
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from conformance.trials import Json

START = datetime(2026, 3, 1, 12, 0, 0, tzinfo=UTC)
CITIES = ("Zürich", "Lagos", "東京", "Lima")


def record(name: str, /, **fields: object) -> Json:
    listed = [{"name": field, "type": of_type} for field, of_type in fields.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": listed}


def logical(name: str, of_type: str, **attributes: object) -> Json:
    return {"type": of_type, "logicalType": name, **attributes}


ADDRESS = record("Address", city="string", zip=["null", "int"])
CUSTOMER = record("Customer", name="string", address="shop.Address")
ORDER_KEY = record("OrderKey", region="string", number="long")
FIRST_ORDER = record("Order", number="long", note=["null", "string"])
ORDER = record(
    "Order",
    number="long",
    note=["null", "string"],
    customer="shop.Customer",
    status={"type": "enum", "name": "Status", "symbols": ["NEW", "PAID", "SENT"]},
    is_gift="boolean",
    weight="double",
    rating="float",
    total=logical("decimal", "bytes", precision=12, scale=2),
    rate=logical("decimal", "fixed", size=20, precision=45, scale=10) | {"name": "Rate"},
    token=logical("uuid", "string"),
    placed=logical("timestamp-millis", "long"),
    seen=logical("timestamp-micros", "long"),
    local=logical("local-timestamp-millis", "long"),
    due=logical("date", "int"),
    opens=logical("time-millis", "int"),
    closes=logical("time-micros", "long"),
    tags={"type": "array", "items": "string"},
    counts={"type": "map", "values": "int"},
    checksum={"type": "fixed", "name": "Checksum", "size": 4},
    blob="bytes",
    replaces=["null", "shop.Order"],
)

JSON_ADDRESS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
JSON_REVIEW = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "Review",
    "type": "object",
    "properties": {"stars": {"type": "integer", "maximum": 5}, "from": {"$ref": "address.json"}},
    "required": ["stars"],
}


def order(number: int) -> Json:
    when = START + timedelta(days=number * 400 - 30_000, milliseconds=number + 1)
    return {
        "number": (-3) ** (number % 40),
        "note": [None, "leave at the door", 'say "hi"\n\x1b[31m\x9b\u202e'][number % 3],
        "customer": {"name": f"customer-{number}", "address": {"city": CITIES[number % 4], "zip": number or None}},
        "status": ("NEW", "PAID", "SENT")[number % 3],
        "is_gift": number % 2 == 0,
        "weight": number / 7,
        "rating": number / 4,
        "total": Decimal((-7) ** (number % 11)).scaleb(-2),
        "rate": Decimal(f"{(-11) ** (number % 41)}E-10"),
        "token": uuid.UUID(int=number * 0x1234567_89ABCDEF_01234567_89ABCDE),
        "placed": when,
        "seen": when + timedelta(microseconds=7),
        "local": when.replace(tzinfo=None),
        "due": date(9999, 12, 31) if number % 5 == 0 else when.date(),
        "opens": time(number % 24, 30, 5, 20_000),
        "closes": time(23, 59, 59, 999_999),
        "tags": [f"tag-{tag}" for tag in range(number % 4)],
        "counts": {f"item {item}": item - 1 for item in range(number % 3)},
        "checksum": number.to_bytes(4, "big"),
        "blob": bytes(range(250, 250 + number % 6)),
        "replaces": order(number - 1) if number % 10 == 9 else None,
    }


def shipment(number: int) -> Json:
    """In Protobuf's JSON. The first has no field set."""
    if number == 0:
        return {}
    attachments = [
        {"@type": "type.googleapis.com/shop.common.Address", "city": "Oslo"},
        {"@type": "type.googleapis.com/google.protobuf.Duration", "value": "3s"},
    ]
    return {
        "tracking_code": f"TRACK-{number}",
        "to": {"city": CITIES[number % 4], "lines": ["a", "b"][: number % 3]},
        "priority": number % 3,
        "steps": [-number, 0, 2**31 - 1],
        "stock": {f"shelf-{shelf}": shelf for shelf in range(number % 4)},
        "parcels": {"-5": {"length": 0.1, "width": 2.5}, "9007199254740993": {}},
        **({"person": "Ada"} if number % 2 else {"locker": 0}),
        **({"signed": False} if number % 3 == 0 else {}),
        "label": "AP8=",
        "weight": {"value": "/xM=", "scale": number % 5},
        "sent": f"2026-03-01T12:00:00{['', '.250', '.000001', '.000000001'][number % 4]}Z",
        "took": ["1s", "-0.500s", "86400.000001s"][number % 3],
        "remark": "" if number % 2 else "fragile",
        "extra": {"a": [1.5, None, True, "x", {"b": {}}]},
        "attachment": attachments[number % 2],
        "changed": "to.city,priority",
        "due": {"year": 2026, "month": 3, "day": number},
        "price": {"currency_code": "CHF", "units": 12, "nanos": 500_000_000},
    }


def numbers(sign: int) -> Json:
    small, large = sign * (2**31 - 1), sign * (2**63 - 1)
    unsigned = {"c": 2**32 - 1, "d": 2**64 - 1, "g": 2**32 - 1, "h": 2**64 - 1}
    lists = {"k": ["NaN", "-Infinity", 1e300], "l": [1, 2], "m": ["URGENT", "NORMAL"]}
    return dict.fromkeys("aei", small) | dict.fromkeys("bfj", large) | unsigned | lists


def text(schema: object) -> str:
    return json.dumps(schema, separators=(",", ":"))
