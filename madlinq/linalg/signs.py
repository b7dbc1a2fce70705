"""One choice among the signs that singular vectors and eigenvectors may have.

LAPACK's follow the tiling, and even the rounding, so ``U`` from one job might not fit ``Vh`` from
another.
"""

from __future__ import annotations

import numpy as np

from madlinq.matrix import Matrix


def phases(V: Matrix) -> Matrix:
    """For each column, the factor of size 1 that makes a weighted sum of it positive.

    The weights are irregular, because plain sums and first entries are often zero but for rounding.
    """
    weights = np.random.default_rng(0).uniform(1, 2, len(V)).astype(np.finfo(V.dtype).dtype)
    sums = (weights @ V).conj()
    result: Matrix = np.sign(sums) + (sums == 0)
    return result
