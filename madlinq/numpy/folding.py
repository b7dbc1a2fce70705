"""The reduction with a state: each block gives one, and they are merged in a fixed tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from madlinq.matrix import program, tile_op
from madlinq.ops import Axis, Block, Dense, Layout, Tile, Tiles, TileType
from madlinq.plan.tokenize import Tokenized, token

_FAN_IN = 4


@dataclass(frozen=True)
class Fold(Tokenized):
    """How to reduce the rows of blocks. A state is a dense array of a known shape."""

    dtype: np.dtype[Any]
    """Of the result."""
    working: np.dtype[Any]
    """Of a state."""
    width: int | None
    """Of a state that sums up whole blocks. With ``None``, each column has a state of its own."""

    @cached_property
    def token(self) -> str:  # type: ignore[override]
        return type(self).__name__ + token(astuple(self))

    def state_height(self, rows: range) -> int:
        return len(rows)

    def start(self, parts: Sequence[Block], rows: range) -> Dense:
        """The state of one block of each operand, for these rows of the result."""
        raise NotImplementedError

    def merge(self, states: Sequence[Dense]) -> Dense:
        return np.asarray(sum(states[1:], states[0]))

    def finish(self, state: Dense) -> Dense:
        return state


def _layout(A: Tiles | Layout, *_: Any, how: Fold, rows: Axis, last: bool = True) -> Layout:
    cols = A.cols if how.width is None else Axis.whole(how.width)
    return Layout(rows, cols, how.dtype if last else how.working)


def _trees(operands: Sequence[Tiles], how: Fold, rows: range, last: bool) -> list[Tile]:
    """A tile for each column of tiles, or one for them all. If ``last``, it is finished."""
    down, across = operands[0].grid
    groups = [[(i, j) for i in range(down)] for j in range(across)]
    roots = []
    for places in groups if how.width is None else [list(operands[0].indices())]:
        given: dict[str, Any] = {"how": how, "rows": rows, "last": last and len(places) == 1}
        level = [_start(*(A[at] for A in operands), **given) for at in places]
        while len(level) > 1:
            given["last"] = last and len(level) <= _FAN_IN
            parts = [level[k : k + _FAN_IN] for k in range(0, len(level), _FAN_IN)]
            level = [_merge(*part, **given) if len(part) > 1 else part[0] for part in parts]
        roots += level
    return roots


def _fold(*operands: Tiles, how: Fold, rows: Axis) -> Tiles:
    out = Tiles.of(_layout(*operands, how=how, rows=rows))
    for i in range(rows.count):
        for j, tile in enumerate(_trees(operands, how, range(*rows.starts[i : i + 2]), True)):
            out[i, j] = tile
    return out


_DECLARED: Any = {"pure": True, "axes": "ij", "weight": "light", "reads_all": True, "out": _layout}

fold = program(_fold, fills=False, **_DECLARED)
"""``fold(*matrices, how=, rows=)``, of matrices of one shape that are not empty."""
fold_dense = program(_fold, name="fold_dense", fills=True, **_DECLARED)
"""The same in blocks that may be made dense."""
fold_rows = program(_fold, name="fold_rows", fills=True, whole="j", **_DECLARED)
"""The same in such blocks of whole rows."""


def _form(x: TileType, *_: TileType, how: Fold, rows: range, last: bool) -> TileType:
    height, dtype = (len(rows), how.dtype) if last else (how.state_height(rows), how.working)
    return TileType((height,), x.cols if how.width is None else (how.width,), dtype)


def _over_blocks(*operands: Tiles, how: Fold, rows: range, last: bool) -> Tiles:
    height = Axis.whole(len(rows) if last else how.state_height(rows))
    out = operands[0].blank(_layout(*operands, how=how, rows=height, last=last))
    for j, tile in enumerate(_trees(operands, how, rows, last)):
        out[0, j] = tile
    return out


def _ended(state: Dense, how: Fold, last: bool) -> Dense:
    return how.finish(state).astype(how.dtype) if last else state


@tile_op(pure=True, name="summarise", out=_form, blocks=_over_blocks, sparse=True, as_stored=True)
def _start(*parts: Block, how: Fold, rows: range, last: bool) -> Dense:
    return _ended(how.start(parts, rows), how, last)


@tile_op(pure=True, name="merge", out=_form, blockwise="elements")
def _merge(*states: Dense, how: Fold, rows: range, last: bool) -> Dense:
    return _ended(how.merge(states), how, last)
