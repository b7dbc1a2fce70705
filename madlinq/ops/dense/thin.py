"""The product of a large block with a few columns.

BLAS first copies its factors into panels. Here that costs about as much as the arithmetic.
For one column it copies nothing, and the product goes by windows so that a hash can follow it.
"""

from __future__ import annotations

from functools import cache, reduce
from operator import iadd

import numpy as np

from madlinq.backend import blas
from madlinq.ops.blocks import Dense
from madlinq.ops.windows import WINDOW_ENTRIES, reduced

_WIDEST = 64
_SHORTEST = 8 * _WIDEST
_BY_ROWS, _BY_COLUMNS = 8, 128
"""The rows of a patch, which is long in the direction in which its entries are adjacent."""
_UNPACKED_TERMS = 100**3
_UNPACKED_ON = ("SkylakeX", "Cooperlake", "SapphireRapids")
"""On these processors, OpenBLAS copies nothing for a product of up to so many terms."""


def suits(a: Dense, b: Dense) -> bool:
    if 1 in (len(a), b.shape[1]):
        return bool(max(a.size, b.size) > WINDOW_ENTRIES and max(len(a), b.shape[1]) > 1)
    return bool(b.shape[1] <= _WIDEST and min(a.shape) >= _SHORTEST)


def gemm(alpha: complex, a: Dense, b: Dense, beta: complex, c: Dense) -> None:
    """As ``blas.gemm``."""
    if len(a) == 1:
        gemm(alpha, b.T, a.T, beta, c.T)
    elif b.shape[1] == 1:
        _add(alpha, reduced([a], 1, lambda at: a[at] @ b[at[1]], np.add.reduce), beta, c)
    elif a.flags.forc and a.dtype.kind == "f" and _multiplies_unpacked():
        _add(alpha, _by_patches(a, np.ascontiguousarray(b)), beta, c)
    else:
        # OpenBLAS streams a large ``a`` up to twice as fast into a result held by columns.
        by_columns = np.asfortranarray(c)
        blas.gemm(alpha, a, b, beta, by_columns)
        c[...] = by_columns


def _add(alpha: complex, product: Dense, beta: complex, c: Dense) -> None:
    if alpha != 1:
        product *= alpha
    c[...] = product + (c if beta == 1 else beta * c) if beta else product


def _by_patches(a: Dense, b: Dense) -> Dense:
    """``a @ b`` from stacks of small products, which NumPy runs through without the GIL."""
    height = _BY_ROWS if a.flags.c_contiguous else _BY_COLUMNS
    depth, end = _UNPACKED_TERMS // (height * b.shape[1]), len(a) - len(a) % height

    def term(start: int) -> Dense:
        left, right = a[:, start : start + depth], b[start : start + depth]
        product = np.empty_like(a, shape=(len(a), b.shape[1]))
        patches, out = (x[:end].reshape(-1, height, x.shape[1]) for x in (left, product))
        np.matmul(patches, right, out=out)
        np.matmul(left[end:], right, out=product[end:])
        return product

    return reduce(iadd, map(term, range(0, len(b), depth)))


@cache
def _multiplies_unpacked() -> bool:
    from threadpoolctl import threadpool_info

    found = [each for each in threadpool_info() if each["user_api"] == "blas"]
    return bool(found) and all(each.get("architecture") in _UNPACKED_ON for each in found)
