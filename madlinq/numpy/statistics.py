"""Means, variances and covariances."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from madlinq.matrix import Matrix, labelled, labels, planned
from madlinq.matrix.reducing import axes_of
from madlinq.numpy.arguments import Axes, no_out, operand
from madlinq.numpy.folding import fold, fold_rows
from madlinq.numpy.mapping import entrywise, scalar_or_matrix, unless
from madlinq.numpy.moments import Comoments, Moments
from madlinq.numpy.properties import hollow
from madlinq.numpy.reductions import sum
from madlinq.ops import Axis, Cluster, Dense, floating
from madlinq.ops.dtypes import widened

_MOST_VARIABLES = 512  # With more, the tiles of a product keep the threads busy.


def _mean(skip_nan: bool) -> Callable[..., Matrix]:
    def mean(
        a: Any,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Matrix:
        no_out(out)
        A, skips = operand(a), skip_nan and operand(a).dtype.kind in "fc"
        if where is True and not (skips and A.size):
            return A.mean(axis, dtype, keepdims=keepdims)
        kind = (np.nanmean if skip_nan else np.mean)(np.ones(1, A.dtype), dtype=dtype).dtype
        if where is True:
            return _moments(A, "mean", axis, keepdims, kind, skips, 0)
        counted = entrywise(_is_counted, A, where, skips)
        total = sum(A, axis, widened(kind), keepdims=keepdims, where=counted)
        return (total / counted.sum(axis, keepdims=keepdims)).astype(kind)

    return mean


def _spread(statistic: str, skip_nan: bool) -> Callable[..., Matrix]:
    numpys = getattr(np, "nan" * skip_nan + statistic)

    def spread(
        a: Any,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Matrix:
        no_out(out)
        if correction is not None and ddof:
            raise ValueError("give ddof or correction, not both")
        A, ddof = operand(a), float(ddof if correction is None else correction)
        deviation = np.result_type(floating(A.dtype), 0 if mean is None else scalar_or_matrix(mean))
        _require_kind(deviation, floating(A.dtype))
        _require_kind(deviation, deviation if dtype is None else dtype)
        skips, one = skip_nan and A.dtype.kind in "fc", np.ones(1, A.dtype)
        kind = numpys(one, 0, dtype, mean=one.astype(deviation)).dtype
        if not A.size:
            with warnings.catch_warnings(action="ignore"):
                return operand(numpys(hollow(A), axis, dtype, None, ddof, keepdims)).astype(kind)
        if where is True and mean is None:
            return _moments(A, statistic, axis, keepdims, kind, skips, ddof)
        counted, A = entrywise(_is_counted, A, where, skips), A.astype(widened(floating(A.dtype)))
        centre = _mean(False)(A, axis, keepdims=True, where=counted) if mean is None else mean
        squares = sum(abs(A - centre) ** 2, axis, keepdims=keepdims, where=counted)
        freedom = counted.sum(axis, keepdims=keepdims) - ddof
        variance = squares / entrywise(np.where, freedom > 0, freedom, np.nan if skips else 0)
        return (entrywise(np.sqrt, variance) if statistic == "std" else variance).astype(kind)

    return spread


mean, nanmean = _mean(False), _mean(True)
var, nanvar = _spread("var", False), _spread("var", True)
std, nanstd = _spread("std", False), _spread("std", True)


def _require_kind(deviation: np.dtype[Any], dtype: DTypeLike) -> None:
    """NumPy would drop a fraction or an imaginary part halfway, or square a complex number."""
    if not np.can_cast(deviation, dtype, "same_kind"):
        raise NotImplementedError(f"deviations of {deviation} do not fit in {np.dtype(dtype)}")


def _is_counted(x: Dense, where: Any, skip_nan: bool) -> Any:
    return np.logical_and(where, (x == x) | (not skip_nan))


def _moments(
    A: Matrix, statistic: str, axis: Axes, keepdims: bool, dtype: Any, skip_nan: bool, ddof: float
) -> Matrix:
    axes, working = axes_of(A, axis), widened(floating(A.dtype))
    if A.ndim and not axes:  # Each entry is a sample of one.
        X = A.toarray().astype(working)
        return operand(X if statistic == "mean" else abs(X - X) / max(1 - ddof, 0)).astype(dtype)
    of_all = len(axes) == A.ndim
    how = Moments(dtype, working, 1 if of_all else None, statistic, skip_nan, ddof)
    columns = A.T if axes == (1,) else A[(..., *[None] * (2 - A.ndim))]
    made: Matrix = fold(columns, how=how, rows=Axis.whole(1))
    if of_all:
        return made[(0, 0, *[None] * (A.ndim * keepdims))]
    made = labelled(made, None, columns.col_labels)
    return made[0] if not keepdims else made.T if axes == (1,) else made


def average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    A = operand(a)
    if weights is None:
        made = A.mean(axis, keepdims=keepdims)
        total: Any = made.dtype.type(A.size / made.size if returned else 0)
    else:
        W = weights_for(A, weights, axis)
        kind = np.result_type(floating(A.dtype), W.dtype)
        total = W.sum(axis, widened(kind), keepdims=keepdims)
        weighted = (A.astype(widened(kind)) * W).sum(axis, keepdims=keepdims)
        problem = "the weights sum to zero, so they cannot be normalised"
        made = weighted / unless(total == 0, total, problem, ZeroDivisionError)
        made, total = made.astype(kind), total.astype(kind)
    return (made, entrywise(np.where, True, total, made)) if returned else made


def weights_for(A: Matrix, weights: Any, axis: Axes) -> Matrix:
    """The weights of an average or a quantile, with the axes of ``A``, and seen to fit them."""
    W, axes = operand(weights), axes_of(A, axis)
    if W.shape != A.shape:
        if axis is None:
            raise TypeError("an axis must be given where the shapes of a and weights differ")
        if W.shape != tuple(A.shape[k] for k in axes):
            raise ValueError(f"weights of shape {W.shape} do not fit axis {axis} of {A.shape}")
        W = W.T if len(axes) == 2 else W[None, :] if axes[0] else W[:, None]
    labels.broadcast([A._labels, W._labels], A.shape)
    return W


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: DTypeLike | None = None,
) -> Matrix:
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"ddof must be an integer, not {ddof}")
    X = _samples(operand(m), rowvar)
    if y is not None and X.shape[1]:
        Y = operand(y)
        X = operand(np.hstack([X, _samples(Y, rowvar or Y.shape[:1] == (1,))]))
    kind = np.result_type(X.dtype, float) if dtype is None else np.dtype(dtype)
    _require_kind(floating(X.dtype), kind)
    if not X.size:
        return operand(np.full((X.shape[1],) * 2, np.nan, kind if X.shape[1] else float).squeeze())
    ddof = int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        C = _covariance(labelled(X), ddof, kind)
    else:
        C = _weighted_covariance(X.astype(kind), ddof, fweights, aweights)
    return labelled(C, X.col_labels, X.col_labels) if len(C) > 1 else C[0, 0]


def _samples(A: Matrix, rowvar: bool) -> Matrix:
    """A row for each observation."""
    return A[(..., *[None] * (2 - A.ndim))] if A.ndim < 2 else A.T if rowvar else A


@planned(pure=True)
def _covariance(X: Matrix, ddof: int, dtype: np.dtype[Any], cluster: Cluster) -> Matrix:
    count, width = X.shape
    working = widened(floating(np.result_type(X.dtype, dtype)))
    if width <= _MOST_VARIABLES and (width + 3) * width * working.itemsize <= cluster.block_bytes:
        how = Comoments(dtype, working, None, "cov", ddof=ddof)
        return operand(fold_rows(X, how=how, rows=Axis.whole(width)))
    X = X.astype(dtype)
    X = X - X.mean(0)
    return (X.T @ X.conj()) / max(count - ddof, 0)


def _weighted_covariance(X: Matrix, ddof: int, fweights: Any, aweights: Any) -> Matrix:
    f, a = (np.ones(()) if w is None else _per_sample(w, len(X)) for w in (fweights, aweights))
    if fweights is not None:
        f = unless(f != np.round(f), f, "fweights must be whole numbers", TypeError)
    w = operand(f * a)
    total = w.sum()
    freedom = entrywise(np.maximum, total - ddof * (w * a).sum() / total, 0)
    X = X - average(X, 0, w).astype(X.dtype)
    return operand((X.T * w) @ X.conj()) / freedom


def _per_sample(weights: Any, count: int) -> Matrix:
    w = operand(weights).astype(float)
    if w.shape != (count,):
        raise RuntimeError(f"{count} samples cannot have weights of shape {w.shape}")
    return unless(w < 0, w, "the weights of a covariance cannot be negative")


def corrcoef(
    x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Matrix:
    C = cov(x, y, rowvar, dtype=dtype)
    if not C.ndim:
        return C / C
    spread = entrywise(np.sqrt, C.diagonal().real)
    return entrywise(_correlation, C, spread[:, None], spread)


def _correlation(c: Dense, left: Dense, right: Dense) -> Dense:
    r: Dense = c / left / right
    for part in (r.real, r.imag) if r.dtype.kind == "c" else (r,):
        np.clip(part, -1, 1, out=part)
    return r
