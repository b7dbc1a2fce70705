"""The methods of ufuncs, and calls with keywords. ``Matrix.__array_ufunc__`` finds them by name."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from madlinq.matrix import Matrix, as_matrix, labelled, reducing
from madlinq.numpy import products
from madlinq.numpy.arguments import Axes, no_out, third_axis
from madlinq.numpy.manipulation import along
from madlinq.numpy.mapping import entrywise, scalar_or_matrix
from madlinq.numpy.properties import hollow
from madlinq.numpy.scanning import accumulate as accumulate

_IN_ANY_ORDER = (
    *(np.add, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax),
    *(np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
)
"""Those that reduce in a tree, and for which one zero does what many would."""


def call(
    ufunc: np.ufunc,
    *inputs: Any,
    where: Any = True,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
    **options: Any,
) -> Any:
    values = [scalar_or_matrix(x) for x in inputs]
    if dtype is not None or casting != "same_kind":
        given = [type(x) if type(x) in (int, float, complex) else np.result_type(x) for x in values]
        wanted = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
        loop = ufunc.resolve_dtypes(
            (*given, *(None,) * ufunc.nout), signature=wanted, casting=casting
        )
        values = [
            x.astype(kind) if isinstance(x, Matrix) else kind.type(x)
            for x, kind in zip(values, loop, strict=False)
        ]
    if ufunc.signature and ufunc is not np.matmul:
        ours = products.GENERALISED.get(ufunc.__name__)
        return ours(*values, **options) if ours else NotImplemented
    if options.get("axes") == [tuple(range(-np.ndim(x), 0)) for x in (*values, values[0])]:
        del options["axes"]  # An ndarray's @= names the usual ones.
    if options:
        raise TypeError(f"a ufunc of a Matrix takes no {next(iter(options))}=")
    made = ufunc(*values)
    if where is True:
        return made
    # NumPy leaves the other entries undefined.
    parts = [entrywise(np.where, where, x, False) for x in (made if ufunc.nout > 1 else [made])]
    return tuple(parts) if ufunc.nout > 1 else parts[0]


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Axes = 0,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    no_out(out)
    A = as_matrix(array)
    kind = ufunc.reduce(np.ones(1, A.dtype), dtype=dtype).dtype
    start = {} if initial is None else {"initial": np.asarray(initial, kind)[()]}
    # A single entry draws NumPy's errors, such as for axes that cannot be reduced together.
    ufunc.reduce(np.ones((1,) * A.ndim, A.dtype), axis, dtype, where=where is True, **start)
    if not A.size:
        return as_matrix(ufunc.reduce(hollow(A), axis, dtype, keepdims=keepdims, **start))
    if where is not True:
        if np.broadcast_shapes(np.shape(where), A.shape) != A.shape:
            raise ValueError(f"where= of shape {np.shape(where)} does not fit shape {A.shape}")
        neutral = start["initial"] if ufunc.identity is None else ufunc.reduce(np.ones(0, kind))
        A = entrywise(np.where, where, A.astype(kind), neutral)
    if ufunc in _IN_ANY_ORDER:
        made = reducing.reduce(A, ufunc, axis, keepdims, kind)
    elif ufunc.identity is None and start:
        raise TypeError(f"{ufunc.__name__}.reduce of a Matrix takes no initial=")
    else:
        made = _in_order(ufunc, A.astype(kind), reducing.axes_of(A, axis), keepdims)
        start = start or ({} if ufunc.identity is None else {"initial": kind.type(ufunc.identity)})
    return ufunc(start["initial"], made) if start else made


def _in_order(ufunc: np.ufunc, A: Matrix, axes: tuple[int, ...], keepdims: bool) -> Matrix:
    for axis in sorted(axes, reverse=True):
        last = accumulate(ufunc, A, axis, A.dtype)[along(axis, -1)]
        A = last[along(axis, None)] if keepdims else last
    return A


def outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    A, B = as_matrix(a), as_matrix(b)
    if A.ndim + B.ndim > 2:
        raise third_axis(f"{ufunc.__name__}.outer", "vectors, as from np.ravel")
    return ufunc(labelled(A[:, None], A.row_labels) if A.ndim == B.ndim == 1 else A, B, **options)
