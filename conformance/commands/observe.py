"""Stores each damage case as edits, with what a real broker did after them."""

import json
import tempfile
from pathlib import Path

from conformance import fixtures
from conformance.cases import CASES, cases_for
from conformance.damage.edits import edits_between, read_tree, replay
from conformance.damage.node import Node
from conformance.damage.registry import Case
from conformance.observation import observe, undamaged
from conformance.target import Target
from conformance.trials import Json, need, select


def run(target: Target, patterns: list[str], edits_only: bool, new_only: bool) -> None:
    cases = cases_for(target)
    file_of = {name: fixtures.cases_file(target, name not in CASES) for name in cases}
    files = [path for path in set(file_of.values()) if path.exists()]
    stored = {name: entry for path in files for name, entry in fixtures.read_json(path).items() if name in cases}
    names = [name for name in select(cases, patterns) if not (new_only and name in stored)]
    if edits_only:
        unseen = [name for name in names if name not in stored]
        need(not unseen, f"no broker has run these yet, so observe them without --edits-only: {unseen}")
    elif len(names) == len(cases) or not fixtures.started_file(target).exists():
        views = {state: clients_view(state, target) for state in fixtures.STATES}
        fixtures.write_json(fixtures.started_file(target), views)
    for name in names:
        with tempfile.TemporaryDirectory() as work:
            stored[name] = describe(cases[name], Path(work), target, stored[name]["broker"] if edits_only else None)
        print(name, "" if edits_only else json.dumps(stored[name]["broker"]), flush=True)
        neighbours = {other: entry for other, entry in stored.items() if file_of[other] == file_of[name]}
        fixtures.write_json_by_line(file_of[name], neighbours)


def clients_view(state: str, target: Target) -> Json:
    seen = undamaged(state, False, target)
    keys = ("groups", "transactions", "partitions") if seen["outcome"] == "starts" else ("outcome", "log")
    return {key: seen[key] for key in keys}


def describe(case: Case, work: Path, target: Target, known_result: Json | None) -> Json:
    node = fixtures.unpack(case.base, work / "node", target)
    before = read_tree(node)
    hit = case.apply(Node(node))
    after = read_tree(node)
    edits = edits_between(before, after)
    need(replay(before, edits) == after, f"the edits of {case.name} do not reproduce it")
    return {
        "base": case.base,
        "kind": case.kind,
        "what": case.what,
        "paths": [str(path.relative_to(node)) for path in dict.fromkeys(hit.paths)],
        "partition": hit.partition,
        "destroyed": None if hit.destroyed is None else [[batch.first, batch.last] for batch in hit.destroyed],
        "edits": edits,
        "broker": known_result or observe(case, node, hit, work, target),
    }
