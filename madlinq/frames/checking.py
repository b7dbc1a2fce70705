"""Computing Dask DataFrame programs under checks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from dask.task_spec import Task, TaskRef

from madlinq.frames import expressions, scheduling
from madlinq.frames.operators import FramePlan
from madlinq.frames.report import Report
from madlinq.frames.running import CheckedRun

Stage = Callable[[Any, int], Any]


def checked(
    frame: Any,
    budget: float | Literal["all"] = 0.1,
    *,
    persist: bool = False,
    stage: Stage | Sequence[Stage | None] | None = None,
    background: bool = False,
) -> tuple[Any, Report]:
    """Compute a Dask frame, series or scalar, and check each operator of its optimised plan.

    Returns what ``frame.compute()`` would, and a report. A list or tuple of frames is computed in
    one run, and gives a tuple of results. A part that fails its check is run again, and
    ``FaultDetected`` is raised if it fails again.

    ``budget`` is the share of the program's own time that checks may take, or ``"all"``.
    With ``persist``, the result is a Dask frame whose partitions stay where they were made.
    With ``stage``, it is the list of ``stage(partition, number)``, which is called beside each
    partition, before the checks have passed; several frames may each have their own, or None.
    With ``background``, the result is returned before the verdict: see ``report.wait()``.
    """
    frames = _listed(frame)
    share = _share(budget)
    stages = list(stage) if isinstance(stage, Sequence) else [stage] * len(frames)
    if len(stages) != len(frames) or not all(each is None or callable(each) for each in stages):
        raise ValueError(f"stage must be a function, or a list of {len(frames)} functions or None")
    plan = expressions.plan(frames, [not (persist or each) for each in stages])
    _add_stages(plan, stages)
    checking = CheckedRun(plan, share)
    if background:
        checking.run_ahead()
    else:
        checking.run()
    results = []
    for keys, rebuild, staged in zip(plan.results, plan.rebuilders, stages, strict=True):
        held = [checking.held[key] for key in keys]
        if persist and not staged:
            results.append(rebuild(held))
        else:
            values = scheduling.fetch(checking.get, held)
            results.append(values if staged else values[0])
    return tuple(results) if isinstance(frame, list | tuple) else results[0], checking.report


def explain(frame: Any, *, persist: bool = False) -> str:
    """The plan of a frame, or of several, as written and as optimised, with each check."""
    frames = _listed(frame)
    return expressions.explain(frames, [not persist] * len(frames))


def map_rows(frame: Any, function: Callable[[Any], Any], *, meta: Any, name: str = "") -> Any:
    """``frame.map_partitions(function, meta=meta)``, for a function that may be checked.

    It must give the same result whenever it is called. It is called again on a sample of rows if
    each row of its result follows from the same row of its input, and otherwise on them all.
    ``name`` stands for it in reports.
    """
    named = expressions.RowFunction(function, name or getattr(function, "__name__", "function"))
    return frame.map_partitions(named, meta=meta)


def _listed(frame: Any) -> list[Any]:
    frames = list(frame) if isinstance(frame, list | tuple) else [frame]
    for each in frames:
        if not expressions.is_frame(each):
            raise TypeError(
                f"expected a Dask DataFrame, Series or scalar that is not yet computed, not "
                f"{type(each).__module__.partition('.')[0]}.{type(each).__name__}"
            )
    return frames


def _share(budget: object) -> float:
    if isinstance(budget, str) and budget == "all":
        return math.inf
    if isinstance(budget, int | float) and budget is not True and budget >= 0:
        return float(budget)
    raise ValueError(f'budget must be a share such as 0.1, or "all", not {budget!r}')


def _add_stages(plan: FramePlan, stages: Sequence[Stage | None]) -> None:
    for place, stage in enumerate(stages):
        if stage is None:
            continue
        for number, part in enumerate(plan.results[place]):
            key = plan.results[place][number] = (f"stage-{place}", number)
            plan.graph[key] = Task(key, stage, TaskRef(part), number)
