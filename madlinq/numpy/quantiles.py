"""Quantiles and medians, which are exact. The methods are those of Hyndman and Fan (1996)."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from madlinq.matrix import Matrix, as_matrix, iterative, keep, labelled, planned, zeros
from madlinq.numpy.arguments import Axes, no_out, operand, third_axis
from madlinq.numpy.indexing import take_along_axis
from madlinq.numpy.manipulation import broadcast_to
from madlinq.numpy.merging import sorted_lines
from madlinq.numpy.ordering import sort_flops, sort_rows
from madlinq.numpy.properties import hollow
from madlinq.numpy.selection import Steps, select
from madlinq.numpy.sorting import flat
from madlinq.numpy.statistics import weights_for
from madlinq.numpy.tilewise import as_lines, by_lines, room
from madlinq.ops import Cluster, Dense, TileType, tile_op

_MOST_SELECTED = 5
"""For more quantiles than this, sorting costs less than selecting each."""


def _plotted(alpha: float, beta: float) -> Callable[[Dense, Dense], Dense]:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _closest(n: Dense, q: Dense) -> Dense:
    place = n * q - 1 - 0.5
    return np.asarray(np.floor(place) + (place % 2 != 1), np.intp)


_PLACES: dict[str, Callable[[Dense, Dense], Dense]] = {
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1).astype(np.intp),
    "averaged_inverted_cdf": lambda n, q: n * q - 1,
    "closest_observation": _closest,
    "interpolated_inverted_cdf": _plotted(0, 1),
    "hazen": _plotted(0.5, 0.5),
    "weibull": _plotted(0, 0),
    "linear": lambda n, q: (n - 1) * q,
    "median_unbiased": _plotted(1 / 3, 1 / 3),
    "normal_unbiased": _plotted(3 / 8, 3 / 8),
    "lower": lambda n, q: np.floor((n - 1) * q).astype(np.intp),
    "higher": lambda n, q: np.ceil((n - 1) * q).astype(np.intp),
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "nearest": lambda n, q: np.around((n - 1) * q).astype(np.intp),
    "median": lambda n, q: (n - 1) * q,
}
"""Where a quantile lies among ``n`` sorted numbers. An integer needs no interpolation."""


@dataclass(frozen=True)
class Quantiles:
    """What is asked of each line. ``counts`` is a column, of the entries that are not NaN."""

    q: tuple[Any, ...]
    method: str
    skip_nan: bool
    dtype: np.dtype[Any]

    def _places(self, counts: Dense) -> Dense:
        return _PLACES[self.method](counts, np.array(self.q))

    def ranks(self, counts: Dense) -> Dense:
        """Those below the quantiles, and then those above."""
        below = np.floor(self._places(counts)).astype(np.intp)
        return np.hstack([below, below + 1]).clip(0, np.maximum(counts - 1, 0))

    def of(self, ranked: Dense, counts: Dense, length: int) -> Dense:
        """From the entries of those ranks."""
        (a, b), places = np.hsplit(ranked, 2), self._places(counts)
        share = places - np.floor(places)
        if places.dtype.kind in "iu":
            found = a
        elif self.method == "median":
            found = np.where(share, np.mean([a, b], axis=0), a)
        else:
            if self.method == "averaged_inverted_cdf":
                share = np.where(share, 1, 0.5)
            gap = (b - a).view(f"u{a.itemsize}") if a.dtype.kind == "i" else b - a
            up, down = (gap * x.astype(self.dtype) for x in (share, 1 - share))
            found = np.where(share < 0.5, a + up, b - down)
        return self.spoiled(found, counts, length)

    def spoiled(self, found: Dense, counts: Dense, length: int) -> Dense:
        bad = counts < (1 if self.skip_nan else length)
        return (np.where(bad, np.nan, found) if bad.any() else found).astype(self.dtype)


def _form(x: TileType, *_: TileType, asked: Quantiles) -> list[TileType]:
    return [x.fresh(cols=(len(asked.q),), dtype=asked.dtype, sparse=False)]


@tile_op(pure=True, name="quantile", out=_form, overwrites=(0,), flops=sort_flops)
def _of_lines(x: Dense, *weights: Dense, asked: Quantiles) -> list[Dense]:
    """The vectorised sort is quicker than NumPy's own partition."""
    if weights:
        numpys: Any = np.nanquantile if asked.skip_nan else np.quantile
        some = (x == x).any(axis=1)
        found = np.zeros((len(x), len(asked.q)), asked.dtype)
        if some.any():
            found[some] = numpys(
                x[some], asked.q, 1, method=asked.method, weights=weights[0][some]
            ).T
        return [asked.spoiled(found, (x == x).sum(axis=1, keepdims=True), x.shape[1])]
    x = sort_rows(x)
    counts, holed = np.full((len(x), 1), x.shape[1]), x[:, -1] != x[:, -1]
    counts[holed, 0] -= np.isnan(x[holed]).sum(axis=1)
    return [asked.of(np.take_along_axis(x, asked.ranks(counts), 1), counts, x.shape[1])]


