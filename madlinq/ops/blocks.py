"""Blocks: the arrays that kernels work on, each a 2-D ndarray or a ``csr_array``.

A sparse matrix may have blocks of both kinds; see ``storage``.

Two blocks share all their memory or none. A kernel may change a block only if it is writeable,
which the engine allows when the kernel is the last reader of that memory.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

from madlinq.backend import allocator
from madlinq.ops.hashing import StepHashes
from madlinq.ops.hashing import raw as raw
from madlinq.ops.windows import WINDOW_ENTRIES, sweep

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array
    from typing_extensions import TypeIs

Dense = NDArray[Any]
"""A block as a NumPy array of two dimensions."""
Sparse: TypeAlias = Union["csr_array[Any, tuple[int, int]]", "csc_array[Any]"]
"""A block as a SciPy array. It is stored as CSR, and its transpose is CSC."""
Block: TypeAlias = Dense | Sparse
"""What a kernel takes and returns."""

_STRIP = 64  # The lines that a transposing copy can keep in cache.


def is_sparse(block: object) -> TypeIs[Sparse]:
    """Whether this is a SciPy sparse array or matrix; dense programs never import that module."""
    if isinstance(block, np.ndarray):
        return False
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(block))


def is_masked(x: object) -> bool:
    """Whether this is a masked array. Whoever has one has imported ``numpy.ma``, which is slow."""
    return isinstance(x, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def csr(*args: Any, **kwargs: Any) -> Sparse:
    from scipy.sparse import csr_array

    return csr_array(*args, **kwargs)


def dense(block: Block) -> Dense:
    array: Dense = block if isinstance(block, np.ndarray) else block.toarray()
    return array


def sample(matrix: Any, most: int = 1 << 16) -> tuple[Dense, Dense]:
    """The rows and the columns of some of a CSR or COO array's entries, the same each time."""
    picked = np.arange(min(matrix.nnz, most))
    if matrix.nnz > most:
        edges = np.arange(most + 1) * matrix.nnz // most
        picked = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    if matrix.format == "coo":
        return matrix.row[picked], matrix.col[picked]
    rows = np.searchsorted(matrix.indptr, picked.astype(matrix.indptr.dtype), "right") - 1
    return rows, matrix.indices[picked]


def added(a: Block, b: Block) -> Block:
    """``a + b``, which is sparse if both are."""
    return a + b if is_sparse(a) and is_sparse(b) else dense(a) + dense(b)


def scaled(factor: complex, x: Block) -> Block:
    """``factor * x``. Booleans stay so under 1, and unsigned integers are negated by -1."""
    return x if factor == 1 else -x if factor == -1 else factor * x


def is_zero(block: Block) -> bool:
    """Whether this stands for a zero tile: an empty sparse array, or one zero stretched."""
    if isinstance(block, np.ndarray):
        return block.strides == (0, 0) and not block[0, 0]
    return not block.nnz


def own(block: Block, dtype: DTypeLike | None = None) -> Dense:
    """The block as a dense C-ordered array that the caller may change: itself, if it may."""
    array = dense(block)
    if array.flags.writeable:
        return np.asarray(array, dtype, order="C")
    if array.size <= WINDOW_ENTRIES or array.ndim != 2 or not array.flags.c_contiguous:
        return allocator.copy(array, dtype)
    made = allocator.empty(array.shape, array.dtype if dtype is None else dtype)
    for at in sweep(array):
        np.copyto(made[at], array[at], "unsafe")
    return made


def room_for(x: Dense, dtype: DTypeLike | None = None) -> Dense:
    """Where to put a result of the shape of ``x``: ``x`` itself, if it may be overwritten."""
    dtype = x.dtype if dtype is None else dtype
    spent = x.flags.writeable and x.flags.c_contiguous and x.dtype == dtype
    return x if spent else allocator.empty(x.shape, dtype)


def copy_across(target: Dense, source: Dense) -> None:
    """Copy between row-major and column-major memory, a few lines of the source at a time."""
    if source.strides[0] < source.strides[1]:
        target, source = target.T, source.T
    for first in range(0, len(source), _STRIP):
        target[first : first + _STRIP] = source[first : first + _STRIP]


def clear_above(a: Dense) -> None:
    """Zero what lies above the diagonal. Strips are several times as fast as one large mask."""
    above = ~np.tri(_STRIP, dtype=bool)
    for first in range(0, min(a.shape), _STRIP):
        strip = a[first : first + _STRIP, first:]
        strip[:, _STRIP:] = 0
        corner = strip[:, :_STRIP]
        corner[above[: len(corner), : corner.shape[1]]] = 0


def equal(a: Block, b: Block) -> bool:
    """Whether two blocks have the same entries, taking all NaNs to be the same."""
    if is_sparse(a) and is_sparse(b):
        a, b = (csr(x, copy=True) for x in (a, b))
        for x in (a, b):
            x.sum_duplicates()
            x.eliminate_zeros()
        return a.shape == b.shape and all(map(equal, buffers(a), buffers(b)))
    a, b = dense(a), dense(b)
    return np.array_equal(a, b) or np.array_equal(a, b, equal_nan=a.dtype.kind in "fc")


def buffers(block: Block) -> tuple[Dense, ...]:
    if isinstance(block, np.ndarray):
        return (block,)
    return block.data, block.indices, block.indptr


def nbytes(block: Block) -> int:
    if isinstance(block, np.ndarray):
        return block.nbytes
    return sum(buffer.nbytes for buffer in buffers(block))


def expected_bytes(dense_bytes: int, sparse: bool, guess_bytes: int = 1 << 20) -> int:
    """What to reserve for a block that is yet to come. A sparse one's size can only be guessed."""
    return min(dense_bytes, guess_bytes) if sparse else dense_bytes


def digest(block: Block) -> int:
    return digest_buffers(buffers(block))


def digest_after(hashes: StepHashes, block: Block) -> int:
    """That of a result, of which ``hashes`` may have followed all or a part."""
    running = hashes.of_result(block) if isinstance(block, np.ndarray) else None
    return running.digest() if running else digest(block)


def digest_buffers(arrays: Iterable[Dense]) -> int:
    hasher = xxhash.xxh3_64()
    for array in arrays:
        hasher.update(raw(array))
    return hasher.intdigest()


def pack(block: Block) -> tuple[Any, ...]:
    """A block as its shape and plain arrays, for the wire and the disk."""
    return (block.shape, *buffers(block))


def unpack(packed: tuple[Any, ...]) -> Block:
    shape, *arrays = packed
    return arrays[0] if len(arrays) == 1 else csr(tuple(arrays), shape=tuple(shape))
