"""Differences between neighbours, and the integrals and gradients that are made of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from madlinq.matrix import Matrix, labelled
from madlinq.numpy.arguments import Axes, operand
from madlinq.numpy.creation import full
from madlinq.numpy.manipulation import along, ravel
from madlinq.numpy.neighbours import between_neighbours
from madlinq.ops import floating


def _lines(A: Matrix, axis: int) -> Matrix:
    """With that axis first, and no labels on it, since it is to be paired with itself shifted."""
    lines = A.T if normalize_axis_index(axis, A.ndim) else A
    return labelled(lines, None, lines.col_labels)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Matrix:
    """A difference has the label of the later of its two entries."""
    A = operand(a)
    if not n:
        return A
    if n < 0 or not A.ndim:
        raise ValueError(f"shape {A.shape} has no differences of order {n}")
    axis = normalize_axis_index(axis, A.ndim)
    edge = (*A.shape[:axis], 1, *A.shape[axis + 1 :])
    parts = [x if np.ndim(x) else full(edge, x) for x in (prepend, A, append) if x is not None]
    A = operand(np.concatenate(parts, axis)) if len(parts) > 1 else A
    D, ids = labelled(A), (x if x is None or k != axis else x[n:] for k, x in enumerate(A._labels))
    for _ in range(n):
        ufunc: Any = np.not_equal if D.dtype == bool else np.subtract
        if D.sparse or not D.size or D.shape[axis] < 2:
            D = ufunc(D[along(axis, slice(1, None))], D[along(axis, slice(-1))])
        else:
            D = between_neighbours(D, ufunc=ufunc, axis=axis)
    return labelled(D, *ids)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Matrix:
    A = labelled(ravel(ary))
    parts = [ravel(x) for x in (to_begin, A[1:] - A[:-1], to_end) if x is not None]
    if not all(np.can_cast(x.dtype, A.dtype, "same_kind") for x in parts):
        raise TypeError(f"to_begin and to_end must fit the dtype {A.dtype}")
    return operand(np.concatenate([x.astype(A.dtype) for x in parts]))


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Matrix:
    Y, across = _lines(operand(y), axis), axis in (1, -1)
    if x is not None:
        dx = diff(x, axis=axis if np.ndim(x) == 2 else 0)
        dx = dx[:, None] if dx.ndim < Y.ndim and not across else dx
    sums = Y[1:] + Y[:-1]
    return operand(dx * (sums.T if across else sums) / 2.0).sum(axis)


def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    A = operand(f)
    A = A.astype(floating(A.dtype)) if A.dtype != bool else A
    axes = range(A.ndim) if axis is None else normalize_axis_tuple(axis, A.ndim)
    shared = len(varargs) <= 1 and not any(map(np.ndim, varargs))
    spacings = (varargs or (1.0,)) * len(axes) if shared else varargs
    if len(spacings) != len(axes):
        raise TypeError(f"{len(axes)} axes cannot have {len(spacings)} spacings")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order is 1 or 2, not {edge_order}")
    made = []
    for k, spacing in zip(axes, spacings, strict=True):
        G = _slopes(_lines(A, k), spacing, edge_order)
        made.append(labelled(G.T if k else G, A.row_labels, A.col_labels))
    return made[0] if len(made) == 1 else tuple(made)


def _slopes(F: Matrix, spacing: Any, order: int) -> Matrix:
    """Down the first axis: the slope of the parabola through each entry and its neighbours."""
    if len(F) <= order:
        raise ValueError(f"a gradient of edge_order {order} needs {order + 1} entries or more")
    if not np.ndim(spacing):
        inner = (F[2:] - F[:-2]) / (2.0 * spacing)
        steps = spacing, spacing
    else:
        x = labelled(operand(spacing))
        if x.shape != (len(F),):
            raise ValueError(f"an axis of length {len(F)} cannot lie at points of shape {x.shape}")
        h = diff(x.astype(floating(x.dtype)))[(..., *[None] * (F.ndim - 1))]
        slopes = diff(F, axis=0) / h
        inner = (slopes[:-1] * h[1:] + slopes[1:] * h[:-1]) / (h[:-1] + h[1:])
        steps = h[:1], h[-1:]
    first, last = (F[1:2] - F[:1]) / steps[0], (F[-1:] - F[-2:-1]) / steps[1]
    if order == 2:
        first, last = 2 * first - inner[:1], 2 * last - inner[-1:]
    return operand(np.concatenate([x.astype(F.dtype) for x in (first, inner, last)]))
