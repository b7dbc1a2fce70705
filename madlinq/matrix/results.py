"""What ``out=`` and ``dtype=`` declare of the results of a program or an iteration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from madlinq.matrix.matrix import Matrix
from madlinq.ops.arguments import each_dtype, several
from madlinq.plan.layout import Layout
from madlinq.plan.tiling import as_plane, as_shape, find_axis


def declared_results(
    declared: Any, dtype: Any, operands: Sequence[Layout]
) -> list[tuple[Layout, int | None]]:
    """The layout of each result, and its number of dimensions where that is declared too.

    A result is declared by a shape, whose lengths are tiled like the operands', or by a matrix or
    a layout that it resembles.
    """
    results: list[tuple[Layout, int | None]] = []
    for item in declared if several(declared) else [declared]:
        if isinstance(item, Layout):
            results.append((item.like() if any(item is x for x in operands) else item, None))
        elif isinstance(item, Matrix):
            results.append((replace(item._expr.layout, empty="none", estimated=True), item.ndim))
        else:
            shape = as_shape(item)
            rows, cols = (find_axis(length, operands) for length in as_plane(shape))
            common = np.result_type(*[layout.dtype for layout in operands] or [np.dtype(float)])
            results.append((Layout(rows, cols, common), len(shape)))
    if dtype is None:
        return results
    return [
        (replace(layout, dtype=each), ndim)
        for (layout, ndim), each in zip(results, each_dtype(dtype, len(results)), strict=True)
    ]
