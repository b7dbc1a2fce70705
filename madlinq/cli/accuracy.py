"""Judging a solution by its residual, over what rounding would leave.

The test suites of LAPACK and SLATE also divide by the number of rows. Nothing could fail such a
test on a large problem in single precision.
"""

from __future__ import annotations

import math
from typing import Any

import madlinq as ml
from madlinq.cli.summary import show

LIMIT = 30
SQUARE = "|b - Ax| / (sqrt(n) |A||x| eps) in float64"
LEAST_SQUARES = "|A'(b - Ax)| / (|A| (|A||x| + |b|) eps)"


def residual_ratio(A: ml.Matrix, x: ml.Matrix, b: ml.Matrix, **options: Any) -> float:
    """‖b − Ax‖ / (√n ‖ |A| |x| ‖ ε) in 1-norms, for the worst right-hand side."""
    import numpy as np

    if 0 in b.shape:
        return 0.0
    roundoff = math.sqrt(len(A)) * float(np.finfo(x.dtype).eps) / 2
    A, x, b = _plain(A, x, b)
    residual, size = ml.compute(
        abs(b - A @ x).mean(axis=0), (abs(A) @ abs(x) / len(A)).sum(axis=0), **options
    )
    with np.errstate(all="ignore"):
        return float(np.where(residual == 0, 0, residual / size / roundoff).max())


def least_squares_ratio(
    A: ml.Matrix, x: ml.Matrix, b: ml.Matrix, rank: int, **options: Any
) -> float:
    """|aᴴ(b − Ax)| / (‖a‖ (Σ ‖aₖ‖ |xₖ| + ‖b‖) ε) for the worst column a and right-hand side.

    Where the shortest x was chosen among many, the columns were mixed, and each is as uncertain as
    the longest. LAPACK leaves out the sum, which would fail good fits of ill-conditioned problems.
    """
    import numpy as np

    from madlinq.linalg.rank import entry_error, factoring_error

    if 0 in b.shape + A.shape:
        return 0.0
    roundoff = factoring_error(A.shape) + entry_error(A.dtype)
    A, x, b = _plain(A, x, b)
    lengths = ml.linalg.norm(A, axis=0).compute(**options)
    if rank < len(lengths):
        lengths = np.full_like(lengths, lengths.max())
    lengths = np.maximum(lengths, np.finfo(float).tiny)
    gradient, size = ml.compute(
        abs((A / lengths).H @ (b - A @ x)).max(axis=0),
        lengths @ abs(x) + ml.linalg.norm(b, axis=0),
        **options,
    )
    with np.errstate(all="ignore"):
        return float(np.where(gradient == 0, 0, gradient / size / roundoff).max())


def _plain(*matrices: ml.Matrix) -> list[ml.Matrix]:
    """In double precision, so that the residual's own rounding does not count, and unlabelled."""
    from madlinq.linalg.rank import doubled

    return [doubled(x).with_labels(None, None) for x in matrices]


def judge(ratio: float, formula: str = SQUARE) -> None:
    show("residual ratio", f"{ratio:.2g}  ({formula}, which must be below {LIMIT})")
    if not ratio < LIMIT:
        raise ml.JobFailed(f"the solution is not accurate: its residual ratio is {ratio:.2g}")
