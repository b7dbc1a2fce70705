"""All that touches Dask's expression classes, which are not a stable interface.

``releases`` refuses a Dask that this was not tested with.

Frames are optimised together, once. Then every operator is lowered with one shared memory and
nothing is fused, so each operator's partitions are tasks of the one graph that makes the results.
Computing a check on a sub-expression by itself would optimise that anew, and read sources again.
"""

from __future__ import annotations

import functools
import re
import uuid
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from dask._collections import new_collection
from dask._expr import _ExprSequence, optimize_until
from dask._task_spec import convert_legacy_graph
from dask.dataframe.dask_expr import (
    _collection,
    _concat,
    _expr,
    _groupby,
    _merge,
    _reductions,
    _repartition,
    _shuffle,
    io,
)
from dask.task_spec import DataNode

from madlinq.checks.verdicts import Inconclusive
from madlinq.frames.checks import choosing
from madlinq.frames.checks.base import Check, Price
from madlinq.frames.checks.groups import Beside
from madlinq.frames.checks.values import Level
from madlinq.frames.operators import FramePlan, Operator

Expr: TypeAlias = Any


@dataclass(frozen=True)
class RowFunction:
    """A user's function of a partition, which may be called again to check it."""

    function: Callable[[Any], Any]
    name: str

    def __call__(self, part: Any) -> Any:
        return self.function(part)


def is_frame(value: object) -> bool:
    return isinstance(value, _collection.FrameBase)


def plan(frames: Sequence[Any], gathered: Sequence[bool]) -> FramePlan:
    roots = _optimised(frames, gathered)
    lower = functools.partial(_lowered, memory={})
    results = [lower(root) for root in roots]
    exprs = {expr._name: expr for result in results for expr in result.walk()}
    layers = {key: task for expr in exprs.values() for key, task in expr._layer().items()}
    operators, sizes = [], dict[str, float]()
    for expr, name in _named(roots):
        lowered, inputs = lower(expr), [lower(each) for each in _inputs(expr)]
        given = [sizes[each._name] for each in _inputs(expr)] or [lowered.npartitions]
        size = sum(given) if isinstance(expr, _concat.Concat) else max(given)
        shrinks = isinstance(expr, _reductions.ApplyConcatApply | _expr.Head | _expr.Tail)
        sizes[expr._name] = size / 10 if shrinks else size
        if all(lowered._name != each._name for each in inputs):
            check, note = _check(expr, lowered)
            price = check.price if check else _price(expr)
            keys = [each.__dask_keys__() for each in (lowered, *inputs)]
            operators.append(Operator(name, check, note, price, size, keys[0], keys[1:]))
    return FramePlan(
        convert_legacy_graph(layers),
        operators,
        [list(result.__dask_keys__()) for result in results],
        [functools.partial(_rebuilt, result) for result in results],
    )


def explain(frames: Sequence[Any], gathered: Sequence[bool]) -> str:
    lines = ["As written:"]
    lines += [line for line, _ in _listing([frame.expr for frame in frames])]
    lines += ["", "As optimised, with the check of each operator:"]
    for line, expr in _listing(_optimised(frames, gathered)):
        check, note = _check(expr, expr)
        lines += [line, f"        {'check: ' if check else ''}{note}"]
    return "\n".join(lines)


def _optimised(frames: Sequence[Any], gathered: Sequence[bool]) -> list[Expr]:
    # As in `compute`, the optimiser sees the gathering: a sort may then need no quantiles.
    roots = [
        frame.expr.finalize_compute() if whole else frame.expr
        for frame, whole in zip(frames, gathered, strict=True)
    ]
    return list(optimize_until(_ExprSequence(*roots), "tuned-logical").operands) if roots else []


def _lowered(expr: Expr, memory: dict[str, Expr]) -> Expr:
    while (lower := expr.lower_once(memory))._name != expr._name:
        expr = lower
    return expr


