"""How the checks of unitary transformations judge rounding: against the whole block's norm."""

from __future__ import annotations

import math

import numpy as np

from madlinq.ops import Dense, probes
from madlinq.ops.checking.probes import frobenius


def agree(left: Dense, right: Dense, norm: float, inner: int) -> bool | None:
    """Whether two vectors, made by sums of ``inner`` terms from a matrix of this norm, are one."""
    limits = np.finfo(left.dtype)
    if not norm * inner < float(limits.max) / 16:
        return None
    floor = float(limits.tiny / limits.eps)
    return frobenius(left - right) <= 2 * probes.tolerance(left.dtype, inner) * (norm + floor)


def is_spectrum(values: Dense, norm: float, diagonal: Dense | None, inner: int) -> bool | None:
    """Whether values are in order, and have a matrix's Frobenius norm.

    With its ``diagonal`` they are eigenvalues, and have its trace too.
    """
    values = values.ravel()
    ascending = np.append(values.dtype.type(0), values[::-1]) if diagonal is None else values
    if (ascending[:-1] > ascending[1:]).any():
        return False
    found, expected = [frobenius(values)], [norm]
    if diagonal is not None:
        for sums, terms in ((found, values), (expected, diagonal.real)):
            sums.append((terms.astype(float) / math.sqrt(len(terms))).sum())
    left, right = np.array([found, expected], values.dtype)
    return agree(left, right, norm, inner)
