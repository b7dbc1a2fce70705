"""Making and pricing each operator's check, from empty tables with the columns of its input.

Each function raises ``Inconclusive`` for a form of its operator that the check does not cover.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from madlinq.checks.verdicts import Inconclusive
from madlinq.frames.checks import groups, joins, ordering, rowwise, totals
from madlinq.frames.checks.base import Check, Price
from madlinq.frames.checks.ordering import Order, Partitioning
from madlinq.frames.checks.values import Level, Part, column, columns, row_labels

Labels = Sequence[Hashable]


def filtering(source: Part) -> Check:
    return rowwise.Filter(Price(3 * _width(source), 3 * _width(source), 1))


def projection(result: Part, assigned: Labels, constants: Sequence[Any] = ()) -> Check:
    return rowwise.Projection(Price(0.5, 0.4), _labels(result), assigned, constants)


def again(function: Any, work: float = 2, sampled: bool = True) -> Check:
    return rowwise.Recomputed(Price(work, 1.5 * work, 0.2 if sampled else math.inf), function)


def gather(source: Part) -> Check:
    return rowwise.Stack(Price(2 * _width(source), 2 * _width(source), 0.2), None)


def union(result: Part) -> Check:
    labels = list(result.columns) if result.ndim == 2 else []
    return rowwise.Union(Price(0.5, _width(result), 0.2), labels)


def limit(count: int, from_end: bool, partitions: slice) -> Check:
    return rowwise.Limit(Price(0.1, 0.1), None, count, from_end, partitions)


def top(
    source: Part, by: Labels, ascending: Any, count: int, from_end: bool, sorts_nulls: bool
) -> Check:
    keys = _found(source, by or _labels(source))
    work, is_number = 100 if sorts_nulls else 15, column(source, keys[0]).dtype.kind in "iuf"
    return ordering.TopK(
        Price(work, 18 if is_number else 100),
        keys,
        _directions(ascending, keys),
        count,
        from_end,
        sorts_nulls,
    )


def sort(source: Part, by: Labels, ascending: Any, na_position: str, ignore_index: bool) -> Check:
    layout = _layout(source, by, not ignore_index)
    order = Order(_directions(ascending, by), na_position == "first")
    return ordering.Sort(_moving(source, layout, 100), (layout, layout), False, order)


def set_index(source: Part, result: Part, key: Hashable) -> Check:
    before, after = Partitioning([key], _labels(result)), Partitioning([Level(0)], _labels(result))
    return ordering.Sort(_moving(source, before, 100), (before, after), False, Order([True]))


def shuffle(source: Part, by: Labels, indexed: bool, homes: Callable[[Part], Any]) -> Check:
    layout = _layout(source, by, indexed)
    price = _moving(source, layout, 15)
    price = price._replace(whole=price.whole + 4 * _hashing(source, layout.keys))
    return ordering.Shuffle(price, (layout, layout), False, homes)


def repartition(source: Part, in_order: bool) -> Check:
    layout = _layout(source, _index(source), True)
    price = _moving(source, layout, 0)._replace(work=2 * _width(source))
    return ordering.Permutation(price, (layout, layout), in_order)


def distinct(source: Part, subset: Labels, indexed: bool, keep: str) -> Check:
    layout = _layout(source, subset or _labels(source), indexed)
    work, drawing = 40 * _width(source, layout.keys), _hashing(source, layout.keys)
    price = _by_key(work, 15 + _hashing(source), 2 * drawing)
    return groups.Distinct(price, *layout, keep)


def group(
    source: Part,
    by: Labels,
    wanted: Sequence[tuple[Any, Hashable]],
    dropna: bool | None,
    observed: bool | None,
    is_sorted: bool = False,
    ddof: int = 1,
    result: Part = None,
    ascending: bool | None = None,
) -> Check:
    if result is not None and len(wanted) != len(columns(result)):
        raise Inconclusive("there is no check for its columns")
    keys = [key if isinstance(key, groups.Beside) else _found(source, [key])[0] for key in by]
    own = [key for key in keys if not isinstance(key, groups.Beside)]
    size, drawing = (cost(source, own) + len(keys) - len(own) for cost in (_width, _hashing))
    whole = 4 + 1.3 * drawing + 2 * len(wanted)
    price = _by_key(20 * size + 6 * len(wanted), whole, 1.15 * drawing)
    categorical = len(own) < len(keys) or any(
        isinstance(column(source, key), pd.Categorical) for key in own
    )
    return groups.Group(
        price,
        keys,
        _aggregates(source, wanted, ddof=ddof),
        drops_nulls=dropna is not False,
        has_empty_groups=categorical and observed is False,
        is_sorted=is_sorted,
        total_order=None if ascending is None else Order([ascending]),
    )


def reduction(source: Part, function: str, numeric_only: bool) -> Check:
    labels = [None] if function == "size" else _labels(source)
    if numeric_only and source.ndim == 2:
        labels = [label for label in labels if pd.api.types.is_numeric_dtype(source[label])]
    aggregates = _aggregates(source, [(function, label) for label in labels], compensated=False)
    return groups.Group(Price(2 * len(labels), 2 + 5 * len(labels)), [], aggregates)


def join(left: Part, right: Part, result: Part, **options: Any) -> Check:
    how, tables = options["how"], (left, right)
    if left.ndim != 2 or right.ndim != 2 or how == "cross":
        raise Inconclusive("there is no check for this kind of join")
    keys = [
        _index(table) if options[f"{side}_index"] else _found(table, _list(options[f"{side}_on"]))
        for side, table in zip(("left", "right"), tables, strict=True)
    ]
    semi, kept = how == "leftsemi", (how in ("left", "outer"), how in ("right", "outer"))
    fields = [_labels(left), [] if semi else _labels(right)]
    targets: list[dict[Hashable, Hashable]] = [{}, {}]
    # A key comes out once if both sides name it alike, or one has it in its index.
    for pair in zip(*keys, strict=True):
        named = [key for key in pair if not isinstance(key, Level)]
        if semi or len(set(named)) < 2:
            for side, key in enumerate(pair):
                targets[side][key] = named[0] if named else pair[0]
                fields[side] = [label for label in fields[side] if label != key]
    for side, suffix in enumerate(options["suffixes"]):
        for label in fields[side]:
            clashes = label in fields[1 - side] and suffix
            targets[side][label] = f"{label}{suffix}" if clashes else label
    indicator = "_merge" if options["indicator"] is True else options["indicator"] or None
    due = {label for side in targets for label in side.values() if not isinstance(label, Level)}
    if due != set(_labels(result)) - {indicator}:
        raise Inconclusive("there is no check for its columns")

    def floats(side: int, label: Hashable) -> bool:
        return _values_kind(column(tables[side], label).dtype) == "f"

    def filled(side: int, label: Hashable) -> bool:
        is_numpy = isinstance(column(tables[side], label), np.ndarray)
        return kept[1 - side] and label in fields[side] and is_numpy

    pairs = list(zip(*keys, strict=True))
    as_floats = [floats(0, a) or floats(1, b) for a, b in pairs]
    rounded = [floats(0, a) or floats(1, b) or filled(0, a) or filled(1, b) for a, b in pairs]
    first, second = (
        joins.Half(
            [
                joins.JoinColumn(k, targets[side][k], r)
                for k, r in zip(keys[side], rounded, strict=True)
            ],
            [joins.JoinColumn(f, targets[side][f], filled(side, f)) for f in fields[side]],
            kept[side],
        )
        for side in (0, 1)
    )
    size, row = _width(left, keys[0]), _width(result)
    price = _by_key(50 * size + 13 * row, 16 + 2 * _hashing(result), 2 * _hashing(left, keys[0]))
    return joins.JoinCheck(price, (first, second), as_floats, semi, indicator)


def _aggregates(
    source: Part, wanted: Sequence[tuple[Any, Hashable]], **options: Any
) -> list[totals.Aggregate]:
    found, labels = [], [label for _, label in wanted]
    for function, label in wanted:
        if function not in (*totals.CHOICES, *totals.SUMS, *totals.COUNTS):
            raise Inconclusive(f"there is no check for {getattr(function, '__name__', function)}")
        if function != "size" and source.ndim == 2:
            [label] = _found(source, [label])
        dtype = None if function == "size" else column(source, label).dtype
        if dtype is not None and function in totals.SUMS and dtype.kind not in "iufb":
            raise Inconclusive(f"there is no check for the {function} of {dtype}")
        number = labels.index(label) if label in labels else len(labels)
        found.append(totals.Aggregate(function, label, number, dtype, **options))
    return found


def _values_kind(dtype: Any) -> str:
    return str((dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype).kind)


def _list(labels: Any) -> list[Hashable]:
    return list(labels) if isinstance(labels, list | tuple) else [labels]


def _labels(table: Part) -> list[Hashable]:
    if table.ndim == 2 and not table.columns.is_unique:
        raise Inconclusive("two of its columns have one name")
    return list(table.columns) if table.ndim == 2 else [table.name]


def _index(table: Part) -> list[Hashable]:
    return [Level(number) for number in range(row_labels(table).nlevels)]


def _found(table: Part, keys: Labels) -> list[Hashable]:
    """Keys name columns or, failing that, levels of the index."""
    names = row_labels(table).names
    found: list[Hashable] = []
    for key in keys:
        if isinstance(key, Level) or key in _labels(table):
            found.append(key)
        elif key in names:
            found.append(Level(names.index(key)))
        else:
            raise Inconclusive(f"its key {key!r} is no column")
    return found


def _layout(source: Part, by: Labels, indexed: bool) -> Partitioning:
    keys = _found(source, by)
    if not indexed and any(isinstance(key, Level) for key in keys):
        raise Inconclusive("it drops its own key")
    everything = _labels(source) + _index(source) * indexed
    return Partitioning(keys, [label for label in everything if label not in keys])


def _directions(ascending: Any, keys: Labels) -> list[bool]:
    given = [bool(each) for each in _list(ascending)]
    return given * len(keys) if len(given) == 1 else given


def _width(table: Part, labels: Labels | None = None, text: float = 3) -> float:
    """The cost of a row of these columns, where a number costs 1, and anything else ``text``."""
    chosen = columns(table) if labels is None else [column(table, label) for label in labels]
    return sum(
        1 if x.dtype.kind in "iufbmM" or x.dtype.name == "category" else text for x in chosen
    )


def _hashing(table: Part, labels: Labels | None = None) -> float:
    """Nanoseconds to read and hash these columns once."""
    return 2 * _width(table, labels, text=12)


def _moving(source: Part, layout: Partitioning, work_per_key: float) -> Price:
    work = work_per_key * _width(source, layout.keys) + 15 * _width(source)
    return _by_key(work, 10 + 2 * _hashing(source), 3 * _hashing(source, layout.keys))


def _by_key(work: float, whole: float, floor: float) -> Price:
    return Price(work, whole, floor, power=0.65)
