"""Mapping a ``@tile_op`` over whole matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from madlinq.matrix import named
from madlinq.matrix.broadcasting import for_broadcasting, stretches
from madlinq.matrix.calls import calls
from madlinq.matrix.labels import Labels
from madlinq.matrix.matrix import Matrix, as_matrix, labelled
from madlinq.ops.arguments import Arguments, captured
from madlinq.ops.operation import TileOp, tile_op
from madlinq.ops.programs import mapping
from madlinq.ops.tile_kernels import KEPT_AXES, Seed
from madlinq.plan.cluster import Cluster
from madlinq.plan.planner import uncut
from madlinq.plan.stage import Expr
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import as_plane

__all__ = ["tile_op"]


def mapped(op: TileOp, args: Sequence[Any], kwargs: dict[str, Any], seed: Seed) -> Any:
    args, kwargs = tuple(map(_named, args)), {name: _named(x) for name, x in kwargs.items()}
    op, args, kwargs = captured(op, args, kwargs)
    arguments = Arguments(args, kwargs)
    exprs, ids = for_broadcasting(arguments.operands(args, kwargs))
    ndim = len(ids)
    # A block program passes on blocks of two dimensions, and the function cannot tell.
    flat = ndim == 1 and op.settings.get("blocks") is None
    params: dict[str, Any] = {"arguments": arguments, "seed": op.adapter.fixed(seed), "flat": flat}

    def build(cluster: Cluster, *operands: Expr) -> Sequence[Expr]:
        tiled = _tiled(op, operands, arguments, ndim, cluster)
        if "dtypes" not in params:
            forms = [
                TileType((x.rows.tile or 1,), (x.cols.tile or 1,), x.dtype, x.sparse)
                for x in (expr.layout for expr in tiled)
            ]
            params.update(op.dtypes(forms, arguments, flat))
        made = mapping.map_tiles(op.adapted, tiled, params)
        # Seeded numbers depend on the tiles, and a vector is one line.
        if op.blockwise in ("rows", "columns") and ndim == 2 and not op.adapter.takes_rng:
            thinner = mapping.in_strips_for(made, tiled, op.blockwise == "columns", cluster)
            return made if thinner == tiled else mapping.map_tiles(op.adapted, thinner, params)
        return made

    shows = op.adapter.takes_rng or op.settings.get("blockwise") == "tiles"
    made = calls(build, *exprs, sensitive=shows)
    results = (Matrix(x, max(ndim, _least_ndim(x.first.shape))) for x in made)
    each = tuple(_labelled(op, x, ids) for x in results)
    return each if isinstance(params["dtypes"], tuple) else each[0]


def _tiled(
    op: TileOp, exprs: Sequence[Expr], arguments: Arguments, ndim: int, cluster: Cluster
) -> list[Expr]:
    """The operands, tiled so that what the function makes of each part is what is meant."""
    blockwise = op.settings.get("blockwise")
    rows, cols = mapping.tiled_for(exprs, cluster, op.sparse)
    if blockwise and op.adapter.takes_rng and not op.sparse:
        rows, cols = mapping.portable(rows, cols)
    down = across = False
    if blockwise == "elements":
        # An array that could be broadcast may as well be a table to look up, so neither is cut.
        shape = (rows.length, cols.length)[:ndim]
        fits = [x for x in arguments.array_shapes() if stretches(x, shape)]
        spanned = np.broadcast_shapes((1,) * ndim, *fits)
        down, across = (length > 1 for length in as_plane(spanned))
    elif blockwise in ("rows", "columns"):
        down = ndim == 1 or (blockwise == "columns" and rows.count > 1)
        across = ndim == 1 or (blockwise == "rows" and cols.count > 1)
    elif not (blockwise or op.settings.get("blocks")):
        rows, cols = mapping.as_chosen(op.name, exprs, rows, cols)
    return mapping.retiled(exprs, *uncut(rows, cols, down, across))


def _labelled(op: TileOp, result: Matrix, ids: tuple[Labels, ...]) -> Matrix:
    """Labels stay on the axes that the declarations promise to keep."""
    kept = KEPT_AXES["elements" if op.settings.get("out") is None else op.blockwise]
    sides = enumerate(zip(ids, result.shape, strict=False))
    labels = [x if k in kept and x is not None and len(x) == n else None for k, (x, n) in sides]
    return labelled(result, *labels) if labels else result


def _named(value: Any) -> Any:
    """A Series or a frame is an operand, for as a plain value it would pair by position."""
    return as_matrix(value) if named.is_named(value) else value


def _least_ndim(shape: tuple[int, int]) -> int:
    return 2 if shape[1] > 1 else int(shape[0] != 1)
