"""Keeping the two equations true, over all jobs, as blocks come and go.

Whoever changes a tile's needs or its ``out`` marks it unsettled. ``close`` then carries the change
upstream, vertex by vertex, until nothing changes. Only then may the scheduler free, grant or place.
A stage with no graph takes part as a whole: if any needed block of it is missing, it is *wanted*,
and needs every block of its inputs.
"""

from __future__ import annotations

from heapq import heappush

from madlinq import fgp
from madlinq.net.messages import Abort
from madlinq.plan.graph import Graph
from madlinq.scheduler import load, tiles
from madlinq.scheduler.frontier import Claim, Placement, TileState
from madlinq.scheduler.stages import StageState, walk
from madlinq.scheduler.state import Round, State

_TILES_A_TURN = 5000


def close(state: State) -> bool:
    """Do a bounded share of the work, so that heartbeats are not held up; say if all is done."""
    for _ in range(_TILES_A_TURN):
        if state.unsettled:
            _settle(state, state.unsettled.popitem()[0])
        elif state.unreviewed:
            _review(state, state.unreviewed.popitem()[0])
        else:
            return True
    return False


def shift(state: State, tile: TileState, old: int, new: int) -> None:
    """One reader that needed ``old`` of this tile now needs ``new``."""
    needs = tile.needs
    if old:
        if needs[old] == 1:
            del needs[old]
            state.unsettled[tile] = None
        else:
            needs[old] -= 1
    if new:
        if new in needs:
            needs[new] += 1
        else:
            needs[new] = 1
            state.unsettled[tile] = None


def set_claim(state: State, claim: Claim, blocks: int) -> None:
    shift(state, claim.tile, claim.blocks, blocks)
    claim.blocks = blocks
    if blocks:
        claim.tile.claims[claim] = None
    else:
        claim.tile.claims.pop(claim, None)
        if not claim.tile.claims:
            claim.tile.claims.clear()  # That frees its table, and the frontier has many tiles.
    load.feed(state, claim)


def set_unplaced(state: State, stage: StageState, graph: Graph, vertex: int, future: int) -> None:
    """Change the part of a vertex's future that no node works on, and with it what it needs."""
    template = graph.template(vertex)
    before, after = template.plan(stage.unplaced[vertex]), template.plan(future)
    # A tile that joins the frontier counts its readers' needs, so look all up before the change.
    changes = [
        (tiles.numbered(stage, graph, number), was, now)
        for number, was, now in zip(
            graph.inputs(vertex), before.reads_each, after.reads_each, strict=True
        )
        if was != now
    ]
    for tile, was, now in changes:
        shift(state, tile, was, now)
    if stage.cells is not None:
        stage.cells.expect(vertex, len(after.steps) - len(before.steps))
    _note_unplaced(state, stage, vertex, future, after.flops - before.flops)


def claim_inputs(state: State, placement: Placement, graph: Graph) -> None:
    """Turn what an unplaced vertex needs into an attempt's claims. A replica needs it again."""
    stage, vertex, claims = placement.stage, placement.vertex, placement.claims
    reads = placement.template.plan(placement.left).reads_each
    for place, number in enumerate(graph.inputs(vertex)):
        if not (blocks := reads[place]):
            claims.append(None)
            continue
        claim = Claim(tiles.numbered(stage, graph, number), placement)
        claims.append(claim)
        if placement.replica:
            shift(state, claim.tile, 0, blocks)
        claim.blocks = blocks
        claim.tile.claims[claim] = None
        load.feed(state, claim)
    if not placement.replica:
        _note_unplaced(state, stage, vertex, 0, -placement.flops)


def _note_unplaced(state: State, stage: StageState, vertex: int, future: int, flops: float) -> None:
    stage.busy += (future != 0) - (stage.unplaced[vertex] != 0)
    stage.unplaced[vertex] = future
    stage.unplaced_flops += flops
    if future:
        state.unexamined[stage, vertex] = None
    else:
        if stage.round is not None:
            stage.round.queue.discard((stage, vertex))
        if not stage.busy:
            state.quiet[stage] = None


def future_of(stage: StageState, graph: Graph, vertex: int) -> int:
    """A vertex's future as things stand. Its tiles remember it, to notice the next change."""
    future, first = 0, graph.output_starts[vertex]
    for number, (all_, start) in enumerate(graph.template(vertex).outputs, first):
        tile = tiles.numbered(stage, graph, number)
        tile.missing = fgp.future(tile.wanted, tile.all, tile.out)
        future |= (tile.missing & all_) << start
    return future


def rethink(state: State, stage: StageState, graph: Graph, vertex: int) -> None:
    """Apply the second equation to one vertex."""
    future = unplaced = future_of(stage, graph, vertex)
    for placement in stage.placements.get(vertex, ()):
        if placement.replica:
            continue
        unplaced &= ~placement.left
        if not placement.left & future:
            state.unwanted[placement] = None
    if unplaced != stage.unplaced[vertex]:
        set_unplaced(state, stage, graph, vertex, unplaced)
    if not future:
        for number in graph.outputs(vertex):
            state.changed[tiles.numbered(stage, graph, number)] = None


