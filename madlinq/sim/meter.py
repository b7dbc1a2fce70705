"""A quantity that changes in steps, such as the number of busy cores, over virtual time."""

from __future__ import annotations

from array import array

import numpy as np
from numpy.typing import NDArray

from madlinq.sim.clock import Clock


class Meter:
    def __init__(self, clock: Clock) -> None:
        self.level = 0.0
        self._clock = clock
        self._times_s = array("d", [clock.now_s])
        self._totals = array("d", [0.0])

    @property
    def active_s(self) -> float:
        """When it was last above zero."""
        return self._clock.now_s if self.level else self._times_s[-1]

    def set(self, level: float) -> None:
        if elapsed_s := self._clock.now_s - self._times_s[-1]:
            self._totals.append(self._totals[-1] + self.level * elapsed_s)
            self._times_s.append(self._clock.now_s)
        self.level = level

    def means(self, edges_s: NDArray[np.float64]) -> NDArray[np.float64]:
        """Its mean between each two of these times, none of which may be in the future."""
        self.set(self.level)
        return np.diff(np.interp(edges_s, self._times_s, self._totals)) / np.diff(edges_s)
