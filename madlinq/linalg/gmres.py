"""The restarted generalised minimum residual method of Saad and Schultz, for any square system."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from madlinq.counts import count
from madlinq.linalg.krylov import Stopping, iterate
from madlinq.linalg.krylov_recurrence import Method
from madlinq.linalg.krylov_spaces import Space, Vector
from madlinq.matrix import Matrix
from madlinq.ops import Dense, tile_op

_STAGNANT = 1 - 1e-4


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    restart: int = 20,
) -> Matrix:
    """Solve any square ``A x = b``. It holds ``restart`` vectors for each right-hand side.

    The other arguments are those of ``cg``, so ``maxiter`` counts products, and not restarts.
    ``M`` is applied on the right, which leaves the residual that of ``A`` itself.
    """
    return iterate(restarted(restart, np.shape(b)), A, b, x0, M, Stopping(rtol, atol, maxiter))[0]


def restarted(restart: int, shape: tuple[int, ...]) -> Method:
    cycle = max(1, min([count("restart", restart), *shape[:1]]))
    advice = "M=, a larger restart= or maxiter= may help"
    return Method("gmres", _start, partial(_loop, cycle), "v", advice, cycle=cycle)


def _start(on: Space, r: Vector) -> tuple[Vector, ...]:
    return (r,)


def _loop(cycle: int, on: Space, x: Vector, r: Vector) -> tuple[Vector, ...]:
    while on.left:
        before = on.size
        V, R, g, rest = [on.ratio(r, before)], [], [], 0 * on.dot(r, r) + before
        rotations: list[tuple[Vector, Vector]] = []
        for going in on.iterations(cycle):
            # A step of Arnoldi, by modified Gram–Schmidt
            w, h = on.matvec(on.precondition(V[-1])), []
            for v in V:
                h.append(on.dot(v, w))
                w = on.add(w, -h[-1], v)
            foot = on.norm(w)
            V.append(on.ratio(w, foot))
            # Rotations keep the projection of A triangular.
            for i, (c, s) in enumerate(rotations):
                h[i : i + 2] = (on.each(_rotated, *h[i : i + 2], c, s, row=k) for k in (0, 1))
            length = np.hypot(abs(h[-1]), foot)
            c, s = on.ratio(h[-1], length), on.ratio(foot, length)
            rotations.append((c, s))
            R.append([*h[:-1], length])
            g.append(np.conj(c) * rest * going)
            rest = -s * rest
            on.reached(abs(rest))
        step = 0 * r
        for j in reversed(range(len(g))):
            y = on.ratio(g[j], R[j][j])
            g[:j] = (on.add(g[i], -y, R[j][i]) for i in range(j))
            step = on.add(step, y, V[j])
        step = on.precondition(step)
        x, r = x + step, r - on.matvec(step)
        after = on.norm(r) + 0 * on.size  # After an overflow, the step is zero and the size NaN.
        # After a whole cycle that gained nothing, the next would be the same.
        on.size = after * (after < _STAGNANT * before) if len(g) == cycle else after * (before > 0)
    return x, r


@tile_op(pure=True, blockwise="elements")
def _rotated(x: Dense, y: Dense, c: Dense, s: Dense, row: int) -> Dense:
    return np.asarray(c * y - s * x if row else c.conj() * x + s * y)
