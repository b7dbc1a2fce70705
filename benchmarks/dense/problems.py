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
    Slope 1 gives a positive definite matrix; other slopes are unsymmetric.
    """
    return lambda i, j: 1 / (1 + abs(i - slope * j))


@dataclass(frozen=True)
class Problem:
    """One operation on float64 matrices of order `n`."""

    operation: Literal["cholesky", "matmul"]
    n: int

    @property
    def slopes(self) -> tuple[float, ...]:
        """One for each operand."""
        return (1.0,) if self.operation == "cholesky" else (2.0, 0.5)

    @property
    def flops(self) -> float:
        return self.n**3 * (1 / 3 if self.operation == "cholesky" else 2)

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
        """Probe a product or a lower Cholesky factor where it lies; `fetch` gets a vector back."""
        x = self.probe()
        self.verify_image(x, fetch(result @ (result.T @ x if self.operation == "cholesky" else x)))

    def verify_image(self, x: Array, image: Array) -> None:
        """Raise unless `image`, which is L Lᵀ x or C x, equals A x or A B x."""
        expected = x
        for slope in reversed(self.slopes):
            expected = np.concatenate([strip @ expected for _, strip in self.strips(slope)])
        error = np.linalg.norm(image - expected) / np.linalg.norm(expected)
        if not error <= 30 * np.sqrt(self.n) * np.finfo(float).eps:
            raise ArithmeticError(f"wrong {self.operation} result: relative error {error:.1e}")

    def strips(self, slope: float) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time, so that temporaries stay in cache and out of the peak memory."""
        index, height = np.arange(float(self.n)), 4
        for start in range(0, self.n, height):
            rows = slice(start, start + height)
            yield rows, entries(slope)(index[rows, None], index)
