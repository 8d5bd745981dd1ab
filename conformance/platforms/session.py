"""Runs the binary in a scratch directory, and keeps the results in a form that is the same on every machine."""

import hashlib
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from conformance.trials import need

TIMEOUT_S = 600


@dataclass
class Session:
    command: list[str]
    system: str
    work: Path
    results: dict[str, list[str]] = field(default_factory=dict)

    def run(self, words: str, stdin: bytes = b"", statuses: tuple[int, ...] = (0, 1)) -> str:
        """Gives standard output, standard error and the exit status. `words` are split at spaces."""
        command = [*self.command, *words.split()]
        done = subprocess.run(command, cwd=self.work, input=stdin, capture_output=True, timeout=TIMEOUT_S)
        text = (done.stdout + done.stderr).decode(errors="backslashreplace")
        need(done.returncode in statuses, f"`kafsck {words}` exited {done.returncode}:\n{text[-2000:]}")
        return f"{self.without_work(text)}exit status {done.returncode}"

    def keep(self, words: str, stdin: bytes = b"") -> str:
        text = self.run(words, stdin)
        self.add(words, text.split("\n"))
        return text

    def refuses(self, words: str, reason: str) -> None:
        text = self.run(words, statuses=(2,))
        need(reason in text, f"`kafsck {words}` does not say {reason!r}:\n{text}")

    def keep_files(self, directory: str) -> None:
        self.add(f"the files in {directory}", self.files(directory))

    def files(self, directory: str) -> list[str]:
        """A hash and a name for each. Journals and manifests name the scratch directory."""
        paths = (path for path in (self.work / directory).rglob("*") if path.is_file() and path.suffix != ".journal")
        return sorted(f"{path.relative_to(self.work).as_posix()} {self.hash(path)}" for path in paths)

    def hash(self, path: Path) -> str:
        data = path.read_bytes()
        is_manifest = path.name == "SHA256SUMS"
        return hashlib.sha256(self.without_work(data.decode()).encode() if is_manifest else data).hexdigest()

    def add(self, step: str, lines: list[str]) -> None:
        self.results[f"{step} (again)" if step in self.results else step] = lines

    def take_results(self) -> dict[str, list[str]]:
        results, self.results = self.results, {}
        return results

    def without_work(self, text: str) -> str:
        """Wine puts a drive before the path."""
        return re.sub(f"(Z:)?{re.escape(self.work.as_posix())}", "WORK", text)
