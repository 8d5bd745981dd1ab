"""Describes a damaged copy as a short list of edits to the original, which tests can replay without Python."""

import base64
from collections.abc import Iterator
from pathlib import Path

from conformance.trials import Json

# Below these sizes, a further edit takes more room than the bytes that it saves.
SHORTEST_COPY_BYTES = 64
SHORTEST_GAP_BYTES = 48

Tree = dict[str, bytes | None]


def read_tree(root: Path) -> Tree:
    """Each file's bytes, and None for each directory, parents first."""
    return {
        str(path.relative_to(root)): None if path.is_dir() else path.read_bytes() for path in sorted(root.rglob("*"))
    }


def edits_between(before: Tree, after: Tree) -> list[Json]:
    """New directories, then copies (while their sources are still untouched), then changes, then removals."""
    directories: list[Json] = []
    copies: list[Json] = []
    changes: list[Json] = []
    for path, data in after.items():
        if data is None:
            if path not in before:
                directories.append({"op": "mkdir", "path": path})
            continue
        old = before.get(path)
        if old is None and (source := closest_file(before, data)):
            copies.append({"op": "copy", "from": source, "path": path})
            old = before[source]
        if old != data:
            changes += file_changes(path, old, data)
    gone = [path for path in before if path not in after]
    removals = [{"op": "remove", "path": path} for path in gone if str(Path(path).parent) not in gone]
    return directories + copies + changes + removals


def closest_file(tree: Tree, data: bytes) -> str | None:
    """An identical file, or else the most similar of those that begin alike."""
    if len(data) < SHORTEST_COPY_BYTES:
        return None
    alike = {path: old for path, old in tree.items() if old and old.startswith(data[:SHORTEST_COPY_BYTES])}

    def likeness(path: str) -> tuple[bool, int]:
        return alike[path] == data, sum(was == now for was, now in zip(alike[path], data, strict=False))

    return max(alike, key=likeness, default=None)


def file_changes(path: str, old: bytes | None, new: bytes) -> Iterator[Json]:
    if old is None or len(old) != len(new):
        yield {"op": "resize", "path": path, "size": len(new)}
    resized = (old or b"")[: len(new)].ljust(len(new), b"\0")
    for start, end in differing_ranges(resized, new):
        yield {"op": "write", "path": path, "at": start, "base64": base64.b64encode(new[start:end]).decode()}


def differing_ranges(old: bytes, new: bytes) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for position, (was, now) in enumerate(zip(old, new, strict=True)):
        if was != now:
            joins_last = ranges and position - ranges[-1][1] < SHORTEST_GAP_BYTES
            ranges.append((ranges.pop()[0] if joins_last else position, position + 1))
    return ranges


def replay(tree: Tree, edits: list[Json]) -> Tree:
    """What the edits make of a tree."""
    result = dict(tree)
    for edit in edits:
        path = edit["path"]
        old = result.get(path) or b""
        match edit["op"]:
            case "mkdir":
                result[path] = None
            case "copy":
                result[path] = result[edit["from"]]
            case "resize":
                result[path] = old[: edit["size"]].ljust(edit["size"], b"\0")
            case "write":
                at, data = edit["at"], base64.b64decode(edit["base64"])
                result[path] = old[:at].ljust(at, b"\0") + data + old[at + len(data) :]
            case "remove":
                result = {name: kept for name, kept in result.items() if not Path(name).is_relative_to(path)}
    return result
