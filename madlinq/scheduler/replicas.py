"""Where each block is: recording copies, telling readers, making spares and freeing."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter

from madlinq import fgp
from madlinq.net.messages import Free, Key, Located, Seal
from madlinq.ops.blocks import expected_bytes
from madlinq.scheduler import broadcast, caching, load, tiles
from madlinq.scheduler.frontier import Claim, Placement, TileState
from madlinq.scheduler.state import NodeState, Peer, Sink, State

_is_leaving = attrgetter("leaving")


def by_tile(state: State, keys: Iterable[Key]) -> tuple[dict[TileState, int], list[Key]]:
    """Group blocks by tile, apart from those that are stale or of no known stage."""
    grouped: dict[TileState, int] = {}
    stale = []
    for key in keys:
        stage_id, name, index, generation = key
        stage = state.stages.get(stage_id)
        if stage is not None and fgp.accepts(generation, stage.generation_of(name, index)):
            tile = tiles.named(stage, name)
            grouped[tile] = grouped.get(tile, 0) | 1 << index
        else:
            stale.append(key)
    return grouped, stale


def add_copies(state: State, tile: TileState, node: NodeState, blocks: int) -> None:
    tile.holders[node] = tile.holders.get(node, 0) | blocks
    node.tiles[tile] = None
    state.unsettled[tile] = None
    if any(sink.late and tile.name in sink.claims for sink in tile.stage.sinks):
        state.post(node, Seal(tile.keys(blocks)))
    new = blocks & ~tile.out
    if not new:
        return
    tile.out |= new
    for claim in tile.claims:
        if claim.blocks & new:
            locate(state, claim, new)
            load.feed(state, claim)
    if not tile.stage.uploaded:
        for stage, graph, number in tiles.appearances(tile.stage, tile.name):
            for reader in graph.readers(number):
                if stage.unplaced[reader]:
                    state.unexamined[stage, reader] = None


def drop_copies(state: State, tile: TileState, node: NodeState, blocks: int) -> None:
    """Shrink ``out``. Loss, freeing, overwriting and a bad checksum all come to this."""
    state.unsettled[tile] = None
    tile.copying = None
    held = tile.holders.get(node, 0)
    blocks &= held
    if not blocks:
        return
    if blocks == held:
        del tile.holders[node]
        del node.tiles[tile]
        if not tile.holders:
            tile.holders.clear()  # That frees its table.
    else:
        tile.holders[node] = held & ~blocks
    tile.out = fgp.children_need(tile.holders.values())
    tile.cached &= tile.out
    for claim in tile.claims:
        if claim.blocks & blocks:
            locate(state, claim, blocks)
            load.feed(state, claim)


def free(
    state: State, tile: TileState, blocks: int, nodes: Iterable[NodeState] | None = None
) -> None:
    for node in list(tile.holders if nodes is None else nodes):
        doomed = tile.holders.get(node, 0) & blocks
        if doomed:
            state.post(node, Free(tile.keys(doomed)))
            drop_copies(state, tile, node, doomed)


def locate(state: State, claim: Claim, blocks: int) -> None:
    """Tell a reader where to fetch those of these blocks that it needs and that exist."""
    tile, owner = claim.tile, claim.owner
    peer: Peer
    if isinstance(owner, Placement):
        peer = owner.node
        blocks = fgp.need(claim.blocks & blocks, tile.holders.get(owner.node, 0))
    elif owner.copies:
        return
    else:
        peer = owner.round.client
        blocks &= claim.blocks
    if tile.stage.uploaded:
        if blocks:
            state.post(peer, Located(tile.keys(blocks), _sender(state, tile, owner.round.client)))
    elif isinstance(owner, Placement) and len(state.nodes) > 2:
        broadcast.enlist(state, claim, blocks)
    elif blocks & tile.out:
        _name_sources(state, peer, tile, blocks)


def _sender(state: State, tile: TileState, client: Peer) -> str:
    """The client whose job reads an upload, unless it has only borrowed what was made of that."""
    senders = [name for name in tile.stage.senders if name in state.clients]
    return client.name if client.name in senders or not senders else senders[0]


def _name_sources(
    state: State, peer: Peer, tile: TileState, blocks: int, keep_bytes: int = 0
) -> None:
    holders = list(tile.holders.items())
    # Start anywhere, so that the readers of a popular tile spread over its copies.
    first = state.number() % len(holders) if len(holders) > 1 else 0
    for node, held in holders[first:] + holders[:first]:
        if blocks & held and node is not peer:
            state.post(peer, Located(tile.keys(blocks & held), node.info.address, keep_bytes))
            blocks &= ~held


def tend(state: State, tile: TileState) -> None:
    """Act on a tile's closed need: free or cache what is not needed, and make spares."""
    stage = tile.stage
    if stage.tiles.get(tile.name) is not tile:
        return
    wanted = tile.wanted
    spare = fgp.freeable(tile.out, wanted)
    if spare and (keep := caching.keep_of(tile)):
        caching.mark(state, tile, spare & ~tile.cached, keep)
    elif spare:
        free(state, tile, spare)
        del state.unsettled[tile]  # Nothing needs these blocks, so no future changes.
    if tile.cached & wanted:
        caching.mark(state, tile, tile.cached & wanted, None)
    if tile in state.broadcasts:
        broadcast.spread(state, tile)
    if tile.holders or tile.claims:
        if stage.sinks or any(map(_is_leaving, tile.holders)):
            _replicate(state, tile, wanted & tile.out)
    elif not tile.needs or (tile.name < 0 and _is_cheap_to_recount(tile)):
        del stage.tiles[tile.name]
        if not stage.tiles:
            stage.tiles.clear()  # An emptied dict would keep the table of its largest size.


