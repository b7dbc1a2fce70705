"""Matrices from tables, and from Dask's arrays."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from madlinq.interop import importing
from madlinq.matrix.matrix import Matrix
from madlinq.matrix.reading import as_labelled, tiling_for
from madlinq.plan.tiling import Size


def from_frame(
    frame: Any,
    row: Hashable = None,
    col: Hashable = None,
    value: Hashable = None,
    *,
    shape: tuple[int, int] | None = None,
    labels: tuple[Any, Any] | None = None,
    dtype: DTypeLike | None = None,
    tile: Size = None,
    block: Size = None,
) -> Matrix:
    """A matrix from a pandas, Polars, Arrow or Dask table, as that is now.

    With ``row`` and ``col`` the table lists the entries of a sparse matrix, as for
    ``read_entries``. Otherwise it is a dense one, labelled by its column names and by its index,
    or by the column that ``row`` names.
    """
    tiling, dtype = tiling_for(tile, block, shape), None if dtype is None else np.dtype(dtype)
    found = importing.read_frame(frame, row, col, value, labels, dtype, tiling)
    return as_labelled(found, tiling, dtype)


def from_dask(array: Any, tile: Size = None, block: Size = None) -> Matrix:
    """A dense matrix from a Dask array, which is computed now. Chunk sizes may be unknown."""
    tiling = tiling_for(tile, block, None)
    return as_labelled(importing.read_array(array, tiling), tiling)
