"""What stands for a published matrix in the plans of a client that has got it.

It has the id of the real stage, which the scheduler knows, and no lineage. The publication is held
for as long as any plan refers to it, as an array is that a matrix was made from.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn
from weakref import WeakKeyDictionary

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
        self._release = release

    def __del__(self) -> None:
        self._release()


holdings: WeakKeyDictionary[Stage, Holding] = WeakKeyDictionary()


def _published(name: str) -> NoReturn:
    """Only a scheduler that does not know the real stage runs this."""
    raise JobFailed(
        f"the published {name!r} is not on this cluster: it was got from another, or was lost "
        "with the scheduler and all nodes, or was unpublished while this client was away"
    )


_ABSENT = Program(_published, Tiles, "light", check=RECOMPUTE)


def is_stand_in(stage: Stage) -> bool:
    return stage.program is _ABSENT


def stand_in(holding: Holding, id: int, layouts: tuple[Layout, ...], output: int) -> Expr:
    stage = Stage(id, Recipe(_ABSENT, {"name": holding.name}, (), layouts), (), layouts)
    holdings[stage] = holding
    return leased(Expr(stage, output), PUBLISHED, {}, lambda: None)
