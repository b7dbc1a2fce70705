"""``A.loc[...]``: indexing by labels. pandas finds their positions."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from madlinq.extras import needed_by
from madlinq.matrix import assignment, keys, masks, temporaries

if TYPE_CHECKING:
    from madlinq.matrix.matrix import Matrix


class Loc:
    """Reads and assigns by labels, as a frame's ``loc`` does."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    def __getitem__(self, key: Any) -> Matrix:
        return self._matrix[self._positions(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        if sys.getrefcount(self._matrix) <= 2:  # Only this object's, and the argument.
            raise temporaries.lost()
        self._matrix._become(assignment.assigned(self._matrix, self._positions(key), value))

    def _positions(self, key: Any) -> tuple[Any, ...]:
        A, parts = self._matrix, key if isinstance(key, tuple) else (key,)
        if len(parts) > A.ndim:
            raise IndexError(f"too many indices: the matrix has {A.ndim} dimensions")
        found = [self._along(axis, x(A) if callable(x) else x) for axis, x in enumerate(parts)]
        if sum(map(keys.is_array, found)) < 2:
            return tuple(found)
        rows, cols = (masks.nonzero(x)[0] if keys.is_mask(x) else x for x in found)
        return rows[:, None], cols

    def _along(self, axis: int, part: Any) -> Any:
        A = self._matrix
        if isinstance(part, slice) and part == slice(None):
            return part
        if isinstance(part, type(A)):
            if keys.is_mask(part):
                keys.parts_of(A, (*[slice(None)] * axis, part))  # It must fit the axis.
                return part
            part = part.compute()
        with needed_by("loc"):
            import pandas as pd
        positions = pd.RangeIndex(A.shape[axis])
        found = pd.Series(positions, A._labels[axis]).loc[part]
        return np.asarray(found) if np.ndim(found) else int(found)
