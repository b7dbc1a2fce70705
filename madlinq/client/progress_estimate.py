"""The share of a job that is done, while it is unknown how many rounds are to come."""

from __future__ import annotations

import math

from madlinq.plan.stage import Converging

_HALFWAY = 12
"""With nothing to go by, a job is half done after so many rounds, and two thirds after twice."""
_OF_THE_REST = 0.95
_BULK = 0.7
"""Of what is left, for the round that does most of an iteration's work."""


class ShareGauge:
    """An iteration that reports its error has done the share that it has gained of the digits."""

    def __init__(self) -> None:
        self.latest: Converging | None = None
        self.bulk = False
        """Whether the round at hand is that one."""
        self._rounds = 0
        self._share = self._base = self._first = self._gained = 0.0

    @property
    def text(self) -> str:
        return str(self.latest or "")

    def note(self, news: Converging) -> None:
        if self.latest is None or news.iteration <= self.latest.iteration:
            self._base, self._first, self._gained = self._share, 0.0, 0.0
        self.latest, goal = news, max(news.goal, 1e-300)
        if 0 < news.residual < math.inf:
            self._first = max(self._first, news.residual)
            if self._first > goal:
                digits = math.log(self._first) - math.log(max(news.residual, goal))
                self._gained = digits / (math.log(self._first) - math.log(goal))

    def begin_round(self, share: float) -> float:
        """The share that is done, which is at least the one given."""
        self._rounds += 1
        self._share = max(share, self._base + (1 - self._base) * _OF_THE_REST * self._gained)
        return self._share

    def reach(self, share: float) -> float:
        """The share that a round stands for."""
        if self.bulk:
            return (1 - share) * _BULK
        return 0.0 if self.latest else (1 - share) / (_HALFWAY + self._rounds)
