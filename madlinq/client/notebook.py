"""A job as a notebook shows it. The colours suit light and dark themes alike."""

from __future__ import annotations

from html import escape

from madlinq.client.rounds import JobState

TEXT = "font:13px/1.5 system-ui,sans-serif;"
MUTED = "opacity:.65;"
CELL = "padding:3px 8px;"

BLUE, RED, GREY = "#4c7cf3", "#d1332e", "#8891a5"


def job_html(job: JobState) -> str:
    report, story = job.report, job.story
    notes = [f"{int(100 * job.share)}%", f"{report.seconds:.1f} s", f"{report.steps:,} steps"]
    if story.outcome in ("failed", "cancelled"):
        notes.insert(0, story.outcome)
    if report.cached:
        notes.append(f"from cache: {', '.join(report.cached)}")
    if report.steps_redone:
        notes.append(f"{report.steps_redone:,} redone")
    if job.gauge.text and story.outcome != "done":
        notes.append(job.gauge.text)
    if job.waiting:
        notes.append(f"waiting: {job.waiting}")
    colour = {"failed": RED, "cancelled": GREY}.get(story.outcome, BLUE)
    return (
        f'<div style="{TEXT}max-width:560px"><div style="display:flex;flex-wrap:wrap;gap:0 16px;'
        f'justify-content:space-between"><b>{escape(story.name)}</b>'
        f'<span style="{MUTED}">{escape(" · ".join(notes))}</span></div>'
        f'<div role="progressbar" aria-valuenow="{int(100 * job.share)}" style="height:6px;'
        f'margin:4px 0;border-radius:3px;background:{GREY}40"><div style="height:100%;'
        f'border-radius:3px;background:{colour};width:{100 * job.share:.1f}%"></div></div></div>'
    )
