"""Taking in the blocks of a node that comes back, to this scheduler or to its successor."""

from __future__ import annotations

from collections.abc import Container

from madlinq.net.messages import Free, Join, Key, StageCall
from madlinq.scheduler import demand, replicas, tiles
from madlinq.scheduler.stages import StageState, walk
from madlinq.scheduler.state import NodeState, State


def adopt(state: State, node: NodeState, join: Join, reported: Container[Key]) -> None:
    """Count the blocks that can be trusted to fit those made meanwhile, and free the others.

    Those that it had ``reported`` can: their hashes, and their inputs', are on record.
    """
    refused: list[Key] = []
    repeatable: dict[StageState, bool] = {}
    for key, digest in join.blocks:
        stage = state.stages.get(key[0])
        state.number(above=key[3])
        if join.epoch == state.epoch:
            trusted = stage is not None and (key in reported or _is_repeatable(stage, repeatable))
        else:
            trusted = stage is None or stage.spec is None
            if trusted:
                stage = state.stages.setdefault(key[0], stage or StageState(key[0]))
                state.orphaned_ticks = 0
                _advance(state, stage, key[3])
        grouped, stale = replicas.by_tile(state, [key]) if trusted else ({}, [key])
        refused += stale
        for tile, blocks in grouped.items():
            replicas.add_copies(state, tile, node, blocks)
            if digest is not None and join.epoch != state.epoch:
                tile.stage.digests = tile.stage.digests or {}
                tile.stage.digests[key[1], key[2]] = digest
    if refused:
        state.post(node, Free(tuple(refused)))


def claim_orphans(
    state: State, stage: StageState, generation: int, delivered: list[Key] | None
) -> None:
    """Settle the generation of a stage that has just been described.

    Which blocks an earlier scheduler condemned is lost, but descendants inherit generations. So
    whatever is older than the newest block of the stage, or of a stage before it, is dropped.
    """
    # Checks run again. A new job does not doubt what it finds, so it must find nothing.
    if stage.covers or delivered is None:
        for tile in list(stage.tiles.values()):
            replicas.free(state, tile, -1)
        stage.tiles.clear()
        stage.digests = None
    survivors = bool(stage.tiles or delivered)
    seen = [key[3] for key in delivered or ()] + [source.evidence for source, _ in stage.inputs]
    _advance(state, stage, max(seen, default=0))
    state.number(above=stage.evidence)
    # A client that returns late may have blocks from inputs that have since come out differently.
    known = any(source.order < generation for source, _ in stage.inputs)
    if survivors and known and state.ran_unrepeatable:
        _advance(state, stage, state.number())
    if not survivors:
        stage.generation = max(generation, stage.evidence + 1)
        state.number(above=stage.generation)
    if survivors or delivered is not None:
        stage.doubted = {}
    for name, tile in stage.tiles.items():
        if name >= 0:
            tile.all = stage.all_of(name)
        state.unsettled[tile] = None
        tile.missing = 0


def supersede(state: State, stage: StageState, call: StageCall, generation: int) -> None:
    """Describe a stage that was known only from a client which holds a publication that is gone.

    Its readers must again come after it, in order and, where they have nothing, in generation.
    """
    wanted = stage.wanted
    demand.set_wanted(state, stage, False)
    for tile in list(stage.tiles.values()):
        replicas.free(state, tile, -1)
    inputs = tuple([(state.stages[id], output) for id, output in call.inputs])
    stage.describe(call.spec, inputs, stage.order)
    stage.digests = None
    family = list(walk([stage], lambda each: each.consumers))
    at_rest = not any(each.placements for each in family)
    for each in sorted(family, key=lambda each: each.order):
        each.order = state.number()
        if at_rest and not any(tile.out for tile in each.tiles.values()):
            each.generation = max(generation, each.generation)
    demand.set_wanted(state, stage, wanted)


def _advance(state: State, stage: StageState, generation: int) -> None:
    if generation > stage.evidence:
        for name in list(stage.tiles):
            replicas.free(state, tiles.named(stage, name), -1)
        stage.digests = None
        stage.generation = stage.evidence = generation


def _is_repeatable(stage: StageState, known: dict[StageState, bool]) -> bool:
    """Whether a stage, and all before it, are known to give the same blocks every time."""
    if stage not in known:
        before = walk([stage], lambda each: () if each in known else each.sources)
        known[stage] = all(known.get(each, each.uploaded or each.repeatable) for each in before)
    return known[stage]
