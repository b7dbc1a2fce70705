"""Judging a solution as the test suites of LAPACK and SLATE do."""

from __future__ import annotations

from typing import Any

import madlinq as ml

LIMIT = 30
SQUARE = "|b - Ax| / (n |A| |x| eps)"
LEAST_SQUARES = "|A'(b - Ax)| / (n |A| (|A| |x| + |b|) eps)"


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


def least_squares_ratio(A: ml.Matrix, x: Any, b: ml.Matrix, **options: Any) -> float:
    """‖Aᴴ(b − Ax)‖ / (n ‖A‖ (‖A‖ ‖x‖ + ‖b‖) ε) likewise, where n is the longer side of A.

    LAPACK leaves out ‖A‖ ‖x‖, which would fail good solutions of ill-conditioned problems.
    """
    import numpy as np

    if 0 in b.shape + A.shape:
        return 0.0
    norm_A = float(ml.linalg.norm(A, 1).compute(**options)) or 1.0
    gradient, norm_x, norm_b = ml.compute(
        *(abs(v).sum(axis=0) for v in (A.H @ ((b - A @ x) / norm_A), x, b)), **options
    )
    roundoff = np.finfo(x.dtype).eps / 2
    with np.errstate(all="ignore"):
        ratios = gradient / (norm_A * np.asarray(norm_x, float) + norm_b) / max(A.shape) / roundoff
    return float(np.where(gradient == 0, 0, ratios).max())


def describe(ratio: float, formula: str = SQUARE) -> str:
    return f"{ratio:.2g}  ({formula}, which must be below {LIMIT})"


def require(ratio: float) -> None:
    if not ratio < LIMIT:
        raise ml.JobFailed(f"the solution is not accurate: its residual ratio is {ratio:.2g}")
