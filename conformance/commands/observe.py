"""Stores each damage case as edits, with what a real broker did after them."""

import json
import tempfile
from pathlib import Path

from conformance import fixtures
from conformance.cases import CASES
from conformance.damage.edits import edits_between, read_tree, replay
from conformance.damage.node import Node
from conformance.damage.registry import Case
from conformance.observation import observe, undamaged
from conformance.trials import Json, need, select


def run(patterns: list[str], edits_only: bool) -> None:
    stored = {name: entry for name, entry in fixtures.read_json(fixtures.CASES_FILE).items() if name in CASES}
    names = select(CASES, patterns)
    if edits_only:
        unseen = [name for name in names if name not in stored]
        need(not unseen, f"no broker has run these yet, so observe them without --edits-only: {unseen}")
    elif len(names) == len(CASES):
        fixtures.write_json(fixtures.STARTED_FILE, {state: clients_view(state) for state in fixtures.STATES})
    for name in names:
        with tempfile.TemporaryDirectory() as work:
            stored[name] = describe(CASES[name], Path(work), stored[name]["broker"] if edits_only else None)
        print(name, "" if edits_only else json.dumps(stored[name]["broker"]), flush=True)
        fixtures.write_json_by_line(fixtures.CASES_FILE, stored)


def clients_view(state: str) -> Json:
    return {key: undamaged(state, False)[key] for key in ("groups", "transactions", "partitions")}


def describe(case: Case, work: Path, known_result: Json | None) -> Json:
    node = fixtures.unpack(case.base, work / "node")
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
        "broker": known_result or observe(case, node, hit, work),
    }
