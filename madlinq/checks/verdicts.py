"""How a check speaks up, and who is right when runs of one vertex disagree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

Sketch = tuple[float, float, float, int]
"""Of a vertex's output: a random projection's real and imaginary parts, how far rounding may move
them, and the number of entries that are not finite."""


class CheckFailed(Exception):
    """A stage's result is wrong. It says where."""


class StepFailed(Exception):
    """One kernel call's result is wrong. It says which block that is."""


class Inconclusive(Exception):
    """A check cannot tell, for its input is not finite or nearly overflows."""


class Damaged(Exception):
    """The input in this place is not the block that was stored."""

    def __init__(self, place: int) -> None:
        super().__init__(place)
        self.place = place


class Run(NamedTuple):
    node: str
    sketch: Sketch


def agree(a: Sketch, b: Sketch) -> bool:
    return a[3] == b[3] and math.hypot(a[0] - b[0], a[1] - b[1]) <= min(a[2], b[2])


def majority(runs: Sequence[Run], distrusted: Sequence[str]) -> Sketch | None:
    """The result that has the best support, if one has better than any other.

    Support is counted in trusted nodes first, and then in whether the result ever repeated. One
    node's word prevails only over nodes that are distrusted or have contradicted themselves: an
    operation may rightly give each node a result of its own.
    """

    def support(run: Run) -> tuple[int, bool]:
        alike = [other for other in runs if other is run or agree(run.sketch, other.sketch)]
        repeats = len(alike) > 1
        return repeats * len({other.node for other in alike} - set(distrusted)), repeats

    def discredited(run: Run) -> bool:
        own = (other for other in runs if other.node == run.node)
        return run.node in distrusted or any(not agree(run.sketch, other.sketch) for other in own)

    best = max(runs, key=support)
    rivals = [run for run in runs if run is not best and not agree(run.sketch, best.sketch)]
    seconded = any(run.node != best.node and run not in rivals for run in runs)
    wins = support(best)[1] and all(
        support(run) < support(best) and (seconded or discredited(run)) for run in rivals
    )
    return best.sketch if wins else None