def _is_cheap_to_recount(tile: TileState) -> bool:
    graph = tile.stage.graph
    return graph is not None and len(graph.readers(-tile.name)) <= 2


def _replicate(state: State, tile: TileState, blocks: int) -> None:
    """Give each needed block as many copies, on nodes that are staying, as it should have."""
    keepers = [c.owner for c in tile.claims if isinstance(c.owner, Sink) and c.owner.copies]
    if not keepers and not any(node.leaving for node in tile.holders):
        return
    copies = max((sink.copies for sink in keepers), default=1)
    staying = {node: held for node, held in tile.holders.items() if not node.leaving}
    if (copies > 1 or len(staying) < len(tile.holders)) and not tile.stage.uploaded:
        nodes = state.working_nodes()
        copies = max(1, min(copies, len(nodes)))
        planned = tile.copying = tile.copying or {}
        for node in sorted(nodes, key=lambda node: (node not in planned, len(node.tiles))):
            soon = [staying.get(n, 0) | planned.get(n, 0) for n in {**staying, **planned}]
            short = blocks & ~_held_at_least(soon, copies)
            short &= ~(staying.get(node, 0) | planned.get(node, 0))
            if short:
                planned[node] = planned.get(node, 0) | short
                _name_sources(state, node, tile, short, _largest_block_bytes(tile))
    if keepers and tile.stage.graph is not None and sum(tile.needs.values()) == len(keepers):
        # The copies that its own stage's readers fetched would otherwise stay, and be spilled.
        whole = [node for node, held in staying.items() if held == tile.all][:copies]
        if len(whole) == copies and len(tile.holders) > copies and not tile.stage.blankets:
            free(state, tile, tile.all, [node for node in tile.holders if node not in whole])
    for sink in keepers:
        enough = _held_at_least(tile.holders.values(), min(sink.copies, copies))
        if tile.all & ~enough:
            sink.pending.add(tile.name)
        else:
            sink.pending.discard(tile.name)


def least_copies(sink: Sink) -> int:
    """On how many nodes each of a sink's blocks is, up to the number that it asks for."""
    copies = sink.copies
    for tile in (claim.tile for claim in sink.claims.values()):
        copies = min(copies, len(tile.holders))
        while copies and tile.all & ~_held_at_least(tile.holders.values(), copies):
            copies -= 1
    return copies


def _largest_block_bytes(tile: TileState) -> int:
    stage, graph = tile.stage, tile.stage.graph
    sizes = [(x.rows.block * x.cols.block * x.dtype.itemsize, x.sparse) for x in stage.layouts]
    if tile.name < 0 and graph is not None:
        forms = graph.template(graph.producer(-tile.name)).call.results
        sizes = [(max(x.rows) * max(x.cols) * x.dtype.itemsize, x.sparse) for x in forms]
    return max((expected_bytes(*size) for size in sizes), default=1) or 1


def _held_at_least(holdings: Iterable[int], copies: int) -> int:
    """The blocks that are in at least this many of the sets."""
    levels = [-1] + [0] * copies
    for held in holdings:
        for level in range(copies, 0, -1):
            levels[level] |= levels[level - 1] & held
    return levels[copies]
