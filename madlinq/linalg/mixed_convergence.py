"""When a solution from single-precision factors is better than one from double-precision ones.

The first correction is the error that single-precision factors leave, for this very right-hand
side. Double-precision ones would leave about 2⁻²⁹ of it. An error of 2⁻³⁶ of it passes, in the
unknowns both with their scaling and without, if the backward error is below ε. Steps go on towards
an error of ε for as long as they gain, since elimination is at times exact.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, keep, program
from madlinq.ops import Axis, Dense, Layout, Tiles, TileType, tile_op
from madlinq.ops.reductions import combine

EPS = 2.0**-52
_GAIN = 2.0**-37
_PROBE_GAIN = 2.0**-16
"""The last column is random, and need only show that it converges."""
_PLAIN_GAIN = 2.0**-26
"""What residuals in double precision allow."""
_ILL = 1 / 128
"""The rate of a matrix whose condition number would use up the bits that one head gains."""
_MARGIN = 2
_GAUGES = 5


class Convergence:
    def __init__(self, scales: Matrix, sums: Matrix) -> None:
        self._scales, self._sums = scales, sums
        self._first: Any = None
        self._last: tuple[Matrix, Matrix] | None = None
        self._gain = self._rate = 1.0
        self._near = False
        self.growth = self.shortfall = 1.0
        """The size of the probe's solution, and the share of it that the factors alone gave."""

    @property
    def heads(self) -> int:
        """How many the next residual needs, lest its rounding hold the solution back."""
        if self._near or self._gain * self._rate**2 < _PLAIN_GAIN:
            return 2 if self._rate > _ILL else 1
        return 0

    def judged(
        self, X: Matrix, R: Matrix, Z: Matrix
    ) -> Generator[Any, Any, tuple[float, bool, Matrix]]:
        """The error of ``X`` over its goal, and whether it passes."""
        trusted = self.heads > 0
        Z, gauges = yield keep((Z, _gauges(self._sums, self._scales, X, Z, R)))
        sizes, steps, backward = np.split((yield gauges), [2, 4])
        with np.errstate(all="ignore"):
            self._note(sizes, steps)
            rounding, enough = EPS * sizes, _GAIN * self._first[1]
            # The last correction is added too, unless plain steps gain little.
            self._last = (X, Z) if self._rate < 1 / 4 else None
            goals = np.clip(enough, rounding, rounding / (self._rate if self._last else 1))
            allowed = _MARGIN * np.maximum(rounding, enough)
            goals[:, -1] = allowed[:, -1] = _PROBE_GAIN * self._first[1][:, -1]
            backward = _worst(backward[:, :-1], rounding[:1, :-1])
            error = np.maximum(_worst(steps, goals), backward)
            passes = bool(backward <= 1 and _worst(steps, allowed) <= 1)
        self._near = trusted or passes
        return float(error), trusted and passes, Z

    def _note(self, sizes: Dense, steps: Dense) -> None:
        """How the probe fares."""
        if self._first is None:
            self._first, self._rate = (sizes, steps), min(1, steps[0, -1] / sizes[0, -1])
        else:
            gain = steps[0, -1] / self._first[1][0, -1]
            self._gain, self._rate = (
                min(gain, self._gain),
                min(1, max(self._rate, gain / self._gain)),
            )
        self.growth = sizes[0, -1]
        self.shortfall = min(1, self._first[0][0, -1] / self.growth)

    def finished(self, X: Matrix) -> Any:
        """With its last correction, which is known to be tiny, and to be a gain."""
        return X + self._last[1] if self._last and self._last[0] is X else X


def _worst(errors: Dense, goals: Dense) -> Any:
    return np.where(errors == 0, 0, errors / goals).max()


@program(
    pure=True,
    name="norm",
    weight="light",
    axes="i.,i.,ij,ij,ij",
    out=lambda sums, scales, X, *_: Layout(Axis.whole(_GAUGES), X.cols, sums.dtype),
)
def _gauges(sums: Tiles, scales: Tiles, X: Tiles, Z: Tiles, R: Tiles) -> Tiles:
    found = Tiles.of(Layout(Axis.whole(_GAUGES), X.cols, sums.dtype))
    parts = (_measured(*(M[i, 0] for M in (sums, scales, X, Z, R))) for i in range(X.grid[0]))
    found[0, 0] = combine(*parts, how=np.maximum)
    return found


@tile_op(pure=True, name="norm", out=lambda sums, _, x, *__: TileType((_GAUGES,), x.cols, float))
def _measured(sums: Dense, scales: Dense, x: Dense, z: Dense, r: Dense) -> Dense:
    cols = scales[:, 1:]
    return np.array([abs(v).max(axis=0) for v in (x, x * cols, z, z * cols, r / sums[:, :1])])
