"""Headless Chromium, and a dashboard in it whose answers are recorded ones."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from madlinq.dashboard.page import render
from tests.cluster.rig import PATIENCE_S

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=1000 * PATIENCE_S)

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-site-isolation-trials",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]
RECORDED = "http://recorded.invalid/"
CLEAR = """address => {
    poll = () => {};
    Object.assign(shown, { cluster: null, job: null });
    $("restart").hidden = true;
    history.replaceState(null, "", address);
}"""
# A refresh that the page's own has overtaken draws nothing.
REFRESH = "async () => { let n; do { n = latest; await refresh() } while (latest > n + 1) }"
COUNT_PIXELS = """(canvas, name) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const wanted = parseInt("ff" + getComputedStyle(canvas).getPropertyValue(name)
        .match(/[0-9a-f]{2}/g).reverse().join(""), 16);
    return new Uint32Array(data.buffer).filter((pixel) => pixel === wanted).length;
}"""


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def tab(browser, **options):
    """A page that lists the addresses that it has ``requested``, and must raise no error."""
    page, complaints = browser.new_page(viewport={"width": 1280, "height": 800}, **options), []
    page.requested = []
    page.set_default_timeout(1000 * PATIENCE_S)
    page.on("request", lambda request: page.requested.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda m: "Security Policy" in m.text and complaints.append(m.text))
    yield page
    page.close()
    assert not complaints


class Playback:
    """Answers all of a page's requests from a frame; with none, as a scheduler that is down."""

    def __init__(self, page):
        self._page, self._frame = page, None
        page.route(f"{RECORDED}**", self._answer)

    def open(self, frame, address="#latest"):
        """Loading a page is most of a test's time, so one that is loaded is only cleared."""
        page, self._frame = self._page, frame
        if not page.url.startswith(RECORDED):
            page.goto(RECORDED + address)
        page.evaluate(CLEAR, address)
        self.show(frame)

    def show(self, frame):
        self._frame = frame
        self._page.evaluate(REFRESH)

    def _answer(self, route):
        path, frame = urlsplit(route.request.url).path, self._frame
        if path == "/":
            return route.fulfill(body=render(), content_type="text/html")
        if frame is None:
            return route.abort()
        answers = {f"/api/jobs/{job['id']}": job for job in frame["jobs"].values()}
        answers["/api/status"] = frame["status"]
        return route.fulfill(status=200 if path in answers else 404, json=answers.get(path, {}))


def figure(page, name):
    return page.locator("#figures > div", has=page.get_by_text(name, exact=True)).locator("b")


def pixels(page, canvas, colour):
    return page.locator(canvas).evaluate(COUNT_PIXELS, colour)
