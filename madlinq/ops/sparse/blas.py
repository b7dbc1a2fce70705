"""Products of blocks of one dtype, however each is stored."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from itertools import accumulate
from typing import Any

import numpy as np

from madlinq.backend import blas
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense, Sparse
from madlinq.ops.dtypes import widened
from madlinq.ops.sparse import storage

Pair = tuple[Block, Block]

_STRIP = 32  # So many dense vectors at a time stay in the cache, and fill the SIMD lanes.
_WIDEST = 256
_MOST_UNCOUNTED = 1 << 27
_LONGEST_NARROW = 4096  # SciPy adds a row's terms one by one, so longer ones need double precision.
_SAMPLED = 61


def loop(name: str) -> Any:
    """One of SciPy's compiled loops, which free the GIL and test no bounds.

    Its public operators cannot add into an array, and run a sparse product twice, first to count.
    """
    return getattr(import_module("scipy.sparse._sparsetools"), name)


def guarded(a: Block, b: Block, sparse: tuple[bool, bool]) -> Pair:
    """The factors, such that no zero of a ``sparse`` one that is stored dense can meet a NaN."""
    left, right = (
        storage.compressed(x) if hides and isinstance(x, np.ndarray) and not _finite(other) else x
        for x, other, hides in zip((a, b), (b, a), sparse, strict=True)
    )
    return left, right


def _finite(x: Block) -> bool:
    return x.dtype.kind not in "fc" or bool(np.isfinite(x.data if blocks.is_sparse(x) else x).all())


def product(pairs: Sequence[Pair], in_order: bool = False) -> Block:
    """``Σ a b``, dense if it is likely to be full. Say if it will be wanted ``in_order``."""
    (first, last), dtype = pairs[0], pairs[0][0].dtype
    shape = first.shape[0], last.shape[1]
    mixed = [pair for pair in pairs if not all(map(blocks.is_sparse, pair))]
    # Compressing a dense factor drops its zeros, which do meet a NaN.
    if 2 * sum(map(_dense_work, mixed)) < shape[0] * shape[1] and all(
        _finite(x) for pair in mixed for x in pair if blocks.is_sparse(x)
    ):
        return _sparse_product(pairs, in_order)
    sparse = [pair for pair in pairs if all(map(blocks.is_sparse, pair))]
    c = blocks.dense(_sparse_product(sparse, False)) if sparse else np.zeros(shape, dtype)
    add_products(c, mixed)
    return c


def add_products(c: Dense, pairs: Sequence[Pair]) -> None:
    """``c += Σ a b``, where at least one of each pair is dense."""
    for a, b in pairs:
        if blocks.is_sparse(a):
            _add_sparse_by_dense(c, a, blocks.dense(b))
        elif not blocks.is_sparse(b):
            if c.dtype in blas.DTYPES:
                blas.gemm(1, a, b, 1, c)
            else:
                c += exact_product(a, b)
    if rest := [(blocks.dense(a), b) for a, b in pairs if blocks.is_sparse(b)]:
        _add_dense_by_sparse(c, rest)


def exact_product(a: Dense, b: Dense) -> Dense:
    """``a @ b``. NumPy's integer loop is slow, so use BLAS where every sum fits in a double."""
    if a.dtype.kind in "biu":
        most = [max(-int(x.min()), int(x.max())) for x in (a, b)]
        if most[0] * most[1] * a.shape[1] < 2**53:
            return np.asarray(a.astype(float) @ b.astype(float)).astype(np.int64).astype(a.dtype)
    return np.asarray(a @ b)


def _dense_work(pair: Pair) -> int:
    a, b = pair
    # The size of a sparse array is the number of entries that it stores.
    return int(b.size * a.shape[0] if blocks.is_sparse(b) else a.size * b.shape[1])


