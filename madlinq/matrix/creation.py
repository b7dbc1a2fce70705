"""Making matrices.

Each constructor takes ``tile=`` and ``block=``, an integer or a pair. Tiles are scheduled, and the
blocks inside them are computed and sent. Whichever is left out is chosen from the shape.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from madlinq.matrix import named
from madlinq.matrix.arrays import uploaded
from madlinq.matrix.calls import call
from madlinq.matrix.matrix import Matrix, labelled
from madlinq.ops import generators
from madlinq.ops.arguments import bound as bound
from madlinq.ops.arguments import read_only
from madlinq.ops.dtypes import numeric, storable_sparse
from madlinq.ops.programs.sources import generate
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Layout
from madlinq.plan.sparse_tiling import sparse_axes
from madlinq.plan.stage import Expr
from madlinq.plan.tiling import Size, as_plane, as_shape, choose_axes

Shape = int | tuple[int, ...]


def from_array(x: Any, tile: Size = None, block: Size = None) -> Matrix:
    """A matrix from an ndarray, a nested list, any ``scipy.sparse`` array, or a table.

    The index and the column names of a Series or a frame become the labels.

    ``x`` is never changed, and is not copied: a job that finds it changed since this call raises
    ``InputError``.
    """
    if isinstance(x, Matrix):
        return x.copy() if tile is None and block is None else x.retile(tile, block)
    entries, names = named.split(x)
    return labelled(Matrix(*uploaded(entries, tile, block)), *names)


def from_function(
    f: Callable[..., Any],
    shape: Shape,
    dtype: DTypeLike = float,
    tile: Size = None,
    block: Size = None,
) -> Matrix:
    """The matrix of ``f(i, j)``, or the vector of ``f(i)``.

    ``f`` runs on the nodes, once a block, on index arrays that broadcast against each other. They
    are integers, and raise if they overflow. Its globals and closure variables keep the objects
    that they name now.
    """
    if not callable(f):
        raise TypeError(f"from_function takes a function, not {type(f).__name__}")
    params = {"function": bound(f)[0], "ndim": len(as_shape(shape))}
    return _source(partial(generate, generators.tabulate, **params), shape, dtype, tile, block)


def zeros(shape: Shape, dtype: DTypeLike = float, tile: Size = None, block: Size = None) -> Matrix:
    """A matrix of zeros, whose tiles are never computed or stored."""
    from madlinq.ops.programs import places

    return _source(places.zeros, shape, dtype, tile, block)


def ones(shape: Shape, dtype: DTypeLike = float, tile: Size = None, block: Size = None) -> Matrix:
    """A matrix of ones."""
    return _source(partial(generate, generators.full, value=1), shape, dtype, tile, block)


def eye(
    n: int,
    m: int | None = None,
    k: int = 0,
    dtype: DTypeLike = float,
    tile: Size = None,
    block: Size = None,
    *,
    sparse: bool = False,
) -> Matrix:
    """The ``n`` × ``m`` matrix with ones at ``[i, i + k]``; by default, the identity."""
    shape = as_shape((n, n if m is None else m))
    k = operator.index(k)

    def make(layout: Layout) -> Expr:
        rows, cols = np.array(layout.rows.starts)[:, None] + k, np.array(layout.cols.starts)
        layout = layout.with_empty((rows[1:] <= cols[:-1]) | (cols[1:] <= rows[:-1]))
        return generate(generators.eye, layout, offset=k)

    return _source(make, shape, dtype, tile, block, 1 / max(*shape, 1) if sparse else None)


def random(
    shape: Shape,
    _seed: int | None = None,
    density: float | None = None,
    dtype: DTypeLike = float,
    tile: Size = None,
    block: Size = None,
    *,
    seed: int | None = None,
) -> Matrix:
    """Entries uniform on [0, 1), which depend on the seed and the shape but not on the tiling.

    With a ``density`` the matrix is sparse, and each entry is present with that probability.
    Without a seed one is drawn now, so the matrix is the same each time that it is computed.
    The seed may follow a tuple without its name, but ``random(3, 3)`` is refused.
    """
    if _seed is not None:
        if not np.iterable(shape):
            raise TypeError(
                f"random({shape}, {_seed}) is ambiguous: write random(({shape}, {_seed})) for a "
                f"matrix, or random({shape}, seed={_seed}) for a vector"
            )
        if seed is not None:
            raise TypeError("random got two seeds")
        seed = _seed
    if density is not None and not 0 <= density <= 1:
        raise ValueError(f"density must be between 0 and 1, not {density}")
    density = None if density is None else float(density)
    if numeric(dtype) not in (np.float32, np.float64):
        raise TypeError(f"random makes float32 or float64, not {np.dtype(dtype)}")
    try:
        key, gap_key = map(int, np.random.SeedSequence(seed).generate_state(2, np.uint64))
    except (TypeError, ValueError) as error:
        raise type(error)(f"a seed is a whole number, 0 or more, not {seed!r}") from None

    def make(layout: Layout) -> Expr:
        params = {"key": key, "width": layout.shape[1]}
        if density is None:
            return generate(generators.uniform, layout, **params)
        layout = replace(layout, empty="none" if density else "all")
        return generate(generators.scattered, layout, gap_key=gap_key, density=density, **params)

    return _source(make, shape, dtype, tile, block, density)


def _source(
    make: Callable[[Layout], Expr],
    shape: Shape,
    dtype: DTypeLike,
    tile: Size,
    block: Size,
    density: float | None = None,
) -> Matrix:
    """The matrix that ``make`` generates, in the layout that suits the cluster."""
    lengths, entries = as_shape(shape), numeric(dtype)
    tile, block = read_only(tile), read_only(block)

    def build(cluster: Cluster) -> Expr:
        if density is None or len(lengths) != 2:
            return make(
                Layout(*choose_axes(as_plane(lengths), entries, tile, block, cluster), entries)
            )
        nnz = density * lengths[0] * lengths[1]
        axes = sparse_axes(lengths, nnz, tile, block, cluster)
        return make(Layout(*axes, storable_sparse(entries), True, nnz=nnz))

    return Matrix(call(build), len(lengths))