def end_placement(state: State, placement: Placement, abort: bool = False) -> None:
    """Forget an attempt. Whatever it left unmade goes back to its vertex."""
    stage, node = placement.stage, placement.node
    if node.placements.pop(placement.attempt, None) is None:
        return
    if abort:
        state.post(node, Abort(placement.attempt))
    del placement.round.placements[placement]
    siblings = stage.placements[placement.vertex]
    siblings.remove(placement)
    if not siblings:
        del stage.placements[placement.vertex]
    placement.left = 0
    if placement.steps_left and not placement.replica and stage.cells is not None:
        stage.cells.expect(placement.vertex, -placement.steps_left)
    for claim in placement.claims:
        if claim is not None and claim.blocks:
            set_claim(state, claim, 0)
    placement.claims.clear()
    load.recount(state, placement)
    stage.busy -= 1
    if stage.graph is not None:
        rethink(state, stage, stage.graph, placement.vertex)
    if not stage.busy:
        state.quiet[stage] = None
    audit = placement.audit
    if audit and audit in placement.round.audits and placement not in audit.sketches:
        del placement.round.audits[audit]
        state.unjudged[audit] = None
        end_placement(state, audit.replica, abort=True)


def set_wanted(state: State, stage: StageState, wanted: bool) -> None:
    if wanted == stage.wanted:
        return
    stage.wanted = wanted
    if wanted:
        assign(state, stage)
    elif stage.round is not None:
        stage.round.unexpanded.pop(stage, None)
        stage.round.urgent.pop(stage, None)
    unsettle(state, stage)
    for source, output in stage.inputs:
        count = source.blankets.pop(output, 0) + (1 if wanted else -1)
        if count:
            source.blankets[output] = count
        elif not source.blankets:
            source.blankets.clear()  # That frees its table.
        if count == int(wanted):
            if source.graph is not None:
                for position in source.graph.position.values():
                    rethink_later(state, tiles.named(source, position))
            else:
                unsettle(state, source)
                state.unreviewed[source] = None


def rethink_later(state: State, tile: TileState) -> None:
    """Have a tile settled, and its vertex revisited even if the tile looks unchanged."""
    state.unsettled[tile] = None
    tile.missing = -1


def unsettle(state: State, stage: StageState) -> None:
    state.unsettled.update(dict.fromkeys(stage.tiles.values()))


def assign(state: State, stage: StageState) -> None:
    """Enter a stage that has work to do under the round that will pay for it."""
    round = stage.round = _owner(stage)
    if round is None:
        return
    state.rounds[round] = None
    if stage.graph is not None:
        round.live[stage] = None
    else:
        round.unexpanded[stage] = None
        heappush(round.upcoming, (stage.order, stage.id))
        state.unreviewed[stage] = None


def _owner(stage: StageState) -> Round | None:
    """A round that waits for this stage or, failing that, one that keeps something made of it."""
    keeper = None
    for current in walk([stage], lambda each: each.consumers):
        if current.round is not None and current.round.active:
            return current.round
        for sink in current.sinks:
            if sink.round.active:
                return sink.round
            keeper = keeper or sink.round
    return keeper


def _settle(state: State, tile: TileState) -> None:
    stage = tile.stage
    if stage.tiles.get(tile.name) is not tile:
        return
    state.changed[tile] = None
    missing = fgp.future(tile.wanted, tile.all, tile.out)
    if missing != tile.missing:
        tile.missing = missing
        if stage.graph is not None:
            rethink(state, stage, stage.graph, tiles.maker_of(tile.name, stage.graph))
        elif tile.name >= 0:
            state.unreviewed[stage] = None
    elif stage.wanted and stage.blankets and not missing:
        state.unreviewed[stage] = None  # It may have counted as missing while nobody knew of it.


def _review(state: State, stage: StageState) -> None:
    """Apply the second equation to a whole stage that has no graph."""
    if stage.graph is not None or stage.spec is None or stage.uploaded:
        return
    if state.stages.get(stage.id) is not stage:
        return
    wanted = any(
        position not in stage.tiles and stage.all_of(position)
        for output in stage.blankets
        for position in stage.positions(output)
    ) or any(tile.missing for tile in stage.tiles.values() if tile.name >= 0)
    set_wanted(state, stage, wanted)
    if wanted and stage.round is not None and _is_urgent(stage):
        stage.round.urgent[stage] = None


def _is_urgent(stage: StageState) -> bool:
    """Whether a wanted stage must be expanded before its job goes on.

    So it must if a vertex may be waiting for it, or if it has run before: then its blanket need
    would have far more redone than was lost.
    """
    if stage.losses_at_end is not None or any(tile.out for tile in stage.tiles.values()):
        return True
    return bool(stage.readers)
