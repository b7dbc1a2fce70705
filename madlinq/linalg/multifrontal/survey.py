"""What the client learns of a matrix whose values stay on the nodes.

That is its pattern, with two bytes for the size of each entry, and its diagonal. One byte would not
span the range of a badly scaled matrix.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from madlinq.linalg.multifrontal.matching import CODES_A_BIT
from madlinq.linalg.operands import Read
from madlinq.linalg.symmetry import hermitian
from madlinq.matrix import Matrix, compute, keep, program, require_finite
from madlinq.ops import Axis, Dense, Layout, Origin, Tiles, tile_op
from madlinq.ops.dense.finite import finite
from madlinq.ops.sparse.storage import rows_of

_ASYMMETRY = 2.0**-49
"""Assembly leaves about so much by rounding, and refinement takes it into account."""


class Surveyed(NamedTuple):
    matrix: Matrix
    """The one that is meant, in double precision, with both axes cut alike."""
    sizes: csr_array
    """Its pattern, with ``CODES_A_BIT`` times the binary logarithm of each entry's size."""
    diagonal: Dense
    """The real parts."""
    hermitian: bool
    """Whether it is said to be positive definite, or else may be."""


def surveyed(A: Matrix, read: Read) -> Generator[Any, Any, Surveyed]:
    """Within an iteration: persist the matrix, and fetch what the analysis needs."""
    A = yield keep(_meant(A, read), copies=1)
    return _survey(A, read, *(yield _measured(A, read == "all")))


def surveyed_now(A: Matrix, read: Read) -> Surveyed:
    """The same outside an iteration, where the matrix stays lazy."""
    A = _meant(A, read)
    return _survey(A, read, *compute(*_measured(A, read == "all")))


def _survey(A: Matrix, read: Read, sizes: csr_array, diagonal: Dense, gaps: Dense) -> Surveyed:
    definite = bool((diagonal > 0).all() and gaps.max() <= _ASYMMETRY)
    return Surveyed(A, sizes, diagonal[:, 0], read != "all" or definite)


def _meant(A: Matrix, read: Read) -> Matrix:
    wide = np.promote_types(A.dtype, float)
    if read != "all":
        half = require_finite(A, wide, "A", read, mirrored=True)
        A = hermitian(half if read == "lower" else half.H)
    tiled: Matrix = _squarely(A.astype(wide))
    return tiled


@program(pure=True, axes="ii", fills=False, single_blocks=True)
def _squarely(A: Tiles) -> Tiles:
    return A


def _measures(A: Layout, compared: bool) -> list[Layout]:
    real, one = np.dtype(float), Axis.whole(1)
    return [
        replace(A, dtype=np.dtype(np.int16)),
        Layout(A.rows, one, real),
        Layout(Axis.regular(A.rows.count, 1, 1), one, real),
    ]


@program(pure=True, name="pattern", axes="ii", fills=False, single_blocks=True, out=_measures)
def _measured(A: Tiles, compared: bool) -> tuple[Tiles, Tiles, Tiles]:
    """The sizes and the diagonal; and if ``compared``, the asymmetry in each row of tiles."""
    sizes, diagonal, gaps = map(Tiles.of, _measures(A.layout(), compared))
    for i in range(A.grid[0]):
        diagonal[i] = _diagonal(A[i, i])
    for i, j in A.indices():
        if not A[i, j].is_zero:
            sizes[i, j] = _sizes(A[i, j])
        if compared and j <= i and not (A[i, j].is_zero and A[j, i].is_zero):
            gaps[i] = _gap(gaps[i], A[i, j], A[j, i].H, diagonal[i], diagonal[j])
    return sizes, diagonal, gaps


@tile_op(pure=True, sparse=True, out=lambda a: a.fresh(cols=(1,), dtype=float, sparse=False))
def _diagonal(a: csr_array) -> Dense:
    return a.diagonal().real


@tile_op(pure=True, name="pattern", sparse=True, out=lambda a: a.fresh(dtype=np.int16))
def _sizes(a: csr_array, origin: Origin) -> csr_array:
    a = finite(a.tocsr(), dtype=a.dtype, name="A", ndim=2, part="all", origin=origin)
    sizes = np.maximum(abs(a.data.real), abs(a.data.imag)) if a.dtype.kind == "c" else abs(a.data)
    sizes = np.log2(sizes, out=sizes)
    sizes *= CODES_A_BIT
    # Odd, since a zero would not be stored.
    return csr_array((sizes.astype(np.int16) | 1, a.indices, a.indptr), a.shape)


@tile_op(pure=True, name="asymmetry", sparse=True, repeat="sensitive")
def _gap(worst: Dense, a: csr_array, b: csr_array, down: Dense, across: Dense) -> Dense:
    """The largest difference so far, beside the diagonal entries of its row and its column."""
    gaps = csr_array(a - b)
    roots = np.sqrt(down[rows_of(gaps), 0]) * np.sqrt(across[gaps.indices, 0])
    return np.asarray(np.maximum(worst, (abs(gaps.data) / roots).max(initial=0)))
