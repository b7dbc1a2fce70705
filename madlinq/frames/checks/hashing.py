"""Hashing rows, and drawing a sample of them by key, in pieces that stay in the cache."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from madlinq.frames.checks.values import ODD, Column, Words, as_column, cached_runs, stir, words


def prepared(values: Iterable[Column]) -> list[Column]:
    """Each column in a form that is cheap to slice and to hash."""
    return [
        each if isinstance(each, np.ndarray) and each.dtype != object else as_column(words(each))
        for each in values
    ]


def digest(seed: int, values: Iterable[Column]) -> Words:
    """A hash of each row of these columns."""
    ready = prepared(values)
    hashes = np.empty(len(ready[0]), np.uint64)
    for rows in cached_runs(len(hashes)):
        state: Words | np.uint64 = np.uint64(seed)
        for each in ready:
            state = stir(np.add(state, words(each[rows]), out=hashes[rows]))
        stir(hashes[rows])
    return hashes


def identities(seed: int, keys: Sequence[Column]) -> Words:
    """A word for the key of each row. A lone key is not mixed, so close integers stay close."""
    return digest(seed, keys) if len(keys) > 1 else words(keys[0]) + np.uint64(seed)


def drawn(keys: Sequence[Column], share: float, seed: int) -> NDArray[np.intp]:
    """The rows in a sample, given their ``prepared`` keys.

    This sees every row, however small the sample, so it mixes as little as will do.
    """
    first, *others = keys
    count = len(first)
    # NumPy finds the true values of a mask without branching only if over a tenth are true.
    padding = count // 9 + 1 if 0.03 < share < 0.11 else 0
    chosen = np.empty(count + padding, bool)
    chosen[count:] = True
    offset, limit = np.uint64(seed), np.uint64(share * 2**64)
    for rows in cached_runs(count):
        state = words(first[rows]) * ODD
        for more in others:
            state += words(more[rows])
            state *= ODD
        state += offset
        np.less(state, limit, out=chosen[rows])
    found = np.flatnonzero(chosen)
    return found[: len(found) - padding]
