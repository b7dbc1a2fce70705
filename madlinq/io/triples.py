"""A sparse matrix from pieces of (row id, column id, value), whatever they were read from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from madlinq.io import files, ids, shuffle
from madlinq.io.ids import Ids
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.pieces import BadRow, Piece, Survey, in_parallel
from madlinq.ops import blocks, generators
from madlinq.ops.blocks import Dense, Sparse
from madlinq.ops.dtypes import widened
from madlinq.ops.programs.sources import generate, upload
from madlinq.ops.sparse.storage import index_type
from madlinq.plan.layout import Layout
from madlinq.plan.stage import Expr

_SAMPLED = 127  # One entry in so many guides the tiling. A prime, lest it follow a pattern.
_JOINED = 1 << 20  # So many ids, or four pieces, share a table of labels. More would take memory.
_TALLEST = 1 << 24  # The client would need a pointer for each row, however few the entries.

Side = Ids | int | None
"""An axis: its labels, or its length if ids are indices, or ``None`` to learn its labels."""


@dataclass(frozen=True)
class Triples:
    rows: Ids
    cols: Ids
    values: Dense | None = None
    """``None`` for a pattern: each entry is 1, however often it is listed."""
    lone: Ids | None = None
    """Row ids that need have no entry."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def nbytes(self) -> int:
        parts = (self.rows, self.cols, self.values)
        return sum(part.nbytes for part in parts if part is not None)


def both_ways(arcs: Triples) -> Triples:
    """Each arc, and after them the reverse of each that is no loop."""
    ends = ids.joined([arcs.rows, arcs.cols])
    rows, cols = ends[: len(arcs)], ends[len(arcs) :]
    if arcs.rows.type != arcs.cols.type and ends.type == ids.TEXT:
        ends = ids.whole(ends) or ends  # pandas may have saved one end as 7, and the other as 7.0.
    back = np.asarray(pc.not_equal(ends[: len(arcs)], ends[len(arcs) :]))
    values = None if arcs.values is None else np.append(arcs.values, arcs.values[back])
    forth = pa.concat_arrays([rows, cols.filter(back)]), pa.concat_arrays([cols, rows.filter(back)])
    return Triples(*forth, values, arcs.lone)


class _Seen(NamedTuple):
    """Of one axis of one piece."""

    distinct: Ids | None
    sample: Ids
    bounds: tuple[int, int] | None


def _look_along(found: Ids, side: Side) -> _Seen:
    sample = found.take(np.arange(0, len(found), _SAMPLED))
    if side is None:
        return _Seen(ids.distinct(found), sample, None)
    places = ids.positions(found, side)
    return _Seen(None, sample, (int(places.min()), int(places.max())) if len(found) else None)


def _look(sides: tuple[Side, Side], piece: Triples) -> tuple[_Seen, _Seen, Any, Ids | None]:
    if piece.lone is not None and sides[0] is not None:
        try:
            ids.positions(piece.lone, sides[0])
        except BadRow as bad:
            raise BadRow(-1, bad.cause) from None
    dtype = None if piece.values is None else piece.values.dtype
    seen, faults = [], []
    for found, side in zip((piece.rows, piece.cols), sides, strict=True):
        try:
            seen.append(_look_along(found, side))
        except BadRow as bad:
            faults.append(bad)
    if faults:
        raise min(faults, key=lambda bad: bad.row)
    return seen[0], seen[1], dtype, piece.lone


