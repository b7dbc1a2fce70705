"""Running the recurrence of a Krylov method on the nodes, many iterations a round.

A system that fits a step iterates inside it. A larger one that is a plain matrix iterates in one
program over its tiles, and any other operator on lazy matrices.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from madlinq.linalg import operator_terms as terms
from madlinq.linalg.krylov_spaces import InArrays, OnTiles, Space, TileColumn, Vector
from madlinq.linalg.operator_terms import IDENTITY, Term
from madlinq.matrix import Matrix, program
from madlinq.ops import FLOPS_PER_ENTRY, Cluster, Dense, Layout, Tiles, recut, tile_op

_SMALL_BYTES = 128 << 20
"""A system that fits in this iterates inside one step. One core then beats scheduling for many."""
_ENTRIES_A_ROUND = 1 << 25  # A round costs little beside products that read so many entries.
_ENTRIES_A_CALL = 1 << 16
_CALLS_FLOPS = 1e6  # What BLAS could do in the time of one iteration's calls.
_TILES_A_ROUND = 512
_LONG_VECTOR = 4096
"""NumPy is slow on a few columns side by side, so from this length they take turns."""
_HEAVY_ROW = 40
"""But with so many entries a row, they gain more by sharing their reading of the matrix."""


@dataclass(frozen=True)
class Method:
    name: str
    start: Callable[..., tuple[Vector, ...]]
    """``start(space, r)`` gives what the loop carries beside ``x``."""
    loop: Callable[..., tuple[Vector, ...]]
    """``loop(space, x, *own)`` gives the next ``x, *own``."""
    own: str
    """For each of those: ``v`` like ``x``, ``u`` like ``r``, ``s`` a scalar, ``r`` a real one."""
    advice: str
    """What may help if it does not converge."""
    hermitian: bool = False
    require_regular: Callable[..., Generator[Any, Any, None]] | None = None
    """``require_regular(A, b, x, r)`` raises if a stall shows a plain matrix to be singular."""
    cycle: int = 1
    """It starts anew after so many iterations, and holds as many vectors."""
    least_squares: bool = False

    @property
    def vectors(self) -> int:
        """About how many it holds at once, and how many passes it makes over one an iteration."""
        return 5 + self.cycle + 2 * sum(kind in "uv" for kind in self.own)


def step_room(cluster: Cluster, dtype: np.dtype[Any]) -> float:
    """How many entries a step may hold if it runs a whole iteration."""
    return min(cluster.block_bytes, _SMALL_BYTES) / max(12, dtype.itemsize)


class Recurrence:
    """A method on one system."""

    def __init__(self, method: Method, A: Term, M: Term, b: Matrix, n: int, cluster: Cluster):
        self.method, self.A, self.M = method, A, M
        self._entries, length = terms.entries(A, M), max(len(b), n)
        self._passes = method.vectors * length
        room = step_room(cluster, b.dtype) - self._entries if terms.is_explicit(A, M) else 0
        # Each thread has a share, if that is worth a step.
        share = max(math.ceil(b.shape[1] / cluster.threads), _ENTRIES_A_CALL // self._passes)
        self.width = max(0, min(int(room / self._passes), share))
        """How many right-hand sides iterate together in one step; none, if they cannot."""
        self._plain = A[0] == "matrix" and not method.least_squares
        self._plain &= M[0] in ("matrix", "diagonal") or M == IDENTITY
        if self.width:
            self.A, self.M = terms.in_one_block(A, M)
        elif self._plain:
            squares = [X for X in terms.matrices(A, M) if X.shape[1] == n]
            given = [*_aligned(b, *squares)[1:], *terms.matrices(A, M)[len(squares) :]]
            self.A, self.M = terms.holding((A, M), given)

    def scale(self, factor: float) -> None:
        """Multiply ``M`` by a positive number, which changes no iterate."""
        self.M, self._plain = ("product", ("scalar", factor), self.M), False

    def tiled(self, X: Any) -> Any:
        """Vectors as each round wants them, so that none need retile them. They become dense."""
        if self.width:
            return _aligned(X.retile((len(X), self.width), (len(X), self.width)))[0]
        return _aligned(X, *([self.A[1]] if self._plain else []))[0]

    def burst(self, b: Matrix, used: int) -> int:
        """How many iterations to make before the next look."""
        entries, cycle = (self._entries + self._passes) * b.shape[1], self.method.cycle
        if self.width:
            count = 8 * _ENTRIES_A_ROUND * min(16, b.shape[1]) / (entries + _ENTRIES_A_CALL)
            return cycle * math.ceil(count / cycle)
        # Unlike a single step, a program cannot stop at the goal, and its work past that is wasted.
        if cycle > 1:
            return min(cycle, 4 + used)
        tiles = sum(X.layout.tiles for X in terms.matrices(self.A)) * b.layout.cols.count
        most = min(int(_ENTRIES_A_ROUND / entries), _TILES_A_ROUND // max(tiles, 1))
        return max(1, min(4 + used // 4, most, most if self._plain else 8))

    def advance(self, goal: Dense, state: Sequence[Matrix], count: int, fresh: bool) -> Any:
        """The iterations taken and ``size, x, *own``, after at most ``count`` more.

        The state is ``size, x, r`` if it is ``fresh``.
        """
        (size, *_), held = state, terms.matrices(self.A, self.M)
        goal = goal.astype(size.dtype)
        if self.width or self._plain:
            outline = tuple(terms.outline(self.A, self.M))
            settings = _Settings(self.method, outline, len(held), count, fresh)
            if self.width:
                return _in_steps(goal, *state, *held, settings=settings)
            return _on_tiles(*(*held, None)[:2], goal, *state, settings=settings)
        on = Space(self.A, self.M, 0 * size + goal, size, count)
        return tuple(_run(self.method, on, fresh, *state[1:]))


@dataclass(frozen=True)
class _Settings:
    method: Method
    outline: tuple[Term, ...]
    """``A`` and ``M`` without their matrices, of which there are ``held``."""
    held: int
    count: int
    fresh: bool

    def results(self, size: Any, x: Any, first: Any) -> list[Any]:
        """The layouts or the types of the results. The first of ``own`` is like ``r``."""
        made = (lambda y, **changes: y.like(**changes)) if isinstance(x, Layout) else type(x).fresh
        row = made(size, cols=x.cols)
        kinds = {"r": row, "s": made(row, dtype=x.dtype), "v": made(x), "u": made(first)}
        return [kinds[kind] for kind in "rrv" + self.method.own]


def _run(method: Method, on: Space, fresh: bool, x: Vector, *own: Vector) -> list[Vector]:
    made = method.loop(on, x, *(method.start(on, *own) if fresh else own))
    return [on.taken, on.size, *made]


@program(
    pure=True,
    axes="ik,ii->ik",
    fills=False,
    weight="map",
    out=lambda B, *squares: [B.like(), *map(replace, squares)],
)
def _aligned(B: Tiles, *squares: Tiles) -> tuple[Tiles, ...]:
    return B, *squares


def _columns(j: int, *given: Tiles) -> list[list[Any]]:
    return [[X[i, j] for i in range(X.grid[0])] for X in given]


@program(
    pure=True,
    name="krylov",
    axes="ii,i,.k,.k,ik,.k",
    fills=False,
    holds=4,
    out=lambda A, M, goal, size, x, *_, settings: settings.results(size, x, x),
)
def _on_tiles(
    A: Tiles, M: Tiles | None, goal: Tiles, size: Tiles, x: Tiles, *own: Tiles, settings: _Settings
) -> tuple[Tiles, ...]:
    out = tuple(map(Tiles.of, settings.results(size.layout(), x.layout().like(), x.layout())))
    given = [A] if M is None else [A, recut(M, A.rows, A.cols if M.shape[1] > 1 else M.cols)]
    both = terms.holding(settings.outline, given)
    own = tuple(recut(X, x.rows, X.cols) if X.shape == x.shape else X for X in own)
    for j in range(x.grid[1]):
        near, now, *state = map(TileColumn, _columns(j, goal, size, x, *own))
        on = OnTiles(both[0], both[1], near, now, settings.count)
        for X, column in zip(out, _run(settings.method, on, settings.fresh, *state), strict=True):
            for i, tile in enumerate(column.tiles):
                X[i, j] = tile
    return out


def _step_results(_: Any, size: Any, x: Any, first: Any, *__: Any, settings: _Settings) -> Any:
    return tuple(settings.results(size, x, first))


@program(pure=True, name="krylov", axes="..", fills=False, out=_step_results)
def _in_steps(*given: Tiles, settings: _Settings) -> tuple[Tiles, ...]:
    """Each column of tiles takes one step. The matrices of ``A`` and ``M`` come last."""
    out = tuple(map(Tiles.of, _step_results(*(X.layout() for X in given), settings=settings)))
    first, x = len(given) - settings.held, given[2]
    state, held = [recut(X, X.rows, x.cols) for X in given[:first]], given[first:]
    for j in range(x.grid[1]):
        made = _fused(*(X[0, j] for X in state), *(X[0, 0] for X in held), settings=settings)
        for X, tile in zip(out, made, strict=True):
            X[0, j] = tile
    return out


def _fused_flops(*forms: Any, settings: _Settings) -> float:
    likely = min(settings.count, forms[2].shape[0])  # But for rounding, no more are ever needed.
    return float(likely * (_CALLS_FLOPS + FLOPS_PER_ENTRY * sum(form.entries for form in forms)))


@tile_op(
    pure=True, name="krylov", out=_step_results, flops=_fused_flops, sparse=True, as_stored=True
)
def _fused(goal: Dense, size: Dense, *rest: Any, settings: _Settings) -> list[Dense]:
    first, (n, width) = len(rest) - settings.held, rest[0].shape
    both, state = terms.holding(settings.outline, rest[first:]), (goal, size, *rest[:first])
    alone = n >= _LONG_VECTOR and sum(x.size for x in rest[first:]) < _HEAVY_ROW * n
    A, M = map(terms.for_many_products, both) if alone else both
    made, own = [], [np.array(x, order="F" if alone else "C") for x in state]
    for columns in [slice(j, j + 1) for j in range(width)] if alone else [slice(None)]:
        near, now, *vectors = (x[:, columns] for x in own)
        on = InArrays(A, M, near, now, settings.count)
        with np.errstate(all="ignore"):  # The driver sees what is not finite.
            made.append(_run(settings.method, on, settings.fresh, *vectors))
    return [np.vstack([x.T for x in parts]).T for parts in zip(*made, strict=True)]
