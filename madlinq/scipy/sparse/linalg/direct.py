"""Direct solvers, on ``madlinq.linalg.factor``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from madlinq import linalg
from madlinq.matrix import Matrix, as_matrix
from madlinq.scipy.sparse.linalg.interface import refuse


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Matrix:
    """Solve ``A x = b``. ``x`` is dense, and a vector if ``b`` is one column.

    A singular matrix raises ``LinAlgError``, where SciPy warns and gives NaN.
    """
    refuse("spsolve", permc_spec=permc_spec, use_umfpack=not use_umfpack)
    b = as_matrix(b)
    return linalg.solve(A, b[:, 0] if b.shape[1:] == (1,) else b)


def splu(
    A: Any,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """Factor ``A`` now. The result has ``shape`` and ``solve(b, trans)``, but no ``L``."""
    refuse("splu", permc_spec=permc_spec, diag_pivot_thresh=diag_pivot_thresh)
    refuse("splu", relax=relax, panel_size=panel_size, options=bool(options))
    return linalg.factor(A).persist()


def factorized(A: Any) -> Callable[..., Matrix]:
    """Factor ``A`` now, and give the function that solves with it."""
    solve: Callable[..., Matrix] = splu(A).solve
    return solve
