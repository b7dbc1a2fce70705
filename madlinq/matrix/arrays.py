"""NumPy's and SciPy's arrays as operands: tiling them, and living with their operators."""

from __future__ import annotations

import numbers
import os
import sys
import traceback
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from madlinq.matrix.calls import call
from madlinq.ops import blocks
from madlinq.ops.arguments import read_only
from madlinq.ops.dtypes import numeric
from madlinq.ops.elemwise import SCALARS
from madlinq.ops.programs.sources import upload
from madlinq.ops.snapshots import Snapshot
from madlinq.plan.logical import LogicalExpr
from madlinq.plan.sparse_tiling import sparse_axes
from madlinq.plan.symbols import Grid, Symbol
from madlinq.plan.tiling import Size, as_plane, as_shape, choose_axes

_COPIED_BYTES = 16 << 20
_PAIRING = {"dot", "_binary_op"}
_SPARSE_OPERATORS = {
    f"__{name}__" for name in ("mul", "matmul", "truediv", "eq", "ne", "lt", "le", "gt", "ge")
}
_OPERATORS = {"scipy.sparse._": _SPARSE_OPERATORS, "pandas.": _PAIRING, "xarray.": _PAIRING}
"""By the start of their modules' names, those that ignore ``__array_ufunc__``."""


def uploaded(
    x: Any, tile: Size = None, block: Size = None, copy_small: bool = False
) -> tuple[LogicalExpr, int]:
    """An expression for the values that ``x`` has now, and its number of dimensions."""
    x = x if type(x) is np.ndarray else _as_array(x)
    dtype, shape = numeric(x.dtype), as_plane(as_shape(x.shape))
    tile, block = read_only(tile), read_only(block)
    # The size of a sparse array is the number of entries that it stores.
    copied = copy_small and x.size * dtype.itemsize <= _COPIED_BYTES
    x = x.copy() if copied else x
    if not blocks.is_sparse(x):
        if not copied:  # A bad tile= is refused before any hashing.
            choose_axes(shape, dtype, tile, block)
        source = Snapshot(x.reshape(shape), not copied, x.shape)
        return call(lambda on: upload(source, *choose_axes(shape, dtype, tile, block, on))), x.ndim
    source = Snapshot(x, not copied)
    cut = partial(sparse_axes, shape, source.array.nnz, tile, block)
    return call(lambda on: upload(source, *cut(on, sample=blocks.sample(source.array)))), 2


def _as_array(x: Any) -> Any:
    """An ndarray, or a sparse array of two dimensions."""
    if isinstance(x, Grid | Symbol):
        raise TypeError(
            "this function takes a Matrix, not the tiles of a program; call it outside the "
            "program, or use madlinq.ops or a @madlinq.tile_op on single tiles"
        )
    if blocks.is_masked(x):
        raise TypeError("a Matrix has no mask; pass x.filled(value)")
    if isinstance(x, str | os.PathLike):
        raise TypeError(f"a matrix holds numbers, not {x!r}; madlinq.read reads a file")
    if blocks.is_sparse(x):
        return x if x.ndim == 2 else x.toarray()
    array = np.asarray(x)
    if array.dtype == object and hasattr(x, "columns"):
        raise TypeError("the table's columns make no array of numbers; use madlinq.from_frame")
    return array


def is_operand(x: Any) -> bool:
    """Any number or sequence is, even to be refused: else ``A == x`` would just be ``False``."""
    if isinstance(x, str | bytes):
        return False
    return isinstance(x, (np.ndarray, *SCALARS, Sequence, numbers.Number)) or blocks.is_sparse(x)


def is_legacy_matrix(x: Any) -> bool:
    if not blocks.is_sparse(x):
        return isinstance(x, np.matrix)
    from scipy.sparse import spmatrix

    return isinstance(x, spmatrix)


def asking_operator() -> str | None:
    """The library, if any, whose operator is calling ``__array__`` for its right operand."""
    for caller, _ in traceback.walk_stack(sys._getframe(2)):
        module: str = caller.f_globals.get("__name__", "")
        prefix = next(filter(module.startswith, _OPERATORS), None)
        if prefix is None:
            break
        if caller.f_code.co_name in _OPERATORS[prefix]:
            return prefix.partition(".")[0]
    return None
