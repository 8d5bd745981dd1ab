"""Opens a report in Chromium, and notes every error and every request."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Error, Page, sync_playwright

from conformance.trials import Failure, need, same

# Chromium would otherwise call home.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
TIMEOUT_MS = 120_000


def write_report(binary: Path, directory: Path, arguments: list[str], to: Path) -> Path:
    with to.open("wb") as out:
        status = subprocess.run([binary, "check", "--format", "html", *arguments], cwd=directory, stdout=out).returncode
    need(status in (0, 1), f"check exited with {status}")
    return to


@contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium")
    need(path, "this needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS, timeout=TIMEOUT_MS)


@contextmanager
def visit(browser: Browser, report: Path, fragment: str = "", **options: Any) -> Iterator[Page]:
    """Fails if the page logs anything, opens a dialog, or asks for anything but itself."""
    context = browser.new_context(**{"viewport": {"width": 1320, "height": 900}, "offline": True, **options})
    context.set_default_timeout(TIMEOUT_MS)
    page = context.new_page()
    complaints: list[str] = []
    requests: set[str] = set()
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("dialog", lambda dialog: dialog.dismiss())
    page.on("dialog", lambda dialog: complaints.append(f"dialog: {dialog.message}"))
    context.on("request", lambda request: requests.add(request.url.partition("#")[0]))
    try:
        page.goto(report.as_uri() + fragment)
        if options.get("java_script_enabled", True):
            wait_until_ready(page)
        yield page
    except Error as error:
        raise Failure(f"{error.message} {complaints}") from error
    finally:
        context.close()
    same(complaints, [], "the console")
    same(requests, {report.as_uri()}, "the requests")


def wait_until_ready(page: Page) -> None:
    page.wait_for_selector("html.is-ready", state="attached")


def wait_for_picture(page: Page, name: str) -> None:
    page.locator("#picture").get_by_role("heading", name=name, exact=True).wait_for()
