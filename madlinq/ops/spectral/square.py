"""The eigenvectors of a large Hermitian tile, by the steps of LAPACK's ``heevd``.

That driver ends by applying its reflectors 32 at a time, which is too few for ``gemm``. Here the
groups are wider, and the tile is not copied into Fortran's order: its transpose is decomposed.
"""

from __future__ import annotations

import numpy as np

from madlinq.backend import blas, lapack
from madlinq.ops import Dense, blocks
from madlinq.ops.spectral.panels import peak

_LEAST_ORDER = 384
_GROUP = 128
_WORK_COLUMNS = 128


def suits(a: Dense) -> bool:
    """The driver keeps what is small, and what it must first scale into range."""
    if len(a) < _LEAST_ORDER:
        return False
    limits = np.finfo(a.dtype)
    least = float(np.sqrt(limits.tiny) / limits.eps)
    return bool(least < peak.kernel(a) < 1 / least)


def eigh(a: Dense) -> tuple[Dense, Dense]:
    """The eigenvectors and ascending eigenvalues of a Hermitian tile, in its memory if given up."""
    a, n, real = blocks.own(a), len(a), np.finfo(a.dtype).dtype
    (d, e), scales = np.empty((2, n), real), np.empty(n, a.dtype)
    name = "sytrd" if a.dtype == real else "hetrd"
    lapack.call(name, a.dtype, b"L", n, a, n, d, e, scales, *_space(_WORK_COLUMNS * n, a.dtype))
    z = np.empty((n, n), real, "F")
    lapack.call(
        "stedc", real, b"I", n, d, e, z, n,
        *_space(1 + 4 * n + n * n, real), *_space(3 + 5 * n, np.dtype(np.intc)),
    )  # fmt: skip
    z = z.astype(a.dtype, copy=False)
    _reflect(a.T[1:, :-1], scales[:-1], z[1:])
    blocks.copy_across(a, z)
    return a if a.dtype == real else np.conjugate(a, out=a), d.copy()


def _space(length: int, dtype: np.dtype[np.generic]) -> tuple[Dense, int]:
    return np.empty(length, dtype), length


def _reflect(stored: Dense, scales: Dense, z: Dense) -> None:
    """``z = H₁ H₂ … z``, where ``Hⱼ = I − τⱼ vⱼ vⱼᴴ`` and ``vⱼ`` lies under the diagonal."""
    for first in reversed(range(0, len(scales), _GROUP)):
        tau, rows = scales[first : first + _GROUP], z[first:]
        v = stored[first:, first : first + len(tau)].copy("K")
        v[: len(tau)] = np.tril(v[: len(tau)], -1) + np.eye(len(tau), dtype=z.dtype)
        adjoint = v.T.conj()
        # The group is I − V T Vᴴ, and T = (I + τ S)⁻¹ τ for the strict upper triangle S of Vᴴ V.
        products, t = np.zeros((len(tau),) * 2, z.dtype), np.diag(tau)
        blas.herk(1, adjoint, 0, products, lower=False)
        blas.trsm(tau[:, None] * products, t, left=True, lower=False, unit_diagonal=True)
        w = np.empty_like(rows[: len(tau)])
        blas.gemm(1, adjoint, rows, 0, w)
        blas.trmm(t, w, left=True, lower=False)
        blas.gemm(-1, v, w, 1, rows)
