"""The dashboard and a saved report, in headless Chromium."""

import re
import shutil

import pytest

import madlinq as ml
from tests.cluster.rig import (
    PATIENCE_S,
    Gate,
    assert_factor,
    gated_cholesky,
    indispensable,
    kill_node,
    source,
    until,
)

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=1000 * PATIENCE_S)

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $script'
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
COUNT_PIXELS = """(canvas, name) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const wanted = parseInt("ff" + getComputedStyle(canvas).getPropertyValue(name)
        .match(/[0-9a-f]{2}/g).reverse().join(""), 16);
    return new Uint32Array(data.buffer).filter((pixel) => pixel === wanted).length;
}"""


@pytest.fixture
def new_page():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        complaints = []

        def new_page():
            """A page, and the list of the addresses that it asks for."""
            page, requested = browser.new_page(viewport={"width": 1280, "height": 800}), []
            page.set_default_timeout(1000 * PATIENCE_S)
            page.on("request", lambda request: requested.append(request.url))
            page.on("pageerror", lambda error: complaints.append(error))
            page.on("console", lambda m: "Security Policy" in m.text and complaints.append(m.text))
            return page, requested

        yield new_page
        browser.close()
    assert not complaints


def figure(page, name):
    return page.locator("#figures > div", has=page.get_by_text(name, exact=True)).locator("b")


def pixels(page, canvas, colour):
    return page.locator(canvas).evaluate(COUNT_PIXELS, colour)


def assert_tells_the_loss(page, report, lost):
    expect(page.locator("#title .chip")).to_have_text("done")
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(figure(page, "Steps")).to_have_text(f"{report.steps:,}")
    expect(figure(page, "Steps redone")).to_have_text(f"{report.steps_redone:,}")
    expect(figure(page, "Check coverage")).to_have_text("100%")
    expect(page.locator("#events tr", has_text=lost).locator(".chip")).to_have_text("lost")
    expect(page.locator("#operations")).to_contain_text("potrf")
    page.select_option("#stage", label="cholesky_by_gate")
    expect(page.locator("#tiles-key")).to_contain_text("36 of 36 done")
    assert pixels(page, "#timeline", "--bad") > 0
    assert page.locator("img").count() == 0


def test_a_job_that_loses_a_node_live_and_in_its_report(new_page, tmp_path):
    page, requested = new_page()
    with ml.Client(nodes=2, threads=1) as client, Gate(tmp_path / "gate") as gate:
        url = client.dashboard_url
        page.goto(url)
        expect(page.locator("#nodes tbody tr")).to_have_count(2)

        # Unasked, the page turns to the job, whose first four columns fill in.
        # A generated source is checked by audits, which the loss of a node may cut short.
        x = gated_cholesky(source("uploaded", block=16), gate.path)
        job = client.submit(x, name=MARKUP, check="all")
        pid = indispensable(client, gate)
        expect(page.locator("#title .chip")).to_contain_text("running")
        page.select_option("#stage", label="cholesky_by_gate")
        expect(page.locator("#tiles-key")).to_contain_text(re.compile(r"[1-9]\d? of 36 done"))
        expect(page.locator("#tiles-key")).not_to_contain_text("36 of 36")
        filled = pixels(page, "#tiles", "--c0")

        lost = next(node.name for node in client.nodes() if node.pid == pid)
        kill_node(pid)
        expect(page.locator("#events")).to_contain_text(lost)
        expect(page.locator("#title .chip")).to_contain_text("running")
        gate.open()
        assert_factor(job.result(PATIENCE_S))
        assert job.report.steps_redone > 0
        assert_tells_the_loss(page, job.report, lost)
        assert pixels(page, "#tiles", "--c0") > filled > 0

        X = ml.random((48, 48), seed=0, tile=16)
        client.compute(ml.linalg.cholesky(X @ X.T + ml.eye(48)), name="half a product")
        page.locator("nav a", has_text="half a product").click()
        expect(page.locator("h1")).to_have_text("half a product")
        expect(page.locator("#title .chip")).to_have_text("done")
        page.select_option("#stage", label="matmul")
        expect(page.locator("#tiles-key")).to_contain_text("6 of 6 done")

        @ml.tile_op(dtype=float)
        def fail(x):
            raise ValueError(MARKUP)

        with pytest.raises(ValueError, match="script"):
            fail(ml.ones((2, 2))).compute()
        page.locator("nav a", has_text="failed").click()
        expect(page.locator(".notice")).to_have_text(f"ValueError: {MARKUP}")
        page.locator("nav a", has_text="Cluster").click()
        expect(page.locator("#nodes tbody tr")).to_have_count(1)
        assert page.locator("img").count() == 0
    expect(page.locator("#link")).to_have_text("reconnecting")
    assert all(each.startswith(url.partition("?")[0]) for each in requested)

    saved = tmp_path / "report.html"
    job.report.save(saved)
    page.close()
    page, requested = new_page()
    page.goto(saved.as_uri())
    assert_tells_the_loss(page, job.report, lost)
    page.locator("#moment").fill("0")
    expect(page.locator("#tiles-key")).to_contain_text("0 of 36 done")
    page.locator("#timeline").drag_to(
        page.locator("#unzoom").locator(".."), target_position={"x": 90, "y": 5}
    )
    page.get_by_text("Show all").click()
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 23)")
    page.set_viewport_size({"width": 360, "height": 700})
    until(lambda: page.evaluate("document.documentElement.scrollWidth") <= 360)
    assert requested == [saved.as_uri()]
