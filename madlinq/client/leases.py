"""Persisted matrices: their blocks stay on the nodes for as long as a lease is referred to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from madlinq.net.messages import Digests
from madlinq.plan.stage import Expr, Stage, is_persisted, lineage

PUBLISHED = object()
"""The holder of a published matrix, which any client of its cluster may use."""


@dataclass(eq=False, repr=False)
class Lease:
    """Keeps the outputs of one stage on the nodes."""

    holder: object
    bare: Stage
    """The same stage, with no lease on it or on anything that it was made from."""
    digests: dict[int, Digests]
    """By stage, what the functions and files behind it gave. Any scheduler holds them to it."""
    _release: Callable[[], object]
    cache: bool = False
    """The blocks may be evicted."""
    spent: bool = False
    """The next job that reads the blocks may have them, and so overwrite them."""

    def end(self) -> None:
        """Let the blocks go. A job that still reads the matrix then makes it again."""
        if self.holder is not None:
            self.holder = None
            self._release()

    __del__ = end

    def __reduce__(self) -> str:
        raise TypeError("a persisted Matrix cannot be sent to a node; pass it as an argument")


def leased(
    bare: Expr,
    holder: object,
    digests: dict[int, Digests],
    release: Callable[[], object],
    cache: bool = False,
) -> Expr:
    lease = Lease(holder, bare.stage, digests, release, cache)
    return bare._replace(stage=replace(bare.stage, lease=lease))


def reopened(cached: Expr) -> Expr:
    """A cached matrix as a stage to run, and so to check. Blocks that exist are not made again."""
    lease = cached.stage.lease
    assert isinstance(lease, Lease)
    # The scheduler knows the inputs for as long as the lease lasts, to which theirs refer.
    inputs = [leased(x, lease.holder, {}, partial(id, lease), True) for x in lease.bare.inputs]
    return cached._replace(stage=replace(lease.bare, inputs=tuple(inputs)))


def leases_of(stages: Sequence[Stage]) -> list[Lease]:
    return [stage.lease for stage in stages if isinstance(stage.lease, Lease)]


def is_cached(stage: Stage) -> bool:
    return isinstance(stage.lease, Lease) and stage.lease.cache


def digests_behind(exprs: Sequence[Expr]) -> dict[int, Digests]:
    return {id: d for lease in leases_of(lineage(exprs)) for id, d in lease.digests.items()}


def is_held_by(stage: Stage, holder: object) -> bool:
    return isinstance(stage.lease, Lease) and stage.lease.holder is holder


def without_leases(exprs: Sequence[Expr]) -> list[Expr]:
    """The same plan, such that remembering how to rebuild it keeps no persisted input alive."""
    stages = lineage(exprs)
    if not any(map(is_persisted, stages)):
        return list(exprs)
    bare: dict[Stage, Stage] = {}
    for stage in stages:
        if isinstance(stage.lease, Lease):
            bare[stage] = stage.lease.bare
        else:
            inputs = tuple(expr._replace(stage=bare[expr.stage]) for expr in stage.inputs)
            bare[stage] = stage if inputs == stage.inputs else replace(stage, inputs=inputs)
    return [expr._replace(stage=bare[expr.stage]) for expr in exprs]
