"""Judging a solution as the test suites of LAPACK and SLATE do."""

from __future__ import annotations

from typing import Any

import madlinq as ml

LIMIT = 30


def residual_ratio(A: ml.Matrix, x: Any, b: ml.Matrix, **options: Any) -> float:
    """‖b − Ax‖ / (n ‖A‖ ‖x‖ ε) in 1-norms, for the worst right-hand side."""
    import numpy as np

    if 0 in b.shape:
        return 0.0
    residual, norm_A, norm_x = ml.compute(
        abs(b - A @ x).sum(axis=0), ml.linalg.norm(A, 1), abs(x).sum(axis=0), **options
    )
    roundoff = np.finfo(x.dtype).eps / 2
    with np.errstate(all="ignore"):
        # One division at a time, so that no product overflows.
        ratios = np.asarray(residual, float) / norm_A / norm_x / (A.shape[0] * roundoff)
    return float(np.where(residual == 0, 0, ratios).max())


def describe(ratio: float) -> str:
    return f"{ratio:.2g}  (|b - Ax| / (n |A| |x| eps), which must be below {LIMIT})"


def require(ratio: float) -> None:
    if not ratio < LIMIT:
        raise ml.JobFailed(f"the solution is not accurate: its residual ratio is {ratio:.2g}")
