"""When each node's threads ran steps, in a bounded number of spans."""

from __future__ import annotations

from typing import Any

MAX_SPANS = 3000
_FINEST_S = 0.004
"""A node's report covers up to this much time, so its steps cannot be told apart more finely."""
_LATE_S = 0.05
"""A report is seldom later than this."""
_LONG_S = 0.5
_MAX_LANES = MAX_SPANS // 4
"""Of all nodes together. Beyond that, a node's threads share the lanes that it has."""

Span = list[Any]
"""start_s, end_s, busy_s, steps, steps redone, and the operation that took most of the time."""


class Timeline:
    """Steps shorter than the resolution share a span, and that doubles when there are too many."""

    def __init__(self) -> None:
        self.resolution_s = _FINEST_S
        self.lanes: dict[str, list[list[Span]]] = {}
        self._spans = self._lanes = 0

    def add(self, node: str, threads: int, span: Span) -> None:
        lanes = self.lanes.get(node)
        if lanes is None:
            if self._lanes >= 2 * _MAX_LANES:
                return
            lanes = self.lanes[node] = []
        # Reports come a little late, so one step may seem to start before the last has ended.
        start_s = span[0] + min(span[2] / 4, _LATE_S)
        for lane in lanes:
            if self._merge(lane[-1], span):
                return
            if lane[-1][1] <= start_s:
                break
        else:
            lane = min(lanes, key=lambda lane: lane[-1][1], default=[])
            # While a long step ran, short ones that were reported together may have taken its lane.
            ousted = threads > 1 and lanes and lane[-1][1] - span[0] > max(_LONG_S, span[2] / 20)
            most = 2 * threads if ousted else threads
            if not lanes or (len(lanes) < most and self._lanes < _MAX_LANES):
                lanes.append(lane := [])
                self._lanes += 1
        span[0] = max(span[0], lane[-1][1] if lane else 0.0)
        lane.append(span)
        self._spans += 1
        while self._spans > MAX_SPANS:
            self._coarsen()

    def _merge(self, last: Span, span: Span) -> bool:
        if span[1] - last[0] > self.resolution_s or last[2] + span[2] > self.resolution_s:
            return False
        if span[2] > last[2]:
            last[5] = span[5]
        last[1] = span[1]
        last[2] += span[2]
        last[3] += span[3]
        last[4] += span[4]
        return True

    def _coarsen(self) -> None:
        self.resolution_s *= 2
        self._spans = 0
        for lanes in self.lanes.values():
            for lane in lanes:
                kept = lane[:1]
                for span in lane[1:]:
                    if not self._merge(kept[-1], span):
                        kept.append(span)
                lane[:] = kept
                self._spans += len(kept)

    def plain(self) -> list[dict[str, Any]]:
        def rounded(lane: list[Span]) -> list[Span]:
            return [[round(s[0], 5), round(s[1], 5), round(s[2], 6), *s[3:]] for s in lane]

        return [
            {"node": node, "lanes": [rounded(lane) for lane in lanes]}
            for node, lanes in sorted(self.lanes.items())
        ]
