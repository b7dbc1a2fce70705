"""How an iteration's residual has fallen, in a bounded number of points."""

from __future__ import annotations

MAX_POINTS = 200

Point = tuple[float, int, float, float]
"""time_s, iteration, residual and goal."""


class Residuals:
    """It keeps ever fewer of the points, and always the latest."""

    def __init__(self) -> None:
        self.latest: Point | None = None
        self._points: list[Point] = []
        self._seen, self._stride = 0, 1

    def add(self, time_s: float, reading: tuple[int, float, float]) -> None:
        if self.latest is not None and self.latest[1:] == reading:
            return
        self.latest = (round(time_s, 4), *reading)
        if not self._seen % self._stride:
            self._points.append(self.latest)
        self._seen += 1
        if len(self._points) == MAX_POINTS:
            self._points, self._stride = self._points[::2], 2 * self._stride

    def points(self) -> list[Point]:
        kept = [point for point in self._points if point is not self.latest]
        return [*kept, self.latest] if self.latest else []
