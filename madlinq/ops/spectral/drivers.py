"""LAPACK's drivers for eigenvalues and singular values, on a single tile."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from madlinq.backend import lapack
from madlinq.ops.blocks import Dense
from madlinq.ops.checking import probes
from madlinq.ops.checking.blas_checks import Seed
from madlinq.ops.checking.claims import StepCheck
from madlinq.ops.dense.products import multiply_adds
from madlinq.ops.operation import tile_op
from madlinq.ops.spectral.checks import agree, is_spectrum, size
from madlinq.plan.tile_type import TileType


def _values_form(a: TileType, hermitian: bool = False) -> TileType:
    return TileType((min(a.shape),), (1,), np.finfo(a.dtype).dtype)


def _factor_forms(a: TileType) -> tuple[TileType, TileType, TileType]:
    (m, n), k = a.shape, min(a.shape)
    return TileType((m,), (k,), a.dtype), _values_form(a), TileType((k,), (n,), a.dtype)


def _test_svd(results: Sequence[Dense], a: Dense, seed: Seed) -> bool | None:
    """``u s vh = a``, and both factors are orthonormal."""
    u, s, vh = results
    x, y = (probes.vector(length, a.dtype, seed) for length in (a.shape[1], len(s)))
    inner = max(a.shape)
    return (
        agree(u.conj().T @ (u @ y), y, size(y), inner)
        and agree(vh @ (vh.conj().T @ y), y, size(y), inner)
        and agree(u @ (s[:, 0] * (vh @ x)), a @ x, size(a), inner)
    )


def _test_eigh(results: Sequence[Dense], a: Dense, seed: Seed) -> bool | None:
    v, w = results
    return _test_svd((v, w, v.conj().T), a, seed)


def _test_values(results: Sequence[Dense], a: Dense, hermitian: bool, **_: object) -> bool | None:
    return is_spectrum(results[0], size(a), a.diagonal() if hermitian else None, max(a.shape))


def _other_svd(a: Dense) -> tuple[Dense, Dense, Dense]:
    u, s, vh = lapack.svd(a, vectors=True)
    return -u, s, -vh


def _other_eigh(a: Dense) -> tuple[Dense, Dense]:
    w, v = lapack.eigh(a, vectors=True)
    return -v, w


@tile_op(
    pure=True,
    name="svd",
    out=_factor_forms,
    flops=lambda a: multiply_adds(8 * a.size * min(a.shape), a),
    repeat="may differ",
    variant=_other_svd,
    check=StepCheck(_test_svd),
)
def gesdd(a: Dense) -> tuple[Dense, Dense, Dense]:
    return lapack.svd(a, vectors=True)


@tile_op(
    pure=True,
    name="eigh",
    out=lambda a: _factor_forms(a)[:2],
    flops=lambda a: multiply_adds(4 * a.size * a.shape[0], a),
    repeat="may differ",
    variant=_other_eigh,
    check=StepCheck(_test_eigh),
)
def heevd(a: Dense) -> tuple[Dense, Dense]:
    """The eigenvectors and eigenvalues of a Hermitian tile."""
    return lapack.eigh(a, vectors=True)[::-1]


@tile_op(
    pure=True,
    out=_values_form,
    flops=lambda a, **_: multiply_adds(3 * a.size * min(a.shape), a),
    check=StepCheck(_test_values),
)
def spectrum(a: Dense, hermitian: bool) -> Dense:
    """The eigenvalues of a Hermitian tile, or else the singular values."""
    return lapack.eigh(a, vectors=False)[0] if hermitian else lapack.svd(a, vectors=False)[1]
