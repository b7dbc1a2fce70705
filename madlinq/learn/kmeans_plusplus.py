"""First centres for k-means, from a weighted sample of rows that is small enough for the client."""

from __future__ import annotations

import math

import numpy as np

from madlinq.learn.distances import squared_distances
from madlinq.ops import Dense

_TRIES = 5
_REFINEMENTS = 10


def best_centres(sample: Dense, weights: Dense, k: int, rng: np.random.Generator) -> Dense:
    """The best of several runs of greedy k-means++, each refined a little."""
    # All the work is on the rows' distances, for they may be far longer than the sample is tall.
    apart = squared_distances.kernel(sample, sample)
    runs = [_refined(apart, weights, _spread(apart, weights, k, rng)) for _ in range(_TRIES)]
    mix = min(runs, key=lambda mix: weights @ _distances(apart, mix).min(axis=1))
    centres: Dense = mix.astype(sample.dtype) @ sample
    return centres


def _distances(apart: Dense, mix: Dense) -> Dense:
    """The squared distance from each row to each centre, which is a ``mix`` of the rows."""
    mean = apart @ mix.T
    return np.maximum(mean - (mix.T * mean).sum(axis=0) / 2, 0)  # type: ignore[no-any-return]


def _spread(apart: Dense, weights: Dense, k: int, rng: np.random.Generator) -> Dense:
    chosen = [rng.choice(len(apart), p=weights / weights.sum())]
    far = apart[chosen[0]]
    while len(chosen) < k:
        odds = weights * far if weights @ far > 0 else weights
        tried = rng.choice(len(apart), 2 + int(math.log(k)), p=odds / odds.sum())
        chosen.append(tried[np.argmin(np.minimum(far, apart[tried]) @ weights)])
        far = np.minimum(far, apart[chosen[-1]])
    return np.eye(len(apart))[chosen]


def _refined(apart: Dense, weights: Dense, mix: Dense) -> Dense:
    for _ in range(_REFINEMENTS):
        members = (_distances(apart, mix).argmin(axis=1) == np.arange(len(mix))[:, None]) * weights
        sizes = members.sum(axis=1, keepdims=True)
        mix = np.where(sizes, members / np.maximum(sizes, 1), mix)
    return mix
