"""Which dtypes a matrix may have, and which of them LAPACK works in."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from madlinq.backend import blas


def numeric(dtype: DTypeLike) -> np.dtype[Any]:
    """The dtype in this machine's byte order. Raises unless it holds numbers or booleans."""
    return _native(np.dtype(dtype))


@lru_cache(maxsize=64)
def _native(found: np.dtype[Any]) -> np.dtype[Any]:
    if found.kind not in "biufc":
        raise TypeError(f"a matrix holds numbers or booleans, not {found}")
    # By way of its string, so that aliases such as long and long long become one dtype.
    return np.dtype(found.newbyteorder("=").str)


def floating(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Integers and booleans count as float64."""
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


@lru_cache(maxsize=64)
def inexact(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which operands are factored or solved."""
    dtype = np.result_type(np.float32, *map(floating, dtypes))
    if dtype not in blas.DTYPES:
        raise TypeError(f"linear algebra works in single or double precision, not in {dtype}")
    return dtype


def storable_sparse(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype, widened if SciPy's sparse arrays cannot hold it."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which long sums run: floats count as double precision, at the least."""
    return np.promote_types(dtype, np.float64) if dtype.kind in "fc" else dtype


def promoted(*operands: Any, alpha: complex, beta: complex) -> np.dtype[Any]:
    """The dtype of ``beta c + alpha a b``. A factor of 1 is never applied."""
    factors = [factor for factor in (alpha, beta) if factor != 1]
    return np.result_type(*(operand.dtype for operand in operands), *factors)
