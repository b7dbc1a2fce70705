"""Saving jobs as one HTML file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from madlinq.client import JobReport
from madlinq.dashboard import page
from madlinq.io import files
from madlinq.scheduler.stats.record import MAX_TEXT, JobRecord, figures


def check_target(path: str | os.PathLike[str]) -> str:
    target = os.path.expanduser(os.fsdecode(path))
    # A slip of the hand must not put a page in the place of a matrix.
    if not target.lower().endswith((".html", ".htm")):
        raise files.unwritable(target, "a report's name ends in .html")
    files.check_file_target(target)
    return target


def save(reports: Sequence[JobReport], path: str | os.PathLike[str]) -> None:
    target = check_target(path)
    text = page.render([_detail(number, report) for number, report in enumerate(reports, 1)])
    with files.replacing(target) as temporary:
        Path(temporary).write_text(text, "utf-8")


def _detail(number: int, report: JobReport) -> dict[str, Any]:
    """The scheduler's pictures, with the client's figures, which also span a scheduler's death."""
    story = report._story
    record: JobRecord = story.record.open() if story.record else JobRecord(number, story.name, 0.0)
    told = {"state": story.outcome, "error": story.error[:MAX_TEXT], "started": story.started}
    return record.detail() | figures(report) | told | {"id": number}
