"""The rule by which every iteration notices that it is getting nowhere.

An error that stops falling may be on a plateau, from which it will fall again. So a stall alone
ends nothing: the iteration must also find its cause, which is mostly that only rounding is left.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from madlinq.errors import NotConverged


@dataclass
class Stall:
    """Progress is an error below ``gain`` times the last that counted as progress."""

    patience: int
    gain: float = 0.5
    best: float = math.inf
    since: int = 0

    def stalled(self, error: float, used: int) -> bool:
        """Whether ``patience`` iterations, and a fifth of all those ``used``, have made none."""
        if error < self.gain * self.best:
            self.best, self.since = error, used
        return used - self.since >= max(self.patience, used / 5)


def out_of_reach(what: str, error: float, option: str, dtype: np.dtype[Any]) -> NotConverged:
    """The error for a tolerance that was asked for, and is below what rounding allows."""
    wide = np.promote_types(dtype, float)
    return NotConverged(
        f"{what} stalled at {error:.1e}, the least that {dtype} allows here; "
        f"pass a larger {option}=" + (f", or use {wide}" if wide != dtype else "")
    )
