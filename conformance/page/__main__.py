"""Tests the HTML report in Chromium, or takes screenshots of the recorded incidents' reports."""

import argparse
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser

from conformance import fixtures
from conformance.page import trials
from conformance.page.browser import chromium, visit
from conformance.trials import run_trials, select


def take_screenshots(binary: Path, browser: Browser, patterns: list[str], out: Path) -> None:
    """Each reaches from the verdict to the end of the first picture's table."""
    out.mkdir(parents=True, exist_ok=True)
    for name in select(trials.STORIES, patterns):
        with tempfile.TemporaryDirectory(prefix="kafsck-page-") as work:
            report = trials.incident(binary, name, Path(work))
            for scheme in ("light", "dark"):
                with visit(browser, report, color_scheme=scheme) as page:
                    bottom = page.locator("#picture table").evaluate("it => it.getBoundingClientRect().bottom")
                    clip = {"x": 0, "y": 0, "width": 1320, "height": bottom + 4}
                    page.screenshot(path=out / f"{name}-{scheme}.png", full_page=True, clip=clip)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.page", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], metavar="GLOB", help="which ones (default: all)")
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="write screenshots there, and test nothing")
    debug_build = fixtures.ROOT / "target" / "debug" / "kafsck"
    parser.add_argument("--binary", type=Path, default=debug_build, help="default: target/debug/kafsck")
    args = parser.parse_args()
    with chromium() as browser:
        if args.screenshots:
            take_screenshots(args.binary.resolve(), browser, args.names, args.screenshots)
            return 0
        return 0 if run_trials("page", trials.trials(args.binary.resolve(), browser), args.names) else 1


sys.exit(main())
