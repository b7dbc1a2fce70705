"""Adding the tasks of checks to a plan's graph, beside the partitions that make the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np
from dask.task_spec import List, Task, TaskRef

from madlinq.checks.verdicts import CheckFailed, Inconclusive
from madlinq.frames.checks.base import Digest, GlobalCheck, LocalCheck, Sample
from madlinq.frames.checks.keys import key_range
from madlinq.frames.checks.rowwise import Limit
from madlinq.frames.checks.values import Part, array
from madlinq.frames.operators import Graph, Key, Operator, upstream

_PARTITIONS_PER_RANGE = 16
_MOST_RANGES = 64


class Verdict(NamedTuple):
    rows: int = 0
    covered: float = 0
    complaint: str = ""
    doubt: str = ""
    """Why the check could not tell."""


Subjects = dict[Key, int | None]
"""The tasks that give a ``Verdict``, and the partition that each is about."""


def attach(graph: Graph, needed: set[Key], op: Operator, name: str, sample: Sample) -> Subjects:
    """Add the tasks of one check. They read no input that the result does not need."""
    try:
        if isinstance(op.check, LocalCheck):
            return _local(graph, needed, op, name, sample)
        return _global(graph, _scope(graph, needed, op), op, name, sample)
    except Inconclusive as doubt:
        return {_task(graph, (name, 0), Verdict, doubt=str(doubt)).key: None}


def _task(graph: Graph, key: Key, function: Any, *arguments: Any, **options: Any) -> TaskRef:
    graph[key] = Task(key, function, *arguments, **options)
    return TaskRef(key)


def _local(graph: Graph, needed: set[Key], op: Operator, name: str, sample: Sample) -> Subjects:
    check = cast("LocalCheck", op.check)
    sources = {n: check.sources(op.inputs, n) for n, key in enumerate(op.outputs) if key in needed}
    if not all(map(needed.issuperset, sources.values())):
        raise Inconclusive("its input was optimised away")
    for number, keys in sources.items():
        parts = list(map(TaskRef, keys))
        if isinstance(check, Limit):  # So that no whole partition waits for the output.
            parts = [_task(graph, (f"trim-{name}", n), check.trim, p) for n, p in enumerate(parts)]
        _task(graph, (name, number), _compare, check, sample, TaskRef(op.outputs[number]), *parts)
    return {(name, number): number for number in sources}


def _global(graph: Graph, scope: set[Key], op: Operator, name: str, sample: Sample) -> Subjects:
    check = cast("GlobalCheck", op.check)
    tables = [[keys] for keys in op.inputs] if check.inputs > 1 else [op.inputs]
    wanted = math.ceil(max(map(len, op.inputs)) * sample.share / _PARTITIONS_PER_RANGE)
    ranges = min(wanted, _MOST_RANGES) if check.by_key else 1
    sample = sample._replace(ranges=ranges)
    sides: list[list[TaskRef]] = []
    for side, table in enumerate([*tables, [op.outputs]]):
        sides.append([])
        for number, parts in enumerate(zip(*table, strict=True)):
            if parts[0] in scope:
                given = (check, sample, side, number, *map(TaskRef, parts))
                sides[-1].append(_task(graph, (f"digest-{name}", side, number), _digest, *given))

    def piece(digest: Any, number: int) -> TaskRef:
        key, cut = (f"range-{name}", *digest.key[1:], number), slice(number, number + 1)
        return digest if ranges == 1 else _task(graph, key, itemgetter(cut), digest)

    for number in range(ranges):
        *inputs, output = (List(*(piece(digest, number) for digest in side)) for side in sides)
        early = _task(graph, (f"condense-{name}", number), _condense, check, *inputs)
        _task(graph, (name, number), _conclude, check, early, output)
    return {(name, number): None for number in range(ranges)}


def _scope(graph: Graph, needed: set[Key], op: Operator) -> set[Key]:
    """Partitions of input and output that account for each other, though a limit skips some."""
    inputs = {key for keys in op.inputs for key in keys}
    used = {key for key in op.outputs if key in needed}
    read = upstream(graph, used, inputs) & inputs
    if read == inputs:
        return inputs | set(op.outputs)
    read_by_others = upstream(graph, set(op.outputs) - used, inputs) & inputs
    apart = any(not read & read_by_others & set(keys) for keys in op.inputs)
    if not apart or read | read_by_others != inputs:
        raise Inconclusive("the result needs too little of it")
    return read | used


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    """A check that cannot cope with the data must neither pass nor stop the program."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except CheckFailed as failure:
        return Verdict(complaint=str(failure))
    except Inconclusive as doubt:
        return Verdict(doubt=str(doubt))
    except MemoryError:
        raise
    except Exception as error:
        return Verdict(doubt=f"its check raised {error!r}")


def _compare(check: LocalCheck, sample: Sample, output: Part, *inputs: Part) -> Verdict:
    rows = max(len(part) if getattr(part, "ndim", 0) else 1 for part in (output, *inputs))
    verdict = _guarded(check.verify, sample, output, *inputs)
    return (verdict or Verdict(covered=rows * sample.share))._replace(rows=rows)


def _digest(check: GlobalCheck, sample: Sample, *arguments: Any) -> Sequence[Digest | Verdict]:
    digest, ranges = _guarded(check.digest, sample, *arguments), sample.ranges
    if isinstance(digest, Verdict) or ranges == 1:
        return [digest] * ranges
    homes = key_range(array(digest.note["key"]), ranges)
    ends = np.bincount(homes, minlength=ranges).cumsum()
    notes = map(digest.note.take, np.split(np.argsort(homes, kind="stable"), ends[:-1]))
    return [
        Digest(digest.rows * (not n), digest.picked * (not n), note.reset_index(drop=True))
        for n, note in enumerate(notes)
    ]


def _condense(check: GlobalCheck, *pieces: Sequence[Sequence[Any]]) -> Any:
    sides = [[digest for [digest] in side] for side in pieces]
    return _worst(digest for side in sides for digest in side) or _guarded(check.condense, *sides)


def _conclude(check: GlobalCheck, inputs: Any, pieces: Sequence[Sequence[Any]]) -> Verdict:
    output = [digest for [digest] in pieces]
    outcome = _worst([inputs, *output]) or _guarded(check.verify, *inputs, output)
    if isinstance(outcome, Verdict):
        return outcome
    digests = [digest for side in (*inputs, output) for digest in side]
    return Verdict(sum(d.rows for d in digests), sum(d.picked for d in digests) - (outcome or 0))


def _worst(outcomes: Iterable[object]) -> Verdict | None:
    """Of the verdicts that were reached early, a complaint goes before a doubt."""
    verdicts = (each for each in outcomes if isinstance(each, Verdict))
    return max(verdicts, key=lambda verdict: verdict.complaint, default=None)
