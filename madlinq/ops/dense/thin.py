"""The product of a large block with a few columns.

BLAS first copies its factors into panels. Here that costs about as much as the arithmetic.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from madlinq.backend import blas
from madlinq.ops.blocks import Dense

_WIDEST = 64
_SHORTEST = 8 * _WIDEST
_STRIP = 8
_UNPACKED_TERMS = 100**3
_UNPACKED_ON = ("SkylakeX", "Cooperlake", "SapphireRapids")
"""On these processors, OpenBLAS copies nothing for a product of up to so many terms."""


def suits(a: Dense, b: Dense) -> bool:
    return bool(1 < b.shape[1] <= _WIDEST and min(a.shape) >= _SHORTEST)


def gemm(alpha: complex, a: Dense, b: Dense, beta: complex, c: Dense) -> None:
    """As ``blas.gemm``."""
    by_rows = a.flags.c_contiguous and a.dtype.kind == "f"
    if by_rows and _STRIP * b.size <= _UNPACKED_TERMS and _multiplies_unpacked():
        product = _by_strips(a, np.ascontiguousarray(b))
        product *= alpha
        c[...] = product + beta * c if beta else product
    else:
        # OpenBLAS streams a large ``a`` up to twice as fast into a result held by columns.
        by_columns = np.asfortranarray(c)
        blas.gemm(alpha, a, b, beta, by_columns)
        c[...] = by_columns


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
