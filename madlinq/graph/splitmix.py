"""Random bits that depend on a place in the graph alone, so that the tiling cannot matter."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from madlinq.ops import GOLDEN, Dense, splitmix


def key_of(seed: int | None, *stream: int) -> int:
    entropy = None if seed is None else operator.index(seed)
    return int(np.random.SeedSequence(entropy, spawn_key=stream).generate_state(1, np.uint64)[0])


def hashed(key: Any, counter: Any) -> Dense:
    """Output number ``counter`` of the SplitMix64 stream that starts at ``key``."""
    words: Dense = np.array(counter, np.uint64, ndmin=1) * GOLDEN + np.asarray(key, np.uint64)
    splitmix(words)
    return words
