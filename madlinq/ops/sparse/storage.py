"""How a sparse matrix's block is stored: as CSR while it is sparse, and as an ndarray once full.

A CSR block repeats no place and stores no zero. Its rows may be unsorted, as a product leaves them:
sorting them would take as long as the product did, and most readers have no need of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, overload

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense, Sparse

DENSE_FROM = 0.2
"""The density at which storage switches. Dense is the faster from about 0.1 in products, 0.15 in
sums and 0.3 in matrix-vector products; here it takes at most 3.3 times the memory."""

_CHUNK = 1 << 18


def settled(block: Block) -> Block:
    """The block in the storage that suits it. A sparse one must be the caller's to change."""
    least = DENSE_FROM * block.shape[0] * block.shape[1]
    if isinstance(block, np.ndarray):
        return block if _has_entries(block, least) else compressed(block)
    block = tidied(block)
    return block.toarray() if block.nnz >= least else block


def tidied(block: Sparse) -> Sparse:
    """A CSR array, rid in place of stored zeros and of needless index bits."""
    if not block.data.all():
        block.eliminate_zeros()
    index = index_type(block.nnz, *block.shape)
    block.indices = block.indices.astype(index, copy=False)
    block.indptr = block.indptr.astype(index, copy=False)
    return block


def compressed(block: Block) -> Sparse:
    """The block as a CSR array: itself, if it is one."""
    if not isinstance(block, np.ndarray):
        return block.tocsr()
    present = block != 0
    counts = np.count_nonzero(present, axis=1)
    index = index_type(int(counts.sum()), *block.shape)
    pointers = np.zeros(len(block) + 1, index)
    np.cumsum(counts, out=pointers[1:])
    columns = np.broadcast_to(np.arange(block.shape[1], dtype=index), block.shape)[present]
    return blocks.csr((block[present], columns, pointers), shape=block.shape)


def rows_of(block: Sparse) -> Dense:
    """The row of each entry that a CSR array stores."""
    return np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))


def cast(block: Sparse, dtype: np.dtype[Any]) -> Sparse:
    """A CSR or CSC array in another dtype, to read. SciPy's ``astype`` would copy and sort it."""
    if block.dtype == dtype:
        return block
    return type(block)((block.data.astype(dtype), block.indices, block.indptr), shape=block.shape)


@overload
def only(block: Sparse, kept: Dense) -> Sparse: ...
@overload
def only(block: Block, kept: Dense) -> Block: ...
def only(block: Block, kept: Dense) -> Block:
    """A new block of those stored entries that are ``kept``."""
    if isinstance(block, np.ndarray):
        return np.where(kept, block, block.dtype.type(0))
    at = np.flatnonzero(kept)
    pointers = np.searchsorted(at, block.indptr).astype(block.indptr.dtype)
    return blocks.csr((block.data.take(at), block.indices.take(at), pointers), block.shape)


def joined(
    pieces: Sequence[tuple[slice, slice, Sparse]], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Sparse:
    """One CSR array of others, each given with the rows and columns that it covers."""
    nnz = sum(piece.nnz for _, _, piece in pieces)
    index = index_type(nnz, *shape)
    pointers, indices, data = (
        np.zeros(shape[0] + 1, index),
        np.empty(nnz, index),
        np.empty(nnz, dtype),
    )
    for rows, _, piece in pieces:
        pointers[1:][rows] += np.diff(piece.indptr)
    np.cumsum(pointers, out=pointers)
    in_order = sorted(pieces, key=lambda each: (each[0].start, each[1].start))
    for rows, group in groupby(in_order, itemgetter(0)):
        strip = list(group)
        span = slice(pointers[rows.start], pointers[rows.stop])
        # Which piece each entry of the strip comes from. Masks copy whole runs at a time.
        counts = np.stack([np.diff(piece.indptr) for _, _, piece in strip], axis=1)
        numbers = np.arange(len(strip), dtype=np.min_scalar_type(len(strip)))
        source = np.repeat(np.broadcast_to(numbers, counts.shape), counts.reshape(-1))
        for number, (_, cols, piece) in enumerate(strip):
            mask = source == number
            indices[span][mask] = np.add(piece.indices, cols.start, dtype=index)
            data[span][mask] = piece.data
    return blocks.csr((data, indices, pointers), shape=shape)


def index_type(*extents: int) -> type[np.int32 | np.int64]:
    return np.int32 if max(extents) < 2**31 else np.int64


def _has_entries(array: Dense, least: float) -> bool:
    rows, found = max(1, _CHUNK // array.shape[1]), 0
    for top in range(0, len(array), rows):
        found += int(np.count_nonzero(array[top : top + rows] != 0))
        if found >= least:
            return True
    return False
