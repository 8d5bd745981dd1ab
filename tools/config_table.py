#!/usr/bin/env python3
"""Updates the table of configs whose values Kafka shows, by asking a release's own classes.

Names that the release no longer defines stay, since disks outlive releases.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from message_table import ROOT, fetch

TABLE = ROOT / "src/format/message/public_configs.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a release to fetch with Maven, 3.9.0 or later, or a directory of its jars")
    source: str = parser.parse_args().source
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(source) if Path(source).is_dir() else fetch(source, Path(scratch))
        command = ["java", "-cp", f"{directory}/*", str(ROOT / "tools/PublicConfigs.java")]
        answers = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    old: dict[str, list[str]] = json.loads(TABLE.read_text()) if TABLE.exists() else {}
    table = {kind: set(names) for kind, names in old.items()}
    for kind, name, verdict in map(str.split, answers.splitlines()):
        names = table.setdefault(kind, set())
        if verdict == "shown":
            names.add(name)
        else:
            names.discard(name)
    TABLE.write_text(json.dumps({kind: sorted(names) for kind, names in sorted(table.items())}, indent=2) + "\n")
    print(f"{TABLE.relative_to(ROOT)}: {', '.join(f'{len(names)} {kind}' for kind, names in table.items())}")


if __name__ == "__main__":
    main()
