"""Builds the wheel and the archive, and uses them as people, pre-commit and the action would. For Linux.

Run it with a Python that has .ci/requirements.txt. Arguments after -- go to `maturin build`.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from conformance import fixtures
from conformance.trials import need, run_trials, same

ROOT = fixtures.ROOT
DAMAGED = fixtures.DIRECTORY / "damaged" / "data"
TOOLS = Path(sys.executable).parent


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="kafsck-dist-") as dist:
        package = [sys.executable, str(ROOT / "tools/package.py"), "--out", dist, "x86_64-linux", *sys.argv[1:]]
        subprocess.run(package, check=True)
        [wheel], [archive] = Path(dist).glob("*.whl"), Path(dist).glob("*.tar.gz")
        trials = {"pip": partial(pip, wheel), "hook": partial(hook, wheel), "action": partial(action, archive)}
        return 0 if run_trials("packages", trials.items(), ["*"]) else 1


def run(work: Path, *command: str | Path, status: int = 0, **variables: str) -> str:
    """Without Rust on the search path."""
    path = [it for it in os.get_exec_path() if not any((Path(it) / tool).exists() for tool in ("cargo", "rustup"))]
    environment = os.environ | {"PATH": os.pathsep.join([str(TOOLS), *path])} | variables
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
    need(done.returncode == status, f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def finds_the_damage(work: Path, binary: Path) -> None:
    report = json.loads(run(work, binary, "check", "--format", "json", DAMAGED, status=1))
    same(report["findings"][0]["code"], "batch-unreadable", "the first finding")


def pip(wheel: Path, work: Path) -> None:
    run(work, sys.executable, "-m", "venv", "venv")
    run(work, work / "venv/bin/pip", "install", "--no-index", wheel)
    finds_the_damage(work, work / "venv/bin/kafsck")


def hook(wheel: Path, work: Path) -> None:
    """This repository's hook, with the wheel in place of a build."""
    local = (ROOT / ".pre-commit-hooks.yaml").read_text() + f"  additional_dependencies: [{wheel}]\n"
    hooks = "".join(f"    {line}\n" for line in local.splitlines())
    (work / ".pre-commit-config.yaml").write_text(f"repos:\n  - repo: local\n    hooks:\n{hooks}")
    shutil.copytree(DAMAGED, work / "fixtures")
    run(work, "git", "init", "--quiet")
    said = run(work, "pre-commit", "run", "--all-files", status=1, PRE_COMMIT_HOME=str(work / "home"))
    need("error[batch-unreadable]" in said, f"the hook did not find the damage:\n{said}")


def action(archive: Path, work: Path) -> None:
    """A directory stands for the repository on GitHub, with its release."""
    tag, repository = archive.name.removeprefix("kafsck-").removesuffix("-x86_64-linux.tar.gz"), work / "repository"
    release = repository / "releases" / "download" / tag
    release.mkdir(parents=True)
    shutil.copy(archive, release)
    (release / "SHA256SUMS").write_text(f"{hashlib.sha256(archive.read_bytes()).hexdigest()}  {archive.name}\n")
    git = partial(run, repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    git("init", "--quiet")
    git("commit", "--quiet", "--allow-empty", "--message", tag)
    git("tag", "--annotate", "--message", tag, tag)

    def install(name: str, ref: str, status: int) -> str:
        runner = {"RUNNER_OS": "Linux", "RUNNER_ARCH": "X64", "KAFSCK_REPOSITORY": repository.as_uri()}
        return run(work, ROOT / "tools" / "install-for-action", name, status=status, KAFSCK_REF=ref, **runner)

    for name, ref in (("by-tag", tag), ("by-commit", git("rev-parse", "HEAD").strip())):
        install(name, ref, 0)
        finds_the_damage(work, work / name / "bin" / "kafsck")
    # It gets as far as looking for cargo.
    need("so kafsck is built" in install("by-branch", "main", 127), "a branch got the released binary")
    with (release / archive.name).open("ab") as file:
        file.write(b"\0")
    need("does not match" in install("changed", tag, 1), "a changed archive was accepted")
    need(not any((work / "changed" / "bin").iterdir()), "a changed archive was unpacked")


if __name__ == "__main__":
    sys.exit(main())
