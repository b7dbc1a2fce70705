"""Finding the entries of a few ranks without sorting.

A random sample gives pivots on both sides of each rank. One pass counts the entries below them, and
another collects the few that lie between. Luck decides only how few.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, keep, program, zeros
from madlinq.numpy.tilewise import STREAMING, by_blocks
from madlinq.ops import Axis, Block, Dense, Layout, Operation, Origin, Tiles, blocks, tile_op

_SAMPLE = 1 << 17
_DEVIATIONS = 4
_CHUNK = 1 << 16  # Entries that stay in cache while they meet each pivot.

Steps = Generator[Any, Any, Any]


def _pack(A: Tiles, op: Operation, sizes: Any, **params: Any) -> Tiles:
    """One column of what ``op`` takes from each block, given how much that is."""
    taken = [(at, int(sizes[at])) for at in A.indices() if sizes[at]]
    out = Tiles.of(Layout(Axis.of((size,) for _, size in taken), Axis.whole(1), A.dtype))
    for k, (at, size) in enumerate(taken):
        out[k] = op(A[at], size=size, **params)
    return out


_packed = program(_pack, name="pack", axes="ij", fills=True, **STREAMING)
_packed_sparse = program(_pack, name="pack", axes="..", fills=False, **STREAMING)


def _column(x: Any, size: int, **_: Any) -> Any:
    return x.fresh(rows=(size,), cols=(1,), sparse=False)


@tile_op(pure=True, name="nonzero", out=_column, sparse=True)
def _nonzero(x: Block, size: int) -> Dense:
    stored = blocks.buffers(x)[0]
    return np.asarray(stored[stored != 0])


@tile_op(pure=True, name="nonzero", out=lambda x: _column(x, 1).fresh(dtype=np.intp), sparse=True)
def _count_nonzero(x: Block) -> int:
    return int(np.count_nonzero(blocks.buffers(x)[0]))


@program(name="nonzero", axes="ij", fills=False, **STREAMING)
def nonzero_counts(A: Tiles) -> Tiles:
    """One for each block."""
    rows, cols = (Axis.regular(n, 1, 1) for n in A.grid)
    counts = Tiles.of(Layout(rows, cols, np.dtype(np.intp)))
    for at in A.indices():
        if not A[at].is_zero:
            counts[at] = _count_nonzero(A[at])
    return counts


def nonzero_entries(A: Matrix, sizes: Dense) -> Any:
    """Those of a sparse matrix in no particular order, given its ``nonzero_counts``."""
    if not sizes.any():
        return zeros(0, A.dtype)
    return _packed_sparse(A, op=_nonzero, sizes=sizes)[:, 0].retile()


def _chunks(x: Dense) -> list[Dense]:
    flat = x.ravel("K")
    return [flat[first : first + _CHUNK] for first in range(0, len(flat), _CHUNK)]


@tile_op(pure=True, name="sample", out=_column)
def _draw(x: Dense, size: int, origin: Origin) -> Dense:
    return x.ravel("K")[np.random.default_rng(origin).integers(x.size, size=size)]


@program(name="sample", axes="ij", fills=True, **STREAMING)
def _sampled(A: Tiles, share: float) -> Tiles:
    return _pack(A, _draw, {at: math.ceil(A[at].form.size * share) for at in A.indices()})


@tile_op(
    pure=True,
    name="count",
    out=lambda x, pivots: [_column(x, 2 * len(pivots)).fresh(dtype=np.intp)],
)
def _count(x: Dense, pivots: tuple[Any, ...]) -> list[Dense]:
    """How many entries are below each pivot, and how many are not above it."""
    tests = [(test, pivot) for pivot in pivots for test in (np.less, np.less_equal)]
    counts = [[np.count_nonzero(test(part, p)) for test, p in tests] for part in _chunks(x)]
    return [np.sum(counts, axis=0)]


@tile_op(pure=True, name="between", out=_column)
def _between(x: Dense, size: int, low: Any, high: Any) -> Dense:
    return np.concatenate([part.compress((low < part) & (part < high)) for part in _chunks(x)])


def _limits(dtype: np.dtype[Any]) -> list[Any]:
    if dtype.kind in "iu":
        return [np.iinfo(dtype).min, np.iinfo(dtype).max]
    return [False, True] if dtype.kind == "b" else [-np.inf, np.inf]


def select(A: Matrix, ranks: Dense, count: int) -> Steps:
    """The entries of these ranks in a real matrix that has been kept, and has ``count`` numbers."""
    if A.sparse:
        rest = yield keep(nonzero_entries(A, (yield nonzero_counts(A))))
        negative, absent = (yield (rest < 0).sum()), A.size - rest.size
        found = np.zeros(len(ranks), A.dtype)
        stored = (ranks < negative) | (ranks >= negative + absent)
        shifted = np.where(ranks < negative, ranks, ranks - absent)[stored]
        if stored.any():
            found[stored] = yield from select(rest, shifted, count - absent)
        return found
    if A.size <= np.clip(zeros(A.size).block[0], _SAMPLE // 32, _SAMPLE):
        return np.sort((yield A), axis=None)[ranks]
    A = A if A.ndim == 2 else A[:, None]
    sample = np.sort((yield _sampled(A, min(_SAMPLE / A.size, 1 / 4))), axis=None)
    sample = sample[sample == sample]
    near = np.unique(ranks * len(sample) // count)
    near = near[np.diff(near, prepend=-2) > 1]
    margin = _DEVIATIONS * math.isqrt(len(sample)) // 2
    around = np.clip([near - margin, near + margin], 0, len(sample) - 1).ravel()[: 2 * len(sample)]
    pivots = np.unique(np.append(np.array(_limits(A.dtype), A.dtype), sample[around]))
    (counts,) = yield tuple(by_blocks(A, op=_count, pivots=tuple(pivots)))
    counts = counts.reshape(-1, 2 * len(pivots), counts.shape[1])
    totals = counts.sum(axis=(0, 2))
    # An odd part is the entries that equal a pivot, and an even one those between two.
    parts = np.searchsorted(totals, ranks, "right")
    found = pivots[parts // 2]
    for part in np.unique(parts[parts % 2 == 0]):
        low, high = pivots[part // 2 - 1 : part // 2 + 1]
        sizes = counts[:, part] - counts[:, part - 1]
        rest = yield keep(_packed(A, op=_between, sizes=sizes, low=low, high=high)[:, 0].retile())
        found[parts == part] = yield from select(
            rest, ranks[parts == part] - totals[part - 1], rest.size
        )
    return found
