"""What a job of the sweep is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, eye, from_array, random

TILE, BLOCK = 4, 2

Inputs = Callable[[bool], Sequence[Matrix]]
"""They are uploaded by the client, or else made on the nodes."""


@dataclass(frozen=True)
class SweepJob:
    build: Callable[..., Any]
    inputs: Inputs
    reference: Callable[..., Any]
    """The same results from the inputs as dense arrays, by NumPy and SciPy alone."""
    weight: int
    """How often it is drawn. Cheap jobs come more often, so that no job takes most of the time."""
    tight_bytes: int
    """A node's memory when that is short."""

    def __call__(self, uploaded: bool) -> Any:
        return self.build(*self.inputs(uploaded))


def job(
    inputs: Inputs,
    reference: Callable[..., Any] | None = None,
    *,
    weight: int,
    tight_bytes: int = 8 * 8 * BLOCK**2,
) -> Callable[[Callable[..., Any]], SweepJob]:
    """With no ``reference``, the function is plain NumPy and serves as its own."""
    return lambda build: SweepJob(build, inputs, reference or build, weight, tight_bytes)


def uniform(*shapes: int | tuple[int, int], tile: int = TILE, block: int = BLOCK) -> Inputs:
    def source(seed: int, uploaded: bool) -> Matrix:
        if uploaded:
            entries = np.random.default_rng(seed).random(shapes[seed])
            return from_array(entries, tile=tile, block=block)
        return random(shapes[seed], seed=seed, tile=tile, block=block)

    return lambda uploaded: [source(seed, uploaded) for seed in range(len(shapes))]


def identity(A: Any) -> Any:
    """Of the size of ``A``, and of its kind."""
    if isinstance(A, Matrix):
        return eye(len(A), tile=A.tile[0], block=A.block[0])
    return np.eye(len(A))


def raised(A: Any) -> Any:
    """Its diagonal dominates, so it is regular, and positive definite if one triangle is read."""
    return A + len(A) * identity(A)
