"""A user's array as it was at the call: any part of it is read with those values, or not at all.

A large array is not copied. It is hashed in cells, which have nothing to do with any tiling.
"""

from __future__ import annotations

from collections import deque
from itertools import product
from typing import Any

import numpy as np

from madlinq.backend import allocator
from madlinq.errors import InputError
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.dtypes import numeric
from madlinq.ops.sparse import storage
from madlinq.ops.windows import strips
from madlinq.plan.tiling import UNDIVIDED_EDGE

_CELL_BYTES = 256 << 10  # A cell stays in the cache while it is copied and hashed.
_CELL_LINE = 256
_THIN_CELLS = 4
"""Those of a thin matrix are larger, since its blocks are long and never cut across."""


class _Changed(Exception):
    """Its arguments are the rows at which the changed cell starts and stops."""


class _Cells:
    """A 2-D ndarray with a hash of each of its cells."""

    def __init__(self, array: Dense) -> None:
        self._array = array
        self._height, self._width = _cell_shape(array)
        height, width = array.shape
        corners = product(range(0, height, self._height), range(0, width, self._width))
        self._digests = {corner: _digest(self._cell(*corner)) for corner in corners}

    def _cell(self, top: int, left: int) -> Dense:
        return self._array[top : top + self._height, left : left + self._width]

    def read(self, rows: slice, cols: slice, dtype: np.dtype[Any]) -> Dense:
        out = allocator.empty(self._array[rows, cols].shape, dtype)
        bands = deque(_overlaps(rows, self._height))
        for strip in strips(into=out):
            while bands and bands[0][2].start < strip.stop:
                self._read_band(*bands.popleft(), cols, out)
        return out

    def _read_band(self, top: int, down: slice, to_rows: slice, cols: slice, out: Dense) -> None:
        for left, across, to_cols in _overlaps(cols, self._width):
            # What is hashed is a copy, so what is sent is right even if the array changes now.
            cell, target = self._cell(top, left), out[to_rows, to_cols]
            in_order = cell.flags.c_contiguous and target.flags.c_contiguous
            if in_order and (cell.shape, cell.dtype) == (target.shape, target.dtype):
                target[:], cell = cell, target
            else:
                cell = cell.copy("K")
                target[:] = cell[down, across]
            if _digest(cell) != self._digests[top, left]:
                raise _Changed(top, top + len(cell))

    def unchanged(self, rows: slice) -> bool:
        """Whether these rows of a single column are as they were."""
        tops = (top for top, _, _ in _overlaps(rows, self._height))
        return all(_digest(self._cell(top, 0)) == self._digests[top, 0] for top in tops)


