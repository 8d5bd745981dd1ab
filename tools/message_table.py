#!/usr/bin/env python3
"""Updates the table of message layouts from the definitions in a Kafka release's jars.

The release's layouts replace the table's. Versions and types that it no longer defines stay, since disks outlive
releases. Only facts are kept: names, types, versions, tags and defaults.
"""

import argparse
import json
import re
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
TABLE = ROOT / "src/format/message/table.json"
LAST_VERSION = 32767

# By jar, and the definition's own "type".
FAMILIES = {
    ("kafka-metadata", "metadata"): "Metadata",
    ("kafka-storage", "metadata"): "RemoteLog",
    ("kafka-group-coordinator", "coordinator-key"): "GroupKey",
    ("kafka-group-coordinator", "coordinator-value"): "GroupValue",
    ("kafka-transaction-coordinator", "coordinator-key"): "TransactionKey",
    ("kafka-transaction-coordinator", "coordinator-value"): "TransactionValue",
    ("kafka-share-coordinator", "coordinator-key"): "ShareKey",
    ("kafka-share-coordinator", "coordinator-value"): "ShareValue",
}
# These carry no number in their definitions.
NUMBERED_HERE = {
    "EndTxnMarker": [("Control", 0), ("Control", 1)],
    "LeaderChangeMessage": [("Control", 2)],
    "SnapshotHeaderRecord": [("Control", 3)],
    "SnapshotFooterRecord": [("Control", 4)],
    "KRaftVersionRecord": [("Control", 5)],
    "VotersRecord": [("Control", 6)],
    "ConsumerProtocolSubscription": [("Subscription", 0)],
    "ConsumerProtocolAssignment": [("Assignment", 0)],
}
INTEGERS = {"int8", "int16", "uint16", "int32", "uint32", "int64"}
PRIMITIVES = INTEGERS | {"bool", "float64", "uuid", "string", "bytes"}
STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//.*')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a release to fetch with Maven, 4.1.0 or later, or a directory of its jars")
    source: str = parser.parse_args().source
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(source) if Path(source).is_dir() else fetch(source, Path(scratch))
        new = list(layouts(directory))
    if missing := set(FAMILIES.values()) - {layout["family"] for layout in new}:
        parser.error(f"{source} defines no message of {', '.join(sorted(missing))}")
    old = json.loads(TABLE.read_text()) if TABLE.exists() else []
    table = merge(old, new)
    TABLE.write_text("[\n" + ",\n".join(render(layout, "") for layout in table) + "\n]\n")
    print(f"{TABLE.relative_to(ROOT)}: {len(new)} layouts from {source}, {len(table) - len(new)} kept from before")


def fetch(release: str, directory: Path) -> Path:
    pom = ROOT / "conformance/pom.xml"
    options = [f"-Dkafka={release}", "-Dscala=2.13", f"-DoutputDirectory={directory}"]
    subprocess.run(["mvn", "-q", "-B", "-f", str(pom), "dependency:copy-dependencies", *options], check=True)
    return directory


def definitions(directory: Path) -> Iterator[tuple[str, Json]]:
    for jar in sorted(directory.glob("kafka-*.jar")):
        artifact = re.split(r"-\d", jar.name)[0]
        with zipfile.ZipFile(jar) as archive:
            for name in archive.namelist():
                if name.endswith(".json"):
                    text = STRING_OR_COMMENT.sub(lambda match: match[1] or "", archive.read(name).decode())
                    yield artifact, json.loads(text, strict=False)


def layouts(directory: Path) -> Iterator[Json]:
    for artifact, definition in definitions(directory):
        family = FAMILIES.get((artifact, definition["type"]))
        places = [(family, definition["apiKey"])] if family else NUMBERED_HERE.get(definition["name"], [])
        if definition["validVersions"] == "none":
            continue
        shared = {struct["name"]: struct["fields"] for struct in definition.get("commonStructs", [])}
        for family, type_id in places:
            layout = {"family": family, "type_id": type_id, "name": definition["name"]}
            layout["versions"] = span(definition["validVersions"])
            if definition["flexibleVersions"] != "none":
                layout["flexible"] = span(definition["flexibleVersions"])
            yield layout | {"fields": [field(each, shared) for each in definition["fields"]]}


def field(definition: Json, shared: dict[str, list[Json]]) -> Json:
    name, declared = definition["name"], definition["type"]
    if "flexibleVersions" in definition:
        raise SystemExit(f"{name} has an encoding of its own, which the decoder does not know")
    element = declared.removeprefix("[]")
    facts: Json = {"name": name[0].lower() + name[1:], "kind": element if element in PRIMITIVES else "struct"}
    if element != declared:
        facts["is_list"] = True
    facts["versions"] = span(definition.get("versions") or definition["taggedVersions"])
    if definition.get("nullableVersions", "none") != "none":
        facts["nullable"] = span(definition["nullableVersions"])
    if "tag" in definition:
        facts |= {"tag": int(definition["tag"]), "tagged": span(definition["taggedVersions"])}
    # A bare null means that no default was given.
    if definition.get("default") not in (None, ""):
        facts["default"] = default(declared, str(definition["default"]))
    if element not in PRIMITIVES:
        facts["fields"] = [field(each, shared) for each in definition.get("fields") or shared[element]]
    return facts


def default(kind: str, text: str) -> object:
    if text == "null":
        return "null"
    if kind in INTEGERS:
        return {"int": int(text, 0)}
    if kind == "bool":
        return {"bool": text.lower() == "true"}
    if kind == "float64":
        return {"float": float(text)}
    if kind == "string":
        return {"text": text}
    raise SystemExit(f"the decoder knows no default such as {text} for a {kind}")


def span(versions: str) -> list[int]:
    if versions.endswith("+"):
        return [int(versions[:-1]), LAST_VERSION]
    first, _, last = versions.partition("-")
    return [int(first), int(last or first)]


def merge(old: list[Json], new: list[Json]) -> list[Json]:
    """The new layouts, and the old ones for whichever versions the new do not cover."""
    covered = {(layout["family"], layout["type_id"]): layout["versions"] for layout in new}
    table = list(new)
    for layout in old:
        first, last = layout["versions"]
        low, high = covered.get((layout["family"], layout["type_id"]), (last + 1, last))
        rest = [[first, min(last, low - 1)], [max(first, high + 1), last]]
        table += [layout | {"versions": versions} for versions in rest if versions[0] <= versions[1]]
    return sorted(table, key=lambda layout: (layout["family"], layout["type_id"], layout["versions"]))


def render(entry: Json, indent: str) -> str:
    """One field a line, so that a release's changes read well as a diff."""
    line = indent + json.dumps({key: value for key, value in entry.items() if key != "fields"})
    if "fields" not in entry:
        return line
    fields = ",".join("\n" + render(each, indent + "  ") for each in entry["fields"])
    return f'{line[:-1]}, "fields": [{fields}]}}'


if __name__ == "__main__":
    main()
