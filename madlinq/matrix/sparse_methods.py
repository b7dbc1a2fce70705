"""The methods of SciPy's sparse arrays. A dense Matrix has them too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from madlinq.matrix.calls import call
from madlinq.ops.dtypes import storable_sparse
from madlinq.ops.programs.retiling import arranged, conform
from madlinq.plan.cluster import Cluster
from madlinq.plan.planner import Needs
from madlinq.plan.stage import Expr


def _method(ufunc: np.ufunc) -> Callable[..., Any]:
    def unary(self: Any) -> Any:
        return ufunc(self)

    def binary(self: Any, other: Any) -> Any:
        return ufunc(self, other)

    method: Callable[..., Any] = unary if ufunc.nin == 1 else binary
    method.__name__, method.__doc__ = ufunc.__name__, f"As ``numpy.{ufunc.__name__}``."
    return method


class SparseMethods:
    __slots__ = ()

    multiply, maximum, minimum = map(_method, (np.multiply, np.maximum, np.minimum))
    sqrt, log1p, expm1, sign = map(_method, (np.sqrt, np.log1p, np.expm1, np.sign))
    ceil, floor, rint, trunc = map(_method, (np.ceil, np.floor, np.rint, np.trunc))
    sin, tan, arcsin, arctan = map(_method, (np.sin, np.tan, np.arcsin, np.arctan))
    sinh, tanh, arcsinh, arctanh = map(_method, (np.sinh, np.tanh, np.arcsinh, np.arctanh))
    deg2rad, rad2deg = map(_method, (np.deg2rad, np.rad2deg))

    @property
    def nnz(self: Any) -> int:
        """How many entries are not zero. It runs a job, which ``count_nonzero()`` puts off."""
        return int(self.count_nonzero())

    def power(self: Any, n: Any, dtype: Any = None) -> Any:
        """Each entry to the power ``n``, after a conversion to ``dtype`` if that is given."""
        return (self if dtype is None else self.astype(dtype)) ** n

    def matvec(self: Any, x: Any) -> Any:
        """``A @ x``, computed. SciPy's ``aslinearoperator`` and its solvers call it."""
        return np.asarray(self @ x)

    def rmatvec(self: Any, x: Any) -> Any:
        """``Aᴴ @ x``, computed."""
        return self.H.matvec(x)

    rmatmat = rmatvec

    def toarray(self: Any) -> Any:
        """The same entries as a dense Matrix, which is still lazy."""
        return self._with(call(_dense, self._logical)) if self.sparse else self.copy()

    def tocsr(self: Any, copy: bool = False) -> Any:
        """The same entries as a sparse Matrix, which is still lazy."""
        if self.ndim != 2:
            raise ValueError(f"a sparse Matrix has two dimensions, but the shape is {self.shape}")
        A = self.astype(storable_sparse(self.dtype))
        return A.copy() if A.sparse else A._with(call(_sparse, A._logical))

    todense = toarray
    tocsc = tocoo = tocsr


def _dense(cluster: Cluster, expr: Expr) -> Expr:
    (expr,), _ = arranged([expr], Needs([("i", "j")]), cluster)
    return conform(expr, replace(expr.layout, sparse=False, nnz=None, estimated=False))


def _sparse(cluster: Cluster, expr: Expr) -> Expr:
    # Any number of the entries may be there.
    layout = expr.layout
    return conform(expr, replace(layout, sparse=True, nnz=layout.entries, estimated=True))
