"""Adding the tasks of checks to a plan's graph, beside the partitions that make the result."""

from __future__ import annotations

import math
import operator as python
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import List, Task, TaskRef

from madlinq.checks.verdicts import CheckFailed, Inconclusive
from madlinq.frames.checks.base import Digest, GlobalCheck, LocalCheck, Sample
from madlinq.frames.checks.keys import key_range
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


class Attached(NamedTuple):
    tasks: Graph
    verdicts: dict[Key, int | None]
    """The tasks that give a ``Verdict``, and the partition that each is about."""


def attach(
    graph: Graph, needed: Collection[Key], operator: Operator, name: str, sample: Sample
) -> Attached:
    """The tasks of one check. They read no input that the result does not need."""
    if isinstance(operator.check, LocalCheck):
        return _local(needed, operator, operator.check, name, sample)
    if isinstance(operator.check, GlobalCheck):
        return _global(graph, needed, operator, operator.check, name, sample)
    return Attached({}, {})


def _local(
    needed: Collection[Key], op: Operator, check: LocalCheck, name: str, sample: Sample
) -> Attached:
    tasks: Graph = {}
    verdicts: dict[Key, int | None] = {}
    for number, output in enumerate(op.outputs):
        if output not in needed:
            continue
        inputs = check.sources(op.inputs, number)
        if not all(key in needed for key in inputs):
            return _doubted(name, "its input was optimised away")
        if type(check).trim is not LocalCheck.trim:
            trimmed = [(f"trim-{name}", place) for place in range(len(inputs))]
            tasks |= {
                t: Task(t, check.trim, TaskRef(k)) for t, k in zip(trimmed, inputs, strict=True)
            }
            inputs = trimmed
        key = (name, number)
        tasks[key] = Task(key, _compare, check, sample, *map(TaskRef, [output, *inputs]))
        verdicts[key] = number
    return Attached(tasks, verdicts)


def _global(
    graph: Graph,
    needed: Collection[Key],
    op: Operator,
    check: GlobalCheck,
    name: str,
    sample: Sample,
) -> Attached:
    scope = _scope(graph, needed, op)
    if scope is None:
        return _doubted(name, "the result needs too little of it")
    tables = [[keys] for keys in op.inputs] if check.inputs > 1 else [op.inputs]
    wanted = math.ceil(max(map(len, op.inputs)) * sample.share / _PARTITIONS_PER_RANGE)
    ranges = min(wanted, _MOST_RANGES) if check.by_key else 1
    sample = sample._replace(ranges=ranges)
    tasks: Graph = {}
    sides: list[list[Key]] = []
    for side, table in enumerate([*tables, [op.outputs]]):
        sides.append([])
        for number, parts in enumerate(zip(*table, strict=True)):
            if parts[0] in scope:
                key = (f"digest-{name}", side, number)
                arguments = (check, sample, side, number, *map(TaskRef, parts))
                tasks[key] = Task(key, _digest, *arguments)
                sides[-1].append(key)

    def piece(digest: Key, number: int) -> TaskRef:
        if ranges == 1:
            return TaskRef(digest)
        key = (f"range-{name}", *digest[1:], number)
        tasks[key] = Task(key, python.itemgetter(slice(number, number + 1)), TaskRef(digest))
        return TaskRef(key)

    verdicts: dict[Key, int | None] = {(name, number): None for number in range(ranges)}
    for key in verdicts:
        *inputs, output = (List(*(piece(digest, key[1]) for digest in side)) for side in sides)
        early = (f"condense-{name}", key[1])
        tasks[early] = Task(early, _condense, check, *inputs)
        tasks[key] = Task(key, _conclude, check, TaskRef(early), output)
    return Attached(tasks, verdicts)


def _scope(graph: Graph, needed: Collection[Key], op: Operator) -> set[Key] | None:
    """Partitions of input and output that account for each other, though a limit skips some."""
    inputs = {key for keys in op.inputs for key in keys}
    used = {key for key in op.outputs if key in needed}
    read = upstream(graph, used, inputs) & inputs
    if read == inputs:
        return inputs | set(op.outputs)
    read_by_others = upstream(graph, set(op.outputs) - used, inputs) & inputs
    apart = any(not read & read_by_others & set(keys) for keys in op.inputs)
    return read | used if apart and read | read_by_others == inputs else None


def _doubted(name: str, doubt: str) -> Attached:
    return Attached({(name, 0): Task((name, 0), Verdict, doubt=doubt)}, {(name, 0): None})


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
