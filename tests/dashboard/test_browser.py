"""The dashboard and saved reports, in headless Chromium."""

import copy
import os
import re
import signal

import numpy as np
import pytest
from typer.testing import CliRunner

import madlinq as ml
from madlinq.cli.app import app
from tests.cluster.rig import (
    PATIENCE_S,
    Gate,
    Processes,
    assert_factor,
    gated_cholesky,
    indispensable,
    kill_node,
    source,
    until,
)
from tests.dashboard import recordings
from tests.dashboard.browsing import Playback, chromium, expect, figure, pixels, tab
from tests.dashboard.recordings import MARKUP

WORST_CONTRAST = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colours) => {
        for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (e) =>
        (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
    const hasText = (e) => e.checkVisibility() && [...e.childNodes].some((n) => n.data?.trim());
    return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((e) => {
        const [a, b] = [luminance(behind(e)), luminance([getComputedStyle(e).color])];
        return Math.max(a / b, b / a);
    }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def shared(browser):
    with tab(browser) as page:
        yield page, Playback(page)


@pytest.fixture
def page(shared):
    page = shared[0]
    page.set_viewport_size({"width": 1280, "height": 800})
    page.emulate_media(color_scheme="light")
    return page


@pytest.fixture
def play(shared):
    return shared[1]


def link(frame, name):
    return "#job-{id}-{key}".format(**frame["jobs"][name])


def with_jobs(frame, *jobs):
    status = frame["status"] | {"jobs": list(jobs)}
    return {"status": status, "jobs": {job["name"]: job for job in jobs}}


def numbered(job, id):
    return job | {"id": id, "key": f"k{id}", "name": f"job {id}"}


@pytest.mark.parametrize("saved", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_a_failure_says_what_where_and_why(page, play, jam, reports, saved):
    if saved:
        page.goto((reports / "failed.html").as_uri())
    else:
        play.open(jam.after, link(jam.after, "failed"))
    notice = page.locator("#title .notice")
    expect(notice.locator(".error")).to_have_text("AssertionError")
    expect(notice).to_contain_text(f"Raised in must_be_positive on {jam.node}.")
    expect(notice.locator(".line")).to_contain_text("from error  # </pre><img src=x>")
    expect(notice.locator(".cause")).to_have_text(f"Caused by KeyError: {MARKUP!r}")
    page.locator("#trace summary").click()
    expect(page.locator("#traceback")).to_be_visible()
    expect(page.locator("#traceback")).to_contain_text(f"KeyError: {MARKUP!r}")
    assert page.locator("img").count() == 0


def test_a_restart_is_announced_and_the_job_is_kept_in_view(page, play):
    frames = [each for each in recordings.restart().frames if each["jobs"]]
    before = [each for each in frames if not each["status"]["restarted"]][-1]
    play.open(before, link(before, "job"))
    expect(page.locator(".now")).to_contain_text(re.compile("last second it ran .*gemm"))
    expect(page.locator("#restart")).to_be_hidden()
    play.show(None)
    expect(page.locator("#offline")).to_contain_text(re.compile("does not answer.* s old"))
    after = frames[frames.index(before) + 1]
    play.show(with_jobs(after, after["jobs"]["job"] | {"id": 7}))
    expect(page.locator("#restart")).to_contain_text("The scheduler restarted")
    expect(page.locator("#restart")).to_be_visible()
    expect(page.locator("#offline")).to_be_hidden()
    expect(page.locator("#title .chip")).to_have_text(re.compile(r"waiting 7\d%"))
    assert "#job-7-" in page.url
    play.show(frames[-1])
    expect(figure(page, "Steps redone")).to_have_text(str(recordings.restart().report.steps_redone))
    expect(page.locator("#figures")).to_contain_text("1 node lost, 1 restart")
    expect(page.locator("#timeline-key")).to_contain_text("not on record")
    assert pixels(page, "#timeline", "--warn") > 0


def test_a_step_that_hangs_gets_the_blame(page, play, jam):
    frame = copy.deepcopy(jam.jammed)
    job = frame["jobs"]["slow"]
    (step,) = job["running"]
    step["seconds"], job["seconds"] = 14, step["start_s"] + 14
    play.open(frame)
    expect(page.locator(".now")).to_have_text(f"hold has run for 14 s on {jam.node}.")
    expect(page.locator("#operations tbody tr").first).to_contain_text("hold0 + 1 running")
    expect(page.locator("#steps tbody td")).to_have_text(
        ["hold", "[0, 0]", jam.node, "hold", "14 s"]
    )
    expect(page.locator("#tiles-key")).to_contain_text("0 of 4 done1 in a long step")
    assert "hold" in page.evaluate("$('timeline').describe(500, $('timeline').clientHeight / 2)")
    page.locator("nav a", has_text="Cluster").click()
    expect(page.locator("#steps a")).to_have_text(f"#{job['id']} slow")


@pytest.mark.soak
@pytest.mark.usefixtures("jam")
@pytest.mark.parametrize(("name", "title"), [("running", "was saved"), ("cancelled", "Unfinished")])
def test_a_report_of_a_job_that_has_not_finished_has_its_pictures(page, reports, name, title):
    page.goto((reports / f"{name}.html").as_uri())
    expect(page.locator("#title .chip")).to_contain_text(name)
    expect(page.locator("#running")).to_contain_text(re.compile(f"{title}.*hold"))
    expect(page.locator("#figures")).to_contain_text("1 node")
    assert pixels(page, "#timeline", "--c0") > 0 < pixels(page, "#tiles", "--c2")


def test_a_queued_job_says_why_and_whose_memory_it_shows(page, play, jam):
    play.open(jam.jammed, link(jam.jammed, MARKUP))
    expect(page.locator("#title .chip")).to_have_text("queued")
    expect(page.locator(".now")).to_contain_text(f"Queued: the threads of {jam.node} are taken")
    expect(figure(page, "Fullest node, all jobs")).to_have_text("–")
    expect(page.locator("#whose")).to_contain_text("whole cluster's. They include “slow”")
    page.locator("nav a", has_text="Cluster").click()
    expect(figure(page, "Jobs running")).to_have_text("1")
    assert page.locator("img").count() == 0


def test_published_matrices_are_listed_and_a_lost_one_says_why(page, play, jam):
    frame = copy.deepcopy(jam.published)
    play.open(frame, "#cluster")
    cells = [MARKUP, "whole", "matrix", "1,000 × 3", "float64", "24 kB", "1"]
    expect(page.locator("#published td")).to_have_text(cells)
    frame["status"]["published"][0] |= {"state": "lost", "trouble": "its source is gone"}
    play.show(frame)
    expect(page.locator("#published")).to_contain_text("its source is gonelost")
    frame["status"]["published"][0] |= {"state": "returning", "copies": None}
    play.show(frame)
    expect(page.locator("#published td").last).to_have_text("–")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("others", [range(68, 28, -1), range(9, 0, -1)], ids=["forgotten", "anew"])
def test_an_address_never_comes_to_show_another_job(page, play, jam, others):
    job = jam.after["jobs"]["failed"]
    play.open(with_jobs(jam.after, job | {"id": 8}), "#job-8")
    expect(page.locator("h1")).to_have_text("failed")
    play.show(with_jobs(jam.after, *(numbered(job, id) for id in others)))
    expect(page.locator("h1")).to_have_text("Job #8 is no longer on record")
    expect(page.locator("#figures")).to_be_hidden()
    assert page.url.endswith(f"#job-8-{job['key']}")


def test_an_iteration_is_drawn_against_its_goal(page, play):
    frames = recordings.iteration("svd").frames
    play.open(frames[len(frames) * 2 // 3])
    expect(page.locator(".now")).to_contain_text(re.compile(r"iteration \d+, residual .*, goal "))
    assert pixels(page, "#residuals", "--c0") > 0


def test_it_follows_short_jobs_and_keeps_the_focus_and_the_theme(page, play, jam):
    jobs = [numbered(jam.after["jobs"][MARKUP], id) for id in (3, 2, 1)]
    play.open(with_jobs(jam.after, jobs[2]))
    page.locator("nav a", has_text="job 1").focus()
    for first in (1, 0):
        play.show(with_jobs(jam.after, *jobs[first:]))
        expect(page.locator("h1")).to_have_text(jobs[first]["name"])
        expect(page.locator("nav a", has_text="job 1")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("job 1")
    expect(page.locator("nav a", has_text="job 1")).to_be_focused()
    page.locator("nav a", has_text="Latest job").click()
    expect(page.locator("h1")).to_have_text("job 3")
    page.locator("#theme").click()
    page.reload()
    expect(page.locator("html")).to_have_class("dark")
    page.evaluate("localStorage.clear(), setTheme()")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_contrast_and_long_names_wrap(page, play, jam, scheme):
    frame, long = copy.deepcopy(jam.jammed), "a_name_with_no_spaces_" * 4
    for job in (*frame["status"]["jobs"], frame["jobs"]["failed"]):
        job["name"] = long
    frame["jobs"]["failed"]["operations"][0]["name"] = frame["status"]["nodes"][0]["name"] = long
    kinds = ("joined", "left", "lost", "restart")
    frame["status"]["events"] = [{"time_s": -1, "kind": x, "node": long, "text": ""} for x in kinds]
    page.emulate_media(color_scheme=scheme)
    fits = "all => all.every(e => e.scrollWidth <= e.clientWidth)"
    for address in ("#cluster", link(frame, MARKUP), link(frame, "failed")):
        play.open(frame, address)
        assert page.evaluate(WORST_CONTRAST) >= 4.5
        assert page.locator("html, .name, #nodes, #operations").evaluate_all(fits)
    page.set_viewport_size({"width": 360, "height": 700})
    play.show(frame)
    assert page.locator("html, .name, #operations, #events").evaluate_all(fits)


def test_a_report_of_a_command_opens_on_its_failure(page, tmp_path):
    np.save(tmp_path / "A.npy", np.ones((3, 3)) * [1, 2, 3])
    words = ["solve", str(tmp_path / "A.npy"), "--report", str(tmp_path / "run.html")]
    assert CliRunner().invoke(app, words).exit_code == 2
    page.goto((tmp_path / "run.html").as_uri())
    expect(page.locator("#title .error")).to_contain_text(re.compile("LinAlgError.*singular"))
    page.locator("nav a", has_text="done").first.click()
    expect(page.locator("#title .chip")).to_have_text("done")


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


def test_a_job_that_loses_a_node_live_and_in_its_report(page, tmp_path):
    page.goto("about:blank")
    page.requested.clear()
    requested = page.requested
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

        page.locator("nav a", has_text="Cluster").click()
        expect(page.locator("#nodes tbody tr")).to_have_count(1)
        os.kill(client.nodes()[0].pid, signal.SIGKILL)
        expect(page.locator("#events")).to_contain_text("its engine was killed by signal 9")
        assert page.locator("img").count() == 0
    expect(page.locator("#link")).to_have_text("reconnecting")
    assert all(each.startswith(url.partition("?")[0]) for each in requested)

    saved = tmp_path / "report.html"
    job.report.save(saved)
    page.goto("about:blank")
    requested.clear()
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


@pytest.mark.soak
def test_the_head_and_its_node_are_killed_while_the_page_is_open(page, tmp_path):
    with Processes() as processes, Gate(tmp_path / "gate") as gate:
        head, address = processes.head(threads=1)
        processes.join(address)
        with ml.Client(address) as client:
            until(lambda: len(client.nodes()) == 2)
            ml.ones(3).compute(name="earlier")
            job = client.submit(gated_cholesky(source("generated"), gate.path), name="long")
            gate.reached()
            page.goto(client.dashboard_url)
            expect(page.locator(".now")).to_contain_text("hold has run for")
            page.locator("nav a", has_text="earlier").click()
            expect(page.locator("h1")).to_have_text("earlier")
            before = job.progress

            os.killpg(head.pid, signal.SIGKILL)
            head.wait()
            expect(page.locator("#offline")).to_be_visible()
            processes.head(address, threads=1)
            expect(page.locator("#restart")).to_be_visible()
            expect(page.locator("h1")).to_have_text("Job #1 is no longer on record")
            page.locator("nav a", has_text="#2").click()
            expect(page.locator("h1")).to_have_text("long")
            assert page.evaluate("shown.job.progress") >= before > 0.3
            gate.open()
            assert_factor(job.result(PATIENCE_S))
            expect(page.locator("#title .chip")).to_have_text("done")
    job.report.save(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#figures")).to_contain_text("1 node lost, 1 restart")
    expect(figure(page, "Steps redone")).to_have_text(f"{job.report.steps_redone:,}")
    assert job.report.steps_redone > 0
    expect(page.locator("#operations tbody tr").first).to_contain_text("hold")