def assemble(
    name: str,
    pieces: Iterable[Piece[Triples]],
    tiling: Tiling,
    sides: tuple[Side, Side] = (None, None),
    *,
    square: bool = False,
    spelled: bool = False,
    base: int = 0,
    survey: Survey[Triples] | None = None,
) -> Labelled:
    """The matrix and its labels, from one pass over the pieces. Repeated entries are summed.

    If ``square``, rows and columns share their labels. ``spelled`` says that the ids come from
    text. ``name`` stands for the input in errors, which count indices from ``base``.
    """
    survey = survey or Survey(tiling.cluster)
    tallies = [ids.IdSet()] * 2 if square else [ids.IdSet(), ids.IdSet()]
    seen: list[list[_Seen]] = []
    dtypes = set()
    for down, across, dtype, lone in survey.run(pieces, partial(_look, sides)):
        for tally, found in zip((*tallies, tallies[0]), (down[0], across[0], lone), strict=True):
            if found is not None:
                tally.add(found)
        if len(down.sample):
            seen.append([each._replace(distinct=None) for each in (down, across)])
        if dtype is not None:
            dtypes.add(dtype)
    rows = tallies[0].labels(spelled) if sides[0] is None else sides[0]
    cols = rows if square else tallies[1].labels(spelled) if sides[1] is None else sides[1]
    axes = rows, cols
    height, width = (side if isinstance(side, int) else len(side) for side in axes)
    samples = [ids.positions(ids.joined([s[k].sample for s in seen]), axes[k]) for k in (0, 1)]
    dtype = np.result_type(*dtypes or [float])
    nnz = sum(survey.heights)
    sample, stored = (samples[0], samples[1]), dtype if dtypes else None
    layout = tiling.sparse_layout(name, (height, width), dtype, nnz, sample)
    small = nnz and survey.kept and height <= _TALLEST
    whole = _gathered(name, survey.kept or [], axes, layout, base) if small else None

    def anew(tiling: Tiling) -> Expr:
        return planned(tiling, tiling.sparse_layout(name, (height, width), dtype, nnz, sample))

    def planned(tiling: Tiling, layout: Layout) -> Expr:
        if not nnz:
            return generate(generators.full, replace(layout, empty="all"), value=0)
        if whole is not None:
            return upload(whole, layout.rows, layout.cols)
        aids = map(ids.packed, axes[: 2 - square])
        make = partial(_listed, stored)
        entries = survey.stacked(shuffle.width(stored), np.dtype(int), make, tiling.cluster, *aids)
        within = np.searchsorted(np.cumsum(survey.heights), entries.layout.rows.starts[1:])
        boxes = [_box(layout, *seen[k]) for k in within]
        return shuffle.shuffled(entries, layout, boxes, not dtypes, name)

    labels = [None if isinstance(x, int) else ids.as_labels(x) for x in axes[: 2 - square]]
    return Labelled(planned(tiling, layout), 2, labels[0], labels[-1], anew=anew)


def _box(layout: Layout, down: _Seen, across: _Seen) -> shuffle.Box:
    spans = (
        shuffle.covering(axis, *seen.bounds) if seen.bounds else range(axis.count)
        for axis, seen in ((layout.rows, down), (layout.cols, across))
    )
    return shuffle.Box(*spans)


def _listed(dtype: np.dtype[Any] | None, piece: Triples, *sides: Dense) -> Dense:
    i = ids.positions(piece.rows, ids.unpacked(sides[0]))
    j = ids.positions(piece.cols, ids.unpacked(sides[-1]))
    return shuffle.listed(i, j, None if piece.values is None else piece.values.astype(dtype))


def _gathered(
    name: str, kept: list[Triples], axes: tuple[Any, Any], layout: Layout, base: int
) -> Sparse:
    index = index_type(*layout.shape)
    count = max(4, _JOINED * len(kept) // sum(map(len, kept)))

    def places(axis: int) -> Dense:
        parts = [(piece.rows, piece.cols)[axis] for piece in kept]
        runs = (ids.joined(parts[k : k + count]) for k in range(0, len(parts), count))
        return np.concatenate([ids.positions(run, axes[axis]) for run in runs], dtype=index)

    i, j = in_parallel(places, (0, 1))
    parts = [piece.values for piece in kept if piece.values is not None]
    values = np.concatenate(parts, dtype=layout.dtype) if parts else np.ones(len(i), bool)
    del parts
    kept.clear()
    matrix = blocks.csr((values, (i, j)), shape=layout.shape)
    if values.dtype.kind in "iu" and matrix.nnz < len(values):
        rough = blocks.csr((values.astype(float), (i, j)), shape=layout.shape)
        if (at := shuffle.check_sums(matrix.data, rough.data)) is not None:
            place = np.searchsorted(matrix.indptr, at, "right") - 1, matrix.indices[at]
            row, col = (
                k + base if isinstance(side, int) else repr(side[k].as_py())
                for k, side in zip(place, axes, strict=True)
            )
            cause = f"its repeated entries at ({row}, {col}) overflow {values.dtype}"
            raise files.unreadable(name, cause)
    elif matrix.nnz < len(values) and (wide := widened(values.dtype)) != values.dtype:
        matrix = blocks.csr((values.astype(wide), (i, j)), shape=layout.shape)
    matrix.eliminate_zeros()
    gathered: Sparse = matrix.astype(layout.dtype, copy=False)
    return gathered
