"""Householder reflectors in blocks: making them with LAPACK, and applying them with BLAS.

The ``k`` reflectors of a panel are one array ``[Vᵀ Tᵀ]`` of ``k`` rows, so that they travel
together and Fortran sees ``V`` by columns. They come in groups, each ``I − V T Vᴴ`` with ``T``
upper triangular. They are made in narrow groups, and widened before they are applied.
LAPACK's own ``gemqrt`` would want the other matrix by columns, and is slower.
"""

from __future__ import annotations

import numpy as np

from madlinq.backend import allocator, blas, lapack
from madlinq.ops import blocks
from madlinq.ops.blocks import Dense

NARROW = 32  # LAPACK makes reflectors fastest in groups of this many,
WIDE = 256  # but it takes groups of this many to apply them at gemm's full rate.


def packed_shape(count: int, length: int) -> tuple[int, int]:
    """The shape of the array that holds ``count`` reflectors of this length."""
    return count, length + min(count, WIDE)


def length_of(shape: tuple[int, ...]) -> int:
    return shape[1] - min(shape[0], WIDE)


def of_tile(a: Dense) -> tuple[Dense, Dense]:
    """The reflectors ``H`` and the upper triangular ``r`` with ``a = H [r; 0]``."""
    (m, n), k = a.shape, min(a.shape)
    packed = _transposed(a, packed_shape(k, m)[1])
    lead, group = packed.shape[1], min(k, NARROW)
    work = np.empty(group * n, a.dtype)
    lapack.call("geqrt", a.dtype, m, n, group, packed, lead, packed[0, m:], lead, work)
    r = np.triu(packed[:, :k].T)
    packed[:k, :k] = np.triu(packed[:k, :k], 1) + np.eye(k, dtype=a.dtype)
    return packed[:k], r


def of_pair(r: Dense, b: Dense, triangular: bool) -> tuple[Dense, Dense]:
    """``H`` and ``r'`` with ``[r; b] = H [r'; 0]``, for a triangular ``r``.

    The part of ``V`` that meets ``r`` is the identity, and is not stored.
    """
    m, n = b.shape
    top, packed = _transposed(r, n), _transposed(b, packed_shape(n, m)[1])
    lead, group = packed.shape[1], min(n, NARROW)
    sizes, work = (m, n, m if triangular else 0, group), np.empty(group * n, b.dtype)
    lapack.call("tpqrt", b.dtype, *sizes, top, n, packed, lead, packed[0, m:], lead, work)
    return packed, top.T


def with_other_signs(*tiles: Dense, triangular: bool = False) -> tuple[Dense, Dense]:
    """As ``of_tile`` or ``of_pair``, but such that the diagonal of ``r`` is positive."""
    stack = np.vstack(tiles)
    k, length = min(stack.shape), len(tiles[-1])
    (m, n), factored, scales = stack.shape, np.asfortranarray(stack), np.empty(k, stack.dtype)
    lapack.call("geqrfp", stack.dtype, m, n, factored, m, scales, np.empty(n, stack.dtype), n)
    v = np.tril(factored[:, :k], -1) + np.eye(len(stack), k, dtype=stack.dtype)
    packed = _transposed(v[-length:], packed_shape(k, length)[1])
    for columns, _, t in groups(packed, NARROW):
        products = v[:, columns].conj().T @ v[:, columns]
        for j, scale in enumerate(scales[columns]):
            t[:j, j], t[j, j] = -scale * (t[:j, :j] @ products[:j, j]), scale
    return packed, np.triu(factored[:k])


def widened(packed: Dense) -> Dense:
    """The same reflectors in wide groups, in place if they may be written."""
    packed = blocks.own(packed)
    for _, v, t in groups(packed, WIDE):
        products = np.zeros(t.shape, t.dtype, order="F")
        blas.herk(1, v.T.conj(), 0, products, lower=False)
        for first in range(NARROW, len(t), NARROW):
            before, own = slice(first), slice(first, first + NARROW)
            t[own, own] = t[: min(NARROW, len(t) - first), own]
            # (I − V₁ T₁ V₁ᴴ) (I − V₂ T₂ V₂ᴴ) has T₁₂ = −T₁ V₁ᴴ V₂ T₂
            t[before, own] = -t[before, before] @ (products[before, own] @ t[own, own])
    return packed


def apply_to_tile(packed: Dense, c: Dense, adjoint: bool, group: int) -> Dense:
    """``H c`` or ``Hᴴ c``, in place if ``c`` may be written. A short ``c`` ends in zeros."""
    filled, length = len(c), length_of(packed.shape)
    c = _lengthened(c, length)
    for rows, v, t in groups(packed, group)[:: 1 if adjoint else -1]:
        c[filled : rows.start] = 0
        given, blank = slice(rows.start, filled), slice(max(rows.start, filled), None)
        w = np.empty((len(t), c.shape[1]), c.dtype)
        blas.gemm(1, v[given].T.conj(), c[given], 0, w)
        _times_triangle(t, w, adjoint)
        blas.gemm(-1, v[given], w, 1, c[given])
        if filled < length:
            _multiply(v[blank], -w, c[blank])
        filled = length
    return c


def apply_to_pair(
    packed: Dense, top: Dense, c: Dense, triangular: bool, adjoint: bool, group: int
) -> tuple[Dense, Dense]:
    """``H [top; c]`` or ``Hᴴ [top; c]``. Rows of either that ``H`` does not reach are kept."""
    length, filled = length_of(packed.shape), not blocks.is_zero(c)
    top, c = blocks.own(top), blocks.own(c)
    for rows, v, t in groups(packed, group)[:: 1 if adjoint else -1]:
        reach = rows.stop if triangular else length
        w = top[rows].copy()
        if filled:
            blas.gemm(1, v[:reach].T.conj(), c[:reach], 1, w)
        _times_triangle(t, w, adjoint)
        top[rows] -= w
        blas.gemm(-1, v[:reach], w, 1, c[:reach])
        filled = True
    return top, c


def groups(packed: Dense, group: int) -> list[tuple[slice, Dense, Dense]]:
    """Each group's columns, ``V`` and ``T``."""
    count, length = len(packed), length_of(packed.shape)
    spans = [slice(first, min(first + group, count)) for first in range(0, count, group)]
    return [
        (rows, packed[rows, :length].T, packed[rows, length : length + rows.stop - rows.start].T)
        for rows in spans
    ]


def _times_triangle(t: Dense, w: Dense, adjoint: bool) -> None:
    """``w = t w`` or ``tᴴ w``, for an upper triangle ``t``."""
    blas.trmm(t.T.conj() if adjoint else t, w, left=True, lower=adjoint)


def _multiply(v: Dense, w: Dense, out: Dense) -> None:
    """``out = v w``. In forming the ``Q`` of a strip ``w`` is a triangle, which halves the work."""
    if v.shape == out.shape and not np.tril(w, -1).any():
        blocks.copy_across(out, v)
        blas.trmm(w, out, left=False, lower=False)
    else:
        blas.gemm(1, v, w, 0, out)


def _transposed(a: Dense, width: int) -> Dense:
    """``aᵀ`` in new memory, with zeros on its right up to this width."""
    out = allocator.empty((a.shape[1], width), a.dtype)
    blocks.copy_across(out[:, : len(a)].T, a)
    out[:, len(a) :] = 0
    return out


def _lengthened(c: Dense, length: int) -> Dense:
    """``c`` to write in, with any further rows left undefined."""
    if len(c) == length:
        return blocks.own(c)
    out = allocator.empty((length, c.shape[1]), c.dtype)
    out[: len(c)] = c
    return out
