"""Waiting for a job, with a progress bar if it takes a while and somebody is watching."""

from __future__ import annotations

import asyncio
import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any

from madlinq.client.rounds import JobState

_DELAY_S = 0.3
"""A job shorter than this shows no bar, and does not pay for loading one."""
_REFRESH_S = 0.1


def wait(future: futures.Future[Any], job: JobState, timeout_s: float | None) -> None:
    deadline_s = math.inf if timeout_s is None else time.monotonic() + timeout_s

    def ended_within(seconds: float) -> bool:
        left_s = deadline_s - time.monotonic()
        with contextlib.suppress(TimeoutError):
            future.exception(max(0.0, min(seconds, left_s)))
            return True
        if left_s <= seconds:
            raise TimeoutError(f"the job is still running after {timeout_s} s")
        return False

    if not ended_within(_DELAY_S):
        with _bar(job) as draw:
            while not ended_within(_REFRESH_S):
                draw()


async def wait_async(ended: asyncio.Future[None], job: JobState) -> None:
    # A service's terminal is its log, so there a bar is drawn only on request.
    wanted = _in_notebook() if job.options.progress is None else job.options.progress
    await asyncio.wait([ended], timeout=_DELAY_S if wanted else None)
    if not ended.done():
        with _bar(job) as draw:
            while not ended.done():
                draw()
                await asyncio.wait([ended], timeout=_REFRESH_S)


def _in_notebook() -> bool:
    # Other programs import ipykernel too, without running a kernel.
    shell = sys.modules["IPython"].get_ipython() if "ipykernel" in sys.modules else None
    return hasattr(shell, "kernel")


def _bar(job: JobState) -> contextlib.AbstractContextManager[Callable[[], None]]:
    wanted = job.options.progress
    if wanted is None:
        wanted = _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        return contextlib.nullcontext(lambda: None)
    return _notebook_bar(job) if _in_notebook() else _terminal_bar(job)


@contextlib.contextmanager
def _notebook_bar(job: JobState) -> Iterator[Callable[[], None]]:
    """Plain HTML, which needs no widgets and stays in the saved notebook."""
    from madlinq.client.notebook import job_html

    def content() -> dict[str, str]:
        return {"text/html": job_html(job), "text/plain": f"{int(100 * job.share)}% done"}

    handle = sys.modules["IPython.display"].display(content(), raw=True, display_id=True)
    yield lambda: handle.update(content(), raw=True)
    handle.update(content(), raw=True)


@contextlib.contextmanager
def _terminal_bar(job: JobState) -> Iterator[Callable[[], None]]:
    from rich import progress
    from rich.console import Console

    from madlinq.dashboard.text import printable

    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=console.is_terminal,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("", total=1.0)

        def draw() -> None:
            note = f"waiting: {job.waiting}" if job.waiting else job.gauge.text
            bar.update(task, completed=job.share, description=printable(note), refresh=True)

        yield draw
        draw()
