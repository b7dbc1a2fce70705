"""The step checks of the BLAS operations. Each costs O(n²) beside its kernel's O(n³)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.checking import checksums, probes
from madlinq.ops.checking.checksums import Sums
from madlinq.ops.checking.claims import StepCheck
from madlinq.ops.checking.probes import Seed
from madlinq.ops.dtypes import promoted
from madlinq.plan.layout import CONJUGATED, TRANSPOSED
from madlinq.plan.symbols import Origin

_THIN = 16
"""The time of a product with fewer rows or columns goes on reading the larger factor."""
_TALL = 4
"""One sum over all the rows of a taller factor would hide errors that the rows themselves show."""


def _before_gemm(
    a: Block,
    b: Block,
    c: Block,
    sums: Sequence[Sums],
    alpha: complex = 1,
    beta: complex = 1,
    **_: Any,
) -> Block:
    """``beta c x``, since the kernel is about to overwrite ``c``."""
    dtype = promoted(a, b, c, alpha=alpha, beta=beta)
    if dtype.kind == "b":
        return c.copy()
    if blocks.is_zero(c):
        return np.zeros(c.shape[0], dtype)
    return blocks.scaled(beta, sums[2].times(c, dtype, last=True))


def _test_gemm(
    results: Sequence[Block],
    a: Block,
    b: Block,
    _: Block,
    kept: Block,
    sums: Sequence[Sums],
    alpha: complex = 1,
    **__: Any,
) -> bool | None:
    """``c' x = beta c x + alpha a (b x)``."""
    (made,) = results
    if made.dtype.kind == "b":
        reached = (a.astype(np.float32) @ b.astype(np.float32)) > 0
        return blocks.equal(made, reached if blocks.is_zero(kept) else blocks.added(reached, kept))
    old = blocks.dense(kept)
    found = sums[3].times(made, old.dtype)
    reads = blocks.is_sparse(a) or blocks.is_sparse(b) or min(made.shape) < _THIN
    summed = reads or a.shape[0] <= _TALL * a.shape[1]
    return _adds_up(made, (a, b), sums[:2] if summed else (), old, found, alpha)


def _adds_up(
    made: Block,
    factors: Sequence[Block],
    sums: Sequence[Sums],
    old: Dense,
    found: Dense,
    alpha: complex,
) -> bool | None:
    """``found = old + alpha Σ a (b x)``. Given the factors' ``sums``, checksums are tried first."""
    x = checksums.weights(made.shape[1], old.dtype)
    factors = [factor.astype(x.dtype, copy=False) for factor in factors]
    pairs = list(zip(factors[::2], factors[1::2], strict=True))
    if sums and x.dtype.kind in "fc":
        added = sum(
            of_a.down(a, x.dtype) @ of_b.times(b, x.dtype)
            for (a, b), of_a, of_b in zip(pairs, sums[::2], sums[1::2], strict=True)
        )
        if checksums.agree(old, found, alpha * added):
            return True
    expected: Any = sum((blocks.scaled(alpha, a @ (b @ x)) for a, b in pairs), old)
    if x.dtype.kind in "iu":
        return np.array_equal(expected, found)
    return probes.plainly_equal(expected, found) or _within_rounding(
        old, alpha, pairs, x, made, "all"
    )


def _within_rounding(
    old: Dense,
    alpha: complex,
    pairs: Sequence[tuple[Block, Block]],
    x: Dense,
    made: Block,
    part: probes.Part,
) -> bool | None:
    """``made x = old + alpha Σ a (b x)``, row by row."""
    added = np.add.reduce(
        [probes.through([(a, "all"), (b, "all")], x, "product") for a, b in pairs]
    )
    left = np.stack([old, np.abs(old)], axis=1, dtype=x.dtype)
    left += added * np.array([alpha, abs(alpha)], x.dtype)
    # The probe's own sums round too, though with random signs.
    inner = max(sum(a.shape[1] for a, _ in pairs), 4 * math.isqrt(len(x)))
    ratios = probes.excess(left, probes.through([(made, part)], x, "product"), "product", inner)
    return None if ratios is None else bool((ratios <= 1).all())


GEMM = StepCheck(_test_gemm, _before_gemm, remembers=True)


def _test_downdate(
    results: Sequence[Block], a: Block, b: Block, c: Block, sums: Sequence[Sums], **given: Any
) -> bool | None:
    sums = [sums[0], sums[1].viewed(_adjoining(b)), *sums[2:]]
    return _test_gemm(results, a, _adjoint(b), c, sums=sums, alpha=-1, **given)


DOWNDATE = StepCheck(_test_downdate, partial(_before_gemm, alpha=-1), remembers=True)


