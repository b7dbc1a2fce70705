"""Which steps of a stage have run, so that a report can say how many ran again."""

ALL_STEPS = -1


class StepSets:
    """A set of steps for each vertex. Finished vertices share a few, and take a byte each."""

    __slots__ = ("_codes", "_known", "_others")

    def __init__(self, initial: int = 0) -> None:
        self._codes = bytearray()
        self._known = [initial]
        self._others: dict[int, int] = {}

    def add(self, vertex: int, steps: int, last: bool) -> int:
        """Note that steps have run, and return those of them that had run before."""
        if vertex >= len(self._codes):
            self._codes += bytes(vertex + 16 - len(self._codes))
        before = self._others.pop(vertex, self._known[self._codes[vertex]])
        now = before | steps
        if last and now not in self._known and len(self._known) < 256:
            self._known.append(now)
        if last and now in self._known:
            self._codes[vertex] = self._known.index(now)
        else:
            self._others[vertex] = now
        return before & steps


NO_STEPS = StepSets()
"""Of a stage with no history. Nothing is added to it."""
