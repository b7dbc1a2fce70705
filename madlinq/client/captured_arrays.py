"""Finding the arrays that a function or a value holds, by the way that it would be pickled."""

import contextlib
import io
from typing import Any

import cloudpickle
import numpy as np

from madlinq.plan.layout import Layout
from madlinq.plan.tokenize import Named


def arrays_in(value: Any) -> list[Any]:
    finder = _ArrayFinder()
    with contextlib.suppress(Exception):  # An embedded client's functions need not pickle.
        finder.dump(value)
    return finder.found


class _ArrayFinder(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.found: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, np.ndarray):
            self.found.append(value)
        elif not (
            isinstance(value, Layout | np.dtype) or (isinstance(value, Named) and value.token)
        ):
            return None
        return 0
