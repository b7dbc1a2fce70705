"""Sparse matrices that are stored as the three arrays of CSR or CSC."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from madlinq.io import files, urls
from madlinq.io.arrays import Stored
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.pieces import Piece, piece_bytes
from madlinq.io.triples import Triples, assemble
from madlinq.ops.blocks import Dense


def check_starts(starts: Dense, length: int, count: int) -> None:
    fits = starts.dtype.kind in "iu" and len(starts) == length + 1
    if not fits or (starts[0], starts[-1]) != (0, count) or (starts[1:] < starts[:-1]).any():
        raise ValueError("its array 'indptr' does not fit its shape and its entries")


def triples(shape: tuple[int, ...], i: Dense, j: Dense, values: Dense) -> Triples:
    if not len(i) == len(j) == len(values):
        raise ValueError("its indices and its values differ in number")
    if len(i) and (min(i.min(), j.min()) < 0 or i.max() >= shape[0] or j.max() >= shape[1]):
        raise ValueError(f"it has an entry outside its shape {shape}")
    rows, cols = (pa.array(each.astype(np.int64, casting="same_kind")) for each in (i, j))
    return Triples(rows, cols, values)


def read(
    own: tuple[int, ...],
    by_rows: bool,
    starts: Dense,
    indices: Stored,
    data: Stored,
    tiling: Tiling,
) -> Labelled:
    """The call goes through the entries once. If they are many, the nodes read them again."""
    path, shape = data.path, tiling.padded(data.path, own, data.dtype)
    if len(data.shape) != 1 or indices.shape != data.shape or indices.dtype.kind not in "iu":
        raise ValueError("its indices do not fit its values")
    (total,) = data.shape
    check_starts(starts, own[not by_rows], total)
    starts = starts.astype(np.int64)
    count = piece_bytes(tiling.cluster) // 16
    if (chunk := data.reader.grain[0]) < count:
        count -= count % chunk

    def pieces() -> Iterator[Piece[Triples]]:
        for start in range(0, total or 1, count):
            span = range(start, min(start + count, total))
            first = int(np.searchsorted(starts, span.start, "right")) - 1
            ends = starts[first : np.searchsorted(starts, span.stop) + 1]
            lengths = np.diff(ends.clip(span.start, span.stop)).astype(np.min_scalar_type(count))
            arrays = indices.within(span), data.within(span)
            load = partial(_piece, own, by_rows, first, lengths, span, *arrays)
            again = None if urls.is_private(path) else load
            yield Piece(load, lambda _, why: files.unreadable(path, why), again)

    return assemble(path, pieces(), tiling, shape)


def _piece(
    shape: Any, by_rows: bool, first: int, lengths: Dense, span: range, *arrays: Stored
) -> Triples:
    outer = np.repeat(np.arange(first, first + len(lengths)), lengths)
    inner, values = (array.read(span)[:, 0] for array in arrays)
    i, j = (outer, inner) if by_rows else (inner, outer)
    return triples(shape, i, j, values)