def _rebuilt(expr: Expr, parts: Sequence[Any]) -> Any:
    token = uuid.uuid4().hex  # Or Dask would hash every partition for a name.
    layer = {}
    for number, part in enumerate(parts):
        is_future = type(part).__module__.startswith("distributed.")
        key = part.key if is_future else (f"held-{token}", number)
        layer[key] = part if is_future else DataNode(key, part)
    keys = [part.key for part in layer.values()]
    held = io.FromGraph(layer, expr._meta, expr.divisions, keys, "checked", _determ_token=token)
    return new_collection(held)


def _inputs(expr: Expr) -> list[Expr]:
    return [] if isinstance(expr, io.IO) else list(expr.dependencies())


def _inputs_first(exprs: Sequence[Expr], done: dict[str, Expr]) -> dict[str, Expr]:
    for expr in exprs:
        if expr._name not in done:
            _inputs_first(_inputs(expr), done)
            done[expr._name] = expr
    return done


def _named(roots: Sequence[Expr]) -> Iterator[tuple[Expr, str]]:
    seen = Counter[str]()
    for expr in _inputs_first(roots, {}).values():
        name = _title(expr)
        seen[name] += 1
        yield expr, name if seen[name] == 1 else f"{name} #{seen[name]}"


def _listing(roots: Sequence[Expr]) -> Iterator[tuple[str, Expr]]:
    numbers: dict[str, int] = {}
    for expr, name in _named(roots):
        numbers[expr._name] = len(numbers) + 1
        inputs = ", ".join(str(numbers[each._name]) for each in _inputs(expr))
        yield f"{len(numbers):4}  {name}{f'  <- {inputs}' if inputs else ''}", expr


def _title(e: Expr) -> str:
    def listed(labels: Any) -> str:
        return ", ".join(
            str(getattr(x._meta, "name", "") if _is_expr(x) else x) for x in _list(labels)
        )

    kind = type(e).__name__.strip("_")
    match e:
        case io.IO():
            kind = type(_option(e, "_expr", e)).__name__
            return f"read {listed(e.columns)} ({kind})"
        case _merge.Merge():
            return f"{e.how} join on {listed(e.left_on) or 'the index'}"
        case _groupby.GroupByBase():
            return f"group by {listed(e.by)}"
        case _shuffle.SortValues():
            return f"order by {listed(e.by)}"
        case _shuffle.SetIndex():
            return f"order by {listed(e._other)}"
        case _shuffle.ShuffleBase():
            return f"shuffle by {listed(e.partitioning_index) or 'the index'}"
        case _expr.Head() | _expr.Tail() | _reductions.NLargest():
            return f"limit {e.n}"
        case _repartition.Repartition() if _gathers(e):
            return "gather"
        case _reductions.Unique():
            return "distinct"
        case _concat.Concat() if e.axis == 0:
            return "union"
        case _expr.Projection():
            return f"projection of {listed(e.operand('columns'))}"
        case _expr.Assign():
            return f"assignment of {listed(e.keys)}"
        case _expr.MapPartitions() if isinstance(e.func, RowFunction):
            return e.func.name
        case _expr.MapPartitions():
            return f"map_partitions({getattr(e.func, '__name__', type(e.func).__name__)})"
        case _expr.Binop() if hasattr(e, "_operator_repr"):
            return f"operator {e._operator_repr}"
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", kind).lower()


def _price(expr: Expr) -> Price:
    """Of an operator without a check. It is guessed low, since it pays for others' checks."""
    in_memory = isinstance(expr, io.FromPandas | io.FromGraph)
    return Price(0 if in_memory else 10, 0)


def _check(expr: Expr, lowered: Expr) -> tuple[Check | None, str]:
    if not _inputs(expr):
        return None, "input, which is trusted"
    try:
        check = _chosen(expr, lowered)
    except Inconclusive as reason:
        return None, f"unchecked: {reason}"
    except Exception as error:  # No rare form of an operator may stop a program that Dask can run.
        return None, f"unchecked: choosing its check raised {error!r}"
    return check, check.claim


