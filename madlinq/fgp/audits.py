"""Who is right when runs of one vertex disagree, and what is left of an audit that is cut short."""

import math
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

REPEATS = 3
"""A vertex that fails its check this often, on as many nodes as there are, has a bug."""

Sketch = tuple[float, float, float, int]
"""Of a vertex's output: a random projection's real and imaginary parts, how far rounding may move
them, and the number of entries that are not finite."""


class VertexRun(NamedTuple):
    node: str
    sketch: Sketch


def agree(a: Sketch, b: Sketch) -> bool:
    return a[3] == b[3] and math.hypot(a[0] - b[0], a[1] - b[1]) <= min(a[2], b[2])


def majority(runs: Sequence[VertexRun], distrusted: Collection[str]) -> Sketch | None:
    """The result that has the best support, if one has better than any other.

    Support is counted in trusted nodes first, and then in whether the result ever repeated. One
    node's word prevails only over nodes that are distrusted or have contradicted themselves: an
    operation may rightly give each node a result of its own.
    """

    def support(run: VertexRun) -> tuple[int, bool]:
        alike = [other for other in runs if other is run or agree(run.sketch, other.sketch)]
        repeats = len(alike) > 1
        return repeats * len({other.node for other in alike} - set(distrusted)), repeats

    def discredited(run: VertexRun) -> bool:
        own = (other for other in runs if other.node == run.node)
        return run.node in distrusted or any(not agree(run.sketch, other.sketch) for other in own)

    best = max(runs, key=support)
    rivals = [run for run in runs if run is not best and not agree(run.sketch, best.sketch)]
    seconded = any(run.node != best.node and run not in rivals for run in runs)
    wins = support(best)[1] and all(
        support(run) < support(best) and (seconded or discredited(run)) for run in rivals
    )
    return best.sketch if wins else None


def verdict(
    runs: Sequence[VertexRun], audits: int, distrusted: Collection[str], may_differ: bool = False
) -> tuple[Literal["stands", "again", "erratic", "bug"], list[str]]:
    """What follows a vertex's audits so far, and who is to blame. The last run is the replica's."""
    right = majority(runs, distrusted)
    if right is not None and agree(runs[-2].sketch, right):
        return "stands", [run.node for run in runs if not agree(run.sketch, right)]
    if right is None and audits > 1 and may_differ:
        return "erratic", []
    return "bug" if audits > REPEATS else "again", []


def unvouched(blocks: int, owed: bool) -> int:
    """What to condemn of an audit that will have no verdict, unless it was a mere sample.

    Blocks that were never reported count too: a node serves whatever it holds.
    """
    return blocks if owed else 0
