"""Which vertex runs where, and when: by critical path, near its inputs, fairly between jobs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from heapq import heapify, heappop, heappush

from madlinq.net.messages import Priority
from madlinq.plan.graph import Graph
from madlinq.plan.tile_type import TileType
from madlinq.scheduler import demand, load, orders, tiles
from madlinq.scheduler.faults import checking, invalidation
from madlinq.scheduler.frontier import Claim, Placement, TileState
from madlinq.scheduler.queue import Ready
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import NodeState, Round, State

Chooser = Callable[[Round, NodeState], Ready | None]
_Input = tuple[TileState, int, int]
"""A tile, the blocks of it that a vertex reads, and which argument it is."""

_WORTH_STEALING = 3
"""A busy node preloads from another's queue only if that is at least this long."""
_PLACED_A_TURN = 2000


def examine(state: State, stage: StageState, vertex: int) -> None:
    """Queue a vertex if it can start. A source starts only for a reader that is waiting."""
    graph, round = stage.graph, stage.round
    if graph is None or round is None or not stage.unplaced[vertex]:
        return
    if stage.pulled:
        claim = _first_claim(stage, graph, vertex)
        if claim is None:
            round.queue.discard((stage, vertex))
            return
        if isinstance(claim.owner, Placement):
            round.pulls[stage, vertex] = claim
            return
    there: list[_Input] = []
    fed = _readiness(stage, graph, vertex, round.pipelined, there)
    if fed is None:
        round.queue.discard((stage, vertex))
        return
    home = _home(there, graph.template(vertex).call.forms)
    if vertex in graph.leaves and (nodes := state.working_nodes()):
        # Neighbours in a tree meet soon, so each node starts on a stretch of its own.
        home = nodes[int(graph.leaves[vertex] * len(nodes))]
    queued = round.queue.entries.get((stage, vertex))
    if queued is None or queued.fed != fed or queued.home is not home:
        round.queue.push(Ready((stage, vertex), orders.priority(stage, graph, vertex), home, fed))


def _first_claim(stage: StageState, graph: Graph, vertex: int) -> Claim | None:
    """A claim on a source: a placement's if there is one, since that holds a slot meanwhile."""
    found = None
    each = graph.template(vertex).by_output(stage.unplaced[vertex])
    for number, blocks in zip(graph.outputs(vertex), each, strict=True):
        tile = stage.tiles.get(tiles.name_of(stage, graph, number)[1])
        for claim in tile.claims if tile is not None else ():
            if claim.blocks & blocks:
                if isinstance(claim.owner, Placement):
                    return claim
                found = claim
    return found


def _readiness(
    stage: StageState, graph: Graph, vertex: int, pipelined: bool, there: list[_Input]
) -> bool | None:
    """Whether a vertex is fed; ``None`` if it cannot start. Lists what is ``there`` of inputs."""
    reads = graph.template(vertex).plan(stage.unplaced[vertex]).reads_each
    fed = True
    for place, number in enumerate(graph.inputs(vertex)):
        if not (blocks := reads[place]):
            continue
        source, name = tiles.name_of(stage, graph, number)
        tile = source.tiles.get(name)
        made = 0 if tile is None else tile.out & blocks
        if made != blocks and (stage.trailing or not source.pulled):
            if not made or not pipelined or stage.trailing:
                return None
            fed = False
        if tile is not None and made:
            there.append((tile, blocks, place))
    return fed


def _home(there: list[_Input], forms: Sequence[TileType]) -> NodeState | None:
    """The node that holds most of a vertex's inputs."""
    pull: dict[NodeState, float] = {}
    for tile, blocks, place in there:
        form = forms[place]
        # A tile with many readers has to travel anyway, so it pulls each of them less.
        weight = form.entries * form.dtype.itemsize / form.blocks / sum(tile.needs.values())
        for node, held in tile.holders.items():
            if node.working:
                pull[node] = pull.get(node, 0.0) + weight * (held & blocks).bit_count()
    return max(pull, key=pull.__getitem__) if pull else None


def dispatch(state: State) -> bool:
    """Fill the nodes that have room. Says whether that is done, or needs another turn."""
    rounds = [round for round in state.rounds if not round.blocked]
    for round in rounds:
        while round.pulls:
            (stage, vertex), claim = round.pulls.popitem()
            if claim.blocks and isinstance(claim.owner, Placement):
                _pull(state, claim.tile, claim.owner)
            else:
                state.unexamined[stage, vertex] = None
        stalled = all(each.stage.covers and each.starved for each in round.placements)
        if stalled and not (round.queue or round.expanding or state.unexamined):
            _wake_guards(state, round)
    rounds = [round for round in rounds if round.queue]
    if not rounds:
        return True
    if not all(_hurry(state, round, fed) for round in rounds for fed in (True, False)):
        return False
    for node in [node for node in state.roomy if not (node.working and load.has_room(node))]:
        del state.roomy[node]
    for takes, choose in _TURNS:
        if not any(round.queue for round in rounds):
            return True
        if not _fill(state, rounds, takes, choose):
            return False
    # A job with nothing running does not wait for another job's long vertices to end.
    for round in rounds:
        ready = None if round.placements else round.queue.best(fed=True)
        if ready is not None and (nodes := state.working_nodes()):
            home = ready.home if ready.home is not None and ready.home.working else None
            _start(state, round, ready, home or min(nodes, key=load.busyness))
    return not any(round.queue.best(fed=True) and not round.placements for round in rounds) or (
        not state.working_nodes()
    )


