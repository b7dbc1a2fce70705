"""Cutting, joining and scaling panels."""

from __future__ import annotations

import math
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from madlinq.ops import Dense, Tile, TileType, blocks, copying, tile_op
from madlinq.ops.checking.probes import frobenius

Edges = tuple[int, ...]


def split(x: Tile, rows: Edges, cols: Edges = ()) -> Any:
    """The rectangles between these edges, row by row."""
    down, across = (tuple(starmap(range, pairwise(at))) for at in (rows, cols or (0, x.shape[1])))
    return copying.split(x, rows=down, cols=across)


def part(x: Tile, start: int, stop: int, cols: Edges = ()) -> Any:
    return split(x, rows=(start, stop), cols=cols)[0]


@tile_op(pure=True, out=lambda *parts: parts[0].fresh(rows=(sum(x.shape[0] for x in parts),)))
def stack(*parts: Dense) -> Dense:
    return np.concatenate(parts)


@tile_op(pure=True, out=lambda *_: TileType((1,), (1,), float))
def peak(*tiles: Dense) -> float:
    """The largest real or imaginary part, by size."""
    parts = [y for x in tiles for y in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]
    return float(max(max(y.max(), -y.min()) for y in parts))


@tile_op(pure=True, out=lambda x, at: TileType((1 if at is None else 2,), (1,), float))
def invariants(x: Dense, at: int | None) -> Dense:
    """The sum of a panel's squares, and that of its diagonal if this starts in row ``at``."""
    x = x.astype(np.promote_types(x.dtype, float), copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array([np.square(frobenius(x)), *([] if at is None else [x[at:].trace().real])])


@tile_op(pure=True, out=lambda values, count: values.fresh(cols=(count,)))
def weights(values: Dense, count: int) -> Dense:
    """Columns whose products with the values are the first ``count`` invariants."""
    return np.hstack([values, np.ones_like(values)][:count])


@tile_op(pure=True, overwrites=(0,))
def rescale(x: Dense, largest: Dense, back: bool = False) -> Dense:
    """Divide by the power of two that brings ``largest`` between 1 and 2, or multiply by it."""
    x, power = blocks.own(x), math.frexp(largest[0, 0])[1] - 1
    parts = x.view(np.finfo(x.dtype).dtype)
    np.ldexp(parts, power if back else -power, out=parts)
    return x
