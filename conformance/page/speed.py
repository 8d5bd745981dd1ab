"""How long a reader waits for a large report."""

import time
from collections.abc import Callable
from pathlib import Path

from conformance.page.browser import chromium, visit, wait_for_picture

# It returns once the browser has drawn what has changed.
DRAWN = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def waits(report: Path, partition: str) -> tuple[float, float]:
    """The seconds until the page is ready, and the most that finding a partition, drawing it or a search takes."""
    with chromium() as browser, visit(browser, report) as page:
        loading = float(page.evaluate(f"{DRAWN}.then(() => performance.now())")) / 1000

        def timed(action: Callable[[], object]) -> float:
            start = time.perf_counter()
            action()
            page.evaluate(DRAWN)
            return time.perf_counter() - start

        def draw() -> None:
            page.get_by_title(partition, exact=True).click()
            wait_for_picture(page, partition)

        actions: list[Callable[[], object]] = [
            lambda: page.click("nav [href='#partitions']"),
            lambda: page.fill("#map-search", partition),
            draw,
            lambda: page.click("nav [href='#findings']"),
            lambda: page.fill("#search", "offset"),
            lambda: page.fill("#search", ""),
        ]
        return loading, max(timed(action) for action in actions)
