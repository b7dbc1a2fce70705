"""Saving jobs as one HTML file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from madlinq.client import JobReport
from madlinq.dashboard import page
from madlinq.io import files
from madlinq.scheduler.stats.failure import clip, explain
from madlinq.scheduler.stats.record import JobRecord, figures

_SLACK_S = 0.1


def check_target(path: str | os.PathLike[str]) -> str:
    target = os.path.expanduser(os.fsdecode(path))
    # A slip of the hand must not put a page in the place of a matrix.
    if not target.lower().endswith((".html", ".htm")):
        raise files.unwritable(target, "a report's name ends in .html")
    files.check_file_target(target)
    return target


def save(reports: Sequence[JobReport], path: str | os.PathLike[str], sequel: str = "") -> None:
    """A ``sequel`` is the error that a command ended in."""
    target = check_target(path)
    jobs = [_detail(number, report) for number, report in enumerate(reports, 1)]
    if sequel and jobs[-1]["state"] == "done":
        jobs[-1]["sequel"] = clip(sequel)
    with files.replacing(target) as temporary:
        Path(temporary).write_text(page.render(jobs), "utf-8")


def _detail(number: int, report: JobReport) -> dict[str, Any]:
    """The scheduler's pictures, with the client's figures, which are never the older."""
    story, asked_s = report._story, report.seconds
    story.catch_up()
    sent, final = story.record, story.final
    record: JobRecord = sent.open() if sent else JobRecord(number, ("", number), story.name, 0.0)
    job: dict[str, Any] = record.detail() | figures(report) | explain(story.failure)
    until_s = record.account.seconds
    if not final and asked_s > until_s + _SLACK_S:
        job["gaps"] = [*record.gaps, (until_s, report.seconds)]
    job["seconds"] = max(report.seconds, until_s)
    job["begun"] |= report.steps > 0
    return job | {"id": number, "state": story.outcome, "started": story.started}
