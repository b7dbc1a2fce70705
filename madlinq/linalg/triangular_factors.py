"""The triangular factors of a dense matrix, and substitution through them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from madlinq.linalg.cholesky import cho_solve
from madlinq.linalg.lu_pivots import permuted, restored
from madlinq.linalg.triangular import solve_triangular
from madlinq.matrix import Matrix, program
from madlinq.ops import Dense, Origin, Tiles, tile_op

_TRANS: dict[int | str, str] = {0: "N", 1: "T", 2: "H", "N": "N", "T": "T", "H": "H", "C": "H"}


def through(solve: Callable[[Matrix, bool], Matrix], B: Matrix, trans: int | str) -> Matrix:
    """Solve with ``A``, ``Aᵀ`` or ``Aᴴ``, given ``solve(B, transposed)``."""
    if trans not in _TRANS:
        raise ValueError(f"trans is 'N', 'T' or 'H', not {trans!r}")
    if _TRANS[trans] == "H":
        return solve(B.conj(), True).conj()
    return solve(B, _TRANS[trans] == "T")


class Triangles(NamedTuple):
    """``A = P L U``, or with no ``U`` and no pivots, ``A = L Lᴴ``."""

    L: Matrix
    U: Any = None
    pivots: Any = None

    @property
    def matrices(self) -> tuple[Matrix, ...]:
        return (self.L,) if self.U is None else tuple(self)

    def diagonal(self) -> Any:
        """Of ``U``, with the signs of the pivots; or else of ``L``."""
        return self.L.diagonal() if self.U is None else _signed_diagonal(self.U, self.pivots)[:, 0]

    def substituted(self, B: Matrix, transposed: bool = False) -> Any:
        """``A⁻¹ B`` or ``A⁻ᵀ B``, in the precision of the factors."""
        L, U, pivots = self
        if B.dtype.kind == "c" != L.dtype.kind:
            real, imaginary = (self.substituted(x, transposed) for x in (B.real, B.imag))
            both: Matrix = real + 1j * imaginary
            return both
        B = B.astype(L.dtype)
        if U is None:
            X = cho_solve(L, B.conj() if transposed else B, check_finite=False)
            return X.conj() if transposed else X
        unit: dict[str, Any] = {"lower": True, "unit_diagonal": True, "check_finite": False}
        if transposed:
            Y = solve_triangular(L, solve_triangular(U, B, "T", check_finite=False), "T", **unit)
            return _permuted(L, Y, pivots, undo=True)
        Y = solve_triangular(L, _permuted(L, B, pivots, undo=False), **unit)
        return solve_triangular(U, Y, check_finite=False)


@program(
    pure=True,
    name="pivots",
    axes="ii,ij,i",
    fills=True,
    single_blocks=True,
    reads_all=True,
    holds=5,
    out=lambda L, B, pivots, undo: B.like(),
)
def _permuted(L: Tiles, B: Tiles, pivots: Tiles, undo: bool) -> Tiles:
    """``Pᵀ B``, or to ``undo`` that, ``P B``. ``L`` only lends its tiling."""
    return restored(B, pivots) if undo else permuted(B, pivots)


@tile_op(pure=True, name="diagonal", out=lambda u, pivots: u.fresh(cols=(1,)))
def _signed(u: Dense, pivots: Dense, origin: Origin) -> Dense:
    return np.where(pivots[:, 0] - origin[0] == np.arange(len(u)), u.diagonal(), -u.diagonal())


@program(
    pure=True,
    weight="light",
    axes="ii,i",
    single_blocks=True,
    reads_all=True,
    out=lambda U, pivots: pivots.like(dtype=U.dtype),
)
def _signed_diagonal(U: Tiles, pivots: Tiles) -> Tiles:
    """The diagonal, negated wherever a row was swapped. Its product is the determinant."""
    diagonal = Tiles.of(pivots.layout().like(dtype=U.dtype))
    for k in range(U.grid[0]):
        diagonal[k] = _signed(U[k, k], pivots[k])
    return diagonal
