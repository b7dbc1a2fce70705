"""The inputs of the dense benchmarks, and the random probe that every result must pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def entries(slope: float) -> Callable[[Array, Array], Array]:
    """The formula of an input, which scalapack.c repeats.

    It is quick to evaluate anywhere and has no zeros or subnormals that would change BLAS's speed.
    Slope 1 gives a positive definite matrix; other slopes are unsymmetric. Slope 0 gives noise,
    in which nearly every pivot has to be fetched from another row.
    """

    def noise(i: Array, j: Array) -> Array:
        z = ((i.astype(np.uint64) << 32) + j.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
        z = (z ^ z >> 32) * 0xBF58476D1CE4E5B9
        return np.asarray((z >> 11) * 2.0**-53 - 0.5)

    return (lambda i, j: 1 / (1 + abs(i - slope * j))) if slope else noise


@dataclass(frozen=True)
class Problem:
    """One operation on float64 matrices of order `n`."""

    operation: Literal["cholesky", "lu", "qr", "matmul"]
    n: int

    @property
    def slopes(self) -> tuple[float, ...]:
        """One for each operand."""
        return {"cholesky": (1.0,), "matmul": (2.0, 0.5)}.get(self.operation, (0.0,))

    @property
    def flops(self) -> float:
        return self.n**3 * {"cholesky": 1, "lu": 2, "qr": 4, "matmul": 6}[self.operation] / 3

    @property
    def warm_up(self) -> "Problem":
        """A run that loads libraries and starts threads. It is smaller, or Dask would reuse it."""
        return Problem(self.operation, min(-(-self.n // 2), 1024))

    def arrays(self) -> list[Array]:
        operands = [np.empty((self.n, self.n)) for _ in self.slopes]
        for operand, slope in zip(operands, self.slopes, strict=True):
            for rows, strip in self.strips(slope):
                operand[rows] = strip
        return operands

    def probe(self) -> Array:
        return np.random.default_rng().standard_normal(self.n)

    def verify(self, result: Any, fetch: Callable[[Any], Array] = np.asarray) -> None:
        """Probe C, L, (P, L, U) or R where it lies; `fetch` gets a vector back."""
        factors = result if self.operation == "lu" else (result,)
        if self.operation in ("cholesky", "qr"):
            factors = (result, result.T) if self.operation == "cholesky" else (result.T, result)
        image = x = self.probe()
        for factor in reversed(factors):
            image = factor @ image
        self.verify_image(x, fetch(image))

    def verify_image(self, x: Array, image: Array) -> None:
        """Raise unless `image`, which is L Lᵀ x, P L U x, Rᵀ R x or C x, is what it must be."""
        expected = x
        for slope in reversed(self.slopes):
            expected = np.concatenate([strip @ expected for _, strip in self.strips(slope)])
        if self.operation == "qr":
            expected = np.sum([expected[rows] @ strip for rows, strip in self.strips(0)], axis=0)
        error = np.linalg.norm(image - expected) / np.linalg.norm(expected)
        if not error <= 30 * np.sqrt(self.n) * np.finfo(float).eps:
            raise ArithmeticError(f"wrong {self.operation} result: relative error {error:.1e}")

    def strips(self, slope: float) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time, so that temporaries stay in cache and out of the peak memory."""
        index, height = np.arange(float(self.n)), 4
        for start in range(0, self.n, height):
            rows = slice(start, start + height)
            yield rows, entries(slope)(index[rows, None], index)
