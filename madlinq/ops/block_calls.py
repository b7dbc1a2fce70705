"""Calling an operation on single blocks of tiles. Cutting the tiles apart first would copy them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from madlinq.ops.operation import TileOp, stored_op
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.block_graph import block_layout
from madlinq.plan.tile_type import TileType

At = tuple[int, int]


class BlockOf(NamedTuple):
    tile: Tile
    at: At


def blocks_of(A: Tiles) -> list[list[BlockOf]]:
    down, across = (
        [(tile, block) for tile, cut in enumerate(axis.cuts) for block in range(len(cut))]
        for axis in (A.rows, A.cols)
    )
    return [[BlockOf(A[i, j], (m, n)) for j, n in across] for i, m in down]


def on_blocks(op: TileOp, *operands: Tile | BlockOf, **params: Any) -> Any:
    """``op(*operands, **params)``. An operand that is a tile must be one block."""
    given = [x if isinstance(x, BlockOf) else BlockOf(x, (0, 0)) for x in operands]
    tiles, places = zip(*given, strict=True)
    if all(tile.form.whole for tile in tiles):
        return op(*tiles, **params)
    return _inside(*tiles, op=op, places=places, params=params)


def _forms(*forms: TileType, op: TileOp, places: Sequence[At], params: dict[str, Any]) -> Any:
    pairs = zip(forms, places, strict=True)
    return op.infer([x.fresh(rows=(x.rows[m],), cols=(x.cols[n],)) for x, (m, n) in pairs], params)


def _steps(*grids: Tiles, op: TileOp, places: Sequence[At], params: dict[str, Any]) -> list[Tiles]:
    made = op(*(grid[at] for grid, at in zip(grids, places, strict=True)), **params)
    outs = []
    for tile in made if isinstance(made, tuple) else (made,):
        outs.append(grids[0].blank(block_layout(tile.form)))
        outs[-1][0, 0] = tile
    return outs


@stored_op(name="take", out=_forms, blocks=_steps)
def _inside(*blocks: Any, op: TileOp, places: Sequence[At], params: dict[str, Any]) -> Any:
    return op.kernel(*blocks, **params)
