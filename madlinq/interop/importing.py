"""Matrices from the tables of pandas, Polars, Arrow and Dask, and from Dask's arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from madlinq.errors import InputError
from madlinq.extras import needed_by
from madlinq.interop import columns
from madlinq.interop.columns import Slab
from madlinq.io import entries, files, pieces
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.pieces import BadRow, Piece
from madlinq.io.triples import assemble
from madlinq.ops import generators
from madlinq.ops.blocks import Dense
from madlinq.ops.programs import retiling
from madlinq.ops.programs.sources import generate, upload
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.stage import Expr
from madlinq.plan.tiling import as_plane

if TYPE_CHECKING:
    from madlinq.interop.partitions import Partition

_FRAME, _ARRAY = "the frame", "the Dask array"


def read_frame(
    frame: Any,
    row: Hashable,
    col: Hashable,
    value: Hashable,
    labels: tuple[Any, Any] | None,
    dtype: np.dtype[Any] | None,
    tiling: Tiling,
) -> Labelled:
    table = _as_table(frame)
    if col is None and value is None:
        if labels is not None:
            raise ValueError(
                "a dense table has labels of its own; .loc[labels] puts its rows in another "
                "order, and .with_labels() renames them where they stand"
            )
        return _dense(table, row, tiling, dtype)
    if row is None or col is None:
        raise ValueError("a list of entries needs both row= and col=")
    wanted = [row, col] if value is None else [row, col, value]
    places = [_place(table, name) for name in wanted]
    if len(set(places)) < len(places):
        raise ValueError(f"{tuple(wanted)} are not {len(wanted)} different columns")
    sides = entries.sides(tiling.shape, labels, False)
    if _is_dask(table):
        from madlinq.interop.partitions import Surveyed

        # Dask then reads no other columns.
        chosen = table[[table.columns[k] for k in places]]
        convert = partial(columns.as_triples, range(len(places)), dtype)
        survey = Surveyed(_FRAME, chosen.to_delayed(), convert)
        return assemble(_FRAME, (), tiling, sides, survey=survey)
    height = pieces.piece_bytes(tiling.cluster) // (8 * len(places))
    slices = (
        Piece(partial(columns.rows_of, table, top, top + height), partial(_blame, top))
        for top in range(0, len(table) or 1, height)
    )
    found = (piece.then(partial(columns.as_triples, places, dtype)) for piece in slices)
    return assemble(_FRAME, found, tiling, sides)


def read_array(array: Any, tiling: Tiling) -> Labelled:
    with needed_by("from_dask"):
        import dask.array

        from madlinq.interop.partitions import computed
    if not isinstance(array, dask.array.Array):
        raise TypeError(f"from_dask takes a Dask array, not {type(array).__name__}; see from_frame")
    tiling.layout(_ARRAY, (1,) * array.ndim, array.dtype)  # To refuse it before it is computed.
    chunks = computed(_ARRAY, list(array.to_delayed().flat), _chunk, _outline)
    shapes = np.array([chunk.seen[0] for chunk in chunks]).reshape(*as_plane(array.numblocks), 2)
    heights, widths = shapes[:, 0, 0], shapes[0, :, 1]
    shape = (int(heights.sum()), int(widths.sum()))[: array.ndim]
    if (shapes[..., 0] != heights[:, None]).any() or (shapes[..., 1] != widths).any():
        raise files.unreadable(_ARRAY, "its chunks do not line up")
    if any(said != n and said == said for said, n in zip(array.shape, shape, strict=True)):
        raise files.unreadable(_ARRAY, f"its chunks make the shape {shape}, not {array.shape}")
    return _joined(_ARRAY, chunks, (heights.tolist(), widths.tolist()), shape, array.dtype, tiling)


def _is_dask(table: Any) -> bool:
    return hasattr(table, "to_delayed")


def _as_table(frame: Any) -> Any:
    """Of pandas, Dask or Arrow. No library is imported to tell which."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(frame).__mro__}
    if kinds & {("pandas", "DataFrame"), ("dask", "DataFrame"), ("pyarrow", "Table")}:
        return frame
    if kinds & {("pandas", "Series"), ("dask", "Series"), ("polars", "Series")}:
        return _as_table(frame.to_frame())
    if ("polars", "LazyFrame") in kinds:
        return frame.collect().to_arrow()
    if ("polars", "DataFrame") in kinds:
        return frame.to_arrow()
    if isinstance(frame, pa.RecordBatch):
        return pa.table(frame)
    name = type(frame).__name__
    raise TypeError(f"from_frame takes a table of pandas, Polars, Arrow or Dask, not {name}")


