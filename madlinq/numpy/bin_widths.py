"""The rules that choose the width of a histogram's bins from the entries, as in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, compute
from madlinq.numpy.quantiles import percentile
from madlinq.numpy.statistics import std


def _sturges(A: Matrix, span: Any) -> Any:
    return span / (np.log2(A.size) + 1)


def _freedman_diaconis(A: Matrix, span: Any) -> Any:
    return 2.0 * np.subtract(*percentile(A, [75, 25]).compute()) * A.size ** (-1 / 3)


def _doane(A: Matrix, span: Any) -> Any:
    n, sigma = A.size, std(A)
    spread, skewness = compute(sigma, (((A - A.mean()) / sigma) ** 3).mean())
    if n <= 2 or not spread > 0:
        return 0
    error = np.sqrt(6.0 * (n - 2) / ((n + 1.0) * (n + 3)))
    return span / (1 + np.log2(n) + np.log2(1 + abs(skewness) / error))


def _auto(A: Matrix, span: Any) -> Any:
    return min(max(_freedman_diaconis(A, span), span / np.sqrt(A.size) / 2), _sturges(A, span))


RULES: dict[str, Callable[[Matrix, Any], Any]] = {
    "auto": _auto,
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": lambda A, span: span / (2.0 * A.size ** (1 / 3)),
    "scott": lambda A, span: (24.0 * np.pi**0.5 / A.size) ** (1 / 3) * std(A).compute(),
    "sqrt": lambda A, span: span / np.sqrt(A.size),
    "sturges": _sturges,
}
"""Each is given the entries, and the distance from the least to the greatest."""


def bin_count(A: Matrix, rule: str, range: Any) -> int:
    """How many equal bins the rule asks for. It looks only at the entries within ``range``."""
    np.histogram_bin_edges([], rule, range)  # For NumPy's errors.
    if rule not in RULES:
        raise NotImplementedError(f"bins={rule!r} makes a histogram for each number of bins")
    if range is not None:
        A = A[(range[0] <= A) & (range[1] >= A)]
    if not A.size:
        return 1
    ends = np.array(compute(A.min(), A.max()))
    np.histogram_bin_edges(ends, 1, range)
    whole = A.dtype.kind in "iu"
    span = int(ends[1]) - int(ends[0]) if whole else ends[1] - ends[0]
    if not (width := RULES[rule](A, span)):
        return 1
    extent = span if range is None else range[1] - range[0]
    return int(np.ceil(extent / (max(width, 1) if whole else width))) or 1
