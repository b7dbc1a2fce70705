"""Which matrices of a job are worth keeping as cache, and how firmly.

Costs are rough, and in flops. A large matrix must cost several times as much as the copy that its
last reader makes, which could otherwise have overwritten it.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from madlinq.net.messages import Keep, NodeInfo
from madlinq.ops.operation import FLOPS_PER_ENTRY
from madlinq.ops.programs.retiling import RETILE
from madlinq.plan.cluster import Cluster
from madlinq.plan.interest import Name, name_of
from madlinq.plan.stage import Expr, Iteration, Stage, Upload, is_persisted

_SMALL_BYTES = 1 << 20
_TRIFLING_BYTES = 1 << 17
_TRIFLING_STAGES = 5
"""An array that is sent to the nodes takes two."""
_COSTLY = 500.0
"""For each entry."""
_DEAR = 8000.0
"""For each entry: several times what it takes to write one to disk and read it back."""
_FACTOR_PENALTY = 8
"""To make a few blocks of a factor again is to make most of it again."""
_SPARSE_PENALTY = 10


class Room(NamedTuple):
    """The largest matrix, in bytes, that counts as small, that may stay in memory, and on disk."""

    small: int
    memory: int
    disk: int

    @classmethod
    def of(cls, cluster: Cluster, nodes: Sequence[NodeInfo]) -> Room:
        memory = sum(node.memory for node in nodes) or cluster.memory * cluster.nodes
        disk = sum(node.disk for node in nodes)
        return cls(min(_SMALL_BYTES, cluster.memory // 16), memory // 2, max(memory, disk) // 4)


def choose(
    made: Sequence[Expr],
    cached: Mapping[Name, float],
    exposed: Collection[Name],
    persisted: Collection[Name],
    delivered: Collection[Name],
    room: Room,
    again: Collection[Name] = (),
) -> dict[Name, tuple[Keep, float]]:
    """What to keep of the expressions that a job makes, and its cost. They follow their inputs.

    ``cached`` has the cost of those that it starts from. The program can still ask for those that
    are ``exposed``, and so for the inputs of any of them that is neither kept nor ``persisted``.
    One that is made ``again``, since an earlier job did not keep it, is worth room however cheap.
    """
    costs = dict(cached)
    worth: dict[Name, Keep | None] = dict.fromkeys(cached, "drop")
    for expr in made:
        name, nbytes = name_of(expr), expr.stored.stored_bytes
        # An input that is kept anyway, or that is better kept instead, need not be made again.
        behind = [
            costs.get(name_of(x), 0.0)
            for x in expr.stage.inputs
            if not (worth.get(its := name_of(x)) and _stands(x, its in exposed, nbytes))
        ]
        cost = costs[name] = _cost(expr.stage) + max(behind, default=0.0)
        worth[name] = _firmness(expr, cost, name in delivered, name in again, room)
    chosen, wanted = {}, set(exposed)
    for expr in reversed(made):
        if (name := name_of(expr)) not in wanted or name in persisted:
            continue
        if keep := worth[name] or ("name" if may_differ(expr.stage) else None):
            chosen[name] = keep, costs[name]
        if not worth[name]:
            wanted.update(map(name_of, expr.stage.inputs))
    return chosen


def is_trifling(stages: Sequence[Stage]) -> bool:
    """Whether a plan is a step or two on the client's small arrays: sooner done again than kept."""
    return len(stages) <= _TRIFLING_STAGES and not any(
        runs_once(stage)
        or not (stage.inputs or isinstance(stage.body, Upload))
        or any(x.tiles > 1 or x.nbytes > _TRIFLING_BYTES for x in stage.layouts)
        or any(is_persisted(x.stage) for x in stage.inputs)
        for stage in stages
    )


def runs_once(stage: Stage) -> bool:
    """Whether all its outputs are kept together, since a second run would be another."""
    return isinstance(stage.body, Iteration) or may_differ(stage)


def has_check(expr: Expr, room: Room) -> bool:
    """Whether it is large, and of a stage that a job which needs all of it would check whole."""
    heavy = expr.stage.program is not None and expr.stage.program.weight == "heavy"
    return heavy and expr.stored.stored_bytes > room.small and not may_differ(expr.stage)


def _is_source(stage: Stage) -> bool:
    """However it has been cut since."""
    while stage.program is RETILE:
        stage = stage.inputs[0].stage
        if is_persisted(stage):
            return False
    uploads = (isinstance(x.stage.body, Upload) for x in stage.inputs)
    return not isinstance(stage.body, Iteration) and all(uploads)


def _stands(expr: Expr, exposed: bool, reader_bytes: float) -> bool:
    return exposed or 2 * expr.stored.stored_bytes < reader_bytes


def _firmness(expr: Expr, cost: float, delivered: bool, again: bool, room: Room) -> Keep | None:
    nbytes, entries = expr.stored.stored_bytes, expr.stored.entries
    if _is_source(expr.stage):
        return None  # A source is read when it is wanted, so that a change to it is noticed.
    if nbytes <= room.small:
        return "spill"
    if cost >= _DEAR * entries and nbytes <= room.disk and not delivered:
        return "spill"
    pays = cost >= _COSTLY * entries or (again and not delivered)
    return "drop" if pays and nbytes <= room.memory else None


def _cost(stage: Stage) -> float:
    if (program := stage.program) is None:
        return math.inf if isinstance(stage.body, Iteration) else 0.0
    layouts = [*(expr.stored for expr in stage.inputs), *stage.layouts]
    sizes = [float(layout.entries) for layout in layouts]
    passes = FLOPS_PER_ENTRY * sum(sizes)
    if program.weight != "heavy" or not stage.inputs:
        return max(passes, _COSTLY * sizes[-1] * may_differ(stage))
    if any(layout.sparse for layout in layouts) and not program.fills:
        return _SPARSE_PENALTY * passes
    # This is exact for a product, and within a small factor for a factorisation.
    first, last, made = sizes[0], sizes[len(stage.inputs) - 1], max(sizes[len(stage.inputs) :])
    if len(stage.inputs) == 1:
        last = min(layouts[0].shape) ** 2
    flops = 2 * math.sqrt(first * last * made)
    return passes + flops * (_FACTOR_PENALTY if program.fills else 1)


def may_differ(stage: Stage) -> bool:
    """Whether a user's function makes it. Its cost is then unknown too."""
    if not (stage.program and stage.inputs):
        return False
    return not (stage.program.pure and getattr(stage.params.get("op"), "pure", True))
