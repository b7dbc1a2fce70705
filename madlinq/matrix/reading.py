"""Matrices from files.

The readers of text take these keywords, and tell from the first lines whatever is left out:
``header=``, ``delimiter=``, ``decimal=``, ``comment=``, ``skip=``, ``index=`` and ``encoding=``.
"""

from __future__ import annotations

import os
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from madlinq import client, io
from madlinq.matrix.calls import call
from madlinq.matrix.matrix import Matrix, labelled
from madlinq.ops.arguments import read_only
from madlinq.ops.programs.retiling import axes_like, retile
from madlinq.ops.programs.sources import resourced
from madlinq.plan.cluster import Cluster
from madlinq.plan.stage import Expr
from madlinq.plan.tiling import Size, as_shape, choose_axes

if TYPE_CHECKING:
    from madlinq.io.text.options import TextOptions

Path = str | os.PathLike[str]
Shape = int | tuple[int, ...]


def read(
    path: Path,
    tile: Size = None,
    block: Size = None,
    shape: Shape | None = None,
    *,
    labels: tuple[Any, Any] | None = None,
    dtype: DTypeLike | None = None,
    key: str | None = None,
    **options: Unpack[TextOptions],
) -> Matrix:
    """The matrix in a ``.mtx``, ``.npy``, ``.npz``, Zarr or HDF5 file, or in a table of numbers.

    ``path`` may be a URL, such as ``s3://bucket/a.npy``. A table is text or Parquet, in one file, a
    directory or a glob. Its names become labels, unless ``labels`` gives others: a pair, for rows
    and columns. The matrix must have ``shape``, except that a sparse one may be smaller and is
    padded with zeros. ``key`` chooses one array of a ``.npz``, an HDF5 file or a Zarr group.

    ``options`` say how a text file is spelled, such as ``delimiter`` and ``header``.
    """
    if labels is not None and (len(labels) > 2 or any(map(np.isscalar, labels))):
        raise ValueError("labels= takes a pair: those of the rows and of the columns, or None")
    given = {name: x for name, x in {"key": key, **options}.items() if x is not None}
    tiling = tiling_for(tile, block, shape)
    A = as_labelled(io.read(path, tiling, dtype, **given), tiling, dtype)
    if labels is None:
        return A
    own = A.row_labels, A.col_labels
    for ours, theirs in zip(labels, own, strict=False):
        if ours is None or theirs is None or list(ours) == list(theirs):
            continue
        if A.sparse or set(ours) == set(theirs):  # The caller may mean to put them in that order.
            raise ValueError(
                f"{io.absolute(path)} has labels of its own; once it is read, .loc[labels] "
                "puts its rows in another order, and .with_labels() renames them where they stand"
            )
    return labelled(A, *(b if a is None else a for a, b in zip_longest(labels, own)))


def read_edges(
    path: Path,
    directed: bool = True,
    weighted: bool | None = None,
    *,
    source: int | str | None = None,
    target: int | str | None = None,
    weight: int | str | None = None,
    adjacency: bool | None = None,
    shape: Shape | None = None,
    labels: Any = None,
    dtype: DTypeLike | None = None,
    tile: Size = None,
    block: Size = None,
    **options: Unpack[TextOptions],
) -> Matrix:
    """The square sparse matrix of a list of edges, in text or Parquet files.

    Entry (i, j) is the arc from ``row_labels[i]`` to ``row_labels[j]``. A column that is headed
    as a weight is used, unless ``weighted`` is false; if it is true, so is a third column. The
    weights of a repeated edge are summed, and without weights it counts once. With ``adjacency``,
    each line has a vertex and then all its neighbours. ``labels`` fixes the vertices; ``shape``
    makes ids indices from 0.

    ``options`` say how a text file is spelled, such as ``delimiter`` and ``header``.
    """
    from madlinq.io import entries
    from madlinq.io.adjacency import read_adjacency
    from madlinq.io.text.options import check_options

    tiling, options = tiling_for(tile, block, shape), check_options(options)
    listing = entries.Listing(io.absolute(path), tiling, labels, dtype, options)
    columns = source, target, weight
    if not adjacency:
        found = entries.read_edges(listing, columns, weighted, adjacency is not None, directed)
    elif not weighted and columns == (None, None, None):
        found = read_adjacency(listing, directed)
    else:
        raise ValueError("adjacency lists have no weights, and no columns to choose from")
    return as_labelled(found, tiling, dtype)


def read_entries(
    path: Path,
    row: int | str = 0,
    col: int | str = 1,
    value: int | str | None = 2,
    *,
    shape: Shape | None = None,
    labels: tuple[Any, Any] | None = None,
    dtype: DTypeLike | None = None,
    tile: Size = None,
    block: Size = None,
    **options: Unpack[TextOptions],
) -> Matrix:
    """The sparse matrix of (row, column, value) triples, in text or Parquet files.

    Columns go by name or position. Repeated entries are summed; with ``value=None`` each pair that
    is listed is 1. ``labels`` fixes the ids of both axes; ``shape`` makes ids indices from 0.

    ``options`` say how a text file is spelled, such as ``delimiter`` and ``header``.
    """
    from madlinq.io import entries
    from madlinq.io.text.options import check_options

    tiling, options = tiling_for(tile, block, shape), check_options(options)
    listing = entries.Listing(io.absolute(path), tiling, labels, dtype, options)
    return as_labelled(entries.read_entries(listing, (row, col, value)), tiling, dtype)


def tiling_for(tile: Size, block: Size, shape: Shape | None) -> io.Tiling:
    choose_axes((1, 1), np.dtype(float), tile, block)  # A bad size is not the input's fault.
    wanted = None if shape is None else as_shape(shape)
    return io.Tiling(read_only(tile), read_only(block), client.likely_cluster(), wanted)


def as_labelled(found: io.Labelled, tiling: io.Tiling, dtype: DTypeLike | None = None) -> Matrix:
    source, anew = found.expr, found.anew

    def build(cluster: Cluster) -> Expr:
        """A file is surveyed once, at the call. For another cluster it is cut otherwise."""
        if cluster == tiling.cluster:
            return source
        if anew:
            return anew(tiling._replace(cluster=cluster))
        axes = axes_like(source.layout, tiling.tile, tiling.block, cluster)
        return resourced(retile(source, *axes))

    A = labelled(Matrix(call(build), found.ndim), found.rows, found.cols)
    return A if dtype is None else A.astype(dtype)