def _cell_shape(array: Dense) -> tuple[int, int]:
    """About ``_CELL_BYTES``, and long in the direction in which the entries are adjacent."""
    turn = -1 if abs(array.strides[0]) < abs(array.strides[1]) else 1
    (lines, length), area = array.shape[::turn], max(1, _CELL_BYTES // array.itemsize)
    area *= _THIN_CELLS if 1 < length <= _CELL_LINE else 1
    # Whole lines are read fastest, and blocks seldom divide short ones.
    width = (length or 1) if length <= UNDIVIDED_EDGE else max(_CELL_LINE, area // (lines or 1))
    height, width = (max(1, area // width), width)[::turn]
    return height, width


def _digest(cell: Dense) -> int:
    return blocks.digest((cell if cell.flags.forc else cell.copy("K")).ravel("K"))


def _overlaps(span: slice, size: int) -> list[tuple[int, slice, slice]]:
    """Where each cell that a span meets starts, and their common part as each of them counts it."""
    return [
        (
            start,
            slice(max(span.start - start, 0), span.stop - start),
            slice(max(start - span.start, 0), start + size - span.start),
        )
        for start in range(span.start - span.start % size, span.stop, size)
    ]


class Snapshot:
    """A 2-D ndarray or sparse array, from which blocks of any tiling can be cut.

    If it is ``shared`` with a user who then changes it, reading that part raises ``InputError``.
    """

    def __init__(self, array: Any, shared: bool, shape: tuple[int, ...] | None = None) -> None:
        """``shape`` is the one that the user knows it by."""
        self.dtype, self.sparse = numeric(array.dtype), blocks.is_sparse(array)
        self.shape: tuple[int, int] = array.shape
        self._known_as = array.dtype, array.shape if shape is None else shape
        self._cells: list[_Cells] = []
        if self.sparse:
            self._keep_sparse(_by_rows(array), shared and array.format == "csr")
        else:
            self._keep_dense(array.view(), shared)  # Its owner may assign to its shape.

    def _keep_dense(self, array: Dense, shared: bool) -> None:
        if shared and array.size:
            stored = array[tuple(slice(None if stride else 1) for stride in array.strides)]
            if stored.size < array.size:  # It may stand for more than could be hashed.
                array = np.broadcast_to(stored.copy(), array.shape)
            else:
                self._cells = [_Cells(array)]
        self.array: Any = array
        """To estimate from. Only ``cut`` and ``columns`` see that it has not changed."""

    def _keep_sparse(self, array: Any, shared: bool) -> None:
        if shared and not array.has_canonical_format:
            # SciPy sorts and merges in place when it is only asked to read, and that is no change.
            array = array.copy()
        elif shared:
            array.indptr = array.indptr.copy()
            self._cells = [_Cells(x[:, None]) for x in (array.indices, array.data)]
        self.array = array

    def cut(self, rows: slice, cols: slice) -> Block:
        """A new block of these rows and columns."""
        if self.sparse:
            block = _cut_sparse(self.array, self.dtype, rows, cols)
            self._verify_strip(rows, self._cells)
            return block
        if not self._cells:
            return allocator.copy(self.array[rows, cols], self.dtype)
        try:
            return self._cells[0].read(rows, cols, self.dtype)
        except _Changed as changed:
            raise self._error("within rows {}:{}".format(*changed.args)) from None

    def columns(self, rows: slice) -> Dense:
        """The column of each entry that a sparse array stores in these rows."""
        self._verify_strip(rows, self._cells[:1])
        array = self.array
        places: Dense = array.col if array.format == "coo" else array.indices
        return places[_strip(array, rows)]

    def _verify_strip(self, rows: slice, parts: list[_Cells]) -> None:
        if not all(cells.unchanged(_strip(self.array, rows)) for cells in parts):
            raise self._error(f"in or near rows {rows.start}:{rows.stop}")

    def _error(self, where: str) -> InputError:
        name = "{} array of shape {}".format(*self._known_as)
        return InputError(
            f"the {'sparse ' * self.sparse}{name} has changed {where} since it was given to "
            "madlinq; give it a copy to keep the old values, or give it again to use the new ones"
        )


def _by_rows(array: Any) -> Any:
    """A sparse array as CSR, or as COO in the order of its rows if nearly all of them are empty."""
    if array.format == "csr" or array.shape[0] < max(1 << 20, 8 * array.nnz):
        return blocks.csr(array)
    from scipy.sparse import coo_array

    listed = array.tocoo()
    order = np.argsort(listed.row, kind="stable")
    return coo_array((listed.data[order], (listed.row[order], listed.col[order])), array.shape)


def _strip(array: Any, rows: slice) -> slice:
    """Where the entries of these rows are stored."""
    edges = [rows.start, rows.stop]
    found = np.searchsorted(array.row, edges) if array.format == "coo" else array.indptr[edges]
    return slice(*found.tolist())


def _cut_sparse(array: Any, dtype: np.dtype[Any], rows: slice, cols: slice) -> Block:
    if array.format == "csr":
        block = blocks.csr(array[rows, cols], dtype=dtype, copy=True)
        block.sum_duplicates()
        return storage.tidied(block)
    strip = _strip(array, rows)
    row, col = (x[strip].astype(np.int64) for x in array.coords)
    inside = (cols.start <= col) & (col < cols.stop)
    places = row[inside] - rows.start, col[inside] - cols.start
    shape = rows.stop - rows.start, cols.stop - cols.start
    return storage.tidied(blocks.csr((array.data[strip][inside], places), shape, dtype))
