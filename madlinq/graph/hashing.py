"""Random bits that depend on a place in the graph alone, so that the tiling cannot matter."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray


def key_of(seed: int | None, *stream: int) -> int:
    entropy = None if seed is None else operator.index(seed)
    return int(np.random.SeedSequence(entropy, spawn_key=stream).generate_state(1, np.uint64)[0])


def hashed(key: Any, counter: Any) -> NDArray[np.uint64]:
    """Output number ``counter`` of the SplitMix64 stream that starts at ``key``."""
    words: NDArray[np.uint64] = np.array(counter, np.uint64, ndmin=1)
    words = words * np.uint64(0x9E3779B97F4A7C15) + np.asarray(key, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return np.asarray(words, np.uint64)
