"""Hashing rows, and drawing a sample of them by key, in pieces that stay in the cache."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from madlinq.frames.checks.values import ODD, Column, Hashed, Words, cached_runs, stir, words


def prepared(values: Iterable[Column], rounded: Sequence[bool]) -> list[tuple[Column, bool]]:
    """Each column in a form that is cheap to slice and to hash, and whether it is rounded."""
    ready = []
    for each, is_rounded in itertools.zip_longest(values, rounded, fillvalue=False):
        is_plain = isinstance(each, np.ndarray) and each.dtype != object
        ready.append((each if is_plain else Hashed(words(each, is_rounded)), is_rounded))
    return ready


def digest(seed: int, values: Iterable[Column], rounded: Sequence[bool] = ()) -> Words:
    """A hash of each row of these columns. ``rounded`` is that of ``words``, for each column."""
    ready = prepared(values, rounded)
    hashes = np.empty(len(ready[0][0]), np.uint64)
    for rows in cached_runs(len(hashes)):
        state: Words | np.uint64 = np.uint64(seed)
        for each, is_rounded in ready:
            state = stir(np.add(state, words(each[rows], is_rounded), out=hashes[rows]))
        stir(hashes[rows])
    return hashes


def identities(seed: int, keys: Sequence[Column], rounded: Sequence[bool] = ()) -> Words:
    """A word for the key of each row. A lone key is not mixed, so close integers stay close."""
    if len(keys) > 1:
        return digest(seed, keys, rounded)
    return words(keys[0], any(rounded)) + np.uint64(seed)


def drawn(keys: Sequence[tuple[Column, bool]], share: float, seed: int) -> NDArray[np.intp]:
    """The rows in a sample, given their ``prepared`` keys.

    This sees every row, however small the sample, so it mixes as little as will do.
    """
    (first, first_rounded), *others = keys
    count = len(first)
    # NumPy finds the true values of a mask without branching only if over a tenth are true.
    padding = count // 9 + 1 if 0.03 < share < 0.11 else 0
    chosen = np.empty(count + padding, bool)
    chosen[count:] = True
    offset, limit = np.uint64(seed), np.uint64(share * 2**64)
    for rows in cached_runs(count):
        state = words(first[rows], first_rounded) * ODD
        for more, rounded in others:
            state += words(more[rows], rounded)
            state *= ODD
        state += offset
        np.less(state, limit, out=chosen[rows])
    found = np.flatnonzero(chosen)
    return found[: len(found) - padding]
