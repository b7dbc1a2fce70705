"""What the scheduler remembers while it checks a stage, and while it suspects one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from madlinq.fgp.audits import Sketch, VertexRun

if TYPE_CHECKING:
    from madlinq.scheduler.frontier import Placement
    from madlinq.scheduler.stages import StageState


class Case(Struct, eq=False):
    """A vertex that has failed a step check or an audit, and has not come out right since."""

    failed_on: list[str] = []
    runs: list[VertexRun] = []
    blocks: int = 0
    """The outputs that those runs made."""
    audits: int = 0

    def reopen(self) -> None:
        """The vertex is to get other inputs, so its next runs cannot be compared with these."""
        self.blocks = self.audits = 0


class Standing(Struct, eq=False):
    """The standing of one stage."""

    guards: dict[StageState, None] = {}
    """The checks that cover it, and have not been found inconclusive."""
    ran_on: dict[str, bool] = {}
    """The nodes that ran its steps, and whether all those steps were checked."""
    suspect: bool = False
    """It is running again, with every step check on."""
    avoid: str = ""
    went_astray: bool = False
    """Its first run ended in an error or an overflow, which was a fault if the second passes."""
    erratic: bool = False
    """It has a user's operation that does not repeat itself, and so cannot be audited."""
    cases: dict[int, Case] = {}
    awaited: dict[int, tuple[int, list[Audit]]] = {}
    """For a vertex that has failed: how many losses there had been, and the audits then open."""


class Audit(Struct, eq=False):
    """One vertex run twice. The replica's outputs are only sketched, and never stored."""

    primary: Placement
    replica: Placement
    blocks: int
    optional: bool
    """It only fills idle threads: it is charged to no budget, and nothing waits for it."""
    sketches: dict[Placement, Sketch] = {}


class Coverage(Struct, eq=False):
    """What a round has spent on a stage, and how much of that under step checks or audits."""

    name: str
    flops: float = 0.0
    effort: float = 0.0
    checked: float = 0.0
    """Of the effort."""

    @property
    def checked_flops(self) -> float:
        return self.flops * min(1.0, self.checked / self.effort) if self.effort else 0.0
