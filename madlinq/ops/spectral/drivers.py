"""LAPACK's drivers for eigenvalues and singular values, on a single tile."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from madlinq.backend import lapack
from madlinq.ops import Dense, StepCheck, TileType, multiply_adds, probes, tile_op
from madlinq.ops.checking.probes import Seed, frobenius
from madlinq.ops.spectral import square
from madlinq.ops.spectral.checks import agree, is_spectrum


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
        agree(u.conj().T @ (u @ y), y, frobenius(y), inner)
        and agree(vh @ (vh.conj().T @ y), y, frobenius(y), inner)
        and agree(u @ (s[:, 0] * (vh @ x)), a @ x, frobenius(a), inner)
    )


def _test_values(results: Sequence[Dense], a: Dense, hermitian: bool, **_: object) -> bool | None:
    return is_spectrum(results[0], frobenius(a), a.diagonal() if hermitian else None, max(a.shape))


def _negated(u: Dense, values: Dense, *vh: Dense) -> list[Dense]:
    return [-u, values, *map(np.negative, vh)]


@tile_op(
    pure=True,
    name="svd",
    out=_factor_forms,
    flops=lambda a: multiply_adds(8 * a.size * min(a.shape), a),
    threaded=True,
    repeat="may differ",
    variant=lambda a: _negated(*lapack.svd(a, vectors=True)),
    check=StepCheck(_test_svd),
)
def gesdd(a: Dense) -> tuple[Dense, Dense, Dense]:
    return lapack.svd(a, vectors=True)


@tile_op(
    pure=True,
    name="eigh",
    out=lambda a: _factor_forms(a)[:2],
    flops=lambda a: multiply_adds(4 * a.size * a.shape[0], a),
    threaded=True,
    overwrites=(0,),
    repeat="may differ",
    variant=lambda a: _negated(*lapack.eigh(a, vectors=True)[::-1]),
    check=StepCheck(lambda made, a, seed: _test_svd((*made, made[0].conj().T), a, seed)),
)
def heevd(a: Dense) -> tuple[Dense, Dense]:
    """The eigenvectors and eigenvalues of a Hermitian tile."""
    return square.eigh(a) if square.suits(a) else lapack.eigh(a, vectors=True)[::-1]


@tile_op(
    pure=True,
    out=_values_form,
    flops=lambda a, **_: multiply_adds(3 * a.size * min(a.shape), a),
    threaded=True,
    check=StepCheck(_test_values),
)
def spectrum(a: Dense, hermitian: bool) -> Dense:
    """The eigenvalues of a Hermitian tile, or else the singular values."""
    return lapack.eigh(a, vectors=False)[0] if hermitian else lapack.svd(a, vectors=False)[1]
