"""A sparse matrix's factors on the nodes, and solving with them."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from madlinq.linalg.multifrontal import fronts
from madlinq.linalg.multifrontal.mapping import Mapping
from madlinq.linalg.multifrontal.matching import Scaled
from madlinq.linalg.multifrontal.ordering import Indices
from madlinq.linalg.multifrontal.substitution import substitute
from madlinq.linalg.multifrontal.symbolic import inverse
from madlinq.linalg.refinement import largest, refine
from madlinq.linalg.triangular_factors import through
from madlinq.matrix import Matrix, from_array, keep
from madlinq.ops import Axis, Dense

_PASSING = 16
"""The backward error that passes, in units of ε, if it can get no smaller."""


def planned_factor(system: Scaled, mapping: Mapping, dtype: np.dtype[Any], tiny: float) -> keep:
    """The request for the results of ``fronts.factor``."""
    # A tile cannot be empty, so each ends with one entry that is not read.
    entries = [np.append(part, 0) for part in mapping.entries]
    cuts = tuple(Axis.of((len(x),) for x in parts) for parts in (mapping.index, entries))
    index = np.concatenate(mapping.index)[:, None]
    values = system.matrix.data[np.concatenate(entries), None].astype(dtype)
    forest = fronts.Forest(mapping.supernodes, mapping.hermitian)
    made = fronts.factor(from_array(index), from_array(values), forest, cuts, tiny)
    return keep(made, copies=1, name=f"the sparse factor, of {mapping.stored:,} entries,")


def pivot_rows(mapping: Mapping, pivots: Dense) -> Indices:
    """The row that each pivot was taken from. The kernels count from the start of their tile."""
    if mapping.hermitian:
        return np.arange(len(pivots))
    sizes = np.array(mapping.tiles)
    rows: Indices = pivots[:, 1].real.astype(np.intp) + np.repeat(sizes.cumsum() - sizes, sizes)
    return rows


def determinant(system: Scaled, mapping: Mapping, pivots: Dense) -> tuple[Any, float]:
    """The sign and the logarithm of the size of the determinant before scaling."""
    found, powers = pivots[:, 0], system.row_powers.sum() + system.col_powers.sum()
    parity = _parity(system.rows) * _parity(pivot_rows(mapping, pivots))
    return np.sign(parity * np.sign(found).prod()), np.log(abs(found)).sum() - powers * np.log(2)


def _parity(permutation: Indices) -> int:
    n = len(permutation)
    cycles, _ = connected_components(_permutation(permutation, np.ones(n)), connection="strong")
    return -1 if (n - cycles) % 2 else 1


def _permutation(columns: Indices, values: Dense) -> csr_array:
    return csr_array((values, columns, np.arange(len(columns) + 1)), (len(columns),) * 2)


@dataclass(frozen=True, eq=False)
class Factors:
    """Of ``matrix = left A right``, where the outer two permute and scale. All are persisted."""

    matrix: Matrix
    left: Matrix
    right: Matrix
    panels: Matrix
    index: Matrix
    forest: fronts.Forest

    @classmethod
    def kept(
        cls, system: Scaled, mapping: Mapping, panels: Matrix, index: Matrix
    ) -> Generator[Any, Any, Factors]:
        order, rows = mapping.order, system.rows[mapping.order]
        place, matrix = inverse(order), system.matrix[order]
        matrix = csr_array((matrix.data, place[matrix.indices], matrix.indptr), matrix.shape)
        matrix.sort_indices()
        left = _permutation(rows, np.ldexp(1.0, system.row_powers[rows]))
        right = _permutation(place, np.ldexp(1.0, system.col_powers))
        A, L, R = yield keep(tuple(map(from_array, (matrix, left, right))), copies=1)
        return cls(A, L, R, panels, index, fronts.Forest(mapping.supernodes, mapping.hermitian))

    def copied(self, copies: int) -> Generator[Any, Any, Factors]:
        """Within an iteration: the same factors, on so many nodes."""
        names = "matrix", "left", "right", "panels", "index"
        kept = yield keep(tuple(getattr(self, name) for name in names), copies)
        return replace(self, **dict(zip(names, kept, strict=True)))

    def apply(self, B: Matrix, trans: int | str = "N") -> Matrix:
        """The solution with no refinement, for use within an iteration."""
        return through(self.approximate, B, trans)

    def approximate(self, B: Matrix, transposed: bool = False) -> Matrix:
        """``A⁻¹ B``, or ``A⁻ᵀ B``, as well as the factors give it."""
        _, left, right = self._viewed(transposed)
        result: Matrix = right @ self._substituted(left @ B, transposed)
        return result

    def solved(
        self, B: Matrix, eps: float, transposed: bool = False
    ) -> Generator[Any, Any, tuple[Matrix, bool]]:
        """The same, refined, and whether its residual has passed."""
        A, left, right = self._viewed(transposed)
        sizes, scales = abs(A), right.sum(axis=0, keepdims=True).T
        # The rounding of a residual grows with the length of its row.
        slack = 1 + A.count_nonzero(axis=1, keepdims=True) ** 0.5 / 8
        B, sizes, scales, slack = yield keep((left @ B, sizes, scales, slack), copies=1)

        def backward_error(
            X: Matrix, R: Matrix, Z: Matrix
        ) -> Generator[Any, Any, tuple[float, bool, Matrix]]:
            """Row by row, against the solution's norm both with its scaling and without."""
            bound: Any = np.minimum(largest(X), largest(X * scales) / scales)
            error = yield (abs(R) / ((sizes @ bound + abs(B)) * slack)).max()
            return float(error) / eps, bool(error <= _PASSING * eps), Z

        X, passed = yield from refine(
            B,
            lambda X: A @ X,
            lambda X: B - A @ X,
            lambda R: self._substituted(R, transposed),
            backward_error,
        )
        return right @ X, passed

    def _viewed(self, transposed: bool) -> tuple[Matrix, Matrix, Matrix]:
        if transposed:
            return self.matrix.T, self.right.T, self.left.T
        return self.matrix, self.left, self.right

    def _substituted(self, B: Matrix, transposed: bool) -> Matrix:
        if B.dtype.kind == "c" != self.panels.dtype.kind:
            real, imaginary = (self._substituted(x, transposed) for x in (B.real, B.imag))
            both: Matrix = real + 1j * imaginary
            return both
        size = largest(B)  # A residual is soon too small for single precision.
        X: Matrix = substitute(self.panels, self.index, B / size, self.forest, transposed) * size
        return X
