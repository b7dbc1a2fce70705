"""Running an operation on every piece of some matrices, for sorting and selecting.

A *line* is what is sorted, and here it is always a row.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from madlinq.matrix import Matrix, program
from madlinq.ops import Axis, Cluster, Layout, Operation, Tiles

_LONGEST = 1 << 22


def room(cluster: Cluster) -> int:
    """How many entries one step may sort."""
    return max(min(cluster.block_bytes // 8, _LONGEST), 2)


def as_lines(A: Matrix, axis: int) -> Matrix:
    """A view whose rows run along ``axis``."""
    axis = normalize_axis_index(axis, A.ndim)
    return A[None, :] if A.ndim == 1 else A if axis else A.T


def from_lines(lines: Matrix, like: Matrix, axis: int) -> Matrix:
    """The inverse of ``as_lines``. Only the other axis keeps its labels."""
    if like.ndim == 1:
        return lines[0].with_labels(None)
    lines = lines.with_labels(as_lines(like, axis).row_labels)
    return lines if normalize_axis_index(axis, 2) else lines.T


def _each(*fields: Tiles, op: Operation, **params: Any) -> list[Tiles]:
    """The results of ``op``, which gives a tuple, laid side by side."""
    A = fields[0]
    made = {at: op(*(X[at] for X in fields), **params) for at in A.indices()}
    results = []
    for k, first in enumerate(made[0, 0]):
        rows = Axis.of(made[i, 0][k].form.rows for i in range(A.grid[0]))
        cols = Axis.of(made[0, j][k].form.cols for j in range(A.grid[1]))
        rows, cols = replace(rows, chosen=A.rows.chosen), replace(cols, chosen=A.cols.chosen)
        results.append(Tiles.of(Layout(rows, cols, first.dtype)))
        for at, tiles in made.items():
            results[k][at] = tiles[k]
    return results


STREAMING: Any = {"pure": True, "weight": "map", "single_blocks": True, "reads_all": True}

by_lines = program(_each, name="lines", axes="ij", whole="j", fills=True, holds=6, **STREAMING)
"""For lines that are short enough to be whole."""
by_blocks = program(_each, name="blocks", axes="ij", fills=True, **STREAMING)
as_tiled = program(_each, name="runs", axes="..", fills=False, **STREAMING)
"""For matrices whose tiles the caller has chosen."""