def _place(table: Any, column: Hashable) -> int:
    """By name or, failing that, by position."""
    names = columns.names_of(table)
    found = [k for k, name in enumerate(names) if name == column]
    if len(found) == 1:
        return found[0]
    if not found and isinstance(column, int) and -len(names) <= column < len(names):
        return column % len(names)
    many, among = "several columns" if found else "no column", ", ".join(map(repr, names[:20]))
    raise files.unreadable(_FRAME, f"it has {many} {column!r}, among {among}")


def _blame(top: int, row: int, cause: str) -> InputError:
    return files.unreadable(_FRAME, cause if row < 0 else f"row {top + row}: {cause}")


def _dense(table: Any, row: Hashable, tiling: Tiling, dtype: np.dtype[Any] | None) -> Labelled:
    names = columns.names_of(table)
    if row is None and isinstance(table, pa.Table):
        stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
        index = [name for name in stored if name in names]
        if len(index) > 1:
            raise files.unreadable(_FRAME, f"its index has several levels, {index}")
        row = index[0] if index else None
    naming = None if row is None else _place(table, row)
    places = [k for k in range(len(names)) if k != naming]
    every = np.array(names, object) if isinstance(table, pa.Table) else table.columns.to_numpy()
    convert = partial(columns.as_slab, naming, places, dtype)
    if not _is_dask(table):
        (slab,) = pieces.looked([Piece(lambda: table, partial(_blame, 0))], convert)
        layout = tiling.layout(_FRAME, slab.numbers.shape, slab.numbers.dtype)
        expr = upload(slab.numbers, layout.rows, layout.cols)
        return Labelled(expr, 2, slab.labels, every[places])
    from madlinq.interop.partitions import computed

    slabs = computed(_FRAME, table.to_delayed(), partial(_agreeing, names, convert), _outline)
    heights = [slab.seen[0][0] for slab in slabs]
    grid, shape = (heights, [len(places)]), (sum(heights), len(places))
    matrix = _joined(_FRAME, slabs, grid, shape, slabs[0].seen[1], tiling)
    filled = [slab for slab, height in zip(slabs, heights, strict=True) if height] or slabs[:1]
    rows = np.concatenate([slab.seen[2] for slab in filled])
    return replace(matrix, rows=rows, cols=every[places])


def _agreeing(names: list[Any], convert: Callable[[Any], Slab], part: Any) -> Slab:
    if (own := columns.names_of(part)) != names:
        raise BadRow(-1, f"it has the columns {own[:20]}, and the frame {names[:20]}")
    return convert(part)


def _chunk(chunk: Any) -> Slab:
    if isinstance(chunk, np.ma.MaskedArray) or not isinstance(
        chunk, np.ndarray | np.number | np.bool_
    ):
        raise BadRow(-1, f"it is a {type(chunk).__name__}; make it an ndarray with map_blocks")
    return Slab(np.asarray(chunk).reshape(as_plane(chunk.shape)))


def _outline(slab: Slab) -> tuple[tuple[int, ...], np.dtype[Any], Any]:
    return slab.numbers.shape, slab.numbers.dtype, slab.labels


def _joined(
    name: str, parts: list[Partition], grid: Any, shape: Any, declared: Any, tiling: Tiling
) -> Labelled:
    """The matrix of some parts, which come row by row. ``grid`` has their heights and widths."""
    parts = [part for part in parts if all(part.seen[0])]
    # The dtype that Dask has declared may be a guess, so it is the parts that count.
    dtype = np.result_type(*{part.seen[1] for part in parts} or [declared])
    rows, cols = (Axis.of((n,) for n in lengths if n) for lengths in grid)

    def planned(tiling: Tiling) -> Expr:
        layout = tiling.layout(name, shape, dtype)
        if not parts:
            return generate(generators.full, layout, value=0)
        loads = [partial(_copied, part.load, layout.dtype) for part in parts]
        own = Layout(rows, cols, layout.dtype)
        expr = pieces.joined(loads, own, tiling.cluster, parts[0].travels)
        return retiling.retile(expr, layout.rows, layout.cols)

    return Labelled(planned(tiling), len(shape), anew=planned)


def _copied(load: Callable[[], Slab], dtype: np.dtype[Any]) -> Dense:
    return np.array(load().numbers, dtype, order="C")
