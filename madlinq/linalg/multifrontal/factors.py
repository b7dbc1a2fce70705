"""A sparse matrix's factors on the nodes, and solving with them."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from madlinq.linalg.multifrontal import fronts
from madlinq.linalg.multifrontal.arrowheads import routed, routes
from madlinq.linalg.multifrontal.mapping import Mapping
from madlinq.linalg.multifrontal.matching import Scaling
from madlinq.linalg.multifrontal.ordering import Indices
from madlinq.linalg.multifrontal.substitution import permuted, substitute
from madlinq.linalg.multifrontal.survey import Surveyed
from madlinq.linalg.multifrontal.symbolic import inverse
from madlinq.linalg.refinement import largest, refine
from madlinq.linalg.triangular_factors import through
from madlinq.matrix import Matrix, from_array, keep, program
from madlinq.ops import Axis, Cluster, Dense, Layout, Tiles, tile_op
from madlinq.ops.reductions import combine

_GOAL, _PASSING = 4, 16
"""Backward errors, in units of ε: one that is refined no more, and one that passes if it stalls."""
_INDEX_ENTRIES = 1 << 18


def planned_factor(
    A: Surveyed,
    scaling: Scaling,
    mapping: Mapping,
    dtype: np.dtype[Any],
    tiny: float,
    cluster: Cluster,
) -> keep:
    """The request for the results of ``fronts.factor``, and the scaled matrix."""
    numbers = inverse(scaling.rows[mapping.order]), inverse(mapping.order)
    lines = np.stack([*numbers, scaling.row_powers, scaling.col_powers], axis=1).astype(np.int32)
    room = cluster.block_bytes // A.matrix.dtype.itemsize
    ways = routes(
        A.sizes, A.matrix.layout.rows, lines[:, :2], mapping.starts, mapping.hermitian, room
    )
    index = from_array(mapping.index[:, None], tile=(max(1, min(room, _INDEX_ENTRIES)), 1))
    forest = fronts.Forest(mapping.supernodes, mapping.hermitian)
    scaled, bundles = routed(A.matrix, from_array(lines), ways, mapping.hermitian)
    made = *fronts.factor(bundles, index, forest, ways.edges, dtype=dtype, tiny=tiny), scaled
    return keep(made, copies=1, name=f"the sparse factor, of {mapping.stored:,} entries,")


def pivot_rows(mapping: Mapping, pivots: Dense) -> Indices:
    """The row that each pivot was taken from. The kernels count from the start of their tile."""
    if mapping.hermitian:
        return np.arange(len(pivots))
    sizes = np.concatenate([node.pivots for node in mapping.supernodes])
    rows: Indices = pivots[:, 1].real.astype(np.intp) + np.repeat(sizes.cumsum() - sizes, sizes)
    return rows


def determinant(scaling: Scaling, mapping: Mapping, pivots: Dense) -> tuple[Any, float]:
    """The sign and the logarithm of the size of the determinant before scaling."""
    found, powers = pivots[:, 0], scaling.row_powers.sum() + scaling.col_powers.sum()
    parity = _parity(scaling.rows) * _parity(pivot_rows(mapping, pivots))
    return np.sign(parity * np.sign(found).prod()), np.log(abs(found)).sum() - powers * np.log(2)


def _parity(permutation: Indices) -> int:
    n = len(permutation)
    moves: Any = csr_array((np.ones(n), permutation, np.arange(n + 1)), (n, n))
    return -1 if (n - connected_components(moves, connection="strong")[0]) % 2 else 1


class _Side(NamedTuple):
    """The rows of a matrix, or its columns."""

    orders: Matrix
    """The old number of each in the factor's order; and beside that, the new number of each."""
    scales: Matrix
    sums: Matrix
    """Of each line's sizes once scaled; and beside that, without the other side's scaling."""
    slack: Matrix
    """The rounding of a residual grows with the length of its line."""


