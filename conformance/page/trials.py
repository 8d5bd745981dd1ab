"""What a reader does with the page: search, filter, follow links, reload, and do without scripts or a mouse."""

import shutil
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser, Page

from conformance import fixtures, repair_data
from conformance.page.browser import visit, wait_for_picture, wait_until_ready, write_report
from conformance.trials import Trials, need, same

INCIDENTS = fixtures.DIRECTORY / "incidents" / "kafka-4.4.0.tar.zst"
NODES = ["n1", "n2", "n3"]
# Each incident's verdict, and what the top of its page must tell.
STORIES = {
    "power-cut": ("DO NOT START THE CLUSTER", "Nodes 1, 2, 3 stopped UNCLEANLY", "20 offsets of 1 partition that no"),
    "power-cut-repaired-singly": ("DO NOT START THE CLUSTER", "as by a repair", "100 acknowledged records"),
    "metadata-reformatted": ("DO NOT START THE CLUSTER", "Nodes 2, 3 were formatted ANEW", "5,322 intact records"),
    "all-stray": ("DAMAGED", "A separate metadata history begins", "5,322 records of 11 partitions in -stray"),
    "dynamic-majority-lost": ("THE CLUSTER WILL NOT START", "has no vote in the quorum", "3 of 3 nodes will not start"),
    "adopted-by-hand": ("DO NOT START THE CLUSTER", "come from an earlier cluster", "a lower leader epoch"),
    "topic-deleted": ("OK", "Topic orders was deleted", "4,227 records of 3 partitions in -delete"),
}
MARKUP = "<img src=x onerror=alert(1)>\"'&amp;<!--<script>"
CLOSING = "</script></style></title><b id=forged>\u202e"


def incident(binary: Path, name: str, work: Path) -> Path:
    return write_report(binary, fixtures.extract(INCIDENTS, name, work / name), NODES, work / f"{name}.html")


def words(page: Page, selector: str) -> str:
    return " ".join(page.locator(selector).inner_text().split())


def shown_findings(page: Page) -> list[str]:
    return list(page.locator("article.finding:not([hidden]) .number").all_text_contents())


def compact(text: str) -> bytes:
    return bytes([len(text.encode()) + 1]) + text.encode()


def append_metadata(node: Path, values: list[bytes]) -> None:
    """To the recording kafka-4.4.0-state, whose metadata log ends at offset 83 of epoch 1."""
    encoded = repair_data.batch([(b"", value) for value in values])
    with max(node.glob("__cluster_metadata-0/*.log")).open("ab") as segment:
        segment.write(repair_data.at(83, encoded[:4] + struct.pack(">i", 1) + encoded[8:]))


