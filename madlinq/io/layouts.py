"""What a reader is asked for and what it gives: a tiling, and a matrix with its labels."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from madlinq.io.files import reading, unreadable
from madlinq.ops.dtypes import numeric
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.program import MAX_VERTICES
from madlinq.plan.sparse_tiling import sparse_axes
from madlinq.plan.stage import Expr
from madlinq.plan.tiling import Size, as_plane, choose_axes

_LONGEST_SPARSE_SIDE = 1 << 36  # A vector of this length takes half a terabyte.


@dataclass(frozen=True)
class Labelled:
    """A matrix that was read, with the labels of its axes if it has any."""

    expr: Expr
    ndim: int = 2
    rows: NDArray[Any] | None = None
    cols: NDArray[Any] | None = None
    anew: Callable[[Tiling], Expr] | None = field(default=None, kw_only=True)
    """Plans it for another cluster, where cutting the source otherwise is not enough."""


class Tiling(NamedTuple):
    """How the caller asked for a file's matrix to be cut, and the shape that it must have."""

    tile: Size
    block: Size
    cluster: Cluster
    shape: tuple[int, ...] | None = None

    def layout(self, path: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Layout:
        """The layout of an array that a header describes, if it is a matrix of a sane size."""
        if len(shape) > 2:
            raise unreadable(path, f"it has {len(shape)} dimensions, and a matrix has at most 2")
        if self.shape not in (None, shape):
            raise unreadable(path, f"its shape is {shape}, not the {self.shape} that was asked for")
        sizes = self.tile, self.block, self.cluster
        axes = _cut(path, shape, dtype, partial(choose_axes, as_plane(shape), dtype, *sizes))
        return Layout(*axes, numeric(dtype))

    def padded(self, path: str, own: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, int]:
        """The shape that is wanted, which a sparse matrix of its ``own`` shape must fit in."""
        shape = own if self.shape is None else self.shape
        if len(shape) != 2 or not all(map(operator.ge, shape, own)):
            raise unreadable(path, f"its shape is {own}, not the {shape} that was asked for")
        self.sparse_layout(path, (shape[0], shape[1]), dtype, 0)  # Refuses an absurd one at once.
        return shape[0], shape[1]

    def sparse_layout(
        self,
        path: str,
        shape: tuple[int, int],
        dtype: np.dtype[Any],
        nnz: int,
        sample: tuple[NDArray[Any], NDArray[Any]] | None = None,
    ) -> Layout:
        """The layout of a sparse matrix, balanced by a sample of its entries' rows and columns."""
        if _LONGEST_SPARSE_SIDE < max(shape) <= sys.maxsize:
            raise unreadable(path, f"its shape {shape} would take too many tiles")
        sizes = self.tile, self.block, self.cluster
        axes = _cut(path, shape, dtype, partial(sparse_axes, shape, nnz, *sizes, sample=sample))
        return Layout(*axes, numeric(dtype), sparse=True, nnz=nnz)


def _cut(
    path: str, shape: tuple[int, ...], dtype: np.dtype[Any], choose: Callable[[], tuple[Axis, Axis]]
) -> tuple[Axis, Axis]:
    """The axes that ``choose`` gives, if the shape and the dtype in a file make a matrix."""
    if dtype.kind not in "biufc":
        raise unreadable(path, f"its entries are of type {dtype}, which is not a number")
    if not all(0 <= length <= sys.maxsize for length in shape):
        raise unreadable(path, f"its header gives the impossible shape {shape}")
    with reading(path, ValueError):
        rows, cols = choose()
    if max(rows.count, 1) * max(cols.count, 1) > MAX_VERTICES:
        raise unreadable(path, f"its shape {shape} has over {MAX_VERTICES:,} tiles")
    return rows, cols
