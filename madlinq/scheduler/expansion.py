"""Expanding a stage when the frontier comes near, and dropping the graph when it is done."""

from __future__ import annotations

from heapq import heappop
from typing import NamedTuple

from madlinq.backend import allocator
from madlinq.net.core import Task
from madlinq.net.messages import Define
from madlinq.net.wire import Opaque
from madlinq.ops.generators import tabulate
from madlinq.plan.block_graph import Template
from madlinq.plan.graph import Graph
from madlinq.plan.program import Recipe
from madlinq.scheduler import demand, graph_cache, tiles
from madlinq.scheduler.bulk_demand import Closure, close
from madlinq.scheduler.frontier import Blueprint
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import Round, State
from madlinq.scheduler.stats.grid import Cells, find_cells
from madlinq.scheduler.stats.history import ALL_STEPS, NO_STEPS, StepSets

_AHEAD_STAGES = (3, 16)
"""A round has at least the first, and at most the second, number of stages expanded."""
_LARGE_VERTICES = 10_000
_AHEAD_VERTICES = 200_000
_CACHED_STAGES = 8
_TRIVIAL_BLOCKS = 16


class Expanded(NamedTuple):
    graph: Graph
    templates: list[Opaque]
    closure: Closure
    cells: Cells


class Expand(Task):
    """Trace a stage, and close the need over it as it stood when the task was made."""

    pool = "plan"
    stage: StageState
    round: Round
    given: Opaque
    """The stage's recipe when this was asked for."""
    recipe: Opaque
    """What is traced: the same, unless a simulation has swapped in one with a bug."""
    wanted: dict[int, int] | None
    """By name, the blocks needed of each result tile; ``None`` for all."""
    out: dict[int, int]
    seal: bool
    small: bool
    repeats: graph_cache.GraphCache[Expanded]

    @property
    def trivial(self) -> bool:
        return self.small

    def run(self) -> Expanded:
        # The stage keeps only the pickle, which is several times smaller than what it holds.
        sealed = Opaque.from_sealed(self.recipe.seal()) if self.seal else self.recipe
        recipe: Recipe = sealed.open()
        if self.out or (name := graph_cache.name_of(recipe)) is None:
            return self._expand(recipe)
        key = name, None if self.wanted is None else tuple(self.wanted.items())
        if (expanded := self.repeats.get(key)) is None:
            expanded = self._expand(recipe)
            plain = graph_cache.is_plain(recipe)
            self.repeats.offer(key, self.stage.id, expanded.graph, expanded, plain)
        return expanded

    def _expand(self, recipe: Recipe) -> Expanded:
        graph = recipe.expand()
        templates = [Opaque(template) for template in graph.templates]
        if self.seal:
            for template in templates:
                template.seal()
        if self.wanted is None:
            wanted = dict.fromkeys(graph.position, -1)
        else:
            wanted = {tiles.number_of(name, graph): blocks for name, blocks in self.wanted.items()}
        out = {tiles.number_of(name, graph): blocks for name, blocks in self.out.items()}
        closure = close(graph, wanted, out)
        cells = find_cells(graph, recipe.outputs, closure.lengths, closure.kind_of)
        if len(graph) > _LARGE_VERTICES:
            allocator.trim()
        return Expanded(graph, templates, closure, cells)


def expand_next(
    state: State, round: Round, seal: bool, repeats: graph_cache.GraphCache[Expanded]
) -> None:
    """Start a round's next expansion, if one is due."""
    if round.expanding is not None or not round.unexpanded:
        return
    if round.urgent:
        # Consumers first: each narrows what is asked of the stages before it.
        stage = max(round.urgent, key=lambda stage: stage.order)
    else:
        live = [stage for stage in round.live if not (stage.pulled or stage.covers)]
        fewest, most = _AHEAD_STAGES
        vertices = sum(len(stage.unplaced) for stage in live)
        # A guard goes with its stage, or its blanket need would keep all that stage's inputs.
        due = [g for s in round.live for g in s.scrutiny.guards if g in round.unexpanded]
        if not due and len(live) < (most if vertices < _AHEAD_VERTICES else fewest):
            due = _upcoming(state, round)
        if not due:
            return
        stage = min(due, key=lambda stage: stage.order)
    if stage.spec is None or stage.spec.recipe is None:
        raise RuntimeError(f"{stage.name} is wanted, but has no program")
    known = stage.tiles.values()
    wanted = None
    if len(stage.blankets) < len(stage.layouts):
        wanted = {t.name: t.wanted for t in known if t.name >= 0}
        for output in stage.blankets:
            wanted |= {
                name: all_ for name in stage.positions(output) if (all_ := stage.all_of(name))
            }
    out = {tile.name: tile.out for tile in known if tile.out}
    small = state.embedded and _is_small(stage.spec.recipe.open())
    recipe = stage.spec.recipe
    round.expanding = Expand(stage, round, recipe, recipe, wanted, out, seal, small, repeats)
    state.outbox.run(round.expanding)


def disown_forgotten(state: State) -> None:
    """A user's program may never return, and there are few threads to trace with."""
    for round in state.rounds:
        task = round.expanding
        if task is not None and state.stages.get(task.stage.id) is not task.stage:
            state.outbox.disown(task)
            round.expanding = None