def _wake_guards(state: State, round: Round) -> None:
    """Nothing else is going to pull the sources that a check waits for, so it must do that."""
    for stage in round.live:
        if stage.trailing and state.working_nodes():
            stage.trailing = False
            waiting = (vertex for vertex, future in enumerate(stage.unplaced) if future)
            state.unexamined.update(dict.fromkeys((stage, vertex) for vertex in waiting))


def _hurry(state: State, round: Round, fed: bool) -> bool:
    """Send the first vertices home, room or not, while each would be the next to run there."""
    while (ready := round.queue.best(fed)) is not None and (home := ready.home) is not None:
        if not (home.working and load.would_lead(home, round, ready.priority, fed)):
            break
        if not _start(state, round, ready, home):
            return False
    return True


def _stolen(round: Round, node: NodeState) -> Ready | None:
    ready = round.queue.best(fed=True)
    if ready is None or ready.home is None or not ready.home.working:
        return ready
    worth = load.is_idle(node) or round.queue.waiting_at[ready.home] >= _WORTH_STEALING
    return ready if worth else None


# Idle nodes choose before any node preloads, and vertices that would wait for input come last.
_TURNS: tuple[tuple[Callable[[NodeState], bool], Chooser], ...] = (
    (load.is_idle, lambda round, node: round.queue.best_for(node, fed=True)),
    (load.is_idle, _stolen),
    (load.has_room, lambda round, node: round.queue.best_for(node, fed=True)),
    (load.has_room, _stolen),
    (load.can_wait, lambda round, node: round.queue.best_for(node, fed=False)),
    (load.can_wait, lambda round, node: round.queue.best(fed=False)),
)


def _fill(
    state: State, rounds: list[Round], takes: Callable[[NodeState], bool], choose: Chooser
) -> bool:
    """Hand out vertices one at a time: to the least busy node, from the least served job."""
    heap = [
        (load.busyness(node), order, node) for order, node in enumerate(state.roomy) if takes(node)
    ]
    heapify(heap)
    for _ in range(_PLACED_A_TURN):
        if not heap:
            return True
        _, order, node = heappop(heap)
        if not (node.working and takes(node)):
            continue
        if len(rounds) > 1:
            rounds.sort(key=lambda round: round.service)
        for round in rounds:
            ready = choose(round, node)
            if ready is not None:
                if not _start(state, round, ready, node):
                    return False
                heappush(heap, (load.busyness(node), order, node))
                break
    return False


def _start(state: State, round: Round, ready: Ready, node: NodeState) -> bool:
    """Place a queued vertex if it is still ready. Says whether the need is still closed."""
    stage, vertex = ready.vertex
    round.queue.discard(ready.vertex)
    graph = stage.graph
    if graph is None or stage.round is not round or not stage.unplaced[vertex]:
        return True
    if _readiness(stage, graph, vertex, round.pipelined, []) is not ready.fed:
        examine(state, stage, vertex)
        return True
    return _place(state, stage, graph, vertex, node, round, ready.priority, pulled=False)


def _pull(state: State, tile: TileState, reader: Placement) -> bool:
    stage, graph = tile.stage, tile.stage.graph
    if graph is None:
        return True
    vertex = tiles.maker_of(tile.name, graph)
    if not stage.unplaced[vertex]:
        return True
    return _place(state, stage, graph, vertex, reader.node, reader.round, reader.priority, True)


def _place(
    state: State,
    stage: StageState,
    graph: Graph,
    vertex: int,
    node: NodeState,
    round: Round,
    rank: Priority,
    pulled: bool,
) -> bool:
    template = graph.template(vertex)
    if template.repeat == "may differ" and not invalidation.clear_for_running(
        state, stage, graph, vertex
    ):
        state.unexamined[stage, vertex] = None
        return False
    node = checking.choose_node(state, stage, vertex, node)
    placement = orders.issue(state, stage, graph, vertex, node, round, rank, pulled)
    for claim in placement.claims.copy():
        if claim is None or not claim.blocks & ~claim.tile.out:
            continue
        if claim.tile.stage.pulled and not _pull(state, claim.tile, placement):
            # Something was condemned. Let the remaining sources find their reader afterwards.
            demand.end_placement(state, placement, abort=True)
            return False
    return True