@dataclass(frozen=True, eq=False)
class Factors:
    """Of ``scaled``, which is the matrix times the scales of both sides. All are persisted."""

    scaled: Matrix
    panels: Matrix
    index: Matrix
    sides: tuple[_Side, ...]
    """The rows, and then the columns unless those are alike."""
    forest: fronts.Forest

    @classmethod
    def kept(
        cls, A: Surveyed, scaling: Scaling, mapping: Mapping, made: tuple[Matrix, ...]
    ) -> Generator[Any, Any, Factors]:
        """From what ``planned_factor`` has ``made``."""
        (panels, index, _, scaled), (rows, down, across) = made, scaling

        def side(S: Matrix, order: Indices, own: Indices, other: Indices, counts: Dense) -> _Side:
            weights = np.stack([np.ones(len(own)), np.ldexp(1.0, -other)], axis=1)
            orders = np.stack([order, inverse(order)], axis=1, dtype=np.int32)
            given = orders, np.ldexp(1.0, own)[:, None], 1 + counts[:, None] ** 0.5 / 8
            both, scales, slack = map(from_array, given)
            return _Side(both, scales, abs(S) @ from_array(weights), slack)

        sides = [side(scaled, rows[mapping.order], down, across, np.diff(A.sizes.indptr))]
        if not mapping.hermitian:
            counts = np.bincount(A.sizes.indices, minlength=len(rows))
            sides.append(side(scaled.T, mapping.order, across, down, counts))
        forest = fronts.Forest(mapping.supernodes, mapping.hermitian)
        return (yield from cls(scaled, panels, index, tuple(sides), forest).copied(1))

    def copied(self, copies: int) -> Generator[Any, Any, Factors]:
        """Within an iteration: the same factors, on so many nodes."""
        lines = (x for side in self.sides for x in side)
        scaled, panels, index, *rest = yield keep(
            (self.scaled, self.panels, self.index, *lines), copies
        )
        sides = tuple(_Side(*rest[k : k + 4]) for k in range(0, len(rest), 4))
        return Factors(scaled, panels, index, sides, self.forest)

    def norm(self) -> Matrix:
        """The 1-norm of the matrix."""
        largest: Matrix = (self.sides[-1].sums[:, 1:] / self.sides[-1].scales).max()
        return largest

    def apply(self, B: Matrix, trans: int | str = "N") -> Matrix:
        """The solution with no refinement, for use within an iteration."""
        return through(self.approximate, B, trans)

    def approximate(self, B: Matrix, transposed: bool = False) -> Matrix:
        """``A⁻¹ B``, or ``A⁻ᵀ B``, as well as the factors give it."""
        _, rows, cols = self._viewed(transposed)
        result: Matrix = cols.scales * self._substituted(rows.scales * B, transposed)
        return result

    def unexplained(self, B: Matrix, X: Matrix) -> tuple[Matrix, Matrix]:
        """``B − A X`` and ``X``, both as the scaled matrix sees them."""
        S, rows, cols = self._viewed(False)
        Y = X / cols.scales
        return rows.scales * B - S @ Y, Y

    def solved(
        self, B: Matrix, eps: float, transposed: bool = False
    ) -> Generator[Any, Any, tuple[Matrix, bool]]:
        """The same as ``approximate``, refined, and whether its residual has passed."""
        S, rows, cols = self._viewed(transposed)
        B = yield keep(rows.scales * B, copies=1)

        def judge(
            X: Matrix, R: Matrix, Z: Matrix
        ) -> Generator[Any, Any, tuple[float, bool, Matrix]]:
            error = (yield _backward_errors(X, R, B, rows.sums, rows.slack, cols.scales)).max()
            return float(error) / (_GOAL * eps), bool(error <= _PASSING * eps), Z

        X, passed = yield from refine(
            B,
            lambda X: S @ X,
            lambda X: B - S @ X,
            lambda R: self._substituted(R, transposed),
            judge,
        )
        return cols.scales * X, passed

    def _viewed(self, transposed: bool) -> tuple[Matrix, _Side, _Side]:
        if transposed:
            return self.scaled.T, self.sides[-1], self.sides[0]
        return self.scaled, self.sides[0], self.sides[-1]

    def _substituted(self, B: Matrix, transposed: bool) -> Matrix:
        if B.dtype.kind == "c" != self.panels.dtype.kind:
            real, imaginary = (self._substituted(x, transposed) for x in (B.real, B.imag))
            both: Matrix = real + 1j * imaginary
            return both
        _, rows, cols = self._viewed(transposed)
        size = largest(B)  # A residual is soon too small for single precision.
        Y = permuted(B / size, rows.orders, 0)
        Y = substitute(self.panels, self.index, Y, self.forest, transposed)
        X: Matrix = permuted(Y, cols.orders, 1) * size
        return X


def _errors(X: Layout | Tiles, *_: Layout) -> Layout:
    return Layout(Axis.whole(1), X.cols, np.dtype(float))


@program(
    pure=True,
    axes="ij,ij,ij,ik,i.,i.",
    whole="k",
    single_blocks=True,
    holds=6,
    weight="light",
    out=_errors,
)
def _backward_errors(
    X: Tiles, R: Tiles, B: Tiles, sums: Tiles, slack: Tiles, scales: Tiles
) -> Tiles:
    """Of each column: row by row, against its norm both with its scaling and without."""
    errors, rows = Tiles.of(_errors(X)), range(X.grid[0])
    greatest = partial(combine, how=np.maximum)
    for j in range(X.grid[1]):
        norms = greatest(*(_norms(X[i, j], scales[i]) for i in rows))
        errors[0, j] = greatest(*(_error(R[i, j], B[i, j], sums[i], slack[i], norms) for i in rows))
    return errors


@tile_op(pure=True, name="backward_error", out=lambda x, _: x.fresh(rows=(2,), dtype=float))
def _norms(x: Dense, scales: Dense) -> Dense:
    sizes = np.abs(x.T, order="C")
    return np.stack([sizes.max(axis=1), (sizes * scales.T).max(axis=1)])


@tile_op(pure=True, name="backward_error", out=lambda r, *_: r.fresh(rows=(1,), dtype=float))
def _error(r: Dense, b: Dense, sums: Dense, slack: Dense, norms: Dense) -> Dense:
    bound = np.minimum(norms[0, :, None] * sums[:, 0], norms[1, :, None] * sums[:, 1])
    bound = (bound + np.abs(b.T, order="C")) * slack.T
    errors: Dense = (np.abs(r.T, order="C") / (bound + (bound == 0))).max(axis=1)
    return errors
