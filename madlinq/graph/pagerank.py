"""PageRank, by the power method.

After every few iterations it tries the combination of the last ones that would change least
(reduced rank extrapolation). That is taken only if it helps, so it never needs more iterations than
the plain method may, and the ranks that are returned always come from a plain iteration.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from madlinq import counts
from madlinq.backend.allocator import empty
from madlinq.errors import NotConverged
from madlinq.graph.operands import graph_program, places, require_weights, weighted
from madlinq.linalg.stalling import Stall, out_of_reach
from madlinq.matrix import (
    Matrix,
    as_matrix,
    common_labels,
    from_array,
    iterative,
    keep,
    labelled,
    zeros,
)
from madlinq.ops import Axis, Block, Dense, Origin, Phase, Tiles, TileType, blocks, tile_op

_PATIENCE = 1000
"""Iterations allowed beyond those that the damping alone would need."""
_BURST = 6
_PIECE = 1 << 14
_PAIR = TileType((1,), (2,), float)
_FAINT = 1e-15
"""A damping below this may rightly give a share of zero, by underflow."""


def pagerank(
    G: Any,
    damping: float = 0.85,
    personalization: Any = None,
    tol: float = 1e-10,
    iterations: int | None = None,
) -> Matrix:
    """The share of its time that a random walk spends at each vertex.

    With probability ``damping`` the walk follows an arc, chosen by weight. Otherwise, and wherever
    no arc leads on, it jumps to a vertex chosen by ``personalization``: a weight for each vertex,
    or a mapping from some vertices to weights; by default all alike.

    It iterates until the ranks change by less than ``tol`` in all, or raises ``NotConverged``.
    Given ``iterations``, it makes just so many, starting from the personalization.
    """
    G = weighted(G)
    if not 0 <= damping <= 1:
        raise ValueError(f"damping is a probability, from 0 to 1, not {damping}")
    if not tol > 0:
        raise ValueError(f"tol must be positive, not {tol}")
    iterations = None if iterations is None else counts.count("iterations", iterations, least=0)
    if not G.size:
        return labelled(zeros(0), G.row_labels)
    jump = as_matrix(1.0) if personalization is None else _jumps(G, personalization)
    labels = common_labels(G.row_labels, jump.row_labels if jump.ndim else None)
    return labelled(_pagerank(G, jump, float(damping), float(tol), iterations), labels)


def _jumps(G: Matrix, personalization: Any) -> Matrix:
    if hasattr(personalization, "items"):  # A pandas Series is no Mapping, but goes by its index.
        pairs, weights = list(personalization.items()), np.zeros(len(G))
        at = places(G, (vertex for vertex, _ in pairs))
        if len(np.unique(at)) < len(at):
            raise ValueError("personalization names a vertex twice")
        weights[at] = [weight for _, weight in pairs]
        personalization = weights
    jump = as_matrix(personalization)
    if jump.shape != G.shape[:1] or jump.dtype.kind == "c":
        raise ValueError(
            f"personalization needs a real weight for each of {len(G):,} vertices, "
            f"but is {jump.dtype} of shape {jump.shape}"
        )
    return jump.astype(float)


@iterative(pure=True, out=lambda G, *_: G.shape[:1], dtype=float)
def _pagerank(
    G: Matrix, weights: Matrix, damping: float, tol: float, iterations: int | None
) -> Generator[Any, Any, Any]:
    G, weights = yield keep((_tiled(G), weights), copies=1)
    while True:  # The client ends the job at a second failure.
        yield Phase.TRIAL
        least, total = (yield weights.min(), weights.sum()) if weights.ndim else (1, len(G))
        if not (least >= 0 and 0 < total < math.inf):
            raise ValueError("personalization must be finite, not negative, and not all zero")
        # An upload is new each time, so a second try shares no stage with the first.
        jump = weights / from_array(np.array(total, float))
        jump, share, x = yield keep((jump, *_start(G, jump, damping)), copies=1)
        walk = partial(_walk, G, share, jump, damping=damping)
        if iterations is None:
            x, sound = yield from _converge(walk, x, damping, tol)
        else:
            x, sound = yield from _repeat(walk, x, iterations)
        if (yield Phase.PROOF):
            # An iteration keeps the total at 1, unless it is wrong or overlooks a vertex's arcs.
            total, overlooked = yield x.sum(), _overlooked(G, share).max()
            sound &= abs(total - 1) <= _rounding(x) and not (overlooked and damping > _FAINT)
        yield Phase.PASSED if sound else Phase.FAILED
        if sound:
            return np.maximum(x, 0)


def _rounding(x: Matrix) -> float:
    """How far rounding and underflow can move the total in one iteration."""
    return 4 * float(np.finfo(float).eps) * (len(x) + 64)


def _repeat(walk: Any, x: Matrix, iterations: int) -> Generator[Any, Any, tuple[Matrix, bool]]:
    """The ranks after so many iterations, and whether each began with the right total."""
    leak = zeros((1, 1))
    for done in range(0, iterations, _BURST):
        x, leak = yield keep(tuple(walk(x, leak, count=min(_BURST, iterations - done))))
    return x, (yield leak).item() <= _rounding(x)


def _converge(
    walk: Any, x: Matrix, damping: float, tol: float
) -> Generator[Any, Any, tuple[Matrix, bool]]:
    """The ranks once they stay put, and whether a second measure of their change agrees.

    Where the last iteration began does not matter then, so no earlier mistake does.
    """
    # Each iteration shrinks the change by the damping at least.
    needed = math.log(min(tol, 1) / 2, damping) if 0 < damping < 1 else 0
    left = limit = _PATIENCE + math.ceil(needed)
    count, rate, change, progress = _BURST, 0.0, math.inf, Stall(patience=2 * _BURST)
    while left:
        count = min(count, left)
        left -= count
        recent = walk(x, None, count=count)
        # The last move decides when to stop, so other steps measure it again.
        moved = abs(recent[-1] - recent[-2]).sum()
        x, guess, *sizes = yield keep((recent[-1], *_extrapolate(*recent), moved))
        moves, witness = yield tuple(sizes)
        *changes, hope = moves.ravel().tolist()
        last, change, count = change, changes[-1], _BURST
        sound = abs(witness.item() - change) <= 1e-3 * change < math.inf
        if change < tol or not sound:
            return x, sound
        # Only rounding can keep a change this small from shrinking.
        if progress.stalled(change, limit - left) and last <= change <= _rounding(x):
            raise out_of_reach("pagerank's change", change, "tol", x.dtype)
        if hope < change:
            x = guess
        if change < changes[0]:
            rate = math.log(change / changes[0]) / (len(changes) - 1)
        if rate:  # Look again when it should be done, if it goes on like this.
            count = min(count, 1 + int(math.log(tol / max(tol, min(hope, change))) / rate))
    raise NotConverged(
        f"pagerank still changed by {change:.3g} after {limit:,} iterations, "
        f"and tol is {tol:g}; raise tol, or lower damping"
    )


@graph_program
def _tiled(G: Tiles) -> Tiles:
    """Tiled once as the other programs need it, and not again in each round."""
    return G


@graph_program
def _start(G: Tiles, jump: Tiles, damping: float) -> tuple[Tiles, Tiles]:
    """The share of its rank that a vertex gives to each unit of weight, and the first ranks."""
    share, x = (Tiles.of(G.layout().like(cols=Axis.whole(1))) for _ in range(2))
    for i, j in G.indices():
        if not G[i, j].is_zero:
            share[i] += _weigh(G[i, j])
    for i in range(G.grid[0]):
        share[i] = _divide(share[i], damping=damping)
        x[i] += jump.broadcast(i, 0)
    return share, x


@graph_program
def _walk(
    G: Tiles, share: Tiles, jump: Tiles, x: Tiles, leak: Tiles | None, damping: float, count: int
) -> list[Tiles]:
    """The ranks before and after each of ``count`` iterations: the last four of those.

    Given a ``leak``, that comes last: the furthest that their total has been from 1.
    """
    recent = [x]
    tiles = range(G.grid[0])
    for _ in range(count):
        old, x = x, Tiles.zeros(x)
        # Knowing beforehand how much follows arcs lets one iteration overlap the next.
        given, sums = zip(*(_give(old[i], share[i]) for i in tiles), strict=True)
        for i, j in G.indices():
            x[j] += G[i, j].T @ given[i]
        for j in tiles:
            x[j] = _jump(x[j], jump.broadcast(j, 0), *sums, damping=damping)
        if leak is not None:
            leak[0] = _leak(leak[0], *sums)
        recent.append(x)
    return recent[-4:] if leak is None else [x, leak]


@graph_program
def _overlooked(G: Tiles, share: Tiles) -> Tiles:
    """For each row of tiles, the weight of the arcs from vertices that have no share to give."""
    weight = Tiles.of(share.layout().like(rows=Axis.regular(G.grid[0], 1, 1)))
    for i, j in G.indices():
        if not G[i, j].is_zero:
            weight[i] = _idle_weight(weight[i], G[i, j], share[i])
    return weight


@graph_program
def _extrapolate(*recent: Tiles) -> tuple[Tiles, Tiles]:
    """The best mix of some iterates; and how far each moved, and then the same mix of moves."""
    guess, tiles = recent[0].copy(), range(recent[0].grid[0])
    gram = reduce(np.add, (_gram(*(x[j] for x in recent)) for j in tiles))
    moves = Tiles.zeros((1, Axis.whole(len(recent))))
    for j in tiles:
        guess[j], sizes = _mix(gram, *(x[j] for x in recent))
        moves[0, 0] += sizes
    return guess, moves


@tile_op(pure=True, out=lambda g: g.fresh(cols=(1,), sparse=False), sparse=True)
def _weigh(g: Block, origin: Origin) -> Dense:
    require_weights(g, origin)
    return np.asarray(g.sum(axis=1))


@tile_op(pure=True)
def _divide(weight: Dense, damping: float) -> Dense:
    share = np.divide(damping, weight, out=np.zeros(weight.shape), where=weight > 0)
    if max(weight.max(), share.max()) == np.inf:
        raise ValueError("the weights of a vertex's arcs are too large or too small; scale them")
    return np.asarray(share)


@tile_op(pure=True, sparse=True)
def _idle_weight(so_far: Dense, g: Block, share: Dense) -> Dense:
    idle = ~(share[:, 0] > 0)
    if not blocks.is_sparse(g):
        return np.asarray(so_far + g[idle].sum())
    if g.format == "csr":
        idle &= g.indptr[1:] > g.indptr[:-1]
    if not idle.any():
        return so_far
    weights = g[idle].data if g.format == "csr" else g.data[idle.take(g.indices)]
    return np.asarray(so_far + weights.sum())


@tile_op(pure=True, out=lambda x, _: (x.fresh(), _PAIR))
def _give(x: Dense, share: Dense) -> tuple[Dense, Dense]:
    """The rank for each unit of weight, and the total rank of the vertices with arcs and of all."""
    given = np.multiply(x, share > 0, out=empty(x.shape, x.dtype))
    linked = given.sum()
    given *= share
    return given, np.array([linked, x.sum()])


@tile_op(pure=True, overwrites=(0,))
def _jump(x: Dense, jump: Dense, *sums: Dense, damping: float) -> Dense:
    x = blocks.own(x)
    x += (1 - damping * float(np.concatenate(sums)[:, 0].sum())) * jump
    return x


@tile_op(pure=True)
def _leak(worst: Dense, *sums: Dense) -> Dense:
    return np.asarray(np.maximum(worst, abs(np.concatenate(sums)[:, 1].sum() - 1)))


@tile_op(pure=True, out=lambda *xs: TileType((len(xs) - 1,), (len(xs) - 1,), float))
def _gram(*recent: Dense) -> Dense:
    return np.asarray(sum(moves @ moves.T for _, _, moves in _pieces(recent)))


@tile_op(pure=True, out=lambda _, *xs: (xs[0].fresh(), TileType((1,), (len(xs),), float)))
def _mix(gram: Dense, *recent: Dense) -> tuple[Dense, Dense]:
    # The parts sum to 1, and make the mix of the moves shortest. The ridge keeps them moderate.
    ridge = 1e-12 * np.eye(len(gram))
    parts = np.linalg.solve(gram / (gram.max() or 1) + ridge, np.ones(len(gram)))
    parts /= parts.sum()
    guess, sizes = empty(recent[0].shape, gram.dtype), np.zeros(len(recent))
    for rows, ranks, moves in _pieces(recent):
        guess[rows, 0] = parts @ ranks[1:]
        sizes += [*np.abs(moves).sum(axis=1), np.abs(parts @ moves).sum()]
    return guess, sizes


def _pieces(recent: Sequence[Dense]) -> Iterator[tuple[slice, Dense, Dense]]:
    """Some iterates and their differences, in pieces that stay in the cache."""
    for top in range(0, len(recent[0]), _PIECE):
        rows = slice(top, top + _PIECE)
        ranks = np.stack([x[rows, 0] for x in recent])
        yield rows, ranks, np.diff(ranks, axis=0)
