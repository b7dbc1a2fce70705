"""Blocks that stay although nobody needs them: for a later loss, or for a client's later jobs."""

from __future__ import annotations

from bisect import bisect_right

from madlinq.net.messages import Cache, Keep
from madlinq.scheduler.frontier import TileState
from madlinq.scheduler.state import State


def keep_of(tile: TileState) -> Keep | None:
    """What a full node does with a tile that outlives its readers; ``None`` if it does not."""
    stage = tile.stage
    if tile.name < 0:
        return None
    if stage.sinks:
        output = bisect_right(stage.starts, tile.name) - 1
        keeps = {sink.keep for sink in stage.sinks if sink.output == output}
        if "spill" in keeps or "drop" in keeps:
            return "spill" if "spill" in keeps else "drop"
    return "drop" if stage.keeps_cache else None


def mark(state: State, tile: TileState, blocks: int, keep: Keep | None) -> None:
    """Tell the nodes that these blocks have become cache or, with ``None``, are needed again."""
    tile.cached ^= blocks
    unique = blocks
    for node, held in tile.holders.items():
        first = held & unique if keep == "spill" else held & blocks
        if first:
            state.post(node, Cache(tile.keys(first), keep))
        if further := held & blocks & ~first:
            state.post(node, Cache(tile.keys(further), "drop"))
        unique &= ~held
