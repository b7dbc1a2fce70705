"""Distances between the rows of two matrices."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial import distance

from madlinq.matrix import Matrix, as_matrix, common_labels, labelled, program, tile_op
from madlinq.ops import Dense, Layout, Tiles, TileType, multiply_adds
from madlinq.ops.windows import windows

__all__ = ["cdist"]

_FEWEST_COLUMNS = 12  # With fewer, SciPy's loop beats a product.
_CANCELLED = 1 / 64
"""A squared distance below this share of the two squared lengths is worked out again."""


def cdist(
    XA: Any, XB: Any, metric: str = "euclidean", *, out: None = None, **kwargs: Any
) -> Matrix:
    """As ``scipy.spatial.distance.cdist``, for any metric that it knows by name.

    Near points keep their accuracy however far they are from the origin.
    """
    A, B = as_matrix(XA), as_matrix(XB)
    if A.ndim != 2 or B.ndim != 2 or A.shape[1] != B.shape[1] or not A.shape[1]:
        raise ValueError(f"shapes {A.shape} and {B.shape} are not rows of points in one space")
    if out is not None or not isinstance(metric, str) or "c" in A.dtype.kind + B.dtype.kind:
        raise TypeError("cdist takes real points and the name of a metric, and no out=")
    common_labels(A.col_labels, B.col_labels)
    # These two scale by all the points, which no pair of blocks could do.
    if metric.lower() in ("seuclidean", "se", "s") and kwargs.get("V") is None:
        kwargs["V"] = np.var(_pooled(A, B), axis=0, ddof=1)
    if metric.lower() in ("mahalanobis", "mahal", "mah") and kwargs.get("VI") is None:
        kwargs["VI"] = np.linalg.inv(np.atleast_2d(np.cov(_pooled(A, B).T))).T
    options = {name: np.array(x)[()] for name, x in kwargs.items() if x is not None}
    point: Any = np.ones((1, A.shape[1]))
    distance.cdist(point, point, metric, **options)  # type: ignore[call-overload]
    return labelled(_cdist(A, B, metric, options), A.row_labels, B.row_labels)


def _pooled(A: Matrix, B: Matrix) -> Any:
    return np.vstack([labelled(x.astype(float)) for x in (A, B)])


@program(
    pure=True,
    axes="ik,jk->ij",
    whole="k",
    fills=True,
    weight="map",
    reads_all=True,
    out=lambda A, B, *_: Layout(A.rows, B.rows, np.dtype(float)),
)
def _cdist(A: Tiles, B: Tiles, metric: str, options: dict[str, Any]) -> Tiles:
    D = A.blank(Layout(A.rows, B.rows, np.dtype(float)))
    for i, j in D.indices():
        D[i, j] = _distances(A[i, 0], B[j, 0], metric=metric, options=options)
    return D


@tile_op(
    pure=True,
    name="cdist",
    out=lambda a, b, **_: TileType(a.rows, b.rows, float),
    flops=lambda a, b, **_: multiply_adds(a.size * b.shape[0]),
    blocks=_cdist,
)
def _distances(a: Dense, b: Dense, metric: Any, options: dict[str, Any]) -> Dense:
    if metric not in ("euclidean", "sqeuclidean") or options or a.shape[1] < _FEWEST_COLUMNS:
        return np.asarray(distance.cdist(a, b, metric, **options))
    a, b = a.astype(float, copy=False), b.astype(float, copy=False)
    centre = a.mean(axis=0)
    x, y = a - centre, b - centre
    left, right = (np.einsum("ij,ij->i", z, z) for z in (x, y))
    if not 1e-280 < left.max() + right.max() < 1e300:
        return np.asarray(distance.cdist(a, b, metric))
    x *= -2
    out: Dense = x @ y.T
    for rows in windows(out, out.shape[1])[0]:
        squares, lengths = out[rows], left[rows, None] + right
        squares += lengths
        lengths *= _CANCELLED
        i, j = np.divmod(np.flatnonzero(squares < lengths), len(b))
        if len(i) * a.shape[1] > 4 * squares.size or 8 * len(i) > squares.size:
            squares[:] = distance.cdist(a[rows], b, "sqeuclidean")
        else:
            squares[i, j] = np.square(a[rows][i] - b[j]).sum(axis=1)
        if metric == "euclidean":
            np.sqrt(squares, out=squares)
    return out
