"""Three axes, only to be indexed back to two. scikit-learn passes small results about this way."""

from __future__ import annotations

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import DTypeLike, NDArray

from madlinq.matrix.dispatch import third_axis


class Slices(Struct, eq=False):
    """What ``stack`` and ``reshape`` of the array API give for three axes. It has no arithmetic."""

    rows: Any
    """A Matrix with one row for each place on the first axis."""
    shape: tuple[int, ...]
    refusal: ValueError
    """What NumPy's function of the same name raises."""
    ndim = 3

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self.rows)

    def __getitem__(self, key: Any) -> Any:
        parts = list(key) if isinstance(key, tuple) else [key]
        basic = all(
            x is ... or isinstance(x, slice) or np.issubdtype(type(x), np.integer) for x in parts
        )
        if not basic or np.empty(self.shape, [])[key].ndim > 2:
            raise third_axis("this index", "an integer for one axis, and slices for the others")
        at = parts.index(...) if ... in parts else len(parts)
        parts[at : at + 1] = [slice(None)] * (3 - len(parts) + (... in parts))
        axis = next(k for k, part in enumerate(parts) if not isinstance(part, slice))
        k, width = parts.pop(axis) % self.shape[axis], self.shape[2]
        if axis == 0:
            return self.rows[k].reshape(self.shape[1:])[tuple(parts)]
        columns = slice(k * width, (k + 1) * width) if axis == 1 else slice(k, None, width)
        return self.rows[:, columns][tuple(parts)]

    def __eq__(self, other: object) -> bool:
        raise self.refusal

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.rows, dtype, copy=copy).reshape(self.shape)
