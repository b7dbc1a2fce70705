"""First centres for k-means, from a weighted sample of rows that is small enough for the client."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_TRIES = 5
_REFINEMENTS = 10


def best_centres(sample: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """The best of several runs of greedy k-means++, each refined a little."""
    # All the work is on the Gram matrix, for rows may be far longer than the sample is tall.
    gram = (sample @ sample.T).astype(float)
    runs = [_refined(gram, weights, _spread(gram, weights, k, rng)) for _ in range(_TRIES)]
    mix = min(runs, key=lambda mix: weights @ _distances(gram, mix).min(axis=1))
    centres: Array = mix.astype(sample.dtype) @ sample
    return centres


def _distances(gram: Array, mix: Array) -> Array:
    """The squared distance from each row to each centre, which is a ``mix`` of the rows."""
    inner = gram @ mix.T
    lengths = (mix.T * inner).sum(axis=0)
    return np.maximum(gram.diagonal()[:, None] - 2 * inner + lengths, 0)  # type: ignore[no-any-return]


def _spread(gram: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    apart = np.maximum(gram.diagonal()[:, None] - 2 * gram + gram.diagonal(), 0)
    chosen = [rng.choice(len(gram), p=weights / weights.sum())]
    far = apart[chosen[0]]
    while len(chosen) < k:
        odds = weights * far if weights @ far > 0 else weights
        tried = rng.choice(len(gram), 2 + int(math.log(k)), p=odds / odds.sum())
        chosen.append(tried[np.argmin(np.minimum(far, apart[tried]) @ weights)])
        far = np.minimum(far, apart[chosen[-1]])
    return np.eye(len(gram))[chosen]


def _refined(gram: Array, weights: Array, mix: Array) -> Array:
    for _ in range(_REFINEMENTS):
        members = (_distances(gram, mix).argmin(axis=1) == np.arange(len(mix))[:, None]) * weights
        sizes = members.sum(axis=1, keepdims=True)
        mix = np.where(sizes, members / np.maximum(sizes, 1), mix)
    return mix