def _test_stacked(
    results: Sequence[Block], c: Block, *tiles: Block, sums: Sequence[Sums], **_: Any
) -> bool | None:
    """``c' x = c x + Σ a (b x)``."""
    (made,) = results
    if made.dtype.kind == "b":
        return None
    x = checksums.weights(made.shape[1], made.dtype)
    old = np.zeros(c.shape[0], x.dtype) if blocks.is_zero(c) else c @ x
    return _adds_up(made, tiles, sums[1:-1], old, made @ x, 1)


STACKED = StepCheck(_test_stacked, share=0.03, remembers=True)


def _adjoining(x: Block) -> int:
    return TRANSPOSED | CONJUGATED if x.dtype.kind == "c" else TRANSPOSED


def _adjoint(x: Block) -> Block:
    return (x.conj() if x.dtype.kind == "c" else x).T


def _same_above(a: Dense, b: Dense) -> bool:
    """Whether two matrices are equal above the diagonal."""
    for top in range(0, len(a), probes.STRIP):
        strips = [m[top : top + probes.STRIP, top:] for m in (a, b)]
        differs = strips[0] != strips[1]
        differs[:, : len(differs)] &= checksums.ABOVE[: len(differs), : len(differs)]
        if differs.any() and not blocks.equal(*(m[differs] for m in strips)):  # It may be NaN.
            return False
    return True


def _test_syrk(
    results: Sequence[Dense],
    a: Dense,
    c: Dense,
    alpha: float,
    beta: float,
    lower: bool,
    sums: Sequence[Sums],
    **_: Any,
) -> bool | None:
    """The Hermitian matrices of the one triangle obey the equation, and the other is as it was."""
    (made,) = results
    if made.dtype.kind not in "fc":
        return None
    a, c = a.astype(made.dtype, copy=False), c.astype(made.dtype, copy=False)
    if not lower:
        c, made = (blocks.dense(_adjoint(x)) for x in (c, made))
        sums = [sums[0], *(each.viewed(_adjoining(c)) for each in sums[1:])]
    x = checksums.weights(len(c), made.dtype)
    if x.dtype in (np.float32, np.float64) and checksums.gram_agrees(made, a, c, sums, alpha, beta):
        return True
    if not _same_above(made, c):
        return False
    imaginary = made.diagonal().imag
    if ((imaginary != 0) & (imaginary != c.diagonal().imag)).any():
        return None
    old = beta * probes.times(c, x, "hermitian") if beta else np.zeros_like(x)
    found = probes.times(made, x, "hermitian")
    if probes.plainly_equal(old + alpha * (a @ (_adjoint(a) @ x)), found):
        return True
    return _within_rounding(old, alpha, [(a, _adjoint(a))], x, made, "hermitian")


SYRK = StepCheck(_test_syrk, remembers=True)


def _test_trsm(
    results: Sequence[Dense], a: Dense, b: Dense, left: bool, lower: bool, unit: bool, **given: Any
) -> bool | None:
    """``a X = b``, or ``X a = b``: the residual is small, however ill conditioned ``a`` is."""
    (made,) = results
    b = b.astype(made.dtype, copy=False)
    verdict = _solves(made, a, b, left, lower, unit, given["seed"])
    if verdict is None and 1 < (size := float(np.abs(made).max())) < math.inf:
        # A solution too large to probe may be the very fault, so judge it scaled down.
        scale = 2.0 ** -(math.frexp(size)[1] // 2)
        made, b = made * scale * scale, b * scale * scale
        verdict = _solves(made, a, b, left, lower, unit, given["seed"])
    return verdict


def _solves(
    made: Dense, a: Dense, b: Dense, left: bool, lower: bool, unit: bool, seed: Seed
) -> bool | None:
    triangle = (a.astype(made.dtype, copy=False), probes.triangle(lower, unit))
    solution: tuple[Dense, probes.Part] = (made, "all")
    x = probes.vector(b.shape[1], made.dtype, seed)
    factors = [triangle, solution] if left else [solution, triangle]
    return probes.holds(factors, (b, "all"), x, "solution")


TRSM = StepCheck(_test_trsm)


def _test_potrf(results: Sequence[Dense], a: Dense, origin: Origin, seed: Seed) -> bool | None:
    """``L Lᴴ = a``, and ``L`` is the one such matrix that is lower with a positive diagonal."""
    (made,) = results
    x = probes.vector(len(a), made.dtype, seed)
    hermitian: tuple[Dense, probes.Part] = (a.astype(made.dtype, copy=False), "hermitian")
    verdict = probes.holds([(made, "all"), (_adjoint(made), "all")], hermitian, x, "factors")
    diagonal = made.diagonal()
    if not verdict:
        return verdict
    lower = _same_above(made, np.broadcast_to(np.zeros((), made.dtype), made.shape))
    return bool(lower and (diagonal.real > 0).all() and not diagonal.imag.any())


POTRF = StepCheck(_test_potrf)
