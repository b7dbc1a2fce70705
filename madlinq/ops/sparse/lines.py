"""Reducing each row of a CSR array, in time and memory that follow its entries and its rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.ops.blocks import Dense, Sparse
from madlinq.ops.dtypes import widened


def reduce_rows(x: Sparse, ufunc: np.ufunc, dtype: np.dtype[Any]) -> Dense:
    """``ufunc.reduce`` of each row. One zero stands for all those that are not stored."""
    found = _stored(x, ufunc, x.data.astype(dtype, copy=False))
    return np.asarray(ufunc(found, dtype.type(0), out=found, where=_has_zeros(x)))


def norm_rows(x: Sparse, order: float, dtype: np.dtype[Any]) -> Dense:
    """The norm of each row, scaled by its dominant entry so that no power overflows."""
    sizes = np.abs(x.data).astype(dtype, copy=False)
    scale = _stored(x, np.maximum if order > 0 else np.minimum, sizes)
    scale[~np.isfinite(scale) | (scale == 0)] = 1
    powers = (sizes / np.repeat(scale, np.diff(x.indptr))) ** order
    total = _stored(x, np.add, powers.astype(widened(dtype)))
    if order < 0:
        total[_has_zeros(x)] += np.inf
    return np.asarray(scale * total ** (1 / order), dtype)


def locate_rows(x: Sparse, largest: bool) -> tuple[Dense, Dense]:
    """Of each row, the first largest or smallest entry, or the first NaN, and its column."""
    counts, width = np.diff(x.indptr), x.shape[1]
    best = reduce_rows(x, np.maximum if largest else np.minimum, x.dtype)
    hit = (x.data == np.repeat(best, counts)) | (x.data != x.data)
    stored = _stored(x, np.minimum, np.where(hit, x.indices, width))
    # The first zero is where the columns stop counting 0, 1, 2, …
    rank = np.arange(x.nnz) - np.repeat(x.indptr[:-1], counts)
    zero = _stored(x, np.add, (x.indices == rank).astype(np.intp))
    return best, np.where(best == 0, zero, stored)


def _has_zeros(x: Sparse) -> Dense:
    return np.asarray(np.diff(x.indptr) < x.shape[1])


def _stored(x: Sparse, ufunc: np.ufunc, values: Dense) -> Dense:
    """Reduce one value for each entry, row by row. An empty row gives zero."""
    rows = np.flatnonzero(np.diff(x.indptr))
    found = np.zeros(x.shape[0], values.dtype)
    found[rows] = ufunc.reduceat(values, x.indptr[rows], dtype=values.dtype)
    return found
