"""Runs the binary under test."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from conformance.trials import Failure, Json, need

TIMEOUT_S = 60


@dataclass(frozen=True)
class Kafsck:
    binary: Path

    def run(self, cwd: Path, *args: object, status: tuple[int, ...] = (0,)) -> str:
        words = [str(arg) for arg in args]
        shown = f"`kafsck {' '.join(words)}`"
        try:
            done = subprocess.run(
                [self.binary, *words],
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"{shown} took over {TIMEOUT_S} s") from None
        need(done.returncode in status, f"{shown} exited {done.returncode}:\n{done.stdout[:2000]}{done.stderr[-2000:]}")
        return done.stdout

    def check(self, cwd: Path, *args: object) -> Json:
        output = self.run(cwd, "check", "--format", "json", *args, status=(0, 1))
        try:
            report: Json = json.loads(output)
        except ValueError:
            raise Failure(f"`kafsck check` printed no JSON: {output[:100]!r}") from None
        return report

    def alarms(self, cwd: Path, *args: object) -> list[str]:
        """The errors and warnings that `check` finds."""
        return [
            f"{finding['severity']}[{finding['code']}] {finding['path']}: {finding['message']}"
            for finding in self.check(cwd, *args)["findings"]
            if finding["severity"] != "note"
        ]
