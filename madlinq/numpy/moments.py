"""Means, variances and covariances in one pass, whatever the data's offset.

A state has a column for each variable. Its rows are the count, a centre near the mean, the sum of
the deviations from that centre, and the sums of their products. Since the deviations' own sum is
kept, rounding the centre costs nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from madlinq.numpy.folding import Fold
from madlinq.ops import Block, Dense, blocks
from madlinq.ops.windows import WINDOW_ENTRIES, Window, reduced

_GRAM_ROWS = 2048
_SAMPLED_ROWS = 32


@dataclass(frozen=True)
class Moments(Fold):
    """The ``"mean"``, ``"var"`` or ``"std"`` of each column, or with a width of 1 of all."""

    statistic: str
    skip_nan: bool = False
    ddof: float = 0

    def state_height(self, rows: range) -> int:
        return 3 + len(rows)

    def start(self, parts: Sequence[Block], rows: range) -> Dense:
        (x,) = parts
        if blocks.is_sparse(x):
            return self._of_sparse(x.tocoo())
        x = x.ravel("K")[:, None] if self.width else x
        plain = x.dtype == self.working and x.dtype.kind == "f" and x.size > WINDOW_ENTRIES
        if plain and (state := self._about_a_guess(x)) is not None:
            return state
        return reduced([x], 0, lambda at: self._of_dense(x[at]), self.merge)

    def _about_a_guess(self, x: Dense) -> Dense | None:
        """With one centre for all the windows, from a sample. ``None`` if that will not do."""
        state = np.zeros((4, x.shape[1]), self.working)
        guess = x[:: max(1, len(x) // _SAMPLED_ROWS)].mean(axis=0)
        if not np.isfinite(guess).all():
            return None
        state[0], spread = len(x), self.statistic != "mean"
        state[1] = guess if spread else 0

        def sums(at: Window) -> Dense:
            deviations = x[at] - guess[at[1]] if spread else x[at]
            found = np.zeros((2, deviations.shape[1]), self.working)
            found[0] = _column_sums(deviations)
            if spread:
                found[1] = _column_squares(deviations)
            return found

        state[2:] = reduced([x], 0, sums, np.add.reduce)
        # Within a deviation of the mean, a centre costs one bit at most.
        near = np.square(state[2]) <= state[3] * (len(x) / 2) if spread else True
        return state if np.all(near) and np.isfinite(state).all() else None

    def _of_dense(self, x: Dense) -> Dense:
        return self._state(x, len(x), _column_sums, slice(None))

    def _of_sparse(self, x: Any) -> Dense:
        width = self.width or x.shape[1]
        columns = np.zeros(x.nnz, np.intp) if self.width else x.col

        def total(values: Dense) -> Dense:
            sums = np.zeros(width, values.dtype)
            np.add.at(sums, columns, values)
            return sums

        stored, zeros = np.bincount(columns, minlength=width), np.zeros((4, width), self.working)
        zeros[0] = float(x.shape[0]) * (x.shape[1] // width) - stored
        return self.merge([self._state(x.data, stored, total, columns), zeros])

    def _state(self, x: Dense, count: Any, total: Callable[[Dense], Dense], columns: Any) -> Dense:
        """``total`` adds up each column's values, and ``columns`` takes each value's centre."""
        x = x.astype(self.working, copy=False)
        sums, missing = total(x), None
        if self.skip_nan and np.isnan(sums).any():
            missing = np.isnan(x)
            x, count = np.where(missing, 0, x), count - total(missing.astype(float))
            sums = total(x)
        state = np.zeros((4, len(sums)), self.working)
        state[0], state[2] = count, sums
        if self.statistic != "mean":
            state[1] = sums / np.maximum(count, 1)
            x = x - state[1][columns]
            if missing is not None:
                x *= ~missing
            state[2] = total(x)
            state[3] = total(np.multiply(x, x.conj(), out=x))
        return state

    def merge(self, states: Sequence[Dense]) -> Dense:
        if len(states) == 1 or self.statistic == "mean":
            return super().merge(states)
        counts, centres, sums = np.stack([state[:3] for state in states], axis=1)
        count = counts.real.sum(0)
        centre = (counts.real / np.maximum(count, 1) * centres).sum(0)
        shifts = centres - centre
        moved = counts.real * shifts
        # Where this overflows, so does the larger term beside it, and both signs would give NaN.
        cross = self._products(shifts, sums) + self._products(sums, shifts)
        cross[~np.isfinite(cross)] = 0
        squares = sum(state[3:] for state in states) + self._products(moved, shifts) + cross
        return np.vstack([count, centre, (sums + moved).sum(0), squares])

    def _products(self, a: Dense, b: Dense) -> Dense:
        return np.asarray((a * b.conj()).sum(0, keepdims=True))

    def _about_the_mean(self, state: Dense) -> Dense:
        count, excess = state[0].real, self._products(state[2:3] / state[0].real, state[2:3])
        squares = state[3:] - np.where(np.isfinite(excess), excess, 0)
        freedom = count - self.ddof
        return np.asarray(squares / np.where(freedom > 0, freedom, np.nan if self.skip_nan else 0))

    def finish(self, state: Dense) -> Dense:
        if self.statistic == "mean":
            return np.asarray(state[2:3] / state[0].real)
        variance = np.maximum(self._about_the_mean(state).real, 0)
        return np.asarray(np.sqrt(variance) if self.statistic == "std" else variance)


@dataclass(frozen=True)
class Comoments(Moments):
    """The covariances of the columns, from blocks of whole rows."""

    def start(self, parts: Sequence[Block], rows: range) -> Dense:
        x = blocks.dense(parts[0])
        state = np.zeros((3 + len(rows), len(rows)), self.working)
        state[0], state[1] = len(x), _column_sums(x.astype(self.working, copy=False)) / len(x)
        step = max(_GRAM_ROWS, (_GRAM_ROWS << 5) // len(rows))
        for top in range(0, len(x), step):
            deviations = x[top : top + step] - state[1]
            state[2] += _column_sums(deviations)
            state[3:] += self._products(deviations, deviations)
        return state

    def _products(self, a: Dense, b: Dense) -> Dense:
        return np.asarray(a.T @ b.conj())

    def finish(self, state: Dense) -> Dense:
        covariance = self._about_the_mean(state)
        return np.asarray(covariance / 2 + covariance.T.conj() / 2)


def _column_sums(x: Dense) -> Dense:
    """NumPy adds in pairs along the memory, and slowly across it, where BLAS is quick."""
    return np.asarray(x.sum(0) if _adds_in_pairs(x) else np.ones(len(x), x.dtype) @ x)


def _column_squares(x: Dense) -> Dense:
    """Of real numbers, which it may destroy."""
    if _adds_in_pairs(x):
        return np.asarray(np.square(x, out=x).sum(0))
    return np.asarray(np.einsum("ij,ij->j", x, x))


def _adds_in_pairs(x: Dense) -> bool:
    return bool(x.shape[1] == 1 or x.strides[0] <= x.itemsize or x.dtype.kind == "c")