def _upcoming(state: State, round: Round) -> list[StageState]:
    """The first stages that may be expanded ahead of need. Sources wait for a reader."""
    while round.upcoming:
        stage = state.stages.get(round.upcoming[0][1])
        if stage is not None and stage in round.unexpanded and (not stage.pulled or stage.sinks):
            return [stage]
        heappop(round.upcoming)
    return [stage for stage in round.unexpanded if stage.sinks]


def _is_small(recipe: Recipe) -> bool:
    layouts = [*recipe.outputs, *(layout for layout, _ in recipe.inputs)]
    return (
        recipe.fingerprint is None
        and recipe.program.pure
        and all(x.rows.blocks * x.cols.blocks <= _TRIVIAL_BLOCKS for x in layouts)
    )


def install(state: State, task: Expand, expanded: Expanded) -> None:
    """Swap a stage's blanket need for the exact needs of its vertices."""
    stage, (graph, templates, closure, cells) = task.stage, expanded
    # Before the stage has its graph, or each of its results would count its readers one by one.
    for number, blocks, readers in closure.needs():
        tile = tiles.numbered(stage, graph, number)
        tile.needs[blocks] = tile.needs.get(blocks, 0) + readers
        state.unsettled[tile] = None
    stage.graph, stage.cells = graph, cells.fresh()
    for source, _ in stage.inputs:
        source.readers[stage] = None
    stage.blueprints = tuple([_blueprint(state.number(), template) for template in templates])
    # Only a small closure may be used again, and a copy of a large one would add to the peak.
    stage.unplaced = closure.futures.copy() if graph_cache.may_keep(graph) else closure.futures
    again = stage.losses_at_end is not None and stage.losses_at_end != state.losses
    if stage.steps_seen is NO_STEPS:
        stage.steps_seen = StepSets(ALL_STEPS if again else 0)
    stage.busy = closure.busy
    stage.unplaced_flops = closure.flops
    stage.repeatable = all(template.repeat != "may differ" for template in graph.templates)
    stage.external = not stage.covers and any(map(_is_external, graph.templates))
    for tile in stage.tiles.values():
        if tile.name < 0:
            tiles.count_inner_needs(tile, graph)
    # Needs and blocks may have changed while the task ran.
    assumed = graph.position.values() if task.wanted is None else task.wanted
    for name in dict.fromkeys([*assumed, *task.out, *stage.tiles]):
        if name >= 0 or -name < graph.tiles:
            tile = tiles.named(stage, name)
            as_assumed = task.wanted is not None and task.wanted.get(name) == tile.wanted
            if not as_assumed or tile.out or name in task.out or name < 0:
                demand.rethink_later(state, tile)
    if stage.blankets and task.wanted is not None:
        for name in graph.position.values():
            demand.rethink_later(state, tiles.named(stage, name))
    demand.set_wanted(state, stage, False)
    demand.assign(state, stage)
    for source, _ in stage.inputs:
        state.unreviewed[source] = None
    if not stage.pulled:
        state.unexamined.update(dict.fromkeys((stage, vertex) for vertex in closure.roots))
    for tile in stage.tiles.values() if stage.pulled else ():
        if tile.claims:
            state.unexamined[stage, tiles.maker_of(tile.name, graph)] = None
    state.quiet[stage] = None


def _is_external(template: Template) -> bool:
    users = any(not call.op.pure or call.op is tabulate for call in template.calls)
    return users or template.repeat == "must not differ"


def _blueprint(number: int, sealed: Opaque) -> Blueprint:
    template: Template = sealed.open()
    op, results = template.call.op, template.call.results
    nbytes = sum(form.entries * form.dtype.itemsize for form in results)
    kind = op.token or id(op), template.plan(template.all).flops
    return Blueprint(number, sealed, nbytes, kind)


def retire(state: State, stage: StageState) -> None:
    """Drop the graph of a stage that has nothing left to do. It is made again if need be."""
    for id, *_ in stage.blueprints:
        for node in state.nodes.values():
            if id in node.templates:
                node.templates.remove(id)
                state.post(node, Define(id, None))
    stage.graph = stage.cells = stage.grid = None
    for source, _ in stage.inputs:
        source.readers.pop(stage, None)
        if not source.readers:
            source.readers.clear()  # That frees its table.
    stage.blueprints, stage.unplaced, stage.steps_seen = (), [], NO_STEPS
    if not stage.placements:
        stage.placements.clear()  # That frees its table.
    stage.losses_at_end, stage.gave_way = state.losses, False
    round = stage.round
    if round is not None:
        round.live.pop(stage, None)
        round.retired += 1
        if stage.keeps_cache and stage not in round.cached:
            round.cached.append(stage)
            if len(round.cached) > _CACHED_STAGES:
                drop_cache(state, round.cached.popleft())


def drop_cache(state: State, stage: StageState) -> None:
    if stage.keeps_cache:
        stage.keeps_cache = False
        state.changed.update(dict.fromkeys(stage.tiles.values()))