@iterative(
    pure=True,
    out=lambda A, *_, asked, whole: zeros((1 if whole else len(A), len(asked.q)), asked.dtype),
)
def _quantile(A: Matrix, *weights: Matrix, asked: Quantiles, whole: bool) -> Steps:
    """Of long lines, or of the ``whole`` matrix as one."""
    length = A.size if whole else A.shape[1]
    selects = (whole or len(A) == 1) and len(asked.q) <= _MOST_SELECTED
    if selects and not weights and A.dtype.kind != "c":
        A = yield keep(A)
        counts = np.full((1, 1), length - (yield operand(np.isnan(A)).sum()))
        ranked = np.zeros((1, 2 * len(asked.q)), A.dtype)
        if counts.item() >= (1 if asked.skip_nan else length):
            ranked[0] = yield from select(A, asked.ranks(counts)[0], counts.item())
    else:
        lines = [flat(X)[None, :] if whole else X for X in (A, *weights)]
        S, *W = yield keep(sorted_lines(*lines, stable=False))
        counts = yield (S == S).sum(axis=1, keepdims=True)
        if W:
            ranks = yield from _weighted_ranks(S, W[0], counts, asked)
            return asked.spoiled((yield take_along_axis(S, ranks, 1)), counts, length)
        ranked = yield take_along_axis(S, asked.ranks(counts), 1)
    with np.errstate(all="ignore"):
        return asked.of(ranked, counts, length)


def _weighted_ranks(S: Matrix, W: Matrix, counts: Dense, asked: Quantiles) -> Steps:
    cdf = yield keep(operand(np.cumsum(W * (S == S) if asked.skip_nan else W, 1, float)))
    least, totals = yield W.min(), cdf[:, -1:]
    if least < 0:
        raise ValueError("Weights must be non-negative.")
    if not ((np.isfinite(totals) & (totals > 0)) | (counts == 0)).all():
        raise ValueError("Weights included NaN, inf or were all zero.")
    cdf = cdf / totals
    below = yield tuple(((cdf < q) | (cdf == 0)).sum(axis=1) for q in asked.q)
    return np.minimum(np.transpose(below), np.maximum(counts - 1, 0))


@planned(pure=True)
def _by_length(*fields: Matrix, asked: Quantiles, whole: bool, cluster: Cluster) -> Any:
    A = fields[0]
    if max(A.size if whole else A.shape[1], len(asked.q)) * len(fields) > room(cluster):
        return _quantile(*fields, asked=asked, whole=whole)
    lines = [flat(X)[None, :] if whole else X for X in fields]
    return by_lines(*lines, op=_of_lines, asked=asked)[0]


def _reduce(
    numpys: Any, a: Any, q: Any, axis: Axes, keepdims: bool, method: str, weights: Any = None
) -> Matrix:
    A, name = operand(a), numpys.__name__
    axes = normalize_axis_tuple(range(A.ndim) if axis is None else axis, A.ndim)
    q = np.asarray(q) if isinstance(q, Matrix) else q
    given, options = ((), {}) if "median" in name else ((q,), {"method": method})
    if np.ndim(q) + (A.ndim if keepdims else A.ndim - len(axes)) > 2:
        raise third_axis(f"np.{name}", "one q at a time, or keepdims=False")
    if np.ndim(q) > 1 or (A.ndim and not axes):
        raise NotImplementedError(f"{name} takes a vector of q, and at least one axis")
    if not (A.size and np.size(q)):
        with warnings.catch_warnings(action="ignore"):
            return as_matrix(numpys(hollow(A), *given, axis=axis, keepdims=keepdims, **options))
    # NumPy vets the arguments, and tells the dtype.
    trial = numpys(
        np.ones(1, A.dtype), *given, **options, **({} if weights is None else {"weights": [1]})
    )
    shares = np.true_divide(q, 100) if "percentile" in name else q
    asked = Quantiles(tuple(np.ravel(shares)), method, name.startswith("nan"), trial.dtype)
    fields = [A] if weights is None else [A, broadcast_to(weights_for(A, weights, axis), A.shape)]
    whole = len(axes) == A.ndim
    lines = fields if whole else [as_lines(X, axes[0]) for X in fields]
    found = _by_length(*map(labelled, lines), asked=asked, whole=whole)
    if whole:
        found = found[0] if np.ndim(q) else found[0, 0]
        return operand(found[(..., *[None] * A.ndim)] if keepdims else found)
    found = found.with_labels(lines[0].row_labels)
    return operand(
        found.T if np.ndim(q) or (keepdims and not axes[0]) else found if keepdims else found[:, 0]
    )


def _median(numpys: Any) -> Callable[..., Matrix]:
    def function(
        a: Any,
        axis: Axes = None,
        out: None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Matrix:
        no_out(out)
        return _reduce(numpys, a, 0.5, axis, keepdims, "median")

    return function


def _quantiles(numpys: Any) -> Callable[..., Matrix]:
    def function(
        a: Any,
        q: Any,
        axis: Axes = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Matrix:
        no_out(out)
        return _reduce(numpys, a, q, axis, keepdims, method, weights)

    return function


median, nanmedian = _median(np.median), _median(np.nanmedian)
quantile, nanquantile = _quantiles(np.quantile), _quantiles(np.nanquantile)
percentile, nanpercentile = _quantiles(np.percentile), _quantiles(np.nanpercentile)
