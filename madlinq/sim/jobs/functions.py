"""Jobs in plain NumPy, which run on matrices and on arrays alike."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.sim.jobs.job import job, uniform
from madlinq.sim.simulation import InTurn


@job(uniform((5, 2)), weight=15)
def moments(A: Any) -> Any:
    return np.std(A, axis=0), np.argmax(A)


@job(uniform(7), weight=20)
def scanning(x: Any) -> Any:
    return np.diff(np.cumsum(x))


@job(uniform((3, 2), (2, 2)), weight=20)
def joining(A: Any, B: Any) -> Any:
    return np.roll(np.concatenate([A, B]), 1, axis=0)


@job(uniform(7), weight=8)
def sorting(x: Any) -> Any:
    return np.sort(x)


@job(uniform(5), weight=6)
def ranking(x: Any) -> Any:
    return x[np.argsort(x)]


@job(uniform(5), weight=15)
def median(x: Any) -> Any:
    return np.median(x)


@job(uniform(5), weight=15)
def histogram(x: Any) -> Any:
    return np.histogram(x, bins=3)[0]


@job(uniform((5, 3)), weight=20)
def indexing(A: Any) -> Any:
    return A[[4, 0, 3]][:, ::-2]


@job(uniform(7), weight=20)
def masking(x: Any) -> Any:
    return np.where(x > 0.5, x, -x)[1:]


@job(uniform((5, 2), 2), weight=20)
def assignment(A: Any, x: Any) -> Any:
    B = A.copy()
    B[3:] = x
    B[B > 0.7] = 0
    return B


@job(uniform((3, 3), 3), weight=10)
def loop(A: Any, x: Any) -> Any:
    """A job for each iterate, so that each starts from the cache of the last."""
    iterates = [x := A @ x for _ in range(3)]
    return InTurn(iterates)
