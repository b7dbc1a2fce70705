"""Labels: the ids of a matrix's rows or columns. They stay with the client, and never move data."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Labels = NDArray[Any] | None
"""One read-only id for each position along an axis, if it has any."""


def frozen(ids: ArrayLike | None, length: int) -> Labels:
    """``ids`` as the labels of an axis of this length."""
    if ids is None:
        return None
    labels = np.asarray(ids)
    if labels.shape != (length,):
        raise ValueError(f"an axis of length {length} cannot have labels of shape {labels.shape}")
    # pandas, Polars and Arrow give read-only views of memory that may still change.
    owner = labels if labels.base is None else labels.base
    if not (isinstance(owner, np.ndarray) and owner.flags.owndata and not owner.flags.writeable):
        labels = labels.copy()
        if labels.dtype == object and (pandas := sys.modules.get("pandas")):
            labels[pandas.isna(labels)] = None  # Its NA cannot be compared.
        labels.flags.writeable = False
    return labels


def same(a: Labels, b: Labels) -> bool:
    if a is b or a is None or b is None:
        return a is b
    return len(a) == len(b) and not _unequal(a, b).any()


def _unequal(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    """Where two axes of one length differ. One NaN is the same label as another."""
    differ = np.asarray(a != b)
    a, b = a[differ], b[differ]
    differ[differ] = (a == a) | (b == b)
    return differ


def common(a: Labels, b: Labels) -> Labels:
    """The labels of two axes that an operation pairs up. One without labels fits any."""
    if a is None or b is None or same(a, b):
        return b if a is None else a
    if len(a) != len(b):
        detail = f"there are {len(a)} on one side and {len(b)} on the other"
    else:
        at = int(np.argmax(_unequal(a, b)))
        detail = f"position {at} is {a.item(at)!r} on one side and {b.item(at)!r} on the other"
    raise ValueError(
        f"the labels of the operands differ: {detail}; put one in the other's order, as in "
        "B.loc[A.row_labels], read lists of entries with the same labels=, or, to pair them by "
        "position, drop the labels with .with_labels(None, None) (in pandas, .to_numpy())"
    )


common_labels = common


def compare_related(operands: Sequence[tuple[Labels, ...]]) -> None:
    """For work that may pair any axes of one length: those that share a label must be the same.

    Axes that share none are taken to be of different things, as in a product of square matrices.
    """
    for first, second in combinations(operands, 2):
        for a, b in product(first, second):
            if a is None or b is None or len(a) != len(b) or same(a, b):
                continue
            if not set(a.tolist()).isdisjoint(b.tolist()):
                common(a, b)


def broadcast(operands: Sequence[tuple[Labels, ...]], shape: tuple[int, ...]) -> tuple[Labels, ...]:
    """The labels of an element-wise result. An axis that is stretched from length 1 has no say."""
    return tuple(
        reduce(common, (x for x in _along(operands, axis) if len(x) == shape[axis]), None)
        for axis in range(-len(shape), 0)
    )


def _along(operands: Sequence[tuple[Labels, ...]], axis: int) -> list[NDArray[Any]]:
    return [x for each in operands if -axis <= len(each) and (x := each[axis]) is not None]
