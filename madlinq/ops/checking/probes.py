"""Random probes: testing ``M₁ M₂ … = R`` by applying both sides to one vector.

A *probe* is an array of two columns: the vector so far, and a bound on the size of the terms that
were summed into each of its entries. Rounding is judged against that bound, which is made from the
norms of rows, so neither cancellation nor ill conditioning looks like a fault.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from madlinq.backend import blas, fortran, lapack
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense

Part = Literal["all", "lower", "upper", "unit lower", "unit upper", "hermitian", "diagonal"]
"""How a matrix is read: a Hermitian one from its lower triangle, a diagonal one from a column."""

Unknown = Literal["product", "factors", "solution"]
"""What was computed: ``R`` from finite factors, factors from a finite ``R``, or one factor from the
rest. Only the last may overflow where its inputs are far from doing so."""

Role = Literal["first", "later", "result"]
"""Whether a matrix is the first factor that a probe meets, another, or the other side."""

Seed = Sequence[int]

STRIP = 128
HEADROOM = 1e-10


def triangle(lower: bool, unit: bool = False) -> Part:
    if unit:
        return "unit lower" if lower else "unit upper"
    return "lower" if lower else "upper"


def limits_of(dtype: np.dtype[Any]) -> np.finfo[Any]:
    """Bounds are worked out in double precision, so extended precision is judged as double."""
    limits: np.finfo[Any] = np.finfo(dtype)
    return limits if limits.bits <= 64 else np.finfo(np.float64)


def vector(length: int, dtype: np.dtype[Any], seed: Seed) -> Dense:
    """Entries of either sign and of size 1 to 2, so that no column's error can hide."""
    if dtype.kind in "iu":
        # Integers wrap alike on both sides of an equation, and an odd weight hides no error.
        return (np.random.default_rng(list(seed)).integers(2**62, size=length) | 1).astype(dtype)
    draws = np.random.default_rng(list(seed)).uniform(-1, 1, length)
    return np.asarray(draws + np.copysign(1, draws), dtype)


def times(m: Block, x: Dense, part: Part = "all") -> Dense:
    """``m x``."""
    if part == "all":
        return np.asarray(m @ x)
    m = blocks.dense(m)
    if m.dtype == x.dtype in fortran.PREFIXES and len(m) == len(x):
        if part != "hermitian":
            unit = part.startswith("unit")
            return blas.trmv(m, x, lower=part.endswith("lower"), unit_diagonal=unit)
        if m.dtype.kind == "f":
            return blas.symv(m, x)
    y = np.zeros(m.shape[0], np.result_type(m.dtype, x.dtype))
    for rows, cols, piece in _pieces(m, part):
        y[rows] += piece @ x[cols]
    return y


def apply(
    m: Block, probe: Dense, part: Part, role: Role, guard: bool = False, pooled: bool = False
) -> Dense:
    """Take a probe through one matrix. With ``guard``, a bound near overflow becomes NaN.

    If only the norm of the new bounds will be read, they may be ``pooled``: all alike.
    """
    m, x = m.astype(probe.dtype, copy=False), np.ascontiguousarray(probe[:, 0])
    if part == "diagonal":
        floor = float(limits_of(probe.dtype).tiny)
        column = blocks.dense(m)[:, 0]
        return np.stack([column * x, (np.abs(column) + floor) * probe[:, 1]], axis=1)
    y = times(m, x, part)
    if role == "result" or x.dtype.kind in "iu":
        # The factors' bound is at least that of their product, and integers need none.
        return np.stack([y, np.abs(y)], axis=1, dtype=probe.dtype)
    limits = limits_of(probe.dtype)
    floor = float(limits.tiny) * m.shape[1]  # Underflow loses an absolute amount.
    # The random signs of the first vector keep its sums near the norms of the rows.
    size = 2.0 if role == "first" else frobenius(probe[:, 1].real)
    norms: Any = _norm(m, part) if pooled and isinstance(m, np.ndarray) else None
    if norms is not None:
        norms /= math.sqrt(len(y))
    else:
        norms = np.zeros(len(y))
        for rows, _, piece in _pieces(m, part):
            norms[rows] += _row_norms(piece)
    bound = (norms + floor) * size + floor
    if guard:
        bound = np.where(bound > limits.max * HEADROOM, np.nan, bound)
    made = np.empty((len(y), 2), probe.dtype)
    made[:, 0], made[:, 1] = y, bound
    return made


def _norm(m: Dense, part: Part) -> float | None:
    """At least the Frobenius norm, by one call of BLAS; ``None`` if its square is out of range."""
    if m.dtype not in fortran.PREFIXES or (part != "all" and m.shape[0] != m.shape[1]):
        return None
    unit = part.startswith("unit")
    if unit:
        m = m[1:, :-1] if part.endswith("lower") else m[:-1, 1:]
    values = m.ravel("K") if part == "all" else lapack.trttp(m, lower=not part.endswith("upper"))
    squares = float(np.vdot(values, values).real) * (2 if part == "hermitian" else 1)
    squares += (len(m) + 1) * unit
    limits = limits_of(m.dtype)
    return math.sqrt(squares) if limits.tiny / limits.eps < squares < limits.max else None