@dataclass(frozen=True)
class Reader:
    binary: Path
    browser: Browser

    def power_cut(self, work: Path) -> Path:
        return incident(self.binary, "power-cut", work)

    def story(self, name: str, work: Path) -> None:
        headline, happened, at_stake = STORIES[name]
        with visit(self.browser, incident(self.binary, name, work)) as page:
            same(words(page, "h1"), headline, "the verdict")
            need(happened in words(page, "#story"), f"what happened: {words(page, '#story')}")
            need(at_stake in words(page, "#stakes"), f"at stake: {words(page, '#stakes')}")
            dangling = """links => links.map(link => link.hash.slice(1))
                .filter(id => !id.startsWith("partition/") && !document.getElementById(id))"""
            same(page.locator("a").evaluate_all(dangling), [], "links that lead nowhere")

    def search_and_filter(self, work: Path) -> None:
        with visit(self.browser, self.power_cut(work)) as page:
            everything = shown_findings(page)
            page.fill("#search", "FLIPPED orders-1")
            same(page.locator(".finding:not([hidden]) .code").all_text_contents(), ["batch-unreadable"], "the search")
            page.fill("#search", "")
            page.select_option("#code", "torn-tail")
            same(len(shown_findings(page)), 7, "torn tails")
            page.select_option("#node", label="Node 2")
            same(words(page, "#matches"), f"3 of {len(everything)} shown.", "torn tails on node 2")
            page.select_option("#severity", "error")
            same(shown_findings(page), [], "torn tails that are errors")
            # A link to a hidden finding clears the filters.
            page.click("#fixes a")
            page.locator("#finding-1").wait_for()
            same(shown_findings(page), everything, "the findings after a link")

    def map_and_picture(self, work: Path) -> None:
        with visit(self.browser, self.power_cut(work)) as page:
            rows = page.locator("#map tbody a")
            same(sorted(rows.all_text_contents()[:3]), ["orders-0", "orders-1", "orders-2"], "the first rows")
            page.get_by_role("button", name="The start does harm").click()
            same(rows.count(), 3, "rows with harm")
            page.fill("#map-search", "S-1")
            rows.click()
            wait_for_picture(page, "orders-1")
            table = [" ".join(row.split()) for row in page.locator("#picture table tr").all_inner_texts()]
            same(table[1], "Node 1 0 1250 1476 1456 1456 1456 2 1.45 MiB", "the offsets of node 1")
            same(table[6], "Damaged: offsets 1407-1408. Cut at the next start: offsets 1407-1475.", "node 3")
            first, _, third = page.locator("svg.lane").all()
            lost, cut = first.locator("rect.missing").bounding_box(), third.locator("rect.cut").bounding_box()
            assert lost and cut
            need(abs(lost["x"] + lost["width"] - cut["x"] - cut["width"]) < 2, "offset 1476 is not in one place")
            page.check("#to-scale")
            to_scale = third.locator("rect.cut").bounding_box()
            need(to_scale and to_scale["width"] < cut["width"] / 4, "69 of 1,476 offsets are not drawn to scale")

    def links_survive_a_reload(self, work: Path) -> None:
        with visit(self.browser, self.power_cut(work)) as page:
            finding = page.locator(".finding", has_text="lacks 11 committed records")
            finding.get_by_text("Show in the picture").click()
            for _ in range(2):
                wait_for_picture(page, "orders-0")
                need("lacks 11 committed" in words(page, ".found[aria-current]"), "another finding is pointed out")
                same(page.locator("svg.lane").nth(2).locator("rect.selected").count(), 1, "its place on node 3")
                page.reload()
                wait_until_ready(page)
            page.click(".found[aria-current] .number")
            page.reload()
            wait_until_ready(page)
            need("lacks 11 committed" in words(page, ".finding:target"), "the link does not lead back")
            need(0 <= page.locator(":target").evaluate("it => it.getBoundingClientRect().top") < 900, "out of view")
            page.click(".finding:target .code")
            need("The broker:" in words(page, "#code-election-loses-records:target"), "no explanation")
            for fragment in ("partition/absent-0", "partition/%E0%A4%A", "finding-999", "partition"):
                page.evaluate("fragment => { location.hash = fragment }", fragment)
            page.get_by_text("This report has no partition").wait_for()

    def keyboard_and_copy(self, work: Path) -> None:
        permissions = ["clipboard-read", "clipboard-write"]
        with visit(self.browser, self.power_cut(work), permissions=permissions) as page:
            page.locator("#fixes a").focus()
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
            page.get_by_role("button").get_by_text("Copied").wait_for()
            command = "kafsck repair n1/data n1/meta n2/data n2/meta n3/data n3/meta"
            same(page.evaluate("navigator.clipboard.readText()"), command, "the clipboard")
            page.locator("#map-legend button").last.focus()
            page.keyboard.press("Tab")
            page.keyboard.press("ArrowDown")
            wait_for_picture(page, page.locator("#map tbody a").nth(1).inner_text())
            page.keyboard.press("Tab")
            same(page.evaluate("document.activeElement.id"), "to-scale", "what follows the map")

    def without_scripts(self, work: Path) -> None:
        with visit(self.browser, self.power_cut(work), java_script_enabled=False) as page:
            same(words(page, "h1"), "DO NOT START THE CLUSTER", "the verdict")
            page.locator("#finding-1").scroll_into_view_if_needed()
            need(page.locator("#finding-1").get_by_text("the broker exits").is_visible(), "no finding is visible")
            need(not page.locator("#search").is_visible(), "a search box that cannot work is visible")

    def healthy_is_short(self, work: Path) -> None:
        node = fixtures.extract(fixtures.DIRECTORY / "kafka-4.4.0-state.tar.zst", "clean", work / "node")
        report = write_report(self.binary, node, ["d1"], work / "report.html")
        with visit(self.browser, report, color_scheme="dark") as page:
            need(page.evaluate("document.body.scrollHeight") < 900, "it is longer than one screen")
            same(page.evaluate("getComputedStyle(document.body).backgroundColor"), "rgb(20, 23, 27)", "the dark page")
        with visit(self.browser, report, "#partition/payments-1") as page:
            wait_for_picture(page, "payments-1")

    def names_made_of_markup(self, work: Path) -> None:
        node = fixtures.extract(fixtures.DIRECTORY / "kafka-4.4.0-state.tar.zst", "clean", work / "node")
        log_dir = (node / "d1").rename(node / MARKUP)
        shutil.copytree(log_dir / "orders-0", log_dir / f"{MARKUP}-0")
        text = MARKUP + CLOSING
        topic = bytes([1, 2, 0]) + compact(text) + bytes(range(1, 17)) + b"\0"
        config = bytes([1, 4, 0, 2]) + compact("orders") + compact("cleanup.policy") + compact(text) + b"\0"
        client_id = b"\2" + compact("client-id") + compact(text) + b"\0"
        quota = bytes([1, 14, 0]) + client_id + compact("request_percentage") + struct.pack(">d", 1) + b"\0\0"
        append_metadata(log_dir, [topic, config, quota])
        with visit(self.browser, write_report(self.binary, node, [MARKUP], work / "report.html")) as page:
            shown = text.replace("\u202e", "\\u{202e}")
            timeline = page.locator("#timeline").text_content() or ""
            for sentence in (f"Topic {shown} was created", f"was set to {shown}.", f"of client-id={shown} was set"):
                need(sentence in timeline, f"the timeline lacks {sentence}")
            need(MARKUP in words(page, ".nodes"), "the path is not shown as text")
            page.click("nav [href='#partitions']")
            page.locator("#map tbody a", has_text="onerror").click()
            page.reload()
            wait_for_picture(page, f"{MARKUP}-0")
            same(page.locator("img, #forged, script:not([type])").count(), 0, "elements made from names")

    def policy_forbids_requests(self, work: Path) -> None:
        """A data URL would load without any network, so only the policy can refuse it."""
        page = self.browser.new_page(offline=True)
        page.goto(self.power_cut(work).as_uri())
        same(page.evaluate("fetch('data:,text').then(() => 'loaded', () => 'refused')"), "refused", "a request")
        page.close()

    def many_damaged_partitions(self, work: Path) -> None:
        node = repair_data.partitions(work / "node", 1000)
        with visit(self.browser, write_report(self.binary, node, ["d1", "d2"], work / "report.html")) as page:
            need("300 of 1,000 batch-unreadable" in words(page, "#findings .notice"), "no word of what is left out")
            page.click("#map-more")
            same(page.locator("#map tbody tr").count(), 200, "rows after Show more")
            page.fill("#map-search", "wide-999")
            page.click("#map tbody a")
            wait_for_picture(page, "wide-999")
            need("batch-unreadable" in words(page, "#picture"), "the picture lacks a finding that was left out")


def trials(binary: Path, browser: Browser) -> Trials:
    reader = Reader(binary, browser)
    for name in STORIES:
        yield f"story/{name}", partial(reader.story, name)
    others: list[Callable[[Path], None]] = [
        reader.search_and_filter,
        reader.map_and_picture,
        reader.links_survive_a_reload,
        reader.keyboard_and_copy,
        reader.without_scripts,
        reader.healthy_is_short,
        reader.names_made_of_markup,
        reader.policy_forbids_requests,
        reader.many_damaged_partitions,
    ]
    for trial in others:
        yield trial.__name__.replace("_", "-"), trial
