"""Sending a popular block by a tree, so that its maker's link is not the limit.

Each copy of a block serves one node at a time, the most urgent first. The other readers wait for
the copies which that makes, so the number of copies doubles with each transfer.
"""

from __future__ import annotations

from madlinq import fgp
from madlinq.net.messages import Located
from madlinq.scheduler.frontier import Claim, Placement, TileState
from madlinq.scheduler.state import NodeState, State

_PATIENCE_TICKS = 20


def enlist(state: State, claim: Claim, blocks: int) -> None:
    """Have a reader given a source for these blocks, when its turn comes."""
    if blocks & claim.tile.out:
        claim.untold |= blocks
        state.changed[claim.tile] = state.broadcasts[claim.tile] = None


def tick(state: State) -> None:
    """A reader may be slow to fetch, or gone. Now and then, let each copy serve another."""
    state.broadcast_ticks += 1
    if state.broadcast_ticks % _PATIENCE_TICKS == 0:
        for tile in state.broadcasts:
            state.changed[tile] = None
            for claim in tile.claims:
                claim.sources = None
        state.broadcasts = {tile: None for tile in state.broadcasts if tile.claims}


def spread(state: State, tile: TileState) -> None:
    spare = dict(reversed(tile.holders.items()))
    fetching: dict[NodeState, dict[NodeState, int]] = {}
    waiting = []
    for claim in tile.claims:
        if isinstance(reader := claim.owner, Placement):
            absent = fgp.need(claim.blocks & tile.out, tile.holders.get(reader.node, 0))
            claim.untold &= absent
            sources = fetching.setdefault(reader.node, {})
            for holder, blocks in claim.sources.items() if claim.sources else ():
                if holder in spare and (blocks := blocks & absent & ~claim.untold):
                    spare[holder] &= ~blocks
                    sources[holder] = sources.get(holder, 0) | blocks
            if claim.untold:
                waiting.append((claim, reader))
    for claim, reader in sorted(waiting, key=lambda pair: pair[1].priority):
        spare = {holder: blocks for holder, blocks in spare.items() if blocks}
        sources = fetching[reader.node]
        # What its node fetches anyway takes nobody's turn.
        for holder, offered in [*sources.items(), *spare.items()]:
            if blocks := claim.untold & offered & tile.holders[holder]:
                state.post(reader.node, Located(tile.keys(blocks), holder.info.address))
                claim.untold &= ~blocks
                claim.sources = {n: old & ~blocks for n, old in (claim.sources or {}).items()}
                claim.sources[holder] = claim.sources.get(holder, 0) | blocks
                sources[holder] = sources.get(holder, 0) | blocks
                spare[holder] = spare.get(holder, 0) & ~blocks
    if not any(claim.untold for claim, _ in waiting):
        del state.broadcasts[tile]