def _chosen(e: Expr, lowered: Expr) -> Check:
    """Classes are matched exactly where a subclass means something else."""
    source, kind = _inputs(e)[0]._meta, type(e)
    if kind in (_merge.Merge, _merge.SemiMerge):
        return choosing.join(source, e.right._meta, e._meta, **e.kwargs)
    if isinstance(e, _groupby.GroupByBase):
        return _grouping(e)
    if kind in _REDUCTIONS and _option(e, "skipna", True):
        if _option(e, "axis", 0) == 0 or source.ndim == 1:
            return choosing.reduction(source, _REDUCTIONS[kind], _option(e, "numeric_only"))
    elif kind is _reductions.ValueCounts and not e.normalize and source.ndim == 1:
        ascending = bool(e.ascending) if e.sort else None
        return choosing.group(
            source, [source.name], [("size", None)], e.dropna, False, ascending=ascending
        )
    elif kind is _reductions.DropDuplicates:
        keep = "any" if e.should_shuffle else e.keep  # A shuffle may reorder a key's rows.
        return choosing.distinct(source, _list(e.subset), not e.ignore_index, keep)
    elif kind is _reductions.Unique:
        return choosing.distinct(source, [], False, "any")
    elif kind is _shuffle.SortValues and e.operand("sort_function") is None:
        options = e.sort_function_kwargs
        if options.keys() == {"by", "ascending", "na_position", "ignore_index"}:
            return choosing.sort(source, **options)
    elif kind is _shuffle.SetIndex and not _is_expr(e._other) and not e.append:
        return choosing.set_index(source, e._meta, e._other)
    elif kind is _shuffle.RearrangeByColumn and not _is_expr(e.partitioning_index):
        keys = [Level(0)] if e.index_shuffle else _list(e.partitioning_index)
        place = (e.partitioning_index if e.index_shuffle else keys, e.npartitions_out, source)
        homes = functools.partial(_destinations, *place, e.index_shuffle)
        return choosing.shuffle(source, keys, not e.ignore_index, homes)
    elif isinstance(e, _repartition.Repartition):
        if _gathers(e):
            return choosing.gather(source)
        by_value = isinstance(lowered, _repartition.RepartitionDivisions)
        return choosing.repartition(source, in_order=not by_value)
    elif kind is _concat.Concat and e.axis == 0:
        if not isinstance(lowered, _concat.StackPartitionInterleaved):
            return choosing.union(e._meta)
    elif kind is _expr.Head and e.n >= 0:
        first = e.operand("npartitions")
        return choosing.limit(e.n, False, slice(first if first >= 0 else None))
    elif kind is _expr.Tail and e.n >= 0:
        return choosing.limit(e.n, True, slice(-1, None))
    elif isinstance(e, _reductions.NLargest) and e.n >= 0:
        sorts = isinstance(e, _reductions.NFirst)
        ascending = e.ascending if sorts else kind is _reductions.NSmallest
        from_end = kind is _reductions.NLast
        return choosing.top(source, _list(e._columns), ascending, e.n, from_end, sorts)
    elif kind is type(lowered) and isinstance(e, _expr.Blockwise):
        return _partitionwise(e, lowered)
    raise Inconclusive("there is no check for it")


