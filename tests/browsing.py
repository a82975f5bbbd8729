"""Opens a report in Chromium, and fails on any error in its console and on any request."""

import csv
import io
import shutil
import time

import pytest
from playwright.sync_api import sync_playwright


class Reader:
    def __init__(self, page):
        self.page = page

    def text(self, selector):
        return self.page.inner_text(selector)

    def drawn(self, chart):
        """The traces that Plotly holds."""
        return self.page.evaluate(f"document.getElementById('{chart}-chart').data")

    def labels(self, chart):
        return self.page.locator(f"#{chart}-chart text").all_text_contents()

    def copied(self, sheet):
        self.page.click(f"#sheet-{sheet} >> text=Copy")
        self.page.wait_for_selector(f"#sheet-{sheet} >> text=Copied")
        text = self.page.evaluate("navigator.clipboard.readText()")
        return list(csv.DictReader(io.StringIO(text), delimiter="\t"))

    def downloaded(self, sheet):
        with self.page.expect_download() as download:
            self.page.click(f"#sheet-{sheet} >> text=Download")
        return list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))

    def mouse_at(self, chart, x, y):
        """Where a point of a chart's data lies in the window."""
        self.page.locator(f"#{chart}-chart").evaluate("e => e.scrollIntoView({block: 'center'})")
        return self.page.locator(f"#{chart}-chart").evaluate(
            """(e, [x, y]) => {
                const {xaxis, yaxis} = e._fullLayout, box = e.getBoundingClientRect();
                return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
            }""",
            [x, y],
        )

    def click(self, chart, x, y):
        self.page.mouse.move(*self.mouse_at(chart, x, y))
        self.page.wait_for_selector(f"#{chart}-chart .hovertext")
        self.page.mouse.down()
        self.page.mouse.up()

    def double_click(self, chart, x, y):
        """Plotly counts clicks by the clock, so it stands still, well after any earlier press."""
        self.page.clock.set_fixed_time(time.time() + 60)
        self.page.mouse.dblclick(*self.mouse_at(chart, x, y), delay=20)

    def zoom(self, chart, corner, other):
        self.page.mouse.move(*self.mouse_at(chart, *corner))
        self.page.mouse.down()
        self.page.mouse.move(*self.mouse_at(chart, *other), steps=4)
        self.page.mouse.up()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def browse(browser):
    faults, pages = [], []

    def opened(path, width=1280, scripted=True, **options):
        permissions, address = ["clipboard-read", "clipboard-write"], path.resolve().as_uri()
        page = browser.new_page(
            viewport={"width": width, "height": 800}, permissions=permissions, **options
        )
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("request", lambda asked: asked.url != address and faults.append(asked.url))
        page.goto(address)
        page.wait_for_selector("body.ready" if scripted else "body")
        return Reader(page)

    yield opened
    for page in pages:
        page.close()
    assert not faults