def _add_sparse_by_dense(c: Dense, a: Sparse, b: Dense) -> None:
    if b.shape[1] >= _STRIP:
        a = a.tocsr()  # Adding into one row at a time is twice as fast as scattering.
    if b.shape[1] <= _WIDEST or a.nnz < 4 * sum(a.shape):
        _add_vectors(c, a, b)
        return
    for left in range(0, b.shape[1], _WIDEST // 2):
        strip = slice(left, left + _WIDEST // 2)
        part = c[:, strip].copy()
        _add_vectors(part, a, b[:, strip])
        c[:, strip] = part


def _add_dense_by_sparse(c: Dense, pairs: Sequence[tuple[Dense, Sparse]]) -> None:
    """``cᵀ += bᵀ aᵀ``, a strip of ``c`` at a time, with the inner dimension stacked."""
    if len(c) == 1:
        for a, b in pairs:
            _add_vectors(c.T, b.T, a.T)
        return
    turned = _stack([b for _, b in pairs], 0).T
    turned = turned.tocsr() if len(c) >= _STRIP else turned
    starts = list(accumulate((a.shape[1] for a, _ in pairs), initial=0))
    for top in range(0, len(c), _STRIP):
        rows = c[top : top + _STRIP]
        x = np.empty((starts[-1], len(rows)), c.dtype)
        for start, (a, _) in zip(starts, pairs, strict=False):
            x[start : start + a.shape[1]] = a[top : top + _STRIP].T
        y = np.zeros(rows.shape[::-1], c.dtype)
        _add_vectors(y, turned, x)
        rows += y.T


def _add_vectors(y: Dense, a: Sparse, x: Dense) -> None:
    """``y += a x``, for a CSR or CSC array."""
    if (len(y), len(x), y.shape[1]) != (*a.shape, x.shape[1]) or not y.flags.c_contiguous:
        raise ValueError(f"cannot add {a.shape} @ {x.shape} to {y.shape} in place")
    count = x.shape[1:] if x.shape[1] > 1 else ()
    if (wide := _summing_dtype(a)) != a.dtype:
        y += storage.cast(a, wide) @ x.astype(wide)
    else:
        add = loop(f"{a.format}_matvec{'s' * len(count)}")
        add(*a.shape, *count, a.indptr, a.indices, a.data, x.ravel(), y.reshape(-1))


def _summing_dtype(a: Sparse) -> np.dtype[Any]:
    """The dtype in which to add along the rows of a CSR or CSC array."""
    dtype: np.dtype[Any] = a.dtype
    if widened(dtype) == dtype or min(a.nnz, a.shape[1]) <= _LONGEST_NARROW:
        return dtype
    by_rows = a.format == "csr"
    lengths = np.diff(a.indptr) if by_rows else _SAMPLED * np.bincount(a.indices[::_SAMPLED])
    return widened(dtype) if lengths.max() > _LONGEST_NARROW else dtype


def _sparse_product(pairs: Sequence[Pair], in_order: bool) -> Block:
    lefts, rights = zip(*map(_narrowed, pairs), strict=True)
    a, b = _stack(lefts, 1).tocsr(), _stack(rights, 0).tocsr()
    if (wide := _summing_dtype(a)) != a.dtype:
        c = _sparse_product([(storage.cast(a, wide), storage.cast(b, wide))], in_order)
        return storage.cast(c, a.dtype) if blocks.is_sparse(c) else c.astype(a.dtype)
    work, size = int(np.diff(b.indptr)[a.indices].sum()), a.shape[0] * b.shape[1]
    if in_order and 2 * (a.nnz + b.nnz + b.shape[1]) < work < size:
        # Transposing sorts by counting, at half the cost of sorting each row.
        c = _multiplied(b.T.tocsr(), a.T.tocsr(), work).T.tocsr()
        c.has_canonical_format = True
        return c
    c = _multiplied(a, b, min(work, size))
    return c.toarray() if c.nnz >= storage.DENSE_FROM * size else c


def _narrowed(pair: Pair) -> tuple[Sparse, Sparse]:
    """Without the unused part of an inner dimension so long that its pointers would dominate."""
    a, b = (x if blocks.is_sparse(x) else storage.compressed(x) for x in pair)
    if a.shape[1] < max(1 << 16, 8 * (a.nnz + b.nnz)):
        return a, b
    x, y = a.tocoo(), b.tocoo()
    used, places = np.unique(np.concatenate([x.col, y.row]), return_inverse=True)
    return (
        blocks.csr((x.data, (x.row, places[: a.nnz])), shape=(a.shape[0], len(used) + 1)),
        blocks.csr((y.data, (places[a.nnz :], y.col)), shape=(len(used) + 1, b.shape[1])),
    )


def _stack(parts: Sequence[Sparse], axis: int) -> Sparse:
    from scipy.sparse import hstack, vstack

    if len(parts) == 1:
        return parts[0]
    # SciPy is quick only where all the parts are in one format.
    if len({part.format for part in parts}) > 1:
        parts = [part.tocsr() for part in parts]
    return (hstack if axis else vstack)(parts, format=parts[0].format)


def _multiplied(a: Sparse, b: Sparse, most: int) -> Sparse:
    """``a @ b`` for CSR arrays, given a bound on its entries. Pages beyond them are not touched."""
    if most > _MOST_UNCOUNTED or a.shape[1] != b.shape[0]:
        return a @ b
    shape = a.shape[0], b.shape[1]
    index = storage.index_type(a.nnz, b.nnz, a.shape[1], *shape)
    given = [
        part
        for x in (a, b)
        for part in (
            x.indptr.astype(index, copy=False),
            x.indices.astype(index, copy=False),
            x.data,
        )
    ]
    pointers, indices = np.empty(shape[0] + 1, index), np.empty(most, index)
    data = np.empty(most, a.dtype)
    loop("csr_matmat")(*shape, *given, pointers, indices, data)
    for array in (indices, data):
        array.resize(int(pointers[-1]), refcheck=False)
    return blocks.csr((data, indices, pointers), shape=shape)
