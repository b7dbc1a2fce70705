"""Counting entries into bins. Bins that depend on the entries cost a job at the call."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, compute, labelled, labels, planned
from madlinq.numpy.arguments import operand, third_axis
from madlinq.numpy.bin_widths import bin_count
from madlinq.numpy.buckets import UNKNOWN, Buckets, search
from madlinq.numpy.creation import zeros
from madlinq.numpy.folding import Fold, fold, fold_dense
from madlinq.numpy.mapping import entrywise
from madlinq.ops import Axis, Block, Cluster, Dense, blocks
from madlinq.ops.dtypes import widened
from madlinq.ops.windows import sweep

_COUNT = np.dtype(np.intp)


@dataclass(frozen=True)
class Tally(Fold):
    """A table from flat indices into it, and perhaps their weights. Others are left out."""

    def start(self, parts: Sequence[Block], rows: range) -> Dense:
        index, *weights = (blocks.dense(x).ravel() for x in parts)
        first, size = rows.start * (self.width or 1), len(rows) * (self.width or 1)
        if first or index.min() < 0 or index.max() >= size:
            inside = (first <= index) & (index < first + size)
            index, weights = index[inside] - first, [w[inside] for w in weights]
        if not weights:
            return np.bincount(index, minlength=size).reshape(len(rows), -1)
        table = np.zeros(size, self.working)
        np.add.at(table, index, weights[0].astype(self.working, copy=False))
        return table.reshape(len(rows), -1)


@dataclass(frozen=True, eq=False)
class Histogram(Fold):
    """Counts without weights."""

    edges: Dense

    def start(self, parts: Sequence[Block], rows: range) -> Dense:
        (x,), edges = parts, self.edges[rows.start : rows.stop + 2]
        values = x.data if blocks.is_sparse(x) else x.ravel("K")
        unstored = x.shape[0] * x.shape[1] - len(values)
        counts = _counts(values[:, None], edges) + unstored * np.histogram([0], edges)[0]
        return np.asarray(counts[: len(rows), None])


def _counts(column: Dense, edges: Dense) -> Dense:
    if not Buckets.suit(edges, column):
        return np.histogram(column, edges)[0]
    buckets, counts, rest = Buckets(edges), np.zeros(len(edges), _COUNT), []
    for at in sweep(column):
        places = buckets.places(values := column[at].ravel())
        counts += np.bincount(places, minlength=len(edges))
        rest.append(values.take(np.flatnonzero(places == UNKNOWN)))
    return np.asarray(counts[1:] + np.histogram(np.concatenate(rest), edges)[0])


@planned(pure=True)
def _table(*operands: Matrix, how: Fold, height: int, cluster: Cluster) -> Matrix:
    """A table that is larger than a block is filled a band at a time."""
    width = how.width or 1
    if not (operands[0].size and height and how.width):
        return zeros((height, how.width), how.dtype)
    band = max(1, cluster.block_bytes // (width * how.working.itemsize))
    planes = [labelled(x[(..., *[None] * (2 - x.ndim))]) for x in operands]
    program = fold_dense if isinstance(how, Tally) else fold
    return operand(program(*planes, how=how, rows=Axis.regular(height, band, band)))


def _tally(index: Matrix, weights: Matrix | None, shape: tuple[int, ...]) -> Matrix:
    dtype = _COUNT if weights is None else weights.dtype
    if weights is not None:
        if weights.shape != index.shape:
            raise ValueError(f"shape {index.shape} cannot have weights of shape {weights.shape}")
        labels.broadcast([index._labels, weights._labels], index.shape)
    how = Tally(dtype, widened(dtype), math.prod(shape[1:]))
    table: Matrix = _table(index, *[weights] * (weights is not None), how=how, height=shape[0])
    return table if len(shape) == 2 else table[:, 0]


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Matrix:
    A = operand(x)
    if A.ndim != 1:
        raise ValueError(f"bincount takes a vector, not shape {A.shape}")
    if A.dtype.kind not in "biu":
        raise TypeError(f"bincount takes integers, not {A.dtype}")
    A = A.astype(np.intp)
    least, most = compute(A.min(), A.max()) if A.size else (0, -1)
    if least < 0 or operator.index(minlength) < 0:
        raise ValueError(f"bincount takes nothing negative, but has {min(least, minlength)}")
    W = None if weights is None or not A.size else _as_float(operand(weights))
    return _tally(A, W, (max(int(most) + 1, minlength),))


def _as_float(W: Matrix) -> Matrix:
    if W.dtype.kind == "c":
        raise TypeError("these weights cannot be complex")
    return W.astype(float)


def _ends(A: Matrix, bins: Any, range: Any) -> Dense:
    """The least and the greatest entry, if they decide the edges."""
    needed = range is None and not np.ndim(bins) and A.size
    return np.array(compute(A.min(), A.max()) if needed else (), A.dtype)


def _plain(x: Any) -> Any:
    """Bins or a range, with the value of each Matrix in them."""
    if isinstance(x, list | tuple):
        return [_plain(each) for each in x]
    return x.compute() if isinstance(x, Matrix) else x


def _numbers(a: Any) -> Matrix:
    A = operand(a)
    return A.astype(np.uint8) if A.dtype == bool else A


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Dense:
    bins, range = _plain(bins), _plain(range)
    if isinstance(bins, str):
        if weights is not None:
            raise TypeError(f"bins={bins!r} cannot choose the bins of weighted entries")
        bins = bin_count(_numbers(a), bins, range)
    return np.array(np.histogram_bin_edges(_ends(_numbers(a), bins, range), bins, range))


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Matrix, Dense]:
    """The counts are lazy, and the edges are an array."""
    A = _numbers(a)
    edges = histogram_bin_edges(A, bins, range, weights)
    if weights is None:
        how = Histogram(_COUNT, _COUNT, 1, edges.copy())  # The caller may change those it gets.
        counts = _table(A, how=how, height=len(edges) - 1)[:, 0]
    else:
        counts = _tally(entrywise(_cell, A, edges=[edges]), operand(weights), (len(edges) - 1,))
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, edges


def _cell(*coordinates: Dense, edges: Sequence[Dense]) -> Dense:
    """The flat index of each point's bin, or -1. The last bin has both its edges."""
    cell: Any = 0
    inside: Any = True
    for x, cuts in zip(coordinates, edges, strict=True):
        cell = cell * (len(cuts) - 1) + search(cuts[1:-1], np.asarray(x), "right")
        inside = inside & (cuts[0] <= x) & (x <= cuts[-1])
    return np.where(inside, cell, -1)


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Matrix, list[Dense]]:
    if not isinstance(sample, list | tuple):
        sample = [sample] if np.ndim(sample) == 1 else operand(sample).T
    if len(sample) > 2:
        raise third_axis(f"a histogram of {len(sample)} variables", "histogram2d of each pair")
    variables, bins, range = [_numbers(x) for x in sample], _plain(bins), _plain(range)
    if len({x.shape for x in variables}) > 1 or variables[0].ndim != 1:
        raise ValueError("the variables of a histogram are vectors of one length")
    each: Any = bins if np.iterable(bins) else [bins] * len(variables)
    spans: Any = [None] * len(variables) if range is None else range
    if not len(each) == len(spans) == len(variables):
        raise ValueError(f"{len(variables)} variables need as many bins and ranges")
    ends = map(_ends, variables, each, spans)
    common = np.result_type(*(x.dtype for x in variables))
    edges = [
        np.array(np.histogramdd(x.astype(common), [n], [span])[1][0])
        for x, n, span in zip(ends, each, spans, strict=True)
    ]
    W = None if weights is None else _as_float(operand(weights))
    shape = tuple(len(cuts) - 1 for cuts in edges)
    counts = _tally(entrywise(_cell, *variables, edges=edges), W, shape).astype(float)
    if density:
        total = counts.sum()
        for k in builtins.range(len(edges)):
            counts = counts / np.diff(edges[k]).reshape(-1, *[1] * (len(edges) - 1 - k))
        counts = counts / total
    return counts, edges


def histogram2d(x: Any, y: Any, bins: Any = 10, *args: Any, **options: Any) -> tuple[Any, ...]:
    bins = _plain(bins)
    shared = np.iterable(bins) and len(list(bins)) not in (1, 2)
    counts, edges = histogramdd([x, y], [bins, bins] if shared else bins, *args, **options)
    return counts, *edges
