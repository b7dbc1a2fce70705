"""What a checker raises."""

from __future__ import annotations

from madlinq.sim.trace import BlockName


class Violation(Exception):
    def __init__(self, invariant: str, text: str, block: BlockName | None = None) -> None:
        super().__init__(f"{invariant}: {text}")
        self.invariant = invariant
        self.block = block


def lowest(blocks: int) -> int:
    """The first block of a set."""
    return max(0, (blocks & -blocks).bit_length() - 1)
