"""Persisted matrices: their blocks stay on the nodes for as long as a lease is referred to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from madlinq.plan.stage import Expr, Stage, is_persisted, lineage


class Lease:
    def __init__(self, holder: object, bare: Stage, release: Callable[[], None]) -> None:
        self.holder = holder
        self.bare = bare
        """The same stage, with no lease on it or on anything that it was made from."""
        self._release = release

    def __del__(self) -> None:
        self._release()

    def __reduce__(self) -> str:
        raise TypeError("a persisted Matrix cannot be sent to a node; pass it as an argument")


def leased(bare: Expr, holder: object, release: Callable[[], None]) -> Expr:
    return bare._replace(stage=replace(bare.stage, lease=Lease(holder, bare.stage, release)))


def holder_of(stage: Stage) -> object:
    return stage.lease.holder if isinstance(stage.lease, Lease) else None


def is_held_by(stage: Stage, holder: object) -> bool:
    return holder_of(stage) is holder


def without_leases(exprs: Sequence[Expr]) -> list[Expr]:
    """The same plan, such that remembering how to rebuild it keeps no persisted input alive."""
    bare: dict[Stage, Stage] = {}
    for stage in lineage(exprs, is_persisted):
        if isinstance(stage.lease, Lease):
            bare[stage] = stage.lease.bare
        else:
            inputs = tuple(expr._replace(stage=bare[expr.stage]) for expr in stage.inputs)
            bare[stage] = stage if inputs == stage.inputs else replace(stage, inputs=inputs)
    return [expr._replace(stage=bare[expr.stage]) for expr in exprs]