def _partitionwise(e: Expr, lowered: Expr) -> Check:
    source, kind = _inputs(e)[0]._meta, type(e)
    if kind is _expr.Filter and _is_expr(e.predicate) and e.predicate.ndim == 1:
        return choosing.filtering(source)
    if isinstance(e, _expr.MapPartitions) and isinstance(e.func, RowFunction):
        return choosing.again(_again(lowered), work=50)
    if kind is not _expr.UFuncElemwise and any(map(_has_function, e.operands)):
        raise Inconclusive("it calls a function that may give a new result each time")
    if kind is _expr.Projection and isinstance(source, pd.DataFrame) and source.columns.is_unique:
        return choosing.projection(e._meta, [])
    if kind is _expr.Assign and len(set(e.keys)) == len(e.keys) and source.columns.is_unique:
        pairs = list(zip(e.keys, e.vals, strict=True))
        computed = [key for key, value in pairs if _is_expr(value)]
        return choosing.projection(e._meta, computed, [p for p in pairs if not _is_expr(p[1])])
    if isinstance(e, _expr.Elemwise | _expr.UFuncElemwise):
        return choosing.again(_again(lowered))
    if kind in _REPEATABLE:
        return choosing.again(_again(lowered), sampled=False)
    raise Inconclusive("there is no check for it")


def _grouping(e: Expr) -> Check:
    source, result = e.frame._meta, e._meta
    if isinstance(e, _groupby.GroupbyAggregation):
        wanted = [(function, label) for _, function, label in e.spec]
    elif type(e) in _AGGREGATIONS:
        labels = result.columns if result.ndim == 2 else [result.name]
        wanted = [(_AGGREGATIONS[type(e)], label) for label in labels]
        given = _option(e, "chunk_kwargs")
        if any(value for option, value in (given or {}).items() if option != "numeric_only"):
            raise Inconclusive("there is no check for its options")
    else:
        raise Inconclusive(f"there is no check for {type(e).__name__}")
    if e.should_shuffle and any(function in ("first", "last") for function, _ in wanted):
        raise Inconclusive("a shuffle leaves open which row of a group is first")
    places = iter(range(1, len(e.by) + 1))
    keys: list[Hashable] = [Beside(next(places)) if _is_expr(key) else key for key in e.by]
    ddof = _option(e, "ddof", 1)
    # By default, Dask's mean and variance keep a group of null keys, and its other totals do not.
    dropna = bool(e.dropna) if isinstance(e, _groupby.GroupByReduction) else e.dropna
    return choosing.group(source, keys, wanted, dropna, e.observed, bool(e.sort), ddof, result)


_AGGREGATIONS = {
    getattr(_groupby, name): name.lower()
    for name in ("Sum", "Min", "Max", "First", "Last", "Count", "Size", "Mean", "Var", "Std")
}
_REDUCTIONS = {
    _reductions.Len: "size",
    **{getattr(_reductions, name): name.lower() for name in ("Sum", "Min", "Max", "Count", "Mean")},
}
_REPEATABLE = (
    _expr.DropnaFrame,
    _expr.DropnaSeries,
    _expr.ExplodeFrame,
    _expr.ExplodeSeries,
    _expr.Filter,
    _expr.Query,
)


def _again(expr: Expr) -> Callable[..., Any]:
    task = expr._task((expr._name, 0), 0)
    return functools.partial(_call, task, [(each._name, 0) for each in expr.dependencies()])


def _call(task: Any, keys: Sequence[Any], *parts: Any) -> Any:
    return task(dict(zip(keys, parts, strict=True)))


def _destinations(keys: Any, count: int, meta: Any, by_index: bool, part: Any) -> Any:
    assign = _shuffle.AssignPartitioningIndex.operation
    return assign(part, keys, "_partitions", count, meta, by_index)["_partitions"].to_numpy()


def _gathers(repartition: Expr) -> bool:
    return bool(_option(repartition, "new_partitions") == 1)


def _option(expr: Expr, name: str, default: Any = None) -> Any:
    return expr.operand(name) if name in expr._parameters else default


def _is_expr(value: object) -> bool:
    return isinstance(value, _expr.Expr)


def _has_function(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_function, value.values() if isinstance(value, dict) else value))
    return callable(value) and not isinstance(value, type | np.ufunc)


def _list(labels: Any) -> list[Any]:
    return [] if labels is None else list(labels) if isinstance(labels, list) else [labels]
