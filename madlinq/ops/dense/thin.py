"""The product of a large block with a few columns.

BLAS first copies its factors into panels. Here that costs about as much as the arithmetic.
For one column it copies nothing, and the product goes by windows so that a hash can follow it.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from madlinq.backend import blas
from madlinq.ops.blocks import Dense
from madlinq.ops.windows import WINDOW_ENTRIES, reduced

_WIDEST = 64
_SHORTEST = 8 * _WIDEST
_STRIP = 8
_UNPACKED_TERMS = 100**3
_UNPACKED_ON = ("SkylakeX", "Cooperlake", "SapphireRapids")
"""On these processors, OpenBLAS copies nothing for a product of up to so many terms."""


def suits(a: Dense, b: Dense) -> bool:
    if 1 in (len(a), b.shape[1]):
        return bool(max(a.size, b.size) > WINDOW_ENTRIES and max(len(a), b.shape[1]) > 1)
    return bool(b.shape[1] <= _WIDEST and min(a.shape) >= _SHORTEST)


def gemm(alpha: complex, a: Dense, b: Dense, beta: complex, c: Dense) -> None:
    """As ``blas.gemm``."""
    by_rows = a.flags.c_contiguous and a.dtype.kind == "f"
    if len(a) == 1:
        gemm(alpha, b.T, a.T, beta, c.T)
    elif b.shape[1] == 1:
        _add(alpha, reduced([a], 1, lambda at: a[at] @ b[at[1]], np.add.reduce), beta, c)
    elif by_rows and _STRIP * b.size <= _UNPACKED_TERMS and _multiplies_unpacked():
        _add(alpha, _by_strips(a, np.ascontiguousarray(b)), beta, c)
    else:
        # OpenBLAS streams a large ``a`` up to twice as fast into a result held by columns.
        by_columns = np.asfortranarray(c)
        blas.gemm(alpha, a, b, beta, by_columns)
        c[...] = by_columns


def _add(alpha: complex, product: Dense, beta: complex, c: Dense) -> None:
    if alpha != 1:
        product *= alpha
    c[...] = product + (c if beta == 1 else beta * c) if beta else product


def _by_strips(a: Dense, b: Dense) -> Dense:
    """``a @ b`` as a stack of small products, which NumPy runs through without the GIL."""
    product, end = np.empty((len(a), b.shape[1]), a.dtype), len(a) - len(a) % _STRIP
    strips, out = (x[:end].reshape(-1, _STRIP, x.shape[1]) for x in (a, product))
    np.matmul(strips, b, out=out)
    np.matmul(a[end:], b, out=product[end:])
    return product


@cache
def _multiplies_unpacked() -> bool:
    from threadpoolctl import threadpool_info

    found = [each for each in threadpool_info() if each["user_api"] == "blas"]
    return bool(found) and all(each.get("architecture") in _UNPACKED_ON for each in found)
