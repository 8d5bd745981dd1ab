"""A trial is a named function that raises Failure when kafsck and Kafka disagree."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# The function is given an empty directory to work in.
Trial = tuple[str, Callable[[Path], None]]
Trials = Iterator[Trial]


class Failure(Exception):
    """A check of a trial failed."""


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


def same(found: object, wanted: object, what: str) -> None:
    """Of two dictionaries, the message shows only the first keys that differ."""
    if found == wanted:
        return
    if isinstance(found, dict) and isinstance(wanted, dict):
        absent = "(absent)"
        keys = [key for key in sorted(found | wanted) if found.get(key, absent) != wanted.get(key, absent)][:3]
        found, wanted = ({key: side.get(key, absent) for key in keys} for side in (found, wanted))
    raise Failure(f"{what}: got {found}, wanted {wanted}")


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = 90) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        need(time.monotonic() < deadline, f"waited {timeout_s:.0f} s in vain until {what}")
        time.sleep(0.2)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def select(names: Iterable[str], patterns: list[str]) -> list[str]:
    """The names that match. A pattern that matches none is a mistake, not a pass."""
    names = list(names)
    for pattern in patterns:
        need(any(fnmatchcase(name, pattern) for name in names), f"nothing is named {pattern}")
    return [name for name in names if matches(name, patterns)]


def run_trials(suite: str, trials: Iterable[Trial], patterns: list[str]) -> bool:
    """Prints a line for each trial. The directory of a failed one is kept."""
    by_name = dict(trials)
    names, failures = select(by_name, patterns), 0
    for name in names:
        work, start = Path(tempfile.mkdtemp(prefix=f"kafsck-{suite}-")), time.monotonic()
        try:
            by_name[name](work)
        except Failure as failure:
            failures += 1
            print(f"FAIL {suite} {name}: {failure}\n     kept {work}", flush=True)
        else:
            print(f"ok   {suite} {name} ({time.monotonic() - start:.0f} s)", flush=True)
            shutil.rmtree(work)
    print(f"{suite}: {len(names) - failures} passed, {failures} failed", flush=True)
    return not failures
