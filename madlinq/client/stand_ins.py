"""What stands for another client's matrix: one that is published, or lent to Dask's workers.

It has the id of the real stage, which the scheduler knows, and no lineage. A publication is held
for as long as any plan refers to it, as an array is that a matrix was made from.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn
from weakref import WeakKeyDictionary, finalize

from madlinq.client.leases import PUBLISHED, leased
from madlinq.errors import JobFailed
from madlinq.net.messages import Publication
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.tile import Tiles
from madlinq.plan.layout import Layout
from madlinq.plan.program import Program, Recipe
from madlinq.plan.stage import Expr, Stage


class Holding:
    def __init__(self, publication: Publication, release: Callable[[], object]) -> None:
        self.description, self.depth = publication.description, publication.depth
        self.name = publication.info.name
        finalize(self, release).atexit = False


holdings: WeakKeyDictionary[Stage, Holding] = WeakKeyDictionary()


def _published(error: type[Exception], message: str) -> NoReturn:
    """Only a scheduler that does not know the real stage runs this."""
    raise error(message)


_ABSENT = Program(_published, Tiles, "light", check=RECOMPUTE)


def is_stand_in(stage: Stage) -> bool:
    return stage.program is _ABSENT


def stand_in(id: int, layouts: tuple[Layout, ...], error: type[Exception], message: str) -> Stage:
    params = {"error": error, "message": message}
    return Stage(id, Recipe(_ABSENT, params, (), layouts), (), layouts)


def got(holding: Holding, id: int, layouts: tuple[Layout, ...], output: int) -> Expr:
    absent = (
        f"the published {holding.name!r} is not on this cluster: it was got from another, or was "
        "lost with the scheduler and all nodes, or was unpublished while this client was away"
    )
    stage = stand_in(id, layouts, JobFailed, absent)
    holdings[stage] = holding
    return leased(Expr(stage, output), PUBLISHED, {}, lambda: None)
