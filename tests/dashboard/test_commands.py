"""``madlinq status``, ``--report``, and saving reports."""

import json
import os
import urllib.request

import numpy as np
import pytest
from typer.testing import CliRunner

import madlinq as ml
from madlinq.cli.app import app
from madlinq.cli.jobs import ClientFlags
from tests.cluster.rig import Processes, until
from tests.dashboard.recordings import jobs_in


def madlinq(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_head_prints_its_dashboard_and_status_shows_names_as_text():
    with Processes() as processes:
        head, address = processes.head()
        url = head.stdout.readline().removeprefix("madlinq dashboard at ").strip()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert json.load(opener.open(url.replace("?", "api/status?")))["nodes"] == []
        with ml.Client(address) as client:
            assert client.dashboard_url == url
            client.submit(ml.ones(3), name="[red]\x1b[2J\nnext")

            def status():
                return json.loads(madlinq("status", "--address", address, "--json").stdout)

            until(lambda: [job for job in status()["jobs"] if job["waiting"]])
            text = madlinq("status", "--address", address).stdout
    assert url in text and "1 running" in text and "waiting" in text
    assert r"[red]\x1b[2J next" in text
    gone = madlinq("status", "--address", address)
    assert gone.exit_code == 1 and f"cannot reach a scheduler at {address}" in gone.stderr
    assert madlinq("status", "--address", "nowhere").exit_code == 2


def test_a_command_reports_all_its_jobs_and_its_failure(tmp_path):
    page = tmp_path / "run.html"
    assert madlinq("demo", "--size", 32, "--report", page).exit_code == 0
    jobs = jobs_in(page)
    assert len(jobs) > 2 and all(job["state"] == "done" and job["timeline"] for job in jobs)
    np.save(tmp_path / "A.npy", np.zeros((3, 3)))
    assert madlinq("solve", tmp_path / "A.npy", "--report", page).exit_code == 2
    assert "LinAlgError" in jobs_in(page)[-1]["error"]


def test_a_report_tells_of_a_failure_that_came_after_the_jobs(tmp_path):
    page = tmp_path / "run.html"
    with pytest.raises(RuntimeError), ClientFlags(threads=1, report=str(page)).open():
        raise RuntimeError(f"the answer is {ml.ones(1).sum().compute()}")
    assert jobs_in(page)[0]["sequel"] == "RuntimeError: the answer is 1.0"


@pytest.mark.parametrize(("name", "cause"), [("x.npy", "ends in .html"), ("a/b.html", "no direc")])
def test_a_bad_report_path_is_refused_before_any_work(tmp_path, name, cause):
    result = madlinq("demo", "--size", 32, "--report", tmp_path / name)
    assert (result.exit_code, result.stdout) == (2, "") and cause in result.stderr


def test_a_report_outlives_its_client_and_replaces_atomically(tmp_path, monkeypatch):
    with ml.Client(threads=1) as client:
        job = client.submit(ml.ones((4, 4), tile=2).sum(), name="\udcff")
        job.result()
    page = tmp_path / "run.html"
    job.report.save(page)
    (saved,) = jobs_in(page)
    assert (saved["name"], saved["steps"]) == ("\udcff", job.report.steps)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    page.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        job.report.save(page)
    assert os.listdir(tmp_path) == ["run.html"] and page.read_text() == "old"
