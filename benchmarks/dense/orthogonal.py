"""The contestants of the QR and SVD benchmarks, on float64 matrices that need not be square.

As in `contestants`, each times the operation alone and verifies its result where it lies.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.dense.problems import Array, entries, require_close, strips, tabulate, timing
from benchmarks.dense.systems import madlinq_persist
from benchmarks.harness import (
    CORES,
    Sample,
    require,
)


@dataclass(frozen=True)
class Noise:
    """A matrix of noise. With `decay`, column j, and so about singular value j, falls as 1 / j."""

    m: int
    n: int
    decay: bool = False

    def entries(self, i: Array, j: Array) -> Array:
        x = entries(0)(i, j)
        return np.divide(x, 1.0 + j, out=x) if self.decay else x

    @property
    def warm_up(self) -> "Noise":
        return replace(self, m=min(-(-self.m // 2), 2048), n=min(-(-self.n // 2), 1024))

    def qr_flops(self, with_q: bool) -> float:
        return (1 + with_q) * 2 * self.n**2 * (self.m - self.n / 3)

    def verify_qr(self, Q: Any, R: Any) -> None:
        """Probe Rᵀ R = Aᵀ A and, if there is a `Q`, also Q R = A and Qᵀ Q = I."""
        x = np.random.default_rng().standard_normal(self.n)
        image, back = np.empty(self.m), np.zeros(self.n)
        for rows, strip in strips(self.entries, self.m, self.n):
            image[rows] = strip @ x
            back += image[rows] @ strip
        pairs = [(R.T @ (R @ x), back)]
        if Q is not None:
            pairs += [(Q @ (R @ x), image), (Q.T @ (Q @ x), x)]
        for found, expected in pairs:
            require_close(np.asarray(found), expected, "QR", self.m)

    def verify_triplets(self, U: Array, s: Array, Vh: Array, tol: float) -> float:
        """The largest residual on either side, over the largest value. It must be within `tol`."""
        left, right, norms = U * s, Vh * s[:, None], np.zeros(self.n)
        # Each strip updates all of `right`, so they are taller than usual.
        for rows, strip in strips(self.entries, self.m, self.n, 2**18):
            left[rows] -= strip @ Vh.T
            right -= U[rows].T @ strip
            norms += np.einsum("ij,ij->j", strip, strip)
        worst = max(np.linalg.norm(x, axis=0).max() for x in (left, right.T)) / s[0]
        skew = max(abs(x.T @ x - np.eye(len(s))).max() for x in (U, Vh.T))
        # The columns are nearly orthogonal, so their lengths show whether a value was passed over.
        top = np.allclose(s, np.sort(norms)[::-1][: len(s)] ** 0.5, rtol=1 / self.m**0.5, atol=0)
        if not (worst <= tol and skew <= 1e-10 and top):
            raise ArithmeticError(f"wrong singular triplets: relative residual {worst:.1e}")
        return float(worst)


def madlinq_qr(noise: Noise, with_q: bool, again: bool = False) -> Sample:
    import madlinq as ml

    def run(A: Any, p: Noise) -> float:
        make = partial(ml.linalg.qr, A, "reduced" if with_q else "r")
        return madlinq_persist(client, make, lambda x: p.verify_qr(*(x if with_q else (None, x))))

    with ml.Client() as client:
        for p in (noise.warm_up, noise):
            A = ml.from_function(p.entries, (p.m, p.n)).persist()
            seconds = run(A, p)
        sample = timing(seconds, noise.qr_flops(with_q), f"tile {A.tile}, block {A.block}")
        return sample | ({"again s": run(A, noise)} if again else {})


def scipy_qr(noise: Noise, with_q: bool) -> Sample:
    """`scipy.linalg.qr` in place on a Fortran array, which spares it a copy and its checks."""
    from scipy.linalg import qr

    for p in (noise.warm_up, noise):
        a = tabulate(p.entries, p.m, p.n, "F")
        start = time.perf_counter()
        Q, R = qr(a, overwrite_a=True, mode="economic" if with_q else "raw", check_finite=False)
        seconds = time.perf_counter() - start
    noise.verify_qr(Q if with_q else None, R)
    return timing(seconds, noise.qr_flops(with_q))


def scipy_dgeqrt(noise: Noise, nb: int) -> Sample:
    """LAPACK's QR with recursive panels of any width, which `scipy.linalg.qr` does not use."""
    from scipy.linalg.lapack import dgeqrt

    for p in (noise.warm_up, noise):
        a = tabulate(p.entries, p.m, p.n, "F")
        start = time.perf_counter()
        factors, _, _ = dgeqrt(min(nb, *a.shape), a, overwrite_a=True)
        seconds = time.perf_counter() - start
    noise.verify_qr(None, np.tril(factors[: noise.n].T).T)
    return timing(seconds, noise.qr_flops(False))


def dask_qr(noise: Noise, with_q: bool, parts: int) -> Sample:
    with _dask_threads() as dask:
        for p in (noise.warm_up, noise):
            a = _dask_rows(p, parts)
            start = time.perf_counter()
            Q, R = dask.array.linalg.qr(a)
            Q, R = dask.persist(Q, R) if with_q else (None, R.persist())
            seconds = time.perf_counter() - start
        noise.verify_qr(Q, R)
    return timing(seconds, noise.qr_flops(with_q), f"chunks {a.chunksize}")


def madlinq_top(noise: Noise, k: int, tol: float) -> Sample:
    import madlinq as ml

    with ml.Client():
        for p in (noise.warm_up, noise):
            A = ml.from_function(p.entries, (p.m, p.n)).persist()
            start = time.perf_counter()
            U, s, Vh = ml.compute(*ml.linalg.svd(A, k, tol=tol))
            seconds = time.perf_counter() - start
    return {"s": seconds, "residual": noise.verify_triplets(U, s, Vh, tol)}


def dask_top(
    noise: Noise, k: int, tol: float, parts: int, effort: tuple[int, int], iterator: str
) -> Sample:
    """`effort` is the number of power iterations, and the oversampling."""
    settings = {"n_power_iter": effort[0], "n_oversamples": effort[1], "iterator": iterator}
    with _dask_threads() as dask:
        for p in (noise.warm_up, noise):
            a = _dask_rows(p, parts)
            start = time.perf_counter()
            U, s, Vh = dask.compute(*dask.array.linalg.svd_compressed(a, k, seed=0, **settings))
            seconds = time.perf_counter() - start
    return {"s": seconds, "residual": noise.verify_triplets(U, s, Vh, tol)}


@contextmanager
def _dask_threads() -> Iterator[Any]:
    require("dask")
    import dask.array
    import scipy.linalg  # noqa: F401  (loads its BLAS in time to be limited)

    with threadpool_limits(1), dask.config.set(scheduler="threads", num_workers=CORES):
        yield dask


def _dask_rows(noise: Noise, parts: int) -> Any:
    """In chunks of whole rows, as its QR requires."""
    import dask.array as da

    m, n = noise.m, noise.n
    rows = da.arange(m, chunks=-(-m // parts))
    made = rows[:, None].map_blocks(
        noise.entries, np.arange(n), chunks=(rows.chunks[0], (n,)), dtype=float
    )
    return made.persist()