def _pieces(m: Block, part: Part) -> Iterator[tuple[slice, slice, Block]]:
    """The rectangles that make up a matrix. Taking a triangle in strips beats masking it."""
    if part == "all":
        yield slice(None), slice(None), m
        return
    m = blocks.dense(m)
    for first in range(0, len(m), STRIP):
        rows = slice(first, first + STRIP)
        yield rows, rows, _masked(m[rows, rows], part)
        rest = slice(rows.stop, None) if part.endswith("upper") else slice(0, first)
        if m[rows, rest].size:
            yield rows, rest, m[rows, rest]
            if part == "hermitian":
                yield rest, rows, m[rows, rest].T.conj()


def tolerance(dtype: np.dtype[Any], inner: int) -> float:
    """The share of the bound that rounding may reach, in sums of ``inner`` terms.

    Errors can add up in step: sparse and thin products sum like terms one by one.
    """
    return float(limits_of(dtype).eps) * (32 + min(inner, 256) / 2 + inner / 4)


def excess(left: Dense, right: Dense, unknown: Unknown, inner: int) -> Dense | None:
    """For each row, how far two probes differ over how far they may; ``None`` if nobody can say."""
    if left.dtype.kind in "iu":
        return np.where(left[:, 0] == right[:, 0], 0, np.inf)
    given = {"product": [left], "factors": [right], "solution": [left, right]}[unknown]
    limit = limits_of(left.dtype).max * HEADROOM
    if not all((probe[:, 1].real < limit).all() and np.isfinite(probe).all() for probe in given):
        return None
    floor = float(limits_of(left.dtype).tiny)
    allowed = tolerance(left.dtype, inner) * (left[:, 1].real + right[:, 1].real + floor)
    ratio = np.abs(left[:, 0] - right[:, 0]) / allowed
    return np.where(np.isfinite(allowed) & ~np.isnan(ratio), ratio, np.inf)


def holds(
    factors: Sequence[tuple[Block, Part]], result: tuple[Block, Part], x: Dense, unknown: Unknown
) -> bool | None:
    """Whether the product of ``factors`` is ``result``, up to rounding."""
    y = x
    for m, part in reversed(factors):
        y = times(m, y, part)
    if plainly_equal(y, times(result[0], x, result[1])):
        return True
    inner = max(m.shape[1] for m, _ in factors)
    ratio = excess(through(factors, x, unknown), through([result], x, unknown), unknown, inner)
    return None if ratio is None else bool((ratio <= 1).all())


def through(factors: Sequence[tuple[Block, Part]], x: Dense, unknown: Unknown) -> Dense:
    probe = np.stack([x, x], axis=1)
    for done, (m, part) in enumerate(reversed(factors)):
        probe = apply(m, probe, part, "later" if done else "first", guard=unknown == "solution")
    return probe


def plainly_equal(left: Dense, right: Dense) -> bool:
    """Whether two vectors agree so well that no norms need to be taken. Most do."""
    size = float(np.abs(left).max())
    return bool(np.abs(left - right).max() <= 32 * limits_of(left.dtype).eps * size < math.inf)


def frobenius(x: Dense) -> float:
    """The Frobenius norm, also where the squares would overflow or underflow."""
    if (norm := _norm(x, "all")) is not None:
        return norm
    moduli = np.abs(x).ravel()
    peak = float(moduli.max(initial=0))
    return peak * float(np.linalg.norm(moduli / peak)) if 0 < peak < math.inf else peak


def _masked(m: Dense, part: Part) -> Dense:
    m = np.triu(m) if part.endswith("upper") else np.tril(m)
    if part.startswith("unit"):
        np.fill_diagonal(m, 1)
    elif part == "hermitian":
        diagonal = m.diagonal().real.copy()
        m = m + m.T.conj()
        np.fill_diagonal(m, diagonal)
    return m


def _row_norms(m: Block) -> Dense:
    """At least the 2-norm of each row, also where its squares would overflow or underflow."""
    if blocks.is_sparse(m):
        sizes = type(m)((np.abs(m.data), m.indices, m.indptr), shape=m.shape)
        return np.asarray(sizes @ np.ones(m.shape[1]), float)
    parts = (m.real, m.imag) if m.dtype.kind == "c" else (m,)
    if m.strides[1] == m.itemsize:
        squares = np.vecdot(m, m).real
    else:
        squares = np.add.reduce([np.einsum("ij,ij->i", part, part) for part in parts])
    limits = limits_of(m.dtype)
    norms: Dense = np.sqrt(squares, dtype=float)
    unsafe = ~((squares > limits.tiny / limits.eps) & (squares < limits.max))
    if unsafe.any() and (rows := m if unsafe.all() else m[unsafe]).any():
        norms[unsafe] = np.abs(rows).sum(axis=1, dtype=float)
    return norms
