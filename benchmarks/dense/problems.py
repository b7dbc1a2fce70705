"""The inputs of the dense benchmarks, and the random probe that every result must pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Sample

Array = NDArray[Any]
Formula = Callable[[Array, Array], Array]


def entries(slope: float) -> Formula:
    """The formula of an input, which scalapack.c repeats.

    It is quick to evaluate anywhere and has no zeros or subnormals that would change BLAS's speed.
    Slope 1 gives a positive definite matrix; other slopes are unsymmetric. Slope 0 gives noise,
    in which nearly every pivot has to be fetched from another row.
    """

    # Both work in place, since fresh temporaries would cost more than the arithmetic.
    def noise(i: Array, j: Array) -> Array:
        golden = 0x9E3779B97F4A7C15
        z = (i.astype(np.uint64) << 32) * golden + (j.astype(np.uint64) + 1) * golden
        z ^= z >> 32
        z *= 0xBF58476D1CE4E5B9
        z >>= 11
        x = z.view(np.int64) * 2.0**-53
        x -= 0.5
        return x

    def ridge(i: Array, j: Array) -> Array:
        x = 1.0 * i - slope * j
        np.abs(x, out=x)
        x += 1
        return np.divide(1, x, out=x)

    return ridge if slope else noise


def strips(formula: Formula, m: int, n: int, size: int = 2**16) -> Iterator[tuple[slice, Array]]:
    """About `size` entries at a time, so that temporaries stay in cache and out of the peak."""
    height, columns = max(1, size // n), np.arange(n)
    for start in range(0, m, height):
        stop = min(start + height, m)
        yield slice(start, stop), formula(np.arange(start, stop)[:, None], columns)


def tabulate(formula: Formula, m: int, n: int, order: Literal["C", "F"] = "C") -> Array:
    if order == "F":
        return tabulate(lambda j, i: formula(i, j), n, m).T
    array = np.empty((m, n))
    for rows, strip in strips(formula, m, n):
        array[rows] = strip
    return array


def timing(seconds: float, flops: float, note: str = "") -> Sample:
    return {"s": seconds, "GFLOP/s": flops / seconds / 1e9} | ({"with": note} if note else {})


def require_close(found: Array, expected: Array, what: str, terms: int) -> None:
    """Raise unless two vectors agree as well as sums of so many `terms` should."""
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error <= 30 * np.sqrt(terms) * np.finfo(float).eps:
        raise ArithmeticError(f"wrong {what} result: relative error {error:.1e}")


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

    def arrays(self, order: Literal["C", "F"] = "C") -> list[Array]:
        return [tabulate(entries(slope), self.n, self.n, order) for slope in self.slopes]

    def probe(self) -> Array:
        return np.random.default_rng().standard_normal(self.n)

    def verify(self, result: Any, fetch: Callable[[Any], Array] = np.asarray) -> None:
        """Probe C, L or (P, L, U) where it lies; `fetch` gets a vector back."""
        factors = result if self.operation == "lu" else (result,)
        if self.operation == "cholesky":
            factors = (result, result.T)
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
            expected = sum(expected[rows] @ strip for rows, strip in self.strips(0))
        require_close(image, expected, self.operation, self.n)

    def strips(self, slope: float) -> Iterator[tuple[slice, Array]]:
        return strips(entries(slope), self.n, self.n)


def require_solved(formula: Formula, x: Array, b: Array) -> None:
    """Raise unless the residual is as small as rounding in float64 leaves it."""
    n = len(b)
    parts = [(strip @ x, abs(strip) @ abs(x)) for _, strip in strips(formula, n, n)]
    image, sizes = map(np.concatenate, zip(*parts, strict=True))
    error = abs(b - image).max() / sizes.max()
    if not error <= np.sqrt(n) * np.finfo(float).eps:
        raise ArithmeticError(f"wrong solution: backward error {error:.1e}")


@dataclass(frozen=True)
class LinearSystem:
    """`posv` or `gesv` with one right-hand side. scalapack.c repeats the formulas."""

    operation: str
    n: int

    @property
    def slopes(self) -> tuple[float, ...]:
        return (float(self.operation == "posv"),)

    @property
    def flops(self) -> float:
        return self.n**3 * (1 if self.operation == "posv" else 2) / 3

    def formula(self, i: Array, j: Array) -> Array:
        """The ridge's eigenvalues reach from 2 ln 2 − 1 to about 17. Shifted, they span 1e5."""
        x = entries(*self.slopes)(i, j)
        if self.operation == "posv":
            x[i == j] -= 0.38613
        return x

    def probe(self) -> Array:
        return np.random.default_rng().standard_normal(self.n)

    def verify_image(self, b: Array, x: Array) -> None:
        require_solved(self.formula, x, b)
