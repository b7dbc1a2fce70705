"""Running a compiled script under checks."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import dask

from madlinq.frames.checking import checked
from madlinq.frames.pig.compiling import Compiled
from madlinq.frames.pig.outputs import StoreOutput, publishing
from madlinq.frames.report import Report


class ScriptResult(NamedTuple):
    dumped: list[str]
    stored: dict[str, int]
    """The number of rows in each directory."""
    report: Report


def run(program: Compiled, budget: Any) -> ScriptResult:
    """All outputs come of one run, and none shows before its checks have passed."""
    frames, stages = zip(*program.outputs, strict=True)
    with publishing([s for s in stages if isinstance(s, StoreOutput)]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Insufficient elements for `head`")
        results, report = checked(frames, budget, stage=stages)
    outcome = ScriptResult([], {}, report)
    for stage, parts in zip(stages, results, strict=True):
        if isinstance(stage, StoreOutput):
            outcome.stored[str(stage.target)] = sum(parts)
        else:
            outcome.dumped.extend(line for part in parts for line in part)
    return outcome


@contextmanager
def scheduler(address: str | None, workers: int | None, threads: int | None) -> Iterator[None]:
    """Make current a running Dask cluster, new worker processes, or else this process's threads."""
    if address is None and workers is None:
        with dask.config.set({"num_workers": threads} if threads else {}):
            yield
        return
    from distributed import Client

    local = {
        "n_workers": workers,
        "threads_per_worker": threads,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": "CRITICAL",
    }
    options: dict[str, Any] = {} if address else local
    with Client(address, **options):
        yield
