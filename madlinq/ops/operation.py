"""An operation: a kernel on blocks, and how it runs over the blocks of a tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict, Unpack, cast

from madlinq.ops.checking.claims import RECOMPUTE, CheckOfStep
from madlinq.plan.symbols import Grid, S
from madlinq.plan.tile_type import TileType
from madlinq.plan.tracer import Call, Op, Repeat

Blockwise = Literal["elements", "rows", "columns"]

FLOPS_PER_ENTRY = 30.0
"""BLAS does about this many flops in the time that it takes to read or write one entry."""
FLOPS_PER_SPARSE_TERM = 300.0
"""Likewise for one multiplication in a product of two sparse blocks."""


class Settings(TypedDict, total=False):
    name: str
    pure: bool
    out: Callable[..., TileType | tuple[TileType, ...]]
    """``out(*forms, **params)``; by default the result is like argument ``like``."""
    like: int
    flops: Callable[..., float]
    """``flops(*forms, **params)``; by default, the cost of touching every entry."""
    result_bytes: Callable[..., float]
    """``result_bytes(*forms, **params)``, where a sparse result may far outgrow the arguments."""
    blocks: Callable[..., Any]
    """The block program, ``blocks(*grids, **params)``."""
    blockwise: Blockwise | None
    """Without a block program: the kernel works on each block, or row or column of blocks, alone.
    Without this too it gets whole tiles, and the vertex is staged."""
    overwrites: tuple[int, ...]
    """The arguments whose memory the kernel can reuse; see ``blocks.own``."""
    positional: bool
    """The kernel takes ``origin=``: where argument ``like`` starts in its matrix."""
    sparse: bool
    """The kernel takes the blocks of a sparse matrix as SciPy arrays."""
    as_stored: bool
    """With ``sparse``: it also takes as ndarrays those that are full enough to be stored so."""
    any_order: bool
    """With ``sparse``: it takes rows whose entries are not sorted, and may return such rows, but
    with no place repeated. It must not let SciPy sort its arguments, as ``abs`` and ``max`` do."""
    repeat: Repeat
    check: CheckOfStep | None
    variant: Callable[..., Any]
    """A kernel that picks other valid signs or pivots. A simulated odd node runs it instead."""


class Operation(Op):
    def __init__(self, kernel: Callable[..., Any], **settings: Unpack[Settings]) -> None:
        super().__init__(kernel, settings.get("name"))
        self.kernel = kernel
        self.like = settings.get("like", 0)
        self.overwrites = settings.get("overwrites", ())
        self.positional = settings.get("positional", _takes_origin(kernel))
        self.sparse = settings.get("sparse", False)
        self.as_stored = settings.get("as_stored", False)
        self.any_order = settings.get("any_order", False)
        self.repeat = settings.get("repeat", "same" if self.token else "may differ")
        self.check = settings.get("check", RECOMPUTE)
        self.variant = settings.get("variant")
        self.rounds = "flops" in settings
        """Whether it does arithmetic whose last bits depend on the processor and the library."""
        self.blockwise = settings.get("blockwise")
        self._infer = settings.get("out")
        self._flops = settings.get("flops")
        self._result_bytes = settings.get("result_bytes")
        self._blocks = settings.get("blocks")

    def infer(
        self, forms: Sequence[TileType], params: dict[str, Any]
    ) -> TileType | tuple[TileType, ...]:
        if self._infer is not None:
            return self._infer(*forms, **params)
        like = forms[self.like]
        return like.fresh(sparse=like.sparse and self.sparse)

    def placed(self, tiles: Sequence[S]) -> Sequence[S]:
        """The arguments, with ``like`` moved to the others along an axis where it is broadcast.

        It is in many places at once, and a positional kernel must be told which one this is.
        """
        like = tiles[self.like]
        if not self.positional or 1 not in like.shape:
            return tiles
        row, col = (
            max(tile.origin[side] for tile in tiles) if (start, length) == (0, 1) else start
            for side, (start, length) in enumerate(zip(like.origin, like.shape, strict=True))
        )
        moved = cast("S", like.trace.symbol(like.trace, like.id, like.form, (row, col)))
        return [*tiles[: self.like], moved, *tiles[self.like + 1 :]]

    def flops(self, call: Call) -> float:
        entries = sum(form.entries for form in call.forms + call.results if not form.zero)
        arithmetic = self._flops(*call.forms, **call.params) if self._flops else 0.0
        return max(arithmetic, FLOPS_PER_ENTRY * entries)

    def arithmetic(self, call: Call) -> float:
        """The flops as a textbook counts them; ``flops`` also stands for time spent on memory."""
        if self._flops and self.blockwise != "elements":
            return self._flops(*call.forms, **call.params)
        return max((form.entries for form in call.forms if not form.zero), default=0)

    def result_bytes(self, call: Call) -> int:
        return int(self._result_bytes(*call.forms, **call.params)) if self._result_bytes else 0

    def over_blocks(self, call: Call, grids: Sequence[Any]) -> Sequence[Grid[Any]]:
        if self._blocks is None:
            from madlinq.ops.unpipelined import by_parts

            return by_parts(self, call, grids)
        returned = self._blocks(*grids, **call.params)
        return (returned,) if isinstance(returned, Grid) else tuple(returned)


def _takes_origin(kernel: Callable[..., Any]) -> bool:
    code = getattr(kernel, "__code__", None)
    return (
        code is not None
        and "origin" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    )


def tile_op(**settings: Unpack[Settings]) -> Callable[[Callable[..., Any]], Operation]:
    """Make an operation of a kernel, ``kernel(*blocks, **params)``."""
    return lambda kernel: Operation(kernel, **settings)
