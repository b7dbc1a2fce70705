"""Weighing what a persisted or cached matrix keeps alive so that it can be made again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from madlinq.client.cache_policy import may_differ
from madlinq.client.leases import Lease, is_cached
from madlinq.client.stand_ins import holdings
from madlinq.node.resources import machine_bytes
from madlinq.plan.program import Recipe
from madlinq.plan.stage import Expr, Stage, Upload, is_persisted, lineage

FREE_BYTES = 32 << 20
FREE_STAGES = 512
"""A history within both of these is not worth the two rounds that a checkpoint takes."""
_STAGE_BYTES = 64 << 10
"""To save this much takes about as long as to run a stage."""

_captured: WeakKeyDictionary[Recipe, dict[int, int]] = WeakKeyDictionary()


class History(NamedTuple):
    stages: set[int]
    arrays: dict[int, int]


NO_HISTORY = History(set(), {})

_histories: WeakKeyDictionary[Stage, History] = WeakKeyDictionary()
"""Of the latest matrices of each chain, so that a round does not walk the whole chain again."""


def is_new(expr: Expr) -> bool:
    """Whether it has yet to be persisted."""
    return not is_persisted(expr.stage) or is_cached(expr.stage)


def overdue(exprs: Sequence[Expr]) -> bool:
    """Whether these, once persisted, would be outweighed by the history that they inherit."""
    held = [stage for stage in lineage(exprs) if is_persisted(stage)]
    made_bytes = sum(expr.stored.stored_bytes for expr in exprs if is_new(expr))
    if not (held and made_bytes):
        return False
    bare = {stage.lease.bare for stage in held if isinstance(stage.lease, Lease)}
    history = _merged([_history(stage, bare) for stage in bare])
    held_bytes = sum(layout.stored_bytes for stage in held for layout in stage.layouts)
    return outweighs(history, made_bytes, held_bytes)


def extended(histories: Sequence[History], stages: Sequence[Stage]) -> History:
    """That of what these stages make of cached matrices."""
    # Looking for captured arrays is slow, and only uploads and users' functions have many.
    suspects = (s for s in stages if not s.inputs or may_differ(s))
    arrays = {key: n for stage in suspects for key, n in _arrays(stage).items()}
    return _merged([*histories, History({stage.id for stage in stages}, arrays)])


def outweighs(history: History, made_bytes: int, held_bytes: int = 0) -> bool:
    if len(history.stages) > FREE_STAGES + made_bytes // _STAGE_BYTES:
        return True
    arrays = list(history.arrays.values())
    # The largest array is let off, as it is often the operand that every turn of a loop reads.
    excess_bytes = sum(arrays) - max(arrays, default=0) - FREE_BYTES
    return excess_bytes > 0 and (excess_bytes > made_bytes + held_bytes or _crowd_client(arrays))


def _history(last: Stage, held: set[Stage]) -> History:
    """That of a bare stage. It takes the place of its ancestors', unless those are ``held`` too."""
    if (history := _histories.get(last)) is None:
        known: dict[Stage, History] = {}

        def is_known(stage: Stage) -> bool:
            if (found := _histories.get(stage)) is not None:
                known[stage] = found
            return found is not None

        stages = lineage([Expr(last)], is_known)
        arrays = {key: n for stage in stages for key, n in _arrays(stage).items()}
        # A published matrix stands for its lineage, which the scheduler keeps.
        depths = {x.id: holdings[x].depth if x in holdings else 1 for x in stages}
        ids = {id + n for id, depth in depths.items() for n in range(depth)}
        history = _merged([*known.values(), History(ids, arrays)])
        _histories[last] = history
        for stage in known.keys() - held:
            _histories.pop(stage, None)
    return history


def _merged(histories: Sequence[History]) -> History:
    merged = History(set(), {})
    for history in histories:
        merged.stages.update(history.stages)
        merged.arrays.update(history.arrays)
    return merged


def _crowd_client(arrays: Sequence[int]) -> bool:
    """A cluster's matrix may outweigh the client's memory. So may a memory map, harmlessly."""
    share_bytes = machine_bytes() // 8
    return sum(nbytes for nbytes in arrays if nbytes < share_bytes) > 2 * share_bytes


def _arrays(stage: Stage) -> dict[int, int]:
    """By identity, the size of each array that a stage uploads, or that its function captures."""
    body = stage.body
    if isinstance(body, Upload) or stage in holdings:
        return {id(body): stage.layouts[0].stored_bytes}
    if not isinstance(body, Recipe):
        return {}
    if body not in _captured:
        from madlinq.client.captured_arrays import arrays_in

        _captured[body] = {id(x): x.nbytes for x in arrays_in((body.program, body.params))}
    return _captured[body]
